//! `gpudirect`, as far as the container's own libraries decide it.

use serde_json::json;

use super::{image, through_wrapper};
use crate::support::{Host, Ran, fixture};

/// For a container with the first GPU and one device, on a host with NVIDIA's open module.
fn start(recipe: &str, variable: &str) -> Ran {
    let host = Host::with_real_nodes(&(fixture("gb300-infiniband") + "nvidia open version=580.1"));
    host.sh("ln -s rdma-hook /run/bin/rdma-hook-runtime")
        .succeeds();
    let gpu = json!({ "path": "/dev/nvidia0", "type": "c", "major": 195, "minor": 0 });
    let variables = [
        "RDMA_VISIBLE_DEVICES=mlx5_0",
        "RDMA_REQUIRE=gpudirect",
        variable,
    ];
    through_wrapper(&image(&host, recipe, &variables).plus("linux/devices", gpu))
}

#[test]
#[ignore = "needs root, runc and micromamba"]
fn the_open_module_is_enough_only_with_a_libibverbs_that_has_dma_buf() {
    start(
        "debian; without_rdma_core; conda 65",
        "PATH=$CACHE/rdma-core-65/bin",
    )
    .quietly()
    .prints("started");
    let before_dma_buf = "debian; without_rdma_core; build one_device_verbs.c $LIB/libibverbs.so.1";
    start(before_dma_buf, "A=b").refuses(&["too old for dma-buf"]);
}

#[test]
#[ignore = "needs root, runc and micromamba"]
fn debians_libmlx5_is_too_old_for_data_direct() {
    start("debian", "A=b")
        .warns(&["too old for Data Direct"])
        .prints("started");
}
