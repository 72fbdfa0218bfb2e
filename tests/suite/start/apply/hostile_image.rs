//! Images that try to lead the hook outside their root.

use serde_json::json;

use crate::support::{Bundle, Host, View};

const PATHS: [&str; 7] = [
    "dev",
    "dev/infiniband",
    "sys",
    "sys/class",
    "sys/class/infiniband",
    "sys/class/infiniband_verbs",
    "sys/class/infiniband_mad",
];
const SKELETON: &str = "mkdir -p dev/infiniband sys/class/infiniband sys/class/infiniband_verbs \
    sys/class/infiniband_mad";

/// A directory outside every container, laid out so that any link into it would lead somewhere.
fn host_with_bait() -> Host {
    let host = Host::named("aws-b200");
    host.sh(&format!("mkdir bait; cd bait; {SKELETON}"))
        .succeeds();
    host
}

fn bait(host: &Host) -> String {
    host.sh("find bait | sort").ok().stdout
}

fn unmounted(host: &Host) -> Bundle<'_> {
    Bundle::new(host, &["MELLANOX_VISIBLE_DEVICES=0"]).with("mounts", json!([]))
}

#[test]
fn a_symlink_or_a_file_in_any_component_is_refused_before_anything_is_touched() {
    let host = host_with_bait();
    let before = (host.state(), bait(&host));
    for path in PATHS {
        for replacement in [
            format!("ln -s /run/scratch/bait/{path} {path}"),
            format!("ln -s /{path} {path}"),
            format!("touch {path}"),
        ] {
            let stage =
                unmounted(&host).stage_after(&format!("{SKELETON}; rm -r {path}; {replacement}"));
            let mounts = stage.mounts();
            stage.prestart().refuses(&["symlink or a file"]);
            assert_eq!(stage.mounts(), mounts, "{replacement}");
        }
    }
    assert_eq!((host.state(), bait(&host)), before);
}

#[test]
fn a_forged_tree_is_no_source_of_facts_or_nodes() {
    let host = host_with_bait();
    // It claims that index 0 is uverbs9, that mlx5_0 is not there, and that the container has an
    // EFA node.
    let forge = "cp -a /sys/class /sys/devices sys/; rm -r sys/devices/*/*/0000:73:00.0/infiniband
        ln -sfn uverbs9 sys/class/infiniband_verbs/uverbs8
        mkdir dev/infiniband; ln -s /etc/passwd dev/infiniband/uverbs8
        touch dev/infiniband/uverbs0; mount --bind /dev/null dev/infiniband/uverbs0";
    let stage = unmounted(&host).stage_after(forge);
    stage.prestart().quietly().succeeds();
    let View { dev, names, .. } = stage.view();
    assert_eq!(dev, "rdma_cm uverbs8");
    assert!(names.starts_with("mlx5_0 rdmap"), "{names}");
}

#[test]
fn swapping_a_directory_for_a_symlink_meanwhile_mounts_nothing_outside() {
    let host = host_with_bait();
    let before = (host.state(), bait(&host));
    let mut outcomes = [0, 0];
    for path in PATHS {
        let stage = unmounted(&host).stage_after(SKELETON);
        let outside = || {
            stage
                .mounts()
                .lines()
                .filter(|line| !line.starts_with("ROOTFS"))
                .collect::<Vec<_>>()
                .join("\n")
        };
        let mounts = outside();
        let directory = host.path(&format!("{}/rootfs/{path}", stage.bundle.directory));
        let link = format!("{directory}.link");
        std::os::unix::fs::symlink(format!("/run/scratch/bait/{path}"), &link).unwrap();
        std::thread::scope(|scope| {
            let runs = scope.spawn(|| (0..25).map(|_| stage.prestart().code).collect::<Vec<_>>());
            while !runs.is_finished() {
                let here = nix::fcntl::AT_FDCWD;
                nix::fcntl::renameat2(
                    here,
                    directory.as_str(),
                    here,
                    link.as_str(),
                    nix::fcntl::RenameFlags::RENAME_EXCHANGE,
                )
                .unwrap();
            }
            runs.join()
                .unwrap()
                .into_iter()
                .for_each(|code| outcomes[usize::try_from(code.unwrap()).unwrap()] += 1);
        });
        assert_eq!(outside(), mounts, "{path}");
    }
    assert!(
        outcomes[1] > 0,
        "the hook never met the symlink: {outcomes:?}"
    );
    assert_eq!((host.state(), bait(&host)), before);
}
