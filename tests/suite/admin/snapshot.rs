//! `snapshot`, and snapshots as untrusted input.

use crate::support::{Host, assert_has, changed, fixture, fixture_names, on_snapshot, run};

#[test]
fn a_host_its_snapshot_and_the_fixture_give_the_same_answers() {
    for name in fixture_names() {
        let host = Host::named(&name);
        let taken = host.sh("rdma-hook snapshot").quietly().stdout;
        // These lines stand for a topology file, which the replayed host lacks.
        let fixture: String = fixture(&name)
            .split_inclusive('\n')
            .filter(|line| !line.starts_with("nvswitch-management"))
            .collect();
        for args in [
            &["list", "--json"][..],
            &[
                "plan",
                "--json",
                "--enroot",
                "--privileged",
                "numa=0,kind=virtual",
            ],
        ] {
            let live = host.sh(&format!("rdma-hook {}", args.join(" "))).json();
            assert_eq!(on_snapshot(&taken, "", args, &[]).json(), live, "{name}");
            assert_eq!(on_snapshot(&fixture, "", args, &[]).json(), live, "{name}");
        }
        let findings = |snapshot: &str| on_snapshot(snapshot, "", &["doctor"], &[]).stdout;
        assert_eq!(findings(&taken), findings(&fixture), "{name}");
        assert_eq!(
            Host::replay(&taken).sh("rdma-hook snapshot").ok().stdout,
            taken,
            "{name}"
        );
    }
}

#[test]
fn faults_survive_a_snapshot() {
    let faulty = changed(
        "dgx-h100",
        "uverbs1 231:193",
        "uverbs1 231:193 file=missing",
    )
    .replace("uverbs2 231:194", "uverbs2 231:194 file=231:5")
    .replace("uverbs3 231:195", "uverbs3 ?")
    .replace("device mlx5_4 ", "device mlx5_4 no-directory ")
    .replace("device mlx5_5 ", "device mlx5_5 unreadable ");
    let host = Host::replay(&faulty);
    let live = host.sh("rdma-hook list").ok().stdout;
    assert_eq!(live.matches("broken").count(), 5);
    host.sh("rdma-hook snapshot | rdma-hook list --snapshot /dev/stdin")
        .prints(live.trim_end());
}

#[test]
fn guids_can_be_replaced_also_in_names_but_an_unset_one_stays() {
    let host = Host::replay(&changed(
        "connectx6-vfs",
        "device mlx5_1 ",
        "device ibx0c42a10300000210 ",
    ));
    let taken = host.sh("rdma-hook snapshot --replace-guids").ok().stdout;
    assert!(!taken.contains("0c42"), "{taken}");
    assert_has(
        &taken,
        &[
            "mlx5_0 guid=0200:0000:0001:0000",
            "ibx0200000000020000 guid=0200:0000:0002:0000",
            "guid=0000:0000:0000:0000",
        ],
    );
}

#[test]
fn one_saved_on_windows_or_indented_in_a_mail_reads_the_same() {
    let list = |snapshot: &str| on_snapshot(snapshot, "", &["list", "--json"], &[]).json();
    assert_eq!(
        list(&format!(
            "\u{feff}\n{}",
            fixture("dgx-h100").replace('\n', " \r\n\t")
        )),
        list(&fixture("dgx-h100"))
    );
}

#[test]
fn a_newer_version_and_what_is_no_snapshot_get_clear_messages() {
    on_snapshot("rdma-hook snapshot 5\nhologram x", "", &["list"], &[])
        .refuses(&["version 5", "upgrade rdma-hook"]);
    for text in ["", "{}", "rdma-hook snapshot 0"] {
        on_snapshot(text, "", &["list"], &[]).refuses(&["not a snapshot"]);
    }
}

#[test]
fn no_path_in_a_snapshot_leads_outside_and_mistakes_name_their_line() {
    for (line, cause) in [
        ("function ../../etc", "not a plain path"),
        ("function /etc", "not a plain path"),
        ("function a/./b", "not a plain path"),
        ("function a driver=../../../etc", "cannot be a name"),
        ("function a net=..", "cannot be a name"),
        ("device ../x", "cannot be a name"),
        ("device 'a\x1b[2J'", "cannot be a name"),
        ("node ../../etc/passwd 1:3", "cannot be a name"),
        ("node sda 8:0", "uverbsN"),
        ("link by-path/../../x uverbs0", "cannot be a name"),
        ("link by-path/x ../../etc/passwd", "cannot be a name"),
        ("link ../x uverbs0", "by-ibdev/NAME"),
        ("class ../..", "unknown class"),
        ("node uverbs0 231:192", "appears twice"),
        ("port 9 speed=1", "does not take \"speed=1\""),
        ("port 9 rate='fast", "quote is not closed"),
    ] {
        let snapshot = format!("{}{line}\n", fixture("connectx3"));
        on_snapshot(&snapshot, "", &["try"], &[])
            .refuses(&[&format!("line {}", snapshot.lines().count()), cause]);
    }
}

