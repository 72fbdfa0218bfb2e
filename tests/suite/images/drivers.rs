//! Hardware that no test has, as stubs that are built on the real headers and follow its drivers' rules.

use super::CACHE;
use crate::support::{Host, assert_has};

fn build(host: &Host, source: &str, output: &str, flags: &str) {
    let headers = format!("-isystem {}/headers/root/usr/include", *CACHE);
    host.build_library(source, output, &format!("{headers} {flags}"));
}

fn with_strict_verbs(name: &str, device: &str) -> Host {
    let host = Host::named(name);
    let flag = format!("'-DDEVICE=\"{device}\"'");
    build(&host, "strict_verbs.c", "libibverbs.so.1", &flag);
    host
}

const CHECK: &str = "LD_LIBRARY_PATH=/run/scratch rdma-hook check";

#[test]
#[ignore = "needs root, runc and micromamba"]
fn traffic_asks_efa_for_no_remote_write() {
    let host = with_strict_verbs("aws-p4d", "rdmap16s27");
    let ran = host.sh(&format!("{CHECK} traffic --devices rdmap16s27"));
    assert_has(&ran.ok().stdout, &["opened and registered memory"]);
}

#[test]
#[ignore = "needs root, runc and micromamba"]
fn traffic_takes_the_pkey_that_the_job_would() {
    let host = with_strict_verbs("gb300-infiniband", "mlx5_0");
    let traffic = |variable| host.sh(&format!("{variable} {CHECK} traffic --devices mlx5_0"));
    for variable in ["A=b", "NCCL_IB_PKEY=1"] {
        assert_has(&traffic(variable).ok().stdout, &["carried an RDMA write"]);
    }
    assert_has(&traffic("NCCL_IB_PKEY=0").stdout, &["FAILED traffic"]);
}

#[test]
#[ignore = "needs root, runc and micromamba"]
fn traffic_tries_no_write_in_a_vrf() {
    let host = with_strict_verbs("sriov-node", "mlx5_1");
    let traffic = || host.sh(&format!("{CHECK} traffic --devices mlx5_1")).ok();
    assert_has(&traffic().stdout, &["carried an RDMA write"]);
    host.sh("cd /sys/class/infiniband/mlx5_1/device/net/*; ln -s . master; mkdir -p /sys/class/net; ln -sfn $PWD /sys/class/net/${PWD##*/}")
        .succeeds();
    assert_has(&traffic().stdout, &["in a VRF"]);
}

#[test]
#[ignore = "needs root, runc and micromamba"]
fn on_efa_nccl_uses_what_its_plugins_own_libfabric_offers() {
    let host = Host::named("aws-p4d");
    let nccl = || host.sh(&format!("NCCL_IB_DISABLE=1 {CHECK} nccl")).stdout;
    assert_has(&nccl(), &["FAILED nccl: EFA takes a plugin"]);

    host.sh("mkdir efa").succeeds();
    for (provider, words) in [
        ("efa", ["RDMA", "its provider efa", "ok: nccl"]),
        ("tcp", ["TCP", "no efa provider", "FAILED nccl"]),
    ] {
        let flag = format!("'-DPROVIDER=\"{provider}\"'");
        build(&host, "one_provider_fabric.c", "efa/libfabric.so.1", &flag);
        let flags = "'-DNAME=\"Libfabric\"' -Wl,--no-as-needed $PWD/efa/libfabric.so.1";
        build(&host, "nccl_plugin.c", "libnccl-net.so", flags);
        assert_has(&nccl(), &words);
    }

    // As in NVIDIA's images.
    host.sh("mv libnccl-net.so libnccl-net-ofi.so").succeeds();
    build(
        &host,
        "nccl_plugin.c",
        "libnccl-net.so",
        "'-DNAME=\"IBext\"'",
    );
    assert_has(
        &host.sh(&format!("{CHECK} nccl")).ok().stdout,
        &["only if a script sets NCCL_NET_PLUGIN", "is not judged"],
    );
    let both = host.sh(&format!("NCCL_NET_PLUGIN=libnccl-net.so,ofi {CHECK} nccl"));
    assert_has(&both.stdout, &["no efa provider"]);

    let beside_nvswitches = Host::named("aws-b200").sh("rdma-hook check nccl");
    assert_has(&beside_nvswitches.stdout, &["EFA takes a plugin"]);
}
