//! `list` and `plan`. Their JSON is a promise: a change to a stored snapshot here may only add
//! fields.

use crate::support::{
    HOOK, Host, View, assert_has, command, fixture, many_devices, on_snapshot, run, words,
};

#[test]
fn list_as_a_table() {
    for host in [
        "connectx6-vfs",
        "bluefield",
        "gb300-infiniband",
        "mixed-vendors",
    ] {
        insta::assert_snapshot!(
            format!("list-{host}"),
            on_snapshot(&fixture(host), "", &["list"], &[])
                .quietly()
                .stdout
        );
    }
}

#[test]
fn list_as_json() {
    insta::assert_snapshot!(
        on_snapshot(&fixture("sriov-node"), "", &["list", "--json"], &[])
            .quietly()
            .stdout
    );
    on_snapshot(&fixture("no-rdma"), "", &["list", "--json"], &[])
        .prints("{\n  \"devices\": []\n}");
}

#[test]
fn list_stays_aligned_with_500_vfs_and_quiet_on_a_closed_pipe() {
    let host = Host::replay(&many_devices(512));
    let table = host.sh("rdma-hook list").quietly().stdout;
    let status = table.find("STATUS");
    assert_eq!(
        table
            .lines()
            .skip(1)
            .filter(|line| line.find("usable") == status && line.len() <= 120)
            .count(),
        512
    );
    host.sh("{ rdma-hook list --json; echo $? >status; } | head -c 1; cat status")
        .quietly()
        .prints("{0");
}

#[test]
fn colour_is_for_a_terminal_unless_declined() {
    let host = Host::named("sriov-node");
    let on_terminal = |line: &str| {
        run(
            &mut host.shell(&format!("script -qec '{line}' /dev/null")),
            "",
        )
    };
    assert_has(
        &on_terminal("rdma-hook list").ok().stdout,
        &["\x1b[32musable", "\x1b[33mheld"],
    );
    assert!(
        !on_terminal("NO_COLOR=1 rdma-hook list")
            .ok()
            .stdout
            .contains('\x1b')
    );
    let without_a_command = on_terminal("rdma-hook");
    assert!(
        without_a_command.code == Some(2) && without_a_command.stdout.contains("Usage:"),
        "{without_a_command:?}"
    );
}

#[test]
fn plan_says_what_chose_or_dropped_each_device() {
    let plan = |flags: &[&str]| {
        let args = [
            &["plan", "--mounts", "--privileged", "0-1,kind=vf,^mlx5_3"],
            flags,
        ]
        .concat();
        on_snapshot(
            &fixture("sriov-node"),
            "allow = \"numa=0,mlx5_4\"",
            &args,
            &[],
        )
        .warns(&["held"])
        .stdout
    };
    insta::assert_snapshot!("plan-text", plan(&[]));
    insta::assert_snapshot!("plan-json", plan(&["--json"]));
}

#[test]
fn plan_changes_nothing_and_names_the_mounts_that_the_hook_makes() {
    let host = Host::named("sriov-node");
    let before = host.state();
    let planned = words(
        &host.sh("rdma-hook plan --json 0,3").json()["mounts"],
        "destination",
    );
    assert_eq!(host.state(), before);

    let stage = crate::support::Bundle::new(&host, &["RDMA_VISIBLE_DEVICES=0,3"]).stage();
    let earlier = stage.mounts().lines().count();
    stage.prestart().succeeds();
    let mounts = stage.mounts();
    let made: Vec<_> = mounts
        .lines()
        .skip(earlier)
        .map(|line| line.trim_start_matches("ROOTFS").split(' ').next().unwrap())
        .collect();
    assert_eq!(made.join(" "), planned);
}

#[test]
fn the_administrators_commands_have_help_with_examples() {
    for verb in [
        "list",
        "plan",
        "doctor",
        "snapshot",
        "labels",
        "try",
        "cdi",
        "install",
        "uninstall",
    ] {
        assert_has(
            &run(command(HOOK).args([verb, "--help"]), "")
                .quietly()
                .stdout,
            &["Example", &format!("  rdma-hook {verb}")],
        );
    }
}

#[test]
fn plan_prints_a_refusal_with_its_table_and_exits_1() {
    let host = Host::named("sriov-node");
    let ran = host.sh("RDMA_MIN_DEVICES=8 rdma-hook plan --json all");
    let plan: serde_json::Value = serde_json::from_str(&ran.stdout).unwrap();
    assert_has(
        plan["refusal"].as_str().unwrap(),
        &["RDMA_MIN_DEVICES is 8", "4 usable devices"],
    );
    assert_eq!(
        words(&plan["devices"], "outcome"),
        "given skipped given given skipped given"
    );
    assert_eq!(
        (words(&plan["given"], ""), words(&plan["mounts"], "type")),
        ("".into(), "".into())
    );
    assert!(!ran.stderr.contains("rdma-hook plan"), "{ran:?}");
    ran.refuses(&["RDMA_MIN_DEVICES is 8"]);

    for (policy, cause) in [
        ("allow = '0'", "\"allow\""),
        ("on_unavailable = 'fail'", "on_unavailable"),
    ] {
        host.set_policy(policy);
        let ran = host.sh("rdma-hook plan 0,1");
        assert_has(
            &ran.stdout,
            &["The container does not start: ", cause, "OUTCOME", "mlx5_2"],
        );
        ran.refuses(&[cause]);
    }
}

#[test]
fn plan_knows_that_enroot_has_other_vendors_nodes() {
    let host = Host::named("aws-b200");
    let plan = host
        .sh("rdma-hook plan --json --enroot --mellanox 1")
        .json();
    let mounts = words(&plan["mounts"], "destination");
    let binds: Vec<_> = mounts
        .split(' ')
        .filter_map(|path| path.strip_prefix("/dev/infiniband/"))
        .collect();
    assert_eq!(binds.len(), 10);
    assert_eq!(
        View::of("", &binds.join(" ")).dev,
        host.enroot("MELLANOX_VISIBLE_DEVICES=1").view().dev
    );
}

#[test]
fn an_unreadable_attribute_costs_a_device_only_where_a_selection_needs_it() {
    let host = Host::named("sriov-node");
    host.sh("cd /sys/class/infiniband/mlx5_0/ports/1; rm sm_lid rate; mkdir sm_lid rate")
        .succeeds();
    host.sh("rdma-hook snapshot >snapshot.txt").succeeds();
    assert_has(
        &words(&host.sh("rdma-hook cdi").json()["devices"], "name"),
        &["mlx5_0"],
    );
    assert_eq!(
        host.enroot("RDMA_VISIBLE_DEVICES=0").quietly().view().names,
        "mlx5_0"
    );
    for from in ["", "--snapshot snapshot.txt"] {
        let list = host.sh(&format!("rdma-hook list --json {from}")).json();
        assert_eq!(list["devices"][0]["status"], "usable");
        assert_eq!(
            words(
                &host
                    .sh(&format!("rdma-hook plan --json {from} 0"))
                    .quietly()
                    .json()["given"],
                ""
            ),
            "mlx5_0"
        );
        for needs_the_rate in ["0+min-rate=100", "0,^min-rate=400"] {
            let plan = host.sh(&format!("rdma-hook plan --json {from} {needs_the_rate}"));
            let plan = plan.warns(&["(mlx5_0)", "cannot be read"]).json();
            assert_eq!(words(&plan["given"], ""), "");
        }
    }
}
