//! Finding and reading the policy's file.

use std::path::Path;

use anyhow::Result;

use super::choices::WrappedProgram;
use super::keys::Policy;
use super::salvage::{HasDefault, has_default};
use crate::input_limits;

pub(crate) const POLICY_FILE: &str = "/etc/rdma-hook/config.toml";

/// The file as a hook takes it, where a fault must stop only the containers that it concerns.
pub(crate) struct LoadedPolicy {
    /// With a fault, no more than could be salvaged.
    pub policy: Policy,
    pub fault: Option<PolicyFault>,
}

pub(crate) struct PolicyFault {
    pub error: anyhow::Error,
    pub has_default: HasDefault,
}

impl LoadedPolicy {
    /// Reads `--config`, which must exist, or else the default file, which need not.
    pub(crate) fn of(path: Option<&Path>) -> Self {
        let (policy, fault) = match read(path) {
            Ok(None) => (Policy::default(), None),
            Ok(Some((path, bytes))) => match Policy::from_bytes(&bytes, path) {
                Ok(policy) => (policy, None),
                Err(error) => {
                    let text = String::from_utf8_lossy(input_limits::without_bom(&bytes));
                    let has_default = has_default(&text);
                    (
                        Policy::salvage(&text),
                        Some(PolicyFault { error, has_default }),
                    )
                }
            },
            Err(error) => {
                let has_default = HasDefault::Perhaps;
                (unread(path), Some(PolicyFault { error, has_default }))
            }
        };
        Self { policy, fault }
    }

    /// The file's fault, unless that surely hides no default.
    pub(crate) fn fault_in_default(&self) -> Option<&PolicyFault> {
        self.fault
            .as_ref()
            .filter(|fault| fault.has_default != HasDefault::No)
    }

    /// The policy, unless the file has a fault.
    pub(crate) fn whole(self) -> Result<Policy> {
        match self.fault {
            None => Ok(self.policy),
            Some(fault) => Err(fault.error),
        }
    }
}

impl Policy {
    pub(crate) fn load(path: Option<&Path>) -> Result<Self> {
        LoadedPolicy::of(path).whole()
    }

    pub(crate) fn from_bytes(bytes: &[u8], path: &Path) -> Result<Self> {
        Self::parse(input_limits::text(bytes, path)?, path)
    }
}

/// A file that is there and cannot be read might name any runtime.
fn unread(path: Option<&Path>) -> Policy {
    let mut policy = Policy::default();
    let exists = path.unwrap_or(Path::new(POLICY_FILE)).try_exists();
    if !matches!(exists, Ok(false)) {
        policy.runtime = WrappedProgram::Unclear;
    }
    policy
}

fn read(path: Option<&Path>) -> Result<Option<(&Path, Vec<u8>)>> {
    if let Some(path) = path {
        return Ok(Some((
            path,
            input_limits::read_file(path, input_limits::POLICY)?,
        )));
    }
    let path = Path::new(POLICY_FILE);
    let bytes = input_limits::read_optional_file(path, input_limits::POLICY)?;
    Ok(bytes.map(|bytes| (path, bytes)))
}
