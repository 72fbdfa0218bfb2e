//! The selection language, through `plan`.

use crate::support::{Ran, fixture, on_snapshot, words};

fn plan(host: &str, selection: &str, variables: &[(&str, &str)]) -> Ran {
    on_snapshot(
        &fixture(host),
        "",
        &["plan", "--json", "--", selection],
        variables,
    )
}

#[track_caller]
fn assert_gives(host: &str, cases: &[(&str, &str)]) {
    for (selection, names) in cases {
        assert_eq!(
            words(&plan(host, selection, &[]).json()["given"], ""),
            *names,
            "{selection:?} on {host}"
        );
    }
}

#[test]
fn terms_that_name_devices() {
    assert_gives(
        "dgx-h100",
        &[
            ("3", "mlx5_3"),
            ("9-11", "mlx5_9 mlx5_10 mlx5_11"),
            ("mlx5_1", "mlx5_1"),
            ("=mlx5_0:1,mlx5_1:1", "mlx5_0 mlx5_1"),
            ("mlx5_3:1:0:0", "mlx5_3"),
            ("0000:4f:00.0", "mlx5_4"),
            ("4F:00.0", "mlx5_4"),
            ("00000000:4F:00.0", "mlx5_4"),
            ("uverbs10", "mlx5_10"),
            ("ibp64s0", "mlx5_3"),
            ("0c42:a103:0000:0210", "mlx5_1"),
            ("0x0C42A10300000210", "mlx5_1"),
            ("0c42a10300000210", "mlx5_1"),
        ],
    );
    assert_gives(
        "bluefield",
        &[
            ("03:00.0", "mlx5_0"),
            ("mlx5_core.sf.10", "mlx5_4"),
            ("enp3s0f1s3", "mlx5_3"),
        ],
    );
    assert_gives("mixed-vendors", &[("dummy1", "rxe1"), ("2", "rxe0")]);
}

#[test]
fn sets() {
    assert_gives(
        "dgx-h100",
        &[
            ("mlx5_1?", "mlx5_10 mlx5_11"),
            ("MLX5_1*", "mlx5_1 mlx5_10 mlx5_11"),
            ("mlx5_[0-2]", "mlx5_0 mlx5_1 mlx5_2"),
            ("min-rate=400+numa=1", "mlx5_6 mlx5_9 mlx5_10 mlx5_11"),
            ("min-rate=401", ""),
        ],
    );
    assert_gives(
        "sriov-node",
        &[
            ("link=ib", "mlx5_0 mlx5_3"),
            ("link=ethernet+kind=pf", "mlx5_1"),
            ("kind=vf", "mlx5_3 mlx5_5"),
        ],
    );
    assert_gives(
        "gb300-roce",
        &[
            ("mlx5_*+state=active", "mlx5_8"),
            ("mlx5_*+state=down", "mlx5_17"),
        ],
    );
    assert_gives("bluefield", &[("kind=sf", "mlx5_2 mlx5_4 mlx5_3")]);
    assert_gives(
        "aws-b200",
        &[
            ("vendor=15b3", "mlx5_0 mlx5_1"),
            (
                "driver=efa+numa=0",
                "rdmap79s0 rdmap96s0 rdmap113s0 rdmap130s0",
            ),
        ],
    );
    assert_gives(
        "mixed-vendors",
        &[
            ("vendor=0x14E4", "bnxt_re0"),
            ("driver=bnxt_re", "bnxt_re0"),
            ("kind=virtual", "rxe0 rxe1"),
        ],
    );
    assert_gives(
        "intel-e810",
        &[
            ("driver=irdma+kind=pf", "irdma0 irdma1"),
            ("driver=ice", "irdma0 irdma1"),
        ],
    );
}

#[test]
fn exclusions() {
    assert_gives(
        "connectx3",
        &[
            ("all,^mlx4_0", "mlx4_1 mlx5_0"),
            ("^mlx4_0,mlx4_1", "mlx5_0"),
            ("^=mlx4_0:2", "mlx4_1 mlx5_0"),
            ("0-1^1,^2", "mlx4_0"),
            (
                "^mlx5_bond_0,99,ff:00.0,near=ff:00.0",
                "mlx4_0 mlx4_1 mlx5_0",
            ),
            ("^all", ""),
        ],
    );
}

#[test]
fn how_it_is_typed_makes_no_difference() {
    let spellings = [
        "1,2",
        "2;1",
        " 1\t2 ",
        "\"1,2\"",
        "'1', '2'",
        "1,2,",
        "1,2\r",
        "001-02",
        "1,1,2,uverbs02",
        "\u{201c}1,2\u{201d}",
        "MLX5_1,Mlx5_2",
    ];
    assert_gives(
        "dgx-h100",
        &spellings.map(|spelling| (spelling, "mlx5_1 mlx5_2")),
    );
    assert_gives(
        "sriov-node",
        &[("LINK=IB+NUMA=00", "mlx5_0 mlx5_3"), ("None,", "")],
    );
    assert_eq!(
        plan("sriov-node", " 'Void' ", &[]).json()["requested"],
        false
    );
}

