//! What a container asks for: its variables, and the request that they make.

mod selection;

use std::collections::BTreeMap;
use std::fmt;

use anyhow::{Context, Result};

use crate::model::Device;
use crate::phrase::quote;
pub use selection::{Part, Selection, Term};

/// Tells the container the names of the devices that it was given.
pub const GIVEN_DEVICES: &str = "RDMA_HOOK_DEVICES";
pub const MIN_DEVICES: &str = "RDMA_MIN_DEVICES";
const DEVICE_PLUGIN_PREFIX: &str = "PCIDEVICE_";

/// The vendors that a request governs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scope {
    Mellanox,
    AllVendors,
}

impl Scope {
    pub fn variable(self) -> &'static str {
        match self {
            Self::Mellanox => "MELLANOX_VISIBLE_DEVICES",
            Self::AllVendors => "RDMA_VISIBLE_DEVICES",
        }
    }

    pub fn governs(self, device: &Device) -> bool {
        self == Self::AllVendors || device.is_mellanox()
    }
}

impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.variable())
    }
}

/// The few variables of an environment that concern the hook.
#[derive(Debug, Default)]
pub struct Variables(BTreeMap<String, String>);

impl Variables {
    /// A later value replaces an earlier one. Bytes that are not UTF-8 become U+FFFD, which matches no device.
    pub fn set(&mut self, name: &[u8], value: &[u8]) {
        let known = [
            Scope::Mellanox.variable(),
            Scope::AllVendors.variable(),
            MIN_DEVICES,
        ];
        if known.iter().any(|known| known.as_bytes() == name)
            || name.starts_with(DEVICE_PLUGIN_PREFIX.as_bytes())
        {
            self.0.insert(
                String::from_utf8_lossy(name).into_owned(),
                String::from_utf8_lossy(value).into_owned(),
            );
        }
    }

    /// Takes `NAME=value`, and passes over anything else.
    pub fn assign(&mut self, assignment: &[u8]) {
        let mut halves = assignment.splitn(2, |&byte| byte == b'=');
        if let Some((name, value)) = halves.next().zip(halves.next()) {
            self.set(name, value);
        }
    }

    fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    /// `None` if the container asks for nothing.
    pub fn request(&self) -> Result<Option<Request>> {
        let selection = |scope: Scope| {
            Selection::parse(self.get(scope.variable()).unwrap_or_default()).context(scope)
        };
        if let Some(selection) = selection(Scope::AllVendors)? {
            return self.request_for(Scope::AllVendors, selection).map(Some);
        }
        // For enroot's script `none` meant "do nothing", and so it does here.
        let selection = selection(Scope::Mellanox)?.filter(|selection| !selection.is_none());
        selection
            .map(|selection| self.request_for(Scope::Mellanox, selection))
            .transpose()
    }

    pub fn request_for(&self, scope: Scope, selection: Selection) -> Result<Request> {
        Ok(Request {
            scope,
            selection,
            min_devices: self.min_devices()?,
            allocated: self.allocated(),
        })
    }

    pub fn min_devices(&self) -> Result<usize> {
        let value = self.get(MIN_DEVICES).unwrap_or_default();
        match value.trim_matches(|c: char| c.is_whitespace() || selection::is_quote(c)) {
            "" => Ok(0),
            digits => digits.parse().ok().with_context(|| {
                format!(
                    "{MIN_DEVICES} is {}; set it to a whole number such as 8, or unset it",
                    quote(value)
                )
            }),
        }
    }

    fn allocated(&self) -> Vec<String> {
        // Beside each list the plugin sets JSON under the same name with `_INFO`. A pool's own name may end so too.
        let is_info = |name: &str, value: &str| name.ends_with("_INFO") && value.contains('{');
        self.0
            .iter()
            .filter(|(name, value)| name.starts_with(DEVICE_PLUGIN_PREFIX) && !is_info(name, value))
            .flat_map(|(_, value)| {
                value.split(|c: char| c == ',' || c.is_whitespace() || selection::is_quote(c))
            })
            .filter(|id| !id.is_empty())
            .take(crate::limits::SELECTION)
            .map(str::to_ascii_lowercase)
            .collect()
    }
}

#[derive(Clone, Debug)]
pub struct Request {
    pub scope: Scope,
    pub selection: Selection,
    pub min_devices: usize,
    /// What Kubernetes device plugins allocated: PCI addresses and names of auxiliary devices.
    pub allocated: Vec<String>,
}
