//! Real machines, and each way in which enroot's script fails on them.

use crate::support::{Host, View, changed, fixture};

fn numbered(prefix: &str, numbers: impl IntoIterator<Item = usize>) -> String {
    numbers
        .into_iter()
        .map(|number| format!("{prefix}{number} "))
        .collect()
}

#[test]
fn all_starts_while_pods_hold_vfs_and_warns_once() {
    let ran = Host::named("roce-kubernetes").enroot("MELLANOX_VISIBLE_DEVICES=all");
    let ran = ran.warns(&[
        "8 RDMA devices held in another network namespace",
        "0000:19:00.1 (mlx5_8)",
        "and 4 more",
    ]);
    let usable = || (0..8).chain((9..24).step_by(2));
    assert_eq!(
        ran.view(),
        View::of(
            &numbered("mlx5_", usable()),
            &(numbered("uverbs", usable()) + "rdma_cm")
        )
    );
}

#[test]
fn an_index_after_a_held_vf_means_what_it_meant_before_the_pod() {
    for snapshot in [
        fixture("sriov-node"),
        changed("sriov-node", " held\n", "\n"),
    ] {
        let view = Host::replay(&snapshot)
            .enroot_with_management("MELLANOX_VISIBLE_DEVICES=2,3")
            .quietly()
            .view();
        assert_eq!(
            view,
            View::of("mlx5_3 mlx5_1", "uverbs3 umad3 issm3 uverbs1 umad1 rdma_cm")
        );
    }
}

#[test]
fn gb300_infiniband_has_all_six_devices_and_no_smi() {
    let view = Host::named("gb300-infiniband")
        .enroot("MELLANOX_VISIBLE_DEVICES=all")
        .quietly()
        .view();
    assert_eq!(
        view,
        View::of(
            &numbered("mlx5_", 0..6),
            &(numbered("uverbs", 0..6) + "rdma_cm by-ibdev by-path")
        )
    );
}

#[test]
fn an_smi_device_comes_with_its_functions_management_nodes() {
    let view = Host::named("gb300-infiniband")
        .enroot_with_management("MELLANOX_VISIBLE_DEVICES=1")
        .view();
    let nodes = numbered("umad", 10..14)
        + &numbered("issm", 10..14)
        + "uverbs1 umad1 rdma_cm by-ibdev by-path";
    assert_eq!(view, View::of("mlx5_1 smi1", &nodes));
}

#[test]
fn udev_links_stay_for_the_devices_given() {
    Host::named("gb300-infiniband")
        .sh(
            "MELLANOX_VISIBLE_DEVICES=0 enroot-start find /dev/infiniband -type l -printf '%P \
            %l\\n' | sort",
        )
        .prints("by-ibdev/uverbs-mlx5_0 ../uverbs0\nby-path/pci-0000:03:00.0 ../uverbs0");
}

#[test]
fn gb300_roce_needs_no_issm_and_a_vf_has_its_own_umad() {
    let host = Host::named("gb300-roce");
    let all = host
        .enroot_with_management("MELLANOX_VISIBLE_DEVICES=all")
        .quietly()
        .view();
    let names = numbered("rdma_rail", 0..4) + &numbered("rdma_vf_rail", 0..4) + "mlx5_8 mlx5_17";
    let nodes = numbered("uverbs", (0..9).chain([17]))
        + &numbered("umad", [0, 1, 2, 3, 8, 17])
        + "mlx5_perm_ctrl_local mlx5_perm_ctrl_other_vhca rdma_cm";
    assert_eq!(all, View::of(&names, &nodes));
    let pf_and_vf = host
        .enroot_with_management("MELLANOX_VISIBLE_DEVICES=0,3")
        .view();
    assert_eq!(
        pf_and_vf,
        View::of(
            "rdma_rail0 rdma_vf_rail1",
            "uverbs0 uverbs5 umad1 rdma_cm mlx5_perm_ctrl_local mlx5_perm_ctrl_other_vhca"
        )
    );
}

