//! `init`, and the policy that it prints.

use crate::support::{Host, Ran, assert_has, changed, fixture, fixture_names, on_snapshot, words};

fn init(snapshot: &str) -> Ran {
    on_snapshot(snapshot, "", &["init"], &[])
}

fn given(snapshot: &str, policy: &str, selection: &str) -> String {
    let args = ["plan", "--enroot", "--json", selection];
    words(
        &on_snapshot(snapshot, policy, &args, &[]).json()["given"],
        "",
    )
}

fn mlx5(numbers: &str) -> String {
    Vec::from_iter(numbers.split(' ').map(|it| format!("mlx5_{it}"))).join(" ")
}

fn rails_of(machine: &str) -> Option<String> {
    Some(match machine {
        "aws-b200" => {
            "rdmap79s0 rdmap96s0 rdmap113s0 rdmap130s0 rdmap147s0 rdmap164s0 rdmap181s0 rdmap198s0"
                .to_owned()
        }
        "aws-p4d" => "rdmap16s27 rdmap32s27 rdmap144s27 rdmap160s27".to_owned(),
        "azure-ndv5" => mlx5("ib0 ib1 ib2 ib3 ib4 ib5 ib6 ib7"),
        "bluefield" | "connectx6-vfs" => mlx5("0 1"),
        "connectx3" | "guest" | "mixed-vendors" | "pcie-4gpu-1nic" | "sriov-node" => mlx5("0"),
        "dgx-a100" => mlx5("0 1 2 3 6 7 8 9"),
        "dgx-h100" => mlx5("0 3 4 5 6 9 10 11"),
        "gb300-infiniband" => mlx5("0 1 2 3"),
        "gb300-roce" => "rdma_vf_rail0 rdma_vf_rail1 rdma_vf_rail2 rdma_vf_rail3".to_owned(),
        "hgx-b200" => mlx5("4 5 6 7 8 9 10 11"),
        "intel-e810" => "irdma0 irdma1".to_owned(),
        "oci-h100" => mlx5("0 1 3 4 5 6 7 8 9 10 12 13 14 15 16 17"),
        "roce-kubernetes" => mlx5("0 1 2 3 4 5 6 7"),
        "vera-rubin" => mlx5("0 1 2 5 6 7 8 11"),
        _ => return None,
    })
}

#[test]
fn it_finds_the_rails_of_every_machine_and_names_each_other_device() {
    for name in fixture_names() {
        let (snapshot, ran) = (fixture(&name), init(&fixture(&name)));
        let Some(rails) = rails_of(&name) else {
            assert!(name.starts_with("no-"), "{name}");
            ran.refuses(&["run `init` on a good node"]);
            continue;
        };
        // The record of this one has its rails down.
        let is_sick = name == "gb300-roce";
        let policy = match is_sick {
            true => ran.warns(&["this very node is sick", "state=down"]).stdout,
            false => ran.quietly().stdout,
        };
        for selection in ["void", "all"] {
            assert_eq!(given(&snapshot, &policy, selection), rails, "{name}");
        }
        let health = on_snapshot(&snapshot, &policy, &["doctor", "--health"], &[]);
        assert_eq!(health.code, Some(is_sick.into()), "{name}");
        let devices = on_snapshot(&snapshot, "", &["list", "--json"], &[]).json();
        assert_has(
            &policy,
            &Vec::from_iter(words(&devices["devices"], "name").split(' ')),
        );
    }
}

#[test]
fn storage_ports_as_fast_as_the_rails_or_dead_are_left_out() {
    for storage in ["state=active rate='400", "state=down rate='10"] {
        let dgx = changed("dgx-h100", "state=active rate='200", storage);
        let policy = init(&dgx).quietly().stdout;
        assert_has(&policy, &["# Left out: mlx5_1, mlx5_2, mlx5_7, mlx5_8 ("]);
        let host = Host::replay(&dgx);
        host.set_policy(&policy.replace("\"never\"", "\"always\""));
        let view = host
            .enroot("MELLANOX_VISIBLE_DEVICES=all RDMA_REQUIRE=^library,^memlock")
            .view();
        assert_eq!(view.names.split(' ').count(), 8);
        host.sh("rdma-hook doctor --health").succeeds();
    }
}

