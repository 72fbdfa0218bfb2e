//! `RDMA_REQUIRE` and the policy's `require`. `library` has a file of its own.

use serde_json::{Value, json};

use crate::support::{Bundle, Host, Ran, assert_has, changed, fixture, on_snapshot};

const LINK_LOCAL: &str = "fe80:0000:0000:0000:0e42:a1ff:fe00:0001";
const IPV4: &str = "0000:0000:0000:0000:0000:ffff:c000:0207";
const IPV6: &str = "2001:0db8:0000:0000:0000:0000:0000:0007";
const UNUSED: &str = "0000:0000:0000:0000:0000:0000:0000:0000";

/// Gives a port the table that mlx5 makes: a v1 and then a v2 entry for each address.
fn set_gids(host: &Host, device: &str, addresses: &[&str]) {
    let port = format!("/sys/class/infiniband/{device}/ports/1");
    let mut script = format!("cd {port}; rm -rf gids gid_attrs; mkdir -p gids gid_attrs/types");
    for (position, address) in addresses.iter().enumerate() {
        for (index, version) in [(2 * position, "IB/RoCE v1"), (2 * position + 1, "RoCE v2")] {
            script += &format!("; echo {address} >gids/{index}");
            if *address != UNUSED {
                script += &format!("; echo {version} >gid_attrs/types/{index}");
            }
        }
    }
    host.sh(&script).succeeds();
}

fn plan(policy: &str, selection: &str, words: &str) -> Ran {
    let variables = [("RDMA_REQUIRE", words)];
    on_snapshot(
        &fixture("gb300-roce"),
        policy,
        &["plan", "--json", selection],
        &variables,
    )
}

#[test]
fn the_words_are_read_as_people_type_them() {
    for words in [
        "active",
        " Active,\r",
        "\"gid;active\"",
        "device active",
        "READY",
    ] {
        plan("", "mlx5_17", words).refuses(&["RDMA_REQUIRE asks for \"active\""]);
    }
    for policy in ["require = [\"gid\", \"active\"]", "require = \"ready\""] {
        plan(policy, "mlx5_17", "").refuses(&["the policy's \"require\" asks for \"active\""]);
    }
    plan("require = []", "mlx5_17", " ").quietly().succeeds();
}

#[test]
fn an_unknown_word_is_an_error() {
    plan("", "all", "gid,actve").refuses(&["RDMA_REQUIRE", "did you mean \"active\""]);
    plan("", "void", "1").refuses(&["unknown word \"1\"", "ready"]);
    plan("", "all", &"gid,".repeat(20_000)).refuses(&["limit"]);
    plan("\nrequire = [\"redy\"]", "all", "").refuses(&["line 2", "did you mean \"ready\""]);
    plan("require = true", "all", "").refuses(&["list of words"]);
    plan("[groups]\nrequire = [\"ready\"]", "all", "").refuses(&["move it above [groups]"]);
}

#[test]
fn alone_it_asks_for_all_or_for_the_default() {
    let host = Host::named("dgx-h100");
    let all = host.enroot("RDMA_VISIBLE_DEVICES=all").view();
    assert_eq!(host.enroot("RDMA_REQUIRE=device").quietly().view(), all);
    host.set_policy("default = \"0\"");
    assert_eq!(host.enroot("RDMA_REQUIRE=device").view().names, "mlx5_0");
    // The default does not apply to this pod, but the pod has said what it needs.
    Bundle::new(&host, &["RDMA_REQUIRE=device"])
        .in_kubernetes()
        .precreate()
        .refuses(&["asks for \"device\"", "not passed by the runtime"]);
}

#[test]
fn device_refuses_a_start_without_one() {
    Host::named("no-rdma")
        .enroot("RDMA_REQUIRE=device")
        .refuses(&["asks for \"device\"", "no RDMA device"]);
    let host = Host::named("sriov-node");
    host.enroot("RDMA_REQUIRE=device RDMA_VISIBLE_DEVICES=mlx5_2")
        .refuses(&["0000:3b:00.1 (mlx5_2)", "held"]);
    host.enroot("RDMA_REQUIRE=device RDMA_VISIBLE_DEVICES=none")
        .refuses(&["RDMA_VISIBLE_DEVICES is \"none\""]);
}

