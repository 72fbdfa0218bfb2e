//! Which devices must work.

use crate::support::{Bundle, Host, Ran, assert_has};

/// `mlx5_1` and `mlx5_10` have no cable.
fn host() -> Host {
    let host = Host::named("dgx-h100");
    host.sh("for n in 1 10; do echo '1: DOWN' >/sys/class/infiniband/mlx5_$n/ports/1/state; done")
        .succeeds();
    host
}

fn check(host: &Host, variables: &str, flags: &str) -> Ran {
    host.sh(&format!(
        "{variables} rdma-hook check device,active {flags}"
    ))
}

#[test]
fn a_port_that_is_down_fails_only_a_job_that_names_it() {
    let host = host();
    for variables in [
        "",
        "NCCL_IB_HCA=mlx5",
        "NCCL_IB_HCA=^mlx5_0",
        "RDMA_VISIBLE_DEVICES=void",
    ] {
        let stdout = check(&host, variables, "").ok().stdout;
        assert_has(&stdout, &["warning: no port of", "(mlx5_1)", "(mlx5_10)"]);
    }
    for (variables, flags) in [
        ("", "--devices mlx5_0,mlx5_3"),
        ("", "--devices state=active"),
        ("RDMA_VISIBLE_DEVICES=all", "--devices '^mlx5_1,mlx5_10'"),
        ("RDMA_VISIBLE_DEVICES=mlx5_0", ""),
        ("RDMA_VISIBLE_DEVICES=all NCCL_IB_HCA=^mlx5_1", ""),
        ("NCCL_IB_HCA==mlx5_0,mlx5_3", ""),
    ] {
        let stdout = check(&host, variables, flags).ok().stdout;
        assert!(!stdout.contains("warning"), "{variables} {flags}: {stdout}");
    }
    for (variables, flags) in [
        ("NCCL_IB_HCA=mlx5_0", "--devices mlx5_0,mlx5_1"),
        ("RDMA_VISIBLE_DEVICES=all", ""),
        ("NCCL_IB_HCA=mlx5_0,mlx5_1", ""),
    ] {
        let ran = check(&host, variables, flags);
        assert_eq!(ran.code, Some(1), "{variables} {flags}");
        assert_has(
            &ran.stdout,
            &["FAILED active: ", "(mlx5_1) has no active port"],
        );
    }
    assert_has(
        &host
            .sh("NCCL_IB_HCA==mlx5_1 rdma-hook check settings")
            .stdout,
        &["FAILED settings: ", "only ports that are down: mlx5_1:1"],
    );
}

#[test]
fn with_no_port_left_it_fails() {
    let host = host();
    host.sh("echo '1: DOWN' | tee /sys/class/infiniband/*/ports/1/state")
        .succeeds();
    assert_has(&check(&host, "", "").stdout, &["FAILED active: "]);
}

#[test]
fn a_selection_that_cannot_be_met_fails_and_one_that_is_wrong_is_an_error() {
    let host = Host::named("sriov-node");
    for (selection, cause) in [
        ("mlx5_0,mlx5_9", "mlx5_9"),
        ("mlx5_2", "held"),
        ("min-rate=800", "no device"),
    ] {
        let stdout = check(&host, "", &format!("--devices {selection}")).stdout;
        assert_has(&stdout, &["FAILED device: --devices: ", cause]);
    }
    check(&host, "", "--devices lnik=ib").refuses(&["--devices", "link"]);
    check(&host, "", "--devices ''").refuses(&["names no device"]);
    check(&host, "", "--devices @rails").refuses(&["rails"]);
    assert_has(
        &check(&host, "RDMA_VISIBLE_DEVICES=@rails", "").ok().stdout,
        &["warning: RDMA_VISIBLE_DEVICES"],
    );
    host.set_policy("[groups]\nrails = 'link=ib'");
    check(&host, "", "--devices @rails").succeeds();
}

#[test]
fn in_a_served_container_the_variables_indices_are_the_hosts() {
    let host = host();
    let inside = |selection| {
        host.sh(&format!(
            "enroot-start --env RDMA_VISIBLE_DEVICES={selection} rdma-hook check device,active"
        ))
    };
    inside("5,6").succeeds();
    assert_has(&inside("mlx5_0,mlx5_1").stdout, &["FAILED active: "]);
}

#[test]
fn at_a_start_a_dead_port_counts_unless_nccl_leaves_it_out() {
    let host = host();
    let start = |variable| {
        Bundle::new(&host, &["RDMA_REQUIRE=active", variable])
            .stage()
            .prestart()
    };
    start("NCCL_IB_HCA=^mlx5_1").quietly().succeeds();
    start("NCCL_IB_HCA=mlx5").refuses(&["(mlx5_1) has no active port"]);
}

#[test]
fn before_a_command_warnings_go_to_stderr() {
    check(&host(), "", "-- echo ran")
        .warns(&[&crate::support::host_name(), "no port of"])
        .prints("ran");
}

#[test]
fn in_a_served_container_a_name_still_counts() {
    let script = "RDMA_VISIBLE_DEVICES=all enroot-start env RDMA_VISIBLE_DEVICES=mlx5_0 rdma-hook check active";
    host().sh(script).succeeds();
}

#[test]
fn a_cards_second_port_counts_if_nccl_names_it() {
    let host = Host::named("dgx-h100");
    host.sh("cd /sys/class/infiniband/mlx5_0/ports; cp -r 1 2; echo '1: DOWN' >2/state")
        .succeeds();
    check(&host, "NCCL_IB_HCA=mlx5_0", "").succeeds();
    assert_has(
        &check(&host, "NCCL_IB_HCA=mlx5_0:1,mlx5_0:2", "").stdout,
        &["FAILED active: port 2 of"],
    );
}
