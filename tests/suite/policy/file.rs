//! The policy file.

use crate::support::{CHECKOUT, Host, Ran, View, changed, fixture, on_snapshot, words};

fn plan(policy: &str, selection: &str) -> Ran {
    on_snapshot(
        &fixture("dgx-h100"),
        policy,
        &["plan", "--json", selection],
        &[("PCIDEVICE_X", "0000:29:00.0")],
    )
}

fn given(policy: &str, selection: &str) -> String {
    words(&plan(policy, selection).json()["given"], "")
}

const GROUPS: &str = "allow = \"@compute\"\n[groups]\nstorage = \
    \"mlx5_1,mlx5_2,mlx5_7,mlx5_8,mlx5_99\"\nCompute = \"^@storage\"\n";

#[test]
fn allow_cuts_sets_down_and_refuses_names() {
    assert_eq!(given(GROUPS, "numa=0"), "mlx5_0 mlx5_3 mlx5_4 mlx5_5");
    assert_eq!(given(GROUPS, "0-3,^@storage"), "mlx5_0 mlx5_3");
    for set in ["@storage", "allocated"] {
        assert_eq!(
            words(&plan(GROUPS, set).warns(&["\"allow\""]).json()["given"], ""),
            ""
        );
    }
    for name in [
        "1",
        "0-1",
        "mlx5_1",
        "29:00.0",
        "uverbs1",
        "ibp41s0f0",
        "0c42:a103:0000:0210",
        "all,1",
    ] {
        plan(GROUPS, name).refuses(&["0000:29:00.0 (mlx5_1)", "\"allow\""]);
    }
    assert_eq!(given("allow = \"none\"", "all"), "");
    assert_eq!(given(GROUPS, "near=2a:00.0"), "mlx5_0 mlx5_3 mlx5_4 mlx5_5");
}

#[test]
fn groups_nest_and_join_with_properties() {
    assert_eq!(
        given(GROUPS, "@COMPUTE+numa=1"),
        "mlx5_6 mlx5_9 mlx5_10 mlx5_11"
    );
    plan(GROUPS, "@compte").refuses(&["did you mean \"@compute\""]);
}

#[test]
fn a_bom_and_crlf_read_the_same() {
    assert_eq!(
        given(&format!("\u{feff}{}", GROUPS.replace('\n', "\r\n")), "all"),
        given(GROUPS, "all")
    );
}

#[test]
fn a_mistake_is_an_error_with_file_line_and_key() {
    for (policy, expected) in [
        (
            "# note\nalow = \"all\"",
            &["line 2", "\"alow\"", "did you mean \"allow\""][..],
        ),
        (
            "\r\n\r\ngrant = \"yes\"\r\n",
            &["line 3", "\"grant\"", "true, false or \"auto\""],
        ),
        (
            "management = 1",
            &["line 1", "\"management\"", "\"privileged\""],
        ),
        (
            "on_unavailable = \"warn\"",
            &["\"on_unavailable\"", "\"fail-pf\""],
        ),
        ("allow = \"link=fibre\"", &["\"allow\"", "\"link=fibre\""]),
        ("allow = \"\"", &["\"allow\"", "\"none\""]),
        ("allow = all", &["line 1", "allow = all", "not valid TOML"]),
        (
            "\nallow = \"@missing\"",
            &["line 2", "\"allow\"", "unknown group"],
        ),
        (
            "allow = \"allocated\"",
            &["\"allow\"", "container's variables"],
        ),
        ("log_file = \"log\"", &["\"log_file\"", "absolute"]),
        ("runtime = \"./runc\"", &["\"runtime\"", "absolute"]),
        ("groups = 1", &["\"groups\"", "table"]),
        (
            "[groups]\nself = \"0,@self\"",
            &["line 2", "\"self\"", "refers to itself"],
        ),
        ("[groups]\na = \"@b\"\nb = \"^@a\"", &["@a -> @b -> @a"]),
        (
            "[groups]\na = \"0\"\nA = \"1\"",
            &["another group has this name"],
        ),
        (
            "[groups]\na = \"0\"\nallow = \"@a\"",
            &["line 3", "move it above [groups]"],
        ),
    ] {
        plan(policy, "all").refuses(&[&["config.toml, line"], expected].concat());
    }
}

#[test]
fn groups_that_share_groups_take_no_exponential_time_and_have_a_depth_limit() {
    let ladder = |depth: usize| {
        let rung = |level: usize| {
            (0..8)
                .map(|n| format!("@g{level}_{n}"))
                .collect::<Vec<_>>()
                .join(",")
        };
        let value = |level| {
            if level + 1 == depth {
                "0".to_owned()
            } else {
                rung(level + 1)
            }
        };
        let groups = (0..depth).flat_map(|level| {
            (0..8).map(move |n| format!("g{level}_{n} = \"{}\"\n", value(level)))
        });
        format!("[groups]\n{}", groups.collect::<String>())
    };
    assert_eq!(given(&ladder(16), "@g0_0"), "mlx5_0");
    plan(&ladder(17), "all").refuses(&["limit of 16"]);
}

#[test]
fn on_unavailable_tells_physical_functions_from_the_rest() {
    let held_pf = changed("sriov-node", "device mlx5_1 ", "device mlx5_1 held ");
    let with = |mode: &str, selection: &str| {
        let host = Host::replay(&held_pf);
        host.set_policy(&format!("on_unavailable = \"{mode}\""));
        host.enroot(&format!("RDMA_VISIBLE_DEVICES={selection}"))
    };
    with("skip", "all")
        .warns(&["3 RDMA devices held"])
        .succeeds();
    with("fail-pf", "0-2").warns(&["0000:3b:00.1"]).succeeds();
    with("fail-pf", "all").refuses(&["1 RDMA device held", "0000:af:00.0", "fail-pf"]);
    with("fail", "0-2").refuses(&["0000:3b:00.1", "on_unavailable"]);
    with("fail", "0,2").quietly().succeeds();
}

