//! `labels`.

use crate::support::{Host, assert_has, changed, fixture_names};

const GROUPS: &str =
    "[groups]\nrails = \"link=ib+state=active\"\nvfs = \"kind=vf\"\nnone_here = \"driver=efa\"";

#[test]
fn labels_do_not_change_as_pods_take_vfs() {
    let labels = |host: Host| {
        host.set_policy(GROUPS);
        host.sh("rdma-hook labels").quietly().stdout
    };
    let with_pods = labels(Host::named("sriov-node"));
    insta::assert_snapshot!(with_pods);
    let port = "\n    port 1 link=InfiniBand state=active\n";
    assert_eq!(
        labels(Host::replay(&changed(
            "sriov-node",
            "mlx5_2 held\n",
            &format!("mlx5_2{port}")
        ))),
        with_pods
    );
    assert_eq!(
        labels(Host::replay(&changed(
            "sriov-node",
            "device mlx5_3 ",
            "device mlx5_3 held "
        ))),
        with_pods
    );
}

#[test]
fn a_name_too_long_for_kubernetes_is_left_out_with_a_warning() {
    let host = Host::named("no-rdma");
    host.set_policy(&format!("[groups]\n{} = \"all\"", "g".repeat(42)));
    host.sh("rdma-hook labels")
        .warns(&["63 characters"])
        .prints("feature.node.kubernetes.io/rdma-hook.healthy=true\nfeature.node.kubernetes.io/rdma-hook.pf.count=0");
}

#[test]
fn the_file_is_replaced_whole_or_not_at_all() {
    let host = Host::named("sriov-node");
    host.sh("umask 077; rdma-hook labels --output features.d/rdma; ln features.d/rdma first")
        .quietly()
        .prints("");
    host.set_policy("broken");
    host.sh("rdma-hook labels --output features.d/rdma")
        .refuses(&["config.toml"]);
    host.set_policy(GROUPS);
    host.sh(
        "cmp first features.d/rdma; rdma-hook labels --output features.d/rdma; \
        ls -A features.d; stat -c '%a %h' first features.d/rdma",
    )
    .prints("rdma\n644 1\n644 1");
    host.sh("rdma-hook labels --output /dev/null")
        .refuses(&["not a regular file"]);
}

/// With the chart's own policy and these keys, once the ports of these devices are down.
fn is_healthy(fixture: &str, keys: &str, down: &str) -> bool {
    let host = Host::named(fixture);
    host.set_policy(&format!("default = 'all'\nrequire = ['ready']\n{keys}"));
    for name in down.split_whitespace() {
        host.write(
            &format!("/sys/class/infiniband/{name}/ports/1/state"),
            "1: DOWN\n",
        );
    }
    let labels = host.sh("rdma-hook labels").quietly().stdout;
    assert!(labels.contains("rdma-hook.healthy="));
    labels.contains("rdma-hook.healthy=true")
}

#[test]
fn no_recorded_machine_is_unhealthy_for_its_idle_vfs_or_uncabled_ports() {
    for name in fixture_names() {
        let is_sick = ["no-uverbs", "guest"].contains(&name.as_str());
        assert_eq!(is_healthy(&name, "", ""), !is_sick, "{name}");
    }
}

#[test]
fn a_port_that_is_down_makes_a_node_unhealthy_only_if_it_is_evidently_in_service() {
    let idle_vfs = "mlx5_9 mlx5_11 mlx5_13 mlx5_15 mlx5_17 mlx5_19 mlx5_21 mlx5_23";
    for (fixture, keys, down, expected) in [
        ("roce-kubernetes", "", "mlx5_9", false),
        ("roce-kubernetes", "", "mlx5_0 mlx5_9", false),
        ("roce-kubernetes", "", idle_vfs, true),
        ("roce-kubernetes", "allow = 'kind=vf'", idle_vfs, true),
        ("roce-kubernetes", "allow = '^mlx5_9'", "mlx5_9", true),
        (
            "roce-kubernetes",
            "[expect]\n'kind=vf+state=active' = 16",
            "",
            true,
        ),
        ("dgx-h100", "", "mlx5_3", false),
        ("dgx-h100", "", "mlx5_1 mlx5_2 mlx5_8", true),
        ("dgx-h100", "[expect]\n'state=active' = 12", "mlx5_2", false),
        ("pcie-4gpu-1nic", "", "mlx5_0", false),
    ] {
        assert_eq!(
            is_healthy(fixture, keys, down),
            expected,
            "{fixture}, {keys}: {down}"
        );
    }
}

#[test]
fn an_idle_vf_that_is_set_down_is_no_fault() {
    let host = Host::named("roce-kubernetes");
    host.sh(
        "for device in /sys/class/infiniband/*/device; do \
             for interface in $(ls $device/net 2>/dev/null); do echo 0x1003 >$device/net/$interface/flags; done; done; \
         echo '1: DOWN' >/sys/class/infiniband/mlx5_9/ports/1/state",
    )
    .succeeds();
    assert_has(&host.sh("rdma-hook labels").stdout, &["healthy=false"]);
    host.sh("echo 0x1002 | tee /sys/class/infiniband/mlx5_9/device/net/*/flags")
        .succeeds();
    assert_has(&host.sh("rdma-hook labels").stdout, &["healthy=true"]);
}
