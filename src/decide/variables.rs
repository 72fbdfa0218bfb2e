//! The few variables of an environment that concern the hook, and the request that they make.

use std::collections::BTreeMap;
use std::ffi::OsString;

use anyhow::{Context, Result};

use super::{Origin, Request};
use crate::limits;
use crate::phrase::quote;
use crate::selection::{Scope, Selection, is_quote};

/// Tells the container the names of the devices that it was given.
pub const GIVEN_DEVICES: &str = "RDMA_HOOK_DEVICES";
pub const MIN_DEVICES: &str = "RDMA_MIN_DEVICES";
const NAMES: [&str; 3] = [
    Scope::Mellanox.variable(),
    Scope::AllVendors.variable(),
    MIN_DEVICES,
];
const DEVICE_PLUGIN_PREFIX: &str = "PCIDEVICE_";

#[derive(Debug, Default)]
pub struct Variables(BTreeMap<String, String>);

impl Variables {
    /// Reads the file that `ENROOT_ENVIRON` names. enroot has not yet tidied the lines that earlier
    /// hooks appended, so they can start with blanks.
    pub fn from_enroot_file(bytes: &[u8]) -> Self {
        let mut variables = Self::default();
        for line in limits::without_bom(bytes).split(|&byte| byte == b'\n') {
            variables.assign(line.trim_ascii_start());
        }
        variables
    }

    /// A later value replaces an earlier one. Bytes that are not UTF-8 become U+FFFD, which matches
    /// no device.
    pub fn set(&mut self, name: &[u8], value: &[u8]) {
        let is_ours = NAMES.iter().any(|known| known.as_bytes() == name);
        if is_ours || name.starts_with(DEVICE_PLUGIN_PREFIX.as_bytes()) {
            let name = String::from_utf8_lossy(name).into_owned();
            self.0
                .insert(name, String::from_utf8_lossy(value).into_owned());
        }
    }

    /// Sets each variable of a process's environment.
    pub fn extend(&mut self, environment: impl Iterator<Item = (OsString, OsString)>) {
        for (name, value) in environment {
            self.set(name.as_encoded_bytes(), value.as_encoded_bytes());
        }
    }

    /// Takes `NAME=value`, and passes over anything else.
    pub fn assign(&mut self, assignment: &[u8]) {
        let mut halves = assignment.splitn(2, |&byte| byte == b'=');
        if let (Some(name), Some(value)) = (halves.next(), halves.next()) {
            self.set(name, value);
        }
    }

    /// `None` if the container asks for nothing.
    pub fn request(&self) -> Result<Option<Request>> {
        if let Some(selection) = self.selection(Scope::AllVendors)? {
            return self.request_for(Scope::AllVendors, selection).map(Some);
        }
        match self.selection(Scope::Mellanox)? {
            // For enroot's script `none` meant "do nothing", and so it does here.
            Some(selection) if !selection.is_none() => {
                self.request_for(Scope::Mellanox, selection).map(Some)
            }
            _ => Ok(None),
        }
    }

    /// Whether the container tries to ask for something, even with a value that is wrong.
    pub fn has_request(&self) -> bool {
        !matches!(self.request(), Ok(None))
    }

    pub fn min_devices(&self) -> Result<usize> {
        let value = self.get(MIN_DEVICES);
        match value.trim_matches(is_padding) {
            "" => Ok(0),
            digits => digits.parse().ok().with_context(|| {
                format!(
                    "{MIN_DEVICES} is {}; set it to a whole number such as 8, or unset it",
                    quote(value)
                )
            }),
        }
    }

    fn get(&self, name: &str) -> &str {
        self.0.get(name).map_or("", String::as_str)
    }

    fn selection(&self, scope: Scope) -> Result<Option<Selection>> {
        Selection::parse(self.get(scope.variable())).context(scope.variable())
    }

    fn request_for(&self, scope: Scope, selection: Selection) -> Result<Request> {
        Ok(Request {
            selection,
            scope,
            origin: Origin::Variable(scope.variable()),
            min_devices: self.min_devices()?,
            allocated: self.allocated(),
        })
    }

    fn allocated(&self) -> Vec<String> {
        let lists = self
            .0
            .iter()
            .filter(|(name, value)| is_allocation_list(name, value));
        let ids = lists.flat_map(|(_, list)| list.split(|c| c == ',' || is_padding(c)));
        ids.filter(|id| !id.is_empty())
            .take(limits::SELECTION)
            .map(str::to_ascii_lowercase)
            .collect()
    }
}

fn is_padding(c: char) -> bool {
    c.is_whitespace() || is_quote(c)
}

/// Beside each list the device plugin sets JSON, under the same name with `_INFO`. A pool's own
/// name may end so too, which is why the value is looked at.
fn is_allocation_list(name: &str, value: &str) -> bool {
    let is_info = name.ends_with("_INFO") && value.contains('{');
    name.starts_with(DEVICE_PLUGIN_PREFIX) && !is_info
}