#[test]
fn a_lost_card_shifts_nothing_and_is_named_by_its_address() {
    let dgx = fixture("dgx-h100");
    let policy = init(&dgx).quietly().stdout;
    let blocks = dgx
        .split("\n\n")
        .filter(|it| !it.contains("device mlx5_0 "));
    let mut shifted = Vec::from_iter(blocks).join("\n\n");
    for number in 1..12 {
        shifted = shifted.replace(
            &format!("device mlx5_{number} "),
            &format!("device mlx5_{} ", number - 1),
        );
    }
    assert_eq!(given(&shifted, &policy, "void"), mlx5("2 3 4 5 8 9 10"));
    let ran = on_snapshot(&shifted, &policy, &["doctor", "--health"], &[]);
    assert_has(
        ran.stdout.lines().next().unwrap(),
        &["error: ", "has 7; gone: 0000:18:00.0;"],
    );
    assert_eq!(ran.code, Some(1));

    let ran = on_snapshot(
        &shifted,
        "[expect]\n'mlx5_10,mlx5_11,^mlx5_20' = 2",
        &["doctor", "--health"],
        &[],
    );
    assert_has(&ran.stdout, &["error: ", "gone: mlx5_11;"]);
}

#[test]
fn on_a_sick_node_it_says_so_and_keeps_the_rail() {
    for fault in ["state=down rate='10", "state=active rate='100"] {
        let sick = fixture("dgx-h100").replacen("state=active rate='400", fault, 1);
        let policy = init(&sick)
            .warns(&["this very node is sick", "0000:18:00.0"])
            .stdout;
        let (warning, rest) = policy.split_once('\n').unwrap();
        assert_has(warning, &["# Warning: this very node is sick"]);
        assert_eq!(rest, init(&fixture("dgx-h100")).stdout);
    }
    let host = Host::named("dgx-h100");
    host.unbind("0000:18:00.0");
    host.sh("rdma-hook init")
        .warns(&["no driver is bound to 0000:18:00.0"])
        .succeeds();
    init(&changed("dgx-h100", "state=active", "state=down"))
        .refuses(&["no RDMA port of this node is active"]);
}

#[test]
fn second_ports_without_cables_are_no_rails() {
    let oci = fixture("oci-h100");
    let unplug = |block: &str| match block.lines().next().is_some_and(|it| it.contains(":00.1 ")) {
        true => block.replace("state=active", "state=down"),
        false => block.to_owned(),
    };
    let half = Vec::from_iter(oci.split("\n\n").map(unplug)).join("\n\n");
    let policy = init(&half).quietly().stdout;
    assert_eq!(given(&half, &policy, "void"), mlx5("0 3 5 7 9 12 14 16"));
}

#[test]
fn the_policy_of_a_vm_with_one_rail_fits_the_next_vm() {
    let vm = Vec::from_iter(fixture("azure-ndv5").split("\n\n").take(2)).join("\n");
    let policy = init(&vm).quietly().stdout;
    assert_eq!(
        given(&vm.replace("0101:00", "8f3a:00"), &policy, "void"),
        "mlx5_ib0"
    );
}

#[test]
fn its_policy_catches_a_wrong_nccl_ib_hca() {
    let host = Host::named("dgx-h100");
    let policy = host.sh("rdma-hook init").quietly().stdout;
    let start =
        || host.sh("RDMA_REQUIRE=^library,^memlock enroot-start --env NCCL_IB_HCA=mlx5_2 true");
    host.set_policy(&policy);
    start()
        .warns(&["would have refused", "NCCL_IB_HCA"])
        .succeeds();
    host.set_policy(&policy.replace("\"never\"", "\"always\""));
    start().refuses(&["the job is at fault", "NCCL_IB_HCA"]);
}

#[test]
fn it_warns_where_the_rails_are_missing_and_other_cards_are_up() {
    let dgx = fixture("dgx-h100");
    let rails_down = dgx.replace("state=active rate='400", "state=down rate='10");
    init(&rails_down)
        .warns(&["every card beside a GPU is down"])
        .succeeds();
    let blocks = dgx
        .split("\n\n")
        .filter(|it| !it.contains("device mlx5_0 "));
    init(&Vec::from_iter(blocks).join("\n\n"))
        .warns(&["8 GPUs do not share 7 rails"])
        .succeeds();
}
