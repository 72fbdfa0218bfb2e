//! `runtime`, around a program that prints its arguments. `as_root` and the guest have it around
//! real runtimes.

use serde_json::{Value, json};

use crate::support::{Bundle, Host, assert_has};

fn host_with_printing_runtime() -> Host {
    let host = Host::named("sriov-node");
    host.write(
        "/run/bin/runc",
        "#!/bin/sh\nprintf '%s|' \"${0##*/}\" \"$@\"; exit ${STATUS:-0}",
    );
    host.sh("chmod +x /run/bin/runc; cp /run/bin/runc /run/bin/other; \
        ln -s rdma-hook /run/bin/rdma-hook-runtime")
        .succeeds();
    host
}

#[test]
fn everything_but_create_and_run_passes_through_untouched() {
    let host = host_with_printing_runtime();
    let bundle = Bundle::new(&host, &["RDMA_VISIBLE_DEVICES=0"]);
    bundle.save();
    for args in [
        "--version",
        "--help",
        "--root /r --debug exec id -- run --config x",
        "delete create",
    ] {
        for wrapper in ["rdma-hook runtime", "rdma-hook-runtime"] {
            host.sh(&format!("cd {}; {wrapper} {args}", bundle.directory))
                .quietly()
                .prints(&format!("runc|{}|", args.replace(' ', "|")));
        }
    }
    assert_eq!(
        host.read(&format!("{}/config.json", bundle.directory)),
        bundle.config.to_string()
    );
    assert_eq!(
        host.sh("STATUS=42 rdma-hook-runtime state id").code,
        Some(42)
    );
}

#[test]
fn create_replaces_the_config_and_keeps_its_mode() {
    let host = host_with_printing_runtime();
    let bundle = Bundle::new(&host, &["RDMA_VISIBLE_DEVICES=0"]);
    bundle.save();
    let directory = &bundle.directory;
    host.sh(&format!(
        "chmod 640 {directory}/config.json; rdma-hook-runtime --root /r create -b {directory} id"
    ))
    .prints(&format!("runc|--root|/r|create|-b|{directory}|id|"));
    assert_eq!(
        host.sh(&format!("cat {directory}/config.json")).json(),
        bundle.precreate().json()
    );
    host.sh(&format!("cd {directory}; ls -A; stat -c %a config.json"))
        .prints("config.json\nrootfs\n640");
}

#[test]
fn an_error_reaches_the_runtimes_log_and_the_runtime_is_not_started() {
    let host = host_with_printing_runtime();
    let bundle = Bundle::new(&host, &["RDMA_VISIBLE_DEVICES=mlx5_9"]);
    bundle.save();
    let ran = host.sh(&format!(
        "rdma-hook-runtime --log log.json --log-format json create --bundle {} id",
        bundle.directory
    ));
    assert_eq!(ran.stdout, "");
    ran.refuses(&["mlx5_9"]);
    let entry = host.sh("cat log.json").json();
    assert_eq!(entry["level"], "error");
    assert_has(
        entry["msg"].as_str().unwrap(),
        &["rdma-hook: ", "no device matches \"mlx5_9\""],
    );
    assert_eq!(
        host.read(&format!("{}/config.json", bundle.directory)),
        bundle.config.to_string()
    );
}

#[test]
fn a_broken_policy_still_names_the_runtime_for_a_container_that_asks_for_nothing() {
    let host = host_with_printing_runtime();
    let bundle = Bundle::new(&host, &[]);
    bundle.save();
    host.set_policy("allow = oops\nruntime = \"other\"\nalow = 1");
    host.sh(&format!(
        "cd {}; rdma-hook-runtime run id",
        bundle.directory
    ))
    .warns(&["line 1"])
    .prints("other|run|id|");
    host.sh("echo 'runtime = \"/no/such\"' >own.toml; rdma-hook-runtime --config own.toml list")
        .refuses(&["/no/such", "\"runtime\""]);
}

#[test]
fn the_wrapper_never_runs_itself() {
    let host = host_with_printing_runtime();
    host.sh("mkdir first; ln -s /run/bin/rdma-hook first/runc; \
        PATH=$PWD/first:$PATH rdma-hook-runtime list")
        .prints("runc|list|");
}

#[test]
fn a_bundle_that_runs_again_keeps_nothing_of_the_last_time() {
    let host = host_with_printing_runtime();
    let bundle = Bundle::new(&host, &["RDMA_VISIBLE_DEVICES=5,0"]).passing("uverbs5");
    bundle.save();
    let run_after = |change: &str| {
        host.sh(&format!(
            "cd {}; {change}; rdma-hook-runtime run id >&2; cat config.json",
            bundle.directory
        ))
        .json()
    };
    host.set_policy("management = \"always\"");
    assert_has(&run_after("true").to_string(), &["umad0"]);
    host.set_policy("grant = false");
    assert_eq!(run_after("true")["linux"], bundle.config["linux"]);
    host.set_policy("");
    assert!(
        !run_after("sed -i s/DEVICES=5,0/DEVICES=3/ config.json")
            .to_string()
            .contains("uverbs0")
    );
    let last = run_after("sed -i s/DEVICES=3/DEVICES=void/ config.json");
    assert_eq!(last["linux"], bundle.config["linux"]);
    assert!(!last.to_string().contains("RDMA_HOOK"), "{last}");
}

