//! The kinds of container that runc can make.

use serde_json::json;

use crate::support::{Bundle, Host, View, assert_has, fixture};

const SHOW_AND_OPEN: &str = "/view; /access /dev/infiniband/* | sort -u";

fn host() -> Host {
    Host::with_real_nodes(&fixture("sriov-node"))
}

fn asking(host: &Host) -> Bundle<'_> {
    Bundle::new(host, &["MELLANOX_VISIBLE_DEVICES=1,2"]).running(SHOW_AND_OPEN)
}

/// By both routes that start from a bundle, and without a change on the host.
#[track_caller]
fn assert_served(bundle: Bundle, runtime: &str, nodes: &str) {
    let before = bundle.host.state();
    let wrapped = bundle.run_with(&runtime.replace("runc", "rdma-hook runtime"));
    let bundle = if bundle.config["hooks"].is_null() {
        bundle.with_hook("prestart", "prestart")
    } else {
        bundle
    };
    for ran in [wrapped, bundle.run_with(runtime)] {
        assert!(
            ran.stdout.ends_with(":\nallowed\n") || ran.stdout.ends_with("3\nallowed\n"),
            "{ran:#?}"
        );
        assert_eq!(ran.view(), View::of("mlx5_3", nodes));
    }
    assert_eq!(bundle.host.state(), before);
}

#[test]
#[ignore = "needs root and runc"]
fn as_prestart_as_create_runtime_and_listed_twice() {
    let host = host();
    for stages in [
        &["prestart"][..],
        &["createRuntime"],
        &["prestart", "createRuntime"],
    ] {
        assert_served(
            stages.iter().fold(asking(&host), |bundle, stage| {
                bundle.with_hook(stage, "prestart")
            }),
            "runc",
            "uverbs3 rdma_cm",
        );
    }
}

#[test]
#[ignore = "needs root and runc"]
fn with_an_absolute_and_writable_root() {
    let host = host();
    let bundle = asking(&host);
    let root = json!({ "path": format!("{}/rootfs", bundle.directory) });
    assert_served(bundle.with("root", root), "runc", "uverbs3 rdma_cm");
}

#[test]
#[ignore = "needs root and runc"]
fn with_nodes_that_the_runtime_has_placed() {
    assert_served(
        asking(&host()).passing("uverbs3 uverbs0 umad3 rdma_cm"),
        "runc",
        "uverbs3 umad3 rdma_cm",
    );
}

fn in_user_namespace(bundle: Bundle, host_id: u32, size: u32) -> Bundle {
    let mapping = json!([{ "containerID": 0, "hostID": host_id, "size": size }]);
    bundle
        .plus("linux/namespaces", json!({ "type": "user" }))
        .with("linux/uidMappings", mapping.clone())
        .with("linux/gidMappings", mapping)
}

#[test]
#[ignore = "needs root and runc"]
fn management_nodes_go_with_sys_admin_but_not_in_a_user_namespace() {
    let host = host();
    let admin = || asking(&host).plus("process/capabilities/bounding", json!("CAP_SYS_ADMIN"));
    assert_served(admin(), "runc", "uverbs3 umad3 issm3 rdma_cm");
    assert_served(
        in_user_namespace(admin(), 100_000, 65536),
        "runc",
        "uverbs3 rdma_cm",
    );
}

#[test]
#[ignore = "needs root and runc"]
fn rootless() {
    let host = host();
    let bundle = in_user_namespace(asking(&host), 65534, 1)
        .with("linux/resources", json!(null))
        .with("linux/cgroupsPath", json!(null));
    bundle.save();
    host.sh(&format!("chown -R 65534:65534 {}", bundle.directory))
        .succeeds();
    assert_served(
        bundle,
        "setpriv --reuid 65534 --regid 65534 --clear-groups runc",
        "uverbs3 rdma_cm",
    );
}

#[test]
#[ignore = "needs root and runc"]
fn with_the_hosts_dev_and_sys_under_shared_propagation() {
    let host = host();
    host.sh("mount --make-rshared /dev; mount --make-shared /sys")
        .succeeds();
    let bundle = asking(&host)
        .with_host_dev("rshared")
        .with("mounts/2/options", json!(["bind", "shared"]))
        .with("linux/rootfsPropagation", json!("rshared"));
    assert_served(bundle, "runc", "uverbs3 rdma_cm");
}