#[test]
fn a_dual_port_card_gets_both_its_own_umad_and_mlx4_comes_first() {
    let view = Host::named("connectx3")
        .enroot_with_management("MELLANOX_VISIBLE_DEVICES=1")
        .view();
    assert_eq!(
        view,
        View::of("mlx4_1", "uverbs2 umad3 umad4 issm3 issm4 rdma_cm")
    );
}

#[test]
fn with_the_hosts_dev_only_the_selected_verbs_node_is_left() {
    assert_eq!(
        Host::named("dgx-h100")
            .enroot("MELLANOX_VISIBLE_DEVICES=0")
            .view(),
        View::of("mlx5_0", "uverbs0 rdma_cm")
    );
}

#[test]
fn a_host_without_ib_umad_starts() {
    let view = Host::named("vera-rubin")
        .enroot_with_management("MELLANOX_VISIBLE_DEVICES=all")
        .quietly()
        .view();
    assert_eq!(
        view,
        View::of(
            &numbered("mlx5_", 0..12),
            &(numbered("uverbs", 0..12) + "rdma_cm")
        )
    );
}

#[test]
fn a_host_without_rdma_starts_and_gets_no_dev_infiniband() {
    let host = Host::named("no-rdma");
    let before = host.state();
    host.enroot("MELLANOX_VISIBLE_DEVICES=all")
        .quietly()
        .prints("");
    assert_eq!(host.state(), before);
}

#[test]
fn a_host_without_ib_uverbs_starts_with_a_warning_that_names_it() {
    let ran = Host::named("no-uverbs")
        .enroot("MELLANOX_VISIBLE_DEVICES=all")
        .warns(&["modprobe ib_uverbs"]);
    assert_eq!(ran.view(), View::default());
}

#[test]
fn without_rdma_ucm_no_file_appears_on_the_host() {
    let host = Host::replay(&changed("connectx3", "node rdma_cm 10:266\n", ""));
    let before = host.state();
    assert_eq!(
        host.enroot("MELLANOX_VISIBLE_DEVICES=2").quietly().view(),
        View::of("mlx5_0", "uverbs0")
    );
    assert_eq!(host.state(), before);
}

#[test]
fn the_plain_rdma_cm_that_the_script_left_behind_is_not_given() {
    let host = Host::replay(&changed(
        "connectx3",
        "rdma_cm 10:266",
        "rdma_cm 10:266 file=plain",
    ));
    let ran = host
        .enroot("MELLANOX_VISIBLE_DEVICES=2")
        .warns(&["left out /dev/infiniband/rdma_cm"]);
    assert_eq!(ran.view(), View::of("mlx5_0", "uverbs0"));
}

#[test]
fn scalable_functions_are_found_and_come_after_the_pci_functions() {
    let host = Host::named("bluefield");
    assert_eq!(
        host.enroot("MELLANOX_VISIBLE_DEVICES=all").view().names,
        "mlx5_0 mlx5_1 mlx5_2 mlx5_3 mlx5_4"
    );
    assert_eq!(
        host.enroot_with_management("MELLANOX_VISIBLE_DEVICES=3")
            .view(),
        View::of("mlx5_4", "uverbs4 umad4 rdma_cm")
    );
}

#[test]
fn efa_devices_are_neither_hidden_nor_added_by_the_mellanox_variable() {
    let host = Host::named("aws-b200");
    let names = (0..8)
        .map(|n| format!("rdmap{}s0 ", 0x4f + 0x11 * n))
        .collect::<String>()
        + "mlx5_1";
    let expected = View::of(&names, &(numbered("uverbs", (0..8).chain([9])) + "rdma_cm"));
    assert_eq!(host.enroot("MELLANOX_VISIBLE_DEVICES=1").view(), expected);
    let restricted = host
        .enroot("MELLANOX_VISIBLE_DEVICES=1 ENROOT_RESTRICT_DEV=y")
        .view();
    assert_eq!(
        restricted,
        View {
            dev: "rdma_cm uverbs9".into(),
            ..expected
        }
    );
    assert_eq!(
        host.enroot("RDMA_VISIBLE_DEVICES=1").view(),
        View::of("mlx5_1", "uverbs9 rdma_cm")
    );
}

