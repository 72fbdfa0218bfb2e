//! The nodes that a container is to see, each pinned to its owner. Every route ends in this value.

use std::collections::BTreeSet;

use crate::host::{Device, DeviceNumber, Host, Node};
use crate::phrase::first_few;
use crate::start::decide::{Access, Outcome, Row};

#[derive(Debug, Default)]
pub(crate) struct View<'host> {
    /// All that `/dev/infiniband` is to hold: the devices' nodes in index order, then the others.
    pub pins: Vec<Pin<'host>>,
    /// The nodes that sysfs is to list. These are the devices' pins again, and more only for a
    /// device that is left as the runtime gave it.
    pub listed: Vec<(&'host Device, &'host Node)>,
    /// Nodes that would be shown if the host's `/dev` had them. Their devices work without them.
    faulty_nodes: Vec<&'host Node>,
}

/// A node of the host's `/dev/infiniband`, to be shown under the same name.
#[derive(Debug)]
pub(crate) struct Pin<'host> {
    pub name: String,
    pub number: DeviceNumber,
    /// Whose node it was when it was read. Numbers pass to other functions as VFs come and go, so
    /// this is checked again later. `rdma_cm` has no owner.
    pub owner: Option<(&'host Device, &'host Node)>,
    /// Whether the container's device cgroup has yet to be opened for it.
    pub needs_rule: bool,
    /// Whether to keep the node that the runtime made, if it is there, and not take the host's.
    pub keeps_runtimes_node: bool,
}

impl<'host> View<'host> {
    pub(crate) fn of(host: &'host Host, rows: &[Row<'host>], access: &Access) -> Self {
        let mut view = Self::default();
        for row in rows {
            match row.outcome {
                Outcome::Given => view.show_device(row.device, access, access.may_add),
                Outcome::Kept => view.show_device(row.device, access, false),
                Outcome::LeftAlone => view.leave_alone(row.device, access),
                _ => {}
            }
        }
        // rdma_cm reaches every device, so it goes only to a container that has one.
        if !view.pins.is_empty()
            && let Some(rdma_cm) = host.rdma_cm()
        {
            view.show_rdma_cm(rdma_cm, rows, access);
        }
        view.show_capability_nodes(host, rows, access);
        for name in access.passed.named.keys() {
            if let Some(node) = host.other_node(name)
                && access.passed.lists(&node)
                && view.pins.iter().all(|pin| pin.name != *name)
            {
                view.pin(&node, None, false);
            }
        }
        for pin in &mut view.pins {
            pin.keeps_runtimes_node = access.passed.made_to_order.contains(&pin.name);
        }
        view
    }

    pub(crate) fn numbers_to_grant(&self) -> BTreeSet<DeviceNumber> {
        self.pins
            .iter()
            .filter(|pin| pin.needs_rule)
            .map(|pin| pin.number)
            .collect()
    }

    pub(crate) fn warning(&self) -> Option<String> {
        if self.faulty_nodes.is_empty() {
            return None;
        }
        let paths = first_few(self.faulty_nodes.iter().map(|node| node.path()), 4);
        Some(format!(
            "left out {paths}: missing on the host, or not the device that sysfs names"
        ))
    }

    fn show_device(&mut self, device: &'host Device, access: &Access, is_added: bool) {
        let verbs = device.verbs();
        self.show(verbs, Some(device), is_added && access.needs_rule(verbs));
        if !access.may_have_management() {
            return;
        }
        for node in device.management_nodes() {
            self.show_if_privileged(node, Some(device), access, is_added);
        }
    }

    /// They reach every mlx5 device, so they go only to a container that has one.
    fn show_capability_nodes(&mut self, host: &'host Host, rows: &[Row], access: &Access) {
        let is_mlx5 = |row: &Row| row.outcome.is_given() && row.device.is_mellanox();
        if access.may_have_management() && rows.iter().any(is_mlx5) {
            for node in host.capability_nodes() {
                self.show_if_privileged(node, None, access, access.may_add);
            }
        }
    }

    fn show_if_privileged(
        &mut self,
        node: &'host Node,
        device: Option<&'host Device>,
        access: &Access,
        is_added: bool,
    ) {
        let adds_it = is_added && access.adds_management;
        if adds_it || access.passed.passes(node) {
            self.show(node, device, adds_it && access.needs_rule(node));
        }
    }

    fn show_rdma_cm(&mut self, rdma_cm: &'host Node, rows: &[Row], access: &Access) {
        let is_added = access.may_add && rows.iter().any(|row| row.outcome == Outcome::Given);
        let had_a_device = rows.iter().any(|row| row.outcome == Outcome::LeftAlone);
        if is_added || access.passed.passes(rdma_cm) || (had_a_device && access.had_before(rdma_cm))
        {
            self.show(rdma_cm, None, is_added && access.needs_rule(rdma_cm));
        }
    }

    /// Hiding the directories hides another vendor's device too, so all that the container had of
    /// it is put back.
    fn leave_alone(&mut self, device: &'host Device, access: &Access) {
        for node in device.nodes() {
            if access.had_before(node) {
                self.pin(node, Some((device, node)), false);
            }
            self.listed.push((device, node));
        }
    }

    /// Puts a node into `/dev` and into sysfs, or into neither.
    fn show(&mut self, node: &'host Node, device: Option<&'host Device>, needs_rule: bool) {
        if node.confirmed_number().is_none() {
            self.faulty_nodes.push(node);
            return;
        }
        let owner = device.map(|device| (device, node));
        self.pin(node, owner, needs_rule);
        self.listed.extend(owner);
    }

    fn pin(&mut self, node: &Node, owner: Option<(&'host Device, &'host Node)>, needs_rule: bool) {
        if let Some(number) = node.confirmed_number() {
            self.pins.push(Pin {
                name: node.name.clone(),
                number,
                owner,
                needs_rule,
                keeps_runtimes_node: false,
            });
        }
    }
}
