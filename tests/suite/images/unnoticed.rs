//! A container with requirements starts as one without does.

use serde_json::json;

use super::{host, image, through_wrapper};
use crate::support::{Bundle, Host, Ran};

/// Runs the container with and without requirements, and returns what both come to.
fn same_either_way(host: &Host, recipe: &str, change: impl Fn(Bundle) -> Bundle) -> Ran {
    let [with, without] = ["RDMA_REQUIRE=device,library", "A=b"].map(|variable| {
        let mut ran = through_wrapper(&change(image(
            host,
            recipe,
            &["RDMA_VISIBLE_DEVICES=mlx5_0", variable],
        )));
        // runc's errors start with the time.
        ran.stderr = ran.stderr.rsplit("level=").next().unwrap().to_owned();
        ran
    });
    assert_eq!(
        (with.code, &with.stdout, &with.stderr),
        (without.code, &without.stdout, &without.stderr)
    );
    with
}

#[test]
#[ignore = "needs root, runc and micromamba"]
fn a_program_that_is_missing_or_for_another_machine_fails_in_the_runtime() {
    let host = host();
    let recipe = "debian; ln -s /busybox usr/bin/sh; printf '\\177ELF\\necho ran as a script' >foreign; chmod +x foreign";
    for (program, error) in [
        ("nope", "executable file not found"),
        ("/foreign", "exec format error"),
    ] {
        let ran = same_either_way(&host, recipe, |it| {
            it.with("process/args", json!([program]))
        });
        assert!(
            ran.stderr.contains(error) && ran.stdout.is_empty(),
            "{ran:?}"
        );
    }
}

#[test]
#[ignore = "needs root, runc, micromamba and setcap"]
fn under_no_new_privileges_a_program_keeps_its_files_capability() {
    let ran = same_either_way(
        &host(),
        "debian; setcap cap_ipc_lock+ep busybox",
        |bundle| {
            bundle
                .with_capability("CAP_IPC_LOCK")
                .with("process/user", json!({ "uid": 1000, "gid": 1000 }))
                .with("process/noNewPrivileges", json!(true))
                .with(
                    "process/args",
                    json!(["/busybox", "grep", "CapEff", "/proc/self/status"]),
                )
        },
    );
    ran.prints("CapEff:\t0000000000004000");
}

#[test]
#[ignore = "needs root, runc and micromamba"]
fn for_crun_a_working_directory_that_the_user_may_not_enter_puts_the_step_before_the_command() {
    let host = host();
    host.sh("install -d -m 700 closed closed/open").succeeds();
    let recipe = "debian; install -d -m 700 root; install -d -m 700 -o 1000 own; install -d -m 750 -g 7 team; \
        ln -s /root link; printf '\\177ELF\\necho ran as a script' >foreign; chmod +x foreign";
    let start = |workdir: &str| {
        let volume = json!({ "destination": "/volume", "source": "/run/scratch/closed", "options": ["bind"] });
        let bundle = image(
            &host,
            recipe,
            &["RDMA_VISIBLE_DEVICES=mlx5_0", "RDMA_REQUIRE=library"],
        );
        let rootfs = format!("{}/rootfs", bundle.directory);
        bundle
            .with("root/path", json!(rootfs))
            .with(
                "process/user",
                json!({ "uid": 1000, "gid": 1000, "additionalGids": [7] }),
            )
            .with("process/cwd", json!(workdir))
            .with("process/args", json!(["/foreign"]))
            .plus("mounts", volume)
            .edited()
    };
    for (workdir, is_closed) in [
        ("/root", true),
        ("/root/new", true),
        ("/link", true),
        ("/volume", true),
        ("/dev", true),
        ("/own", false),
        ("/team", false),
        ("/new", false),
    ] {
        let config = start(workdir).config;
        assert_eq!(
            config["hooks"]["startContainer"].is_null(),
            is_closed,
            "{workdir}"
        );
        assert_eq!(
            config["process"]["args"][1] == "step",
            is_closed,
            "{workdir}"
        );
    }
    let as_bare_root = start("/own")
        .with("process/user", json!({ "uid": 0, "gid": 0 }))
        .edited();
    assert_eq!(as_bare_root.config["process"]["args"][1], "step");
    let ran = start("/root").runc();
    assert!(
        ran.code == Some(126) && ran.stderr.contains("Exec format error"),
        "{ran:?}"
    );
}

#[test]
#[ignore = "needs root, runc and micromamba"]
fn a_limit_or_filter_that_a_start_hook_would_not_survive_stops_no_container() {
    let host = host();
    let start = |path, value| {
        image(
            &host,
            "debian",
            &["RDMA_VISIBLE_DEVICES=mlx5_0", "RDMA_REQUIRE=active"],
        )
        .with(path, value)
    };
    through_wrapper(&start("linux/resources/pids", json!({ "limit": 1 })))
        .quietly()
        .prints("started");
    let killing = start(
        "linux/seccomp",
        json!({ "defaultAction": "SCMP_ACT_KILL_PROCESS" }),
    )
    .edited();
    assert_eq!(killing.config["process"]["args"][1], "step");
}

#[test]
#[ignore = "needs root, runc and micromamba"]
fn a_warning_stays_whole_in_a_file_that_the_job_writes_to_as_well() {
    let host = host();
    let variables = [
        "RDMA_VISIBLE_DEVICES=mlx5_0",
        "RDMA_REQUIRE=device,active,gid",
        "NCCL_IB_DISABLE=1",
    ];
    let bundle = image(&host, "debian", &variables);
    bundle.save();
    let (runtime, id) = ("rdma-hook-runtime --root /run/scratch/runc", &bundle.id);
    host.sh(&format!(
        "{runtime} run --detach --bundle {} {id} >out 2>&1
        timeout 30 sh -c 'until grep -q started out; do sleep 0.01; done'; {runtime} delete --force {id}",
        bundle.directory
    ))
    .succeeds();
    let output = host.read("/run/scratch/out");
    assert!(
        output.starts_with("rdma-hook: warning: ") && output.ends_with("unset it\nstarted\n"),
        "{output}"
    );
}
