//! From verdicts to the plan: every mount, link and cgroup rule, decided before anything is touched. Pure.

mod expectation;
mod outcome;
mod shortfall;

use std::collections::{BTreeSet, HashSet};

use anyhow::Result;

use crate::model::{
    Class, ClassDir, Container, Device, DeviceNumber, Facts, Inventory, Node, UdevLink,
};
use crate::policy::{OnUnavailable, Policy};
use crate::request::Request;
use crate::select::Verdict;
pub use expectation::Expectation;
pub use outcome::Outcome;

#[derive(Debug, Default)]
pub struct Plan<'a> {
    /// One for each device of the inventory, in index order.
    pub outcomes: Vec<Outcome<'a>>,
    /// The names of the devices given.
    pub given: Vec<String>,
    /// All that `/dev/infiniband` will hold, with `udev_links`.
    pub binds: Vec<Bind>,
    pub udev_links: Vec<UdevLink>,
    pub classes: Vec<ClassCover>,
    pub warning: Option<String>,
}

/// A node of the host's `/dev/infiniband`, to be bound under the same name.
#[derive(Debug)]
pub struct Bind {
    pub name: String,
    pub number: DeviceNumber,
    /// Whether the device cgroup needs a rule for it.
    pub grant: bool,
    /// `None` for a node of no one device, such as `rdma_cm`.
    pub owner: Option<Owner>,
}

/// Whose node it was when the plan was made.
#[derive(Debug)]
pub struct Owner {
    pub address: String,
    pub ibdev: String,
    /// The node's directory below `/sys`. It lies in the function's, so it goes when the function's device does.
    pub entry: String,
}

/// A directory of `/sys/class`, and all that it will hold.
#[derive(Debug)]
pub struct ClassCover {
    pub class: Class,
    pub abi_version: Option<String>,
    pub links: Vec<ClassLink>,
}

#[derive(Debug)]
pub struct ClassLink {
    pub name: String,
    pub target: String,
}

/// What must be known of a device before `plan` can place it.
pub fn facts_needed(
    device: &Device,
    verdict: Verdict,
    policy: &Policy,
    container: &Container,
) -> Facts {
    let whole = Facts::NAME | Facts::STATUS | Facts::MANAGEMENT;
    let passed = &container.passed;
    let may_be_given = policy.grants(container)
        || passed.whole_directory
        || passed.named.contains_key(&device.verbs.name);
    match verdict {
        Verdict::NotGoverned => whole,
        _ if container.inherited.contains(&device.verbs.name) => whole,
        Verdict::Chosen { named, .. } if may_be_given || named => {
            let mut facts = whole;
            facts.set(
                Facts::MANAGEMENT,
                policy.gives_management(container) || passed.may_pass_management(),
            );
            facts.set(Facts::KIND, policy.on_unavailable == OnUnavailable::FailPf);
            facts
        }
        _ => Facts::empty(),
    }
}

