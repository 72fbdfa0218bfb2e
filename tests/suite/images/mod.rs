//! Real builds of rdma-core, in containers that the real runc starts on a replayed host. `tests/run`
//! turns these on.

mod containment;
mod drivers;
mod gpudirect;
mod unnoticed;
mod verdicts;

use std::process::Command;
use std::sync::LazyLock;

use serde_json::json;

use crate::support::{Bundle, CHECKOUT, Host, Ran, fixture, run};

static CACHE: LazyLock<String> = LazyLock::new(|| {
    let mut setup = Command::new(format!("{CHECKOUT}/tests/images/setup"));
    run(&mut setup, "").ok().stdout.trim().to_owned()
});

/// It has `mlx5_0` and `bnxt_re0`.
fn host() -> Host {
    let host = Host::with_real_nodes(&fixture("mixed-vendors"));
    host.sh("ln -s rdma-hook /run/bin/rdma-hook-runtime")
        .succeeds();
    host
}

/// A container with a read-only root and none of the host's programs. `recipe` is a script with the
/// functions of `tests/images/parts.sh`.
fn image<'a>(host: &'a Host, recipe: &str, variables: &[&str]) -> Bundle<'a> {
    let variables: Vec<_> = variables
        .iter()
        .map(|it| it.replace("$CACHE", &CACHE))
        .collect();
    let mut bundle = Bundle::new(host, &Vec::from_iter(variables.iter().map(String::as_str)));
    bundle.config["mounts"].as_array_mut().unwrap().pop();
    let script = format!(
        "cd {}/rootfs; rm -rf etc/libibverbs.d; . {CHECKOUT}/tests/images/parts.sh; {recipe}",
        bundle.directory
    );
    let mut shell = host.shell("exec bash -euc \"$SCRIPT\"");
    run(shell.env("SCRIPT", script).env("CACHE", &*CACHE), "").succeeds();
    bundle.with("process/args", json!(["/busybox", "echo", "started"]))
}

/// Without runc's own line for a start hook that has failed.
fn through_wrapper(bundle: &Bundle) -> Ran {
    let mut ran = bundle.run_with("rdma-hook-runtime");
    let lines = ran.stderr.split_inclusive('\n');
    ran.stderr = lines
        .filter(|line| !line.contains("error running hook"))
        .collect();
    ran
}

/// As the NRI plugin arranges it.
fn with_start_hook(bundle: Bundle) -> Bundle {
    let step = json!({ "path": "/dev/infiniband/.rdma-hook/rdma-hook", "args": ["rdma-hook", "step", "--start-hook"] });
    bundle
        .with_hook("createRuntime", "prestart")
        .plus("hooks/startContainer", step)
}
