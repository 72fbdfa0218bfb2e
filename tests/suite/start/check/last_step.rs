//! How each route arranges for the last step. `images` runs it under runc.

use serde_json::json;

use crate::support::{Bundle, Host, assert_has};

const STEP: &str = "/dev/infiniband/.rdma-hook/rdma-hook";
const WITH_RC: &str = r#"FURNISH_IMAGE='echo "echo rc \$0; exec \"\$@\"" >etc/rc'"#;

#[test]
fn precreate_puts_it_before_the_command_once_and_only_for_requirements() {
    let host = Host::named("dgx-h100");
    let mut bundle = Bundle::new(&host, &["RDMA_REQUIRE=active"])
        .edited()
        .edited();
    assert_eq!(
        bundle.config["process"]["args"],
        json!([STEP, "step", "--", "/view"])
    );
    bundle.config["process"]["env"][1] = json!("RDMA_VISIBLE_DEVICES=all");
    let bundle = bundle.edited();
    assert_eq!(bundle.config["process"]["args"], json!(["/view"]));
    let stage = bundle.stage();
    stage.run_hooks().succeeds();
    assert!(!stage.mounts().contains(".rdma-hook"));
}

#[test]
fn the_program_is_a_read_only_copy() {
    let host = Host::named("dgx-h100");
    let stage = Bundle::new(&host, &["RDMA_REQUIRE=library"])
        .edited()
        .stage();
    stage.run_hooks().quietly().succeeds();
    assert_has(
        &stage.mounts(),
        &["ROOTFS/dev/infiniband/.rdma-hook ro,nodev"],
    );
    let copy = format!(
        "/proc/{}/root{}/rootfs{STEP}",
        stage.pid, stage.bundle.directory
    );
    host.sh(&format!(
        "cmp {copy} /run/bin/rdma-hook; ! [ {copy} -ef /run/bin/rdma-hook ]"
    ))
    .succeeds();
}

#[test]
fn under_enroot_it_runs_before_the_images_own_rc_however_often_the_hook_is_installed() {
    let host = Host::named("dgx-h100");
    for directories in [
        "/etc/enroot/hooks.d",
        "'/etc/enroot/hooks.d /etc/enroot/hooks.d'",
    ] {
        let start = format!(
            "HOOKS_DIRS={directories} {WITH_RC} RDMA_REQUIRE=settings RDMA_VISIBLE_DEVICES=0 enroot-start"
        );
        host.sh(&format!("{start} --mount /dev echo 'a  b'"))
            .quietly()
            .prints("rc /etc/rc\na  b");
        let ran = host.sh(&format!("{start} --env NCCL_IB_DISABLE=1 true"));
        assert_eq!(ran.stdout, "");
        ran.refuses(&["RDMA_REQUIRE asks for \"settings\""]);
    }
    host.sh(&format!(
        "{WITH_RC} RDMA_VISIBLE_DEVICES=0 enroot-start sh -c '! grep rdma-hook /etc/rc'"
    ))
    .succeeds();
}

#[test]
fn under_enroot_it_sees_the_users_mounts_and_reports_to_the_sites_log() {
    let host = Host::named("dgx-h100");
    host.set_policy("require = ['settings']\ndefault = '0'\nlog_file = '/run/scratch/log'");
    host.write("/run/scratch/nccl.conf", "NCCL_IB_DISABLE=1");
    host.sh(&format!(
        "SLURM_JOB_ID=7 {WITH_RC} enroot-start --env NCCL_CONF_FILE=/run/scratch/nccl.conf --mount /run/scratch true"
    ))
    .refuses(&["the policy's \"require\" asks for \"settings\""]);
    assert_has(
        &host.read("/run/scratch/log"),
        &["error: the policy's", "NCCL_IB_DISABLE", "[job \"7\""],
    );
}

#[test]
fn the_jobs_variables_count_under_pyxis_and_not_under_plain_enroot() {
    let host = Host::named("dgx-h100");
    let start = format!(
        "NCCL_IB_DISABLE=1 RDMA_REQUIRE=settings RDMA_VISIBLE_DEVICES=0 {WITH_RC} enroot-start"
    );
    host.sh(&format!("{start} true")).quietly().succeeds();
    host.sh(&format!("PYXIS_VERSION=0.24 {start} true"))
        .refuses(&["NCCL_IB_DISABLE"]);
    host.sh(&format!(
        "PYXIS_VERSION=0.24 {start} --env NCCL_IB_DISABLE=0 true"
    ))
    .succeeds();
}

#[test]
fn with_another_rc_the_hook_judges_from_outside() {
    let host = Host::named("dgx-h100");
    host.write("/run/scratch/rc", "echo own rc");
    let start = format!("RDMA_REQUIRE=settings RDMA_VISIBLE_DEVICES=0 {WITH_RC} enroot-start");
    host.sh(&format!("{start} --rc rc true"))
        .quietly()
        .prints("own rc");
    host.sh(&format!("{start} --env NCCL_IB_DISABLE=1 --rc rc true"))
        .refuses(&["NCCL_IB_DISABLE"]);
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
        host.sh(&format!(
            "/proc/{}/root{}/rootfs{STEP}",
            stage.pid, stage.bundle.directory
        ))
        .quietly()
        .succeeds();
    }
}

/// A pipe cannot hold this much, so `head` fails unless the hook reads to the end.
const LONG_STATE: &str = "{ head -c 1000000 /dev/zero || echo broken pipe >&2; }";

#[test]
fn the_idle_start_hook_reads_all_that_the_runtime_writes() {
    let host = Host::named("dgx-h100");
    let stage = Bundle::new(&host, &["RDMA_VISIBLE_DEVICES=0"])
        .plus("hooks/startContainer", json!({ "path": STEP }))
        .stage();
    stage.prestart().succeeds();
    host.sh(&format!(
        "{LONG_STATE} | /proc/{}/root{}/rootfs{STEP}",
        stage.pid, stage.bundle.directory
    ))
    .quietly()
    .succeeds();
}

#[test]
fn the_step_as_a_start_hook_reads_all_that_the_runtime_writes() {
    let start = format!("RDMA_REQUIRE=settings RDMA_VISIBLE_DEVICES=0 {WITH_RC} enroot-start");
    Host::named("dgx-h100")
        .sh(&format!(
            "{start} sh -c '{LONG_STATE} | {STEP} step --start-hook'"
        ))
        .quietly()
        .succeeds();
}