#[test]
#[ignore = "needs root and runc"]
fn the_containers_root_cannot_change_the_hosts_node() {
    let host = host();
    let ran = asking(&host)
        .with_hook("prestart", "prestart")
        .running("chmod 0 /dev/infiniband/uverbs3")
        .runc();
    assert_has(&ran.stderr, &["Read-only file system"]);
    host.sh("stat -c %a /dev/infiniband/uverbs3").prints("666");
}

#[test]
#[ignore = "needs root and runc"]
fn at_the_wrong_stage_it_names_the_right_ones() {
    let host = host();
    for stage in ["createContainer", "poststart"] {
        let ran = asking(&host).with_hook(stage, "prestart").runc();
        assert_ne!(ran.code, Some(0), "{ran:?}");
        assert_has(&ran.stderr, &["prestart or createRuntime"]);
    }
}

#[test]
#[ignore = "needs root"]
fn enroot_gives_management_nodes_to_real_root_only() {
    let host = host();
    let request = "MELLANOX_VISIBLE_DEVICES=2 ENROOT_ALLOW_SUPERUSER=y";
    assert_eq!(
        host.enroot(request).view(),
        View::of("mlx5_3", "uverbs3 umad3 issm3 rdma_cm")
    );
    for user in ["", "unshare -Ur"] {
        let view = host
            .enroot(&format!(
                "{request} setpriv --reuid 65534 --regid 65534 --clear-groups {user}"
            ))
            .view();
        assert_eq!(view, View::of("mlx5_3", "uverbs3 rdma_cm"));
    }
}

#[test]
#[ignore = "needs root and runc"]
fn two_hundred_starts_at_once_each_get_their_own() {
    let host = Host::with_real_nodes(&crate::support::many_devices(32));
    let pairs: Vec<_> = (0..200)
        .map(|n| (n % 32, (n % 32 + 1 + n / 32) % 32))
        .collect();
    let bundle = |(a, b): &(usize, usize)| {
        let other = (0..32).find(|n| n != a && n != b).unwrap();
        let script = format!(
            "{SHOW_AND_OPEN}; mknod /dev/other c 231 {}; /access /dev/other",
            192 + other
        );
        Bundle::new(&host, &[&format!("RDMA_VISIBLE_DEVICES={a},{b}")])
            .with_hook("prestart", "prestart")
            .running(&script)
    };
    let bundles: Vec<_> = pairs.iter().map(bundle).collect();
    let before = host.state();
    let results: Vec<_> = std::thread::scope(|scope| {
        let runs: Vec<_> = bundles
            .iter()
            .map(|bundle| scope.spawn(|| bundle.runc()))
            .collect();
        runs.into_iter().map(|run| run.join().unwrap()).collect()
    });
    for ((a, b), ran) in pairs.iter().zip(results) {
        assert!(ran.stdout.ends_with(":\nallowed\ndenied\n"), "{ran:#?}");
        assert_eq!(
            ran.view(),
            View::of(
                &format!("mlx5_{a} mlx5_{b}"),
                &format!("uverbs{a} uverbs{b} rdma_cm")
            )
        );
    }
    assert_eq!(host.state(), before);
    let cgroups = host
        .sh("find /sys/fs/cgroup -maxdepth 2 -name 'rdma-hook-test-*' -printf '%f\\n' || true")
        .ok()
        .stdout;
    assert!(
        !cgroups
            .lines()
            .any(|name| bundles.iter().any(|bundle| bundle.id == name)),
        "{cgroups}"
    );
}