pub fn plan<'a>(
    inventory: &Inventory,
    verdicts: &[Verdict<'a>],
    request: &Request,
    policy: &Policy,
    container: &Container,
) -> Result<Plan<'a>> {
    let judge = |(device, verdict): (&Device, &Verdict<'a>)| {
        Outcome::of(device, *verdict, policy, container)
    };
    let outcomes: Vec<_> = inventory.devices.iter().zip(verdicts).map(judge).collect();
    let warning = shortfall::judge(inventory, &outcomes, request, policy)?;

    let cover = |dir: &ClassDir| ClassCover {
        class: dir.class,
        abi_version: dir.abi_version.clone(),
        links: Vec::new(),
    };
    let mut plan = Plan {
        classes: inventory.classes.iter().map(cover).collect(),
        ..Plan::default()
    };
    let grants = container.oci && policy.grants(container);
    let needs_rule = |node: &Node| grants && !container.passed.allows(node);

    // Optional nodes: a fault in one costs that node, not its device.
    let mut wanted = Vec::new();

    for (device, outcome) in inventory.devices.iter().zip(&outcomes) {
        if *outcome == Outcome::LeftAlone {
            plan.leave_alone(device, container);
        } else if outcome.is_given() {
            let asked_for = matches!(outcome, Outcome::Given { .. });
            let manages =
                asked_for && policy.grants(container) && policy.gives_management(container);
            plan.given.push(device.name().to_owned());
            plan.show(
                device,
                &device.verbs,
                asked_for && needs_rule(&device.verbs),
            );
            for node in &device.management {
                if manages || container.passed.passes(node) || container.inherits(node) {
                    plan.show(device, node, manages && needs_rule(node));
                    wanted.push(node);
                }
            }
        }
    }

    // rdma_cm reaches every device, so it goes only to a container that has one.
    if let Some(rdma_cm) = inventory
        .rdma_cm
        .as_ref()
        .filter(|_| !plan.binds.is_empty())
    {
        let adds = policy.grants(container)
            && outcomes
                .iter()
                .any(|outcome| matches!(outcome, Outcome::Given { .. }));
        let had_device = outcomes
            .iter()
            .any(|outcome| matches!(outcome, Outcome::LeftAlone | Outcome::Inherited));
        if adds || container.passed.passes(rdma_cm) || (had_device && container.has(rdma_cm)) {
            plan.bind(rdma_cm, adds && needs_rule(rdma_cm), None);
            wanted.push(rdma_cm);
        }
    }
    for node in inventory
        .other_nodes
        .iter()
        .filter(|node| container.passed.names(node))
    {
        plan.bind(node, false, None);
    }

    let bound: HashSet<_> = plan.binds.iter().map(|bind| bind.name.as_str()).collect();
    plan.udev_links = inventory
        .udev_links
        .iter()
        .filter(|link| bound.contains(link.node.as_str()))
        .cloned()
        .collect();
    plan.warning = [warning, shortfall::faulty_nodes(&wanted)]
        .into_iter()
        .flatten()
        .reduce(|a, b| format!("{a}; {b}"));
    plan.outcomes = outcomes;
    Ok(plan)
}

impl Plan<'_> {
    pub fn numbers_to_grant(&self) -> BTreeSet<DeviceNumber> {
        self.binds
            .iter()
            .filter(|bind| bind.grant)
            .map(|bind| bind.number)
            .collect()
    }

    /// Puts a node in `/dev` and in sysfs, or in neither.
    fn show(&mut self, device: &Device, node: &Node, grant: bool) {
        if self.bind(node, grant, Some(device)) {
            self.link_node(device, node);
        }
    }

    /// The covers would hide another vendor's device too, so all that the container had of it is put back.
    fn leave_alone(&mut self, device: &Device, container: &Container) {
        for node in device.nodes() {
            if container.has(node) {
                self.bind(node, false, Some(device));
            }
            self.link_node(device, node);
        }
    }

    fn bind(&mut self, node: &Node, grant: bool, device: Option<&Device>) -> bool {
        let Some(number) = node.confirmed_number() else {
            return false;
        };
        let owner = device.map(|device| Owner {
            address: device.function.address().to_owned(),
            ibdev: node.ibdev.clone(),
            entry: class_of(node).entry(&device.function, &node.name),
        });
        self.binds.push(Bind {
            name: node.name.clone(),
            number,
            grant,
            owner,
        });
        true
    }

    fn link_node(&mut self, device: &Device, node: &Node) {
        self.link(class_of(node), device, &node.name);
        let is_verbs = class_of(node) == Class::Verbs;
        let is_companion = node.ibdev != device.name();
        if !device.is_hidden() && (is_verbs || (is_companion && !self.links_device(&node.ibdev))) {
            self.link(Class::Devices, device, &node.ibdev);
        }
    }

    fn links_device(&self, name: &str) -> bool {
        let devices = self
            .classes
            .iter()
            .filter(|cover| cover.class == Class::Devices);
        devices
            .flat_map(|cover| cover.links.iter().rev())
            .any(|link| link.name == name)
    }

    /// A link, since a bound directory would break the relative `device` link that NCCL and UCX follow.
    fn link(&mut self, class: Class, device: &Device, name: &str) {
        if let Some(cover) = self.classes.iter_mut().find(|cover| cover.class == class) {
            let target = format!("/sys/{}", class.entry(&device.function, name));
            cover.links.push(ClassLink {
                name: name.to_owned(),
                target,
            });
        }
    }
}

fn class_of(node: &Node) -> Class {
    if Node::is_verbs_name(&node.name) {
        Class::Verbs
    } else {
        Class::Management
    }
}
