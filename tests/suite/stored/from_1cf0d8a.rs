//! What the second release stored.

use serde_json::json;

use super::{Release, has_all_of};
use crate::support::{Bundle, Host, View, assert_has, words};

pub(super) const RELEASE: Release = Release {
    commit: "1cf0d8a",
    machine: "gb300-infiniband",
};

fn host_with_topology_file() -> Host {
    let host = RELEASE.host();
    host.write(
        "/etc/rdma-hook/topology.toml",
        RELEASE.text("topology.toml"),
    );
    host
}

#[test]
fn a_snapshot_lists_what_its_host_did_and_keeps_its_pairs() {
    RELEASE.assert_snapshot_reports("list");
    RELEASE.assert_snapshot_reports("topology");
}

#[test]
fn a_topology_file_pairs_what_it_paired() {
    let host = host_with_topology_file();
    let now = host.sh("rdma-hook topology --json").json();
    assert!(has_all_of(&now, &RELEASE.json("topology.json")), "{now:#}");
    for (gpu, device) in ["mlx5_1", "mlx5_0", "mlx5_3", "mlx5_2"].iter().enumerate() {
        let plan = host.sh(&format!("rdma-hook plan --json --gpus {gpu} near=gpus"));
        assert_eq!(words(&plan.json()["given"], ""), *device);
    }
}

#[test]
fn a_policy_with_every_key_means_what_it_meant() {
    let host = host_with_topology_file();
    host.set_policy(&RELEASE.text("policy.toml"));
    let plan = host.sh("rdma-hook plan --json --gpus 2 void").json();
    assert_eq!(plan["default"], "near=gpus");
    assert_eq!(words(&plan["given"], ""), "mlx5_3");
    assert_has(&words(&plan["mounts"], "destination"), &["umad3"]);

    let edited = Bundle::new(&host, &["RDMA_VISIBLE_DEVICES=@memlock"])
        .plus("process/rlimits", memlock(65536))
        .precreate()
        .json();
    assert_eq!(edited["process"]["rlimits"], json!([memlock(1 << 20)]));
    assert_has(
        &words(&edited["process"]["env"], ""),
        &["RDMA_HOOK_DEVICES=mlx5_4,mlx5_5", "RDMA_HOOK_GID_INDEX=3"],
    );
    assert_has(&host.read("/run/scratch/log"), &["info", "given 2 devices"]);

    assert!(!host.sh("rdma-hook doctor").stdout.contains("[expect]"));
    host.sh("umount /dev/infiniband/uverbs0").succeeds();
    assert_has(&host.sh("rdma-hook doctor").stdout, &["[expect]"]);
    host.enroot("RDMA_VISIBLE_DEVICES=@rails")
        .refuses(&["fail-pf"]);
}

fn memlock(bytes: u64) -> serde_json::Value {
    json!({ "type": "RLIMIT_MEMLOCK", "soft": bytes, "hard": bytes })
}

#[test]
fn an_edited_config_starts_and_can_be_edited_again() {
    let host = host_with_topology_file();
    let mut bundle = Bundle::new(&host, &[]);
    bundle.config = RELEASE.json("config.json");
    let nodes = words(&bundle.config["linux"]["devices"], "path").replace("/dev/infiniband/", "");
    let mut stage = bundle.stage();
    stage
        .run_hooks()
        .warns(&["InfiniBand (mlx5_1) and RoCE (mlx5_4)"])
        .succeeds();
    let shown = format!("by-ibdev by-path {nodes}");
    assert_eq!(stage.view(), View::of("mlx5_1 mlx5_4 smi1", &shown));

    stage.bundle.config["process"]["env"][0] = json!("RDMA_VISIBLE_DEVICES=void");
    let restored = stage.bundle.precreate().json();
    assert_eq!(restored["linux"]["devices"], json!([]));
    assert_eq!(restored["process"]["rlimits"], json!([memlock(65536)]));
    assert!(!restored.to_string().contains("RDMA_HOOK"), "{restored}");
}

#[test]
fn a_cdi_spec_starts_containers_and_is_not_stale() {
    let host = host_with_topology_file();
    let spec = RELEASE.json("cdi.json");
    let finish = words(&spec["containerEdits"]["hooks"][0]["args"], "");
    let stage = Bundle::new(&host, &[])
        .passing("uverbs5 umad5 rdma_cm")
        .stage();
    stage.feed(&finish).quietly().succeeds();
    let shown = "by-ibdev by-path uverbs5 umad5 rdma_cm";
    assert_eq!(stage.view(), View::of("mlx5_5", shown));

    RELEASE.assert_spec_is_not_stale(&host);
}
