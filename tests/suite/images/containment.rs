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

    through_wrapper(&snooping(&host))
        .quietly()
        .prints("started");
    assert_eq!(sorted(&loot()), sorted(own));
}

fn without_landlock(bundle: Bundle) -> Bundle {
    let rule = json!({ "names": ["landlock_create_ruleset"], "action": "SCMP_ACT_ERRNO" });
    bundle.with(
        "linux/seccomp",
        json!({ "defaultAction": "SCMP_ACT_ALLOW", "syscalls": [rule] }),
    )
}

#[test]
#[ignore = "needs root, runc and micromamba"]
fn without_landlock_it_runs_where_giving_up_capabilities_keeps_it_from_the_runtime() {
    let host = host();
    let user = json!({ "uid": 1000, "gid": 1000 });
    for as_user in [false, true] {
        let mut bundle = without_landlock(snooping(&host));
        if as_user {
            host.sh("chmod 777 out").succeeds();
            bundle = bundle
                .with("process/user", user.clone())
                .with("process/capabilities", json!({}));
        }
        through_wrapper(&bundle).quietly().prints("started");
        let loot = host.read("/run/scratch/out/loot");
        assert!(
            loot.starts_with("ran\n") && !loot.contains("reached"),
            "{loot}"
        );
    }
}

#[test]
#[ignore = "needs root, runc and micromamba"]
fn where_it_would_reach_the_runtime_nothing_of_the_images_runs_and_the_job_is_told() {
    let host = host();
    let bundle = without_landlock(snooping(&host)).with("process/capabilities", json!({}));
    through_wrapper(&bundle)
        .warns(&["\"library\" is not judged", "could reach the runtime"])
        .prints("started");
    host.sh("! [ -e out/loot ]").succeeds();
    host.sh(&format!(
        "rm {}/rootfs/usr/lib/*/libmlx5*",
        bundle.directory
    ))
    .succeeds();
    through_wrapper(&bundle).refuses(&["has no provider libmlx5-rdmav*.so"]);
}

#[test]
#[ignore = "needs root, runc and micromamba"]
fn a_probe_that_hangs_ends_with_its_start() {
    let host = host();
    // Without a pid namespace, nothing else would end it.
    let bundle = image(&host, "debian; hostile hang", &VARIABLES)
        .with("linux/namespaces", json!([{ "type": "mount" }]));
    bundle.save();
    let (runtime, id) = ("rdma-hook-runtime --root /run/scratch/runc", &bundle.id);
    let script = format!(
        "{runtime} create --bundle {} --pid-file pid {id} >/dev/null 2>&1; {runtime} start {id} >/dev/null 2>&1 &
        child_of() {{ cat /proc/$1/task/*/children | tr -d ' '; }}
        until step=$(child_of $(cat pid)) && [ -n \"$step\" ] && probe=$(child_of $step) && [ -n \"$probe\" ]; do sleep 0.01; done
        kill -KILL $(cat pid)
        timeout 4 sh -c \"while grep -qs '^State:.[^Z]' /proc/$probe/status; do sleep 0.01; done\" && echo ended
        {runtime} delete --force {id}",
        bundle.directory
    );
    host.sh(&script).prints("ended");
}
