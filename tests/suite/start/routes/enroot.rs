//! enroot's contract with its hooks, played by `tests/bin/enroot-start`.

use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixDatagram;

use crate::support::{Host, View, assert_has, host_name, many_devices, run};

#[test]
fn the_off_values_do_nothing_even_under_a_broken_policy() {
    let host = Host::named("sriov-node");
    host.set_policy("require = 'broken'");
    let untouched = host.sh("view").view();
    for value in ["", "void", "none", "NONE", "'\"none\" '"] {
        assert_eq!(
            host.enroot(&format!("MELLANOX_VISIBLE_DEVICES={value}"))
                .quietly()
                .view(),
            untouched,
            "{value}"
        );
    }
    let with_others = host.enroot("MELLANOX_MOUNT_DRIVER=1 RDMA_VISIBLE_DEVICES=void");
    assert_eq!(with_others.quietly().view(), untouched);
}

#[test]
fn the_rdma_variable_wins_and_its_none_hides_everything() {
    let host = Host::named("mixed-vendors");
    assert_eq!(
        host.enroot("MELLANOX_VISIBLE_DEVICES=99 RDMA_VISIBLE_DEVICES=1")
            .view()
            .names,
        "bnxt_re0"
    );
    assert_eq!(
        host.enroot("MELLANOX_VISIBLE_DEVICES=all RDMA_VISIBLE_DEVICES=none")
            .quietly()
            .view(),
        View::default()
    );
    assert_has(
        &host
            .enroot("MELLANOX_VISIBLE_DEVICES=0 RDMA_VISIBLE_DEVICES=void")
            .view()
            .names,
        &["mlx5_0", "rxe0"],
    );
}

#[test]
fn the_own_environment_beats_the_file_where_the_last_line_wins() {
    let host = Host::named("dgx-h100");
    let start = "enroot-start --env MELLANOX_VISIBLE_DEVICES=1 --env '  \
        MELLANOX_VISIBLE_DEVICES=\"2\"\r' /view";
    assert_eq!(host.sh(start).view().names, "mlx5_2");
    assert_eq!(
        host.sh(&format!("MELLANOX_VISIBLE_DEVICES=3 {start}"))
            .view()
            .names,
        "mlx5_3"
    );
    assert_eq!(
        host.sh(&format!("MELLANOX_VISIBLE_DEVICES= {start}"))
            .view(),
        host.sh("view").view()
    );
}

#[test]
fn an_environment_that_is_not_utf8_is_passed_over_unless_it_is_the_request() {
    let host = Host::named("dgx-h100");
    let with_odd = |script| {
        run(
            host.shell(script)
                .env("ODD", std::ffi::OsStr::from_bytes(b"\xff\xfe")),
            "",
        )
    };
    assert_eq!(
        with_odd("enroot-start --env X=$ODD --env MELLANOX_VISIBLE_DEVICES=1 /view")
            .view()
            .names,
        "mlx5_1"
    );
    with_odd("MELLANOX_VISIBLE_DEVICES=$ODD enroot-start /view").refuses(&["no device matches"]);
}

#[test]
fn the_container_is_told_what_it_was_given() {
    Host::named("sriov-node")
        .sh(
            "RDMA_VISIBLE_DEVICES=3,0,1 enroot-start --env RDMA_HOOK_DEVICES=forged printenv \
            RDMA_HOOK_DEVICES",
        )
        .prints("mlx5_0,mlx5_1");
}

#[test]
fn an_environment_file_without_a_last_newline_stays_whole() {
    let host = Host::named("sriov-node");
    host.sh("mkdir rootfs; printf RDMA_VISIBLE_DEVICES=0 >env; \
        ENROOT_ENVIRON=env ENROOT_ROOTFS=rootfs unshare -m rdma-hook enroot; head -2 env")
        .prints("RDMA_VISIBLE_DEVICES=0\nRDMA_HOOK_DEVICES=mlx5_0");
}

#[test]
fn stdin_is_left_to_the_container() {
    run(
        &mut Host::named("sriov-node").shell("MELLANOX_VISIBLE_DEVICES=0 enroot-start cat"),
        "typed",
    )
    .prints("typed");
}

