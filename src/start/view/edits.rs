//! A view as changes to a container's config, in no particular format. An OCI config and a CDI spec
//! are both written from these.

use std::collections::BTreeSet;

use super::pins::View;
use super::stored_pin::StoredPin;
use crate::host::{DeviceNumber, NODE_DIR};
use crate::process::{OwnCall, Rlimit};
use crate::selection::Scope;
use crate::start::request::{Passed, StepCaller};

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Edits {
    /// Nodes for the runtime to make.
    pub nodes: Vec<NewNode>,
    /// Devices that the container's cgroup is to let it read and write.
    pub rules: BTreeSet<DeviceNumber>,
    /// Names and values, each in the place of any that the container has.
    pub variables: Vec<(&'static str, String)>,
    pub memlock: Option<Rlimit>,
    pub finish: Option<FinishCall>,
    pub step: Option<StepCaller>,
}

impl Edits {
    /// The nodes of `view` that the config lacks, with their rules.
    pub(crate) fn adding(view: &View, passed: &Passed) -> Self {
        let mut edits = Self {
            rules: view.numbers_to_grant(),
            ..Self::default()
        };
        for pin in &view.pins {
            // Where the host's directory is mounted in, a runtime that made a node there would be
            // writing to the host.
            if !passed.may_pass(&pin.name) {
                edits.nodes.push(NewNode {
                    name: pin.name.clone(),
                    number: pin.number,
                });
            }
        }
        edits
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct NewNode {
    pub name: String,
    pub number: DeviceNumber,
}

impl NewNode {
    /// The runtime's node stays closed to others. `finish` puts the host's, with the host's mode,
    /// in its place.
    pub(crate) const MODE: u32 = 0o600;

    pub(crate) fn path(&self) -> String {
        format!("{NODE_DIR}/{}", self.name)
    }
}

/// A config can say neither "make a link" nor "hide the rest", so it calls `finish` to do both.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct FinishCall {
    pub program: String,
    pub args: Vec<String>,
}

impl FinishCall {
    /// Shows `view`, and nothing else that the config passes.
    pub(crate) fn showing_only(own: &OwnCall, view: &View, scope: Scope) -> Self {
        match scope {
            Scope::Mellanox => Self::new(own, &["--only", "--mellanox"], view),
            Scope::AllVendors => Self::new(own, &["--only"], view),
        }
    }

    /// Shows all that the config passes, having checked those nodes of it that are in `view`.
    pub(crate) fn checking(own: &OwnCall, view: &View) -> Self {
        Self::new(own, &[], view)
    }

    fn new(own: &OwnCall, flags: &[&str], view: &View) -> Self {
        let mut words = vec!["rdma-hook", "finish"];
        words.extend(flags);
        if let Some(path) = &own.policy_file {
            words.extend(["--config", path]);
        }
        let mut args: Vec<_> = words.into_iter().map(str::to_owned).collect();
        for pin in &view.pins {
            args.push(StoredPin::of(pin).to_string());
        }
        Self {
            program: own.program.clone(),
            args,
        }
    }
}
