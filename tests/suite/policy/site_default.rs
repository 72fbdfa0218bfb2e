//! The policy's `default`, and `allocated` where no device plugin has listed anything.

use serde_json::json;

use crate::support::{Bundle, Host, View, assert_has, fixture, on_snapshot, words};

fn host_with(policy: &str) -> Host {
    let host = Host::named("dgx-h100");
    host.set_policy(policy);
    host
}

/// The names that the container sees, or `None` if the hook left it alone. Both routes must agree.
fn under_oci<'a>(bundle: impl Fn() -> Bundle<'a>) -> Option<String> {
    let stage = bundle().stage();
    let before = stage.mounts();
    stage.prestart().succeeds();
    let names = (stage.mounts() != before).then(|| stage.view().names);

    let original = bundle();
    let config = original.config.clone();
    let edited = original.edited();
    assert_eq!(edited.config != config, names.is_some());
    if let Some(names) = &names {
        let stage = edited.stage();
        stage.run_hooks().succeeds();
        assert_eq!(&stage.view().names, names);
    }
    names
}

#[test]
fn it_stands_in_for_every_value_that_makes_no_request() {
    let host = host_with("default = \"mlx5_3\"");
    for variable in [
        "",
        "RDMA_VISIBLE_DEVICES=",
        "RDMA_VISIBLE_DEVICES=void",
        "MELLANOX_VISIBLE_DEVICES=none",
    ] {
        let view = host.enroot(variable).quietly().view();
        assert_eq!(view.verbs, "uverbs3", "{variable}");
    }
    assert_eq!(under_oci(|| Bundle::new(&host, &[])).unwrap(), "mlx5_3");
    host.sh("enroot-start printenv RDMA_HOOK_DEVICES")
        .prints("mlx5_3");
}

#[test]
fn a_variable_of_the_user_or_the_image_beats_it() {
    let host = host_with("default = \"mlx5_3\"");
    assert_eq!(
        host.enroot("MELLANOX_VISIBLE_DEVICES=0").view().names,
        "mlx5_0"
    );
    assert_eq!(
        host.enroot("RDMA_VISIBLE_DEVICES=none").view(),
        View::default()
    );
    let of_image = host.sh("enroot-start --env RDMA_VISIBLE_DEVICES=1 /view");
    assert_eq!(of_image.view().names, "mlx5_1");
}

#[test]
fn with_it_no_variable_gets_past_allow() {
    let host = Host::named("aws-b200");
    host.set_policy("default = \"all\"\nallow = \"driver=mlx5\"");
    let mellanox = host.enroot("").view().names;
    assert_eq!(mellanox.split(' ').count(), 2);
    for variable in [
        "MELLANOX_VISIBLE_DEVICES=all",
        "MELLANOX_VISIBLE_DEVICES=void",
    ] {
        assert_eq!(host.enroot(variable).view().names, mellanox);
        let bundle = || Bundle::new(&host, &[variable]).passing("uverbs0 uverbs5");
        assert_eq!(under_oci(bundle).unwrap(), mellanox);
    }
}

#[test]
fn messages_name_the_policy_and_no_variable() {
    let origin = "the policy's \"default\"";
    let ran = host_with("default = \"mlx5_99\"").enroot("");
    assert!(!ran.stderr.contains("VISIBLE"), "{ran:?}");
    ran.warns(&["no RDMA device", origin]).succeeds();

    let host = host_with("default = \"1\"\nallow = \"0\"");
    host.enroot("").refuses(&[origin, "\"allow\""]);
    assert_has(
        &host.sh("rdma-hook doctor").stdout,
        &["error: ", origin, "[default]"],
    );

    host_with("default = \"0\"")
        .enroot("RDMA_MIN_DEVICES=2")
        .refuses(&["RDMA_MIN_DEVICES is 2"]);
}

#[test]
fn a_node_without_rdma_starts_its_containers_quietly() {
    let host = Host::named("no-rdma");
    host.set_policy("default = \"link=ib,mlx5_0\"\nrequire = [\"ready\"]");
    host.enroot("").quietly().succeeds();
}

#[test]
fn in_kubernetes_it_narrows_only_a_container_that_is_passed_a_verbs_node() {
    let host = host_with("default = \"all\"");
    let pod = || Bundle::new(&host, &[]).in_kubernetes();
    assert_eq!(
        under_oci(|| pod().passing("uverbs3 rdma_cm")).unwrap(),
        "mlx5_3"
    );
    assert_eq!(under_oci(pod), None);
    assert_eq!(under_oci(|| pod().passing("rdma_cm umad3")), None);
    // A hostPath volume comes without a rule, so its nodes do not open.
    assert_eq!(under_oci(|| pod().with_host_dev("rslave")), None);
}

#[test]
fn only_a_rule_for_every_device_makes_a_pod_privileged_and_its_vf_is_still_its_own() {
    let host = host_with("default = \"all\"");
    let pod = |variables: &[&str]| {
        Bundle::new(&host, variables)
            .in_kubernetes()
            .with_capability("CAP_SYS_ADMIN")
            .passing("uverbs0 uverbs3")
    };
    assert_eq!(under_oci(|| pod(&[])).unwrap(), "mlx5_0 mlx5_3");

    let privileged = |variables: &[&str]| {
        under_oci(|| {
            pod(variables).plus(
                "linux/resources/devices",
                json!({ "allow": true, "access": "rwm" }),
            )
        })
    };
    assert_eq!(privileged(&[]), None);
    assert_eq!(privileged(&["PCIDEVICE_POOL=0000:2a:00.0"]), None);
    assert_eq!(
        privileged(&["PCIDEVICE_POOL=0000:40:00.0"]).unwrap(),
        "mlx5_3"
    );
}

