//! What `doctor` finds that is slow and does not fail, and the false alarms that it must not raise.

use serde_json::Value;

use crate::support::{Host, assert_has, changed, fixture, fixture_names, on_snapshot, words};

const CHECKS: [&str; 11] = [
    "acs",
    "data-direct",
    "firmware",
    "gpu-memory",
    "kernel-abi",
    "nvswitch-management",
    "pcie-link",
    "pkey",
    "rail-mtu",
    "rail-partition",
    "rail-rate",
];
/// On the HGX B200: the first rail's root port, its switch, and the ports of its NIC and its GPU.
const ROOT_PORT: &str = "pci0000:15/0000:15:01.0";
const SWITCH: &str = "pci0000:15/0000:15:01.0/0000:16:00.0";
const NICS_PORT: &str = "pci0000:15/0000:15:01.0/0000:16:00.0/0000:17:00.0";
const GPUS_PORT: &str = "pci0000:15/0000:15:01.0/0000:16:00.0/0000:17:02.0";

fn report(snapshot: &str, policy: &str, flags: &[&str]) -> Value {
    let args = [&["doctor", "--json"], flags].concat();
    serde_json::from_str(&on_snapshot(snapshot, policy, &args, &[]).stdout).unwrap()
}

/// `severity check name: message`, for each finding of these checks. A replay must give the same.
fn found(snapshot: &str) -> String {
    let lines = |report: Value| -> String {
        let findings = report["findings"].as_array().unwrap().iter();
        let ours = findings.filter(|it| CHECKS.contains(&it["check"].as_str().unwrap()));
        ours.map(|it| {
            format!(
                "{} {} {}: {}\n",
                it["severity"], it["check"], it["name"], it["message"]
            )
            .replace('"', "")
        })
        .collect()
    };
    let recorded = lines(report(snapshot, "", &[]));
    let replayed = on_snapshot(
        snapshot,
        "",
        &[
            "try",
            "void",
            "--",
            crate::support::HOOK,
            "doctor",
            "--config=/dev/null",
            "--json",
        ],
        &[],
    );
    if !snapshot.contains("\nnvswitch-management") {
        assert_eq!(
            lines(serde_json::from_str(&replayed.stdout).unwrap()),
            recorded
        );
    }
    recorded
}

/// The HGX B200 without its NVSwitches' card, with more fields on its first rail and more lines.
fn hgx(function: &str, lines: &str) -> String {
    let whole = fixture("hgx-b200").replace("0000:18:00.0 ", &format!("0000:18:00.0 {function} "));
    let blocks = whole
        .split("\n\n")
        .filter(|block| !block.contains("0000:05:00."));
    format!("{}\n{lines}", Vec::from_iter(blocks).join("\n\n"))
}

/// The same, with a change to the line of its first rail's device or port.
fn hgx_with(from: &str, to: &str) -> String {
    hgx("", "").replacen(from, to, 1)
}

#[test]
fn no_recorded_machine_gets_a_warning() {
    for name in fixture_names() {
        let findings = found(&fixture(&name));
        assert!(
            findings.lines().all(|line| line.starts_with("note pkey")),
            "{name}: {findings}"
        );
        assert_eq!(findings.is_empty(), name != "gb300-infiniband", "{name}");
    }
}

#[test]
fn a_link_is_degraded_only_below_both_of_its_ends() {
    let with = |nic, port: &str| hgx(nic, &format!("function {NICS_PORT} pcie-max={port}"));
    for (nic, port, expected) in [
        (
            "pcie=32x8 pcie-max=32x16",
            "32x16",
            "runs at 32 GT/s x8, and both ends can do 32 GT/s x16",
        ),
        (
            "pcie=2.5x16 pcie-max=32x16",
            "16x16",
            "runs at 2.5 GT/s x16, and both ends can do 16 GT/s x16",
        ),
    ] {
        assert_has(
            &found(&with(nic, port)),
            &["warning pcie-link mlx5_4", expected],
        );
        assert_eq!(found(&with(nic, port).replace("bare-metal", "vm")), "");
    }
    assert_eq!(found(&with("pcie=16x8 pcie-max=32x16", "16x8")), "");
    assert_eq!(found(&hgx("pcie=16x8 pcie-max=32x16", "")), "");

    let uplink =
        format!("function {ROOT_PORT} pcie-max=32x16\nfunction {SWITCH} pcie=32x4 pcie-max=32x16");
    assert_has(
        &found(&hgx("", &uplink)),
        &["from 0000:15:01.0 to 0000:16:00.0"],
    );
}

