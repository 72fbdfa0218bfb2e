//! A hook that is in its container's mount namespace, and what it does there.

use std::cell::OnceCell;
use std::path::Path;
use std::rc::Rc;

use anyhow::Result;

use super::cgroup::{DeviceCgroup, PreparedGrant};
use super::mounts::Mounter;
use super::retry::{HostChanged, retry_while_host_changes};
use super::rootfs::Rootfs;
use super::{OwnScope, Target};
use crate::decide::{
    Access, Container, Decision, FoundNodes, Layout, Policy, Request, View, decide, scan_for,
};
use crate::host::{Host, Source};
use crate::logging::Log;
use crate::selection::Scope;

pub struct Inside {
    source: Rc<Source>,
    mounter: Mounter,
    rootfs: Rootfs,
    /// `None` where the hook is to grant nothing.
    cgroup: Option<DeviceCgroup>,
    nodes_on_arrival: OnceCell<FoundNodes>,
}

impl Inside {
    /// For a hook that was started in the container's namespaces, as enroot's are.
    pub fn already(rootfs: &Path) -> Result<Self> {
        Self::new(
            Source::open()?,
            Mounter::new()?,
            Rootfs::open(rootfs)?,
            None,
        )
    }

    /// Enters the mount namespace of `target`, for good. With `own_cgroups`, those may be
    /// opened for the container's nodes.
    pub fn enter(
        target: Target,
        rootfs: &Path,
        system_mounts: &[&str],
        own_cgroups: Option<OwnScope>,
    ) -> Result<Self> {
        // All that must be the host's is opened first.
        let (source, mounter) = (Source::open()?, Mounter::new()?);
        let target = Rc::new(target);
        let cgroup = own_cgroups.map(|own| DeviceCgroup::of(Rc::clone(&target), &own));
        let rootfs = target.enter(rootfs, system_mounts)?;
        Self::new(source, mounter, rootfs, cgroup)
    }

    fn new(
        mut source: Source,
        mounter: Mounter,
        rootfs: Rootfs,
        cgroup: Option<DeviceCgroup>,
    ) -> Result<Self> {
        if let Some(sys) = rootfs.sys()? {
            source.use_container_sysfs(sys)?;
        }
        Ok(Self {
            source: Rc::new(source),
            mounter,
            rootfs,
            cgroup,
            nodes_on_arrival: OnceCell::new(),
        })
    }

    /// Shows the host's devices as this container's network namespace does.
    pub fn source(&self) -> &Rc<Source> {
        &self.source
    }

    /// Decides on a request and carries that out. Returns the names of the devices given.
    pub fn serve(
        &self,
        container: &Container,
        request: &Request,
        policy: &Policy,
        log: &Log,
    ) -> Result<Vec<String>> {
        retry_while_host_changes(|| {
            let host = scan_for(&self.source, request, policy)?;
            let found = self.nodes_on_arrival(&host, request.scope)?;
            let access = Access::for_request(container, policy, found);
            let decision = decide(&host, request, policy, &access)?;
            self.carry_out(&host, &decision, log)?;
            Ok(decision.given())
        })
    }

    /// It is read once, because a second attempt would find only what the first has left.
    pub fn nodes_on_arrival(&self, host: &Host, scope: Scope) -> Result<&FoundNodes> {
        if let Some(found) = self.nodes_on_arrival.get() {
            return Ok(found);
        }
        // Only the devices that are left alone make it worth listing what the runtime has given.
        let leaves_some_alone = host.devices().iter().any(|device| !scope.includes(device));
        let found = self.rootfs.found_nodes(leaves_some_alone)?;
        Ok(self.nodes_on_arrival.get_or_init(|| found))
    }

    /// Stops with the decision's refusal, or makes its view true and logs its warning.
    pub fn carry_out(&self, host: &Host, decision: &Decision, log: &Log) -> Result<()> {
        decision.ensure_accepted()?;
        let grant = match &self.cgroup {
            Some(cgroup) => cgroup.prepare(&decision.view.numbers_to_grant())?,
            None => PreparedGrant::default(),
        };
        if let Err(error) = self.show_and_grant(host, &decision.view, grant) {
            self.mounter.retract(&self.rootfs);
            return Err(error);
        }
        if let Some(warning) = decision.warning() {
            log.warn(&warning);
        }
        Ok(())
    }

    fn show_and_grant(&self, host: &Host, view: &View, grant: PreparedGrant) -> Result<()> {
        self.mounter.show(&Layout::of(host, view), &self.rootfs)?;
        self.confirm_owners(view)?;
        // The grant comes last, as the one step that cannot be taken back.
        grant.commit()
    }

    /// Numbers are reused when VFs come and go, so the node that was bound may have the expected
    /// number and still be another function's.
    fn confirm_owners(&self, view: &View) -> Result<()> {
        for (device, node) in view.pins.iter().filter_map(|pin| pin.owner) {
            if self.source.owner_of(&device.function, &node.name) != node.ibdev {
                return Err(HostChanged::at(&node.name));
            }
        }
        Ok(())
    }
}
