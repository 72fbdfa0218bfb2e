//! The few variables of an environment that concern the hook.

use std::collections::BTreeMap;

use anyhow::{Context, Result};

use crate::phrase::quote;
use crate::policy::{Enforce, Policy, Requirements};
use crate::selection::{Scope, Selection, is_quote};
use crate::vocabulary::is_among;
use crate::{input_limits, process};

/// Tells the container the names of the devices that it was given.
pub(crate) const GIVEN_DEVICES: &str = "RDMA_HOOK_DEVICES";
/// Tells the container which GID to send from.
pub(crate) const GID_INDEX: &str = "RDMA_HOOK_GID_INDEX";
/// What the hook tells a container.
pub(crate) const ANSWERS: [&str; 2] = [GIVEN_DEVICES, GID_INDEX];
pub(crate) const MIN_DEVICES: &str = "RDMA_MIN_DEVICES";
pub(crate) const REQUIRE: &str = "RDMA_REQUIRE";
pub(crate) const VISIBLE_GPUS: &str = "NVIDIA_VISIBLE_DEVICES";
pub(crate) const CUDA_GPUS: &str = "CUDA_VISIBLE_DEVICES";
pub(crate) const SLURM_GPUS: &str = "SLURM_GPUS_ON_NODE";
const OUR_NAMES: [&str; 4] = [
    Scope::Mellanox.variable(),
    Scope::AllVendors.variable(),
    MIN_DEVICES,
    REQUIRE,
];
/// What says where a job's libraries are.
const JOB_NAMES: [&str; 8] = [
    "CONDA_PREFIX",
    "HOME",
    "IBV_DRIVERS",
    "LD_LIBRARY_PATH",
    "PATH",
    "PYTHONPATH",
    "RDMAV_DRIVERS",
    "VIRTUAL_ENV",
];
/// The libraries' own variables start with these.
const JOB_PREFIXES: [&str; 6] = ["FI_", "I_MPI_", "NCCL_", "OMPI_MCA_", "OPAL_", "UCX_"];
const SLURM_JOB: &str = "SLURM_JOB_ID";
/// The limit that `srun` passes on to its tasks.
pub(crate) const SLURM_MEMLOCK: &str = "SLURM_RLIMIT_MEMLOCK";
/// Each with its label in a log.
const SLURM_NAMES: [(&str, &str); 3] = [
    (SLURM_JOB, "job"),
    ("SLURM_STEP_ID", "step"),
    ("SLURM_JOB_USER", "user"),
];
/// A batch script is no step of srun's, and has only the second.
const SLURM_NODE_COUNTS: [&str; 2] = ["SLURM_STEP_NUM_NODES", "SLURM_JOB_NUM_NODES"];
/// Slurm sets these for a job that has NICs as a GRES. The names in them are made up.
const SLURM_NICS: [&str; 2] = ["SLURM_STEP_NICS", "SLURM_JOB_NICS"];
const NVIDIA_MOFED: &str = "NVIDIA_MOFED";
const DEVICE_PLUGIN_PREFIX: &str = "PCIDEVICE_";

#[derive(Clone, Debug, Default)]
pub(crate) struct Variables(BTreeMap<String, String>);

impl Variables {
    /// Reads the file that `ENROOT_ENVIRON` names. enroot has not yet tidied the lines that earlier
    /// hooks appended, so they can start with blanks, and have quotes that no library will see.
    pub(crate) fn from_enroot_file(bytes: &[u8]) -> Self {
        let mut variables = Self::default();
        for line in input_limits::without_bom(bytes).split(|&byte| byte == b'\n') {
            variables.assign(line.trim_ascii_start());
        }
        for (name, value) in &mut variables.0 {
            let quotes = ['"', '\''];
            let inner = value.trim_end().strip_prefix(quotes);
            if let Some(inner) = inner.and_then(|it| it.strip_suffix(quotes))
                && is_the_jobs(name.as_bytes())
            {
                *value = inner.to_owned();
            }
        }
        variables
    }

    /// A later value replaces an earlier one. Bytes that are not UTF-8 become U+FFFD, which matches
    /// no device.
    pub(crate) fn set(&mut self, name: &[u8], value: &[u8]) {
        if is_of_use(name) {
            let name = String::from_utf8_lossy(name).into_owned();
            self.0
                .insert(name, String::from_utf8_lossy(value).into_owned());
        }
    }

    pub(crate) fn of_this_process() -> Self {
        let mut variables = Self::default();
        for (name, value) in process::environment() {
            variables.set(name.as_encoded_bytes(), value.as_encoded_bytes());
        }
        variables
    }

    /// Takes what a process on the host asks for. Its paths and its settings do not reach the
    /// container. An empty variable of ours asks for nothing. An empty `MELLANOX_VISIBLE_DEVICES` counts,
    /// as it does for enroot's script.
    pub(crate) fn take_request_of(&mut self, other: &Self) {
        for (name, value) in &other.0 {
            let says_nothing =
                name.starts_with("RDMA_") && value.trim_matches(is_padding).is_empty();
            if !is_the_jobs(name.as_bytes()) && !says_nothing {
                self.0.insert(name.clone(), value.clone());
            }
        }
    }

