//! `labels`.

use crate::support::{Host, changed};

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
        .prints("feature.node.kubernetes.io/rdma-hook.pf.count=0");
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
