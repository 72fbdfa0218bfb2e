//! Pods that are passed every device, whichever they were allocated. The guest's `kubernetes` has real ones.

use serde_json::{Value, json};

use crate::support::{Bundle, Host, assert_has, fixture, words};

/// As containerd writes it: the device plugin's nodes, then all of the host's, and one rule for all.
fn pod<'a>(host: &'a Host, allocated: &str, variables: &[&str]) -> Bundle<'a> {
    let nodes = format!("{allocated} uverbs0 uverbs1 uverbs3 uverbs5");
    let bundle = Bundle::new(host, variables)
        .in_kubernetes()
        .passing(nodes.trim());
    bundle.with(
        "linux/resources/devices",
        json!([{ "allow": true, "access": "rwm" }]),
    )
}

/// The VF mlx5_5, which has uverbs5, is dead.
fn host_with(policy: &str) -> Host {
    let host = Host::named("sriov-node");
    host.set_policy(policy);
    host.write("/sys/class/infiniband/mlx5_5/ports/1/state", "1: DOWN\n");
    host
}

#[test]
fn it_is_narrowed_to_the_nodes_that_its_device_plugin_has_listed_too() {
    let host = host_with("default = 'all'\nrequire = 'active'");
    let stage = pod(&host, "uverbs3", &[]).stage();
    stage.prestart().succeeds();
    assert_eq!(stage.view().names, "mlx5_3");
    pod(&host, "uverbs5", &[])
        .start()
        .refuses(&["(mlx5_5) has no active port"]);

    let agent = pod(&host, "", &[]);
    assert_eq!(agent.precreate().quietly().json(), agent.config);
}

#[test]
fn it_is_narrowed_to_the_nodes_that_cdi_has_given_a_rule() {
    let given = |minors: &[i64], variables: &[&str]| {
        let node = |n| json!({ "path": format!("/dev/infiniband/uverbs{n}"), "type": "c", "major": 231, "minor": 192 + n });
        let rule = |minor| json!({ "allow": true, "type": "c", "major": 231, "minor": minor, "access": "rw" });
        let rules = Value::from_iter(
            [json!({ "allow": true, "access": "rwm" })]
                .into_iter()
                .chain(minors.iter().map(rule)),
        );
        let config = json!({
            "annotations": { "io.kubernetes.cri.container-type": "container" },
            "process": { "env": variables },
            "linux": { "devices": ([0, 1, 3, 5].map(node)), "resources": { "devices": rules } },
        });
        let plan = rdma_hook::plan_for_oci_config(
            config.to_string().as_bytes(),
            &fixture("sriov-node"),
            "default = 'all'",
        );
        plan.unwrap().map(|plan| words(&plan["given"], ""))
    };
    assert_eq!(given(&[195, 197], &[]).unwrap(), "mlx5_3 mlx5_5");
    assert_eq!(
        given(&[195], &["RDMA_VISIBLE_DEVICES=allocated"]).unwrap(),
        "mlx5_3"
    );
    assert_eq!(given(&[], &[]), None);
    assert_eq!(
        given(&[192, 193, 195, 197], &["NVIDIA_MOFED=enabled"]),
        None
    );
}

#[test]
fn no_dead_vf_refuses_it_but_its_own() {
    const REQUIRE: &str = "RDMA_REQUIRE=device,active,gid";
    for policy in ["", "default = 'all'", "on_unavailable = 'fail-pf'"] {
        let host = host_with(policy);
        let start = |allocated, variable| pod(&host, allocated, &[REQUIRE, variable]).start();
        let by_prestart = |allocated, variable| {
            pod(&host, allocated, &[REQUIRE, variable])
                .stage()
                .prestart()
        };
        for (allocated, variable, is_its_own) in [
            ("", "A=b", false),
            ("", "RDMA_VISIBLE_DEVICES=all", false),
            ("uverbs3", "A=b", false),
            ("uverbs3", "RDMA_VISIBLE_DEVICES=all", false),
            ("", "PCIDEVICE_POOL=0000:3b:00.2", false),
            ("uverbs5", "A=b", true),
            ("uverbs5", "RDMA_VISIBLE_DEVICES=all", true),
            ("", "PCIDEVICE_POOL=0000:af:00.2", true),
            ("", "RDMA_VISIBLE_DEVICES=mlx5_3,mlx5_5", true),
        ] {
            for ran in [start(allocated, variable), by_prestart(allocated, variable)] {
                assert_eq!(
                    ran.code,
                    Some(is_its_own.into()),
                    "{policy}, {allocated}, {variable}: {ran:?}"
                );
            }
        }
    }
}

#[test]
fn without_a_device_of_its_own_it_needs_just_one_that_works() {
    let host = host_with("on_unavailable = 'fail'");
    let start = || pod(&host, "", &["RDMA_REQUIRE=device,active,gid"]).start();
    host.sh("rm /sys/class/infiniband/mlx5_1/ports/1/gids/*")
        .succeeds();
    assert_has(
        &start().ok().stderr,
        &["no port of 0000:af:00.2 (mlx5_5) is active"],
    );
    host.sh("echo '1: DOWN' | tee /sys/class/infiniband/*/ports/1/state")
        .succeeds();
    start().refuses(&["no active port"]);
}

#[test]
fn a_plugin_that_lists_every_device_of_a_node_with_vfs_shows_no_allocation() {
    let host = host_with("default = 'all'\nrequire = 'active'");
    let every_node = host.sh("cd /dev/infiniband; echo uverbs*").stdout;
    pod(&host, every_node.trim(), &[])
        .passing(every_node.trim())
        .start()
        .succeeds();
}
