//! The covers, and what goes into them. Every mount is made on a descriptor, and Linux 4.18 is enough.

use std::os::fd::{AsFd, AsRawFd, OwnedFd};

use anyhow::{Context, Result, ensure};
use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, OFlag, openat};
use nix::libc::{MOUNT_ATTR_NOEXEC, MOUNT_ATTR_NOSUID, MOUNT_ATTR_RDONLY, S_IFCHR, S_IFMT};
use nix::mount::{MntFlags, MsFlags, mount, umount2};
use nix::sys::stat::{Mode, fstat, mkdirat, umask};
use nix::sys::statfs::{PROC_SUPER_MAGIC, fstatfs};
use nix::unistd::{fchdir, symlinkat, write};

use super::HostChanged;
use super::rootfs::{COVER_INODES, DIRECTORY, Destination, Rootfs};
use crate::model::{Class, DeviceNumber, NODE_DIR, UdevLink};
use crate::plan::{Bind, ClassCover, Plan};
use crate::sys;

const NONE: Option<&str> = None;
const NEW_FILE: OFlag = OFlag::O_WRONLY
    .union(OFlag::O_CREAT)
    .union(OFlag::O_EXCL)
    .union(OFlag::O_CLOEXEC);
const NODE: OFlag = OFlag::O_PATH
    .union(OFlag::O_NOFOLLOW)
    .union(OFlag::O_CLOEXEC);

/// `mount(2)` takes only paths. With `/proc/self/fd` as the working directory, a descriptor's number is one.
pub struct Mounter {
    own_descriptors: OwnedFd,
}

impl Mounter {
    /// Call this before entering the container, while `/proc` is surely the host's.
    pub fn new() -> Result<Self> {
        let own_descriptors = openat(AT_FDCWD, "/proc/self/fd", DIRECTORY, Mode::empty())
            .context("cannot open /proc/self/fd")?;
        ensure!(
            fstatfs(&own_descriptors)?.filesystem_type() == PROC_SUPER_MAGIC,
            "/proc is no procfs; mount one there"
        );
        Ok(Self { own_descriptors })
    }

    pub fn show(&self, plan: &Plan, rootfs: &Rootfs) -> Result<()> {
        // Every destination first, so that a refusal of one has touched nothing.
        let nodes = rootfs.find(NODE_DIR)?;
        let classes: Vec<_> = plan
            .classes
            .iter()
            .map(|cover| rootfs.find(&cover.class.path()))
            .collect::<Result<_>>()?;

        fchdir(&self.own_descriptors).context("cannot enter /proc/self/fd")?;
        umask(Mode::from_bits_truncate(0o022));
        show_nodes(plan, rootfs, nodes)?;
        for (class, destination) in plan.classes.iter().zip(classes) {
            if let Some(cover) = destination.map(cover).transpose()? {
                fill_class(&cover, class).with_context(|| {
                    format!("cannot fill {} in the container", class.class.path())
                })?;
            }
        }
        Ok(())
    }

    /// Empties the covers after a failure, as far as that still works.
    pub fn retract(&self, rootfs: &Rootfs) {
        let paths = Class::ALL
            .map(Class::path)
            .into_iter()
            .chain([NODE_DIR.to_owned()]);
        let destinations = paths.filter_map(|path| rootfs.find(&path).ok()?);
        if fchdir(&self.own_descriptors).is_ok() {
            destinations
                .filter(|it| it.is_cover().unwrap_or(false))
                .for_each(|destination| drop(cover(destination)));
        }
    }
}

fn show_nodes(plan: &Plan, rootfs: &Rootfs, mut destination: Option<Destination>) -> Result<()> {
    let Some(first) = plan.binds.first() else {
        return destination.map(cover).transpose().map(drop);
    };
    let host_changed = || HostChanged {
        node: first.name.clone(),
    };
    // Until `pivot_root` the host's tree is visible here, and a bind's source must be in this mount namespace.
    let sources = match openat(AT_FDCWD, NODE_DIR, DIRECTORY, Mode::empty()) {
        Err(Errno::ENOENT) => return Err(host_changed().into()),
        other => other.with_context(|| format!("cannot open the host's {NODE_DIR}"))?,
    };
    if destination.is_none() && rootfs.make_node_directory()? {
        destination = rootfs.find(NODE_DIR)?;
    }
    let cover = cover(destination.ok_or_else(host_changed)?)?;
    for bind in &plan.binds {
        bind_node(&sources, &cover, bind)
            .with_context(|| format!("cannot bind {NODE_DIR}/{}", bind.name))?;
    }
    restrict_nodes(&cover, &plan.binds)
        .context("cannot make the nodes' mounts read-only and private")?;
    make_udev_links(&cover, &plan.udev_links)
        .with_context(|| format!("cannot make udev's links in {NODE_DIR}"))
}

