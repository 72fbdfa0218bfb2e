//! Finding and reading the policy's file.

use std::path::Path;

use anyhow::Result;

use crate::decide::{Policy, RealRuntime};
use crate::limits;

pub const DEFAULT_PATH: &str = "/etc/rdma-hook/config.toml";

/// The file as a hook takes it, where a fault must stop only the containers that it concerns.
pub struct Reading {
    /// With a fault, no more than could be salvaged.
    pub policy: Policy,
    pub fault: Option<Fault>,
}

pub enum Fault {
    Unreadable(anyhow::Error),
    Invalid(anyhow::Error),
}

impl Reading {
    /// Reads `--config`, which must exist, or else the default file, which need not.
    pub fn of(path: Option<&Path>) -> Self {
        let (policy, fault) = match read(path) {
            Ok(None) => (Policy::default(), None),
            Ok(Some((path, bytes))) => match parse(&bytes, path) {
                Ok(policy) => (policy, None),
                Err(error) => {
                    let text = String::from_utf8_lossy(limits::without_bom(&bytes));
                    (Policy::salvage(&text), Some(Fault::Invalid(error)))
                }
            },
            Err(error) => (unread(path), Some(Fault::Unreadable(error))),
        };
        Self { policy, fault }
    }

    /// The policy, unless the file has a fault.
    pub fn whole(self) -> Result<Policy> {
        match self.fault {
            None => Ok(self.policy),
            Some(Fault::Unreadable(error) | Fault::Invalid(error)) => Err(error),
        }
    }
}

pub fn load(path: Option<&Path>) -> Result<Policy> {
    Reading::of(path).whole()
}

/// A file that is there and cannot be read might name any runtime.
fn unread(path: Option<&Path>) -> Policy {
    let mut policy = Policy::default();
    let exists = path.unwrap_or(Path::new(DEFAULT_PATH)).try_exists();
    if !matches!(exists, Ok(false)) {
        policy.runtime = RealRuntime::Unclear;
    }
    policy
}

pub fn parse(bytes: &[u8], path: &Path) -> Result<Policy> {
    Policy::parse(limits::text(bytes, path)?, path)
}

fn read(path: Option<&Path>) -> Result<Option<(&Path, Vec<u8>)>> {
    if let Some(path) = path {
        return Ok(Some((path, limits::read_file(path, limits::POLICY)?)));
    }
    let path = Path::new(DEFAULT_PATH);
    let bytes = limits::read_optional_file(path, limits::POLICY)?;
    Ok(bytes.map(|bytes| (path, bytes)))
}
