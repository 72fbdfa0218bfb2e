//! `cdi`. The guest has podman use the spec.

use serde_json::{Value, json};

use crate::support::{Bundle, Host, View, changed, words};

fn nodes(spec: &Value, name: &str) -> String {
    let device = spec["devices"]
        .as_array()
        .unwrap()
        .iter()
        .find(|device| device["name"] == name)
        .unwrap();
    words(&device["containerEdits"]["deviceNodes"], "path").replace("/dev/infiniband/", "")
}

fn finish_command(spec: &Value) -> String {
    let [hook] = &spec["containerEdits"]["hooks"].as_array().unwrap()[..] else {
        panic!("not one hook: {spec}")
    };
    words(&hook["args"], "")
}

#[test]
fn each_usable_device_within_allow_is_there_by_name_and_address() {
    let host = Host::named("sriov-node");
    host.set_policy("allow = \"^mlx5_1\"\non_unavailable = \"fail\"\n[groups]\nvfs = \"kind=vf\"");
    let spec = host.sh("rdma-hook cdi").warns(&["held"]).json();
    assert_eq!(
        (&spec["kind"], &spec["cdiVersion"]),
        (&"rdma-hook.io/hca".into(), &"0.5.0".into())
    );
    assert_eq!(
        words(&spec["devices"], "name"),
        "all mlx5_0 mlx5_3 mlx5_5 0000:3b:00.0 0000:3b:00.2 0000:af:00.2 vfs check"
    );
    assert_eq!(nodes(&spec, "all"), "uverbs0 uverbs3 uverbs5 rdma_cm");
    assert_eq!(nodes(&spec, "vfs"), "uverbs3 uverbs5 rdma_cm");
    assert_eq!(nodes(&spec, "mlx5_3"), "uverbs3 rdma_cm");
    assert_eq!(nodes(&spec, "0000:3b:00.2"), "uverbs3 rdma_cm");
    host.set_policy("management = \"always\"");
    assert_eq!(
        nodes(&host.sh("rdma-hook cdi").json(), "mlx5_0"),
        "uverbs0 umad0 issm0 rdma_cm"
    );
}

#[test]
fn without_a_name_that_starts_with_a_digit_the_oldest_version_does() {
    let host = Host::named("mixed-vendors");
    host.set_policy("allow = \"rxe*\"\n[groups]\nrxe0 = \"all\"");
    let spec = host
        .sh("rdma-hook cdi")
        .warns(&["\"rxe0\"", "taken"])
        .json();
    assert_eq!(
        (words(&spec["devices"], "name"), &spec["cdiVersion"]),
        ("all rxe0 rxe1 check".into(), &"0.3.0".into())
    );
    assert_eq!(
        words(
            &Host::named("no-rdma").sh("rdma-hook cdi").quietly().json()["devices"],
            "name"
        ),
        "all"
    );
}

#[test]
fn only_a_container_or_a_site_that_asks_gets_a_start_hook() {
    let host = Host::named("dgx-h100");
    let places = |policy| {
        host.set_policy(policy);
        let spec = host.sh("rdma-hook cdi").quietly().json();
        let has_it = |it: &&Value| it["containerEdits"].to_string().contains("startContainer");
        let devices = spec["devices"].as_array().unwrap().iter().filter(has_it);
        (has_it(&&spec), words(&devices.cloned().collect(), "name"))
    };
    assert_eq!(places(""), (false, "check".to_owned()));
    assert_eq!(places("require = ['ready']"), (true, String::new()));

    // A site's own group of that name keeps its meaning.
    host.set_policy("[groups]\ncheck = '0'");
    assert_eq!(
        nodes(&host.sh("rdma-hook cdi").json(), "check"),
        "uverbs0 rdma_cm"
    );
}

#[test]
fn the_specs_one_hook_shows_several_devices_together() {
    let host = Host::named("dgx-h100");
    let finish = finish_command(&host.sh("rdma-hook cdi").json());
    let stage = Bundle::new(&host, &[])
        .passing("uverbs3 uverbs4 rdma_cm")
        .stage();
    stage.feed(&finish).quietly().succeeds();
    assert_eq!(
        stage.view(),
        View::of("mlx5_3 mlx5_4", "uverbs3 uverbs4 rdma_cm")
    );
}

