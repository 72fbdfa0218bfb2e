//! `snapshot`: this machine and its setup, as text.

use std::path::Path;

use anyhow::Result;

use super::snapshot::{self, GuidReplacements, Setup};
use super::{doctor, machine};
use crate::output;
use crate::policy::{LoadedPolicy, Policy};

pub(crate) fn run(replace_guids: bool, policy_path: Option<&Path>) -> Result<()> {
    let host = machine::whole()?;
    let guids = match replace_guids {
        true => GuidReplacements::for_host(&host),
        false => GuidReplacements::default(),
    };
    let LoadedPolicy { policy, fault } = LoadedPolicy::of(policy_path);
    // A host on which those checks cannot even run is just the one of which a snapshot is wanted.
    let mut answers = doctor::live_answers(&host, &policy).unwrap_or_default();
    answers.push((doctor::Check::Config, fault.is_some()));
    let mut setup = Setup {
        version: Some(env!("CARGO_PKG_VERSION").to_owned()),
        checks: answers
            .into_iter()
            .map(|(check, is_found)| (check.to_string(), is_found))
            .collect(),
        ..Setup::default()
    };
    if fault.is_none() {
        let grant = doctor::grant_here(&policy);
        setup.record_policy(&Policy { grant, ..policy }, &guids);
    }
    output::print(snapshot::write(&host, &setup, &guids))
}
