//! What a node meant when it was written into a config, for `finish` to check when the container starts.

use std::collections::HashMap;
use std::fmt;
use std::str::FromStr;

use anyhow::{Result, bail, ensure};

use super::Bind;
use crate::model::{Inventory, Node, Passed, is_file_name};
use crate::phrase::quote;

/// `uverbs1=0000:3b:00.0/mlx5_1`, or just `rdma_cm`. Configs and CDI specs store this form.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Expectation {
    pub node: String,
    owner: Option<String>,
}

impl Expectation {
    pub fn of(bind: &Bind) -> Self {
        Self {
            node: bind.name.clone(),
            owner: bind
                .owner
                .as_ref()
                .map(|owner| owner_text(&owner.address, &owner.ibdev)),
        }
    }

    /// Fails if a node that the config passes is gone, has another number, or now belongs to another device.
    pub fn check_all(expectations: &[Self], inventory: &Inventory, passed: &Passed) -> Result<()> {
        let owned = inventory
            .devices
            .iter()
            .flat_map(|device| device.nodes().map(move |node| (node, Some(device))));
        let shared = inventory
            .rdma_cm
            .iter()
            .chain(&inventory.other_nodes)
            .map(|node| (node, None));
        let nodes: HashMap<&str, (&Node, _)> = owned
            .chain(shared)
            .map(|it| (it.0.name.as_str(), it))
            .collect();

        for expected in expectations
            .iter()
            .filter(|expected| passed.named.contains_key(&expected.node))
        {
            let name = &expected.node;
            let was = expected.owner.as_deref().unwrap_or("there");
            let Some((node, device)) = nodes.get(name.as_str()) else {
                bail!("{name} was {was} and is gone")
            };
            let owner = device.map(|device| owner_text(device.function.address(), &node.ibdev));
            ensure!(
                owner == expected.owner,
                "{name} was {was} and is now {}",
                owner.unwrap_or_default()
            );
            ensure!(passed.names(node), "{name} has another device number now");
        }
        Ok(())
    }
}

fn owner_text(address: &str, ibdev: &str) -> String {
    format!("{address}/{ibdev}")
}

impl fmt::Display for Expectation {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.owner {
            Some(owner) => write!(f, "{}={owner}", self.node),
            None => f.write_str(&self.node),
        }
    }
}

impl FromStr for Expectation {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let (node, owner) = text
            .split_once('=')
            .map_or((text, None), |(node, owner)| (node, Some(owner.to_owned())));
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
