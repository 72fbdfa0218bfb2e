//! `prestart` and `finish`, run by hand on a container that is at the stage for them. `as_root` has
//! them under runc.

use serde_json::json;

use crate::support::{Bundle, Host, View, assert_has, run};

const STAGES: &str = "prestart or createRuntime";

#[test]
fn nodes_are_bound_read_only_and_a_second_run_changes_nothing() {
    let host = Host::named("sriov-node");
    let stage = Bundle::new(&host, &["RDMA_VISIBLE_DEVICES=5", "RDMA_VISIBLE_DEVICES=2"]).stage();
    let before = host.state();
    stage.feed("rdma-hook").quietly().prints("");
    let (view, mounts) = (stage.view(), stage.mounts());
    assert_eq!(view, View::of("mlx5_3", "uverbs3 rdma_cm"));
    assert_has(
        &mounts,
        &[
            "ROOTFS/dev/infiniband/uverbs3 ro,nosuid,noexec",
            "ROOTFS/dev/infiniband/rdma_cm ro,nosuid,noexec",
        ],
    );

    stage.prestart().quietly().succeeds();
    assert_eq!(
        (stage.view(), stage.mounts(), host.state()),
        (view, mounts, before)
    );
}

#[test]
fn a_run_with_another_selection_replaces_the_first() {
    let host = Host::named("sriov-node");
    let mut stage = Bundle::new(&host, &["RDMA_VISIBLE_DEVICES=0"]).stage();
    stage.prestart().succeeds();
    stage.bundle.config["process"]["env"] = json!(["RDMA_VISIBLE_DEVICES=3"]);
    stage.bundle.save();
    stage.prestart().succeeds();
    assert_eq!(stage.view(), View::of("mlx5_1", "uverbs1 rdma_cm"));
}

#[test]
fn without_a_request_nothing_can_fail() {
    let host = Host::named("sriov-node");
    host.set_policy("require = 'broken'");
    let bundle =
        Bundle::new(&host, &["MELLANOX_VISIBLE_DEVICES=none"]).with("linux", json!("unheard of"));
    let mut stage = bundle.stage();
    stage.state["status"] = json!("stopped");
    let before = stage.mounts();
    stage
        .feed("RDMA_VISIBLE_DEVICES=all rdma-hook prestart")
        .quietly()
        .succeeds();
    assert_eq!(stage.mounts(), before);
}

#[test]
fn what_a_strict_parser_would_refuse_is_taken() {
    let host = Host::named("sriov-node");
    let bundle = Bundle::new(&host, &["ODD=here", "RDMA_VISIBLE_DEVICES=0"])
        .with(
            "process/capabilities/bounding",
            json!(["CAP_FROM_THE_FUTURE"]),
        )
        .with("process/user", json!(null))
        .with("annotations", json!(null))
        .with(
            "linux/resources",
            json!({
                "pids": { "limit": null },
                "devices": [{ "allow": false, "type": "", "major": -1 }],
            }),
        );
    let mut stage = bundle.stage();
    let (before, after) = stage
        .bundle
        .config
        .to_string()
        .split_once("here")
        .map(|(a, b)| (a.to_owned(), b.to_owned()))
        .unwrap();
    host.write(
        &format!("{}/config.json", stage.bundle.directory),
        [before.as_bytes(), b"\xff\\ud800", after.as_bytes()].concat(),
    );
    // As crun 1.26 can leave it.
    stage.state = json!({
        "ociVersion": "1.0", "id": "x", "pid": stage.pid, "root": "rootfs", "status": "created",
    });
    stage
        .feed(&format!("cd {}; rdma-hook", stage.bundle.directory))
        .quietly()
        .succeeds();
    assert_eq!(stage.view().names, "mlx5_0");
}

#[test]
fn a_stage_that_cannot_work_is_refused_with_those_that_do() {
    let host = Host::named("sriov-node");
    let mut stage = Bundle::new(&host, &["RDMA_VISIBLE_DEVICES=0"]).stage();
    let (state, before) = (stage.state.clone(), (stage.mounts(), host.state()));
    for (key, value, cause) in [
        ("pid", json!(0), "pid is 0"),
        ("pid", json!(1), "pid is 1"),
        ("pid", json!(null), "no pid"),
        ("pid", json!(i32::MAX), "has exited"),
        ("status", json!("running"), "is running"),
        ("status", json!("stopped"), "is stopped"),
    ] {
        stage.state = state.clone();
        stage.state[key] = value;
        stage.prestart().refuses(&[cause, STAGES]);
    }
    stage.state = state;
    stage
        .feed(&format!("nsenter -m -t {} rdma-hook", stage.pid))
        .refuses(&["shares the hook's mount namespace", STAGES]);
    assert_eq!((stage.mounts(), host.state()), before);
}

