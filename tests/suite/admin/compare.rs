//! `compare`: the odd node of a fleet.

use crate::support::{CHECKOUT, HOOK, Ran, assert_has, changed, command, fixture, run, words};

/// Eight nodes that are `usual`, and then one for each of `others`, from `node8` on.
fn compare(usual: &str, others: &[String], flags: &[&str]) -> Ran {
    let directory = tempfile::tempdir().unwrap();
    let mut hook = command(HOOK);
    hook.current_dir(directory.path())
        .arg("compare")
        .args(flags);
    for (number, text) in [&vec![usual.to_owned(); 8], others]
        .concat()
        .iter()
        .enumerate()
    {
        std::fs::write(directory.path().join(format!("node{number}.txt")), text).unwrap();
        hook.arg(format!("node{number}.txt"));
    }
    run(&mut hook, "")
}

fn without_block(snapshot: &str, words: &str) -> String {
    Vec::from_iter(
        snapshot
            .split("\n\n")
            .filter(|block| !block.contains(words)),
    )
    .join("\n\n")
}

#[test]
fn each_difference_is_one_line_with_the_usual_value_the_odd_one_and_the_nodes() {
    let usual = fixture("gb300-infiniband");
    let once = |from, to| usual.replacen(from, to, 1);
    let rail = "0000:03:00.0 (mlx5_0)";
    for (odd, line) in [
        (
            without_block(&usual, "device mlx5_0 "),
            format!("device {rail}: missing, usually there"),
        ),
        (
            once("device mlx5_0", "device ibp3s0"),
            format!("device {rail}: ibp3s0, usually mlx5_0"),
        ),
        (
            once("state=active rate='800", "state=down rate='10"),
            format!("state of {rail}: down, usually active"),
        ),
        (
            once("800 Gb", "200 Gb"),
            format!("rate of {rail}: 200 Gb/s, usually 800 Gb/s"),
        ),
        (
            once("pcie=64x16", "pcie=64x8"),
            format!(
                "PCIe link of {rail}: 32 GT/s x16 then 64 GT/s x8, usually 32 GT/s x16 then 64 GT/s x16"
            ),
        ),
        (
            once("full-pkey=8003", "full-pkey=8004"),
            format!("partition of {rail}: 0x7fff and 0x8004, usually 0x7fff and 0x8003"),
        ),
        (
            once("mtu=9000", "mtu=1500"),
            "MTU of 0016:01:00.1 (mlx5_5): 1024, usually 4096".to_owned(),
        ),
        (
            once("gid-index=3", "gid-index=5"),
            "GID index of 0016:01:00.0 (mlx5_4): 5, usually 3".to_owned(),
        ),
        (
            once("25.10-2.4.1", "24.10"),
            "driver versions: mlx5_core 24.10, usually mlx5_core 25.10-2.4.1".to_owned(),
        ),
        (
            usual.replace("40.47.3576", "40.46.1"),
            format!(
                "firmware of {rail}, 0002:03:00.0 (mlx5_1), 0010:03:00.0 (mlx5_2) and 1 more: 40.46.1, usually 40.47.3576"
            ),
        ),
    ] {
        let ran = compare(&usual, &[odd.clone(), odd], &[]);
        let expected = format!(
            "10 nodes with 6 RDMA devices, 4 GPUs: node0, node1, node2 and 7 more\n  node8, node9: {line}\n"
        );
        assert_eq!((ran.stdout, ran.code), (expected, Some(1)));
    }
}

#[test]
fn what_rightly_differs_is_no_difference() {
    let others = [
        changed("sriov-node", "0c42:a103", "b83f:d203"),
        changed("sriov-node", "device mlx5_3 ", "device mlx5_3 held "),
        changed("sriov-node", "net=ib0", "net=ibp59s0"),
        changed("sriov-node", "sm-lid=1", "sm-lid=7").replace('\n', "\r\n"),
    ];
    assert_has(
        &compare(&fixture("sriov-node"), &others, &[])
            .quietly()
            .stdout,
        &["12 nodes", "no difference"],
    );
    let named = |guid: &str| {
        fixture("sriov-node").replace(
            "mlx5_0 guid=0c42",
            &format!("ibx{guid}a10300000200 guid={guid}"),
        )
    };
    compare(&named("0c42"), &[named("b83f")], &[]).succeeds();
}

#[test]
fn other_hardware_is_another_group() {
    let report = compare(
        &fixture("dgx-h100"),
        &vec![fixture("aws-p4d"); 2],
        &["--json"],
    )
    .json();
    assert_eq!(words(&report["groups"][1]["nodes"], ""), "node8 node9");
    assert_eq!(report["groups"][1]["hardware"], "4 RDMA devices, 8 GPUs");
}

