//! Each of `doctor`'s findings.

use serde_json::Value;

use crate::support::{Host, Ran, assert_has, changed, fixture, on_snapshot};

/// `severity check address` for each finding but memlock, which depends on who runs the tests.
fn findings(ran: Ran) -> Vec<String> {
    let report: Value = serde_json::from_str(&ran.stdout).unwrap();
    let all = report["findings"].as_array().unwrap();
    let stops_a_job = all.iter().any(|finding| finding["severity"] == "error");
    assert_eq!(
        (ran.code, &report["ok"]),
        (Some(stops_a_job.into()), &Value::from(!stops_a_job)),
        "{ran:?}"
    );
    assert!(all.iter().all(|finding| {
        finding["remedy"]
            .as_str()
            .is_some_and(|remedy| !remedy.is_empty())
    }));
    let summary = |finding: &Value| {
        ["severity", "check", "address"]
            .map(|key| finding[key].as_str().unwrap_or(""))
            .join(" ")
    };
    all.iter()
        .filter(|finding| finding["check"] != "memlock")
        .map(|finding| summary(finding).trim().to_owned())
        .collect()
}

fn of_snapshot(snapshot: &str, policy: &str) -> Vec<String> {
    findings(on_snapshot(snapshot, policy, &["doctor", "--json"], &[]))
}

fn live(host: &Host) -> Vec<String> {
    findings(host.sh("rdma-hook doctor --json"))
}

#[test]
fn a_healthy_node_gets_no_warning() {
    for name in [
        "dgx-h100",
        "dgx-a100",
        "oci-h100",
        "aws-p4d",
        "pcie-4gpu-1nic",
        "aws-b200",
        "intel-e810",
        "bluefield",
        "connectx3",
        "mixed-vendors",
    ] {
        assert_eq!(live(&Host::named(name)), [""; 0], "{name}");
    }
    assert_eq!(
        live(&Host::named("roce-kubernetes")),
        ["note exclusive-mode"]
    );
    assert_eq!(live(&Host::named("azure-ndv5")), ["note topology-needed"]);
    assert_eq!(
        live(&Host::named("gb300-infiniband")),
        ["note topology-needed", "note pkey"]
    );
    assert_eq!(live(&Host::named("no-rdma")), ["note no-devices"]);
}

#[test]
fn modules_that_are_not_loaded() {
    assert_eq!(live(&Host::named("no-uverbs")), ["error ib_uverbs"]);
    assert_eq!(
        of_snapshot(&changed("dgx-h100", "node rdma_cm 10:266\n", ""), ""),
        ["warning rdma_ucm"]
    );
    assert_eq!(
        of_snapshot(&changed("vera-rubin", "Ethernet", "InfiniBand"), "")[0],
        "warning ib_umad"
    );
    let recorded = of_snapshot(&fixture("vera-rubin"), "");
    assert_eq!(recorded[0], "note ib_umad");
    assert!(
        recorded[1..]
            .iter()
            .all(|it| it.starts_with("note roce-gid"))
    );
}

#[test]
fn an_infiniband_vf_without_a_guid() {
    let expected = [2, 3, 4, 5].map(|function| format!("error vf-guid 0000:c3:00.{function}"));
    assert_eq!(live(&Host::named("connectx6-vfs")), expected);
    assert_eq!(
        of_snapshot(
            &changed(
                "connectx6-vfs",
                "=0000:0000:0000:0000",
                "=ffff:ffff:ffff:ffff"
            ),
            ""
        ),
        expected
    );
}

#[test]
fn faults_of_ports() {
    assert_eq!(
        live(&Host::named("gb300-roce")),
        [
            "warning port-down 0000:03:00.4",
            "warning port-down 0002:03:00.4",
            "warning port-down 0010:03:00.4",
            "warning port-down 0012:03:00.4",
            "warning port-down 0017:01:00.0",
            "note topology-needed",
        ]
    );
    let (infiniband, roce) = (
        "state=active rate='200 Gb/sec (4X HDR)' sm-lid=1",
        "(4X EDR)' gid=routable",
    );
    for (from, to, expected) in [
        (
            infiniband,
            "state=init sm-lid=0",
            "warning no-subnet-manager 0000:41:00.0",
        ),
        (
            infiniband,
            "state=?",
            "warning port-unreadable 0000:41:00.0",
        ),
        (roce, "(4X EDR)' gid=none", "warning roce-gid 0000:21:00.0"),
        (
            roce,
            "(4X EDR)' gid=link-local",
            "note roce-gid 0000:21:00.0",
        ),
    ] {
        assert_eq!(
            live(&Host::replay(&changed("mixed-vendors", from, to))),
            [expected]
        );
    }
}

#[test]
fn a_physical_function_held_or_broken_stops_a_job_only_if_the_policy_says_so() {
    for (word, check) in [("held", "held"), ("no-directory", "broken")] {
        let snapshot = changed(
            "dgx-h100",
            "device mlx5_0 ",
            &format!("device mlx5_0 {word} "),
        );
        assert_eq!(
            of_snapshot(&snapshot, ""),
            [format!("warning {check} 0000:18:00.0")]
        );
        assert_eq!(
            of_snapshot(&snapshot, "on_unavailable = \"fail-pf\""),
            [format!("error {check} 0000:18:00.0")]
        );
    }
}

