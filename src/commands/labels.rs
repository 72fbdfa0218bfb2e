//! `labels`.

use std::path::Path;

use anyhow::Result;

use crate::output;
use crate::policy::Policy;
use crate::render::labels;

pub fn run(destination: Option<&Path>, config: Option<&Path>) -> Result<()> {
    let (text, warnings) =
        labels::feature_file(&super::full_inventory(None)?, &Policy::load(config)?)?;
    warnings.iter().for_each(|warning| log::warn!("{warning}"));
    output::print_or_write(destination, &text)
}