#[test]
fn active_is_checked_on_every_route() {
    let host = Host::named("gb300-roce");
    let expected = ["0017:01:00.0 (mlx5_17)", "no active port", "down", "cable"];
    let variables = ["RDMA_REQUIRE=active", "RDMA_VISIBLE_DEVICES=mlx5_8,mlx5_17"];
    host.enroot(&variables.join(" ")).refuses(&expected);
    Bundle::new(&host, &variables).start().refuses(&expected);
    let stage = Bundle::new(&host, &variables).stage();
    let before = stage.mounts();
    stage.prestart().refuses(&expected);
    assert_eq!(stage.mounts(), before);
    let with_cdi = |nodes| {
        Bundle::new(&host, &variables[..1])
            .through_cdi(nodes)
            .stage()
            .run_hooks()
    };
    with_cdi("uverbs17").refuses(&expected);
    with_cdi("uverbs8").quietly().succeeds();
}

#[test]
fn a_port_that_goes_down_after_precreate_is_found_by_the_step() {
    let host = Host::named("dgx-h100");
    let edited = Bundle::new(&host, &["RDMA_REQUIRE=active"]).edited();
    host.sh("echo '2: INIT' >/sys/class/infiniband/mlx5_3/ports/1/state")
        .succeeds();
    edited.stage().start().refuses(&["(mlx5_3)", "init"]);
}

#[test]
fn beside_cdi_one_run_counts_the_devices_of_both() {
    let host = Host::named("dgx-h100");
    let bundle = |need, selection| Bundle::new(&host, &[need, selection]).through_cdi("uverbs3");
    for (need, selection, starts) in [
        ("RDMA_MIN_DEVICES=2", "RDMA_VISIBLE_DEVICES=0", true),
        ("RDMA_MIN_DEVICES=3", "RDMA_VISIBLE_DEVICES=0", false),
        ("RDMA_REQUIRE=device", "RDMA_VISIBLE_DEVICES=none", true),
    ] {
        let after_precreate = bundle(need, selection).start();
        let with_prestart = bundle(need, selection).with_hook("createRuntime", "prestart");
        for ran in [after_precreate, with_prestart.stage().run_hooks()] {
            assert_eq!(ran.code == Some(0), starts, "{need}: {ran:?}");
        }
    }
}

#[test]
fn gid_refuses_a_roce_device_without_one_that_carries_traffic() {
    let host = Host::named("sriov-node");
    let start = "RDMA_REQUIRE=gid RDMA_VISIBLE_DEVICES=kind=pf";
    for (addresses, cause) in [
        (&[UNUSED][..], "has no GID"),
        (&[LINK_LOCAL, UNUSED], "only a link-local GID"),
    ] {
        set_gids(&host, "mlx5_1", addresses);
        host.enroot(start)
            .refuses(&["0000:af:00.0 (mlx5_1)", cause, "IP address"]);
    }
    // InfiniBand's GIDs are always link-local, and need no address.
    host.enroot("RDMA_REQUIRE=gid RDMA_VISIBLE_DEVICES=mlx5_0")
        .quietly()
        .succeeds();
    host.sh("cd /sys/class/infiniband/mlx5_1; echo '4: RNIC' >node_type")
        .succeeds();
    host.enroot(start).quietly().succeeds();
}

