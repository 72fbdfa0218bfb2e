//! `snapshot`: this host's RDMA layout as text.

use anyhow::Result;

use crate::host::Host;
use crate::host::snapshot::{self, GuidReplacements};
use crate::output;

pub fn run(replace_guids: bool) -> Result<()> {
    let host = Host::this_machine()?;
    let guids = if replace_guids {
        GuidReplacements::for_host(&host)
    } else {
        GuidReplacements::default()
    };
    output::print(snapshot::write(&host, &guids))
}
