//! A container's mount namespace, with the hook in it, and what the hook does there.

use std::cell::OnceCell;
use std::fs::File;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::Path;
use std::rc::Rc;

use anyhow::{Context, Result, ensure};

use super::cgroup::{DeviceCgroup, OwnScope, PreparedGrant};
use super::host_changed::HostChanged;
use super::mirror::Mirror;
use super::mounts::{CoverStyle, Covers, Mounter};
use super::rootfs::Rootfs;
use super::step_directory::{StepFiles, dismiss_relay_of, furnish_step, let_programs_run_from};
use super::target::Target;
use crate::check::step::STEP_DIRECTORY;
use crate::host::{Host, NODE_DIR, Node, Source, selinux};
use crate::phrase::quote;
use crate::start::decide::FoundNodes;
use crate::start::view::{Layout, View};

pub(crate) struct ContainerMounts {
    source: Rc<Source>,
    mounter: Mounter,
    rootfs: Rootfs,
    target: Option<Rc<Target>>,
    /// `None` where the hook is to grant nothing.
    cgroup: Option<DeviceCgroup>,
    /// Under enroot.
    mirror: Option<Mirror>,
    nodes_on_arrival: OnceCell<FoundNodes>,
}

impl ContainerMounts {
    /// For a hook that was started in the container's namespaces and cgroup, as enroot's are.
    pub(crate) fn already(rootfs: &Path, source: Source) -> Result<Self> {
        let mirror = Mirror::for_this_namespace()?;
        let mounter = Mounter::new(mirror.as_ref().map(Mirror::style).unwrap_or_default())?;
        if let Some(mirror) = &mirror {
            mirror.remove_earlier()?;
        }
        let mounts = Self::new(source, mounter, Rootfs::open(rootfs)?)?;
        Ok(Self { mirror, ..mounts })
    }

    /// Enters the mount namespace of `target`, for good. With `own_cgroups`, those may be opened
    /// for the container's nodes.
    pub(crate) fn enter(
        target: Target,
        mut source: Source,
        rootfs: &Path,
        system_mounts: &[&str],
        mount_label: Option<&str>,
        own_cgroups: Option<OwnScope>,
    ) -> Result<Self> {
        // All that must be the host's is opened first.
        let mounter = Mounter::new(labelled(mount_label)?)?;
        source.set_network(target.network());
        let target = Rc::new(target);
        let cgroup = own_cgroups.map(|own| DeviceCgroup::of(Rc::clone(&target), &own));
        let mounts = Self::new(source, mounter, target.enter(rootfs, system_mounts)?)?;
        Ok(Self {
            target: Some(target),
            cgroup,
            ..mounts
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
    pub(crate) fn source(&self) -> &Rc<Source> {
        &self.source
    }

    /// It is read once, because a second attempt would find only what the first has left.
    pub(crate) fn nodes_on_arrival(&self) -> Result<&FoundNodes> {
        if let Some(found) = self.nodes_on_arrival.get() {
            return Ok(found);
        }
        let found = self.rootfs.found_nodes()?;
        Ok(self.nodes_on_arrival.get_or_init(|| found))
    }

    pub(crate) fn root(&self) -> BorrowedFd<'_> {
        self.rootfs.root().as_fd()
    }

    /// The container's process, under OCI.
    pub(crate) fn target(&self) -> Option<&Target> {
        self.target.as_deref()
    }

    /// Makes the view true. After a failure the container has no device. Returns the pipe on
    /// which the step will send its findings.
    pub(crate) fn show(
        &self,
        host: &Host,
        view: &View,
        step: Option<&StepFiles>,
    ) -> Result<Option<File>> {
        let grant = match &self.cgroup {
            Some(cgroup) => cgroup.prepare(&view.numbers_to_grant())?,
            None => PreparedGrant::default(),
        };
        self.show_and_grant(host, view, step, grant)
            .inspect_err(|_| self.mounter.retract(&self.rootfs))
    }

    fn show_and_grant(
        &self,
        host: &Host,
        view: &View,
        step: Option<&StepFiles>,
        grant: PreparedGrant,
    ) -> Result<Option<File>> {
        if step.is_some() {
            match self.rootfs.node_directory()? {
                Some(found) if found.is_cover()? => dismiss_relay_of(&found.directory)?,
                Some(_) => {}
                None => drop(self.rootfs.make_node_directory()?),
            }
        }
        let covers = self.mounter.show(&Layout::of(host, view), &self.rootfs)?;
        self.confirm_owners(view)?;
        let channel = match step {
            Some(files) => self
                .put_step(files, &covers)
                .with_context(|| format!("cannot put the last step into {STEP_DIRECTORY}"))?,
            None => None,
        };
        if let Some(mirror) = &self.mirror {
            mirror.show(&covers)?;
        }
        // The grant comes last, as the one step that cannot be taken back.
        grant.commit()?;
        Ok(channel)
    }

    fn put_step(&self, files: &StepFiles, covers: &Covers) -> Result<Option<File>> {
        let cover = covers.iter().find(|(path, _)| path == NODE_DIR);
        if cover.is_none() && matches!(files, StepFiles::ForUser) {
            return Ok(None);
        }
        let (_, cover) = cover.context("the host has no /dev/infiniband to run it from")?;
        if self.mirror.is_some() {
            let_programs_run_from(cover)?;
        }
        furnish_step(files, cover)
    }

    /// Numbers are reused when VFs come and go, so the node that was bound may have the expected
    /// number and still be another function's.
    fn confirm_owners(&self, view: &View) -> Result<()> {
        for (device, node) in view.pins.iter().filter_map(|pin| pin.owner) {
            if Node::owner_now(&device.function, &node.name) != node.ibdev {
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
