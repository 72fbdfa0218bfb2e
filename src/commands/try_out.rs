//! `try`: the enroot route's own code, on a replayed host.

use std::collections::HashSet;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use walkdir::WalkDir;

use crate::cli::Try;
use crate::model::{Class, Inventory, NODE_DIR};
use crate::phrase::joined;
use crate::policy::Policy;
use crate::render::list::status_cell;
use crate::render::table::{Colour, Table};
use crate::request::{GIVEN_DEVICES, Request, Variables};
use crate::snapshot::{self, tree::Tree};
use crate::{input, output, replay};

const BUILT_IN_HOST: &str = include_str!("../../testdata/sriov-node.txt");

pub fn run(args: &Try, config: Option<&Path>) -> Result<()> {
    let recorded = args
        .snapshot
        .as_deref()
        .map_or_else(|| snapshot::parse(BUILT_IN_HOST), snapshot::load)?;
    let request = request(args)?;
    let policy = request.as_ref().map(|_| Policy::load(config)).transpose()?;
    let working_directory = std::env::current_dir().unwrap_or_default();

    replay::enter_host(&Tree::of(&recorded))?;
    let host = args
        .snapshot
        .as_ref()
        .map_or("a built-in SR-IOV host".into(), |path| {
            path.display().to_string()
        });
    let notice = format!(
        "Replaying {host}. Its nodes are stand-ins (/dev/null): they open, but carry no RDMA."
    );
    if args.command.is_empty() {
        output::print(format!("{notice}\n"))?;
    } else {
        log::info!("{notice}");
    }
    let rootfs = replay::make_container()?;
    let serve =
        |(request, policy)| super::enroot::serve(rootfs, request, policy, args.asking.privileged);
    let given = request
        .as_ref()
        .zip(policy.as_ref())
        .map(serve)
        .transpose()?;
    replay::enter_container()?;

    let Some((program, arguments)) = args.command.split_first() else {
        return output::print(read_back(&recorded));
    };
    // It may have been below /sys or /dev; the root will do then.
    let _ = std::env::set_current_dir(working_directory);
    let error = Command::new(program)
        .args(arguments)
        .envs(given.map(|names| (GIVEN_DEVICES, names.join(","))))
        .exec();
    Err(error).with_context(|| format!("cannot run {}", program.display()))
}

fn request(args: &Try) -> Result<Option<Request>> {
    if args.selection.is_none()
        && let Some(request) = input::with_own_environment(Variables::default()).request()?
    {
        return Ok(Some(request));
    }
    super::imagined_request(args.selection.as_deref().unwrap_or("all"), &args.asking)
}

/// The host's devices beside what this process, now in the container, finds of them.
fn read_back(host: &Inventory) -> String {
    let nodes = names_in(NODE_DIR).unwrap_or_default();
    let visible: HashSet<_> = nodes.iter().collect();
    let mut table = Table::new(&[
        "INDEX",
        "NAME",
        "ADDRESS",
        "KIND",
        "ON THE HOST",
        "IN THE CONTAINER",
    ]);
    for (index, device) in host.devices.iter().enumerate() {
        let function = &device.function;
        let seen = joined(
            device
                .nodes()
                .map(|node| &node.name)
                .filter(|name| visible.contains(name)),
            ",",
        );
        let colour = if seen.is_empty() {
            Colour::Plain
        } else {
            Colour::Green
        };
        let cells = [
            &index.to_string(),
            device.name(),
            function.address(),
            function.kind().name(),
            &status_cell(device).0,
            &seen,
        ];
        table.row(cells.map(str::to_owned), colour);
    }
    let mut listing = Table::new(&["READ BACK FROM INSIDE", "HOLDS"]);
    for directory in [NODE_DIR.to_owned()]
        .into_iter()
        .chain(Class::ALL.map(Class::path))
    {
        if let Some(names) = names_in(&directory) {
            listing.row([directory, names.join(" ")], Colour::Plain);
        }
    }
    format!(
        "\n{}\n{}",
        table.render(super::wants_colour()),
        listing.render(false)
    )
}

fn names_in(directory: &str) -> Option<Vec<String>> {
    let entries = WalkDir::new(directory)
        .min_depth(1)
        .max_depth(1)
        .sort_by_file_name()
        .into_iter();
    entries
        .map(|entry| Some(entry.ok()?.file_name().to_string_lossy().into_owned()))
        .collect()
}
