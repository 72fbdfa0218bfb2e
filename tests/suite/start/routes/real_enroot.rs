//! enroot itself, on a replayed host. `tests/run` turns these on when `enroot` is on PATH.

use crate::support::{Host, View, fixture};

/// With enroot's own hooks and ours installed over its script, and an image named `image`.
fn host_with_enroot() -> (Host, String) {
    #[expect(clippy::disallowed_methods, reason = "finds the developer's enroot")]
    let search_path = std::env::var_os("PATH").unwrap();
    let enroot = std::env::split_paths(&search_path)
        .map(|it| it.join("enroot"))
        .find(|it| it.is_file());
    let enroot = enroot.unwrap_or_else(|| panic!("enroot is not on PATH"));
    let script = std::fs::read_to_string(&enroot).unwrap();
    let sysconf = script
        .lines()
        .find(|line| line.starts_with("config::export ENROOT_SYSCONF_PATH"))
        .unwrap()
        .split('"')
        .nth(1)
        .unwrap();

    let host = Host::with_real_nodes(&fixture("sriov-node"));
    host.sh("rm -r /etc/enroot").succeeds();
    crate::support::run(
        crate::support::command("cp").args(["-r", sysconf, &host.path("/etc/enroot")]),
        "",
    )
    .succeeds();
    host.sh(
        "rdma-hook install enroot; touch /dev/log; echo '/usr /usr none rbind,ro' \
        >/etc/enroot/mounts.d/50-usr.fstab
        make-rootfs image; cd image/etc; touch environment fstab shadow gshadow; cd ../..; \
        mksquashfs image image.sqsh -quiet -no-progress",
    )
    .succeeds();
    let bin = enroot.parent().unwrap().display();
    (
        host,
        format!(
            "export PATH=$PATH:{bin} ENROOT_SYSCONF_PATH=/etc/enroot ENROOT_LOGIN_SHELL=n \
             XDG_RUNTIME_DIR=$HOME/run; mkdir -p $HOME; cd $HOME"
        ),
    )
}

#[test]
#[ignore = "needs root, and enroot on PATH"]
fn as_root_and_as_a_user_with_and_without_a_restricted_dev() {
    let (host, setup) = host_with_enroot();
    let before = host.state();
    let user = "HOME=/run/scratch/user setpriv --reuid 65534 --regid 65534 --clear-groups";
    for (who, nodes) in [
        ("", "uverbs3 rdma_cm"),
        ("ENROOT_ALLOW_SUPERUSER=y", "uverbs3 umad3 issm3 rdma_cm"),
        (
            &format!("ENROOT_ALLOW_SUPERUSER=y {user}"),
            "uverbs3 rdma_cm",
        ),
    ] {
        for settings in ["", "ENROOT_RESTRICT_DEV=y"] {
            let start = format!(
                "{setup}; enroot create -f -n c /run/scratch/image.sqsh >/dev/null 2>&1; \
                 enroot start -e MELLANOX_VISIBLE_DEVICES=1,2 c sh -c \"/view; \
                 printenv RDMA_HOOK_DEVICES\""
            );
            let ran = host
                .sh(&format!("{settings} {who} sh -ec '{start}'"))
                .warns(&["0000:3b:00.1"]);
            assert!(ran.stdout.ends_with("\nmlx5_3\n"), "{ran:?}");
            assert_eq!(ran.view(), View::of("mlx5_3", nodes), "{who} {settings}");
        }
    }
    assert_eq!(host.state(), before);
}

#[test]
#[ignore = "needs root, and enroot on PATH"]
fn the_installed_hook_travels_with_a_bundle() {
    let (host, setup) = host_with_enroot();
    host.sh(&format!(
        "{setup}; enroot bundle -o /run/scratch/job.run /run/scratch/image.sqsh; \
        rm -r /etc/enroot; umount /run/bin/rdma-hook"
    ))
    .succeeds();
    let view = host
        .sh("mkdir -p $HOME; MELLANOX_VISIBLE_DEVICES=2 ENROOT_LOGIN_SHELL=n ./job.run /view")
        .view();
    assert_eq!(view, View::of("mlx5_3", "uverbs3 rdma_cm"));
}

#[test]
#[ignore = "needs root, and enroot on PATH"]
fn a_user_gets_past_the_stock_script_with_their_own_hooks_directory() {
    let (host, setup) = host_with_enroot();
    host.sh(&format!(
        "rdma-hook uninstall enroot; {setup}; \
        enroot create -n c /run/scratch/image.sqsh; rdma-hook install enroot --user"
    ))
    .succeeds();
    let stock = host.sh(&format!(
        "{setup}; MELLANOX_VISIBLE_DEVICES=all enroot start c /view"
    ));
    assert!(
        stock.code != Some(0) && stock.stderr.contains("unbound variable"),
        "{stock:?}"
    );
    let own = host.sh(&format!(
        "{setup}; MELLANOX_VISIBLE_DEVICES=void RDMA_VISIBLE_DEVICES=2 enroot start c /view"
    ));
    assert_eq!(own.view(), View::of("mlx5_3", "uverbs3 rdma_cm"));
}