#[test]
fn a_pod_without_annotations_is_known_by_its_cgroup() {
    let host = host_with("default = \"all\"");
    for (cgroup, is_pod) in [
        ("/kubepods/burstable/pod5f1c-9a/0a1b", true),
        ("/kubelet/kubepods/pod5f1c/0a1b", true),
        ("kubepods-besteffort-pod5f1c_9a.slice:docker:0a1b", true),
        ("system.slice:docker:0a1b", false),
        ("/libpod_parent/pod5f1c/kubepods", false),
    ] {
        let bundle = Bundle::new(&host, &[]).with("linux/cgroupsPath", json!(cgroup));
        assert_eq!(
            bundle.precreate().json() == bundle.config,
            is_pod,
            "{cgroup}"
        );
    }
}

#[test]
fn a_sandbox_is_left_alone_and_no_pod_can_pose_as_one() {
    let host = host_with("default = \"0\"\ngrant = true");
    let with = |annotations: serde_json::Value| {
        under_oci(|| Bundle::new(&host, &[]).with("annotations", annotations.clone()))
    };
    let (containerd, cri_o) = (
        "io.kubernetes.cri.container-type",
        "io.kubernetes.cri-o.ContainerType",
    );
    assert_eq!(with(json!({ containerd: "sandbox" })), None);
    assert_eq!(with(json!({ cri_o: "sandbox" })), None);
    assert_eq!(
        with(json!({ cri_o: "container", containerd: "sandbox" })).unwrap(),
        "mlx5_0"
    );
}

#[test]
fn a_container_that_asks_through_cdi_gets_just_what_it_named() {
    let host = host_with("default = \"all\"");
    for variables in [&[][..], &["RDMA_REQUIRE=device"], &["RDMA_MIN_DEVICES=1"]] {
        let bundle = Bundle::new(&host, variables).through_cdi("uverbs3 rdma_cm");
        let edited = bundle.precreate().quietly().json();
        // Only a container with requirements of its own needs an edit, for the step.
        assert_eq!(
            edited == bundle.config,
            variables != ["RDMA_REQUIRE=device"]
        );
        let stage = bundle
            .edited()
            .with_hook("createRuntime", "prestart")
            .stage();
        stage.start().quietly().succeeds();
        assert_eq!(stage.view().names, "mlx5_3");
    }
}

#[test]
fn plan_and_try_show_it() {
    let (snapshot, policy) = (fixture("dgx-h100"), "default = \"0-2, ^1\"");
    let plan = on_snapshot(&snapshot, policy, &["plan", "--json", "void"], &[]).json();
    assert_eq!(plan["default"], "0-2,^1");
    assert_eq!(words(&plan["given"], ""), "mlx5_0 mlx5_2");
    let command = ["try", "--", "printenv", "RDMA_HOOK_DEVICES"];
    on_snapshot(&snapshot, policy, &command, &[]).prints("mlx5_0,mlx5_2");
}

#[test]
fn allocated_is_the_plugins_list_or_else_what_the_config_passes() {
    let host = host_with("default = \"allocated\"");
    let pod = |variables: &[&str]| {
        under_oci(|| {
            Bundle::new(&host, variables)
                .in_kubernetes()
                .passing("uverbs0 uverbs3")
        })
    };
    assert_eq!(pod(&[]).unwrap(), "mlx5_0 mlx5_3");
    assert_eq!(
        pod(&["RDMA_VISIBLE_DEVICES=allocated,^0"]).unwrap(),
        "mlx5_3"
    );
    assert_eq!(pod(&["PCIDEVICE_POOL=0000:18:00.0"]).unwrap(), "mlx5_0");
    // The device plugin lists NICs without RDMA too.
    assert_eq!(
        pod(&["PCIDEVICE_POOL=0000:2a:00.0"]).unwrap(),
        "mlx5_0 mlx5_3"
    );
    // Outside Kubernetes the hook could add any device, but nobody has allocated one.
    assert_eq!(under_oci(|| Bundle::new(&host, &[])).unwrap(), "");
    // Under enroot no cgroup denies anything here.
    assert_eq!(host.enroot("").view().names, host.sh("view").view().names);
}

#[test]
fn a_request_in_enroot_conf_is_pointed_out_since_it_turns_the_default_off() {
    let host = host_with("default = 'mlx5_3'\nrequire = ['device']\nallow = '^0'");
    host.write(
        "/etc/enroot/enroot.conf",
        "#MELLANOX_VISIBLE_DEVICES 1\nMELLANOX_VISIBLE_DEVICES  0\n",
    );
    let source = "/etc/enroot/enroot.conf, line 2, sets MELLANOX_VISIBLE_DEVICES to \"0\"";
    assert_has(
        &host.sh("rdma-hook doctor").stdout,
        &[source, "[enroot-conf]"],
    );
    host.sh("rdma-hook install enroot")
        .warns(&[source])
        .succeeds();
    host.enroot("MELLANOX_VISIBLE_DEVICES=0")
        .refuses(&["\"allow\"", source]);
    host.sh("enroot-start --env RDMA_VISIBLE_DEVICES=0 true")
        .refuses(&["comes from the image"]);

    host.write(
        "/etc/enroot/enroot.conf",
        "MELLANOX_VISIBLE_DEVICES=\"1,2\" # both\n",
    );
    let plan = host.sh("rdma-hook plan --enroot --json void").json();
    assert_eq!(words(&plan["given"], ""), "mlx5_1 mlx5_2");
}