#[test]
fn a_rail_is_odd_only_against_a_clear_majority_of_its_like() {
    let slow = "100 Gb/sec (1X NDR)";
    assert_has(
        &found(&hgx_with("400 Gb/sec (4X NDR)", slow)),
        &[
            "warning rail-rate mlx5_4",
            "100 Gb/s, and similar cards at 400",
        ],
    );
    for (name, rate) in [
        ("dgx-h100", "400 Gb/sec (4X NDR)"),
        ("gb300-infiniband", "800 Gb/sec (4X XDR)"),
    ] {
        assert_has(
            &found(&fixture(name).replacen(rate, slow, 1)),
            &["warning rail-rate mlx5_0"],
        );
    }
    assert_eq!(
        found(&hgx("", "").replacen("400 Gb/sec (4X NDR)", slow, 3)),
        ""
    );
    assert_eq!(found(&hgx_with("400 Gb/sec (4X NDR)", "800 Gb/sec")), "");
    assert_eq!(
        found(&hgx_with("400 Gb/sec (4X NDR)", slow).replacen("board=MT_", "board=OTHER_", 1)),
        ""
    );
    assert_eq!(found(&hgx_with("active rate='400", "down rate='10")), "");

    assert_has(
        &found(&hgx_with("pkey=ffff", "pkey=8003")),
        &["warning rail-partition mlx5_4", "0x0003"],
    );
    assert_has(
        &found(&hgx_with("28.43.2026", "28.39.1002")),
        &["note firmware", "28.39.1002 (mlx5_4)"],
    );
    assert_has(
        &found(&fixture("vera-rubin").replacen("mtu=1500", "mtu=9000", 1)),
        &["warning rail-mtu mlx5_0", "4096", "1024"],
    );
    assert_eq!(
        found(&fixture("vera-rubin").replacen("mtu=1500", "mtu=2000", 1)),
        ""
    );
}

#[test]
fn only_a_link_or_a_rate_of_a_device_that_jobs_are_meant_to_have_fails_the_health_check() {
    let sickness = |snapshot: &str, policy| {
        words(
            &report(snapshot, policy, &["--health"])["findings"],
            "check",
        )
    };
    let narrow = hgx(
        "pcie=32x8 pcie-max=32x16",
        &format!("function {NICS_PORT} pcie-max=32x16"),
    );
    for (snapshot, expected) in [
        (narrow, "pcie-link"),
        (hgx_with("400 Gb/sec", "100 Gb/sec"), "rail-rate"),
        (hgx_with("pkey=ffff", "pkey=8003"), ""),
        (hgx_with("nvidia open", "nvidia proprietary"), ""),
    ] {
        assert_eq!(sickness(&snapshot, "default = 'link=ib'"), expected);
        assert_eq!(sickness(&snapshot, "default = 'numa=1'"), "");
    }
}

#[test]
fn acs_counts_only_between_a_gpu_and_its_nic_on_ordinary_bare_metal() {
    let redirecting = |port: &str| format!("function {port} acs=001d");
    for port in [NICS_PORT, GPUS_PORT] {
        assert_has(
            &found(&hgx("", &redirecting(port))),
            &["warning acs", port.rsplit('/').next().unwrap()],
        );
    }
    let on_path = redirecting(NICS_PORT);
    for snapshot in [
        hgx("", &redirecting(ROOT_PORT)),
        hgx("", &format!("function {NICS_PORT} acs=0001")),
        hgx("ats=yes", &on_path),
        hgx("", &on_path).replace("bare-metal", "vm"),
        hgx("", &format!("{on_path}\nfunction {ROOT_PORT} vendor=10de")),
        fixture("gb300-roce").replace(" class=0604 ", " class=0604 acs=001d "),
    ] {
        assert_eq!(found(&snapshot), "");
    }
    let without_root = hgx("ats=?", &format!("function {NICS_PORT} acs=?"));
    assert_has(
        &words(&report(&without_root, "", &[])["not_run"], ""),
        &["acs"],
    );
}

#[test]
fn ats_that_is_offered_and_off_excuses_no_acs() {
    let host = Host::replay(&hgx("ats=yes", &format!("function {NICS_PORT} acs=001d")));
    let has_finding = || host.sh("rdma-hook doctor").stdout.contains("ACS at");
    assert!(!has_finding());
    // The high byte of the control word, in the first capability.
    host.sh(
        "printf '\\0' | dd of=/sys/bus/pci/devices/0000:18:00.0/config bs=1 seek=263 conv=notrunc",
    )
    .succeeds();
    assert!(has_finding());
}

