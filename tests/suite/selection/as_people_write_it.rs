//! Selections as people type them: each is read as it was meant, or gets a message.

use crate::support::{Host, Ran, assert_has, changed, fixture, many_devices, on_snapshot, words};

/// A bond in hardware, whose second leg has no device, and a bond of two devices below a VLAN.
const BONDED: &str = "rdma-hook snapshot 1
class infiniband
class infiniband_verbs
class infiniband_mad
node rdma_cm 10:266
function pci0000:00/0000:03:00.0 driver=mlx5_core net=eth0 upper=bond0
device mlx5_bond_0
node uverbs0 231:192
function pci0000:00/0000:03:00.1 driver=mlx5_core net=eth1 upper=bond0
function pci0000:00/0000:04:00.0 driver=mlx5_core net=eth2 upper=bond1
device mlx5_2
node uverbs2 231:194
function pci0000:00/0000:05:00.0 driver=mlx5_core net=eth3 upper=bond1
device mlx5_3
node uverbs3 231:195
";

fn plan_on(snapshot: &str, policy: &str, selection: &str) -> Ran {
    on_snapshot(snapshot, policy, &["plan", "--json", "--", selection], &[])
}

fn plan(selection: &str) -> Ran {
    plan_on(&fixture("dgx-h100"), "", selection)
}

/// The N of each `mlx5_N`.
fn numbers(ran: Ran) -> String {
    words(&ran.json()["given"], "").replace("mlx5_", "")
}

#[test]
fn ranges_braces_paths_and_globs_are_read_as_meant() {
    for (selection, expected) in [
        ("mlx5_[0-11]", "0 1 2 3 4 5 6 7 8 9 10 11"),
        ("mlx5_[0-15]", "0 1 2 3 4 5 6 7 8 9 10 11"),
        ("mlx5_[08-11]", "8 9 10 11"),
        ("mlx5_[0,3,4]", "0 3 4"),
        ("mlx5_[0, 3-4;10]:1", "0 3 4 10"),
        ("mlx5_[034]", "0 3 4"),
        ("mlx5_[03-6]", "0 3 4 5 6"),
        ("mlx5_[01-23]", "1 2 3 4 5 6 7 8 9 10 11"),
        ("mlx5_[01-22]", "1 2 3 4 5 6 7 8 9 10 11"),
        ("mlx5_[^0-8]", "9"),
        ("mlx5_[!0-8]", "9"),
        ("[1,10-11]", "1 10 11"),
        ("/dev/infiniband/uverbs[9-10]", "9 10"),
        ("numa=[1-3]+min-rate=400", "6 9 10 11"),
        ("near=1b:00.0+mlx5_[0-5]", "0"),
        ("all,^mlx5_{1,2,7,8}", "0 3 4 5 6 9 10 11"),
        ("^mlx5_[1-2,7-11]", "0 3 4 5 6"),
        ("mlx5_{9..11}", "9 10 11"),
        ("{0,mlx5_{3,1{0,1}}}", "0 3 10 11"),
        ("0-2,^/dev/infiniband/uverbs0", "1 2"),
        ("0-2,^/sys/class/infiniband/mlx5_1/", "0 2"),
        ("0-2,^mlx5_1/1", "0 2"),
        ("0-3,^0000:29:00.*", "0 3"),
        ("0-3,^29:00.?", "0 3"),
        ("0-3,^0000:29:00", "0 3"),
        ("0-3,^00000000:29:*", "0 3"),
        ("0-3,^ibp41*", "0 3"),
        ("uverbs1?", "10 11"),
        ("*0", "0 10"),
    ] {
        assert_eq!(numbers(plan(selection).quietly()), expected, "{selection}");
    }
    let roce = plan_on(&fixture("sriov-node"), "", "link=RoCE+kind=pf");
    assert_eq!(numbers(roce.quietly()), "1");
}