#[test]
fn management_and_grant_under_enroot() {
    let host = Host::named("sriov-node");
    for (policy, settings, nodes) in [
        ("", "", "uverbs0 rdma_cm"),
        ("grant = false", "", "uverbs0 rdma_cm"),
        (
            "management = \"never\"",
            "ENROOT_ALLOW_SUPERUSER=y",
            "uverbs0 rdma_cm",
        ),
        ("management = \"always\"", "", "uverbs0 umad0 issm0 rdma_cm"),
    ] {
        host.set_policy(policy);
        assert_eq!(
            host.enroot(&format!("RDMA_VISIBLE_DEVICES=0 {settings}"))
                .view(),
            View::of("mlx5_0", nodes),
            "{policy}"
        );
    }
}

#[test]
fn the_hook_reads_what_the_policy_and_the_request_need_and_agrees_with_plan() {
    let host = Host::named("dgx-h100");
    host.set_policy("allow = \"^ibp64s0,@slow\"\n[groups]\nslow = \"^min-rate=400\"");
    for selection in [
        "all",
        "ibp79s0",
        "near=1b:00.0+kind=pf",
        "0x0c42a10300000250",
        "numa=1+state=active+link=ib+vendor=15b3+driver=mlx5",
    ] {
        let planned = words(
            &host
                .sh(&format!("rdma-hook plan --json {selection}"))
                .json()["given"],
            "",
        );
        assert!(
            !planned.is_empty() && !planned.contains("mlx5_3"),
            "{planned}"
        );
        assert_eq!(
            host.enroot(&format!("RDMA_VISIBLE_DEVICES={selection}"))
                .view()
                .names,
            View::of(&planned, "").names
        );
    }
}

#[test]
fn a_policy_named_on_the_command_line_must_exist_and_be_text() {
    let host = Host::named("sriov-node");
    host.sh("rdma-hook plan all --config /etc/none.toml")
        .refuses(&["/etc/none.toml"]);
    host.write("/etc/rdma-hook/config.toml", b"\xff\xfea\0");
    host.enroot("RDMA_VISIBLE_DEVICES=all")
        .refuses(&["config.toml, line 1", "UTF-8"]);
}

#[test]
fn the_example_is_valid_as_it_is_and_with_its_settings_turned_on() {
    let example = std::fs::read_to_string(format!("{CHECKOUT}/packaging/config.toml")).unwrap();
    assert_eq!(given(&example, "all"), given("", "all"));
    let turned_on: String = example
        .lines()
        .map(|line| {
            line.strip_prefix('#')
                .filter(|it| !it.starts_with(' '))
                .unwrap_or(line)
                .to_owned()
                + "\n"
        })
        .collect();
    assert_eq!(
        given(&turned_on, "@compute"),
        "mlx5_0 mlx5_3 mlx5_4 mlx5_5 mlx5_6 mlx5_9 mlx5_10 mlx5_11"
    );
}

#[test]
fn a_vf_in_a_pod_is_skipped_not_refused_when_allow_cannot_see_it() {
    let host = Host::named("sriov-node");
    for allow in [
        "link=ib",
        "state=active",
        "min-rate=200",
        "ib0,ib1,ib2",
        "0x0c42a10300000200,0x0c42a10300000220,0x0c42a10300000230",
    ] {
        host.set_policy(&format!("allow = \"{allow}\""));
        let ran = host
            .enroot("MELLANOX_VISIBLE_DEVICES=0-2")
            .warns(&["held", "0000:3b:00.1"]);
        assert_eq!(ran.view().names, "mlx5_0 mlx5_3", "{allow}");
    }
}

#[test]
fn a_held_rail_does_not_drop_out_of_a_property_in_silence() {
    let host = Host::replay(&changed(
        "dgx-h100",
        "device mlx5_0 ",
        "device mlx5_0 held ",
    ));
    host.set_policy("on_unavailable = \"fail-pf\"\n[groups]\nslow = \"^min-rate=400\"");
    for selection in [
        "link=ib",
        "min-rate=400+state=active",
        "^state=down",
        "^@slow",
    ] {
        host.enroot(&format!("RDMA_VISIBLE_DEVICES={selection}"))
            .refuses(&["0000:18:00.0", "fail-pf"]);
    }
    // Its PCI class says that it is no Ethernet device.
    host.enroot("RDMA_VISIBLE_DEVICES=link=ethernet,1")
        .quietly()
        .succeeds();
}

#[test]
fn a_device_that_cannot_be_used_or_read_does_not_widen_allow() {
    let held = Host::replay(&changed(
        "dgx-h100",
        "device mlx5_0 ",
        "device mlx5_0 held ",
    ));
    held.set_policy("allow = \"near=1b:00.0+link=ib\"");
    assert_eq!(
        held.enroot("RDMA_VISIBLE_DEVICES=all").view(),
        View::default()
    );

    for (attribute, allow) in [
        ("ports/1/link_layer", "^link=ethernet"),
        ("device/numa_node", "^numa=1"),
    ] {
        let host = Host::named("sriov-node");
        host.set_policy(&format!("allow = \"{allow}\""));
        host.sh(&format!(
            "cd /sys/class/infiniband/mlx5_1; rm {attribute}; mkdir {attribute}"
        ))
        .succeeds();
        assert_eq!(
            host.enroot("RDMA_VISIBLE_DEVICES=all").view().names,
            "mlx5_0 mlx5_3"
        );
    }
}
