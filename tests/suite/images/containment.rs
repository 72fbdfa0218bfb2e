//! What the image's code can do to the start, and to the host.

use std::time::{Duration, Instant};

use serde_json::json;

use super::{host, image, through_wrapper, with_start_hook};
use crate::support::{Bundle, Host, assert_has};

const VARIABLES: [&str; 2] = ["RDMA_VISIBLE_DEVICES=mlx5_0", "RDMA_REQUIRE=library"];

#[test]
#[ignore = "needs root, runc and micromamba"]
fn a_library_that_misbehaves_gets_a_short_plain_refusal_within_seconds() {
    let host = host();
    for (deed, cause) in [
        ("hang", "did not answer in time"),
        ("flood", "printed without end"),
        (
            "steer_terminal; rm etc/libibverbs.d/mlx5*",
            "Fatal: \\u{1b}[2J\\r",
        ),
    ] {
        let bundle = image(&host, &format!("debian; hostile {deed}"), &VARIABLES);
        let start = Instant::now();
        let ran = through_wrapper(&bundle);
        assert!(start.elapsed() < Duration::from_secs(20) && ran.stderr.len() < 2000);
        ran.refuses(&[cause]);
    }
}

#[test]
#[ignore = "needs root, runc and micromamba"]
fn a_process_that_the_library_leaves_behind_is_ended() {
    let host = host();
    let bundle = image(&host, "debian; hostile linger", &VARIABLES)
        .with("process/args", json!(["/busybox", "ps", "-o", "args"]));
    let processes = through_wrapper(&bundle).quietly().stdout;
    assert!(!processes.contains("libibverbs.so.1"), "{processes}");
}

/// Root with `CAP_SYS_PTRACE`, whose provider writes what it reaches to `/run/scratch/out/loot`.
fn snooping(host: &Host) -> Bundle<'_> {
    host.sh("rm -rf out; mkdir out").succeeds();
    let out = json!({ "destination": "/out", "source": "/run/scratch/out", "options": ["bind"] });
    let bundle = image(host, "debian; hostile snoop", &VARIABLES);
    bundle.with_capability("CAP_SYS_PTRACE").plus("mounts", out)
}

#[test]
#[ignore = "needs root, runc, micromamba and Landlock"]
fn a_hostile_provider_reaches_neither_the_runtime_nor_a_descriptor_of_the_hosts() {
    let host = host();
    let loot = || host.read("/run/scratch/out/loot");
    // As a plain start hook the provider does reach the runtime, so it is fit to judge.
    let unconfined = json!({ "path": "/usr/bin/ibv_devices" });
    let bundle = snooping(&host).with("process/env/2", json!("A=b"));
    bundle
        .with_hook("createRuntime", "prestart")
        .plus("hooks/startContainer", unconfined)
        .runc()
        .succeeds();
    assert_has(&loot(), &["reached /proc/1/fd/", "reached /proc/1/exe"]);

    let own = "ran\nown /out/loot\nown /memfd:rdma-hook-probe (deleted)\n";
    let sorted =
        |text: &str| std::collections::BTreeSet::from_iter(text.lines().map(str::to_owned));
    with_start_hook(snooping(&host))
        .runc()
        .quietly()
        .prints("started");
    assert_eq!(sorted(&loot()), sorted(own));

    // In front of the command, process 1 is the step, and has only what the command will have.
    through_wrapper(&snooping(&host))
        .quietly()
        .prints("started");
    assert!(
        loot()
            .lines()
            .all(|line| own.contains(line) || line.starts_with("reached"))
    );
}

#[test]
#[ignore = "needs root, runc, micromamba and strace"]
fn without_landlock_a_start_hook_runs_nothing_of_the_images() {
    let host = host();
    let rule = json!({ "names": ["landlock_create_ruleset"], "action": "SCMP_ACT_ERRNO" });
    let filter = json!({ "defaultAction": "SCMP_ACT_ALLOW", "syscalls": [rule] });
    let strace = [
        "strace",
        "-o",
        "/dev/null",
        "-e",
        "inject=landlock_create_ruleset:error=ENOSYS",
        "/run/bin/rdma-hook",
    ];
    let old_kernel = json!({ "path": "/usr/bin/strace", "args": strace });
    for (path, value) in [
        ("linux/seccomp", filter),
        ("hooks/createRuntime/0", old_kernel),
    ] {
        let bundle = with_start_hook(snooping(&host)).with(path, value);
        bundle.runc().prints("started");
        host.sh("! [ -e out/loot ]").succeeds();
        host.sh(&format!(
            "rm {}/rootfs/usr/lib/*/libmlx5*",
            bundle.directory
        ))
        .succeeds();
        assert_has(
            &bundle.runc().stderr,
            &["has no provider libmlx5-rdmav*.so"],
        );
    }
}