#[test]
fn a_value_with_two_readings_gets_a_warning_that_shows_the_other() {
    for (selection, expected, advice) in [
        ("numa=0,1", "0 1 2 3 4 5", "write numa=0,numa=1"),
        ("0-2,^link=ethernet,ib", "0 1 2", "link=ethernet,link=ib"),
        ("mlx5_[10]", "0 1", "write mlx5_10"),
        ("mlx5_[03-69]", "3 4 5 6 7 8 9 10 11", "put commas"),
        ("8-11+mlx5_[0-39]", "8 9 10 11", "put commas"),
        ("0-1,^mlx5", "0 1", "write mlx5*"),
        ("0-1,^mxl5_1", "0 1", "\"mlx5_1\""),
        ("0-1,^mlx5-1", "0 1", "\"mlx5_1\""),
        ("0-1,^mlx_[0-1]", "0 1", "\"mlx5_0\""),
        ("0-1,^mlx5_.*", "0 1", "\"mlx5_*\""),
        ("0-1,^[mlx5_1]", "0 1", "\"mlx5_1\""),
        ("0-1,^umad1", "0 1", "its device, mlx5_1"),
        ("0-1,^roce", "0 1", "write link=roce"),
        ("0-1,^VF", "0 1", "write kind=vf"),
        ("0-1,^mlx5_core", "0 1", "write driver=mlx5_core"),
        ("0-1,^driver=mlx5core", "0 1", "driver=mlx5_core?"),
        ("0-1,^driver=mlx", "0 1", "driver=mlx5_core?"),
        ("0-1,^mlx5_1-mlx5_3", "0 1", "write mlx5_[1-3]"),
        ("0-1,^mlx5_1-2", "0 1", "write mlx5_[1-2]"),
        ("0-1,^mlx5_1:mlx5_2", "0 1", "write mlx5_1,mlx5_2"),
        ("0-1,^mlx5_1.mlx5_2", "0 1", "write mlx5_1,mlx5_2"),
        ("0-1,^0000:29", "0 1", "write 0000:29*"),
        ("0-1,^mlx5_0+mlx5_1", "0 1", "write a comma"),
        ("0,numa=0+numa=1", "0", "write a comma"),
        (
            "0,mxl5_[3-5]",
            "0",
            "selects nothing: did you mean \"mlx5_3\"",
        ),
        ("0-1,^$STORAGE", "0 1", "'$'"),
        ("0-1,^!mlx5_1", "0 1", "only ^ excludes"),
    ] {
        let ran = plan(selection).warns(&["RDMA_VISIBLE_DEVICES", advice]);
        assert_eq!(numbers(ran), expected, "{selection}");
    }
}

#[test]
fn a_number_after_a_name_is_an_index_and_says_so_where_that_matters() {
    let ran = plan_on(&fixture("sriov-node"), "", "mlx5_0,3").warns(&["write mlx5_[0,3]"]);
    assert_eq!(numbers(ran), "0 1");
}

#[test]
fn a_group_without_its_sign_is_pointed_out() {
    let (host, groups) = (fixture("dgx-h100"), "[groups]\nstorage = 'mlx5_1'");
    plan_on(&host, groups, "^storage")
        .warns(&["write @storage"])
        .succeeds();
    plan_on(&host, groups, "storage").refuses(&["write @storage"]);
    for allow in ["^storage", "0,storage"] {
        let ran = on_snapshot(
            &host,
            &format!("allow = '{allow}'\n{groups}"),
            &["doctor"],
            &[],
        );
        assert_has(&ran.stdout, &["write @storage", "[doubtful-term]"]);
    }
}

#[test]
fn an_exclusion_for_another_host_stays_quiet() {
    for selection in [
        "^mlx5_12,mlx5_bond_0,mlx4_0,eth0,99,ff:00.0,rocep*,mlx5_[20-23]",
        "^=mlx5",
        "1,numa=0",
        "mlx5_0,3",
        "0,rocep*,*p0,mlx5_[20-23],driver=mlx4_core,^mlx5_0.100",
        "driver=mlx5,0,^driver=efa,mlx5_99",
    ] {
        plan(selection).quietly().succeeds();
    }
}

#[test]
fn another_languages_syntax_is_refused_with_ours() {
    for (selection, expected) in [
        ("all,!mlx5_1", "only ^ excludes"),
        ("all,-mlx5_*", "only ^ excludes"),
        ("all,!mlx5_[0-3]", "only ^ excludes"),
        ("all except mlx5_1", "only ^ excludes"),
        ("link!=ib", "only ^ excludes"),
        ("link=ib,ethernet", "link=ib,link=ethernet"),
        ("[mlx5_0, mlx5_1]", "without brackets"),
        ("mlx5", "write mlx5*"),
        ("roce", "write link=roce"),
        ("numa=0-1", "numa=[0-1]"),
        ("numa=0+^mlx5_1", "^ after a comma"),
        ("mlx5_{0,1", "not closed"),
        ("mlx5_{0,99}", "no device matches \"mlx5_99\""),
        ("mlx5_[11-0]", "write 0-11"),
    ] {
        plan(selection).refuses(&[expected]);
    }
}

