//! Files that a release wrote or read, which every later one must take. Never edit those in
//! `tests/stored`: add a folder for a new release instead.

use serde_json::{Value, json};

use crate::support::{Bundle, CHECKOUT, Host, View, on_snapshot, words};

fn stored(name: &str) -> String {
    std::fs::read_to_string(format!("{CHECKOUT}/tests/stored/0.1.0/{name}")).unwrap()
}

fn stored_json(name: &str) -> Value {
    serde_json::from_str(&stored(name)).unwrap()
}

/// The host on which the config and the spec were written, with the policy that they name.
fn host() -> Host {
    let host = Host::named("sriov-node");
    host.write("/run/scratch/policy.toml", stored("policy.toml"));
    host
}

/// Whether `now` has all that `then` had. Objects may have gained fields.
fn has_all_of(now: &Value, then: &Value) -> bool {
    match (now, then) {
        (Value::Object(now), Value::Object(then)) => then
            .iter()
            .all(|(key, value)| now.get(key).is_some_and(|now| has_all_of(now, value))),
        (Value::Array(now), Value::Array(then)) => {
            now.len() == then.len()
                && now
                    .iter()
                    .zip(then)
                    .all(|(now, then)| has_all_of(now, then))
        }
        _ => now == then,
    }
}

#[test]
fn a_snapshot_lists_what_its_host_did() {
    let list = on_snapshot(&stored("snapshot.txt"), "", &["list", "--json"], &[]).json();
    assert!(has_all_of(&list, &stored_json("list.json")), "{list:#}");
}

#[test]
fn a_policy_means_what_it_meant() {
    let host = host();
    host.set_policy(&stored("policy.toml"));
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
    let host = host();
    let mut bundle = Bundle::new(&host, &[]);
    bundle.config = stored_json("config.json");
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
    let host = host();
    let spec = stored_json("cdi.json");
    let finish = words(&spec["containerEdits"]["hooks"][0]["args"], "");
    let stage = Bundle::new(&host, &[])
        .passing("uverbs5 umad5 rdma_cm")
        .stage();
    stage.feed(&finish).quietly().succeeds();
    assert_eq!(stage.view(), View::of("mlx5_5", "uverbs5 umad5 rdma_cm"));

    host.write("/run/cdi/rdma-hook.json", stored("cdi.json"));
    let report = host
        .sh("rdma-hook doctor --json --config /run/scratch/policy.toml")
        .json();
    assert!(
        !words(&report["findings"], "check").contains("stale-cdi"),
        "{report:#}"
    );
}
