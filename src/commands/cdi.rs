//! `cdi`.

use std::path::Path;

use anyhow::Result;

use crate::policy::Policy;
use crate::render::cdi::Spec;
use crate::render::config_edits::FinishHook;
use crate::{install, output};

pub fn run(destination: Option<&Path>, config: Option<&Path>) -> Result<()> {
    let finish = FinishHook::new(&install::own_path()?, config)?;
    let (spec, warnings) = Spec::of(
        &super::full_inventory(None)?,
        &Policy::load(config)?,
        &finish,
    )?;
    warnings.iter().for_each(|warning| log::warn!("{warning}"));
    output::print_or_write(destination, &spec.json()?)
}