fn bind_node(sources: &OwnedFd, cover: &OwnedFd, bind: &Bind) -> Result<()> {
    let name = bind.name.as_str();
    // A node that is removed meanwhile gives ENOENT at whichever step comes next.
    let unless_gone = |error: Errno| match error {
        Errno::ENOENT => anyhow::Error::from(HostChanged {
            node: bind.name.clone(),
        }),
        other => other.into(),
    };
    let source = openat(sources, name, NODE, Mode::empty()).map_err(unless_gone)?;
    let node = fstat(&source)?;
    let is_planned =
        node.st_mode & S_IFMT == S_IFCHR && DeviceNumber::from_raw(node.st_rdev) == bind.number;
    ensure!(
        is_planned,
        HostChanged {
            node: bind.name.clone()
        }
    );

    let placeholder = openat(cover, name, NEW_FILE, Mode::empty())?;
    mount(
        Some(name_of(&source).as_str()),
        name_of(&placeholder).as_str(),
        NONE,
        MsFlags::MS_BIND,
        NONE,
    )
    .map_err(unless_gone)
}

/// A read-only node still opens for writing, but the container's root cannot chmod the host's through it.
fn restrict_nodes(cover: &OwnedFd, binds: &[Bind]) -> nix::Result<()> {
    // A bind of a shared mount is its peer: a later mount on one of these nodes would appear on the host.
    mount(
        NONE,
        name_of(cover).as_str(),
        NONE,
        MsFlags::MS_REC | MsFlags::MS_PRIVATE,
        NONE,
    )?;
    if sys::change_mount_flags(
        cover.as_fd(),
        MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOSUID | MOUNT_ATTR_NOEXEC,
        0,
        true,
    )
    .is_ok()
    {
        // The cover itself stays writable, for later hooks and mounts.
        return sys::change_mount_flags(cover.as_fd(), 0, MOUNT_ATTR_RDONLY, false);
    }
    // Before Linux 5.12, or under a seccomp filter that is older than that.
    let flags = MsFlags::MS_REMOUNT
        | MsFlags::MS_BIND
        | MsFlags::MS_RDONLY
        | MsFlags::MS_NOSUID
        | MsFlags::MS_NOEXEC;
    binds.iter().try_for_each(|bind| {
        let bound = openat(cover, bind.name.as_str(), NODE, Mode::empty())?;
        mount(NONE, name_of(&bound).as_str(), NONE, flags, NONE)
    })
}

fn make_udev_links(cover: &OwnedFd, links: &[UdevLink]) -> nix::Result<()> {
    for directory in UdevLink::DIRECTORIES
        .into_iter()
        .filter(|name| links.iter().any(|link| link.directory == *name))
    {
        mkdirat(cover, directory, Mode::from_bits_truncate(0o755))?;
    }
    links
        .iter()
        .try_for_each(|link| symlinkat(link.target().as_str(), cover, link.path().as_str()))
}

fn fill_class(cover: &OwnedFd, class: &ClassCover) -> nix::Result<()> {
    if let Some(version) = &class.abi_version {
        let file = openat(
            cover,
            "abi_version",
            NEW_FILE,
            Mode::from_bits_truncate(0o444),
        )?;
        write(file, format!("{version}\n").as_bytes())?;
    }
    class
        .links
        .iter()
        .try_for_each(|link| symlinkat(link.target.as_str(), cover, link.name.as_str()))
}

/// Mounts an empty tmpfs on `destination`, in the place of an earlier run's, and opens it.
fn cover(mut destination: Destination) -> Result<OwnedFd> {
    // If the earlier cover is locked in place, the new one on top does as well.
    if destination.is_cover()?
        && umount2(
            name_of(&destination.directory).as_str(),
            MntFlags::MNT_DETACH,
        )
        .is_ok()
    {
        destination.reopen()?;
    }
    let Destination {
        path, directory, ..
    } = &destination;
    stop_propagation(directory)
        .with_context(|| format!("cannot keep a mount on {path} from reaching the host"))?;
    let flags = MsFlags::MS_NOSUID | MsFlags::MS_NODEV | MsFlags::MS_NOEXEC;
    let options = format!("mode=755,nr_inodes={COVER_INODES}");
    mount(
        Some("rdma-hook"),
        name_of(directory).as_str(),
        Some("tmpfs"),
        flags,
        Some(options.as_str()),
    )
    .with_context(|| format!("cannot mount a tmpfs on {path} in the container"))?;

    // The old descriptor stays below the mount, and the name may have been swapped since.
    let below = fstat(directory)?.st_dev;
    destination.reopen()?;
    let is_new_cover = destination.is_cover()? && fstat(&destination.directory)?.st_dev != below;
    ensure!(
        is_new_cover,
        "{} in the container was replaced while the hook ran",
        destination.path
    );
    Ok(destination.directory)
}

/// Makes the mount that holds `directory` a slave. Were it shared, a tmpfs on it would empty the host's directory.
fn stop_propagation(directory: &OwnedFd) -> nix::Result<()> {
    const DEEPEST: usize = 256;
    let mut ancestor: Option<OwnedFd> = None;
    for _ in 0..DEEPEST {
        let current = ancestor.as_ref().unwrap_or(directory);
        match mount(
            NONE,
            name_of(current).as_str(),
            NONE,
            MsFlags::MS_SLAVE,
            NONE,
        ) {
            // Not the root of its mount.
            Err(Errno::EINVAL) => ancestor = Some(openat(current, "..", DIRECTORY, Mode::empty())?),
            other => return other,
        }
    }
    Err(Errno::EINVAL)
}

fn name_of(descriptor: &OwnedFd) -> String {
    descriptor.as_raw_fd().to_string()
}