#[test]
fn ranges_and_braces_count_against_the_limit() {
    for selection in [
        "mlx5_[0-4096]",
        "mlx5_[0-99999999999999999999999]",
        "^a[0-99][0-99]",
        "^a[0-2999],b{0..2999}",
        &format!("^{}", "{a,b}".repeat(50)),
    ] {
        plan(selection).refuses(&["limit of 4096 terms"]);
    }
    let given = plan_on(&many_devices(1024), "", "mlx5_[0-4095]").json()["given"].take();
    assert_eq!(given.as_array().unwrap().len(), 1024);
}

#[test]
fn a_bond_stands_for_the_devices_below_it() {
    let host = Host::replay(BONDED);
    host.sh("cd /sys/devices/virtual/net; mkdir bond1.7; ln -s ../bond1.7 bond1/upper_bond1.7")
        .succeeds();
    for (selection, expected) in [
        ("bond0", "mlx5_bond_0"),
        ("bond1", "mlx5_2 mlx5_3"),
        ("bond1.7", "mlx5_2 mlx5_3"),
        ("^bond0", "mlx5_2 mlx5_3"),
        ("^bond1*", "mlx5_bond_0"),
    ] {
        let ran = host.enroot(&format!("RDMA_VISIBLE_DEVICES='{selection}'"));
        assert_eq!(ran.quietly().view().names, expected, "{selection}");
    }
    let recorded = host.sh("rdma-hook snapshot").ok().stdout;
    assert_eq!(numbers(plan_on(&recorded, "", "bond1.7")), "2 3");
    host.enroot("RDMA_VISIBLE_DEVICES=^mlx5_bond")
        .warns(&["excludes nothing", "mlx5_bond*"])
        .succeeds();
}

#[test]
fn a_policy_in_another_languages_syntax_is_an_error_that_shows_ours() {
    for selection in [
        "all,!mlx5_1",
        "all,-mlx5_1",
        "all \u{2013}mlx5_1",
        "all-mlx5_1",
        "all,~mlx5_[1-2]",
        "all,!@storage",
        "all except mlx5_1",
        "all, NOT mlx5_1",
        "mlx5_0 # mlx5_1 is for storage",
        "mlx5_0 // mlx5_1",
        "link=ib and numa=1",
        "link=ib && numa=1",
    ] {
        for key in ["allow", "default", "[groups]\ncompute"] {
            let policy = format!("{key} = '{selection}'");
            plan_on(&fixture("dgx-h100"), &policy, "all").refuses(&["config.toml, line", "^"]);
        }
    }
    let policy = "allow = 'mlx5_0 and mlx5_1, mlx5_99'";
    assert_eq!(numbers(plan_on(&fixture("dgx-h100"), policy, "all")), "0 1");
}

#[test]
fn doctor_tells_of_each_term_of_the_policy_that_matches_nothing() {
    let policy = "allow = '^mlx5_bond,mlx5_99'\n[groups]\nhalves = 'numa=0,1'\nfine = 'mlx5_[2-9]'";
    let report = on_snapshot(BONDED, policy, &["doctor", "--json"], &[]).json();
    assert_eq!(
        words(&report["findings"], "check"),
        "doubtful-term doubtful-term unmatched-term unmatched-term unmatched-term"
    );
    assert_has(
        &words(&report["findings"], "message"),
        &["mlx5_bond*", "numa=0,numa=1", "\"allow\", \"mlx5_99\""],
    );
}

#[test]
fn doctor_warns_of_a_key_that_became_a_group() {
    for line in [
        "on-unavailable = 'fail'",
        "Log-File = 'x'",
        "default = 'all'",
    ] {
        let ran = on_snapshot(BONDED, &format!("[groups]\n{line}"), &["doctor"], &[]);
        assert_has(&ran.stdout, &["[misplaced-key]"]);
    }
    for line in ["management = 'never'", "management = 'Never'"] {
        let ran = on_snapshot(BONDED, &format!("[groups]\n{line}"), &["doctor"], &[]);
        assert_has(&ran.stdout, &["above [groups]"]);
    }
}

#[test]
fn a_bonds_second_leg_is_healthy_and_a_lone_function_without_a_device_is_not() {
    let doctor = |snapshot: &str| on_snapshot(snapshot, "", &["doctor", "--strict"], &[]);
    let renamed = BONDED.replace("mlx5_bond_0", "storage");
    for snapshot in [BONDED, &renamed, &BONDED.replace(" upper=bond0", "")] {
        doctor(snapshot).succeeds();
    }
    let unbonded = doctor(&renamed.replace(" upper=bond0", ""));
    assert_has(&unbonded.stdout, &["0000:03:00.1", "[no-verbs]"]);
    let all_down = doctor(&changed("gb300-roce", "state=active", "state=down"));
    assert_has(&all_down.stdout, &["(rdma_rail0): port 1 is down"]);
}
