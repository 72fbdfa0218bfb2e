//! enroot itself, on a replayed host. `tests/run` turns these on when `enroot` is on PATH.

use crate::support::nri::eventually;
use crate::support::{Host, View, assert_has, fixture};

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

/// With the container `c`, and a policy that logs.
fn host_with_container(keys: &str) -> (Host, String) {
    let (host, setup) = host_with_enroot();
    host.set_policy(&format!(
        "default = 'mlx5_0'\nlog_file = '/run/scratch/log'\n{keys}"
    ));
    host.sh(&format!(
        "{setup}; enroot create -n c /run/scratch/image.sqsh"
    ))
    .succeeds();
    (host, setup)
}

#[test]
#[ignore = "needs root, and enroot on PATH"]
fn the_step_sees_any_mount_and_its_findings_reach_the_sites_log() {
    let (host, setup) = host_with_container("require = ['settings']");
    host.sh(&format!(
        "{setup}; echo NCCL_IB_DISABLE=1 >nccl.conf; echo 'exec \"$@\"' >rc; : >more
        echo 'source ./more; mounts() {{ echo . /mnt; }}' >conf"
    ))
    .succeeds();
    for settings in [
        "",
        "ENROOT_RESTRICT_DEV=y",
        "ENROOT_UNSHARE_PID=y",
        "ENROOT_LOGIN_SHELL=y",
    ] {
        for flags in ["-m .:/mnt", "-m .:/mnt -m ./rc:/etc/rc", "--conf conf"] {
            host.write("/run/scratch/log", "");
            let start = format!(
                "{setup}; {settings} enroot start -e NCCL_CONF_FILE=/mnt/nccl.conf {flags} c true"
            );
            host.sh(&start).refuses(&["NCCL_IB_DISABLE"]);
            assert_has(
                &host.read("/run/scratch/log"),
                &["NCCL_IB_DISABLE", "[container \"c\"]"],
            );
        }
    }
}

#[test]
#[ignore = "needs root, and enroot on PATH"]
fn a_job_starts_in_the_same_way_with_the_step_as_without() {
    let (host, setup) = host_with_container("");
    let etc = "/run/scratch/home/.local/share/enroot/c/etc";
    host.write(&format!("{etc}/script"), "echo script $1");
    host.write(
        &format!("{etc}/profile"),
        "export FROM_PROFILE=$FROM_PROFILE+",
    );
    let commands = [
        "sh -c 'ls /proc/$$/fd; env | grep -v ^RDMA_ | sort; cat /etc/rc; exit 7'",
        "sh -c 'echo : >>/etc/rc && sed -i \\$d /etc/rc'",
        "'echo one $0 $1; exit 3' two",
        "/etc/script argument",
        "<<END\necho from stdin\nEND",
    ];
    for rc in ["", "echo $0; exec \"${@:-sh}\""] {
        for (shell, login) in [("sh", "n"), ("sh", "y"), ("bash", "n"), ("bash", "y")] {
            for command in commands {
                let [with, without] = ["settings", ""].map(|words| {
                    host.sh(&format!("rm -f {etc}/rc")).succeeds();
                    if !rc.is_empty() {
                        host.write(&format!("{etc}/rc"), rc);
                    }
                    let start = format!("{setup}; ENROOT_LOGIN_SHELL={login} RDMA_REQUIRE={words} enroot start --rw -e SHELL=/bin/{shell} c {command}");
                    let ran = host.sh(&start);
                    // Two starts that both fail in enroot would be the same too.
                    assert!(ran.code == Some(0) || !ran.stdout.is_empty(), "{ran:?}");
                    (ran.code, ran.stdout)
                });
                assert_eq!(
                    with, without,
                    "{shell}, login {login}: {command}, with the rc {rc:?}"
                );
            }
        }
    }
}

#[test]
#[ignore = "needs root, and enroot on PATH"]
fn a_dry_run_stops_no_job_and_a_users_own_script_is_reported() {
    let (host, setup) = host_with_container("require = ['device', 'traffic']\nenforce = 'never'");
    host.sh(&format!("{setup}; echo 'echo started' >rc; echo 'rc() {{ echo started; }}' >more; echo '. ./more' >conf"))
        .succeeds();
    for (start, warning) in [
        (
            "enroot start -m /dev/infiniband:/dev/infiniband:none:bind",
            "would have refused",
        ),
        (
            "enroot start -m tmpfs:/dev/infiniband:tmpfs",
            "/dev/infiniband",
        ),
        ("ulimit -f 1000; enroot start", "raise `ulimit -f`"),
        ("enroot start --rc rc", "is not judged"),
        (
            "enroot start --conf conf",
            "rc() in enroot's config has replaced",
        ),
    ] {
        host.write("/run/scratch/log", "");
        let ran = host.sh(&format!("{setup}; {start} c echo started"));
        assert_has(&ran.stderr, &[warning]);
        eventually(|| {
            host.read("/run/scratch/log")
                .contains(warning)
                .then_some(())
        });
        ran.prints("started");
    }
}
