//! How each route arranges for the last step. `images` runs it under runc, and `real_enroot` under enroot.

use serde_json::json;

use crate::support::{Bundle, Host, STEP, assert_has};

const WITH_RC: &str = r#"FURNISH_IMAGE='echo "echo rc \$0; exec \"\$@\"" >etc/rc'"#;
const SETTINGS: &str = "RDMA_REQUIRE=settings RDMA_VISIBLE_DEVICES=0";

#[test]
fn precreate_adds_it_as_a_start_hook_once_and_only_for_requirements() {
    let host = Host::named("dgx-h100");
    let mut bundle = Bundle::new(&host, &["RDMA_REQUIRE=active"])
        .edited()
        .edited();
    assert_eq!(
        bundle.config["hooks"]["startContainer"],
        json!([{ "path": STEP, "args": ["rdma-hook", "step", "--start-hook"] }])
    );
    assert_eq!(bundle.config["process"]["args"], json!(["/view"]));
    bundle.config["process"]["env"][1] = json!("RDMA_VISIBLE_DEVICES=all");
    let bundle = bundle.edited();
    assert_eq!(bundle.config["hooks"]["startContainer"], json!([]));
    let stage = bundle.stage();
    stage.run_hooks().succeeds();
    assert!(!stage.mounts().contains(".rdma-hook"));
}

#[test]
fn the_program_is_a_read_only_copy_that_can_also_check() {
    let host = Host::named("dgx-h100");
    let stage = Bundle::new(&host, &["RDMA_REQUIRE=library"])
        .edited()
        .stage();
    stage.run_hooks().quietly().succeeds();
    assert_has(
        &stage.mounts(),
        &["ROOTFS/dev/infiniband/.rdma-hook ro,nodev,"],
    );
    let checked = host.sh(&stage.inside(&format!("{STEP} check active"))).ok();
    assert_has(&checked.stdout, &["mlx5_11", "ok: active"]);
}

#[test]
fn under_enroot_it_runs_before_the_images_own_rc_however_often_the_hook_is_installed() {
    let host = Host::named("dgx-h100");
    host.set_policy("log_file = '/run/scratch/log'");
    for directories in [
        "/etc/enroot/hooks.d",
        "'/etc/enroot/hooks.d /etc/enroot/hooks.d'",
    ] {
        host.write("/run/scratch/log", "");
        let start = format!("HOOKS_DIRS={directories} {WITH_RC} {SETTINGS} enroot-start");
        host.sh(&format!("{start} --mount /dev echo 'a  b'"))
            .quietly()
            .prints("rc /etc/rc\na  b");
        let ran = host.sh(&format!("{start} --env NCCL_IB_DISABLE=1 true"));
        assert_eq!(ran.stdout, "");
        ran.refuses(&["RDMA_REQUIRE asks for \"settings\""]);
        assert_eq!(host.read("/run/scratch/log").lines().count(), 1);
    }
}

#[test]
fn under_enroot_the_job_finds_the_same_rc_and_descriptors_as_without_it() {
    let host = Host::named("dgx-h100");
    let look = |variables| {
        let script = "cat /etc/rc; echo : >>/etc/rc; ls /proc/$$/fd; exit 7";
        let ran = host.sh(&format!(
            "{WITH_RC} {variables} enroot-start sh -c '{script}'"
        ));
        (ran.code, ran.stdout, ran.stderr)
    };
    assert_eq!(look(SETTINGS), look("RDMA_VISIBLE_DEVICES=0"));
    assert_eq!(look(SETTINGS).0, Some(7));
}

#[test]
fn under_enroot_no_mount_or_config_turns_it_off() {
    let host = Host::named("dgx-h100");
    host.write("/run/scratch/nccl.conf", "NCCL_IB_DISABLE=1");
    host.write("/run/scratch/rc", "exec \"$@\"");
    host.write("/run/scratch/more", "");
    host.write(
        "/run/scratch/conf",
        "source /run/scratch/more\nmounts() {\n echo . /mnt\n}",
    );
    for flags in [
        "--mount .:/mnt",
        "--mount .:/mnt --mount rc:/etc/rc",
        "--mount /etc:/etc --mount /run/scratch:/mnt",
        "--conf conf",
    ] {
        // Only the step can see this file.
        let start =
            format!("{SETTINGS} enroot-start --env NCCL_CONF_FILE=/mnt/nccl.conf {flags} true");
        host.sh(&start)
            .refuses(&["NCCL_IB_DISABLE", "/mnt/nccl.conf"]);
    }
}

