//! What a container gets where it says little or nothing.

use serde_json::json;

use crate::support::{Bundle, Host, View};

const ANSWERS: &str = "sh -c 'echo ${RDMA_HOOK_DEVICES-unset} ${RDMA_HOOK_GID_INDEX-unset}'";

#[test]
fn allow_caps_an_enroot_job_that_sets_no_variable() {
    let host = Host::named("sriov-node");
    host.set_policy("allow = 'mlx5_0'");
    for variables in ["", "RDMA_VISIBLE_DEVICES=void", "MELLANOX_VISIBLE_DEVICES="] {
        let view = host.enroot(variables).quietly().view();
        assert_eq!(view, View::of("mlx5_0", "uverbs0 rdma_cm"), "{variables}");
    }
    // Such a job has asked for nothing, so it is given nothing and is not judged.
    host.set_policy("allow = 'mlx5_0'\nrequire = 'active'");
    host.write("/sys/class/infiniband/mlx5_0/ports/1/state", "1: DOWN\n");
    host.enroot("").quietly().succeeds();
    assert_eq!(
        host.enroot("ENROOT_RESTRICT_DEV=y").quietly().view().dev,
        ""
    );
}

#[test]
fn allow_caps_what_an_engine_has_passed_and_adds_nothing() {
    let host = Host::named("sriov-node");
    host.set_policy("allow = 'mlx5_0,mlx5_1'\nmemlock = 'unlimited'");
    let edited = Bundle::new(&host, &[]).passing("uverbs0 uverbs3").edited();
    assert!(!edited.config.to_string().contains("RLIMIT_MEMLOCK"));
    let stage = edited.stage();
    stage.run_hooks().quietly().succeeds();
    assert_eq!(stage.view().names, "mlx5_0");

    for within_allow in [
        Bundle::new(&host, &[]),
        Bundle::new(&host, &[]).passing("uverbs0"),
    ] {
        assert_eq!(
            within_allow.precreate().quietly().json(),
            within_allow.config
        );
    }
}

#[test]
fn allow_caps_the_vendors_that_the_mellanox_variable_leaves_alone() {
    let host = Host::named("mixed-vendors");
    let names = || host.enroot("MELLANOX_VISIBLE_DEVICES=all").view().names;
    assert!(names().contains("bnxt_re0"));
    host.set_policy("allow = '^bnxt_re0'");
    assert!(!names().contains("bnxt_re0"));
}

#[test]
fn a_minimum_alone_asks_for_all() {
    let host = Host::named("dgx-h100");
    let start = |least| host.enroot(&format!("ENROOT_RESTRICT_DEV=y RDMA_MIN_DEVICES={least}"));
    assert_eq!(start(8).view().names.split(' ').count(), 12);
    start(13).refuses(&["RDMA_MIN_DEVICES", "13"]);
    assert_eq!(start(0).quietly().view().dev, "");
}

#[test]
fn an_exported_empty_variable_hides_no_request_of_the_containers() {
    let host = Host::named("sriov-node");
    let names = |exported: &str, own: &str| {
        let ran = host.sh(&format!("{exported} enroot-start --env {own} /view"));
        ran.view().names
    };
    let every_device = host.enroot("").view().names;
    for empty in ["", "' '", "'\"\"'"] {
        let exported = format!("RDMA_VISIBLE_DEVICES={empty}");
        assert_eq!(names(&exported, "RDMA_VISIBLE_DEVICES=mlx5_0"), "mlx5_0");
    }
    assert_eq!(
        names("RDMA_VISIBLE_DEVICES=void", "RDMA_VISIBLE_DEVICES=mlx5_0"),
        every_device
    );
    assert_eq!(
        names("MELLANOX_VISIBLE_DEVICES=", "MELLANOX_VISIBLE_DEVICES=0"),
        every_device
    );
    host.sh("RDMA_MIN_DEVICES= enroot-start --env RDMA_MIN_DEVICES=99 true")
        .refuses(&["RDMA_MIN_DEVICES"]);
}

#[test]
fn an_inherited_answer_is_replaced_or_gone() {
    let host = Host::named("sriov-node");
    let stale = ["RDMA_HOOK_DEVICES=old", "RDMA_HOOK_GID_INDEX=7"];
    for (request, expected) in [("mlx5_0", "mlx5_0 unset"), ("void", "unset unset")] {
        host.sh(&format!(
            "RDMA_VISIBLE_DEVICES={request} enroot-start --env {} {ANSWERS}",
            stale.join(" --env ")
        ))
        .prints(expected);
    }

    let edited = Bundle::new(&host, &[stale[0], "A=b", stale[1]]).edited();
    assert!(!edited.config.to_string().contains("RDMA_HOOK"));
    let variables = edited.config["process"]["env"].as_array().unwrap();
    assert!(variables.contains(&json!("A=b")));
}

#[test]
fn the_refusal_of_all_for_an_uncabled_port_names_a_request_that_works() {
    let host = Host::named("dgx-h100");
    host.write("/sys/class/infiniband/mlx5_1/ports/1/state", "1: DOWN\n");
    let start = |it| host.enroot(&format!("RDMA_REQUIRE=active RDMA_VISIBLE_DEVICES={it}"));
    start("all").refuses(&["(mlx5_1)", "all+state=active"]);
    start("all+state=active").succeeds();
}

#[test]
fn allow_adds_nothing_to_the_few_nodes_that_an_enroot_job_has() {
    let host = Host::named("sriov-node");
    host.set_policy("allow = '^mlx5_1'");
    let ran = host.enroot(
        "ENROOT_RESTRICT_DEV=y FURNISH_IMAGE='mkdir dev/infiniband; for node in uverbs1 uverbs3; do \
         touch dev/infiniband/$node; mount --bind /dev/infiniband/$node dev/infiniband/$node; done'",
    );
    assert_eq!(ran.quietly().view().names, "mlx5_3");
}

#[test]
fn an_error_in_the_policy_does_not_lift_allow() {
    let host = Host::named("sriov-node");
    host.set_policy("allow = 'mlx5_0'\nmemlock = 'lots'");
    host.enroot("").refuses(&["memlock"]);
    host.enroot("ENROOT_RESTRICT_DEV=y")
        .warns(&["memlock"])
        .succeeds();
}
