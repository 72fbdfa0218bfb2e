//! Malformed and oversized input: one clear line, quickly, in little memory.

use crate::support::{Bundle, HOOK, Host, Ran, command, run};

/// With at most 256 MiB and ten seconds.
fn capped(host: &Host, script: &str, stdin: &str) -> Ran {
    run(
        &mut host.shell(&format!("ulimit -v 262144; ulimit -t 10; {script}")),
        stdin,
    )
}

#[test]
fn a_bad_state_gets_one_line() {
    for (state, cause) in [
        ("", "no container state on stdin"),
        (" \n", "no container state on stdin"),
        ("{", "no OCI container state"),
        ("[]", "not a JSON object"),
        ("\u{0}\u{1}", "not a JSON object"),
        (r#"{"pid": "x"}"#, "no OCI container state"),
        (r#"{"status": "dancing"}"#, "dancing"),
        (
            r#"{"pid": 5, "status": "creating", "bundle": "/no/such\nbundle"}"#,
            "/no/such\\nbundle/config.json",
        ),
        ("{}", "bundle"),
    ] {
        run(&mut command(HOOK), state).refuses(&[cause]);
    }
}

#[test]
fn a_bad_config_gets_one_line() {
    let host = Host::named("sriov-node");
    let stage = Bundle::new(&host, &[]).stage();
    let request = r#""process": {"env": ["RDMA_VISIBLE_DEVICES=0"]}"#;
    for (config, cause) in [
        (String::new(), "no valid OCI config"),
        (
            r#"{"process": {"env": 5}}"#.to_owned(),
            "no valid OCI config",
        ),
        (format!("{{{request}}}"), "root.path"),
        (
            format!(r#"{{{request}, "root": {{"path": "gone"}}}}"#),
            "gone",
        ),
        (
            format!(r#"{{{request}, "x": {}"#, "[".repeat(100_000)),
            "no valid OCI config",
        ),
    ] {
        host.write(&format!("{}/config.json", stage.bundle.directory), config);
        stage.prestart().refuses(&[cause]);
    }
    run(&mut host.shell("rdma-hook precreate"), "").refuses(&["config on stdin"]);
}

#[test]
fn wrong_usage_exits_2() {
    // On a replay, so that a command which has become valid changes nothing on this machine.
    let host = Host::named("sriov-node");
    for args in [
        "frobnicate",
        "plan",
        "list --jason",
        "install lxc",
        "install enroot --stage=prestart --hooks-dir=/no/such",
        "--config",
    ] {
        let ran = host.sh(&format!("rdma-hook {args}"));
        assert!(
            ran.code == Some(2) && ran.stdout.is_empty() && ran.stderr.contains("--help"),
            "{ran:?}"
        );
    }
}

#[test]
fn endless_input_is_refused_at_its_limit() {
    let host = Host::named("sriov-node");
    host.sh("mkdir bundle; ln -s /dev/zero bundle/config.json")
        .succeeds();
    for (script, limit) in [
        ("rdma-hook prestart </dev/zero", "4 MiB"),
        (
            r#"echo '{"bundle": "bundle"}' | rdma-hook prestart"#,
            "16 MiB",
        ),
        ("rdma-hook precreate </dev/zero", "16 MiB"),
        ("ENROOT_ENVIRON=/dev/zero rdma-hook enroot", "16 MiB"),
        ("rdma-hook list --snapshot /dev/zero", "16 MiB"),
        ("rdma-hook plan all --config /dev/zero", "1 MiB"),
    ] {
        capped(&host, script, "").refuses(&["larger than the limit", limit]);
    }
}

#[test]
fn a_selection_has_limits_and_is_served_up_to_them() {
    let host = Host::replay(&crate::support::many_devices(1024));
    let plan = |selection: String| capped(&host, "rdma-hook plan --json \"$(cat)\"", &selection);
    let terms = |count: usize| {
        (0..count)
            .map(|n| format!("mlx5_{n}*,"))
            .collect::<String>()
    };
    assert_eq!(
        plan(terms(4096)).json()["given"].as_array().unwrap().len(),
        1024
    );
    plan(terms(4097)).refuses(&["limit of 4096 terms"]);
    plan("0,".repeat(40_000)).refuses(&["limit of 64 KiB"]);
    let long = plan("x".repeat(60_000));
    assert!(long.stderr.len() < 300, "{long:?}");
    long.refuses(&["limit of 256 bytes"]);
    plan("*a".repeat(120) + "b")
        .warns(&["matches no usable device"])
        .succeeds();
}

#[test]
fn an_environment_just_under_the_limit_is_served() {
    let host = Host::named("sriov-node");
    let variables: String = (0..400_000)
        .map(|n| format!("PCIDEVICE_{n}=0000:af:00.0\n"))
        .collect();
    let script = "cat >env; mkdir rootfs; RDMA_VISIBLE_DEVICES=allocated ENROOT_ENVIRON=env \
        ENROOT_ROOTFS=rootfs unshare -m rdma-hook enroot; grep HOOK env";
    capped(&host, script, &variables).prints("RDMA_HOOK_DEVICES=mlx5_1");
}

#[test]
fn a_small_snapshot_cannot_describe_a_huge_host() {
    let host = Host::named("no-rdma");
    let start = "rdma-hook snapshot 1\nfunction virtual\n";
    let devices: String = (0..9000).map(|n| format!("device d{n}\n")).collect();
    for (rest, limit) in [
        ("device d\nport 1-4294967295\n", "65536 ports"),
        (&devices, "8192 devices"),
        (&"netns shared\n".repeat(140_000), "131072 lines"),
    ] {
        capped(
            &host,
            "rdma-hook list --snapshot /dev/stdin",
            &format!("{start}{rest}"),
        )
        .refuses(&[limit]);
    }
}

#[test]
fn a_policy_whose_ranges_stand_for_millions_of_terms_is_refused_quickly() {
    let host = Host::named("sriov-node");
    let groups: String = (0..45_000).map(|n| format!("g{n}='m[0-4095]'\n")).collect();
    host.set_policy(&format!("[groups]\n{groups}"));
    capped(&host, "rdma-hook plan all", "").refuses(&["limit of 65536 terms"]);
}