#[test]
fn a_wrong_term_is_quoted_with_the_nearest_match_and_what_exists() {
    let exists = "2 = 0000:04:00.0 (mlx5_0)";
    for (selection, expected) in [
        (
            "0,mxl5_0",
            &["\"mxl5_0\"", "did you mean \"mlx5_0\"", exists][..],
        ),
        ("mlx4", &["\"mlx4\"", exists]),
        ("al", &["did you mean \"all\"", exists]),
        ("1-3", &["\"1-3\"", exists]),
        ("99999999999999999999999", &["no device matches", exists]),
        ("-1", &["\"-1\"", exists]),
        ("04:00.1", &["did you mean \"0000:04:00.0\"", exists]),
        ("0x1234", &["\"0x1234\"", exists]),
        ("0,none", &["none must stand alone"]),
        ("2-1", &["\"2-1\"", "write 1-2"]),
        ("lnik=ib", &["\"lnik=ib\"", "did you mean \"link\""]),
        ("^link=ethrenet", &["did you mean \"ethernet\""]),
        ("kind=gpu", &["pf, vf, sf"]),
        ("state=up", &["active, armed, init, down"]),
        ("numa=x", &["numa takes"]),
        ("min-rate=nan", &["min-rate takes"]),
        ("link=ib + numa=0", &["without blanks"]),
        ("mlx5_[", &["\"mlx5_[\""]),
        ("near=gpu0", &["near takes a PCI address"]),
        ("near=ff:00.0", &["no PCI device 0000:ff:00.0"]),
        ("@compute", &["unknown group \"@compute\"", "no [groups]"]),
    ] {
        plan("connectx3", selection, &[]).refuses(&[&["RDMA_VISIBLE_DEVICES"], expected].concat());
    }
    plan("no-uverbs", "0", &[]).refuses(&["ib_uverbs"]);
}

#[test]
fn the_mellanox_variable_cannot_name_another_vendors_device() {
    for selection in ["1", "bnxt_re0", "0-2"] {
        on_snapshot(
            &fixture("mixed-vendors"),
            "",
            &["plan", "--mellanox", selection],
            &[],
        )
        .refuses(&["no Mellanox device", "RDMA_VISIBLE_DEVICES"]);
    }
}

#[test]
fn a_request_that_ends_with_no_device_gets_a_warning() {
    plan("dgx-h100", "link=ethernet", &[])
        .warns(&["no RDMA device", "matches no usable device"])
        .succeeds();
    plan("no-rdma", "link=ib", &[])
        .warns(&["ib_uverbs"])
        .succeeds();
    plan("sriov-node", "1", &[])
        .warns(&["no RDMA device", "0000:3b:00.1", "exclusive namespace mode"])
        .succeeds();
    plan("sriov-node", "allocated", &[])
        .warns(&["PCIDEVICE_*"])
        .succeeds();
    let too_slow = plan("sriov-node", "min-rate=400", &[]).warns(&["matches no usable device"]);
    assert!(!too_slow.stderr.contains("exclusive"), "{too_slow:?}");
    plan("no-rdma", "all", &[]).quietly().succeeds();
}

#[test]
fn near_finds_each_gpus_rail_on_a_dgx_h100() {
    for (gpu, rail) in [
        ("1b", 0),
        ("43", 3),
        ("52", 4),
        ("61", 5),
        ("9d", 6),
        ("c3", 9),
        ("d1", 10),
        ("df", 11),
    ] {
        assert_gives(
            "dgx-h100",
            &[(
                &format!("near=0000:{gpu}:00.0+link=ib"),
                &format!("mlx5_{rail}"),
            )],
        );
    }
}

#[test]
fn near_goes_from_switch_to_root_complex_to_numa_node() {
    assert_gives(
        "dgx-h100",
        &[
            ("near=2a:00.0", "mlx5_1 mlx5_2"),
            (
                "near=e8:00.0",
                "mlx5_6 mlx5_7 mlx5_8 mlx5_9 mlx5_10 mlx5_11",
            ),
            ("near=2a:00.0+min-rate=400", "mlx5_0 mlx5_3 mlx5_4 mlx5_5"),
            ("near=1b:00.0+mlx5_1?", "mlx5_10 mlx5_11"),
            ("near=1b:00.0,near=43:00.0", "mlx5_0 mlx5_3"),
        ],
    );
}

#[test]
fn allocated_is_what_the_device_plugin_gave() {
    let intel = "PCIDEVICE_INTEL_COM_INTEL_SRIOV_NETDEVICE";
    let intel_info = (
        &*format!("{intel}_INFO"),
        r#"{"0000:5e:01.1":{"extra":{"pf":"0000:5e:00.0"},
            "rdma":{"uverbs":"/dev/infiniband/uverbs3"}}}"#,
    );
    let several_pools = [
        ("PCIDEVICE_A-B", "0000:c3:00.2,0000:c3:00.5"),
        ("PCIDEVICE_VFIO", "0000:99:00.0"),
        ("PCIDEVICE_OF_INFO", "0000:c3:00.4"),
    ];
    for (host, variables, names) in [
        (
            "connectx6-vfs",
            &[("PCIDEVICE_MELLANOX_COM_MLNX_SRIOV_RDMA_IB", "0000:c3:00.3")][..],
            "mlx5_3",
        ),
        ("connectx6-vfs", &several_pools, "mlx5_2 mlx5_4 mlx5_5"),
        ("connectx6-vfs", &[], ""),
        (
            "intel-e810",
            &[(intel, "0000:5e:01.1"), intel_info],
            "irdma3",
        ),
        ("bluefield", &[("PCIDEVICE_SF", "mlx5_core.sf.3")], "mlx5_3"),
    ] {
        assert_eq!(
            words(&plan(host, "allocated", variables).json()["given"], ""),
            names,
            "{variables:?}"
        );
    }
}

#[test]
fn the_minimum_counts_usable_devices() {
    let with_minimum = |minimum| plan("sriov-node", "0-2", &[("RDMA_MIN_DEVICES", minimum)]);
    with_minimum("\"02\" ").succeeds();
    with_minimum("3").refuses(&["RDMA_MIN_DEVICES is 3", "2 usable devices", "0000:3b:00.1"]);
    with_minimum("-1").refuses(&["RDMA_MIN_DEVICES", "whole number"]);
    plan("no-rdma", "all", &[("RDMA_MIN_DEVICES", "1")]).refuses(&["0 usable devices"]);
}
