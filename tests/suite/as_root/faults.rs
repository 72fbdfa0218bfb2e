//! The hook killed, or a system call failed, at each step. strace does it from outside.

use serde_json::json;

use crate::support::{Bundle, Host, View, fixture};

/// `strace` arguments for each call of these kinds that `trace` shows, once killing the hook and
/// once failing the call.
fn injections(trace: &str, calls: &str) -> Vec<String> {
    let mut injections = Vec::new();
    for call in calls.split(' ') {
        let count = trace
            .lines()
            .filter(|line| line.starts_with(&format!("{call}(")))
            .count();
        for fault in ["signal=KILL", "error=EIO"] {
            injections.extend(
                (1..=count).map(|nth| format!("-o /dev/null -e inject={call}:{fault}:when={nth}")),
            );
        }
    }
    injections
}

#[test]
#[ignore = "needs root, runc and strace"]
fn a_container_starts_with_no_more_than_it_asked_for_or_not_at_all() {
    let host = Host::with_real_nodes(&fixture("sriov-node"));
    host.sh("cd /sys/fs; if [ -d cgroup/unified ]; then mount --bind cgroup/unified cgroup; fi")
        .succeeds();
    let start = |strace: &str| {
        let args: Vec<_> = ["strace"]
            .into_iter()
            .chain(strace.split(' '))
            .chain(["/run/bin/rdma-hook"])
            .collect();
        Bundle::new(&host, &["MELLANOX_VISIBLE_DEVICES=2"])
            .with_host_dev("rprivate")
            .plus(
                "hooks/prestart",
                json!({ "path": "/usr/bin/strace", "args": args }),
            )
            .running("/view; mknod /dev/shm/$$ c 231 192; /access /dev/shm/$$; rm /dev/shm/$$")
            .runc()
    };
    let asked_for = View::of("mlx5_3", "uverbs3 rdma_cm");
    assert_eq!(start("-o /run/scratch/trace").view(), asked_for);
    let before = host.state();

    let calls = "openat read newfstatat fstat fstatfs getdents64 readlinkat setns fchdir mount \
        symlinkat write bpf";
    let injections = injections(&host.read("/run/scratch/trace"), calls);
    let mut refused = 0;
    for injection in &injections {
        let ran = start(injection);
        if ran.code == Some(0) {
            assert!(ran.stdout.ends_with("denied\n"), "{injection}: {ran:#?}");
            let view = ran.view();
            let within = |names: &str, allowed: &str| {
                names
                    .split_whitespace()
                    .all(|name| allowed.split(' ').any(|it| it == name))
            };
            assert!(
                within(&view.dev, &asked_for.dev) && within(&view.names, &asked_for.names),
                "{injection}: {view:?}"
            );
        } else {
            assert!(
                ran.stdout.is_empty() && !ran.stderr.contains("panicked"),
                "{injection}: {ran:#?}"
            );
            refused += 1;
        }
    }
    assert!(
        refused > injections.len() / 2 && refused > 100,
        "{refused} of {}",
        injections.len()
    );
    assert_eq!(host.state(), before);
}

#[test]
#[ignore = "needs root and strace"]
fn no_config_spec_or_label_file_is_left_half_written() {
    let host = Host::with_real_nodes(&fixture("connectx3"));
    host.set_policy("runtime = \"/bin/true\"");
    let old = Bundle::new(&host, &["RDMA_VISIBLE_DEVICES=all"])
        .config
        .to_string();
    for command in [
        "runtime create id",
        "cdi --output config.json",
        "labels --output config.json",
    ] {
        let attempt = |strace: &str| {
            host.write("/run/scratch/config.json", &old);
            let code = host
                .sh(&format!("strace {strace} rdma-hook {command}"))
                .code;
            (code, host.read("/run/scratch/config.json"))
        };
        let (_, new) = attempt("-o trace");
        let injections = injections(
            &host.read("/run/scratch/trace"),
            "write fchown fchmod fdatasync rename renameat renameat2",
        );
        assert!(new != old && injections.len() >= 8, "{injections:?}");
        for injection in injections {
            let (code, content) = attempt(&injection);
            assert_eq!(
                content,
                if code == Some(0) { &*new } else { &*old },
                "{command}: {injection}"
            );
        }
    }
}