    /// Sets those that are not set yet.
    pub(crate) fn fill_in<'a>(
        &mut self,
        defaults: impl IntoIterator<Item = (&'a String, &'a String)>,
    ) {
        for (name, value) in defaults {
            self.0.entry(name.clone()).or_insert_with(|| value.clone());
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

    /// The variable by which a container without a selection says that it needs RDMA.
    pub(crate) fn demand(&self) -> Result<Option<&'static str>> {
        if !self.own_words()?.own.is_empty() {
            return Ok(Some(REQUIRE));
        }
        Ok(self.has_minimum().then_some(MIN_DEVICES))
    }

    /// Those of `ANSWERS` that have a value from elsewhere, such as an earlier container's.
    pub(crate) fn stale_answers(&self) -> Vec<&'static str> {
        ANSWERS
            .into_iter()
            .filter(|name| !self.get(name).is_empty())
            .collect()
    }

    fn has_minimum(&self) -> bool {
        !matches!(self.min_devices(), Ok(0))
    }

    /// The job's own words, as yet without a policy's.
    pub(crate) fn own_words(&self) -> Result<Requirements> {
        Requirements::parse(self.get(REQUIRE)).context(REQUIRE)
    }

    pub(crate) fn requirements_under(&self, policy: &Policy) -> Result<Requirements> {
        let own = self.own_words()?;
        Ok(Requirements {
            of_policy: &policy.require - &own.waived,
            enforce: match policy.enforce {
                Enforce::MultiNode if !self.is_slurm_step_on_one_node() => Enforce::Verbs,
                as_it_is => as_it_is,
            },
            min_devices: self.min_devices()?,
            ..own
        })
    }

    /// Without the blanks and quotes around it. Empty if it is not set.
    pub(crate) fn value(&self, name: &str) -> &str {
        debug_assert!(is_of_use(name.as_bytes()), "{name} is never kept");
        self.get(name).trim_matches(is_padding)
    }

    /// As it is, which is how a library reads its own.
    pub(crate) fn literal(&self, name: &str) -> Option<&str> {
        debug_assert!(is_of_use(name.as_bytes()), "{name} is never kept");
        self.0.get(name).map(String::as_str)
    }

    pub(crate) fn has_settings_for(&self, prefix: &str) -> bool {
        self.0
            .keys()
            .any(|name| name.starts_with(prefix) && is_setting(name))
    }

    /// Those that a job's programs read, with their values.
    pub(crate) fn of_the_job(&self) -> impl Iterator<Item = (&String, &String)> {
        self.0
            .iter()
            .filter(|(name, _)| is_the_jobs(name.as_bytes()))
    }

    /// Whether NVIDIA's runtime is told to add every verbs node.
    pub(crate) fn asks_nvidia_for_nodes(&self) -> bool {
        self.get(NVIDIA_MOFED) == "enabled"
    }

    pub(crate) fn is_in_slurm_job(&self) -> bool {
        !self.value(SLURM_JOB).is_empty()
    }

    fn is_slurm_step_on_one_node(&self) -> bool {
        let counts = SLURM_NODE_COUNTS.map(|name| self.value(name));
        counts.into_iter().find(|count| !count.is_empty()) == Some("1")
    }

    pub(crate) fn slurm_gave_a_nic(&self) -> bool {
        SLURM_NICS.iter().any(|name| !self.value(name).is_empty())
    }

    /// What Slurm says of the job, with a label for each value.
    pub(crate) fn slurm_job(&self) -> Vec<(&'static str, String)> {
        let mut names = Vec::new();
        for (name, label) in SLURM_NAMES {
            names.extend(self.0.get(name).map(|value| (label, value.clone())));
        }
        names
    }

    fn min_devices(&self) -> Result<usize> {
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
            .take(input_limits::SELECTION)
            .map(str::to_ascii_lowercase)
            .collect()
    }
}

fn is_of_use(name: &[u8]) -> bool {
    is_among(name, &OUR_NAMES)
        || is_among(name, &ANSWERS)
        || is_among(name, &[VISIBLE_GPUS, CUDA_GPUS, SLURM_GPUS, SLURM_MEMLOCK])
        || name == NVIDIA_MOFED.as_bytes()
        || is_among(name, &SLURM_NICS)
        || is_among(name, &SLURM_NODE_COUNTS)
        || is_the_jobs(name)
        || is_among(name, &SLURM_NAMES.map(|(name, _)| name))
        || name.starts_with(DEVICE_PLUGIN_PREFIX.as_bytes())
}

/// Images and modules set variables such as `NCCL_VERSION` and `UCX_HOME`, which say nothing of a job.
pub(crate) fn is_setting(name: &str) -> bool {
    !["_VERSION", "_HOME", "_ROOT", "_DIR", "_PATH"]
        .iter()
        .any(|it| name.ends_with(it))
}

fn is_the_jobs(name: &[u8]) -> bool {
    is_among(name, &JOB_NAMES)
        || JOB_PREFIXES
            .iter()
            .any(|it| name.starts_with(it.as_bytes()))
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
