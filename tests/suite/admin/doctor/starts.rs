//! `doctor` agrees with a start.

use crate::support::{Host, assert_has, changed, fixture, on_snapshot};

/// The exit status of `doctor`, and that of `doctor --health`.
fn statuses(host: &Host) -> [i32; 2] {
    ["", "--health"].map(|flag| host.sh(&format!("rdma-hook doctor {flag}")).code.unwrap())
}

const ONE_DOWN: &str = "echo '1: DOWN' >/sys/class/infiniband/mlx5_1/ports/1/state";
const ALL_DOWN: &str = "echo '1: DOWN' | tee /sys/class/infiniband/*/ports/*/state";
const ALL_BROKEN: &str = "umount /dev/infiniband/uverbs*; rm /dev/infiniband/uverbs*";
const NO_GID: &str = "rm /sys/class/infiniband/mlx5_1/ports/1/gids/*";

#[test]
fn it_fails_just_where_the_real_hook_refuses_a_default_job_for_the_nodes_fault() {
    let mut refusals = 0;
    for fault in [
        "true",
        ONE_DOWN,
        NO_GID,
        "umount /dev/infiniband/uverbs1; rm /dev/infiniband/uverbs1",
    ] {
        let host = Host::named("sriov-node");
        host.sh(fault).succeeds();
        for default in [
            "all",
            "allocated+link=ethernet",
            "link=ib",
            "mlx5_1",
            "none",
        ] {
            for keys in [
                "",
                "require = 'device,active,gid'",
                "require = 'device,active,gid'\nenforce = 'never'",
                "on_unavailable = 'fail-pf'",
            ] {
                host.set_policy(&format!("default = '{default}'\n{keys}"));
                let start = host.enroot("");
                let [plain, health] = statuses(&host);
                let case = format!("{fault}, {default}, {keys}");
                if start.code != Some(0) {
                    assert_has(&start.stderr, &["the node is at fault"]);
                    assert_eq!([plain, health], [1, 1], "{case}");
                    refusals += 1;
                } else if default != "mlx5_1" && !keys.contains("on_unavailable") {
                    // With those, a job can start and have nothing that works, or be refused for what it names.
                    assert_eq!(plain, 0, "{case}");
                }
            }
        }
    }
    assert!(refusals >= 9, "{refusals}");
}

#[test]
fn a_node_on_which_nothing_works_is_sick_even_without_a_policy() {
    let without_drivers =
        |host: &Host| ["0000:04:00.0", "0000:81:00.0", "0000:83:00.0"].map(|it| host.unbind(it));
    for (fault, words) in [
        (ALL_DOWN, "no active port"),
        (ALL_BROKEN, "is broken"),
        ("", "no driver is bound"),
    ] {
        let host = Host::named("connectx3");
        match fault {
            "" => drop(without_drivers(&host)),
            script => host.sh(script).succeeds(),
        }
        assert_eq!(statuses(&host), [1, 1], "{fault}");
        assert_has(
            &host.sh("rdma-hook doctor --health").stdout,
            &[words, "[nothing-works]"],
        );
        for policy in ["default = 'none'", "allow = 'none'"] {
            host.set_policy(policy);
            assert_eq!(statuses(&host), [0, 0], "{fault}, {policy}");
        }
    }
    assert_eq!(statuses(&Host::named("no-uverbs")), [1, 1]);
    assert_eq!(statuses(&Host::named("no-rdma")), [0, 0]);
}

#[test]
fn functions_that_manage_nvswitches_keep_no_node_healthy() {
    let down = changed("hgx-b200", "state=active rate='400", "state=down rate='10");
    assert_has(
        &on_snapshot(&down, "", &["doctor", "--health"], &[]).stdout,
        &["[nothing-works]"],
    );
}

#[test]
fn a_node_without_the_gpudirect_that_the_policy_requires_is_sick() {
    let with = |module| {
        format!(
            "{}\nmachine bare-metal\nnvidia proprietary version=570.1\n{module}\n",
            fixture("dgx-h100")
        )
    };
    for default in ["", "default = 'near=gpus'"] {
        for (module, keys, expected) in [
            ("", "require = 'gpudirect'", 1),
            ("", "require = 'gpudirect'\nenforce = 'multi-node'", 1),
            ("", "require = 'gpudirect'\nenforce = 'never'", 0),
            ("", "require = 'ready'", 0),
            ("module nvidia_peermem", "require = 'gpudirect'", 0),
        ] {
            for args in [&["doctor"][..], &["doctor", "--health"]] {
                let ran = on_snapshot(&with(module), &format!("{default}\n{keys}"), args, &[]);
                assert_eq!(ran.code, Some(expected), "{default} {keys}: {ran:?}");
                assert!(expected == 0 || ran.stdout.contains("modprobe nvidia_peermem"));
            }
        }
    }
}

#[test]
fn a_link_local_gid_of_an_older_snapshot_is_not_held_against_its_node() {
    let policy = "default = 'all'\nrequire = 'ready'";
    on_snapshot(&fixture("vera-rubin"), policy, &["doctor", "--health"], &[]).succeeds();
}
