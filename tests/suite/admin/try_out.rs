//! `try`.

use crate::support::{HOOK, Host, assert_has, command, run};

fn try_out(args: &[&str]) -> std::process::Command {
    let mut hook = command(HOOK);
    hook.args(["try", "--config", "/dev/null"]).args(args);
    hook
}

#[test]
fn it_shows_the_built_in_host_beside_the_container() {
    insta::assert_snapshot!(
        run(&mut try_out(&[]), "")
            .warns(&["2 RDMA devices held"])
            .stdout
    );
}

#[test]
fn it_runs_a_command_whose_output_and_status_are_its_own() {
    let ran = run(
        &mut try_out(&[
            "0,2",
            "--",
            "sh",
            "-c",
            "ls /dev/infiniband; echo $RDMA_HOOK_DEVICES; exit 7",
        ]),
        "",
    );
    assert_eq!(
        (ran.code, ran.stdout.as_str()),
        (Some(7), "rdma_cm\nuverbs0\nuverbs3\nmlx5_0,mlx5_3\n")
    );
    assert_has(&ran.stderr, &["stand-ins"]);
    run(&mut try_out(&["0", "--", "/no/such"]), "").refuses(&["cannot run /no/such"]);
}

#[test]
fn without_a_selection_it_takes_the_environments() {
    let ran = run(
        try_out(&["--", "printenv", "RDMA_HOOK_DEVICES"]).env("MELLANOX_VISIBLE_DEVICES", "3"),
        "",
    );
    ran.prints("mlx5_1");
}

#[test]
fn it_explains_itself_where_user_namespaces_are_forbidden() {
    Host::named("no-rdma")
        .sh("unshare -Ur sh -c 'echo 0 >/proc/sys/user/max_user_namespaces; rdma-hook try'")
        .refuses(&[
            "user namespaces",
            "user.max_user_namespaces",
            "plan --snapshot",
        ]);
}

#[test]
fn the_tests_own_view_shows_a_link_that_leads_nowhere() {
    let host = Host::named("connectx3");
    let view = host
        .sh("ln -s /nowhere /sys/class/infiniband/gone; view")
        .view();
    assert_has(&view.names, &["gone(dangling)"]);
}