#[test]
fn nodes_missing_or_closed_and_a_function_without_a_device() {
    for (node, change, expected) in [
        (
            "uverbs0 231:192",
            " file=missing",
            "warning broken 0000:04:00.0",
        ),
        (
            "umad0 231:0",
            " file=missing",
            "warning node-missing 0000:04:00.0",
        ),
        (
            "uverbs0 231:192",
            " mode=660",
            "warning node-mode 0000:04:00.0",
        ),
        ("rdma_cm 10:266", " mode=600", "warning node-mode"),
        ("rdma_cm 10:266", " file=plain", "warning node-missing"),
        (
            "rdma_cm 10:266",
            "\nfunction pci0000:00/0000:07:00.0 driver=mlx5_core",
            "warning no-verbs 0000:07:00.0",
        ),
    ] {
        assert_eq!(
            of_snapshot(&changed("connectx3", node, &format!("{node}{change}")), ""),
            [expected]
        );
    }
}

#[test]
fn a_low_memlock_limit() {
    assert_has(
        &Host::named("dgx-h100")
            .sh("ulimit -l 64; rdma-hook doctor")
            .ok()
            .stdout,
        &["warning: ", "64 KiB", "[memlock]"],
    );
}

#[test]
fn the_stock_script_stops_jobs_once_a_vf_is_held() {
    for (name, expected) in [
        ("dgx-h100", "warning stock-script"),
        ("sriov-node", "error stock-script"),
    ] {
        let host = Host::named(name);
        host.sh(
            "cd /etc/enroot/hooks.d; echo 'ls /sys/bus/pci/drivers/*/*/infiniband_verbs/*' \
            >50-site.sh",
        )
        .succeeds();
        assert!(
            !live(&host).join(" ").contains("stock-script"),
            "a file that is not executable is inert"
        );
        host.sh("chmod +x /etc/enroot/hooks.d/50-site.sh")
            .succeeds();
        assert_eq!(live(&host)[0], expected);
    }
}

#[test]
fn the_hook_installed_not_at_all_twice_or_in_another_build() {
    let host = Host::named("dgx-h100");
    let after = |script: &str| {
        host.sh(script).succeeds();
        live(&host)
    };
    assert_eq!(after("rm /etc/enroot/hooks.d/*"), ["warning not-installed"]);
    assert_eq!(after("rdma-hook install podman"), [""; 0]);
    let by_hand = "mkdir /etc/containers/oci/hooks.d; cp /run/hooks/*-precreate.json \
        /etc/containers/oci/hooks.d";
    assert_eq!(
        after(by_hand),
        ["error misplaced-precreate", "warning installed-twice"]
    );
    assert_eq!(
        after("rm -r /etc/containers; rdma-hook install enroot"),
        [""; 0]
    );
    assert_eq!(
        after("echo >>/etc/enroot/hooks.d/99-mellanox.sh"),
        ["warning outdated-copy"]
    );
    assert_eq!(
        after("rdma-hook install enroot; rdma-hook install enroot --user"),
        ["warning installed-twice"]
    );
}

#[test]
fn a_prestart_grant_under_systemd() {
    let host = Host::named("dgx-h100");
    host.sh("mkdir -p /run/systemd/system; rdma-hook install podman --stage prestart")
        .succeeds();
    assert_eq!(live(&host), ["warning systemd-prestart"]);
    host.set_policy("grant = false");
    assert_eq!(live(&host), [""; 0]);
}

#[test]
fn a_stale_cdi_spec() {
    let host = Host::named("dgx-h100");
    host.sh("rdma-hook cdi --output /var/run/cdi/rdma-hook.json")
        .succeeds();
    assert_eq!(live(&host), [""; 0]);
    host.set_policy("allow = \"0\"");
    assert_eq!(live(&host), ["warning stale-cdi"]);
    host.sh("sed -i s,uverbs1=0000:29:00.0,uverbs1=0000:29:00.1, /run/cdi/rdma-hook.json")
        .succeeds();
    assert_eq!(live(&host), ["error stale-cdi"]);
}

#[test]
fn a_bad_config() {
    let host = Host::named("dgx-h100");
    host.set_policy("\ngrnat = true");
    assert_eq!(live(&host), ["error config"]);
    assert_has(
        &host.sh("rdma-hook doctor").stdout,
        &["/etc/rdma-hook/config.toml, line 2", "grnat"],
    );
}

#[test]
fn on_a_snapshot_it_says_which_checks_were_not_run() {
    let snapshot = changed("gb300-roce", "netns shared", "netns exclusive");
    insta::assert_snapshot!(
        "doctor-text",
        on_snapshot(&snapshot, "", &["doctor"], &[])
            .quietly()
            .stdout
    );
    insta::assert_snapshot!(
        "doctor-json",
        on_snapshot(&snapshot, "", &["doctor", "--json"], &[])
            .quietly()
            .stdout
    );
}

#[test]
fn a_policy_that_allows_no_device() {
    assert_eq!(
        of_snapshot(&fixture("dgx-h100"), "allow = \"min-rate=800\""),
        ["warning nothing-allowed", "note unmatched-term"]
    );
    assert_eq!(
        of_snapshot(&fixture("dgx-h100"), "allow = \"none\""),
        [""; 0]
    );
}