#[test]
#[ignore = "needs root and runc"]
fn memlock_holds_exactly_where_the_process_may_lock_a_gibibyte() {
    let host = host();
    let limit = json!({ "type": "RLIMIT_MEMLOCK", "soft": 32768, "hard": 32768 });
    let capable = || {
        Bundle::new(&host, &["RDMA_REQUIRE=memlock", "RDMA_VISIBLE_DEVICES=0"])
            .plus("process/rlimits", limit.clone())
            .with_capability("CAP_IPC_LOCK")
            .running("grep CapEff /proc/self/status")
    };
    let as_user = || capable().with("process/user", json!({ "uid": 1000, "gid": 1000 }));
    let with_ambient = as_user()
        .with("process/capabilities/inheritable", json!(["CAP_IPC_LOCK"]))
        .with("process/capabilities/ambient", json!(["CAP_IPC_LOCK"]));
    for (bundle, keeps_it) in [(capable(), true), (as_user(), false), (with_ambient, true)] {
        let status = bundle.runc().ok().stdout;
        let effective =
            u64::from_str_radix(status.trim_start_matches("CapEff:").trim(), 16).unwrap();
        assert_eq!(effective >> 14 & 1 == 1, keeps_it);
        let ran = bundle.run_with("rdma-hook runtime");
        assert_eq!(ran.code == Some(0), keeps_it, "{ran:?}");
    }

    let inheriting = Bundle::new(&host, &["RDMA_REQUIRE=memlock"]);
    let ran = inheriting.run_with("ulimit -S -l 32; rdma-hook runtime");
    assert_has(&ran.stderr, &["can lock only 32 KiB"]);
}

#[test]
#[ignore = "needs root and runc"]
fn in_kubernetes_the_default_leaves_a_privileged_agent_alone() {
    let host = host();
    host.set_policy("default = \"0\"");
    let pod = || {
        Bundle::new(&host, &[])
            .in_kubernetes()
            .passing("uverbs0 uverbs1")
    };
    assert_eq!(pod().run_with("rdma-hook runtime").view().dev, "uverbs0");
    let agent = pod().plus(
        "linux/resources/devices",
        json!({ "allow": true, "access": "rwm" }),
    );
    assert_eq!(agent.precreate().quietly().json(), agent.config);
}

#[test]
#[ignore = "needs root and runc"]
fn a_listed_node_keeps_its_owner_and_an_added_one_has_the_hosts() {
    let host = host();
    let as_user = || {
        Bundle::new(&host, &["RDMA_VISIBLE_DEVICES=mlx5_0,mlx5_3"])
            .passing("umad0")
            .with("linux/devices/0/uid", json!(1000))
            .with("linux/devices/0/fileMode", json!(0o600))
            .with("process/user", json!({ "uid": 1000, "gid": 1000 }))
            .running("cd /dev/infiniband; stat -c '%n %u %a' *; /access * | sort -u")
    };
    let expected = "rdma_cm 0 666\numad0 1000 600\nuverbs0 0 666\nuverbs3 0 666\nallowed";
    as_user().run_with("rdma-hook runtime").prints(expected);
    let twice = as_user()
        .with_hook("prestart", "prestart")
        .with_hook("createRuntime", "prestart");
    twice.runc().prints(expected);

    // An engine gives a CDI spec's nodes the spec's mode, which is closed.
    let cdi = as_user()
        .with("process/env/1", json!("A=1"))
        .through_cdi("uverbs0")
        .with("linux/devices/1/fileMode", json!(0o600));
    cdi.runc().prints("umad0 1000 600\nuverbs0 0 666\nallowed");
}

#[test]
#[ignore = "needs root"]
fn a_user_namespace_that_maps_every_id_to_itself_is_not_the_host() {
    let host = host();
    let admin = asking(&host).with_capability("CAP_SYS_ADMIN");
    admin.save();
    let precreate = format!("rdma-hook precreate <{}/config.json", admin.directory);
    assert_has(&host.sh(&precreate).ok().stdout, &["umad3", "\"rw\""]);

    let inside = host.sh(&format!(
        "mkfifo ready; unshare --user sh -c 'echo >ready; cat ready; {precreate}' &
         cat ready >/dev/null
         for map in uid_map gid_map; do echo 0 0 4294967295 >/proc/$!/$map; done
         : >ready; wait $!"
    ));
    let edited = inside.json();
    assert!(!edited.to_string().contains("umad3"), "{edited}");
    assert_eq!(
        edited["linux"]["resources"],
        admin.config["linux"]["resources"]
    );
}
