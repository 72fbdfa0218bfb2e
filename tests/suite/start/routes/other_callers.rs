//! What other runtimes send, and hosts with something odd about them.

use serde_json::json;

use crate::support::{Bundle, Host, View, changed, run, words};

#[test]
fn an_odd_state_stops_no_container_that_asks_for_nothing() {
    let host = Host::named("sriov-node");
    for (key, value) in [
        ("status", json!("")),
        ("status", json!("paused")),
        ("status", json!(null)),
        ("annotations", json!({ "a": null })),
        ("ociVersion", json!(null)),
    ] {
        let mut stage = Bundle::new(&host, &[]).stage();
        stage.state[key] = value;
        stage.prestart().quietly().succeeds();
    }
    let mut stage = Bundle::new(&host, &["RDMA_VISIBLE_DEVICES=0"]).stage();
    stage.state["status"] = json!("");
    stage.prestart().quietly().succeeds();
    assert_eq!(stage.view().names, "mlx5_0");
}

#[test]
fn text_that_is_no_unicode_is_passed_on_byte_for_byte() {
    let host = Host::named("sriov-node");
    let config = Bundle::new(&host, &["RDMA_VISIBLE_DEVICES=0", "A=MARK"])
        .with("annotations", json!({ "MARK": "MARK" }))
        .with("mounts/3/destination", json!("/MARK"))
        .config
        .to_string();
    for odd in [&b"caf\xe9"[..], br"\ud800", br"\udc00\ud83d"] {
        let with_odd = |text: &str| {
            let pieces: Vec<_> = text.split("MARK").map(str::as_bytes).collect();
            pieces.join(odd)
        };
        let clean = run(&mut host.shell("rdma-hook precreate"), &config).ok();
        host.write("/run/scratch/in", with_odd(&config));
        host.sh("rdma-hook precreate <in >once; rdma-hook precreate <once >twice")
            .quietly()
            .succeeds();
        let edited = std::fs::read(host.path("/run/scratch/twice")).unwrap();
        assert_eq!(edited, with_odd(&clean.stdout));
    }
}

#[test]
fn podmans_pods_are_not_taken_for_kubernetes() {
    let host = Host::named("sriov-node");
    for (manager, key, is_granted) in [
        ("libpod", "SandboxID/web", true),
        ("", "SandboxID/web", true),
        ("libpod", "TTY/web", true),
        ("libpod", "userns-mode", true),
        ("libpod", "ContainerID", false),
        ("cri-o", "SandboxID/web", false),
    ] {
        let annotations =
            json!({ "io.container.manager": manager, format!("io.kubernetes.cri-o.{key}"): "x" });
        let bundle =
            Bundle::new(&host, &["RDMA_VISIBLE_DEVICES=0"]).with("annotations", annotations);
        let devices = bundle.precreate().json()["linux"]["devices"].take();
        assert_eq!(devices.is_array(), is_granted, "{manager} {key}");
    }
}

#[test]
fn capability_nodes_come_with_the_management_nodes() {
    const CAPABILITIES: &str = "mlx5_perm_ctrl_local mlx5_perm_ctrl_other_vhca";
    let host = Host::named("gb300-roce");
    assert_eq!(
        host.enroot("RDMA_VISIBLE_DEVICES=mlx5_8").view(),
        View::of("mlx5_8", "uverbs8 rdma_cm")
    );
    assert_eq!(
        host.enroot_with_management("RDMA_VISIBLE_DEVICES=mlx5_8")
            .view(),
        View::of("mlx5_8", &format!("uverbs8 umad8 rdma_cm {CAPABILITIES}"))
    );
    assert_eq!(
        host.enroot("RDMA_VISIBLE_DEVICES=none").view(),
        View::default()
    );

    let stage = Bundle::new(&host, &["RDMA_VISIBLE_DEVICES=mlx5_8"])
        .edited()
        .stage();
    stage.run_hooks().quietly().succeeds();
    assert!(stage.view().dev.starts_with(CAPABILITIES));
    let spec = host.sh("rdma-hook cdi").json();
    let nodes = words(&spec["devices"][1]["containerEdits"]["deviceNodes"], "path");
    assert!(nodes.contains("mlx5_perm_ctrl_local"), "{nodes}");
}

#[test]
fn an_omni_path_card_without_its_own_node_gets_a_warning() {
    let host = Host::replay(&changed("mixed-vendors", "driver=bnxt_en", "driver=hfi1"));
    host.sh("touch /dev/hfi1_0").succeeds();
    let asking = "RDMA_VISIBLE_DEVICES=driver=hfi1";
    host.enroot(&format!("{asking} ENROOT_RESTRICT_DEV=y"))
        .warns(&["Omni-Path", "/dev/hfi1_N"])
        .succeeds();
    host.enroot(asking).quietly().succeeds();

    let bundle = Bundle::new(&host, &[asking]);
    bundle.precreate().warns(&["/dev/hfi1_N"]).succeeds();
    let with_node = bundle.plus("linux/devices", json!({ "path": "/dev/hfi1_0" }));
    with_node.precreate().quietly().succeeds();
}

#[test]
fn a_function_that_is_vanishing_does_not_pass_for_another_vendors() {
    let unbind = "cd /sys/bus/pci; rm drivers/mlx5_core/0000:4f:00.0 devices/0000:4f:00.0/driver";
    for script in [unbind, &format!("{unbind}; rm -r devices/0000:4f:00.0/*")] {
        let host = Host::named("dgx-h100");
        host.sh(script).succeeds();
        assert_eq!(
            host.enroot("MELLANOX_VISIBLE_DEVICES=0").view(),
            View::of("mlx5_0", "uverbs0 rdma_cm")
        );
    }
}

#[test]
fn indices_that_may_have_shifted_get_a_warning() {
    let host = Host::named("dgx-h100");
    host.sh("rm /sys/class/infiniband_verbs/uverbs0").succeeds();
    let ran = host.enroot("RDMA_VISIBLE_DEVICES=3");
    let ran = ran.warns(&["indices may have shifted", "0000:18:00.0"]);
    assert_eq!(ran.view().names, "mlx5_4");
    host.enroot("RDMA_VISIBLE_DEVICES=mlx5_3")
        .quietly()
        .succeeds();
}
