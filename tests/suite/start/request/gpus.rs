//! `near=gpus`: which GPUs a container has, by each route. `as_root` has the job's cgroup.

use serde_json::json;

use crate::support::{Bundle, Host, Ran, assert_has, changed, fixture, on_snapshot, words};

const NEAR: &str = "RDMA_VISIBLE_DEVICES=near=gpus";
const ALL_RAILS: &str = "mlx5_0,mlx5_3,mlx5_4,mlx5_5,mlx5_6,mlx5_9,mlx5_10,mlx5_11";

/// What NVIDIA's hook leaves in the container for these GPUs.
fn after_nvidias_hook(buses: &str) -> String {
    format!(
        "FURNISH_IMAGE='cd proc/driver/nvidia; mount -t tmpfs tmpfs $PWD; \
         for bus in {buses}; do mkdir -p $PWD/gpus/0000:$bus:00.0; done'"
    )
}

fn under_enroot(host: &Host, variables: &str) -> Ran {
    host.sh(&format!(
        "{variables} enroot-start printenv RDMA_HOOK_DEVICES"
    ))
}

fn edited_for(ran: Ran) -> String {
    let environment = words(&ran.json()["process"]["env"], "");
    environment
        .split("RDMA_HOOK_DEVICES=")
        .nth(1)
        .unwrap()
        .to_owned()
}

fn with_node<'a>(bundle: Bundle<'a>, major: u32, minor: u32) -> Bundle<'a> {
    bundle.plus(
        "linux/devices",
        json!({ "path": "/dev/x", "type": "c", "major": major, "minor": minor }),
    )
}

/// As `docker run --gpus` and NVIDIA's runtime leave a config.
fn with_nvidias_hook(bundle: Bundle) -> Bundle {
    let hook = json!({ "path": "/usr/bin/nvidia-container-runtime-hook" });
    bundle.plus("hooks/prestart", hook)
}

#[test]
fn under_enroot_they_are_what_nvidias_hook_selected() {
    let host = Host::named("dgx-h100");
    let mig = "NVIDIA_VISIBLE_DEVICES=MIG-5c89852c";
    for (variables, expected) in [
        (after_nvidias_hook("43 df"), "mlx5_3,mlx5_11"),
        (format!("{mig} {}", after_nvidias_hook("52")), "mlx5_4"),
        (
            format!("SLURM_GPUS_ON_NODE=1 {}", after_nvidias_hook("52")),
            "mlx5_4",
        ),
        ("NVIDIA_VISIBLE_DEVICES=1".to_owned(), "mlx5_3"),
        (String::new(), ALL_RAILS),
    ] {
        under_enroot(&host, &format!("{NEAR} {variables}"))
            .quietly()
            .prints(expected);
    }
}

#[test]
fn in_a_config_a_minor_is_no_index_and_beats_the_variable() {
    let host = Host::named("dgx-h100");
    for variable in ["NVIDIA_VISIBLE_DEVICES=void", "NVIDIA_VISIBLE_DEVICES=all"] {
        let bundle = with_node(
            with_node(Bundle::new(&host, &[NEAR, variable]), 195, 0),
            195,
            255,
        );
        assert_eq!(edited_for(bundle.precreate().quietly()), "mlx5_10");
        let stage = bundle.stage();
        stage.prestart().quietly().succeeds();
        assert_eq!(stage.view().names, "mlx5_10");
    }
    let rootless = Bundle::new(&host, &[NEAR]).plus(
        "mounts",
        json!({ "destination": "/dev/nvidia7", "source": "/dev/nvidia7" }),
    );
    assert_eq!(edited_for(rootless.precreate().quietly()), "mlx5_3");
}

#[test]
fn without_nodes_the_variable_tells() {
    let host = Host::named("dgx-h100");
    for (value, expected) in [
        ("all", ALL_RAILS),
        ("0, 7", "mlx5_0,mlx5_11"),
        ("2:1", "mlx5_4"),
        ("00000000:9D:00.0", "mlx5_6"),
        ("GPU-2111aaaa-0000-0000-0000-000000000000", "mlx5_3"),
        ("MIG-GPU-3111aaaa-0000-0000-0000-000000000000/1/0", "mlx5_4"),
        ("runtime.nvidia.com/gpu=3", "mlx5_5"),
    ] {
        let bundle = Bundle::new(&host, &[NEAR, &format!("NVIDIA_VISIBLE_DEVICES={value}")]);
        let bundle = with_nvidias_hook(bundle);
        assert_eq!(
            edited_for(bundle.precreate().quietly()),
            expected,
            "{value}"
        );
    }
}

#[test]
fn an_images_variable_is_no_gpu_where_nothing_will_act_on_it() {
    let host = Host::named("dgx-h100");
    host.set_policy("default = 'near=gpus'");
    let bundle = Bundle::new(&host, &["NVIDIA_VISIBLE_DEVICES=all"]);
    assert_eq!(edited_for(bundle.precreate().quietly()), "");
}