#[test]
fn the_jobs_variables_count_under_pyxis_and_not_under_plain_enroot() {
    let host = Host::named("dgx-h100");
    let start = format!("NCCL_IB_DISABLE=1 {SETTINGS} {WITH_RC} enroot-start");
    host.sh(&format!("{start} true")).quietly().succeeds();
    host.sh(&format!("PYXIS_VERSION=0.24 {start} true"))
        .refuses(&["NCCL_IB_DISABLE"]);
    host.sh(&format!(
        "PYXIS_VERSION=0.24 {start} --env NCCL_IB_DISABLE=0 true"
    ))
    .succeeds();
}

#[test]
fn with_another_rc_the_hook_judges_what_it_can_and_names_the_rest() {
    let host = Host::named("dgx-h100");
    host.write("/run/scratch/rc", "echo own rc");
    host.write("/run/scratch/conf", "  rc () { echo own rc; }");
    for flag in ["--rc rc", "--conf conf"] {
        let start = format!("{WITH_RC} enroot-start {flag}");
        host.sh(&format!("RDMA_REQUIRE=active {start}"))
            .quietly()
            .prints("own rc");
        host.sh(&format!("{SETTINGS} {start} --env NCCL_IB_DISABLE=1"))
            .refuses(&["NCCL_IB_DISABLE"]);
        host.sh(&format!("RDMA_REQUIRE=traffic {start}"))
            .warns(&[
                "\"traffic\" is not judged",
                &format!("{STEP} check traffic"),
            ])
            .prints("own rc");
    }
}

#[test]
fn no_file_that_a_users_mount_may_replace_refuses_a_job_from_outside() {
    let host = Host::named("dgx-h100");
    host.write("/run/scratch/good", "");
    host.write("/run/scratch/rc", "echo started");
    host.sh(&format!(
        "FURNISH_IMAGE='echo NCCL_IB_DISABLE=1 >etc/nccl.conf' {SETTINGS} enroot-start --rc rc --mount good:/etc/nccl.conf"
    ))
    .warns(&["\"settings\" is not judged", "--rc"])
    .prints("started");
}

#[test]
fn an_rc_that_the_hook_could_not_foresee_is_reported_afterwards() {
    let host = Host::named("dgx-h100");
    host.write("/run/scratch/more", "rc() { echo own rc; }");
    host.write("/run/scratch/conf", ". /run/scratch/more");
    host.sh(&format!("{SETTINGS} enroot-start --conf conf"))
        .warns(&["\"settings\" is not judged", "rc()"])
        .prints("own rc");
}

#[test]
fn a_script_that_an_earlier_hook_has_left_runs_after_it() {
    let host = Host::named("dgx-h100");
    host.write(
        "/etc/enroot/hooks.d/10-rc.sh",
        "#!/bin/sh\necho 'echo earlier' >$ENROOT_RUNTIME_PATH/rc",
    );
    let start = format!("chmod +x /etc/enroot/hooks.d/10-rc.sh; {SETTINGS} enroot-start");
    host.sh(&start).quietly().prints("earlier");
    host.sh(&format!("{start} --env NCCL_IB_DISABLE=1"))
        .refuses(&["NCCL_IB_DISABLE"]);
}

#[test]
fn a_dry_run_stops_no_job_whatever_it_mounts_or_limits() {
    let host = Host::named("dgx-h100");
    host.set_policy("default = '0'\nrequire = ['device', 'traffic']\nenforce = 'never'\nlog_file = '/run/scratch/log'");
    host.sh("mkdir empty; truncate -s 1M log").succeeds();
    for (start, warning) in [
        (
            "enroot-start --mount /dev/infiniband:/dev/infiniband:none:bind",
            "was given, but in the container",
        ),
        (
            "enroot-start --mount empty:/dev/infiniband",
            "the check cannot run",
        ),
        ("enroot-start --mount empty:/sys", "mount a sysfs there"),
        ("ulimit -f 200; enroot-start", "raise `ulimit -f`"),
    ] {
        let ran = host.sh(&format!("{start} echo started"));
        assert_has(&ran.stderr, &["rdma-hook: warning: ", warning]);
        ran.prints("started");
    }
}

