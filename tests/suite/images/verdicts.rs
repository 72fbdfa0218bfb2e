//! `library`, held to the real `ibv_devices` in the same container.

use serde_json::json;

use super::{host, image, through_wrapper, with_start_hook};
use crate::support::assert_has;

const BOTH: &str = "RDMA_VISIBLE_DEVICES=mlx5_0,bnxt_re0";
const REQUIRE: &str = "RDMA_REQUIRE=library";
const CONDA_ON_PATH: &str = "PATH=$CACHE/rdma-core-65/bin:/usr/bin";
const STARTS: &str = "";

/// A recipe, a variable, and words of the refusal.
#[rustfmt::skip]
const IMAGES: [(&str, &str, &str); 33] = [
    ("debian", "A=b", STARTS),
    ("debian; without_rdma_core", "A=b", "has no libibverbs.so.1"),
    ("debian; rm $LIB/libdl.so.2", "A=b", STARTS),
    ("debian; rm -r etc/libibverbs.d", "A=b", "couldn't open config directory"),
    ("debian; rm etc/libibverbs.d/mlx5.driver", "A=b", "driver found for mlx5_0"),
    ("debian; cd etc/libibverbs.d; cat * >../all; rm *; mv ../all .", "A=b", STARTS),
    ("debian; rm -r etc/libibverbs.d", "RDMAV_DRIVERS=mlx5:bnxt_re", STARTS),
    ("debian; rm -r etc/libibverbs.d", "IBV_DRIVERS=mlx5", "(bnxt_re0)"),
    ("debian; rm -r $LIB/libibverbs", "A=b", "couldn't load driver"),
    ("debian; rm $LIB/libibverbs/lib{efa,rxe}*", "A=b", STARTS),
    ("debian; rm $LIB/libmlx5.so*", "A=b", "libmlx5-rdmav34.so"),
    ("debian; rm $LIB/libibverbs/libbnxt*", "A=b", "libbnxt_re-rdmav34.so"),
    ("debian; mv $LIB/libibverbs/libmlx5* $LIB/; ln -sf libmlx5.so.1 $LIB/libmlx5-rdmav34.so", "A=b", STARTS),
    ("debian; rm $LIB/libibverbs/libmlx5*; cp -L $CACHE/rdma-core-57/lib/libibverbs/libmlx5* $LIB/libibverbs/", "A=b", "libmlx5-rdmav34.so"),
    ("debian; cp -L $CACHE/rdma-core-57/lib/libmlx5.so.1 $LIB/libmlx5.so.1", "A=b", "libmlx5-rdmav34.so"),
    ("debian; rm $LIB/libnl-3*", "A=b", "libnl-3.so.200"),
    ("debian; rm $LIB/libnl-route*", "A=b", "libnl-route-3.so.200"),
    ("debian; truncate -s 0 $LIB/libibverbs.so.1.*", "A=b", "file too short"),
    ("debian; truncate -s 20000 $LIB/libibverbs.so.1.*", "A=b", "crashed with SIGBUS"),
    ("debian; mkdir opt; mv $LIB/libibverbs.so* opt/", "A=b", "has no libibverbs.so.1"),
    ("debian; mkdir opt; mv $LIB/libibverbs.so* opt/", "LD_LIBRARY_PATH=/opt", STARTS),
    ("debian; mkdir -p usr/local/lib; mv $LIB/libibverbs.so* usr/local/lib/", "A=b", "has no libibverbs.so.1"),
    ("debian; mkdir opt; mv $LIB/libibverbs.so* opt/; echo /opt >etc/ld.so.conf", "A=b", "has no libibverbs.so.1"),
    ("debian; mkdir opt; mv $LIB/libibverbs.so* opt/; echo /opt >etc/ld.so.conf; ldconfig -r .", "A=b", STARTS),
    ("debian; mkdir opt; mv $LIB/libibverbs.so* opt/", "NCCL_IBVERBS_LIB=/opt/libibverbs.so.1", STARTS),
    ("debian; without_rdma_core; conda 65", CONDA_ON_PATH, STARTS),
    ("debian; without_rdma_core; conda 65", "A=b", "has no libibverbs.so.1"),
    ("debian; without_rdma_core; conda 57", "LD_LIBRARY_PATH=$CACHE/rdma-core-57/lib", STARTS),
    ("debian; without_rdma_core; conda 65; mv .$CACHE/rdma-core-65 conda", "PATH=/conda/bin", "couldn't open config directory"),
    ("debian; conda 65; rm -r .$CACHE/*/etc", "LD_LIBRARY_PATH=$CACHE/rdma-core-65/lib", "couldn't open config directory"),
    ("glibc_2_17; conda 65", CONDA_ON_PATH, STARTS),
    ("debian; hostile crash", "A=b", "crashed with SIGSEGV"),
    ("debian; hostile quit", "A=b", "ended the process"),
];

#[test]
#[ignore = "needs root, runc and micromamba"]
fn a_container_starts_just_if_ibv_devices_lists_its_devices() {
    let host = host();
    for (recipe, variable, cause) in IMAGES {
        let mut bundle = image(&host, recipe, &[variable, BOTH, REQUIRE]);
        let ran = through_wrapper(&bundle);

        // NCCL opens its library by that path, which is what a preload does for another program.
        let preload = variable.replace("NCCL_IBVERBS_LIB", "LD_PRELOAD");
        bundle.config["process"]["env"][3] =
            json!(if preload == variable { "A=b" } else { &preload });
        let bundle = bundle.with("process/args", json!(["/busybox", "env", "ibv_devices"]));
        let listed = through_wrapper(&bundle).stdout;
        let works = listed.contains("mlx5_0") && listed.contains("bnxt_re0");

        assert_eq!(
            ran.stdout == "started\n",
            works,
            "{recipe}: {ran:?}\n{listed}"
        );
        assert_eq!(works, cause == STARTS, "{recipe}");
        if works {
            ran.quietly().succeeds();
        } else {
            ran.refuses(&["RDMA_REQUIRE asks for \"library\"", cause]);
        }
        host.sh(&format!("rm -r {}", bundle.directory)).succeeds();
    }
}

