//! The device cgroup: under the machine's own hierarchy, and under v2. The guest has v1, and the
//! finer points of v2.

use serde_json::json;

use crate::support::{Bundle, Host, assert_has, fixture, many_devices};

/// A hybrid machine keeps its unified hierarchy aside; runc takes it for the only one if it is on
/// top.
fn use_cgroup_v2(host: &Host) {
    host.sh(
        "cd /sys/fs; if [ -d cgroup/unified ]; then mount --bind cgroup/unified cgroup; fi; \
        stat -fc %T cgroup",
    )
    .prints("cgroup2fs");
}

fn in_both_hierarchies(snapshot: &str, check: impl Fn(&Host)) {
    let host = Host::with_real_nodes(snapshot);
    check(&host);
    use_cgroup_v2(&host);
    check(&host);
}

#[test]
#[ignore = "needs root and runc"]
fn exactly_the_chosen_nodes_open_even_after_mknod() {
    let script = "cd /dev; mknod chosen c 231 195; mknod other c 231 192; mknod umad c 231 3; \
        mknod block b 231 195
        /access infiniband/uverbs3 infiniband/rdma_cm chosen null other umad; \
        head -c 1 block 2>&1 | grep -o 'not permitted'";
    in_both_hierarchies(&fixture("sriov-node"), |host| {
        let bundle = Bundle::new(host, &["RDMA_VISIBLE_DEVICES=2"]).running(script);
        let expected = "allowed\nallowed\nallowed\nallowed\ndenied\ndenied\nnot permitted";
        bundle.run_with("rdma-hook runtime").prints(expected);
        bundle
            .with_hook("prestart", "prestart")
            .runc()
            .prints(expected);
    });
}

#[test]
#[ignore = "needs root and runc"]
fn neither_finish_nor_a_pods_request_grants_anything() {
    let host = Host::with_real_nodes(&fixture("sriov-node"));
    let node =
        json!({ "path": "/dev/infiniband/uverbs0", "type": "c", "major": 231, "minor": 192 });
    let bundle = || {
        Bundle::new(&host, &["RDMA_VISIBLE_DEVICES=all"])
            .plus("linux/devices", node.clone())
            .running("/access /dev/infiniband/*")
    };
    bundle()
        .with_hook("createRuntime", "finish")
        .runc()
        .prints("denied");
    bundle()
        .in_kubernetes()
        .with_hook("prestart", "prestart")
        .runc()
        .prints("denied");
}

#[test]
#[ignore = "needs root and runc"]
fn a_cgroup_that_another_process_shares_is_not_widened() {
    in_both_hierarchies(&fixture("sriov-node"), |host| {
        let bundle = Bundle::new(host, &["RDMA_VISIBLE_DEVICES=2"]);
        let join = format!(
            "sleep 20 >/dev/null 2>&1 & echo $! >/run/scratch/stranger
            for procs in /sys/fs/cgroup/devices/{0}/cgroup.procs \
            /sys/fs/cgroup/{0}/cgroup.procs; do [ ! -e $procs ] || echo $! >$procs; done
            /run/bin/rdma-hook; status=$?; kill $!; wait; exit $status",
            bundle.id
        );
        let ran = bundle
            .plus(
                "hooks/prestart",
                json!({ "path": "/bin/sh", "args": ["sh", "-c", join] }),
            )
            .runc();
        assert!(ran.code != Some(0) && ran.stdout.is_empty(), "{ran:?}");
        assert_has(
            &ran.stderr,
            &[
                &format!(
                    "process {} shares it",
                    host.read("/run/scratch/stranger").trim()
                ),
                "a cgroup of its own",
            ],
        );
    });
}

#[test]
#[ignore = "needs root and runc"]
fn a_thousand_devices_under_cgroup_v2_with_a_thousand_open_files() {
    let host = Host::with_real_nodes(&many_devices(1024));
    use_cgroup_v2(&host);
    let every_other: String = (0..1024)
        .step_by(2)
        .map(|index| format!("{index},"))
        .collect();
    for (selection, count) in [("all", 1025), (&every_other, 513)] {
        let bundle = Bundle::new(&host, &[&format!("RDMA_VISIBLE_DEVICES={selection}")]).running(
            "mknod /dev/other c 400 992; /access /dev/infiniband/* /dev/other | \
                uniq -c | tr -s ' '",
        );
        let expected = format!(" {count} allowed\n 1 denied");
        bundle
            .run_with("ulimit -n 1024; rdma-hook runtime")
            .prints(&expected);
        bundle
            .with_hook("prestart", "prestart")
            .run_with("ulimit -n 1024; runc")
            .prints(&expected);
    }
}

/// The names that an enroot container gets when it is started in a cgroup that allows every device
/// but these minors, as Slurm's does. runc makes the cgroup, and a hook of its joins that.
fn near_gpus_with_denied(host: &Host, major: u32, minors: &[u32], variables: &str) -> String {
    let mut bundle = Bundle::new(host, &[])
        .with("linux/resources/devices/0/allow", json!(true))
        .running("true");
    for minor in minors {
        let rule = json!({
            "allow": false, "type": "c", "major": major, "minor": minor, "access": "rwm",
        });
        bundle = bundle.plus("linux/resources/devices", rule);
    }
    let job = format!(
        "for procs in /sys/fs/cgroup/devices/{0}/cgroup.procs /sys/fs/cgroup/{0}/cgroup.procs
         do [ ! -e $procs ] || echo $$ >$procs; done
         {variables} RDMA_VISIBLE_DEVICES=near=gpus \
         enroot-start printenv RDMA_HOOK_DEVICES >/run/scratch/given 2>&1",
        bundle.id
    );
    let hook = json!({ "path": "/bin/sh", "args": ["sh", "-c", job] });
    bundle.plus("hooks/prestart", hook).runc().succeeds();
    host.read("/run/scratch/given").trim().to_owned()
}

#[test]
#[ignore = "needs root and runc"]
fn a_jobs_cgroup_tells_its_gpus_by_their_minors() {
    in_both_hierarchies(&fixture("dgx-h100"), |host| {
        let given =
            |minors: &[u32], variables: &str| near_gpus_with_denied(host, 195, minors, variables);
        let all_but_two = [1, 2, 3, 4, 5, 6];
        assert_eq!(
            given(&all_but_two, "SLURM_GPUS_ON_NODE=2"),
            "mlx5_3,mlx5_10"
        );
        assert_eq!(given(&all_but_two, "NVIDIA_VISIBLE_DEVICES=1"), "mlx5_10");
        let all_but_one = [0, 1, 2, 3, 4, 5, 6];
        for slices in [
            "NVIDIA_VISIBLE_DEVICES=MIG-5c89852c",
            "SLURM_GPUS_ON_NODE=2 CUDA_VISIBLE_DEVICES=MIG-5c89852c,MIG-6d99963d",
        ] {
            assert_eq!(given(&all_but_one, slices), "mlx5_3", "{slices}");
        }
        assert_has(&given(&[0, 1, 2, 3, 4, 5, 6, 7], ""), &["has no GPU"]);
    });
    in_both_hierarchies(&fixture("pcie-4gpu-1nic"), |host| {
        let given = |minors| near_gpus_with_denied(host, 226, minors, "");
        assert_eq!(given(&[128, 129, 130]), "mlx5_0");
        assert_has(&given(&[128, 129, 130, 131]), &["has no GPU"]);
    });
}
