//! Whom the policy's `require` stops: `enforce`, and a job's waivers.

use crate::support::{Bundle, Host, Ran, assert_has};

const WITH_VERBS: &str = "mkdir -p usr/lib64; touch usr/lib64/libibverbs.so.1";
const PLAIN: &str = "true";

/// Its default is a device whose port is down.
fn host_with(keys: &str) -> Host {
    let host = Host::named("gb300-roce");
    host.set_policy(&format!(
        "default = 'mlx5_17'\nrequire = ['active']\n{keys}"
    ));
    host
}

fn start(host: &Host, variables: &[&str], image: &str) -> Ran {
    let mounts = "mount -t tmpfs tmpfs dev; mount --rbind /sys sys";
    let stage = Bundle::new(host, variables).stage_after(&format!("{mounts}; {image}"));
    stage.prestart()
}

#[test]
fn by_default_every_container_is_stopped_and_told_the_way_out() {
    for keys in ["", "enforce = 'always'"] {
        start(&host_with(keys), &[], PLAIN).refuses(&["no active port", "RDMA_REQUIRE=^active"]);
    }
}

#[test]
fn verbs_stops_only_a_container_that_has_a_libibverbs() {
    let host = host_with("enforce = 'verbs'");
    start(&host, &[], PLAIN).quietly().succeeds();
    start(&host, &[], WITH_VERBS).refuses(&["no active port"]);
    // The image is not in sight yet.
    Bundle::new(&host, &[]).precreate().quietly().succeeds();
}

#[test]
fn never_stops_none_and_logs_what_the_others_would() {
    let host = host_with("enforce = 'never'\nlog_file = '/run/scratch/log'");
    start(&host, &[], WITH_VERBS)
        .warns(&["\"verbs\" or \"always\" would have refused"])
        .succeeds();
    start(&host, &[], PLAIN)
        .warns(&["though not \"verbs\"", "no active port"])
        .succeeds();
    host.write("/run/scratch/log", "");
    host.enroot("").succeeds();
    assert_has(
        &host.read("/run/scratch/log"),
        &["would have refused", "(mlx5_17)"],
    );
}

#[test]
fn multi_node_is_verbs_but_only_warns_a_slurm_step_on_one_node() {
    let host = host_with("enforce = 'multi-node'");
    for on_one in [
        &["SLURM_STEP_NUM_NODES=1", "SLURM_JOB_NUM_NODES=4"][..],
        &["SLURM_JOB_NUM_NODES=1"],
    ] {
        start(&host, on_one, WITH_VERBS)
            .warns(&[
                "on more than one node",
                "would have refused",
                "no active port",
            ])
            .succeeds();
        start(&host, on_one, PLAIN).quietly().succeeds();
    }
    for other in [
        &["SLURM_STEP_NUM_NODES=2"][..],
        &["SLURM_JOB_NUM_NODES=10"],
        &[],
    ] {
        start(&host, other, WITH_VERBS).refuses(&["no active port"]);
        start(&host, other, PLAIN).quietly().succeeds();
    }
    start(
        &host,
        &["SLURM_STEP_NUM_NODES=1", "RDMA_REQUIRE=active"],
        PLAIN,
    )
    .refuses(&["RDMA_REQUIRE"]);
}

#[test]
fn a_jobs_own_words_are_always_enforced() {
    for keys in ["enforce = 'never'", "enforce = 'verbs'"] {
        start(&host_with(keys), &["RDMA_REQUIRE=active"], PLAIN)
            .refuses(&["RDMA_REQUIRE asks for \"active\""]);
    }
}

#[test]
fn a_job_can_waive_a_word_and_never_allow() {
    let host = host_with("allow = 'mlx5_17'");
    for waiver in ["^active", "^ready", "device, ^Active", "'^gid,^active'"] {
        let variable = format!("RDMA_REQUIRE={waiver}");
        start(&host, &[&variable], WITH_VERBS).quietly().succeeds();
    }
    start(&host, &["RDMA_REQUIRE=^library"], WITH_VERBS).refuses(&["no active port"]);
    start(
        &host,
        &["RDMA_REQUIRE=^ready", "RDMA_VISIBLE_DEVICES=0"],
        PLAIN,
    )
    .refuses(&["\"allow\""]);
    for (value, cause) in [
        ("^gid,active", "write ^active"),
        ("!active", "only ^"),
        ("^allow", "unknown word"),
    ] {
        start(&host, &[&format!("RDMA_REQUIRE={value}")], PLAIN).refuses(&[cause]);
    }
}

#[test]
fn a_waiver_alone_is_no_request() {
    let host = Host::named("dgx-h100");
    let bundle = Bundle::new(&host, &["RDMA_REQUIRE=^ready"]);
    assert_eq!(bundle.precreate().quietly().json(), bundle.config);
}

#[test]
fn a_word_that_cannot_be_judged_is_enforced_like_one_that_fails() {
    let host = Host::named("dgx-h100");
    let huge = "mkdir -p etc; truncate -s 5M etc/nccl.conf";
    host.set_policy("default = 'all'\nrequire = ['settings']");
    start(&host, &[], huge).refuses(&["nccl.conf", "RDMA_REQUIRE=^settings"]);
    host.set_policy("default = 'all'\nrequire = ['settings']\nenforce = 'never'");
    start(&host, &[], huge)
        .warns(&["nccl.conf", "would have refused"])
        .succeeds();
    host.set_policy("default = 'all'\nrequire = ['device', 'active', 'gid']");
    start(&host, &[], huge).warns(&["nccl.conf"]).succeeds();
}
