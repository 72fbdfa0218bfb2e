//! `compare`: the odd node of a fleet.

use crate::support::{
    CHECKOUT, HOOK, Host, Ran, assert_has, changed, command, fixture, run, words,
};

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
            once("sm-lid=1", "sm-lid=7"),
            format!("subnet manager of {rail}: at LID 7, usually at LID 1"),
        ),
        (
            once("numa=0", "numa=1"),
            format!("NUMA node of {rail}: 1, usually 0"),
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
        fixture("sriov-node").replace('\n', "\r\n"),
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
        ran.stdout.matches("with 6 RDMA devices").count() == 2 && ran.stderr.is_empty(),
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
fn a_login_node_is_no_gpu_node_that_has_lost_its_cards_and_alone_it_is_no_success() {
    let ran = compare(&fixture("dgx-h100"), &[fixture("no-rdma")], &[]);
    assert_has(
        &ran.stdout,
        &["node8\n  not compared: no other node has this hardware"],
    );
    assert_eq!(ran.code, Some(1));
    compare(&fixture("dgx-h100"), &vec![fixture("no-rdma"); 2], &[]).succeeds();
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

/// A VM of Azure's whose front-end NIC has the domain `domain`, and a name made of that.
fn with_front_end(vm: &str, domain: u32) -> String {
    format!(
        "{vm}\nfunction LNXSYSTM:00/VMBUS:01/{domain:x}/pci{domain:04x}:00/{domain:04x}:00:02.0 \
         driver=mlx5_core vendor=15b3 model=101a class=0200\n device roceP{domain}s2\n \
         port 1 link=Ethernet state=active rate='100 Gb/sec'\n node uverbs20 231:212\n"
    )
}

#[test]
fn vms_whose_cards_have_domains_of_their_own_are_compared_card_by_card() {
    let vm = fixture("azure-ndv5");
    let vms = Vec::from_iter((0..16).map(|n| with_front_end(&vm, 0x31 + n * 0x0f13)));
    assert_has(
        &compare(&vms[0], &vms, &[]).quietly().stdout,
        &["24 nodes", "no difference"],
    );

    let one_rail = |n: u32, pkey| {
        let first = vm.split("\n\n").take(2).collect::<Vec<_>>().join("\n");
        let own = first.replace("0101:00", &format!("{:04x}:00", 0x9000 - n * 0x321));
        with_front_end(
            &own.replace("mlx5_ib0", &format!("mlx5_ib0 pkey={pkey}")),
            0x7000 + n * 0x123,
        )
    };
    let mut others = Vec::from_iter((1..12).map(|n| one_rail(n, 8001)));
    others.push(one_rail(12, 8002));
    let ran = compare(&one_rail(0, 8001), &others, &[]);
    let line = "  node19: partition of 6a74:00:00.0 (mlx5_ib0): 0x8002, usually 0x8001\n";
    assert!(
        ran.stdout.ends_with(line) && ran.stdout.lines().count() == 2,
        "{ran:?}"
    );
    assert_eq!(ran.code, Some(1));
}

/// Each bus from 4f on gets the number of the next card's, or a new one.
fn renumbered(snapshot: &str) -> String {
    let buses = ["4f", "5e", "9a", "c0", "ce", "dc", "ee"];
    let steps = buses.windows(2).rev();
    steps.fold(snapshot.to_owned(), |text, step| {
        text.replace(
            &format!("0000:{}:00.0", step[0]),
            &format!("0000:{}:00.0", step[1]),
        )
    })
}

#[test]
fn a_node_whose_buses_are_numbered_differently_is_compared() {
    let usual = fixture("dgx-h100");
    assert_has(
        &compare(&usual, &[renumbered(&usual)], &[]).quietly().stdout,
        &["9 nodes"],
    );
    let (before, rest) = usual.split_once("device mlx5_5 ").unwrap();
    let slow = format!(
        "{before}device mlx5_5 {}",
        rest.replacen("400 Gb", "100 Gb", 1)
    );
    let ran = compare(&usual, &[renumbered(&slow)], &[]);
    assert_has(
        &ran.stdout,
        &["node8: rate of 0000:9a:00.0 (mlx5_5): 100 Gb/s"],
    );
}

const POLICY: &str = "default = 'all'\nallow = '0000:18:00.0,0000:4f:00.0'\n";

/// A replayed host's own snapshot, after a change.
fn taken(fixture: &str, change: &str) -> String {
    let host = Host::replay(fixture);
    host.set_policy(POLICY);
    host.sh(&format!("{change}; rdma-hook snapshot"))
        .quietly()
        .stdout
}

#[test]
fn what_doctor_or_a_start_would_treat_differently_is_a_difference() {
    let dgx = fixture("dgx-h100");
    let usual = taken(&dgx, "true");
    let (policy, hook) = (
        "/etc/rdma-hook/config.toml",
        "/etc/enroot/hooks.d/99-mellanox.sh",
    );
    let rewritten = format!(
        "printf '# new\\r\\nenforce=\"always\"\\r\\n' | cat - {policy} >new; cp new {policy}"
    );
    assert_has(
        &compare(&usual, &[taken(&dgx, &rewritten)], &[]).ok().stdout,
        &["no difference"],
    );

    for (odd, line) in [
        (
            taken(&dgx, &format!("echo 'enforce = \"never\"' >>{policy}")),
            "the policy's enforce: \"never\", usually \"always\"",
        ),
        (
            taken(&dgx, &format!("echo 'groups.a = \"0\"' >>{policy}")),
            "the policy's groups: \"a\" = \"0\", usually not set",
        ),
        (
            taken(&dgx, &format!("echo typo=1 >>{policy}")),
            "doctor's check config: finds a problem",
        ),
        (
            taken(&dgx, &format!("rm {hook}")),
            "doctor's check not-installed: finds a problem",
        ),
        (
            usual.replacen("uverbs3 1:3", "uverbs3 1:3 mode=600", 1),
            "doctor's check node-mode: finds a problem",
        ),
        (usual.replacen("\nhook ", "\nhook 1", 1), "rdma-hook: 1"),
        (
            taken(&renumbered(&dgx), "true"),
            "what the policy makes of 0000:5e:00.0 (mlx5_4): not allowed, usually given by default",
        ),
    ] {
        let ran = compare(&usual, &[odd], &[]);
        assert_has(&ran.stdout, &[&format!("  node8: {line}")]);
        assert_eq!(ran.code, Some(1));
    }
}

#[test]
fn acs_is_compared_and_said_to_be_left_out_without_root() {
    let with_acs = |word| {
        let port = "function pci0000:15/0000:15:01.0/0000:16:00.0/0000:17:00.0";
        let root_port = "function pci0000:15/0000:15:01.0 vendor=8086";
        format!(
            "{}\nmachine bare-metal\n{root_port}\n{port} acs={word}\n",
            fixture("dgx-h100")
        )
    };
    let ran = compare(&with_acs("0000"), &[with_acs("001d")], &[]);
    assert_has(
        &ran.stdout,
        &["node8: doctor's check acs: finds a problem, usually passes"],
    );
    let ran = compare(&with_acs("0000"), &[with_acs("?")], &[]).ok();
    assert_has(&ran.stdout, &["only root's snapshots tell: acs"]);
}

#[test]
fn the_type_and_the_family_of_a_gid_are_compared() {
    let with_type = |kind| {
        fixture("gb300-infiniband").replacen(
            "gid-index=3",
            &format!("gid-index=3 gid-type={kind}"),
            1,
        )
    };
    let usual = taken(&with_type("v2-ipv4"), "true");
    for (kind, words) in [
        ("v1-ipv4", "RoCE v1 with a routable IPv4"),
        ("v2-ipv6", "RoCE v2 with a routable IPv6"),
    ] {
        let ran = compare(&usual, &[taken(&with_type(kind), "true")], &[]);
        assert_has(
            &ran.stdout,
            &[&format!("node8: GID of 0016:01:00.0 (mlx5_4): {words}")],
        );
    }
}

#[test]
fn a_directory_stands_for_its_files() {
    let host = Host::named("dgx-h100");
    host.sh("mkdir fleet; rdma-hook compare fleet")
        .refuses(&["fleet holds no file"]);
    host.sh("mkdir fleet/old; touch fleet/.swap; rdma-hook snapshot >fleet/gpu1")
        .succeeds();
    assert_eq!(host.sh("rdma-hook compare fleet fleet/gpu1").code, Some(1));
    let ran = host
        .sh("cp fleet/gpu1 fleet/gpu2.txt; rdma-hook compare fleet/")
        .quietly();
    assert_has(&ran.stdout, &["2 nodes", "gpu1, gpu2\n"]);
    let ran = host.sh("head -n 40 fleet/gpu1 >fleet/gpu3; rdma-hook compare fleet");
    assert_has(
        &ran.stdout,
        &["not compared: fleet/gpu3: the snapshot is cut short"],
    );
    assert_eq!(ran.code, Some(1));
}

#[test]
fn several_nodes_that_have_lost_every_nic_are_found() {
    let usual = fixture("dgx-h100");
    let bare = without_block(&usual, "device mlx5_");
    let ran = compare(&usual, &vec![bare; 4], &[]);
    assert_eq!(ran.code, Some(1));
    assert_has(&ran.stdout, &["missing, usually there"]);
}
