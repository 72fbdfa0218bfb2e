//! What the Helm chart delivers: a policy, and beside it perhaps a topology file.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Context, Result};

use crate::cli::admin::NRI_POLICY_FILE_NAME;
use crate::host::{TOPOLOGY_FILE_NAME, Topology};
use crate::policy::Policy;
use crate::{input_limits, output};

/// The files, before anything is known of their content.
#[derive(PartialEq)]
pub(crate) struct Texts {
    policy: Vec<u8>,
    topology: Option<Vec<u8>>,
}

pub(crate) struct Settings {
    pub texts: Texts,
    pub policy: Policy,
    pub topology: Option<Topology>,
}

impl Texts {
    pub(crate) fn read(policy_path: &Path) -> Result<Self> {
        let topology_path = policy_path.with_file_name(TOPOLOGY_FILE_NAME);
        Ok(Self {
            policy: input_limits::read_file(policy_path, input_limits::POLICY)?,
            // Kubernetes leaves a link to nothing for a moment when a ConfigMap loses a key.
            topology: match topology_path.exists() {
                true => Some(input_limits::read_file(
                    &topology_path,
                    input_limits::TOPOLOGY_FILE,
                )?),
                false => None,
            },
        })
    }

    /// Nothing is written that is there already, so a full disk stops only a change.
    pub(crate) fn put_into(&self, directory: &Path) -> Result<()> {
        let topology_path = directory.join(TOPOLOGY_FILE_NAME);
        match &self.topology {
            Some(text) => put_file(&topology_path, text, 0o644)?,
            None if topology_path.exists() => fs::remove_file(&topology_path)
                .with_context(|| format!("cannot remove {}", topology_path.display()))?,
            None => {}
        }
        put_file(&directory.join(NRI_POLICY_FILE_NAME), &self.policy, 0o644)
    }
}

impl Settings {
    pub(crate) fn read(policy_path: &Path) -> Result<Self> {
        Self::parse(Texts::read(policy_path)?, policy_path)
    }

    pub(crate) fn parse(texts: Texts, policy_path: &Path) -> Result<Self> {
        let topology_path = policy_path.with_file_name(TOPOLOGY_FILE_NAME);
        let topology = texts.topology.as_ref();
        Ok(Self {
            policy: Policy::from_bytes(&texts.policy, policy_path)?,
            topology: topology
                .map(|text| Topology::from_bytes(text, &topology_path))
                .transpose()?,
            texts,
        })
    }
}

pub(crate) fn put_file(path: &Path, content: &[u8], mode: u32) -> Result<()> {
    let has_mode = path
        .metadata()
        .is_ok_and(|file| file.mode() & 0o777 == mode);
    if has_mode && input_limits::read_file(path, content.len()).is_ok_and(|there| there == content)
    {
        return Ok(());
    }
    output::replace(path, content, Some(mode))
}
