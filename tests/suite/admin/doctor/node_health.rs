//! `doctor` as a node's health check: `[expect]`, cards without a driver, `--strict` and `--health`.

use crate::support::{Host, Ran, assert_has, changed, fixture, on_snapshot, words};

const RAILS: &str = "[expect]\n\"link=ib+state=active+min-rate=400\" = 8";

fn doctor(host: &Host) -> Ran {
    host.sh("rdma-hook doctor")
}

#[test]
fn a_node_that_has_what_is_expected_passes() {
    let policy = "[expect]\n\"@rails+state=active\" = 8\nmlx5_1 = 1\n'kind=vf' = 0\n\
        [groups]\nrails = \"link=ib+min-rate=400\"";
    let ran = on_snapshot(&fixture("dgx-h100"), policy, &["doctor", "--strict"], &[]);
    assert_has(&ran.quietly().stdout, &["No problem found"]);
}

#[test]
fn a_shortfall_names_the_devices_that_nearly_match_and_why() {
    for (change, why) in [
        (
            "echo '1: DOWN' >state; echo '10 Gb/sec (4X SDR)' >rate",
            "has state=down",
        ),
        ("echo '100 Gb/sec (1X NDR)' >rate", "is active at 100 Gb/s"),
        ("echo Ethernet >link_layer", "has link=ethernet"),
        (
            "rm /dev/infiniband/uverbs9 || umount /dev/infiniband/uverbs9",
            "is broken",
        ),
    ] {
        let host = Host::named("dgx-h100");
        host.set_policy(RAILS);
        host.sh(&format!(
            "cd /sys/class/infiniband/mlx5_9/ports/1; {change}"
        ))
        .succeeds();
        let ran = doctor(&host);
        assert_eq!(ran.code, Some(1));
        assert_has(
            ran.stdout
                .lines()
                .find(|it| it.contains("[expect]"))
                .unwrap(),
            &[
                "error: ",
                "8 usable devices",
                "has 7",
                &format!("(mlx5_9) {why}"),
                "[expect]",
            ],
        );
    }
}

#[test]
fn a_held_device_does_not_count() {
    let snapshot = changed("dgx-h100", "device mlx5_0 ", "device mlx5_0 held ");
    let report = on_snapshot(&snapshot, RAILS, &["doctor"], &[]).stdout;
    assert_has(
        &report,
        &["has 7; near misses: 0000:18:00.0 (mlx5_0) is held"],
    );
}

#[test]
fn a_mistake_in_expect_is_an_error_with_its_line() {
    for (line, cause) in [
        ("all = \"8\"", "number of devices"),
        ("all = -1", "number of devices"),
        ("\"link=fibre\" = 1", "link=fibre"),
        ("\"@rails\" = 1", "unknown group"),
        ("allocated = 1", "container's variables"),
        ("allow = \"all\"", "move it above [expect]"),
    ] {
        let policy = format!("[expect]\n{line}");
        on_snapshot(&fixture("dgx-h100"), &policy, &["plan", "all"], &[])
            .refuses(&["line 2", cause]);
    }
}

#[test]
fn a_card_without_a_driver_is_found_also_in_a_snapshot_and_its_replay() {
    for (name, address) in [("dgx-h100", "0000:18:00.0"), ("connectx3", "0000:04:00.0")] {
        let host = Host::named(name);
        host.unbind(address);
        let expected = format!("warning: {address}: the RDMA card has no driver");
        for command in [
            "rdma-hook doctor",
            "rdma-hook snapshot >host.txt; rdma-hook doctor --snapshot host.txt",
            "rdma-hook try void --snapshot host.txt -- rdma-hook doctor",
        ] {
            assert_has(&host.sh(command).ok().stdout, &[&expected, "[no-driver]"]);
        }
        host.set_policy("[expect]\nall = 12");
        assert_has(
            &doctor(&host).stdout,
            &[&format!("near misses: {address} has no driver")],
        );
    }
}

#[test]
fn an_unbound_vf_is_a_note_and_a_card_of_another_driver_is_nothing() {
    let host = Host::named("sriov-node");
    host.unbind("0000:af:00.2");
    assert_has(
        &doctor(&host).stdout,
        &["note: no driver is bound to 1 VF: 0000:af:00.2"],
    );
    host.sh("ln -s ../vfio-pci /sys/bus/pci/devices/0000:af:00.2/driver")
        .succeeds();
    assert!(!doctor(&host).stdout.contains("[no-driver]"));
}

#[test]
fn strict_fails_on_a_warning_but_not_on_a_note() {
    let code = |snapshot: &str, args: &[&str]| on_snapshot(snapshot, "", args, &[]).code;
    let with_warning = changed("dgx-h100", "node rdma_cm 10:266\n", "");
    assert_eq!(code(&with_warning, &["doctor"]), Some(0));
    assert_eq!(code(&with_warning, &["doctor", "--strict"]), Some(1));
    assert_eq!(
        code(&with_warning, &["doctor", "--strict", "--json"]),
        Some(1)
    );
    assert_eq!(
        code(&fixture("roce-kubernetes"), &["doctor", "--strict"]),
        Some(0)
    );
}