#[test]
fn values_that_the_script_misread_or_refused() {
    let host = Host::named("dgx-h100");
    let all = View::of(&numbered("mlx5_", 0..12), "").names;
    for (value, names) in [
        ("08", "mlx5_8"),
        ("010", "mlx5_10"),
        ("ALL", &all),
        ("mlx5_0", "mlx5_0"),
        ("'1 2'", "mlx5_1 mlx5_2"),
    ] {
        assert_eq!(
            host.enroot(&format!("MELLANOX_VISIBLE_DEVICES={value}"))
                .quietly()
                .view()
                .names,
            names,
            "{value}"
        );
    }
}

#[test]
fn a_vf_without_a_guid_is_still_whole() {
    let view = Host::named("connectx6-vfs")
        .enroot_with_management("MELLANOX_VISIBLE_DEVICES=3")
        .view();
    assert_eq!(view, View::of("mlx5_3", "uverbs3 umad3 issm3 rdma_cm"));
}

#[test]
fn other_vendors_are_whole_too() {
    let intel = Host::named("intel-e810")
        .enroot_with_management("RDMA_VISIBLE_DEVICES=5e:01.1")
        .view();
    assert_eq!(intel, View::of("irdma3", "uverbs3 rdma_cm"));
    let mixed = Host::named("mixed-vendors")
        .enroot_with_management("RDMA_VISIBLE_DEVICES=bnxt_re0,rxe0")
        .view();
    assert_eq!(
        mixed,
        View::of("bnxt_re0 rxe0", "uverbs0 umad0 uverbs3 umad3 rdma_cm")
    );
}

#[test]
fn a_broken_device_is_skipped_with_its_reason_and_keeps_its_index() {
    for (from, to, reason) in [
        (
            "uverbs1 231:193",
            "uverbs1 231:193 file=missing",
            "no node in /dev",
        ),
        (
            "uverbs1 231:193",
            "uverbs1 231:193 file=231:5",
            "wrong device number",
        ),
        (
            "uverbs1 231:193",
            "uverbs1 231:193 file=plain",
            "no character device",
        ),
        (
            "device mlx5_1 ",
            "device mlx5_1 no-directory ",
            "no infiniband/",
        ),
        (
            "device mlx5_1 ",
            "device mlx5_1 unreadable ",
            "cannot be read",
        ),
    ] {
        let ran =
            Host::replay(&changed("dgx-h100", from, to)).enroot("MELLANOX_VISIBLE_DEVICES=1,2");
        assert_eq!(
            ran.warns(&["0000:29:00.0", reason]).view(),
            View::of("mlx5_2", "uverbs2 rdma_cm")
        );
    }
}

#[test]
fn an_entry_that_has_vanished_affects_its_device_alone() {
    let host = Host::named("connectx3");
    host.sh(
        "rm -r $(readlink -f /sys/class/infiniband_verbs/uverbs1) $(readlink -f \
        /sys/class/infiniband_mad/umad3)",
    )
    .succeeds();
    let ran = host
        .enroot_with_management("MELLANOX_VISIBLE_DEVICES=0,1")
        .warns(&["0000:81:00.0", "vanished"]);
    assert_eq!(
        ran.view(),
        View::of("mlx4_1", "uverbs2 umad4 issm3 issm4 rdma_cm")
    );
}

#[test]
fn an_index_waits_for_a_device_that_is_changing_namespace() {
    let host = Host::named("dgx-h100");
    // The entry comes back once the hook has been seen to wait for it.
    let script = r#"mv /sys/class/infiniband_verbs/uverbs1 .; mkdir hooks; mkfifo pid
        printf '#!/bin/sh\necho $$ >%s/pid; exec rdma-hook enroot' $PWD >hooks/a.sh; chmod +x hooks/*
        HOOKS_DIRS=$PWD/hooks MELLANOX_VISIBLE_DEVICES=2 enroot-start /view &
        hook=/proc/$(cat pid)
        until grep -qs '(rdma-hook) S' $hook/stat; do [ -e $hook ]; done
        mv uverbs1 /sys/class/infiniband_verbs/; wait $!"#;
    assert_eq!(
        host.sh(script).view(),
        View::of("mlx5_2", "uverbs2 rdma_cm")
    );
}
