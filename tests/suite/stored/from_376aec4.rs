//! What the first release stored.

use serde_json::json;

use super::Release;
use crate::support::{Bundle, View, words};

const RELEASE: Release = Release {
    commit: "376aec4",
    machine: "sriov-node",
};

#[test]
fn a_snapshot_lists_what_its_host_did() {
    RELEASE.assert_snapshot_reports("list");
}

#[test]
fn a_policy_means_what_it_meant() {
    let host = RELEASE.host();
    host.set_policy(&RELEASE.text("policy.toml"));
    let nodes = "uverbs0 umad0 issm0 uverbs3 umad3 issm3 uverbs5 umad5 rdma_cm";
    assert_eq!(
        host.enroot("RDMA_VISIBLE_DEVICES=all").view(),
        View::of("mlx5_0 mlx5_3 mlx5_5", nodes)
    );
    assert!(host.read("/run/scratch/log").contains("held"));
    host.enroot("RDMA_VISIBLE_DEVICES=@management")
        .warns(&["\"allow\""])
        .succeeds();
}

#[test]
fn an_edited_config_starts_and_can_be_edited_again() {
    let host = RELEASE.host();
    let mut bundle = Bundle::new(&host, &[]);
    bundle.config = RELEASE.json("config.json");
    let finish = words(&bundle.config["hooks"]["createRuntime"][0]["args"], "");
    let mut stage = bundle.stage();
    stage.feed(&finish).quietly().succeeds();
    let nodes = "uverbs0 umad0 issm0 uverbs3 umad3 issm3 rdma_cm";
    assert_eq!(stage.view(), View::of("mlx5_0 mlx5_3", nodes));

    stage.bundle.config["process"]["env"][0] = json!("MELLANOX_VISIBLE_DEVICES=void");
    let restored = stage.bundle.precreate().json();
    let only_deny_all =
        json!({ "devices": [], "resources": { "devices": [{ "allow": false, "access": "rwm" }] } });
    assert_eq!(restored["linux"], only_deny_all);
    assert!(!restored.to_string().contains("RDMA_HOOK"), "{restored}");
}

#[test]
fn a_cdi_spec_starts_containers_and_is_not_stale() {
    let host = RELEASE.host();
    let spec = RELEASE.json("cdi.json");
    let finish = words(&spec["containerEdits"]["hooks"][0]["args"], "");
    let stage = Bundle::new(&host, &[])
        .passing("uverbs5 umad5 rdma_cm")
        .stage();
    stage.feed(&finish).quietly().succeeds();
    assert_eq!(stage.view(), View::of("mlx5_5", "uverbs5 umad5 rdma_cm"));

    RELEASE.assert_spec_is_not_stale(&host);
}
