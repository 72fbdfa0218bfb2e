//! What a refusal says: where, whose fault, and a remedy that works on this route.

use serde_json::json;

use crate::support::{Bundle, Host, Ran, assert_has, host_name};

#[test]
fn it_starts_with_the_host_and_whose_fault_it_is() {
    let host = Host::named("gb300-roce");
    host.set_policy("allow = '^rdma_rail1'");
    host.sh("umount /dev/infiniband/uverbs0; rm /dev/infiniband/uverbs0")
        .succeeds();
    for (start, culprit) in [
        (
            "RDMA_VISIBLE_DEVICES=mlx5_17 RDMA_REQUIRE=active enroot-start",
            "node",
        ),
        (
            "RDMA_VISIBLE_DEVICES=rdma_rail0 RDMA_REQUIRE=device enroot-start",
            "node",
        ),
        (
            "RDMA_VISIBLE_DEVICES=mlx5_8,rdma_rail0 RDMA_MIN_DEVICES=2 enroot-start",
            "node",
        ),
        (
            "RDMA_VISIBLE_DEVICES=mlx5_8 RDMA_MIN_DEVICES=2 enroot-start",
            "job",
        ),
        (
            "RDMA_VISIBLE_DEVICES=mlx5_8 RDMA_REQUIRE=settings enroot-start --env UCX_TLS=tcp",
            "job",
        ),
        (
            "RDMA_VISIBLE_DEVICES=none RDMA_REQUIRE=device enroot-start",
            "job",
        ),
        ("RDMA_VISIBLE_DEVICES=rdma_rail1 enroot-start", "job"),
        ("RDMA_VISIBLE_DEVICES=lnk=ib enroot-start", "job"),
        ("RDMA_REQUIRE=redy enroot-start", "job"),
    ] {
        let expected = format!("error: {}: the {culprit} is at fault: ", host_name());
        host.sh(&format!("{start} true")).refuses(&[&expected]);
    }
}

#[test]
fn finish_knows_whose_fault_precreate_has_found() {
    let host = Host::named("dgx-h100");
    host.set_policy("default = 'link=ib+min-rate=800'\nrequire = ['device']\nenforce = 'never'");
    for (variable, culprit) in [
        ("A=b", "the node is"),
        ("RDMA_VISIBLE_DEVICES=driver=efa", "the job is"),
    ] {
        let ran = Bundle::new(&host, &[variable]).edited().stage().run_hooks();
        ran.warns(&["would have refused", culprit, "no RDMA device"])
            .succeeds();
    }
}

#[test]
fn its_waiver_starts_the_job_at_the_first_try_and_keeps_the_jobs_own_words() {
    let host = Host::named("gb300-roce");
    host.set_policy("default = 'mlx5_17'\nrequire = ['ready', 'settings']");
    let start = |words: &str| {
        host.sh(&format!(
            "ulimit -l 64; RDMA_REQUIRE='{words}' enroot-start --env UCX_TLS=tcp --mount empty:/etc/libibverbs.d echo started"
        ))
    };
    host.sh("mkdir empty").succeeds();
    for (words, kept) in [
        ("", ""),
        ("^active", "^active"),
        ("^library", "^library"),
        ("device,memlock,^gid", "device,"),
    ] {
        let refusal = start(words).stderr;
        let (_, waiver) = refusal
            .trim_end()
            .split_once("To start anyway, set RDMA_REQUIRE=")
            .unwrap();
        assert_has(waiver, &[kept]);
        start(waiver).prints("started");
    }
}

#[test]
fn a_low_memlock_limit_gets_the_one_remedy_of_its_route() {
    let remedies = [
        "--ulimit",
        "rdma-hook's policy",
        "limits.conf",
        "LimitMEMLOCK",
    ];
    let has_only = |ran: Ran, remedy: &str| {
        let found = remedies.iter().filter(|it| ran.stderr.contains(*it));
        assert_eq!(Vec::from_iter(found), [&remedy], "{ran:?}");
        ran.refuses(&["this job can lock only 64 KiB"]);
    };
    let host = Host::named("dgx-h100");
    let limit = json!([{ "type": "RLIMIT_MEMLOCK", "soft": 65536, "hard": 65536 }]);
    let bundle =
        || Bundle::new(&host, &["RDMA_REQUIRE=memlock"]).with("process/rlimits", limit.clone());
    has_only(bundle().stage().prestart(), remedies[0]);
    has_only(
        bundle()
            .in_kubernetes()
            .passing("uverbs0")
            .stage()
            .prestart(),
        remedies[1],
    );
    has_only(
        host.enroot("ulimit -l 64; RDMA_REQUIRE=memlock"),
        remedies[2],
    );
    has_only(
        host.enroot("ulimit -l 64; SLURM_JOB_ID=7 RDMA_REQUIRE=memlock"),
        remedies[3],
    );
}
