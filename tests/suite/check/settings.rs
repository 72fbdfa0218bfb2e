//! The word `settings`.

use crate::support::{Bundle, Host, Ran, assert_has};

/// With `mlx5_0` on InfiniBand and `mlx5_1` on RoCE, whose only GID has the index 0.
fn check(host: &Host, variables: &str) -> Ran {
    host.sh(&format!(
        "rdma-hook try mlx5_0,mlx5_1 -- env {variables} rdma-hook check settings"
    ))
}

#[test]
fn a_setting_fails_only_if_it_surely_defeats_rdma() {
    let host = Host::named("sriov-node");
    for (variables, cause) in [
        ("NCCL_IB_HCA=rdma0,rdma1", "none of mlx5_0:1, mlx5_1:1"),
        ("NCCL_IB_HCA==mlx5", "none of"),
        ("NCCL_IB_HCA=^mlx5", "none of"),
        ("NCCL_IB_HCA=mlx5_0:2", "none of"),
        ("NCCL_IB_HCA='\"mlx5_0\"'", r#"="\"mlx5_0\"" leaves"#),
        ("NCCL_IB_HCA='mlx5_0 '", "=\"mlx5_0 \" leaves"),
        ("NCCL_IB_HCA='mlx5_0\r'", r#"="mlx5_0\r" leaves"#),
        ("NCCL_IB_DISABLE='1 # for now'", "TCP"),
        ("NCCL_SOCKET_IFNAME=nowhere0", "names no interface"),
        ("NCCL_NET=gIB", "names a plugin"),
        ("NCCL_IBVERBS_LIB=libm.so.6", "cannot be loaded"),
        ("FI_PROVIDER=tcp", "TCP"),
        ("NCCL_IB_GID_INDEX=3", "empty GID entry of mlx5_1:1"),
        ("NCCL_IB_DISABLE=1", "TCP"),
        ("NCCL_NET=Socket", "TCP"),
        ("UCX_NET_DEVICES=mlx5_7:1", "none of"),
        ("UCX_NET_DEVICES=eth1", "none of"),
        ("UCX_IB_GID_INDEX=3", "empty GID entry"),
        ("UCX_TLS=tcp,sm,cuda_copy", "no RDMA transport"),
        ("UCX_TLS=^ib", "no RDMA transport"),
    ] {
        let ran = check(&host, variables);
        assert_eq!(ran.code, Some(1), "{variables}");
        let name = variables.split('=').next().unwrap();
        assert_has(&ran.stdout, &[&format!("FAILED settings: {name}"), cause]);
    }
    for variables in [
        "NCCL_IB_HCA=mlx5",
        "NCCL_IB_HCA==mlx5_1:1,rdma0",
        "NCCL_IB_HCA=^=mlx5",
        "NCCL_IB_HCA=mlx5_0 NCCL_IB_GID_INDEX=3",
        "NCCL_IB_DISABLE=true NCCL_SOCKET_IFNAME=^docker",
        "NCCL_IB_GID_INDEX=0",
        "NCCL_IB_GID_INDEX=-1",
        "NCCL_IB_DISABLE=0 NCCL_NET=IB NCCL_IB_HCA=",
        "UCX_NET_DEVICES=eth0,mlx5_1:1 UCX_TLS=rc_x,sm",
        "UCX_NET_DEVICES=all UCX_TLS=^tcp",
        "UCX_NET_DEVICES=^mlx5_0:1",
    ] {
        assert_eq!(check(&host, variables).code, Some(0), "{variables}");
    }
}

#[test]
fn nccls_files_count_unless_the_environment_beats_them() {
    let host = Host::named("sriov-node");
    host.write("/etc/nccl.conf", "# NCCL_NET=Socket\nNCCL_IB_DISABLE=1\n");
    assert_has(
        &check(&host, "").stdout,
        &["NCCL_IB_DISABLE=\"1\" in \"/etc/nccl.conf\""],
    );
    check(&host, "NCCL_IB_DISABLE=0").succeeds();
    host.write("/run/scratch/.nccl.conf", "NCCL_IB_DISABLE=0");
    check(&host, "HOME=/run/scratch").succeeds();
}

#[test]
fn at_a_start_it_refuses_as_a_word_and_warns_beside_the_others() {
    let host = Host::named("dgx-h100");
    let start = |words: &str| {
        let variables = [words, "RDMA_VISIBLE_DEVICES=0", "NCCL_IB_DISABLE=1"];
        Bundle::new(&host, &variables).stage().prestart()
    };
    start("RDMA_REQUIRE=settings").refuses(&["asks for \"settings\"", "NCCL_IB_DISABLE"]);
    start("RDMA_REQUIRE=device,active,gid")
        .warns(&["NCCL_IB_DISABLE"])
        .succeeds();
    start("RDMA_REQUIRE=active").quietly().succeeds();
}

#[test]
fn what_may_be_meant_is_only_a_warning() {
    let host = Host::named("sriov-node");
    assert_has(
        &check(&host, "").ok().stdout,
        &["warning: InfiniBand (mlx5_0) and RoCE (mlx5_1)"],
    );
    assert!(
        !check(&host, "NCCL_IB_HCA=mlx5_1")
            .ok()
            .stdout
            .contains("warning")
    );
    host.write(
        "/sys/class/infiniband/mlx5_1/ports/1/gids/0",
        "2001:db8::7\n",
    );
    assert_has(
        &host.sh("rdma-hook check settings").ok().stdout,
        &["mlx5_1:1 can send only from IPv6"],
    );
}

#[test]
fn efa_needs_libfabric_and_none_of_the_settings_for_verbs() {
    let host = Host::named("aws-p4d");
    let start = |variable: &str, script: &str| {
        let mounts = format!("mount -t tmpfs tmpfs dev; mount --rbind /sys sys; {script}");
        let bundle = Bundle::new(&host, &["RDMA_REQUIRE=settings", variable]);
        bundle.stage_after(&mounts).prestart()
    };
    start("A=b", "true").warns(&["no libfabric"]).succeeds();
    let installed = "mkdir -p opt/amazon/efa/lib; touch opt/amazon/efa/lib/libfabric.so.1";
    start("NCCL_IB_DISABLE=1", installed).quietly().succeeds();
    start("FI_PROVIDER=tcp", installed).refuses(&["FI_PROVIDER"]);
}

#[test]
fn beside_nccl_only_an_accident_of_another_library_gets_a_warning() {
    let host = Host::named("sriov-node");
    let warnings = |variables: &str| {
        let stdout = check(&host, &format!("NCCL_IB_HCA=mlx5_0 {variables}"))
            .ok()
            .stdout;
        Vec::from_iter(stdout.lines().filter(|it| it.starts_with("warning"))).join("\n")
    };
    assert_eq!(
        warnings("UCX_TLS=tcp UCX_NET_DEVICES=eth0 FI_PROVIDER=tcp"),
        ""
    );
    assert_has(&warnings("UCX_NET_DEVICES=mlx5_7:1"), &["so UCX uses TCP"]);
    assert_has(
        &warnings("NCCL_IB_HCA=mlx5_0,mlx5_7,mlx5_8"),
        &["names \"mlx5_7\", \"mlx5_8\", which the job does not have"],
    );
}

#[test]
fn a_limited_pkey_that_nccl_would_use_fails() {
    let host = Host::named("gb300-infiniband");
    let check = |variable| host.sh(&format!("{variable} rdma-hook check settings"));
    assert_has(
        &check("NCCL_DEBUG=WARN").stdout,
        &["FAILED settings: ", "limited", "set NCCL_IB_PKEY=1"],
    );
    assert_has(
        &check("NCCL_IB_PKEY=2").stdout,
        &["FAILED settings: ", "empty"],
    );
    check("NCCL_IB_PKEY=1").succeeds();
    assert_has(&check("A=b").ok().stdout, &["warning: the P_Key"]);
}

#[test]
fn under_enroot_the_quotes_of_an_earlier_hooks_line_do_not_count() {
    Host::named("dgx-h100")
        .sh("echo exit >rc; RDMA_REQUIRE=settings enroot-start --rc rc --env 'NCCL_IB_HCA=\"mlx5_0\"'")
        .warns(&["not judged"])
        .succeeds();
}
