//! `rdma-hook check`. `images` has it with real libraries, and the guest with real traffic.

use serde_json::json;

use crate::support::{Host, assert_has, changed, words};

#[test]
fn it_prints_a_line_for_each_device_that_it_can_use() {
    Host::named("sriov-node")
        .sh("rdma-hook check device 'Active;gid' 2>&1 | grep -v '^warning\\|^host'")
        .prints(
            "mlx5_0 (0000:3b:00.0): port 1, ib, active, 200 Gb/s\n\
         mlx5_3 (0000:3b:00.2): port 1, ib, active, 200 Gb/s\n\
         mlx5_1 (0000:af:00.0): port 1, ethernet, active, 100 Gb/s\n\
         mlx5_5 (0000:af:00.2): port 1, ethernet, active, 100 Gb/s\n\
         ok: device, active, gid",
        );
}

#[test]
fn each_failure_has_a_line_and_the_policy_has_no_say() {
    let host = Host::named("gb300-roce");
    host.set_policy("not a policy");
    let ran = host.sh("ulimit -l 32; NCCL_IB_DISABLE=1 rdma-hook check --json --devices all");
    let report: serde_json::Value = serde_json::from_str(&ran.stdout).unwrap();
    assert_eq!((ran.code, &report["ok"]), (Some(1), &json!(false)));
    assert_eq!(
        words(&report["words"], ""),
        "device active gid library memlock settings"
    );
    assert_eq!(
        words(&report["failures"], "word"),
        "active gid library memlock settings"
    );
    let ran = host.sh("rdma-hook check active --devices all");
    assert_eq!(ran.code, Some(1));
    assert_has(
        &ran.stdout,
        &["\nFAILED active: ", "(rdma_vf_rail0) has no active port"],
    );
}

#[test]
fn without_a_device_it_says_why() {
    for (name, script, cause) in [
        ("no-uverbs", "true", "ib_uverbs"),
        (
            "dgx-h100",
            "mount -t tmpfs tmpfs /dev/infiniband",
            "has no node of one",
        ),
        (
            "sriov-node",
            "cd /sys/class/infiniband_verbs; rm uverbs[0135]",
            "held in another network",
        ),
    ] {
        let ran = Host::named(name).sh(&format!("{script}; rdma-hook check device"));
        assert_eq!(ran.code, Some(1), "{ran:?}");
        assert_has(&ran.stdout, &["FAILED device: ", cause]);
    }
}

#[test]
fn wrong_words_are_an_error() {
    let host = Host::named("sriov-node");
    host.sh("rdma-hook check redy")
        .refuses(&["did you mean \"ready\""]);
    host.sh("rdma-hook check ready python")
        .refuses(&["\"python\"", "after --"]);
    host.sh("rdma-hook check ''").refuses(&["no word"]);
}

#[test]
fn it_becomes_the_command_without_a_trace() {
    let host = Host::named("sriov-node");
    // The signals are read from a child, since bash blocks some of its own while it forks.
    host.write(
        "/run/scratch/look",
        "[ $$ = $PID ]; env | grep -v '^PID=\\|^_='; grep '^Sig[IB]' /proc/self/status
        for n in 0 1 2 3 4 5 6 7; do if [ -e /proc/$$/fd/$n ]; then echo $n; fi; done
        cat 2>/dev/null || echo closed",
    );
    for (before, redirection) in [
        ("true", ""),
        ("trap '' PIPE USR1", "<&-"),
        ("true", "7</dev/null"),
    ] {
        let look = |check: &str| {
            let script =
                format!("{before}; export PID=$$; exec {check} bash -e look {redirection}");
            crate::support::run(&mut host.shell(&script), "stdin")
                .quietly()
                .stdout
        };
        assert_eq!(
            look("rdma-hook check device,active --"),
            look(""),
            "{before}"
        );
    }
}

#[test]
fn the_command_does_not_run_after_a_failure() {
    let host = Host::named("gb300-roce");
    let ran = host.sh("rdma-hook check active --devices all -- echo ran");
    assert_eq!(ran.stdout, "");
    ran.refuses(&["active: ", "no active port"]);
    assert_eq!(host.sh("rdma-hook check device -- nowhere").code, Some(127));
}

#[test]
fn in_a_container_doctor_points_to_check_and_misses_nothing() {
    let host = Host::named("dgx-h100");
    let script = "rdma-hook try 0 -- rdma-hook doctor --json";
    let findings = &host.sh(script).json()["findings"];
    assert_eq!(
        words(findings, "check").replace("memlock ", ""),
        "in-container"
    );
    assert_has(&findings.to_string(), &["rdma-hook check"]);
}

#[test]
fn a_node_that_is_wrong_is_named() {
    let host = Host::replay(&changed(
        "dgx-h100",
        "uverbs0 231:192",
        "uverbs0 231:192 file=plain",
    ));
    assert_has(
        &host.sh("rdma-hook check active").ok().stdout,
        &["warning: 0000:18:00.0 (mlx5_0) is broken"],
    );
}