#[test]
fn the_device_plugins_mounts_beat_the_variable() {
    let host = Host::named("dgx-h100");
    let directory = "/var/run/nvidia-container-devices";
    for name in [
        "GPU-2111aaaa-0000-0000-0000-000000000000",
        "1",
        "cdi/k8s.device-plugin.nvidia.com/gpu/1",
    ] {
        for value in ["all", directory] {
            let variable = format!("NVIDIA_VISIBLE_DEVICES={value}");
            let mount = |name| json!({ "destination": format!("{directory}/{name}"), "source": "/dev/null" });
            let bundle = with_nvidias_hook(Bundle::new(&host, &[NEAR, &variable]))
                .plus("mounts", mount(name))
                .plus("mounts", mount("imex/0"));
            assert_eq!(edited_for(bundle.precreate().quietly()), "mlx5_3", "{name}");
        }
    }
}

#[test]
fn gpus_that_cannot_be_told_are_all_of_the_nodes_with_a_warning() {
    let host = Host::named("dgx-h100");
    let asking = |variable| with_nvidias_hook(Bundle::new(&host, &[NEAR, variable]));
    for (bundle, cause) in [
        (asking("NVIDIA_VISIBLE_DEVICES=MIG-5c89852c"), "MIG"),
        (asking("NVIDIA_VISIBLE_DEVICES=GPU-ffff"), "gpu-ffff"),
        (with_node(asking("A=1"), 195, 9), "/dev/nvidia9"),
    ] {
        let ran = bundle.precreate().warns(&["all of the node's GPUs", cause]);
        assert_eq!(edited_for(ran), ALL_RAILS);
    }
    let first_task = format!("{NEAR} SLURM_GPUS_ON_NODE=4 {}", after_nvidias_hook("52"));
    under_enroot(&host, &first_task)
        .warns(&["SLURM_GPUS_ON_NODE is 4"])
        .prints(ALL_RAILS);
}

#[test]
fn a_container_without_gpus_gets_the_rest_of_the_default() {
    let host = Host::named("dgx-h100");
    let none = after_nvidias_hook("");
    under_enroot(&host, &format!("{NEAR} {none}"))
        .warns(&["has no GPU"])
        .prints("");
    host.set_policy("default = 'near=gpu'");
    under_enroot(&host, &none).quietly().prints("");

    host.set_policy(
        "default = '@rails,@storage'\n[groups]\nrails = 'near=gpus+link=ib'\nstorage = 'mlx5_1'",
    );
    under_enroot(&host, &none).quietly().prints("mlx5_1");
    under_enroot(&host, &after_nvidias_hook("61"))
        .quietly()
        .prints("mlx5_1,mlx5_5");
    assert_eq!(
        edited_for(Bundle::new(&host, &[]).precreate().quietly()),
        "mlx5_1"
    );
    host.sh("rdma-hook cdi")
        .warns(&["\"rails\"", "near-gpuN"])
        .succeeds();
}

#[test]
fn an_amd_gpu_is_known_by_its_render_node_also_when_it_is_partitioned() {
    let amd = changed(
        "dgx-h100",
        "driver=nvidia vendor=10de",
        "driver=amdgpu vendor=1002",
    );
    let lines = amd.lines().filter(|line| !line.contains("gpu nvidia"));
    let snapshot = lines.collect::<Vec<_>>().join("\n");
    let host = Host::replay(&snapshot.replacen(
        "class=0302 numa=1",
        "class=0302 numa=1\ngpu amd render=130",
        1,
    ));
    let kfd = "/sys/class/kfd/kfd/topology/nodes";
    host.sh(&format!("mkdir -p {kfd}/0 {kfd}/1")).succeeds();
    host.write(
        &format!("{kfd}/0/properties"),
        "location_id 0\ndrm_render_minor 0\n",
    );
    let partition = format!("location_id {}\ndomain 0\ndrm_render_minor 137\n", 0x5203);
    host.write(
        &format!("{kfd}/1/properties"),
        "simd_count 152\n".repeat(40) + &partition,
    );
    for (minor, expected) in [(130, "mlx5_6"), (137, "mlx5_4")] {
        let bundle = with_node(Bundle::new(&host, &[NEAR]), 226, minor);
        assert_eq!(edited_for(bundle.precreate().quietly()), expected);
    }
    under_enroot(&host, NEAR).quietly().prints("mlx5_4,mlx5_6");
}

#[test]
fn allow_refuses_it_also_through_a_group() {
    for policy in [
        "allow = 'near=gpus'",
        "allow = '^@a'\n[groups]\na = '@b'\nb = 'near=gpu'",
    ] {
        on_snapshot(&fixture("dgx-h100"), policy, &["plan", "all"], &[]).refuses(&[
            "line 1",
            "\"allow\"",
            "near=gpus",
        ]);
    }
}