#[test]
fn under_a_file_size_limit_a_start_hook_still_finds_a_program() {
    let host = Host::named("gb300-roce");
    for (selection, code) in [
        ("RDMA_VISIBLE_DEVICES=mlx5_8", 0),
        ("RDMA_VISIBLE_DEVICES=mlx5_17", 1),
    ] {
        let stage = Bundle::new(&host, &["RDMA_REQUIRE=active", selection])
            .plus("hooks/startContainer", json!({ "path": STEP }))
            .stage();
        assert_eq!(
            stage.feed("ulimit -f 200; rdma-hook prestart").code,
            Some(code)
        );
        if code == 0 {
            host.sh(&stage.inside(STEP)).quietly().succeeds();
        }
    }
}

#[test]
fn a_start_hook_finds_a_program_even_if_the_nodes_that_were_announced_never_came() {
    for name in ["dgx-h100", "no-rdma"] {
        let host = Host::named(name);
        host.set_policy("default = 'all'\nrequire = ['ready']");
        let stage = Bundle::new(&host, &["NVIDIA_MOFED=enabled"])
            .in_kubernetes()
            .plus("hooks/startContainer", json!({ "path": STEP }))
            .stage();
        stage
            .feed("rdma-hook prestart --no-grant")
            .quietly()
            .succeeds();
        host.sh(&stage.inside(STEP)).quietly().succeeds();
    }
}

#[test]
fn as_a_start_hook_each_program_reads_all_that_the_runtime_writes() {
    // A pipe cannot hold this much, so `head` fails unless the hook reads to the end.
    let long_state = "{ head -c 1000000 /dev/zero || echo broken pipe >&2; }";
    let host = Host::named("dgx-h100");
    for variable in ["RDMA_VISIBLE_DEVICES=0", "RDMA_REQUIRE=active"] {
        let stage = Bundle::new(&host, &[variable])
            .plus("hooks/startContainer", json!({ "path": STEP }))
            .stage();
        stage.prestart().succeeds();
        let step = stage.inside(&format!("{STEP} step --start-hook"));
        host.sh(&format!("{long_state} | {step}"))
            .quietly()
            .succeeds();
    }
}

#[test]
fn under_enroot_check_is_on_the_path_of_each_container_that_is_served() {
    let host = Host::named("dgx-h100");
    let start = |variables: &str, command: &str| {
        host.sh(&format!(
            "{variables} enroot-start --env PATH=/opt/bin:/usr/sbin:/usr/bin {command}"
        ))
    };
    for variables in [
        "RDMA_VISIBLE_DEVICES=0",
        "MELLANOX_VISIBLE_DEVICES=all",
        "RDMA_REQUIRE=active",
    ] {
        assert_has(
            &start(variables, "rdma-hook check active").quietly().stdout,
            &["ok: active"],
        );
    }
    assert_has(
        &start("RDMA_VISIBLE_DEVICES=none", "rdma-hook check").stdout,
        &["FAILED device: "],
    );
    start("RDMA_VISIBLE_DEVICES=0", "printenv PATH")
        .prints("/opt/bin:/usr/sbin:/usr/bin:/dev/infiniband/.rdma-hook");
    start("", "printenv PATH").prints("/opt/bin:/usr/sbin:/usr/bin");
}

#[test]
fn a_jobs_wish_for_backtraces_does_not_crash_the_containers_copy() {
    let host = Host::named("sriov-node");
    let start = "RDMA_VISIBLE_DEVICES=0 enroot-start env RUST_BACKTRACE=1 rdma-hook check";
    host.sh(&format!("{start} device --peers --size=1 -- echo started"))
        .prints("started");
    let failed = host.sh(&format!("{start} --devices nosuch"));
    assert_eq!(failed.code, Some(1));
    assert_has(&failed.stdout, &["no device matches"]);
}
