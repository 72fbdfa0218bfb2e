//! Whose a node was when it was written into a config, for `finish` to check at the start.

use std::collections::HashMap;
use std::fmt;
use std::str::FromStr;

use anyhow::{Result, bail, ensure};

use super::pins::Pin;
use crate::host::{Device, Host, Node, RDMA_CM, is_file_name};
use crate::phrase::quote;
use crate::start::request::Passed;

/// `uverbs1=0000:3b:00.0/mlx5_1`, or just `rdma_cm`. Configs and CDI specs store this form, so it
/// must stay readable.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct StoredPin {
    pub node: String,
    owner: Option<String>,
}

impl StoredPin {
    pub(crate) fn of(pin: &Pin) -> Self {
        Self {
            node: pin.name.clone(),
            owner: pin.owner.map(|(device, node)| owner_text(device, node)),
        }
    }

    /// Fails if a node that the config passes is gone, has another number, or now belongs to
    /// another device.
    pub(crate) fn check_all(pins: &[Self], host: &Host, passed: &Passed) -> Result<()> {
        let finder = NodeFinder::new(host);
        for pin in pins
            .iter()
            .filter(|pin| passed.named.contains_key(&pin.node))
        {
            let name = &pin.node;
            let was = pin.owner.as_deref().unwrap_or("there");
            let Some((node, owner)) = finder.find(pin) else {
                bail!("{name} was {was} and is gone");
            };
            ensure!(
                owner == pin.owner,
                "{name} was {was} and is now {}",
                owner.unwrap_or_default()
            );
            ensure!(
                passed.lists(&node),
                "{name} has another device number now, or the config passes another node under \
                 its name"
            );
        }
        Ok(())
    }

    fn owners_address(&self) -> Option<&str> {
        Some(self.owner.as_deref()?.split_once('/')?.0)
    }
}

fn owner_text(device: &Device, node: &Node) -> String {
    [
        device.function.address(),
        "/",
        node.ibdev.as_deref().unwrap_or_default(),
    ]
    .concat()
}

/// Finds a pin's node as it is now, and reads no device that it does not have to.
struct NodeFinder<'host> {
    host: &'host Host,
    by_address: HashMap<&'host str, Vec<&'host Device>>,
}

impl<'host> NodeFinder<'host> {
    fn new(host: &'host Host) -> Self {
        let mut by_address: HashMap<_, Vec<_>> = HashMap::with_capacity(host.devices().len());
        for device in host.devices() {
            by_address
                .entry(device.function.address())
                .or_default()
                .push(device);
        }
        Self { host, by_address }
    }

    /// The node, and its owner in the stored form.
    fn find(&self, pin: &StoredPin) -> Option<(Node, Option<String>)> {
        let name = pin.node.as_str();
        if name == RDMA_CM {
            return Some((self.host.rdma_cm()?.clone(), None));
        }
        if Node::is_other_name(name) {
            return Some((self.host.other_node(name)?, None));
        }
        // Unless the pin is stale, its node is still on the function that it names.
        let likely = pin
            .owners_address()
            .and_then(|address| self.by_address.get(address));
        for device in likely
            .into_iter()
            .flatten()
            .copied()
            .chain(self.host.devices())
        {
            if let Some(node) = node_of(device, name) {
                return Some((node.clone(), Some(owner_text(device, node))));
            }
        }
        None
    }
}

fn node_of<'host>(device: &'host Device, name: &str) -> Option<&'host Node> {
    if Node::is_verbs_name(name) {
        return (device.verbs_name() == name).then(|| device.verbs());
    }
    device
        .management_nodes()
        .iter()
        .find(|node| node.name == name)
}

impl fmt::Display for StoredPin {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.owner {
            Some(owner) => write!(f, "{}={owner}", self.node),
            None => f.write_str(&self.node),
        }
    }
}

impl FromStr for StoredPin {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let (node, owner) = match text.split_once('=') {
            Some((node, owner)) => (node, Some(owner.to_owned())),
            None => (text, None),
        };
        ensure!(
            is_file_name(node),
            "{} is not of the form NODE=ADDRESS/NAME",
            quote(text)
        );
        Ok(Self {
            node: node.to_owned(),
            owner,
        })
    }
}
