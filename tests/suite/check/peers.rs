//! `check --peers` without traffic: launchers, the meeting, and what is compared. Each test has a
//! network of its own. The guest has the traffic.

use serde_json::json;

use crate::support::{Host, Ran, assert_has, run, words};

/// `task NAME NODE [VARIABLE]... -- ARGUMENT...` starts one in the background, on a node of that name.
/// Its output goes to the file NAME, its id to NAME.pid and its status to NAME.status. `$BEFORE` runs
/// first in its mount namespace. `rank N SIZE [ARGUMENT]...` is a task that has the flags.
const TASKS: &str = r#"
    ip link set lo up
    task() {
        local name=$1 node=$2 variables=()
        shift 2
        while [ "$1" != -- ]; do variables+=("$1"); shift; done
        {
            env "${variables[@]}" unshare --uts --mount bash -ec 'echo $$ >$0.pid; hostname $1; eval "${BEFORE-}"
                exec rdma-hook check ${WORDS-active} --peers "${@:3}"' "$name" "$node" "$@" >"$name" 2>&1
            echo $? >"$name.status"
        } 2>/dev/null &
    }
    rank() { task "r$1" "n$1" -- --rank "$1" --size "$2" --leader localhost:4000 "${@:3}"; }
    until_connected() { until [ "$(ss -Htn state established '( sport = 4000 )' | wc -l)" -ge "$1" ]; do sleep 0.02; done; }
    until_listening() { until ss -Hltn | grep -q .; do sleep 0.02; done; }
    statuses() { wait; echo $(cat ./*.status); }
"#;

struct Cluster(Host);

impl Cluster {
    fn of(machine: &str) -> Self {
        let host = Host::named(machine);
        host.write("/etc/hosts", "127.0.0.1 localhost gpu007 job-0.job\n");
        Self(host)
    }

    fn run(&self, script: &str) -> Ran {
        let mut shell = self
            .0
            .shell("rm -f ./*; exec timeout 100 unshare --net bash -c \"$SCRIPT\"");
        run(shell.env("SCRIPT", format!("{TASKS}\n{script}")), "")
    }

    fn output(&self, name: &str) -> String {
        self.0.read(&format!("/run/scratch/{name}"))
    }

    fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.output("r0")).unwrap()
    }
}

const SRUN: &str = "SLURM_JOB_ID=7 SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=3 SLURM_PROCID=$n 'SLURM_STEP_NODELIST=gpu[007-009]'";
/// As torchrun 2.14 sets them, but for its paths.
const TORCHRUN: &str = "GROUP_RANK=$n GROUP_WORLD_SIZE=3 LOCAL_RANK=0 LOCAL_WORLD_SIZE=1 MASTER_ADDR=127.0.0.1 MASTER_PORT=29511 \
    RANK=$n ROLE_NAME=default ROLE_RANK=$n ROLE_WORLD_SIZE=3 TORCHELASTIC_MAX_RESTARTS=0 TORCHELASTIC_RESTART_COUNT=0 \
    TORCHELASTIC_RUN_ID=none TORCHELASTIC_USE_AGENT_STORE=True WORLD_SIZE=3";
const KUBEFLOW: &str =
    "PET_NODE_RANK=$n PET_NNODES=3 PET_MASTER_ADDR=job-0.job PET_MASTER_PORT=29500";

#[test]
fn each_launcher_tells_the_tasks_their_place() {
    let cluster = Cluster::of("no-rdma");
    for launch in [
        &format!("{SRUN} --"),
        &format!("{SRUN} PMI_RANK=$n PMI_SIZE=3 RANK=0 WORLD_SIZE=24 --"),
        &format!("{TORCHRUN} --"),
        &format!(
            "{TORCHRUN} SLURM_STEP_NUM_TASKS=1 SLURM_PROCID=0 PET_NODE_RANK=0 PET_NNODES=1:4 --"
        ),
        &format!("{KUBEFLOW} --"),
        &format!("{KUBEFLOW} RANK=$n WORLD_SIZE=24 --"),
        "LWS_WORKER_INDEX=$n LWS_GROUP_SIZE=3 LWS_LEADER_ADDRESS=job-0.job --",
        "SKYPILOT_NODE_RANK=$n SKYPILOT_NUM_NODES=3 SKYPILOT_NODE_IPS=$'127.0.0.1\\n10.0.0.2' --",
        "OMPI_COMM_WORLD_RANK=$n OMPI_COMM_WORLD_SIZE=3 -- --leader ::1",
        "JOB_COMPLETION_INDEX=$n -- --size 3 --leader '[::1]:4000'",
    ] {
        cluster
            .run(&format!(
                "for n in 2 1 0; do task r$n n$n {launch} --timeout 30; done; statuses"
            ))
            .prints("0 0 0");
        assert_has(&cluster.output("r0"), &["3 nodes"]);
        assert_eq!(cluster.output("r1"), "", "{launch}");
    }
}

#[test]
fn an_error_names_the_flag_that_is_missing() {
    let host = Host::named("no-rdma");
    for (call, advice) in [
        ("rdma-hook check --peers", "add --size N"),
        (
            "SLURM_JOB_ID=7 SLURM_PROCID=0 SLURM_NTASKS=4 rdma-hook check --peers",
            "start it with srun",
        ),
        ("rdma-hook check --peers --size 2", "add --rank N"),
        (
            "PMI_RANK=1 PMI_SIZE=2 rdma-hook check --peers",
            "add --leader HOST",
        ),
        (
            "PET_NODE_RANK=0 PET_NNODES=1:4 rdma-hook check --peers",
            "PET_NNODES is \"1:4\"",
        ),
        ("rdma-hook check --peers --size 2 --rank 2", "0 to 1"),
        ("rdma-hook check --peers --size 999999 --rank 2", "131072"),
        (
            "rdma-hook check --peers --size 2 --rank 1 --leader a:99999",
            "from 1 to 65535",
        ),
        (
            "RDMA_REQUIRE=ready,peers rdma-hook plan all",
            "`rdma-hook check --peers -- COMMAND`",
        ),
    ] {
        host.sh(call).refuses(&[advice]);
    }
    host.set_policy("require = ['peers']");
    host.sh("rdma-hook plan all").refuses(&["check --peers"]);
}

#[test]
fn a_job_of_one_node_passes_and_its_command_keeps_the_limit_of_files() {
    let cluster = Cluster::of("dgx-h100");
    cluster.run("ulimit -Sn 321; rdma-hook check active --peers --size 1 -- sh -c 'ulimit -Sn' 2>/dev/null").prints("321");
    cluster.run("for n in 0 1 2; do task r$n same -- --rank $n --size 3 --leader localhost; done; statuses").prints("0 0 0");
    assert_has(
        &cluster.output("r0"),
        &["1 node, 12 rails: there is no other node to send to"],
    );
}

#[test]
fn two_jobs_on_the_same_nodes_each_meet_their_own() {
    let cluster = Cluster::of("no-rdma");
    // The steps 0 and 1 get different ports, so a third job takes the first port of step 0.
    let script = format!(
        "n=0; task a0 a0 {SRUN} --; until_listening; port=$(ss -Hltn | grep -o ':[0-9][0-9]*' | head -1); kill $(cat a0.pid); wait
        for n in 0 1 2; do task c$n c$n -- --rank $n --size 4 --leader localhost$port; done; until_listening
        for n in 0 1 2; do task a$n a$n {SRUN} --; task b$n b$n {SRUN} SLURM_STEP_ID=1 --; done
        until [ -e a2.status -a -e b2.status ]; do sleep 0.02; done
        task c3 c3 -- --rank 3 --size 4 --leader localhost$port; statuses"
    );
    cluster.run(&script).prints("0 0 0 0 0 0 0 0 0 0");
    assert_has(&cluster.output("a0"), &["3 nodes"]);
    assert_has(&cluster.output("c0"), &["4 nodes"]);
}

#[test]
fn ranks_that_do_not_come_are_named_and_no_command_runs() {
    let cluster = Cluster::of("no-rdma");
    cluster.run("rank 0 4 --json -- touch ran; until_listening; rank 2 4 --timeout 2 -- touch ran; statuses; test ! -e ran").prints("1 1");
    let report = cluster.json();
    assert_eq!(
        (&report["ok"], &report["missing_ranks"], &report["exclude"]),
        (&json!(false), &json!([1, 3]), &json!([]))
    );
    assert_has(&cluster.output("r2"), &["rank 1, 3: did not come in time"]);

    cluster.run("rank 1 2 --timeout 1; task r2 n2 -- --rank 1 --size 2 --leader nowhere.invalid --timeout 1; statuses").prints("1 1");
    assert_has(
        &cluster.output("r1"),
        &["rank 0 on \"localhost\" did not come", "4000"],
    );
    assert_has(&cluster.output("r2"), &["has no address"]);
}

#[test]
fn a_name_that_resolves_late_is_looked_up_again() {
    let script = "task r1 n1 -- --rank 1 --size 2 --leader late:4000; rank 0 2; sleep 1; echo 127.0.0.1 late >>/etc/hosts; statuses";
    Cluster::of("no-rdma").run(script).prints("0 0");
}

#[test]
fn a_terminal_shows_who_is_awaited() {
    let script =
        "script -qc 'rdma-hook check active --peers --rank 0 --size 3 --timeout 3' /dev/null";
    assert_has(
        &Cluster::of("no-rdma").run(script).stdout,
        &["waiting for 2 ranks of 3: 1, 2"],
    );
}

#[test]
fn a_rank_or_a_leader_that_dies_or_stalls_ends_the_others() {
    for (signal, rank, reader, words) in [
        ("KILL", 1, "r0", "FAILED rank 1 on n1: has gone"),
        ("STOP", 1, "r0", "FAILED rank 1 on n1: has stalled"),
        ("KILL", 0, "r1", "rank 0 on \"localhost\" has gone"),
        ("STOP", 0, "r1", "rank 0 on \"localhost\" has stalled"),
    ] {
        let cluster = Cluster::of("no-rdma");
        let script = format!(
            "for n in 0 1; do rank $n 3 --timeout 10 -- touch ran; done; until_connected 1; sleep 0.5; kill -{signal} $(cat r{rank}.pid)
            rank 2 3 --timeout 5 -- touch ran; until [ -s {reader}.status -a -s r2.status ]; do sleep 0.05; done
            kill -KILL $(cat r{rank}.pid); wait; cat {reader}.status r2.status; test ! -e ran"
        );
        cluster.run(&script).prints("1\n1");
        assert_has(&cluster.output(reader), &[words]);
    }
}

#[test]
fn strangers_neither_stop_nor_stall_it() {
    let script = r#"ulimit -n 200; rank 0 3; until_listening
        for _ in {1..300}; do : <>/dev/tcp/127.0.0.1/4000; done
        for _ in {1..180}; do exec {held}<>/dev/tcp/127.0.0.1/4000; printf '{"rank":' >&$held; done
        timeout 5 cat /dev/zero >/dev/tcp/127.0.0.1/4000
        printf 'GET / HTTP/1.0\r\n\r\n' >/dev/tcp/127.0.0.1/4000
        start=$SECONDS; ulimit -Sn 200; for ((n = 10; n <= held; n++)); do closing+=" $n>&-"; done
        eval "rank 1 3 $closing; rank 2 3 $closing"; statuses; [ $((SECONDS - start)) -lt 4 ]"#;
    Cluster::of("no-rdma").run(script).prints("0 0 0");
}

#[test]
fn with_a_secret_nobody_else_becomes_a_rank_or_the_leader() {
    let cluster = Cluster::of("no-rdma");
    let script = "RDMA_PEERS_SECRET=ours rank 0 2; until_listening
        task poser poser RDMA_PEERS_SECRET= -- --rank 1 --size 2 --leader localhost:4000
        until [ -s poser.status ]; do sleep 0.05; done; RDMA_PEERS_SECRET=$'ours\\n' rank 1 2; statuses";
    cluster.run(script).prints("1 0 0");
    assert_has(
        &cluster.output("poser"),
        &["its RDMA_PEERS_SECRET is not rank 0's"],
    );
    assert_has(&cluster.output("r0"), &["2 nodes"]);
    cluster
        .run("rank 0 2 --timeout 2; RDMA_PEERS_SECRET=ours rank 1 2 --timeout 2; statuses")
        .prints("1 1");
    assert_has(&cluster.output("r0"), &["rank 1: was turned away"]);
}

#[test]
fn tasks_that_cannot_meet_are_told_why() {
    let cluster = Cluster::of("no-rdma");
    cluster
        .run("rank 0 2 --timeout 5; rank 1 3; statuses")
        .prints("1 1");
    assert_has(
        &cluster.output("r1"),
        &["it counts 3 tasks, and rank 0 counts 2"],
    );

    cluster
        .run("BEFORE='ulimit -n 40' rank 0 2; rank 1 2; statuses")
        .prints("1 1");
    for output in ["r0", "r1"] {
        assert_has(&cluster.output(output), &["ulimit -Hn"]);
    }

    let of_another_release = r#"rank 0 2 --timeout 3; until_listening; exec 3<>/dev/tcp/127.0.0.1/4000; read -r greeting <&3
        zeros=$(printf '0,%.0s' {1..31})0
        sed "s/\"rdma_hook_peers\":1,\"release\":\"[^\"]*\"/\"rdma_hook_peers\":2,\"release\":\"9.9\\\\u001b[2J\"/
            s/}/,\"proof\":[$zeros],\"rank\":1,\"size\":2,\"new\":1}/" <<<"$greeting" >&3; cat <&3; wait"#;
    assert_has(
        &cluster.run(of_another_release).stdout,
        &["run one release on all nodes"],
    );
    assert_has(
        &cluster.output("r0"),
        &["it is rdma-hook 9.9\\u{1b}[2J, and rank 0 is"],
    );
}

/// For `BEFORE`: that node sees another value in a file of a port's.
fn with(file: &str, value: &str) -> String {
    format!(
        "BEFORE='echo {value} >$0.value; mount --bind $0.value /sys/class/infiniband/mlx5_3/ports/1/{file}'"
    )
}

#[test]
fn a_node_with_fewer_working_ports_is_to_blame_unless_it_has_fewer_gpus() {
    let cluster = Cluster::of("dgx-h100");
    let down = with("state", "1: DOWN");
    cluster
        .run(&format!(
            "rank 0 3 --json; {down} rank 1 3; rank 2 3; statuses"
        ))
        .prints("1 75 1");
    let report = cluster.json();
    assert_eq!(report["exclude"], json!(["n1"]));
    assert_has(
        &words(&report["failures"], "cause"),
        &["11 working ports, and most nodes have 12 (it lacks rail 3)"],
    );

    cluster
        .run(&format!("rank 0 2; {down} rank 1 2; statuses"))
        .prints("0 0");
    cluster
        .0
        .sh("for n in 0 1 2 3 4 5 6 7; do touch /dev/nvidia$n; done")
        .succeeds();
    let with_fewer = "BEFORE='mount -t tmpfs tmpfs /proc/driver/nvidia/gpus'";
    let script = format!(
        "for n in 0 2; do rank $n 3; done; {with_fewer} rank 1 3 --devices ^mlx5_3; statuses"
    );
    cluster.run(&script).prints("0 0 0");
    assert_has(
        &cluster.output("r0"),
        &["warning: n1: 11 working ports, and others have 12"],
    );
}

#[test]
fn own_failures_are_grouped_and_say_whose_they_are() {
    let cluster = Cluster::of("dgx-h100");
    let down = with("state", "1: DOWN");
    let script = format!(
        "export NCCL_IB_HCA=mlx5_0,mlx5_3; rank 0 3; {down} rank 1 3; {down} rank 2 3; statuses"
    );
    cluster.run(&script).prints("1 75 75");
    assert_has(
        &cluster.output("r0"),
        &[
            "FAILED n1, n2: active: ",
            "To run without them: --exclude=n1,n2",
        ],
    );

    cluster
        .run(&format!(
            "export NCCL_IB_HCA=mlx5_3; for n in 0 1 2; do {down} rank $n 3; done; statuses"
        ))
        .prints("1 1 1");
    cluster
        .run("export WORDS=settings; rank 0 2 --json; NCCL_IB_DISABLE=1 rank 1 2; statuses")
        .prints("1 1");
    assert_eq!(words(&cluster.json()["failures"], "blame"), "job");
    cluster
        .run("rank 0 2; WORDS=redy rank 1 2; statuses")
        .prints("1 1");
    assert_has(&cluster.output("r0"), &["FAILED n1: check: unknown word"]);

    let plain = cluster
        .0
        .sh("echo 1: DOWN >/sys/class/infiniband/mlx5_3/ports/1/state; NCCL_IB_DISABLE=1 rdma-hook check active settings --devices all --json")
        .stdout;
    assert_eq!(
        words(
            &serde_json::from_str::<serde_json::Value>(&plain).unwrap()["failures"],
            "blame"
        ),
        "node job"
    );
}

#[test]
fn a_nodes_name_is_the_schedulers_and_is_safe_to_paste() {
    let cluster = Cluster::of("dgx-h100");
    let down = with("state", "1: DOWN");
    let script = format!(
        "for n in 0 2; do task r$n n$n {SRUN} --; done; n=1; task r1 n1 {SRUN} {down} 'SLURMD_NODENAME=gpu$(x),y' --; statuses"
    );
    cluster.run(&script).prints("1 75 1");
    assert_has(&cluster.output("r0"), &["--exclude=gpu__x__y\n"]);
    assert_eq!(
        cluster.output("r2"),
        "",
        "srun shows rank 0's report to the same reader"
    );
}

#[test]
fn what_cannot_be_tried_is_said() {
    let cluster = Cluster::of("mixed-vendors");
    cluster
        .0
        .sh("echo '4: RNIC' >/sys/class/infiniband/mlx5_0/node_type")
        .succeeds();
    cluster
        .0
        .build_library("one_device_verbs.c", "/run/libibverbs.so.1", "");
    cluster.run("export LD_LIBRARY_PATH=/run; for n in 0 1; do rank $n 2 --devices mlx5_0; done; statuses").prints("0 0");
    assert_has(
        &cluster.output("r0"),
        &[
            "no traffic was sent",
            "n0 mlx5_0, n1 mlx5_0: not tried, since iWARP",
        ],
    );
}