#[test]
fn a_replay_writes_nothing_through_the_links_that_it_makes() {
    let through_a_link =
        "function pci0000:80/0000:80:01.0/0000:81:00.0/driver/0000:99:00.0 driver=x vendor=1\n";
    on_snapshot(&(fixture("connectx3") + through_a_link), "", &["try"], &[])
        .refuses(&["cannot replay", "0000:81:00.0/driver"]);
}

#[test]
fn a_gid_entry_that_a_snapshot_lacks_is_not_taken_for_empty() {
    let plan = |setting| {
        let variables = [("RDMA_REQUIRE", "settings"), setting];
        let args = ["plan", "--enroot", "mlx5_1"];
        on_snapshot(&fixture("sriov-node"), "", &args, &variables)
    };
    assert_eq!(plan(("NCCL_IB_DISABLE", "1")).code, Some(1));
    assert_eq!(plan(("NCCL_IB_GID_INDEX", "5")).code, Some(0));
}

#[test]
fn the_most_ports_below_a_long_path_take_little_memory() {
    let path = vec!["a".repeat(250); 4].join("/");
    let snapshot = format!(
        "rdma-hook snapshot 3\nclass infiniband\nclass infiniband_verbs\n\
         function {path}/0000:01:00.0\ndevice wide0\nnode uverbs0 231:192\n\
         port 1-65536 link=Ethernet state=active gid=routable gid-index=3\n"
    );
    let host = Host::named("no-rdma");
    let mut list = host.shell("ulimit -v 262144; rdma-hook list --snapshot /dev/stdin");
    assert_has(&run(&mut list, snapshot).ok().stdout, &["wide0"]);
}

#[test]
fn one_that_is_cut_short_anywhere_or_doubled_is_refused_for_that() {
    let taken = Host::named("pcie-4gpu-1nic")
        .sh("rdma-hook snapshot")
        .quietly()
        .stdout;
    let lengths = ("rdma-hook snapshot 4".len()..taken.len() - 1).step_by(37);
    for length in lengths.chain([taken.len() - 2]) {
        on_snapshot(taken.get(..length).unwrap(), "", &["list"], &[]).refuses(&["cut short"]);
    }
    on_snapshot(&taken.repeat(2), "", &["list"], &[]).refuses(&["one task in each file"]);
    let saved = format!("\u{feff}{}\r\n# from gpu17", taken.replace('\n', "\r\n"));
    on_snapshot(&saved, "", &["list"], &[]).quietly().succeeds();
}

#[test]
fn it_records_the_policy_and_doctor_judges_by_that() {
    let host = Host::named("dgx-h100");
    host.set_policy(
        "default = '@rails' # see the ticket\nmemlock = '1GB'\nlog_file = '/var/log/a \"b\".log'\n\
         [groups]\nrails = 'mlx5_[0,3-6] ^ mlx5_{4,5}'\n[expect]\n'@rails' = 4",
    );
    assert!(
        !host
            .sh("rdma-hook snapshot | tee host.txt")
            .quietly()
            .stdout
            .contains("ticket")
    );
    host.set_policy("");
    let ran = host.sh("rdma-hook doctor --health --snapshot host.txt");
    assert_has(&ran.stdout, &["error: the policy expects 4", "has 3"]);
    host.sh("rdma-hook doctor --health --snapshot host.txt --config /dev/null")
        .succeeds();
}

#[test]
fn a_policy_gives_no_guid_away() {
    let host = Host::named("sriov-node");
    for guid in [
        "0c42:a103:0000:0200",
        "0x0c42a10300000200",
        "ibx0c42a10300000200",
    ] {
        host.set_policy(&format!("allow = '{guid}'"));
        assert_has(&host.sh("rdma-hook snapshot").ok().stdout, &[guid]);
        assert!(
            !host
                .sh("rdma-hook snapshot --replace-guids")
                .ok()
                .stdout
                .contains("0c42")
        );
    }
}