#[test]
fn no_other_gpus_device_stands_in_for_an_unavailable_one() {
    for fault in ["held", "no-directory"] {
        let snapshot = changed(
            "dgx-h100",
            "device mlx5_0 ",
            &format!("device mlx5_0 {fault} "),
        );
        for selection in ["near=gpus+min-rate=400", "near=1b:00.0+min-rate=400"] {
            let args = ["plan", "--json", "--gpus", "0", selection];
            let ran = on_snapshot(&snapshot, "", &args, &[]).warns(&["(mlx5_0)", "no other GPU's"]);
            assert_eq!(words(&ran.json()["given"], ""), "");
            on_snapshot(&snapshot, "on_unavailable = 'fail'", &args, &[])
                .refuses(&["(mlx5_0)", "on_unavailable"]);
        }
        let args = ["plan", "--json", "--gpus", "0", "near=gpus"];
        let ran = on_snapshot(&snapshot, "", &args, &[]).warns(&["(mlx5_0)", "next nearest"]);
        assert_eq!(words(&ran.json()["given"], ""), "mlx5_1 mlx5_2");
        let another = ["plan", "--gpus", "1", "near=gpus"];
        on_snapshot(&snapshot, "on_unavailable = 'fail'", &another, &[])
            .quietly()
            .succeeds();
    }
}

#[test]
fn a_gpus_card_without_a_driver_is_a_broken_device() {
    let host = Host::named("dgx-h100");
    host.unbind("0000:18:00.0");
    let job = |bus| {
        format!(
            "RDMA_VISIBLE_DEVICES=near=gpus+min-rate=400 {}",
            after_nvidias_hook(bus)
        )
    };
    let ran = under_enroot(&host, &job("1b")).warns(&["no driver", "0000:18:00.0"]);
    assert!(!ran.stderr.contains("state=active"), "{ran:?}");
    ran.prints("");
    host.set_policy("on_unavailable = 'fail-pf'");
    under_enroot(&host, &job("1b")).refuses(&["0000:18:00.0", "on_unavailable"]);
    under_enroot(&host, &job("43")).quietly().prints("mlx5_3");
}

#[test]
fn plan_and_try_take_gpus_and_plan_says_which_brought_what() {
    let dgx = fixture("dgx-a100");
    let plan = on_snapshot(&dgx, "", &["plan", "--gpus", "2-3", "near=gpus"], &[]).quietly();
    assert_has(
        &plan.stdout,
        &[
            "2 devices: mlx5_2,mlx5_3",
            "GPU 3 at 0000:4e:00.0 (same switch)",
        ],
    );
    let plan = on_snapshot(
        &dgx,
        "",
        &["plan", "--json", "--gpus", "0", "near=gpus"],
        &[],
    )
    .json();
    assert_eq!(plan["devices"][0]["near"], json!(["0000:07:00.0"]));
    on_snapshot(&dgx, "", &["plan", "--gpus", "8", "near=gpus"], &[])
        .refuses(&["--gpus", "8 GPUs"]);

    let args = [
        "try",
        "--gpus",
        "7",
        "near=gpus",
        "--",
        "ls",
        "/sys/class/infiniband",
    ];
    on_snapshot(&dgx, "", &args, &[]).prints("mlx5_8\nmlx5_9");

    let version_1 = fixture("sriov-node") + "function pci0000:ae/0000:ae:02.0/0000:b0:00.0 numa=1";
    let args = ["plan", "--json", "--gpus", "b0:00.0", "near=gpus+kind=pf"];
    assert_eq!(
        words(&on_snapshot(&version_1, "", &args, &[]).json()["given"], ""),
        "mlx5_1"
    );
}

#[test]
fn nor_does_one_stand_in_for_a_card_that_is_gone_or_left_out() {
    let whole = fixture("dgx-h100");
    let blocks = whole
        .split("\n\n")
        .filter(|block| !block.contains("device mlx5_0 "));
    let gone = Vec::from_iter(blocks).join("\n\n");
    for (snapshot, selection) in [
        (gone.clone(), "near=gpus+min-rate=400"),
        (
            whole.replacen("400 Gb", "100 Gb", 1),
            "near=gpus+min-rate=400",
        ),
        (
            whole.replacen("state=active", "state=down", 1),
            "near=gpus+state=active+min-rate=400",
        ),
    ] {
        let plan = |gpu| {
            on_snapshot(
                &snapshot,
                "",
                &["plan", "--json", "--gpus", gpu, selection],
                &[],
            )
        };
        assert_eq!(
            words(&plan("0").warns(&["no other GPU's"]).json()["given"], ""),
            ""
        );
        assert_eq!(words(&plan("1").quietly().json()["given"], ""), "mlx5_3");
    }
    let topology = on_snapshot(&gone, "", &["topology", "--json"], &[]).json();
    assert_eq!(words(&topology["gpus"][0]["devices"], "name"), "");
}

#[test]
fn a_set_that_surely_has_a_card_without_a_driver_is_unavailable() {
    let host = Host::named("dgx-h100");
    host.unbind("0000:18:00.0");
    host.set_policy("on_unavailable = 'fail-pf'");
    for selection in ["all", "link=ib", "numa=0"] {
        host.enroot(&format!("RDMA_VISIBLE_DEVICES={selection}"))
            .refuses(&["no driver", "0000:18:00.0"]);
    }
    for selection in ["mlx5_3", "numa=1", "^0000:18:00.0"] {
        host.enroot(&format!("RDMA_VISIBLE_DEVICES={selection}"))
            .succeeds();
    }
}
