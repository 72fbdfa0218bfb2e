//! The machine that a command looks at. In the NRI plugin's pod that is the node, whose files the
//! pod has at other paths.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::Result;
use clap::Parser;

use crate::cli::admin::{NRI_POLICY_FILE_NAME, NriArgs};
use crate::host::{Host, Source, TOPOLOGY_FILE_NAME, Topology};
use crate::input_limits;

/// All of it, even if the command runs in a job.
pub(crate) fn whole() -> Result<Host> {
    match plugin() {
        Some(plugin) => node_of(&plugin),
        None => Host::this_machine(),
    }
}

/// With the devices that the job's cgroup denies marked as such.
pub(crate) fn as_the_job_finds_it() -> Result<Host> {
    match plugin() {
        Some(plugin) => node_of(&plugin),
        None => Host::within_this_job(),
    }
}

pub(crate) fn is_plugins_pod() -> bool {
    plugin().is_some()
}

/// The one that the plugin has put in force.
pub(crate) fn policy_in_plugins_pod() -> Option<PathBuf> {
    Some(plugin()?.host_dir.join(NRI_POLICY_FILE_NAME))
}

/// In its pod the plugin is the first process, and its arguments say where the node's files are.
fn plugin() -> Option<NriArgs> {
    let line =
        input_limits::read_file(Path::new("/proc/1/cmdline"), input_limits::PROC_FILE).ok()?;
    let words = line.strip_suffix(b"\0")?.split(|&byte| byte == 0);
    let words = Vec::from_iter(words.map(OsStr::from_bytes));
    let is_plugin = Path::new(words.first()?).ends_with("rdma-hook-nri");
    is_plugin.then(|| NriArgs::try_parse_from(words).ok())?
}

fn node_of(plugin: &NriArgs) -> Result<Host> {
    let mut source = Source::with_nodes_in(&plugin.dev_dir)?;
    let path = plugin.host_dir.join(TOPOLOGY_FILE_NAME);
    if let Some(bytes) = input_limits::read_optional_file(&path, input_limits::TOPOLOGY_FILE)? {
        source.topology = Some(Topology::from_bytes(&bytes, &path)?);
    }
    Host::scan(&Rc::new(source))
}