#[test]
fn list_shows_the_best_index_also_from_a_snapshot_and_its_replay() {
    let host = Host::named("sriov-node");
    for (addresses, best) in [
        (&[LINK_LOCAL, IPV4][..], json!(3)),
        (&[LINK_LOCAL, IPV6, IPV4], json!(5)),
        (&[LINK_LOCAL, IPV6], json!(3)),
        (
            &[LINK_LOCAL, UNUSED, UNUSED, UNUSED, UNUSED, IPV4, IPV4],
            json!(11),
        ),
        (&[LINK_LOCAL], json!(1)),
        (&[UNUSED], Value::Null),
    ] {
        set_gids(&host, "mlx5_1", addresses);
        for command in [
            "rdma-hook list --json",
            "rdma-hook snapshot >host.txt; rdma-hook list --json --snapshot host.txt",
            "rdma-hook try void --snapshot host.txt -- rdma-hook list --json",
        ] {
            let devices = &host.sh(command).json()["devices"];
            assert_eq!(devices[3]["ports"][0]["gid_index"], best, "{addresses:?}");
            assert_eq!(devices[0]["gid_index"], Value::Null);
        }
    }
    set_gids(&host, "mlx5_1", &[LINK_LOCAL, IPV4]);
    assert_has(
        &host.sh("rdma-hook list").stdout,
        &["STATE   GID  NUMA", "active  3    1"],
    );
}

#[test]
fn the_index_is_set_if_gid_is_required_and_the_devices_agree() {
    let host = Host::named("sriov-node");
    set_gids(&host, "mlx5_1", &[LINK_LOCAL, IPV4]);
    set_gids(&host, "mlx5_5", &[LINK_LOCAL, IPV4]);
    let index = |words: &str| {
        let variables = [
            &format!("RDMA_REQUIRE={words}"),
            "RDMA_VISIBLE_DEVICES=0,3,5",
        ];
        let start = format!(
            "{} enroot-start sh -c 'echo $RDMA_HOOK_GID_INDEX'",
            variables.join(" ")
        );
        let index = host.sh(&start).quietly().stdout.trim().to_owned();
        let config = Bundle::new(&host, &variables).edited().edited().config;
        let settings = config
            .to_string()
            .matches(&format!("GID_INDEX={index}"))
            .count();
        assert_eq!(settings, usize::from(!index.is_empty()));
        index
    };
    assert_eq!(index("gid"), "3");
    assert_eq!(index("active"), "");
    set_gids(&host, "mlx5_5", &[LINK_LOCAL, IPV6, IPV4]);
    assert_eq!(index("gid"), "");
    // Either of two addresses could be the one that reaches the job's peers.
    set_gids(
        &host,
        "mlx5_5",
        &[LINK_LOCAL, IPV4, &IPV4.replace("0207", "0208")],
    );
    assert_eq!(index("gid"), "");
}

#[test]
fn a_network_that_does_not_exist_yet_gets_no_index() {
    let host = Host::named("sriov-node");
    set_gids(&host, "mlx5_1", &[LINK_LOCAL, IPV4]);
    let config = Bundle::new(&host, &["RDMA_REQUIRE=gid", "RDMA_VISIBLE_DEVICES=3"])
        .plus("linux/namespaces", json!({ "type": "network" }))
        .edited()
        .config;
    assert!(!config.to_string().contains("GID_INDEX"));
}

#[test]
fn an_interface_that_the_runtime_has_yet_to_move_in_is_waited_for() {
    let host = Host::named("sriov-node");
    set_gids(&host, "mlx5_1", &[UNUSED]);
    let bundle = || {
        Bundle::new(&host, &["RDMA_REQUIRE=gid", "RDMA_VISIBLE_DEVICES=3"])
            .with("linux/netDevices", json!({ "eth1": {} }))
    };
    bundle().start().refuses(&["has no GID"]);
    let edited = bundle().edited();
    set_gids(&host, "mlx5_1", &[LINK_LOCAL, IPV4]);
    edited.stage().start().quietly().succeeds();
}

#[test]
fn memlock_takes_the_configs_soft_limit() {
    let host = Host::named("dgx-h100");
    let with_limit = |soft: Value| {
        let limit = json!({ "type": "RLIMIT_MEMLOCK", "soft": soft, "hard": u64::MAX });
        Bundle::new(&host, &["RDMA_REQUIRE=memlock"]).plus("process/rlimits", limit)
    };
    for enough in [json!(1 << 30), json!(u64::MAX), json!(u64::MAX as f64)] {
        with_limit(enough).stage().prestart().quietly().succeeds();
    }
    let expected = ["asks for \"memlock\"", "only 8 MiB", "--ulimit memlock=-1"];
    with_limit(json!(8 << 20))
        .stage()
        .prestart()
        .refuses(&expected);
    // In a user namespace, as here, the capability does not lift the limit.
    let capable = with_limit(json!(8 << 20)).with_capability("CAP_IPC_LOCK");
    capable.stage().prestart().refuses(&expected);
}

