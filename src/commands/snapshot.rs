//! `snapshot`.

use anyhow::Result;

use crate::{output, snapshot};

pub fn run(replace_guids: bool) -> Result<()> {
    let mut inventory = super::full_inventory(None)?;
    if replace_guids {
        snapshot::replace_guids(&mut inventory);
    }
    output::print(snapshot::write(&inventory))
}
