//! `gpudirect`, as far as the host's files tell. `images` has the part that libibverbs answers.

use crate::support::{Bundle, Host, Ran, assert_has, changed, fixture, on_snapshot};

fn plan(snapshot: &str, gpus: &str) -> Ran {
    on_snapshot(
        snapshot,
        "",
        &["plan", "--gpus", gpus, "all"],
        &[("RDMA_REQUIRE", "gpudirect")],
    )
}

fn proprietary() -> String {
    changed("hgx-b200", "nvidia open", "nvidia proprietary")
}

#[test]
fn the_proprietary_module_needs_peer_memory_if_the_container_has_a_gpu() {
    plan(&proprietary(), "0").refuses(&["asks for \"gpudirect\"", "modprobe nvidia_peermem"]);
    plan(&proprietary(), "none").quietly().succeeds();
    for line in [
        "module nvidia_peermem version=580.95.05",
        "memory-peer nv_mem",
        "memory-peer nv_mem_nc",
    ] {
        plan(&(proprietary() + line), "0").quietly().succeeds();
    }
    assert_has(
        &plan(&fixture("hgx-b200"), "0").quietly().stdout,
        &["real container: gpudirect"],
    );
    on_snapshot(
        &proprietary(),
        "",
        &["plan", "all"],
        &[("RDMA_REQUIRE", "ready")],
    )
    .quietly()
    .succeeds();
}

#[test]
fn a_data_direct_function_must_be_in_its_gpus_iommu_group() {
    let in_group = |group: &str, driver: &str| {
        changed(
            "gb300-infiniband",
            "0008:06:00.0 ",
            &format!("0008:06:00.0 iommu-group={group} "),
        ) + "nvidia open version="
            + driver
    };
    plan(&in_group("35", "580.1"), "0").quietly().succeeds();
    plan(&in_group("36", "580.1"), "0").refuses(&["0008:03:00.0", "IOMMU group 35", "rdma_topo"]);
    plan(&in_group("36", "580.1"), "1").quietly().succeeds();
    plan(&in_group("36", "580.1 override=1"), "0")
        .warns(&["not judged"])
        .succeeds();
    plan(&in_group("36", "595.1 override=1"), "0").refuses(&["IOMMU group"]);
}

#[test]
fn what_no_file_settles_is_unknown_and_starts() {
    let efa = fixture("aws-p4d") + "nvidia proprietary version=535.1\n";
    for (snapshot, cause) in [
        (fixture("dgx-h100"), "NVIDIA's driver"),
        (fixture("pcie-4gpu-1nic"), "AMD"),
        (efa.clone(), "EFA"),
        (
            changed("hgx-b200", "bare-metal", "bare-metal kernel=4.18.0-553.el8"),
            "kernel",
        ),
    ] {
        plan(&snapshot, "0")
            .warns(&["\"gpudirect\" is not judged", cause])
            .succeeds();
    }
    for snapshot in [
        fixture("pcie-4gpu-1nic") + "memory-peer amdkfd",
        efa.replace("device rdmap16s27", "device rdmap16s27 p2p=NVIDIA"),
        efa + "module efa_nv_peermem version=1.2",
    ] {
        plan(&snapshot, "0").quietly().succeeds();
    }
}

#[test]
fn a_start_and_check_read_the_drivers_own_files() {
    let host = Host::replay(&proprietary());
    host.write("/proc/driver/nvidia/version", "NVRM version: NVIDIA UNIX x86_64 Kernel Module  535.129.03  Thu Oct 19 18:56:32 UTC 2023\n");
    host.enroot("RDMA_REQUIRE=gpudirect")
        .refuses(&["nvidia_peermem"]);
    Bundle::new(&host, &["RDMA_REQUIRE=gpudirect"])
        .precreate()
        .quietly()
        .succeeds();
    assert_has(
        &host.sh("rdma-hook check gpudirect").ok().stdout,
        &["no GPU here"],
    );
    assert_has(
        &host
            .sh("touch /dev/nvidia6; rdma-hook check gpudirect")
            .stdout,
        &["FAILED gpudirect"],
    );

    host.sh("install -D /dev/null /sys/module/nvidia_peermem/version")
        .succeeds();
    host.enroot("RDMA_REQUIRE=gpudirect").quietly().succeeds();
    assert_has(
        &host.sh("rdma-hook check gpudirect").ok().stdout,
        &["no obstacle to GPUDirect by peer memory"],
    );
}

#[test]
fn the_jobs_own_settings_count() {
    let apart = changed(
        "gb300-infiniband",
        "0008:06:00.0 ",
        "0008:06:00.0 iommu-group=36 ",
    ) + "nvidia open version=580.1";
    let plan = |snapshot: &str, setting| {
        on_snapshot(
            snapshot,
            "",
            &["plan", "--gpus", "0", "all"],
            &[("RDMA_REQUIRE", "gpudirect"), setting],
        )
    };
    plan(&apart, ("NCCL_IB_DATA_DIRECT", "0"))
        .quietly()
        .succeeds();
    plan(&apart, ("NCCL_IB_DATA_DIRECT", "2")).refuses(&["IOMMU group"]);
    let healthy = fixture("hgx-b200");
    for level in ["LOC", "0"] {
        plan(&healthy, ("NCCL_NET_GDR_LEVEL", level))
            .refuses(&["the job is at fault", "turns GPUDirect off"]);
    }
    for level in ["PHB", "loc", "5"] {
        plan(&healthy, ("NCCL_NET_GDR_LEVEL", level))
            .quietly()
            .succeeds();
    }
}