#[test]
fn the_host_is_unchanged_and_a_restricted_dev_gets_the_same() {
    let host = Host::named("sriov-node");
    let before = host.state();
    for settings in ["", "ENROOT_RESTRICT_DEV=y"] {
        assert_eq!(
            host.enroot(&format!("MELLANOX_VISIBLE_DEVICES=2 {settings}"))
                .view(),
            View::of("mlx5_3", "uverbs3 rdma_cm")
        );
    }
    assert_eq!(host.state(), before);
}

#[test]
fn class_entries_are_links_that_lead_to_the_function_and_abi_version_stays() {
    Host::named("sriov-node")
        .sh(
            "umask 077; MELLANOX_VISIBLE_DEVICES=2 enroot-start sh -c 'cd /sys/class; \
            test -L infiniband/mlx5_3
            realpath infiniband/mlx5_3/device; cat infiniband_*/abi_version; \
            stat -c %a infiniband_verbs/abi_version'",
        )
        .prints("/sys/devices/pci0000:3a/0000:3a:01.0/0000:3b:00.2\n5\n6\n444");
}

#[test]
fn the_script_in_hooks_works_also_when_the_hook_then_runs_again() {
    let host = Host::named("sriov-node");
    for directories in ["/run/hooks", "/run/hooks /etc/enroot/hooks.d"] {
        let view = host
            .enroot(&format!(
                "HOOKS_DIRS='{directories}' MELLANOX_VISIBLE_DEVICES=0"
            ))
            .view();
        assert_eq!(view, View::of("mlx5_0", "uverbs0 rdma_cm"));
    }
}

#[test]
fn an_unknown_index_stops_the_start_and_lists_what_exists() {
    Host::named("sriov-node")
        .enroot("MELLANOX_VISIBLE_DEVICES=0,6")
        .refuses(&["\"6\"", "5 = 0000:af:00.2 (mlx5_5)"]);
}

#[test]
fn run_by_hand_it_refuses_to_cover_the_host() {
    let host = Host::named("sriov-node");
    let before = host.state();
    host.sh("MELLANOX_VISIBLE_DEVICES=0 rdma-hook enroot")
        .refuses(&["ENROOT_ROOTFS", "rdma-hook try"]);
    host.sh("MELLANOX_VISIBLE_DEVICES=0 ENROOT_ROOTFS=/ rdma-hook enroot")
        .refuses(&["the hook's own"]);
    assert_eq!(host.state(), before);
}

#[test]
fn warnings_and_errors_reach_syslog_and_the_log_file_with_control_characters_escaped() {
    let host = Host::named("sriov-node");
    host.set_policy("log_file = \"/run/scratch/log\"");
    let syslog = UnixDatagram::bind(host.path("/dev/log")).unwrap();
    syslog.set_nonblocking(true).unwrap();
    let received = || {
        let mut buffer = [0; 4096];
        let length = syslog.recv(&mut buffer).unwrap();
        String::from_utf8_lossy(&buffer[..length]).into_owned()
    };
    host.enroot("MELLANOX_VISIBLE_DEVICES=all").succeeds();
    assert_has(&received(), &["<12>rdma-hook[", "0000:3b:00.1 (mlx5_2)"]);
    host.enroot("MELLANOX_VISIBLE_DEVICES='x=\x1b[2J\u{202e}'")
        .refuses(&["\\u{1b}[2J\\u{202e}"]);
    assert_has(&received(), &["<11>rdma-hook[", "\\u{1b}[2J"]);

    let log = host.read("/run/scratch/log");
    assert_has(
        &log,
        &[
            &format!("warning: {}: skipped 2", host_name()),
            &format!(
                "error: {}: the job is at fault: MELLANOX_VISIBLE_DEVICES",
                host_name()
            ),
        ],
    );
    assert!(
        log.lines().count() == 2 && log.is_ascii() && !log.contains('\x1b'),
        "{log}"
    );
}

#[test]
fn a_thousand_devices_need_few_open_files() {
    let view = Host::replay(&many_devices(1024))
        .sh("ulimit -n 64; MELLANOX_VISIBLE_DEVICES=all enroot-start /view")
        .view();
    assert_eq!(
        (view.names.split(' ').count(), view.dev.split(' ').count()),
        (1024, 1025)
    );
}
