//! The policy's `memlock`, where the engine can set no more than its own hard limit. The guest has
//! a root that can.

use serde_json::{Value, json};

use crate::support::{Bundle, Host, Ran, run};

const KIB: u64 = 1024;

fn precreate(bundle: &Bundle) -> Ran {
    let script = "ulimit -S -l 16; ulimit -H -l 64; rdma-hook precreate";
    run(&mut bundle.host.shell(script), bundle.config.to_string())
}

fn limit(soft: u64, hard: u64) -> Value {
    json!([{ "type": "RLIMIT_MEMLOCK", "soft": soft, "hard": hard }])
}

#[test]
fn it_is_raised_never_lowered_and_left_where_the_engine_could_not_raise_it() {
    let host = Host::named("sriov-node");
    for (value, selection, before, after) in [
        ("32KiB", "0", json!(null), limit(32 * KIB, 64 * KIB)),
        ("32 k", "0", limit(KIB, KIB), limit(32 * KIB, 32 * KIB)),
        ("32kB", "0", limit(KIB, 48 * KIB), limit(32_000, 48 * KIB)),
        (
            "32KiB",
            "0",
            limit(48 * KIB, 48 * KIB),
            limit(48 * KIB, 48 * KIB),
        ),
        ("8KiB", "0", json!(null), json!(null)),
        ("unlimited", "0", json!(null), json!(null)),
        ("keep", "0", json!(null), json!(null)),
        ("32KiB", "none", json!(null), json!(null)),
    ] {
        host.set_policy(&format!("memlock = '{value}'"));
        let mut bundle = Bundle::new(&host, &[&format!("RDMA_VISIBLE_DEVICES={selection}")])
            .with("process/rlimits", before.clone());
        bundle.config = precreate(&bundle).quietly().json();
        assert_eq!(
            bundle.config["process"]["rlimits"], after,
            "{value} {before}"
        );

        // A bundle that is run again without a request has its own limit back.
        bundle.config["process"]["env"][1] = json!("A=1");
        let restored = precreate(&bundle).json()["process"]["rlimits"].take();
        assert_eq!(restored[0], before[0], "{value}");
    }
}

#[test]
fn a_size_needs_its_unit_and_the_requirement_names_the_key() {
    let host = Host::named("sriov-node");
    let bundle =
        Bundle::new(&host, &["RDMA_REQUIRE=memlock"]).with("process/rlimits", limit(KIB, KIB));
    let pod = bundle.in_kubernetes().passing("uverbs0").stage();
    pod.prestart()
        .refuses(&["memlock = \"unlimited\" in rdma-hook's policy"]);
    let bundle = pod.bundle;
    for value in [
        "65536",
        "'65536'",
        "'lots'",
        "'64 GiBs'",
        "'99999999999TiB'",
        "true",
    ] {
        host.set_policy(&format!("memlock = {value}"));
        precreate(&bundle).refuses(&["line 1", "\"64GiB\""]);
    }
}

#[test]
fn prestart_raises_the_limit_that_a_container_inherits_and_never_lowers_it() {
    let host = Host::named("sriov-node");
    host.set_policy("memlock = '32KiB'");
    let asking = || Bundle::new(&host, &["RDMA_VISIBLE_DEVICES=0"]);
    for (inherited, expected) in [(16 * KIB, 32 * KIB), (48 * KIB, 48 * KIB)] {
        let stage = asking().stage();
        let prlimit = format!("prlimit --pid {}", stage.pid);
        host.sh(&format!("{prlimit} --memlock={inherited}:"))
            .succeeds();
        stage.prestart().quietly().succeeds();
        host.sh(&format!(
            "{prlimit} --memlock --raw --noheadings --output SOFT"
        ))
        .prints(&expected.to_string());
    }
    let stage = asking().with("process/rlimits", limit(KIB, KIB)).stage();
    stage
        .prestart()
        .warns(&["keeps its config's memlock limit of 1 KiB"])
        .succeeds();
}