#[test]
fn a_pid_that_is_now_another_process_is_refused() {
    let host = Host::named("sriov-node");
    let mut stage = Bundle::new(&host, &["RDMA_VISIBLE_DEVICES=0"]).stage();
    let other = Bundle::new(&host, &[]).stage();
    let before = other.mounts();
    stage.state["pid"] = json!(other.pid);
    stage.prestart().refuses(&["pid was reused"]);
    assert_eq!(other.mounts(), before);

    // The very same container, but begun after the hook: the state cannot have meant it.
    let bundle = &stage.bundle.directory;
    let late = format!(
        r#"mkfifo state; rdma-hook <state & hook=$!
        exec 3>state
        start_of() {{ cut -d ' ' -f 22 /proc/$1/stat; }}
        until [ "$(start_of self)" -gt "$(start_of $hook)" ]; do :; done
        mkfifo hold; stage {bundle}/rootfs <hold >pid 3>&- &
        exec 4>hold
        until [ -s pid ]; do sleep 0.01; done
        printf '{{"status":"creating","bundle":"{bundle}","pid":%s}}' "$(cat pid)" >&3
        exec 3>&-; wait $hook"#
    );
    host.sh(&late).refuses(&["younger than the hook"]);
}

#[test]
fn a_refused_request_has_touched_nothing() {
    let host = Host::named("sriov-node");
    for variable in ["RDMA_VISIBLE_DEVICES=0,17", "RDMA_MIN_DEVICES=2"] {
        let stage = Bundle::new(&host, &["RDMA_VISIBLE_DEVICES=0,1", variable]).stage();
        let before = (stage.mounts(), stage.view());
        stage.prestart().refuses(&["RDMA_"]);
        assert_eq!((stage.mounts(), stage.view()), before);
    }
}

#[test]
fn the_hooks_own_environment_changes_nothing() {
    let host = Host::named("sriov-node");
    let hostile = "RUST_LOG=trace LD_PRELOAD=/run/scratch/evil.so ENROOT_ALLOW_SUPERUSER=y \
        ENROOT_ROOTFS=/ ENROOT_ENVIRON=/etc/passwd \
                   RDMA_MIN_DEVICES=9 PCIDEVICE_X=0000:af:00.0 SYSFS_PATH=/nowhere";
    let variables: Vec<_> = hostile
        .split_whitespace()
        .filter(|it| !it.starts_with("RDMA") && !it.starts_with("PCI"))
        .collect();
    let bundle = Bundle::new(
        &host,
        &[&variables[..], &["RDMA_VISIBLE_DEVICES=0,allocated"]].concat(),
    );
    let plain = bundle.precreate().quietly().stdout;
    let stage = bundle.stage();
    let before = host.state();
    let hook = format!("RDMA_VISIBLE_DEVICES=all {hostile} /run/bin/rdma-hook");
    stage.feed(&format!("{hook} prestart")).quietly().succeeds();
    assert_eq!(
        (stage.view(), host.state()),
        (View::of("mlx5_0", "uverbs0 rdma_cm"), before)
    );
    run(
        &mut host.shell(&format!("{hook} precreate")),
        stage.bundle.config.to_string(),
    )
    .quietly()
    .prints(&plain);
}

#[test]
fn a_pod_gets_only_what_its_device_plugin_passed() {
    let host = Host::named("connectx6-vfs");
    let pod = |request, nodes| {
        Bundle::new(&host, &[request])
            .in_kubernetes()
            .passing(nodes)
            .stage()
    };
    let stage = pod("RDMA_VISIBLE_DEVICES=all", "uverbs3 umad3 issm3 rdma_cm");
    stage.prestart().quietly().succeeds();
    assert_eq!(
        stage.view(),
        View::of("mlx5_3", "uverbs3 umad3 issm3 rdma_cm")
    );

    let stage = pod("MELLANOX_VISIBLE_DEVICES=0,3", "uverbs3");
    stage
        .prestart()
        .warns(&["0000:c3:00.0", "not passed", "grant"])
        .succeeds();
    assert_eq!(stage.view(), View::of("mlx5_3", "uverbs3"));
}

#[test]
fn kubernetes_is_told_by_annotations_that_podman_does_not_set() {
    let host = Host::named("sriov-node");
    let podman = json!({
        "io.container.manager": "libpod", "io.kubernetes.cri-o.ContainerType": "container",
        "io.kubernetes.cri-o.SandboxID": "x", "io.kubernetes.cri-o.TTY": "false",
        "io.kubernetes.cri-o.Created": "x",
    });
    let posing_as_podman =
        json!({ "io.container.manager": "libpod", "io.kubernetes.cri-o.ContainerID": "x" });
    for (annotations, policy, names) in [
        (podman.clone(), "", "mlx5_0"),
        (podman, "grant = false", ""),
        (posing_as_podman, "", ""),
        (
            json!({ "io.kubernetes.cri-o.ContainerType": "container" }),
            "",
            "",
        ),
        (
            json!({ "io.kubernetes.cri.container-type": "container" }),
            "",
            "",
        ),
        (
            json!({ "io.kubernetes.cri.container-type": "container" }),
            "grant = true",
            "mlx5_0",
        ),
    ] {
        host.set_policy(policy);
        let stage = Bundle::new(&host, &["RDMA_VISIBLE_DEVICES=0"])
            .with("annotations", annotations.clone())
            .stage();
        stage.prestart().succeeds();
        assert_eq!(stage.view().names, names, "{annotations} {policy}");
    }
}

