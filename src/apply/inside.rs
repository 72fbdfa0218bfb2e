//! A hook that is in its container's mount namespace, and what it does there.

use std::cell::OnceCell;
use std::os::fd::AsFd;
use std::path::Path;
use std::rc::Rc;

use anyhow::{Result, ensure};

use super::cgroup::{DeviceCgroup, PreparedGrant};
use super::mirror::Mirror;
use super::mounts::{CoverStyle, Mounter};
use super::retry::{HostChanged, retry_while_host_changes};
use super::rootfs::Rootfs;
use super::{OwnScope, Target};
use crate::decide::{
    Access, Container, Decision, FoundNodes, InSight, Layout, Memlock, Needs, Policy, Request,
    Requirement, View, decide, scan_for,
};
use crate::host::{Host, Source, selinux};
use crate::logging::Log;
use crate::phrase::quote;
use crate::selection::Scope;

pub struct Inside {
    source: Rc<Source>,
    mounter: Mounter,
    rootfs: Rootfs,
    /// The container's process, under OCI.
    target: Option<Rc<Target>>,
    /// `None` where the hook is to grant nothing.
    cgroup: Option<DeviceCgroup>,
    /// Under enroot.
    mirror: Option<Mirror>,
    nodes_on_arrival: OnceCell<FoundNodes>,
}

impl Inside {
    /// For a hook that was started in the container's namespaces and cgroup, as enroot's are.
    pub fn already(rootfs: &Path, source: Source) -> Result<Self> {
        let mirror = Mirror::for_this_namespace()?;
        let mounter = Mounter::new(mirror.as_ref().map(Mirror::style).unwrap_or_default())?;
        if let Some(mirror) = &mirror {
            mirror.remove_earlier()?;
        }
        let inside = Self::new(source, mounter, Rootfs::open(rootfs)?)?;
        Ok(Self { mirror, ..inside })
    }

    /// Enters the mount namespace of `target`, for good. With `own_cgroups`, those may be opened
    /// for the container's nodes.
    pub fn enter(
        target: Target,
        rootfs: &Path,
        system_mounts: &[&str],
        mount_label: Option<&str>,
        own_cgroups: Option<OwnScope>,
    ) -> Result<Self> {
        // All that must be the host's is opened first.
        let (mut source, mounter) = (Source::open()?, Mounter::new(labelled(mount_label)?)?);
        source.set_network(target.network());
        let target = Rc::new(target);
        let cgroup = own_cgroups.map(|own| DeviceCgroup::of(Rc::clone(&target), &own));
        let inside = Self::new(source, mounter, target.enter(rootfs, system_mounts)?)?;
        Ok(Self {
            target: Some(target),
            cgroup,
            ..inside
        })
    }

    fn new(mut source: Source, mounter: Mounter, rootfs: Rootfs) -> Result<Self> {
        if let Some(sys) = rootfs.sys()? {
            source.use_container_sysfs(sys)?;
        }
        Ok(Self {
            source: Rc::new(source),
            mounter,
            rootfs,
            target: None,
            cgroup: None,
            mirror: None,
            nodes_on_arrival: OnceCell::new(),
        })
    }

    /// Shows the host's devices as this container's network namespace does.
    pub fn source(&self) -> &Rc<Source> {
        &self.source
    }

    /// Decides on a request and carries that out. Returns the variables to tell the container.
    pub fn serve(
        &self,
        container: &Container,
        request: &Request,
        policy: &Policy,
        log: &Log,
    ) -> Result<Vec<(&'static str, String)>> {
        retry_while_host_changes(|| {
            let host = scan_for(&self.source, request, policy)?;
            let found = self.nodes_on_arrival(&host, request.scope)?;
            let access = Access::for_request(container, policy, found);
            let mut decision = decide(&host, request, policy, &access)?;
            self.check_readiness(&mut decision, &request.needs, container)?;
            self.carry_out(&host, &decision, log)?;
            decision.log_start(request.origin, Some(&request.selection), log);
            Ok(decision.variables())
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

    /// From in here, all that a requirement can depend on is in sight.
    pub fn check_readiness(
        &self,
        decision: &mut Decision,
        needs: &Needs,
        container: &Container,
    ) -> Result<()> {
        let memlock = match (container.memlock, &self.target) {
            (Memlock::Bytes(bytes), _) => Some(bytes),
            (Memlock::Inherited, Some(target)) if needs.includes(Requirement::Memlock) => {
                Some(target.memlock_limit()?)
            }
            _ => None,
        };
        let in_sight = InSight {
            has_network: true,
            root: Some(self.rootfs.root().as_fd()),
            has_omni_path_node: false,
            memlock,
        };
        decision.check_readiness(needs, &in_sight)
    }

    /// Stops with the decision's refusal, or makes its view true and logs its warning.
    pub fn carry_out(&self, host: &Host, decision: &Decision, log: &Log) -> Result<()> {
        decision.log_rows(log);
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
        let covers = self.mounter.show(&Layout::of(host, view), &self.rootfs)?;
        self.confirm_owners(view)?;
        if let Some(mirror) = &self.mirror {
            mirror.show(&covers)?;
        }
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

/// A kernel without SELinux refuses a label, and some engines write one all the same.
fn labelled(mount_label: Option<&str>) -> Result<CoverStyle> {
    let label = mount_label.filter(|_| selinux::is_enabled());
    if let Some(label) = label {
        ensure!(
            !label.contains('"'),
            "linux.mountLabel is {}, which is no SELinux label",
            quote(label)
        );
    }
    Ok(CoverStyle {
        blocks: None,
        label: label.map(str::to_owned),
    })
}