#[test]
fn a_stale_spec_is_refused_only_for_the_devices_that_changed() {
    let finish = finish_command(&Host::named("dgx-h100").sh("rdma-hook cdi").json());
    let swapped = changed("dgx-h100", "uverbs3 ", "swap ")
        .replace("uverbs4 ", "uverbs3 ")
        .replace("swap ", "uverbs4 ");
    for (snapshot, now) in [
        (swapped, "0000:4f:00.0/mlx5_4"),
        (
            changed("dgx-h100", "device mlx5_3 ", "device new "),
            "0000:40:00.0/new",
        ),
    ] {
        let host = Host::replay(&snapshot);
        let stage = Bundle::new(&host, &[]).passing("uverbs3").stage();
        let before = stage.mounts();
        stage.feed(&finish).refuses(&[
            "stale",
            "rdma-hook cdi --output",
            "uverbs3 was 0000:40:00.0/mlx5_3",
            now,
        ]);
        assert_eq!(stage.mounts(), before);
        Bundle::new(&host, &[])
            .passing("uverbs0")
            .stage()
            .feed(&finish)
            .succeeds();
    }
}

#[test]
fn the_minimum_is_counted_when_no_other_route_serves_the_variable() {
    let host = Host::named("dgx-h100");
    let finish = finish_command(&host.sh("rdma-hook cdi").json());
    let variables = ["RDMA_MIN_DEVICES=2", "MELLANOX_VISIBLE_DEVICES=all"];
    let stage = Bundle::new(&host, &variables)
        .passing("uverbs3 rdma_cm")
        .stage();
    stage
        .feed(&finish)
        .refuses(&["RDMA_MIN_DEVICES is 2", "1 usable device"]);
}

#[test]
fn beside_prestart_the_minimum_counts_the_devices_of_both() {
    let host = Host::named("dgx-h100");
    let finish = finish_command(&host.sh("rdma-hook cdi").json());
    let finish_hook =
        json!({ "path": "/run/bin/rdma-hook", "args": Vec::from_iter(finish.split(' ')) });
    let with_minimum = |minimum| {
        let stage = Bundle::new(&host, &[minimum, "RDMA_VISIBLE_DEVICES=0"])
            .passing("uverbs3")
            .plus("hooks/createRuntime", finish_hook.clone())
            .with_hook("createRuntime", "prestart")
            .stage();
        stage.feed(&finish).quietly().succeeds();
        stage.prestart()
    };
    with_minimum("RDMA_MIN_DEVICES=2").quietly().succeeds();
    with_minimum("RDMA_MIN_DEVICES=3").refuses(&["RDMA_MIN_DEVICES is 3", "2 usable devices"]);
}

#[test]
fn a_management_node_that_is_passed_alone_does_not_make_the_spec_stale() {
    let host = Host::named("dgx-h100");
    host.set_policy("management = \"always\"");
    let finish = finish_command(&host.sh("rdma-hook cdi").json());
    let stage = Bundle::new(&host, &[])
        .passing("uverbs0 umad0 issm0 rdma_cm umad1")
        .stage();
    stage.feed(&finish).quietly().succeeds();
    assert_eq!(
        stage.view(),
        View::of("mlx5_0", "uverbs0 umad0 issm0 rdma_cm")
    );
}

#[test]
fn a_refusal_names_cdi_and_no_variable() {
    let finish = finish_command(&Host::named("dgx-h100").sh("rdma-hook cdi").json());
    let host = Host::replay(&changed(
        "dgx-h100",
        "device mlx5_3 ",
        "device mlx5_3 held ",
    ));
    host.set_policy("on_unavailable = \"fail\"");
    for (variable, nodes, cause) in [
        (
            "A=b",
            "uverbs3",
            "at fault: CDI: cannot give 1 RDMA device held",
        ),
        (
            "RDMA_MIN_DEVICES=1",
            "rdma_cm",
            "passes the verbs node of no usable device",
        ),
    ] {
        let ran = Bundle::new(&host, &[variable])
            .passing(nodes)
            .stage()
            .feed(&finish);
        assert!(!ran.stderr.contains("VISIBLE_DEVICES"), "{ran:?}");
        ran.refuses(&[cause]);
    }
}
