//! A start that would have no device: when that is meant, and when it is refused.

use crate::support::{Bundle, Host, assert_has};

const SITE: &str = "default = 'allocated+link=ib'\nrequire = ['device']";

#[test]
fn a_node_that_has_lost_its_devices_refuses_with_the_true_cause() {
    let host = Host::named("no-uverbs");
    host.set_policy(SITE);
    host.enroot("").refuses(&["ib_uverbs is not loaded"]);

    let host = Host::named("pcie-4gpu-1nic");
    let list = host.sh("rdma-hook list --json").json();
    let address = list["devices"][0]["address"].as_str().unwrap();
    host.unbind(address);
    host.set_policy(SITE);
    host.enroot("").refuses(&["no driver is bound", address]);
}

#[test]
fn a_node_without_a_card_starts_unless_one_is_expected() {
    let host = Host::named("no-rdma");
    host.set_policy(SITE);
    host.enroot("").quietly().succeeds();
    host.set_policy(&format!("{SITE}\n[expect]\nall = 1"));
    host.enroot("").refuses(&["[expect]"]);
}

#[test]
fn the_policys_device_spares_only_those_that_are_meant_to_have_none() {
    let host = Host::named("sriov-node");
    let on_both_routes = |variables: &[&str]| {
        host.enroot(&variables.concat()).quietly().succeeds();
        let stage = Bundle::new(&host, variables).edited().stage();
        stage.run_hooks().quietly().succeeds();
    };
    host.set_policy("require = ['ready']\ndefault = 'none'");
    on_both_routes(&[]);
    host.enroot("RDMA_REQUIRE=device")
        .refuses(&["RDMA_REQUIRE asks for \"device\""]);
    host.enroot("RDMA_VISIBLE_DEVICES=numa=7")
        .refuses(&["the policy's \"require\" asks for \"device\""]);

    host.set_policy("require = ['ready']\ndefault = 'numa=7'");
    host.enroot("")
        .refuses(&["the policy's \"default\" matches no usable device"]);
    on_both_routes(&["RDMA_VISIBLE_DEVICES=none"]);

    host.set_policy("require = ['ready']\ndefault = 'allocated'");
    Bundle::new(&host, &[]).precreate().quietly().succeeds();
}

#[test]
fn a_pod_whose_vf_is_in_another_namespace_is_refused() {
    let host = Host::named("sriov-node");
    host.set_policy("default = 'all'\nrequire = ['device']");
    let pod = Bundle::new(&host, &[]).in_kubernetes().passing("uverbs2");
    pod.precreate().refuses(&["(mlx5_2)", "held"]);
    pod.stage().prestart().refuses(&["(mlx5_2)", "held"]);
}

#[test]
fn a_request_that_misses_all_that_the_scheduler_gave_is_refused() {
    let host = Host::named("sriov-node");
    let pod = |selection: &str, nodes| {
        let variable = format!("RDMA_VISIBLE_DEVICES={selection}");
        Bundle::new(&host, &[&variable])
            .in_kubernetes()
            .passing(nodes)
            .precreate()
    };
    for selection in ["0", "link=ib", "all,^mlx5_1"] {
        pod(selection, "uverbs1").refuses(&["selects none", "(mlx5_1)"]);
    }
    let mistyped = pod("mlx5_9", "uverbs1");
    assert_has(&mistyped.stderr, &["mlx5_1"]);
    assert!(!mistyped.stderr.contains("mlx5_0"), "{mistyped:?}");

    pod("none", "uverbs1").quietly().succeeds();
    pod("mlx5_2", "uverbs1 uverbs2").warns(&["held"]).succeeds();
}

#[test]
fn another_vendors_devices_that_a_container_keeps_are_devices() {
    let host = Host::named("aws-p4d");
    host.set_policy("require = ['device']");
    let view = host.enroot("MELLANOX_VISIBLE_DEVICES=all").quietly().view();
    assert_eq!(view.verbs, host.sh("view").view().verbs);
    host.enroot("MELLANOX_VISIBLE_DEVICES=all ENROOT_RESTRICT_DEV=y")
        .refuses(&["no RDMA device"]);
}