#[test]
fn a_way_to_gpu_memory_is_missed_only_where_a_gpu_has_a_nic_beside_it() {
    let proprietary = hgx_with("nvidia open", "nvidia proprietary");
    assert_has(
        &found(&proprietary),
        &["warning gpu-memory", "without nvidia_peermem"],
    );
    assert_eq!(found(&format!("{proprietary}memory-peer nv_mem")), "");
    assert_has(
        &found(&format!("{proprietary}module nvidia_peermem version=1")),
        &["note gpu-memory", "NCCL before 2.23"],
    );
    assert_eq!(
        found(&changed("vera-rubin", "nvidia open", "nvidia proprietary")),
        ""
    );
    let apart = changed(
        "gb300-roce",
        "0008:06:00.0 ",
        "0008:06:00.0 iommu-group=99 ",
    );
    assert_has(&found(&apart), &["warning data-direct", "0008:03:00.0"]);
}

#[test]
fn a_driver_that_no_stock_provider_speaks_is_a_note() {
    let snapshot = changed(
        "mixed-vendors",
        "device bnxt_re0 ",
        "device bnxt_re0 abi=6 ",
    );
    assert_has(&found(&snapshot), &["note kernel-abi bnxt_re0"]);
}

#[test]
fn nvswitch_management_is_warned_of_until_it_is_recorded_and_is_then_no_rail() {
    let host = Host::named("hgx-b200");
    let count = |selection: &str| {
        host.enroot(&format!("RDMA_VISIBLE_DEVICES={selection}"))
            .view()
            .names
            .split(' ')
            .count()
    };
    let doctor = || host.sh("rdma-hook doctor").stdout;
    assert_has(
        &doctor(),
        &[
            "(mlx5_3) manage this machine's NVSwitches",
            "[nvswitch-management]",
        ],
    );
    assert_eq!(count("link=ib"), 12);

    host.sh("rdma-hook topology --output /etc/rdma-hook/topology.toml")
        .succeeds();
    assert!(!doctor().contains("NVSwitch"));
    host.set_policy("[groups]\nrails = 'link=ib'\nmanager = 'mlx5_0'");
    for (selection, expected) in [
        ("link=ib", 8),
        ("all", 8),
        ("'mlx5_*'", 8),
        ("@rails", 8),
        ("mlx5_0", 1),
        ("@manager", 1),
        ("all,0000:05:00.1", 9),
    ] {
        assert_eq!(count(selection), expected, "{selection}");
    }
    assert_eq!(
        host.sh("rdma-hook list")
            .ok()
            .stdout
            .matches("NVSwitch management")
            .count(),
        4
    );
    assert_has(
        &host.sh("rdma-hook labels").ok().stdout,
        &["pf.count=8", "group-rails.count=8"],
    );
    let spec = host.sh("rdma-hook cdi").json();
    let all = spec["devices"]
        .as_array()
        .unwrap()
        .iter()
        .find(|it| it["name"] == "all")
        .unwrap();
    assert!(!all.to_string().contains("uverbs3"), "{all}");
    assert_has(
        &host.sh("rdma-hook snapshot").ok().stdout,
        &["nvswitch-management 0000:05:00.3"],
    );
}

#[test]
fn a_machine_that_has_only_those_is_not_ready() {
    let whole = fixture("hgx-b200");
    let blocks = whole
        .split("\n\n")
        .filter(|block| !block.contains("400 Gb") && !block.contains("gpu nvidia"));
    let host = Host::replay(&Vec::from_iter(blocks).join("\n\n"));
    host.sh("rdma-hook topology --output /etc/rdma-hook/topology.toml")
        .succeeds();
    host.enroot("RDMA_REQUIRE=device")
        .refuses(&["manage its NVSwitches"]);
    assert_has(
        &host.sh("rdma-hook check device").stdout,
        &["FAILED device", "manage its NVSwitches"],
    );
    host.set_policy("default = 'link=ib'\nrequire = ['ready']");
    host.enroot("").quietly().succeeds();
}

#[test]
fn a_slow_uplink_in_switchdev_mode_is_a_slow_rail() {
    let snapshot = fixture("gb300-roce").replacen("active rate='200", "active rate='50", 5);
    assert_has(
        &words(&report(&snapshot, "", &[])["findings"], "check"),
        &["rail-rate"],
    );
}

#[test]
fn a_broken_topology_file_does_not_make_rails_of_management_functions_in_silence() {
    let host = Host::named("hgx-b200");
    host.write("/etc/rdma-hook/topology.toml", "\"oops");
    host.enroot("RDMA_VISIBLE_DEVICES=link=ib")
        .warns(&["topology.toml", "count as rails"])
        .succeeds();
    assert_has(
        &host.sh("rdma-hook doctor --health").stdout,
        &["[topology-file]"],
    );
}
