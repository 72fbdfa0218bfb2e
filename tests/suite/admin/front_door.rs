//! What a new user meets first.

use clap::CommandFactory;

use crate::support::{HOOK, Host, assert_has, changed, command, fixture, on_snapshot, run};

fn help(arguments: &[&str]) -> String {
    run(command(HOOK).args(arguments).arg("--help"), "").stdout
}

#[test]
fn help_starts_with_check_and_lists_every_command_once() {
    let page = help(&[]);
    let commands = page.split("\nOptions:").next().unwrap().lines();
    let commands = commands.filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    let mut listed = Vec::from_iter(commands);
    assert_eq!(listed[0], "check");
    assert_eq!(listed.last(), Some(&"finish"));

    let program = rdma_hook::Cli::command();
    let shown = program.get_subcommands().filter(|it| !it.is_hide_set());
    let mut all = Vec::from_iter(shown.map(|it| it.get_name()));
    listed.sort_unstable();
    all.sort_unstable();
    assert_eq!(listed, all);
}

#[test]
fn the_help_of_check_explains_each_word() {
    let page = help(&["check"]);
    let words =
        "ready device active gid library memlock settings traffic gpudirect nccl ucx libfabric mpi";
    for word in words.split(' ') {
        assert_has(&page, &[&format!("\n  {word} ")]);
    }
}

#[test]
fn list_marks_a_port_that_is_down() {
    let snapshot = changed("pcie-4gpu-1nic", "state=active", "state=down");
    let table = on_snapshot(&snapshot, "", &["list"], &[]).stdout;
    assert_has(&table, &["Gb/s", "PORT DOWN"]);
    assert!(!table.contains("usable"), "{table}");
}

#[test]
fn plan_shows_the_mounts_on_request() {
    let plan = |arguments: &[&str]| on_snapshot(&fixture("dgx-h100"), "", arguments, &[]).stdout;
    assert!(plan(&["plan", "all"]).lines().count() < 20);
    assert_has(
        &plan(&["plan", "all", "--mounts"]),
        &["/dev/infiniband/uverbs0"],
    );
}

#[test]
fn a_replay_says_that_it_carries_no_traffic() {
    let ran = Host::named("pcie-4gpu-1nic").sh("rdma-hook check traffic");
    assert_eq!(ran.code, Some(1));
    assert_has(
        &(ran.stdout + &ran.stderr),
        &["a replay carries no traffic"],
    );
}

#[test]
fn gpudirect_without_a_gpu_is_not_called_ok() {
    let ran = Host::named("sriov-node").sh("rdma-hook check gpudirect");
    let printed = ran.ok().stdout;
    assert_has(&printed, &["not judged", "gpudirect"]);
    assert!(!printed.contains("ok: gpudirect"), "{printed}");
}

#[test]
fn plan_points_to_enroot_where_the_default_finds_nothing_allocated() {
    let plan =
        |flags: &[&str]| on_snapshot(&fixture("dgx-h100"), "default = 'allocated'", flags, &[]);
    assert_has(&plan(&["plan", "void"]).stderr, &["add --enroot"]);
    assert_has(
        &plan(&["plan", "--enroot", "void"]).quietly().stdout,
        &["12 devices"],
    );
}
