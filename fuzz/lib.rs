//! What each fuzz target checks. The hook has no library, so its pure modules are compiled in by path.
#![allow(
    dead_code,
    unused_imports,
    reason = "only part of each module is used here"
)]

#[path = "../src/input/environment_file.rs"]
mod environment_file;
#[path = "../src/limits.rs"]
mod limits;
#[path = "../src/model/mod.rs"]
mod model;
#[path = "../src/phrase.rs"]
mod phrase;
#[path = "../src/plan/mod.rs"]
mod plan;
#[path = "../src/policy.rs"]
mod policy;
#[path = "../src/request/mod.rs"]
mod request;
#[path = "../src/input/runtime_args.rs"]
mod runtime_args;
#[path = "../src/select/mod.rs"]
mod select;
#[path = "../src/snapshot/mod.rs"]
mod snapshot;

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::Path;
use std::sync::LazyLock;

use model::{Container, Inventory};
use policy::Policy;
use request::Variables;

static HOST: LazyLock<Inventory> =
    LazyLock::new(|| snapshot::parse(include_str!("../testdata/sriov-node.txt")).unwrap());
static POLICY: LazyLock<Policy> = LazyLock::new(|| {
    Policy::parse(
        "allow = '^mlx5_0'\n[groups]\na = 'link=ib'\nb = '^@a'",
        Path::new(""),
    )
    .unwrap()
});

/// Whatever is asked, there is no panic, no device outside `allow` and no message of more than one line.
fn serve(host: &Inventory, variables: &Variables) {
    let container = Container {
        privileged: true,
        ..Container::default()
    };
    let given = variables.request().and_then(|request| {
        let Some(request) = request else {
            return Ok(Vec::new());
        };
        let verdicts = select::select(host, &request, &POLICY, &container)?;
        Ok(plan::plan(host, &verdicts, &request, &POLICY, &container)?.given)
    });
    match given {
        Ok(given) => assert!(!given.iter().any(|name| name == "mlx5_0")),
        Err(error) => assert!(!phrase::printable(&format!("{error:#}")).contains(char::is_control)),
    }
}

fn asking(selection: &[u8]) -> Variables {
    let mut variables = Variables::default();
    variables.set(b"RDMA_VISIBLE_DEVICES", selection);
    variables
}

pub fn selection(data: &[u8]) {
    serve(&HOST, &asking(data));
}

pub fn environment(data: &[u8]) {
    serve(&HOST, &environment_file::parse(data));
}

/// A snapshot that is accepted stays inside its replay, can be served, and is read again once written.
pub fn snapshot(data: &[u8]) {
    let Ok(host) = snapshot::parse(&String::from_utf8_lossy(data)) else {
        return;
    };
    let tree = snapshot::tree::Tree::of(&host);
    for path in tree
        .directories
        .iter()
        .chain(tree.files.keys())
        .chain(tree.nodes.keys())
        .chain(tree.links.keys())
    {
        assert!(
            path.starts_with("/sys/") || path.starts_with("/dev/infiniband"),
            "{path}"
        );
        assert!(!path.split('/').any(|name| name == ".."), "{path}");
    }
    serve(&host, &asking(b"all"));
    assert_eq!(
        snapshot::parse(&snapshot::write(&host))
            .unwrap()
            .devices
            .len(),
        host.devices.len()
    );
}

/// A config is edited only if one of the words is a verb that creates a container.
pub fn arguments(data: &[u8]) {
    let args: Vec<_> = data
        .split(|&byte| byte == b' ')
        .map(|word| OsString::from_vec(word.to_vec()))
        .collect();
    if runtime_args::RuntimeArgs::parse(&args).config.is_some() {
        assert!(args.iter().any(|arg| arg == "create" || arg == "run"));
    }
}
