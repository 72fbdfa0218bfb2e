//! What the start path reads and calls, as strace sees it.

use crate::support::{Bundle, Host, assert_has, fixture};

fn trace(host: &Host, variable: &str) -> String {
    let bundle = Bundle::new(host, &[variable]).plus(
        "linux/resources/devices",
        serde_json::json!({ "allow": true, "access": "rwm" }),
    );
    bundle
        .stage()
        .feed("strace -f -y -s 4096 -o trace rdma-hook")
        .succeeds();
    host.read("/run/scratch/trace")
}

#[test]
#[ignore = "needs root and strace"]
fn no_attribute_that_costs_a_firmware_command_is_read_unless_a_selector_asks() {
    let host = Host::with_real_nodes(&fixture("dgx-h100"));
    let costly = |trace: &str| -> Vec<&str> {
        let names = [
            "state",
            "phys_state",
            "rate",
            "lid",
            "lid_mask_count",
            "sm_lid",
            "sm_sl",
            "cap_mask",
            "pkeys",
            "counters",
            "hw_counters",
        ];
        names
            .into_iter()
            .filter(|name| {
                trace.contains(&format!("/{name}\"")) || trace.contains(&format!("/{name}/"))
            })
            .collect()
    };
    for selection in [
        "all",
        "0",
        "mlx5_1",
        "ibp64s0",
        "link=ib+numa=0+kind=pf",
        "near=1b:00.0",
        "0x0c42a10300000210",
    ] {
        assert_eq!(
            costly(&trace(&host, &format!("RDMA_VISIBLE_DEVICES={selection}"))),
            [""; 0],
            "{selection}"
        );
    }
    assert_eq!(
        costly(&trace(&host, "RDMA_VISIBLE_DEVICES=state=active")),
        ["state"]
    );
    assert_eq!(
        costly(&trace(&host, "RDMA_VISIBLE_DEVICES=min-rate=400")),
        ["rate"]
    );
}

#[test]
#[ignore = "needs root and strace"]
fn one_index_reads_one_device_starts_no_process_and_does_without_the_new_mount_calls() {
    let trace = trace(
        &Host::with_real_nodes(&fixture("dgx-h100")),
        "RDMA_VISIBLE_DEVICES=3",
    );
    assert_has(&trace, &["uverbs3/ibdev", "setns("]);
    assert_eq!(trace.matches("execve(").count(), 1);
    for absent in [
        "uverbs4/",
        "umad3",
        "clone(",
        "clone3(",
        "fork(",
        "openat2(",
        "open_tree(",
        "move_mount(",
        "fsopen(",
        "pidfd_",
    ] {
        assert!(!trace.contains(absent), "{absent}");
    }
}

#[test]
#[ignore = "needs root and strace"]
fn without_a_request_only_the_config_and_the_policy_are_opened() {
    let trace = trace(
        &Host::with_real_nodes(&fixture("dgx-h100")),
        "MELLANOX_VISIBLE_DEVICES=void",
    );
    let opened: Vec<_> = trace
        .lines()
        .filter(|line| line.contains(" openat(") && !line.contains("/proc/self/maps"))
        .collect();
    assert_has(&opened.concat(), &["config.json", "config.toml"]);
    assert_eq!(opened.len(), 2, "{opened:#?}");
}

#[test]
#[ignore = "needs root and strace"]
fn nothing_is_read_for_a_requirement_that_is_not_asked_for() {
    let host = Host::with_real_nodes(&fixture("roce-kubernetes"));
    let signs = ["/state\"", "\"gids\"", "\"ld.so.cache\"", "RLIMIT_MEMLOCK"];
    for (word, sign) in [
        ("device", None),
        ("active", Some(signs[0])),
        ("gid", Some(signs[1])),
        ("library", Some(signs[2])),
        ("memlock", Some(signs[3])),
    ] {
        let stage = Bundle::new(&host, &[&format!("RDMA_REQUIRE={word}")]).stage();
        // The start may be refused: only what was read matters here.
        let _ = stage.feed("strace -f -s 4096 -o trace rdma-hook");
        let trace = host.read("/run/scratch/trace");
        let found: Vec<_> = signs.into_iter().filter(|it| trace.contains(it)).collect();
        assert_eq!(found, Vec::from_iter(sign), "{word}");
    }
}

#[test]
#[ignore = "needs root and strace"]
fn the_nodes_are_made_read_only_with_the_calls_of_linux_4_18() {
    let host = Host::named("sriov-node");
    let stage = Bundle::new(&host, &["RDMA_VISIBLE_DEVICES=0,2"]).stage();
    stage.feed("strace -o trace rdma-hook").quietly().succeeds();
    let trace = host.read("/run/scratch/trace");
    for newer in ["mount_setattr", "open_tree", "fsopen", "openat2"] {
        assert!(!trace.contains(newer), "{newer}");
    }
    assert_has(
        &stage.mounts(),
        &[
            "ROOTFS/dev/infiniband rw,",
            "ROOTFS/dev/infiniband/uverbs3 ro,nosuid,noexec",
        ],
    );
}

#[test]
#[ignore = "needs root and strace"]
fn gpus_are_looked_for_only_when_asked_and_woken_only_when_needed() {
    let host = Host::with_real_nodes(&fixture("dgx-h100"));
    let trace_of = |selection: &str| {
        let start =
            format!("RDMA_VISIBLE_DEVICES={selection} strace -f -o trace enroot-start true");
        host.sh(&start).succeeds();
        host.read("/run/scratch/trace")
    };
    let all = trace_of("all");
    for absent in [
        "driver/nvidia",
        "\"class/drm",
        "/dev/nvidia",
        "/vpd",
        "current_link",
    ] {
        assert!(!all.contains(absent), "{absent}");
    }
    // Only that file tells a set which functions manage NVSwitches.
    assert_has(&all, &["topology.toml"]);
    assert!(!trace_of("mlx5_0").contains("topology"));
    let near = trace_of("near=gpus");
    assert_has(&near, &["driver/nvidia", "topology.toml"]);
    assert!(!near.contains("/information") && !near.contains("/vpd"));
}