#[test]
fn passed_nodes_stay_only_for_a_selected_device_whatever_management_says() {
    let host = Host::named("sriov-node");
    host.set_policy("management = \"never\"");
    let stage = Bundle::new(&host, &["RDMA_VISIBLE_DEVICES=0"])
        .passing("umad0 uverbs1 umad1")
        .stage();
    stage.prestart().succeeds();
    assert_eq!(stage.view(), View::of("mlx5_0", "uverbs0 umad0 rdma_cm"));
}

#[test]
fn a_capability_token_in_dev_infiniband_is_there_only_if_the_config_names_it() {
    let host = Host::named("sriov-node");
    host.sh("cd /dev/infiniband; touch mlx5_perm_ctrl_local; \
        mount --bind /dev/null mlx5_perm_ctrl_local")
        .succeeds();
    let bundle = || Bundle::new(&host, &["RDMA_VISIBLE_DEVICES=0"]);
    let with_host_dev = bundle()
        .with_host_dev("rprivate")
        .stage_after("mount --rbind /dev dev");
    for (stage, dev) in [
        (with_host_dev, "rdma_cm uverbs0"),
        (
            bundle().passing("mlx5_perm_ctrl_local").stage(),
            "mlx5_perm_ctrl_local rdma_cm uverbs0",
        ),
    ] {
        stage.prestart().succeeds();
        assert_eq!(stage.view().dev, dev);
    }
}

#[test]
fn finish_shows_what_the_config_passes_and_beside_prestart_the_devices_of_both() {
    let host = Host::named("sriov-node");
    let both = View::of("mlx5_0 mlx5_1", "uverbs0 uverbs1 umad1 rdma_cm");
    for (verbs, view) in [
        ("finish", &View::of("mlx5_1", "uverbs1 umad1")),
        ("finish prestart", &both),
        ("prestart finish", &both),
        ("prestart finish prestart finish", &both),
    ] {
        let mut bundle = Bundle::new(&host, &["RDMA_VISIBLE_DEVICES=0"]).passing("uverbs1 umad1");
        for verb in verbs.split(' ') {
            bundle = bundle.with_hook("createRuntime", verb);
        }
        let stage = bundle.stage();
        stage.run_hooks().quietly().succeeds();
        assert_eq!(&stage.view(), view, "{verbs}");
    }
}

#[test]
fn of_several_calls_only_one_touches_the_container_whatever_the_program_is_called() {
    let host = Host::named("sriov-node");
    host.sh("ln -s /run/bin/rdma-hook other-name").succeeds();
    let stage = Bundle::new(&host, &["RDMA_VISIBLE_DEVICES=0"])
        .plus(
            "hooks/prestart",
            json!({ "path": "/run/scratch/other-name" }),
        )
        .through_cdi("uverbs1")
        .stage();
    let before = stage.mounts();
    stage.run_hooks().quietly().succeeds();
    assert_eq!(stage.mounts(), before);
    stage.feed("./other-name").quietly().succeeds();
    assert_eq!(stage.view().names, "mlx5_0 mlx5_1");
}

#[test]
fn a_hook_with_a_similar_name_is_not_taken_for_this_one() {
    let host = Host::named("sriov-node");
    let stage = Bundle::new(&host, &["RDMA_VISIBLE_DEVICES=0"])
        .plus(
            "hooks/prestart",
            json!({ "path": "/run/bin/log-rdma-hook" }),
        )
        .edited()
        .stage();
    stage.run_hooks().quietly().succeeds();
    assert_eq!(stage.view().names, "mlx5_0");
}

#[test]
fn finish_counts_the_passed_devices_against_the_minimum() {
    let host = Host::named("sriov-node");
    let stage = Bundle::new(&host, &["RDMA_MIN_DEVICES=2"])
        .passing("uverbs1 uverbs2")
        .stage();
    stage.feed("rdma-hook finish").refuses(&[
        "RDMA_MIN_DEVICES is 2",
        "1 usable device",
        "0000:3b:00.1",
    ]);
}

#[test]
fn a_pods_host_path_that_its_cgroup_denies_is_no_device() {
    let host = Host::named("sriov-node");
    let path = "/dev/infiniband/uverbs0";
    let mount = json!({ "destination": path, "source": path, "type": "bind" });
    let pod = Bundle::new(&host, &["RDMA_VISIBLE_DEVICES=all", "RDMA_MIN_DEVICES=1"])
        .in_kubernetes()
        .plus("mounts", mount);
    pod.stage()
        .prestart()
        .refuses(&["0 usable devices", "not passed"]);
}