#[test]
#[ignore = "needs root, runc and micromamba"]
fn a_kernel_abi_that_the_provider_does_not_speak_is_refused_in_its_words() {
    let host = host();
    host.write("/sys/class/infiniband_verbs/uverbs0/abi_version", "6\n");
    let bundle = image(&host, "debian", &[BOTH, REQUIRE]);
    through_wrapper(&bundle).refuses(&["(bnxt_re0)", "does not support the kernel ABI of 6"]);
    let bundle = image(&host, "debian", &[BOTH]).with("process/args", json!(["ibv_devices"]));
    let listed = through_wrapper(&bundle).ok().stdout;
    assert!(listed.contains("mlx5_0") && !listed.contains("bnxt_re0"));
}

#[test]
#[ignore = "needs root, runc and micromamba"]
fn of_two_libraries_one_is_enough_and_the_other_gets_a_warning() {
    let host = host();
    for broken in ["etc/libibverbs.d", ".$CACHE/*/etc"] {
        let recipe = format!("debian; conda 65; rm -r {broken}");
        let bundle = image(&host, &recipe, &[CONDA_ON_PATH, BOTH, REQUIRE]);
        through_wrapper(&bundle)
            .warns(&["works, but", "config directory"])
            .prints("started");
    }
}

#[test]
#[ignore = "needs root, runc and micromamba"]
fn musls_loader_runs_the_probe() {
    let host = host();
    let recipe = "musl; build one_device_verbs.c usr/lib/libibverbs.so.1 -nostdlib";
    let start = |recipe, selection| through_wrapper(&image(&host, recipe, &[selection, REQUIRE]));
    start(recipe, "RDMA_VISIBLE_DEVICES=mlx5_0")
        .quietly()
        .prints("started");
    start(recipe, BOTH).refuses(&["does not list", "(bnxt_re0)"]);
    start("musl", BOTH).refuses(&["has no libibverbs.so.1"]);
}

#[test]
#[ignore = "needs root, runc and micromamba"]
fn it_judges_as_the_containers_user_without_capabilities_on_every_oci_route() {
    let host = host();
    let as_user = |recipe| {
        image(&host, recipe, &[BOTH, "RDMA_REQUIRE=device,library"])
            .with("process/user", json!({ "uid": 1000, "gid": 1000 }))
            .with("process/capabilities", json!({}))
            .with("process/noNewPrivileges", json!(true))
    };
    let on_both_routes = |recipe| {
        [
            through_wrapper(&as_user(recipe)),
            with_start_hook(as_user(recipe)).runc(),
        ]
    };
    for ran in on_both_routes("debian") {
        ran.quietly().prints("started");
    }
    for ran in on_both_routes("debian; chmod 700 etc/libibverbs.d") {
        assert_eq!(ran.stdout, "");
        assert_has(&ran.stderr, &["couldn't open config directory"]);
    }

    host.sh("chmod 600 /dev/infiniband/uverbs1").succeeds();
    let from_outside = as_user("debian").with_hook("prestart", "prestart").runc();
    for ran in on_both_routes("debian").into_iter().chain([from_outside]) {
        assert_eq!(ran.stdout, "");
        assert_has(
            &ran.stderr,
            &["cannot open /dev/infiniband/uverbs1 (mode 0600)"],
        );
    }
}

#[test]
#[ignore = "needs root, runc and micromamba"]
fn under_a_sites_cdi_spec_the_step_runs_only_for_a_container_that_requires_something() {
    let host = host();
    host.set_policy("require = ['library']");
    let start = |variable| {
        let step = &host.sh("rdma-hook cdi").json()["containerEdits"]["hooks"][1];
        image(&host, "debian; rm -r etc/libibverbs.d", &[variable])
            .through_cdi("uverbs1")
            .plus(
                "hooks/startContainer",
                json!({ "path": step["path"], "args": step["args"] }),
            )
            .with(
                "process/args",
                json!(["/busybox", "du", "-ks", "/dev/infiniband/.rdma-hook"]),
            )
            .runc()
    };
    assert!(
        start("RDMA_REQUIRE=^library")
            .ok()
            .stdout
            .starts_with("4\t")
    );
    assert_has(&start("A=b").stderr, &["couldn't open config directory"]);
}

#[test]
#[ignore = "needs root, runc and micromamba"]
fn the_call_that_acts_keeps_the_words_of_another_calls_policy() {
    let host = host();
    host.write("/run/scratch/strict.toml", "require = ['library']");
    let strict = ["rdma-hook", "--config=/run/scratch/strict.toml", "prestart"];
    let bundle = image(&host, "debian; rm -r etc/libibverbs.d", &[BOTH]).plus(
        "hooks/createRuntime",
        json!({ "path": "/run/bin/rdma-hook", "args": strict }),
    );
    assert_has(
        &with_start_hook(bundle).runc().stderr,
        &["couldn't open config directory"],
    );
}
