//! `try`: what the hook does under enroot, done for real on a replayed host.

use std::collections::HashSet;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use walkdir::WalkDir;

use super::imagined::{imagined_container, imagined_variables};
use super::list::{kind_cell, status_cell};
use super::snapshot::Files;
use super::table::{Colour, Table};
use super::{replay, snapshot};
use crate::cli::admin::TryArgs;
use crate::host::{Class, Host, NODE_DIR, Source};
use crate::logging::Log;
use crate::output;
use crate::phrase::joined;
use crate::policy::{LoadedPolicy, Policy};
use crate::start::apply::ContainerMounts;
use crate::start::pipeline::asking;
use crate::start::request::Platform;
use crate::variables::{ANSWERS, Variables};

const BUILT_IN_HOST: &str = include_str!("../../testdata/sriov-node.txt");

pub(crate) fn run(args: &TryArgs, policy_path: Option<&Path>) -> Result<()> {
    let (recorded, host_name) = match &args.snapshot {
        Some(path) => (snapshot::load(path)?.host, path.display().to_string()),
        None => (
            snapshot::parse(BUILT_IN_HOST)?.host,
            "a built-in SR-IOV host".to_owned(),
        ),
    };
    // These are read first, because the replay hides the real /dev and /sys.
    let loaded = LoadedPolicy::of(policy_path);
    let container = imagined_container(&recorded, Platform::Enroot, &args.asking);
    let variables = variables_for(args, &loaded.policy);
    let log = Log::default();
    let start = asking::start_of(container, &variables, loaded, &log)?;
    let working_directory = std::env::current_dir().unwrap_or_default();

    replay::enter_host(&Files::of(&recorded))?;
    let notice = format!(
        "Replaying {host_name}. Its nodes are stand-ins (/dev/null): they open, but carry no RDMA."
    );
    if args.command.is_empty() {
        output::print(format!("{notice}\n"))?;
    } else {
        log::info!("{notice}");
    }

    let rootfs = replay::make_container()?;
    let mut answers = Vec::new();
    if let Some(start) = start {
        let mut source = Source::in_own_cgroup()?;
        // A file with errors is read again by a request that needs it, and reported then.
        source.topology = recorded.topology().ok().cloned();
        answers = start.serve_with_mounts(&ContainerMounts::already(rootfs, source)?, &log)?;
    }
    replay::enter_container()?;

    let Some((program, arguments)) = args.command.split_first() else {
        return output::print(read_back(&recorded));
    };
    // The directory may have been below /sys or /dev. The root will do then.
    let _ = std::env::set_current_dir(working_directory);
    let mut command = Command::new(program);
    for name in ANSWERS {
        command.env_remove(name);
    }
    let error = command.args(arguments).envs(answers).exec();
    Err(error).with_context(|| format!("cannot run {}", program.display()))
}

fn variables_for(args: &TryArgs, policy: &Policy) -> Variables {
    let own = Variables::of_this_process();
    match &args.selection {
        Some(selection) => imagined_variables(selection, &args.asking),
        None if own.has_selection() || policy.default.is_some() => own,
        None => imagined_variables("all", &args.asking),
    }
}

/// The host's devices beside what this process, now in the container, finds of them.
fn read_back(host: &Host) -> String {
    let visible: HashSet<_> = names_in(NODE_DIR).into_iter().flatten().collect();
    let mut devices = Table::new(&[
        "INDEX",
        "NAME",
        "ADDRESS",
        "KIND",
        "ON THE HOST",
        "IN THE CONTAINER",
    ]);
    for device in host.devices() {
        let node_names = device.nodes().map(|node| &node.name);
        let seen = joined(node_names.filter(|name| visible.contains(*name)), ",");
        let colour = if seen.is_empty() {
            Colour::Plain
        } else {
            Colour::Green
        };
        let cells = [
            &device.index.to_string(),
            device.name().unwrap_or_default(),
            device.function.address(),
            kind_cell(device),
            &status_cell(device).0,
            &seen,
        ];
        devices.row(&cells, colour);
    }

    let mut directories = Table::new(&["READ BACK FROM INSIDE", "HOLDS"]);
    for directory in [NODE_DIR.to_owned()]
        .into_iter()
        .chain(Class::ALL.map(Class::path))
    {
        if let Some(names) = names_in(&directory) {
            directories.row(&[&directory, &names.join(" ")], Colour::Plain);
        }
    }
    format!(
        "\n{}\n{}",
        devices.render(Colour::is_wanted()),
        directories.render(false)
    )
}

/// `None` if the directory does not exist.
fn names_in(directory: &str) -> Option<Vec<String>> {
    let mut names = Vec::new();
    for entry in WalkDir::new(directory)
        .min_depth(1)
        .max_depth(1)
        .sort_by_file_name()
    {
        names.push(entry.ok()?.file_name().to_string_lossy().into_owned());
    }
    // The directory of the hook's own program is no device.
    names.retain(|name| !name.starts_with('.'));
    Some(names)
}