/// The checks that fail `--health`, after a change to a healthy node with this policy.
fn sickness(policy: &str, change: impl Fn(&Host)) -> String {
    let host = Host::named("dgx-h100");
    host.set_policy(policy);
    change(&host);
    let ran = host.sh("rdma-hook doctor --health --json");
    let report: serde_json::Value = serde_json::from_str(&ran.stdout).unwrap();
    let checks = words(&report["findings"], "check");
    assert_eq!(ran.code, Some(i32::from(!checks.is_empty())), "{ran:?}");
    checks
}

#[test]
fn health_fails_only_for_a_device_that_jobs_are_meant_to_have() {
    let port_down =
        |host: &Host| host.write("/sys/class/infiniband/mlx5_1/ports/1/state", "1: DOWN\n");
    let no_driver = |host: &Host| host.unbind("0000:29:00.0");
    for (policy, is_meant) in [
        ("", false),
        ("default = 'numa=1'", false),
        ("default = 'all'\nallow = '^0000:29:00.0'", false),
        ("default = 'allocated+link=ib'", true),
        ("allow = 'numa=0'", true),
        ("[expect]\n'numa=0' = 1", true),
    ] {
        let expected = |check| if is_meant { check } else { "" };
        assert_eq!(
            sickness(policy, port_down),
            expected("port-down"),
            "{policy}"
        );
        assert_eq!(
            sickness(policy, no_driver),
            expected("no-driver"),
            "{policy}"
        );
    }
    assert_eq!(sickness(RAILS, port_down), "");
}

#[test]
fn a_fault_of_the_setup_is_told_and_is_no_sickness() {
    let (hook, policy) = (
        "/etc/enroot/hooks.d/99-mellanox.sh",
        "/etc/rdma-hook/config.toml",
    );
    let stock = "printf '#!/bin/sh\\nls /sys/class/infiniband_verbs/\\n'";
    let written = |text: &str| format!("printf '{text}' >{policy}");
    for (script, expected) in [
        ("rm -r /etc/enroot".to_owned(), ""),
        (
            format!("rm {hook}; rdma-hook install enroot; echo >>{hook}"),
            "",
        ),
        (
            format!("rm {hook}; {stock} >{hook}; chmod +x {hook}"),
            "stock-script",
        ),
        (written("typo=1"), "config"),
        (format!("chmod 600 {policy}"), "policy-mode"),
        (written(r#"default="mlx5_0"\nallow="mlx5_1""#), "default"),
        (
            written(r#"default="mxl5_0"\nrequire="ready""#),
            "default doubtful-term",
        ),
        (written(r#"[expect]\n"mxl5_*"=8"#), "expect"),
        (written(r#"[expect]\n"rail*"=8"#), "expect"),
        (written(r#"[groups]\nmemlock="unlimited""#), "misplaced-key"),
        (
            "echo typo >/etc/rdma-hook/topology.toml".to_owned(),
            "topology-file",
        ),
    ] {
        let host = Host::named("dgx-h100");
        host.set_policy(RAILS);
        host.sh(&script).succeeds();
        let report = host.sh("rdma-hook doctor --health --json").json();
        assert_eq!(words(&report["findings"], "check"), expected, "{script}");
        assert_eq!(report["ok"], true, "{script}");
    }
    assert_eq!(sickness("[expect]\nall = 13", |_| {}), "expect");
}

#[test]
fn a_node_that_would_refuse_every_job_is_sick() {
    let health =
        |snapshot: &str, policy| on_snapshot(snapshot, policy, &["doctor", "--health"], &[]);
    let policy = "default = 'link=ib'\nrequire = ['ready']";
    let armed = fixture("dgx-h100").replacen("state=active", "state=armed", 1);
    assert_has(&health(&armed, policy).stdout, &["error", "not yet active"]);
    assert_has(
        &health(&fixture("oci-h100"), policy).stdout,
        &["error", "[default]"],
    );
    health(&fixture("oci-h100"), "default = 'link=ib'").succeeds();
}

#[test]
fn an_allow_that_only_excludes_means_no_device_in_particular() {
    let down = fixture("dgx-h100").replacen("state=active", "state=down", 1);
    let policy = "default = 'numa=1'\nallow = '^mlx5_11'";
    on_snapshot(&down, policy, &["doctor", "--health"], &[]).succeeds();
}

#[test]
fn a_typo_blames_no_device_and_one_in_an_unused_group_hides_no_fault() {
    let host = Host::named("dgx-h100");
    host.write("/sys/class/infiniband/mlx5_1/ports/1/state", "1: DOWN\n");
    for (policy, is_sick) in [
        ("default = 'all,^mxl5_1'\nrequire = 'active'", false),
        ("default = 'all'\n[groups]\nunused = 'mxl5_1'", true),
        ("[expect]\n'mlx5_ib*' = 8", true),
    ] {
        host.set_policy(policy);
        let ran = host.sh("rdma-hook doctor --health");
        assert_eq!(ran.code, Some(i32::from(is_sick)), "{policy}: {ran:?}");
    }
}

#[test]
fn a_lost_card_is_not_taken_for_a_typo() {
    let without_mlx5_1 = changed("dgx-h100", "device mlx5_1 ", "device mlx5_20 ");
    for (snapshot, policy) in [
        (fixture("intel-e810"), "[expect]\n'mlx5_*' = 8"),
        (without_mlx5_1, "[expect]\n'mlx5_*,^mlx5_1' = 13"),
    ] {
        let ran = on_snapshot(&snapshot, policy, &["doctor", "--health"], &[]);
        assert_eq!(ran.code, Some(1), "{policy}: {ran:?}");
    }
}
