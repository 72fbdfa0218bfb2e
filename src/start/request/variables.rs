//! The few variables of an environment that concern the hook.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;

use anyhow::{Context, Result};

use super::gpus::{GpuVariables, SLURM_GPUS, VISIBLE_GPUS};
use crate::start::limits;
use crate::start::phrase::quote;
use crate::start::policy::Requirement;
use crate::start::selection::{Scope, Selection, is_quote};
use crate::start::vocabulary::is_among;

/// Tells the container the names of the devices that it was given.
pub(crate) const GIVEN_DEVICES: &str = "RDMA_HOOK_DEVICES";
/// Tells the container which GID to send from.
pub(crate) const GID_INDEX: &str = "RDMA_HOOK_GID_INDEX";
pub(crate) const MIN_DEVICES: &str = "RDMA_MIN_DEVICES";
pub(crate) const REQUIRE: &str = "RDMA_REQUIRE";
const OUR_NAMES: [&str; 4] = [
    Scope::Mellanox.variable(),
    Scope::AllVendors.variable(),
    MIN_DEVICES,
    REQUIRE,
];
const SEARCH_PATH_NAMES: [&str; 3] = ["LD_LIBRARY_PATH", "CONDA_PREFIX", "PATH"];
/// Each with its label in a log.
const SLURM_NAMES: [(&str, &str); 3] = [
    ("SLURM_JOB_ID", "job"),
    ("SLURM_STEP_ID", "step"),
    ("SLURM_JOB_USER", "user"),
];
const DEVICE_PLUGIN_PREFIX: &str = "PCIDEVICE_";

/// The container's variables that say where its libraries are.
#[derive(Clone, Debug, Default)]
pub(crate) struct SearchPath {
    pub ld_library_path: String,
    pub conda_prefix: String,
    pub path: String,
}

#[derive(Debug, Default)]
pub(crate) struct Variables(BTreeMap<String, String>);

impl Variables {
    /// Reads the file that `ENROOT_ENVIRON` names. enroot has not yet tidied the lines that earlier
    /// hooks appended, so they can start with blanks.
    pub(crate) fn from_enroot_file(bytes: &[u8]) -> Self {
        let mut variables = Self::default();
        for line in limits::without_bom(bytes).split(|&byte| byte == b'\n') {
            variables.assign(line.trim_ascii_start());
        }
        variables
    }

    /// A later value replaces an earlier one. Bytes that are not UTF-8 become U+FFFD, which matches
    /// no device.
    pub(crate) fn set(&mut self, name: &[u8], value: &[u8]) {
        let is_of_use = is_among(name, &OUR_NAMES)
            || is_among(name, &[VISIBLE_GPUS, SLURM_GPUS])
            || is_among(name, &SEARCH_PATH_NAMES)
            || is_among(name, &SLURM_NAMES.map(|(name, _)| name))
            || name.starts_with(DEVICE_PLUGIN_PREFIX.as_bytes());
        if is_of_use {
            let name = String::from_utf8_lossy(name).into_owned();
            self.0
                .insert(name, String::from_utf8_lossy(value).into_owned());
        }
    }

    /// Sets the variables of a process on the host, whose paths say nothing about the container's.
    pub(crate) fn extend(&mut self, environment: impl Iterator<Item = (OsString, OsString)>) {
        for (name, value) in environment {
            if !is_among(name.as_encoded_bytes(), &SEARCH_PATH_NAMES) {
                self.set(name.as_encoded_bytes(), value.as_encoded_bytes());
            }
        }
    }

    /// Takes `NAME=value`, and passes over anything else.
    pub(crate) fn assign(&mut self, assignment: &[u8]) {
        let mut halves = assignment.splitn(2, |&byte| byte == b'=');
        if let (Some(name), Some(value)) = (halves.next(), halves.next()) {
            self.set(name, value);
        }
    }

    /// Whether any variable of ours says something, even something wrong.
    pub(crate) fn mention_rdma(&self) -> bool {
        self.has_selection() || self.has_minimum() || !self.get(REQUIRE).is_empty()
    }

    /// `None` if neither variable selects anything.
    pub(crate) fn selection(&self) -> Result<Option<(Selection, Scope)>> {
        if let Some(selection) = self.selection_of(Scope::AllVendors)? {
            return Ok(Some((selection, Scope::AllVendors)));
        }
        // For enroot's script `none` meant "do nothing", and so it does here.
        let selection = self.selection_of(Scope::Mellanox)?;
        let selection = selection.filter(|selection| !selection.is_none());
        Ok(selection.map(|selection| (selection, Scope::Mellanox)))
    }

    /// Whether the container tries to select something, even with a value that is wrong.
    pub(crate) fn has_selection(&self) -> bool {
        !matches!(self.selection(), Ok(None))
    }

    pub(crate) fn has_minimum(&self) -> bool {
        !matches!(self.min_devices(), Ok(0))
    }

    pub(crate) fn requirements(&self) -> Result<BTreeSet<Requirement>> {
        Requirement::parse_list(self.get(REQUIRE)).context(REQUIRE)
    }

    pub(crate) fn search_path(&self) -> SearchPath {
        let [ld_library_path, conda_prefix, path] =
            SEARCH_PATH_NAMES.map(|name| self.get(name).trim_matches(is_padding).to_owned());
        SearchPath {
            ld_library_path,
            conda_prefix,
            path,
        }
    }

    pub(crate) fn about_gpus(&self) -> GpuVariables {
        let [visible, slurm_count] = [VISIBLE_GPUS, SLURM_GPUS]
            .map(|name| self.get(name).trim_matches(is_padding).to_owned());
        GpuVariables {
            visible,
            slurm_count,
        }
    }

    /// What Slurm says of the job, with a label for each value.
    pub(crate) fn slurm_job(&self) -> Vec<(&'static str, String)> {
        let mut names = Vec::new();
        for (name, label) in SLURM_NAMES {
            names.extend(self.0.get(name).map(|value| (label, value.clone())));
        }
        names
    }

    pub(crate) fn min_devices(&self) -> Result<usize> {
        let value = self.get(MIN_DEVICES);
        match value.trim_matches(is_padding) {
            "" => Ok(0),
            digits => digits.parse().ok().with_context(|| {
                format!(
                    "{MIN_DEVICES} is {}; set it to a whole number such as 8, or unset it",
                    quote(value)
                )
            }),
        }
    }

    fn get(&self, name: &str) -> &str {
        self.0.get(name).map_or("", String::as_str)
    }

    fn selection_of(&self, scope: Scope) -> Result<Option<Selection>> {
        Selection::parse(self.get(scope.variable())).context(scope.variable())
    }

    /// The entries of every `PCIDEVICE_*` list.
    pub(crate) fn allocated(&self) -> Vec<String> {
        let lists = self
            .0
            .iter()
            .filter(|(name, value)| is_allocation_list(name, value));
        let ids = lists.flat_map(|(_, list)| list.split(|c| c == ',' || is_padding(c)));
        ids.filter(|id| !id.is_empty())
            .take(limits::SELECTION)
            .map(str::to_ascii_lowercase)
            .collect()
    }
}

fn is_padding(c: char) -> bool {
    c.is_whitespace() || is_quote(c)
}

/// Beside each list the device plugin sets JSON, under the same name with `_INFO`. A pool's own
/// name may end so too, which is why the value is looked at.
fn is_allocation_list(name: &str, value: &str) -> bool {
    let is_info = name.ends_with("_INFO") && value.contains('{');
    name.starts_with(DEVICE_PLUGIN_PREFIX) && !is_info
}