#[test]
fn a_request_in_a_config_that_hooks_will_not_read_is_refused() {
    let host = host_with_printing_runtime();
    host.write(
        "/run/scratch/other.json",
        Bundle::new(&host, &["RDMA_VISIBLE_DEVICES=0"])
            .config
            .to_string(),
    );
    host.sh("rdma-hook-runtime run --config other.json --bundle /run id")
        .refuses(&["other.json", "bundle's config.json"]);
}

#[test]
fn restore_and_other_runtimes_flags_get_the_edits_too() {
    let host = host_with_printing_runtime();
    let bundle = Bundle::new(&host, &["RDMA_VISIBLE_DEVICES=0"]);
    for args in [
        "restore --image-path /i",
        "-r /r -l log create",
        "--platform kvm create",
    ] {
        bundle.save();
        let directory = &bundle.directory;
        let script =
            format!("rdma-hook-runtime {args} -b {directory} id >&2; cat {directory}/config.json");
        assert_eq!(host.sh(&script).json(), bundle.precreate().json(), "{args}");
    }
}

#[test]
fn a_broken_policy_never_leads_to_another_runtime() {
    let host = host_with_printing_runtime();
    for policy in [
        "allow=[\nruntime = \"other\"",
        "allow = \"\"\"\n  runtime='other' # a sandbox",
        "[groups]\nruntime = \"other\"",
    ] {
        host.set_policy(policy);
        host.sh("rdma-hook-runtime list").prints("other|list|");
    }
    for policy in [
        "runtime = other",
        "runtime = \"other",
        "runtime: other",
        "runtmie = \"other\"",
        "runtime = [\"other\"]",
        "grant = trueruntime = \"other\"",
        "runtime = \"runc\"\nruntime = \"other\"",
        "r\0u\0n\0t\0i\0m\0e\0=\0'\0o\0'\0",
    ] {
        host.set_policy(policy);
        let ran = host.sh("rdma-hook-runtime list");
        assert_eq!(ran.stdout, "", "{policy}");
        ran.refuses(&["which runtime", "config.toml, line"]);
    }
    host.sh("rdma-hook-runtime --config /etc list")
        .refuses(&["which runtime"]);
    host.set_policy("alow = 'all' # runtime = 'other'");
    host.sh("rdma-hook-runtime list").prints("runc|list|");
}

/// The file that the runtime is given for `verb`, after the engine has written `content` there.
fn later_call(bundle: &Bundle, verb: &str, content: &Value) -> Value {
    let (host, id) = (bundle.host, &bundle.id);
    host.sh(&format!("mkdir -p states/{id}")).succeeds();
    host.write(
        &format!("/run/scratch/states/{id}/config.json"),
        bundle.config.to_string(),
    );
    host.write("/run/scratch/call.json", content.to_string());
    host.sh(&format!(
        "ulimit -Sl 64; rdma-hook-runtime --root states {verb} call.json {id} >/dev/null; cat call.json"
    ))
    .quietly()
    .json()
}

#[test]
fn an_exec_gets_the_limit_and_the_variables_that_the_hook_gave_its_container() {
    let host = host_with_printing_runtime();
    host.set_policy("memlock = '1MiB'");
    let limit = |bytes: u64| json!([{ "type": "RLIMIT_MEMLOCK", "soft": bytes, "hard": bytes }]);
    let process = json!({ "env": ["A=b", "RDMA_HOOK_GID_INDEX=7"], "rlimits": limit(65536) });

    let served = Bundle::new(&host, &["RDMA_VISIBLE_DEVICES=mlx5_0"])
        .with("process/rlimits", limit(65536))
        .edited();
    assert_eq!(
        later_call(&served, "exec --process", &process),
        json!({ "env": ["A=b", "RDMA_HOOK_DEVICES=mlx5_0"], "rlimits": limit(1 << 20) })
    );
    let files = json!({ "type": "RLIMIT_NOFILE", "soft": 99, "hard": 99 });
    let served = served.plus("process/rlimits", files.clone());
    let without_limits = later_call(&served, "exec --process", &json!({ "env": [] }));
    assert_eq!(without_limits["rlimits"][0], files);
    assert_eq!(without_limits["rlimits"][1]["soft"], 1 << 20);

    let other = Bundle::new(&host, &[]).edited();
    assert_eq!(later_call(&other, "exec --process", &process), process);
}