#[test]
fn what_an_older_snapshot_lacks_is_unknown() {
    let usual = fixture("gb300-infiniband");
    let mut older = usual.replace("snapshot 3", "snapshot 2");
    for start in [
        "firmware=",
        "board=",
        "pkey=",
        "full-pkey=",
        "mtu=",
        "pcie=",
        "pcie-max=",
        "iommu-group=",
    ] {
        let lines = older
            .lines()
            .filter(|line| !line.starts_with("machine ") && !line.starts_with("module "));
        older = lines
            .map(|line| {
                Vec::from_iter(line.split(' ').filter(|it| !it.starts_with(start))).join(" ") + "\n"
            })
            .collect();
    }
    assert_has(
        &compare(&usual, &[older], &[]).quietly().stdout,
        &["9 nodes", "no difference"],
    );
    let stored = ["376aec4", "1cf0d8a"]
        .map(|release| format!("{CHECKOUT}/tests/stored/{release}/snapshot.txt"));
    let ran = run(command(HOOK).arg("compare").args(&stored), "");
    assert!(
        !ran.stdout.contains("not compared") && ran.stderr.is_empty(),
        "{ran:?}"
    );
}

#[test]
fn an_empty_or_broken_file_is_named_and_the_rest_is_compared() {
    let usual = fixture("dgx-h100");
    let others = [
        String::new(),
        "srun: error: \u{1b}[31m".to_owned(),
        usual.replacen("400 Gb", "100 Gb", 1),
    ];
    let ran = compare(&usual, &others, &[]);
    assert_has(
        &ran.stdout,
        &[
            "not compared: node8.txt",
            "not compared: node9.txt",
            "node10: rate",
        ],
    );
    let ran = compare(&usual, &others[..1], &["--json"]);
    assert_eq!(ran.code, Some(1));
    insta::assert_snapshot!("compare-json", compare(&usual, &others, &["--json"]).stdout);
}

#[test]
fn however_many_nodes_have_lost_a_card_they_are_found() {
    let usual = fixture("dgx-h100");
    let lost = without_block(&usual, "device mlx5_0 ");
    for (count, line) in [
        (5, "missing, usually there"),
        (8, "missing, but there on as many other nodes"),
        (9, "mlx5_0, usually missing"),
    ] {
        let ran = compare(&usual, &vec![lost.clone(); count], &[]);
        assert_has(&ran.stdout, &[line]);
        assert_eq!(ran.code, Some(1));
    }
}

#[test]
fn a_login_node_is_no_gpu_node_that_has_lost_its_cards() {
    let ran = compare(&fixture("dgx-h100"), &[fixture("no-rdma")], &[]).ok();
    assert_has(&ran.stdout, &["node8\n  no other node has this hardware"]);
}

#[test]
fn another_model_or_mode_is_a_difference() {
    let usual = fixture("dgx-h100");
    for (from, to, line) in [
        (
            "model=1021",
            "model=101b",
            "model of 0000:18:00.0 (mlx5_0): 101b, usually 1021",
        ),
        (
            "netns shared",
            "netns exclusive",
            "namespace mode: exclusive",
        ),
        ("node rdma_cm 10:266", "", "rdma_cm: missing"),
    ] {
        assert_has(
            &compare(&usual, &[usual.replacen(from, to, 1)], &[]).stdout,
            &[line],
        );
    }
}

#[test]
fn a_cards_only_vf_is_a_rail_while_it_is_active() {
    let idle = fixture("gb300-roce");
    let (before, rest) = idle.split_once("device rdma_vf_rail0 ").unwrap();
    let active = |rest: String| {
        format!(
            "{before}device rdma_vf_rail0 {}",
            rest.replacen("state=down", "state=active", 1)
        )
    };
    let usual = active(rest.to_owned());
    compare(&usual, std::slice::from_ref(&idle), &[]).succeeds();
    let slow = active(rest.replacen("rate='", "rate='1", 1));
    assert_has(&compare(&usual, &[slow], &[]).stdout, &["node8: rate of"]);
}

#[test]
fn a_prefix_or_a_line_of_stderr_is_named_as_the_cause() {
    let usual = fixture("dgx-h100");
    let prefixed = usual.lines().map(|line| format!("n2: {line}\n")).collect();
    for text in [
        prefixed,
        format!("slurmstepd: error: no such directory\n{usual}"),
    ] {
        assert_has(
            &compare(&usual, &[text], &[]).stdout,
            &["node8.txt", "only the command's stdout"],
        );
    }
}