#[test]
fn without_one_it_takes_the_limit_that_the_container_inherits() {
    let host = Host::named("dgx-h100");
    Bundle::new(&host, &["RDMA_REQUIRE=memlock"])
        .stage_after("mount -t tmpfs tmpfs dev; mount --rbind /sys sys; ulimit -l 32")
        .prestart()
        .refuses(&["only 32 KiB"]);
    host.sh("ulimit -l 32; RDMA_REQUIRE=memlock enroot-start true")
        .refuses(&["only 32 KiB", "ulimit -l unlimited"]);
}

#[test]
fn under_slurm_memlock_is_the_limit_that_the_tasks_will_get() {
    let host = Host::named("dgx-h100");
    for announced in ["16384", "U16384"] {
        host.enroot(&format!(
            "RDMA_REQUIRE=memlock SLURM_JOB_ID=7 SLURM_RLIMIT_MEMLOCK={announced}"
        ))
        .refuses(&["only 16 KiB", "PropagateResourceLimitsExcept=MEMLOCK"]);
    }
}

/// Port 1 is down and has a GID. Port 2 is active, slower, and has none.
fn two_ports() -> String {
    "rdma-hook snapshot 2
    class infiniband
    class infiniband_verbs abi=6
    function pci0000:00/0000:01:00.0 driver=mlx4_core net=eth0
    device mlx4_0
    port 1 link=Ethernet state=down rate='40 Gb/sec' gid=routable gid-index=3
    port 2 link=Ethernet state=active rate='10 Gb/sec' gid=none
    node uverbs0 231:192"
        .to_owned()
}

#[test]
fn a_port_is_judged_and_not_a_card() {
    let variables = [("RDMA_REQUIRE", "active,gid")];
    let plan = |snapshot: &str| on_snapshot(snapshot, "", &["plan", "--json", "all"], &variables);
    plan(&two_ports()).refuses(&["port 2 of the RoCE device", "has no GID"]);
    let with_gid = two_ports().replace("gid=none", "gid=routable gid-index=5");
    assert_eq!(plan(&with_gid).json()["gid_index"], 5);
    // With both ports up, either index could be meant.
    assert_eq!(
        plan(&with_gid.replace("down", "active")).json()["gid_index"],
        Value::Null
    );
}

#[test]
fn a_terms_properties_must_hold_for_one_port() {
    let snapshot = two_ports().replacen("Ethernet", "InfiniBand", 1);
    for (selection, count) in [
        ("link=ib+state=active", 0),
        ("state=active+min-rate=40", 0),
        ("link=ethernet+state=active", 1),
        ("link=ib+min-rate=40", 1),
        ("all,^link=ethernet+state=down", 1),
    ] {
        let plan = on_snapshot(&snapshot, "", &["plan", "--json", selection], &[]).json();
        assert_eq!(
            plan["given"].as_array().unwrap().len(),
            count,
            "{selection}"
        );
    }
}

#[test]
fn traffic_is_never_skipped_in_silence() {
    let host = Host::named("dgx-h100");
    let stage = Bundle::new(&host, &["RDMA_REQUIRE=traffic"]).stage();
    let expected = ["\"traffic\" is not judged", "rdma-hook check traffic"];
    stage.prestart().warns(&expected).succeeds();
    // A runtime drops the hook's own stderr.
    assert_has(&stage.stderr(), &expected);
}

#[test]
fn one_refusal_names_every_word_that_fails_and_plan_says_what_it_cannot_check() {
    let snapshot = changed("gb300-roce", "gid=routable", "gid=none");
    let variables = [("RDMA_REQUIRE", "ready")];
    on_snapshot(&snapshot, "", &["plan", "all"], &variables).refuses(&["\"active\"", "\"gid\""]);
    let checked = plan("", "mlx5_8", "ready").quietly().json();
    assert_eq!(checked["not_checked"], json!(["library", "memlock"]));
}
