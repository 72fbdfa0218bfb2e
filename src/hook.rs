//! The flow that every route shares: discover, select, plan, apply.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use crate::apply::{DeviceCgroup, HostChanged, Mounter, Rootfs};
use crate::discover::Host;
use crate::model::{Container, Inventory, NODE_DIR, Node, RDMA_CM};
use crate::plan::{self, Plan};
use crate::policy::Policy;
use crate::request::Request;
use crate::select;

/// How often to plan anew when a device changes under the hook.
const ATTEMPTS: usize = 8;
/// How long to wait for a device that is changing namespace, before taking the indices as they are.
const TRANSIT_TIME: Duration = Duration::from_secs(1);

/// One container's request, on a live host.
pub struct Job<'a> {
    pub host: Host,
    pub request: &'a Request,
    pub policy: &'a Policy,
    pub container: Container,
}

/// The container, for a hook that is in its mount namespace.
pub struct Site<'a> {
    pub mounter: Mounter,
    pub rootfs: Rootfs,
    pub cgroup: Option<&'a DeviceCgroup<'a>>,
    pub inherit: Inherit,
}

/// What stays of the nodes that an earlier run gave the container.
#[derive(Clone, Copy, PartialEq)]
pub enum Inherit {
    /// For `prestart`, which keeps what `finish` showed but replaces its own earlier result.
    Passed,
    All,
}

impl<'a> Job<'a> {
    /// Reads what the request needs, and no more, and decides. Touches nothing.
    pub fn decide(&self) -> Result<(Inventory, Plan<'a>)> {
        let Self {
            host,
            request,
            policy,
            container,
        } = self;
        let mut inventory = self.scan()?;
        let mut needs = select::needs(&inventory, request, policy);
        inventory.pci = needs
            .pci
            .iter()
            .filter_map(|address| host.pci_function(&address.to_string()))
            .collect();
        while inventory
            .devices
            .iter()
            .any(|device| !device.known.contains(needs.facts))
        {
            inventory
                .devices
                .iter_mut()
                .for_each(|device| host.load(device, needs.facts));
            needs = select::needs(&inventory, request, policy);
        }

        let verdicts = select::select(&inventory, request, policy, container)?;
        for (device, verdict) in inventory.devices.iter_mut().zip(&verdicts) {
            host.load(
                device,
                plan::facts_needed(device, *verdict, policy, container),
            );
        }
        let is_other = |name: &&String| {
            *name != RDMA_CM && !Node::is_verbs_name(name) && !Node::is_management_name(name)
        };
        inventory.other_nodes = container
            .passed
            .named
            .keys()
            .filter(is_other)
            .filter_map(|it| host.other_node(it))
            .collect();
        let plan = plan::plan(&inventory, &verdicts, request, policy, container)?;
        Ok((inventory, plan))
    }

    /// Decides and applies, unless `approve` objects to the inventory. Returns the names of the devices given.
    pub fn serve(
        mut self,
        site: &Site,
        approve: impl Fn(&Inventory) -> Result<()>,
    ) -> Result<Vec<String>> {
        if let Some(sys) = site.rootfs.find("/sys")? {
            self.host.look_through(sys.directory)?;
        }
        let is_covered = site
            .rootfs
            .find(NODE_DIR)?
            .map(|it| it.is_cover())
            .transpose()?
            == Some(true);
        if is_covered {
            self.container.present = site.rootfs.present_nodes()?;
            let Container {
                present,
                passed,
                inherited,
                ..
            } = &mut self.container;
            let node = |name: &String| Node {
                number: present.get(name).copied(),
                ..Node::named(name)
            };
            let stays = |name: &&String| site.inherit == Inherit::All || passed.passes(&node(name));
            *inherited = present.keys().filter(stays).cloned().collect();
        }

        let mut attempt = 1;
        loop {
            let (mut inventory, mut plan) = self.decide()?;
            // Only another vendor's devices make it worth listing what the container has.
            if attempt == 1 && !is_covered && plan.outcomes.contains(&plan::Outcome::LeftAlone) {
                self.container.present = site.rootfs.present_nodes()?;
                (inventory, plan) = self.decide()?;
            }
            approve(&inventory)?;
            match self.apply(&plan, site) {
                Err(error) if error.is::<HostChanged>() && attempt < ATTEMPTS => attempt += 1,
                Err(error) => return Err(error),
                Ok(()) => {
                    plan.warning.inspect(|warning| log::warn!("{warning}"));
                    return Ok(plan.given);
                }
            }
        }
    }

    fn apply(&self, plan: &Plan, site: &Site) -> Result<()> {
        let grant = site
            .cgroup
            .map(|cgroup| cgroup.prepare(&plan.numbers_to_grant()))
            .transpose()?;
        // The grant comes last, as the one step that cannot be taken back.
        (site.mounter.show(plan, &site.rootfs))
            .and_then(|()| self.confirm_owners(plan))
            .and_then(|()| grant.map_or(Ok(()), |grant| grant.commit()))
            .inspect_err(|_| site.mounter.retract(&site.rootfs))
    }

    /// Numbers are reused when VFs come and go, so a node with the planned number may be another function's.
    fn confirm_owners(&self, plan: &Plan) -> Result<()> {
        for bind in &plan.binds {
            let is_same = bind
                .owner
                .as_ref()
                .is_none_or(|it| self.host.ibdev(&it.entry) == it.ibdev);
            ensure!(
                is_same,
                HostChanged {
                    node: bind.name.clone()
                }
            );
        }
        Ok(())
    }

    fn scan(&self) -> Result<Inventory> {
        let start = Instant::now();
        loop {
            let inventory = self.host.scan()?;
            let by_index = select::needs(&inventory, self.request, self.policy).indices;
            if !by_index
                || !self.host.has_device_in_transit(&inventory)?
                || start.elapsed() > TRANSIT_TIME
            {
                return Ok(inventory);
            }
            std::thread::sleep(Duration::from_millis(10));
        }
    }
}
