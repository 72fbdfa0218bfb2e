//! `precreate`.

use serde_json::json;

use crate::support::{Bundle, Host, View, run, words};

#[test]
fn without_a_request_the_config_is_echoed_byte_for_byte() {
    let host = Host::named("sriov-node");
    host.set_policy("require = 'broken'");
    let config = "{ \"z\": 1.50,\n \"process\": {\"env\": [\"A=\\ud800\"]} }";
    assert_eq!(
        run(&mut host.shell("rdma-hook precreate"), config)
            .quietly()
            .stdout,
        config
    );
}

#[test]
fn every_unknown_field_stays_and_a_second_pass_changes_nothing() {
    let host = Host::named("sriov-node");
    let mut bundle = Bundle::new(
        &host,
        &["RDMA_HOOK_DEVICES=forged", "RDMA_VISIBLE_DEVICES=0,3"],
    )
    .with(
        "future",
        json!({ "largest": u64::MAX, "smallest": i64::MIN, "text": "\u{e9}\n" }),
    )
    .with("linux/future", json!([null]))
    .plus(
        "hooks/createRuntime",
        json!({ "path": "/other", "future": true }),
    );
    let original = bundle.config.clone();
    bundle.config = bundle.precreate().quietly().json();
    assert_eq!(bundle.precreate().json(), bundle.config);

    let mut edited = bundle.config;
    assert_eq!(
        words(
            &edited["linux"]
                .as_object_mut()
                .unwrap()
                .remove("devices")
                .unwrap(),
            "path"
        )
        .replace("/dev/infiniband/", ""),
        "uverbs0 uverbs1 rdma_cm"
    );
    assert_eq!(
        edited["process"]["env"]
            .as_array_mut()
            .unwrap()
            .pop()
            .unwrap(),
        "RDMA_HOOK_DEVICES=mlx5_0,mlx5_1"
    );
    edited["process"]["env"]
        .as_array_mut()
        .unwrap()
        .insert(1, json!("RDMA_HOOK_DEVICES=forged"));
    let finish = edited["hooks"]["createRuntime"]
        .as_array_mut()
        .unwrap()
        .pop()
        .unwrap();
    assert_eq!(
        words(&finish["args"], ""),
        "rdma-hook finish --only uverbs0=0000:3b:00.0/mlx5_0 uverbs1=0000:af:00.0/mlx5_1 rdma_cm"
    );
    assert_eq!(
        (&finish["path"], &finish["env"]),
        (
            &json!("/run/bin/rdma-hook"),
            &json!(["RDMA_HOOK_ADDED=uverbs0,uverbs1,rdma_cm"])
        )
    );
    assert_eq!(edited, original);
}

#[test]
fn the_container_sees_the_same_as_with_prestart() {
    let host = Host::named("aws-b200");
    for variable in [
        "MELLANOX_VISIBLE_DEVICES=1",
        "RDMA_VISIBLE_DEVICES=1,2",
        "RDMA_VISIBLE_DEVICES=none",
    ] {
        let own_dev = || {
            (
                Bundle::new(&host, &[variable]).passing("uverbs8 uverbs5 umad1"),
                "mount -t tmpfs tmpfs dev",
            )
        };
        let host_dev = || {
            (
                Bundle::new(&host, &[variable]).with_host_dev("rprivate"),
                "mount --rbind /dev dev",
            )
        };
        for ((direct, mounts), (mut edited, _)) in
            [(own_dev(), own_dev()), (host_dev(), host_dev())]
        {
            let mounts = format!("{mounts}; mount --rbind /sys sys");
            let direct = direct.stage_after(&mounts);
            direct.prestart().succeeds();
            edited.config = edited.precreate().json();
            let finish = words(&edited.config["hooks"]["createRuntime"][0]["args"], "");
            let edited = edited.stage_after(&mounts);
            edited.feed(&finish).quietly().succeeds();
            assert_eq!(edited.view(), direct.view(), "{variable}; {mounts}");
            assert_eq!(edited.view() == View::default(), variable.ends_with("none"));
        }
    }
}

#[test]
fn a_pod_gets_no_device_added_and_a_refusal_prints_no_config() {
    let host = Host::named("sriov-node");
    let pod = Bundle::new(&host, &["RDMA_VISIBLE_DEVICES=all"])
        .in_kubernetes()
        .passing("uverbs3");
    assert_eq!(pod.precreate().json()["linux"], pod.config["linux"]);
    let refused = Bundle::new(&host, &["RDMA_VISIBLE_DEVICES=9"]).precreate();
    assert_eq!(refused.stdout, "");
    refused.refuses(&["\"9\""]);
}
