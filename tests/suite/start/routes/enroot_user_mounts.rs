//! The mounts that an enroot user asks for, which are made after the hooks have run.

use crate::support::{Host, View};

#[test]
fn a_mount_of_the_hosts_directories_keeps_the_view() {
    let host = Host::named("sriov-node");
    let before = host.state();
    for path in ["/dev/infiniband", "/dev", "/sys", "/sys/class/infiniband"] {
        for settings in ["", "ENROOT_RESTRICT_DEV=y"] {
            let start = format!("{settings} enroot-start --mount {path} /view");
            assert_eq!(
                host.sh(&format!("RDMA_VISIBLE_DEVICES=2 {start}"))
                    .quietly()
                    .view(),
                View::of("mlx5_3", "uverbs3 rdma_cm"),
                "{start}"
            );
            assert_eq!(
                host.sh(&format!("RDMA_VISIBLE_DEVICES=none {start}"))
                    .quietly()
                    .view(),
                View::default(),
                "{start}"
            );
        }
    }
    assert_eq!(host.state(), before);
}

#[test]
fn the_nodes_still_open_there() {
    Host::named("sriov-node")
        .sh("RDMA_VISIBLE_DEVICES=2 enroot-start --mount /dev /access /dev/infiniband/uverbs3")
        .prints("allowed");
}

#[test]
fn a_host_whose_mounts_are_shared_is_unchanged() {
    let host = Host::named("sriov-node");
    host.sh("mount --make-rshared /dev; mount --make-rshared /sys")
        .succeeds();
    let before = host.state();
    let start = "ENROOT_ALLOW_SUPERUSER=y RDMA_VISIBLE_DEVICES=2 enroot-start --mount /dev /view";
    assert_eq!(host.sh(start).view().names, "mlx5_3");
    assert_eq!(host.state(), before);
}

#[test]
fn a_second_run_still_finds_every_device_of_the_host() {
    let host = Host::named("dgx-h100");
    host.set_policy("on_unavailable = \"fail\"");
    host.write(
        "/run/scratch/again.sh",
        "#!/bin/sh\nRDMA_VISIBLE_DEVICES=3,4 exec rdma-hook enroot",
    );
    let start = "chmod +x again.sh; HOOKS_DIRS='/etc/enroot/hooks.d /run/scratch' \
        RDMA_VISIBLE_DEVICES=0 enroot-start --mount /dev/infiniband /view";
    let view = host.sh(start).quietly().view();
    assert_eq!(view.names, "mlx5_3 mlx5_4");
    assert_eq!(view.verbs, "uverbs3 uverbs4");
}

#[test]
fn the_covers_of_a_host_that_is_itself_a_container_stay() {
    let inner = "mkdir rootfs; ENROOT_ROOTFS=rootfs RDMA_VISIBLE_DEVICES=all unshare -m sh -c \
        'rdma-hook enroot; view'";
    let host = Host::named("dgx-h100");
    host.write("/run/scratch/inner", inner);
    let outer = "rdma-hook try 0,3 --snapshot /dev/stdin -- sh inner";
    let ran = host.sh(&format!("rdma-hook snapshot | {outer}"));
    assert_eq!(ran.view().names, "mlx5_0 mlx5_3");
}
