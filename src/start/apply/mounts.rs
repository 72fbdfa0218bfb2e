//! The covers, and what goes into them. A cover is mounted on a descriptor, never on a path through
//! the image. Linux 4.18 is enough.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

use anyhow::{Context, Result, ensure};
use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, OFlag, openat};
use nix::libc::{S_IFCHR, S_IFMT};
use nix::mount::{MntFlags, MsFlags, mount, umount2};
use nix::sys::stat::{FileStat, Mode, SFlag, lstat, mkdirat, mknod, umask};
use nix::sys::statfs::{PROC_SUPER_MAGIC, fstatfs};
use nix::unistd::{fchdir, symlinkat, write};

use super::host_changed::HostChanged;
use super::rootfs::{DIRECTORY, Destination, Rootfs};
use crate::container_path::{Rule, Walker};
use crate::host::cover::COVER_INODES;
use crate::host::{Class, DeviceNumber, NODE_DIR, UdevLink};
use crate::start::view::{ClassCover, Layout, Pin};

const NONE: Option<&str> = None;
pub(crate) const NEW_FILE: OFlag = OFlag::O_WRONLY
    .union(OFlag::O_CREAT)
    .union(OFlag::O_EXCL)
    .union(OFlag::O_CLOEXEC);

/// `mount(2)` takes only paths. With `/proc/self/fd` as the working directory, a descriptor's
/// number is one.
pub(crate) struct Mounter {
    own_descriptors: OwnedFd,
    style: CoverStyle,
}

/// What a cover is mounted with.
#[derive(Clone, Default)]
pub(crate) struct CoverStyle {
    /// Its size, where that serves as a mark.
    pub blocks: Option<u64>,
    /// Without the container's SELinux label, the container may not list it.
    pub label: Option<String>,
}

/// The covers that were mounted, each with its path in the container.
pub(crate) type Covers = Vec<(String, OwnedFd)>;

impl Mounter {
    /// Call this before entering the container, while `/proc` is surely the host's.
    pub(crate) fn new(style: CoverStyle) -> Result<Self> {
        let own_descriptors = openat(AT_FDCWD, "/proc/self/fd", DIRECTORY, Mode::empty())
            .context("cannot open /proc/self/fd")?;
        ensure!(
            fstatfs(&own_descriptors)?.filesystem_type() == PROC_SUPER_MAGIC,
            "/proc is no procfs; mount one there"
        );
        Ok(Self {
            own_descriptors,
            style,
        })
    }

    /// Leaves the working directory in `/proc/self/fd`.
    pub(crate) fn show(&self, layout: &Layout, rootfs: &Rootfs) -> Result<Covers> {
        // Every destination is opened first, so that the refusal of one has touched nothing.
        let node_directory = rootfs.node_directory()?;
        let mut classes = Vec::new();
        for class in &layout.classes {
            if let Some(destination) = rootfs.class_directory(class.class)? {
                classes.push((class, destination));
            }
        }

        umask(Mode::from_bits_truncate(0o022));
        self.enter_own_descriptors()?;
        let mut covers = Covers::new();
        if let Some(cover) = show_nodes(layout, rootfs, node_directory, self.coverer())? {
            covers.push((NODE_DIR.to_owned(), cover));
        }
        self.enter_own_descriptors()?;
        let mut in_sys_class = self.coverer();
        for (class, mut destination) in classes {
            remove_earlier_cover(&mut destination)?;
            let (path, cover) = (class.class.path(), in_sys_class.cover(destination)?);
            fill_class(&cover, class)
                .with_context(|| format!("cannot fill {path} in the container"))?;
            covers.push((path, cover));
        }
        Ok(covers)
    }

    /// Empties the covers after a failure, as far as that still works.
    pub(crate) fn retract(&self, rootfs: &Rootfs) {
        if self.enter_own_descriptors().is_err() {
            return;
        }
        let mut destinations = Vec::from(Class::ALL.map(|class| rootfs.class_directory(class)));
        destinations.push(rootfs.node_directory());
        for destination in destinations {
            if let Ok(Some(mut destination)) = destination
                && destination.is_cover().unwrap_or(false)
                && remove_earlier_cover(&mut destination).is_ok()
            {
                let _ = self.coverer().cover(destination);
            }
        }
    }

    fn coverer(&self) -> Coverer {
        Coverer {
            style: self.style.clone(),
            parent_is_slave: false,
        }
    }

    fn enter_own_descriptors(&self) -> Result<()> {
        fchdir(&self.own_descriptors).context("cannot enter /proc/self/fd")
    }
}

/// Returns the cover, if one was needed, and may leave the working directory in it.
fn show_nodes(
    layout: &Layout,
    rootfs: &Rootfs,
    destination: Option<Destination>,
    mut coverer: Coverer,
) -> Result<Option<OwnedFd>> {
    let mut destination = match (destination, layout.binds.first()) {
        (Some(destination), _) => destination,
        (None, None) => return Ok(None),
        // If the container has the host's /dev, the directory was there a moment ago.
        (None, Some(first)) => rootfs
            .make_node_directory()?
            .ok_or_else(|| HostChanged::at(&first.name))?,
    };
    remove_earlier_cover(&mut destination)?;
    let has_nodes_to_keep = layout.binds.iter().any(|pin| pin.keeps_runtimes_node);
    let runtimes_nodes = if has_nodes_to_keep && rootfs.is_runtimes_tmpfs(&destination.directory)? {
        Some(destination.directory.try_clone()?)
    } else {
        None
    };
    let cover = coverer.cover(destination)?;
    if layout.binds.is_empty() {
        return Ok(Some(cover));
    }

    let mut from_host = Vec::new();
    for pin in layout.binds {
        match runtimes_nodes
            .as_ref()
            .and_then(|it| open_kept_node(it, pin))
        {
            Some(node) => bind_kept_node(&node, &cover, &pin.name)
                .with_context(|| format!("cannot keep {NODE_DIR}/{}", pin.name))?,
            None => from_host.push(pin),
        }
    }
    // Nothing of the image's can be in the new cover, so from in there a plain name is safe.
    fchdir(&cover).with_context(|| format!("cannot enter {NODE_DIR} in the container"))?;
    for pin in from_host {
        bind_node(pin).with_context(|| format!("cannot bind {NODE_DIR}/{}", pin.name))?;
    }
    restrict_nodes(layout.binds).context("cannot make the nodes' mounts read-only and private")?;
    make_udev_links(&cover, &layout.udev_links)
        .with_context(|| format!("cannot make udev's links in {NODE_DIR}"))?;
    Ok(Some(cover))
}

/// The node that the runtime made for `pin`, if it is there and has the right number.
fn open_kept_node(directory: &OwnedFd, pin: &Pin) -> Option<OwnedFd> {
    if !pin.keeps_runtimes_node {
        return None;
    }
    let node = Walker::new(directory.as_fd(), Rule::NoLinks)
        .find(&pin.name)
        .ok()?;
    // A rootless runtime binds the host's node, which has no links once the host has removed it.
    (is_node_for(&node.status, pin) && node.status.st_nlink > 0).then_some(node.place)
}

/// The working directory must be `/proc/self/fd`.
fn bind_kept_node(node: &OwnedFd, cover: &OwnedFd, name: &str) -> nix::Result<()> {
    let (source, path) = (name_of(node), format!("{}/{name}", name_of(cover)));
    mknod(path.as_str(), SFlag::S_IFREG, Mode::empty(), 0)?;
    bind(&source, &path)
}

fn is_node_for(file: &FileStat, pin: &Pin) -> bool {
    file.st_mode & S_IFMT == S_IFCHR && DeviceNumber::from_raw(file.st_rdev) == pin.number
}

/// Binds the host's node into the working directory, and checks what has arrived there.
fn bind_node(pin: &Pin) -> Result<()> {
    let name = pin.name.as_str();
    mknod(name, SFlag::S_IFREG, Mode::empty(), 0)?;
    // Until `pivot_root`, an absolute path leads to the host's file in this namespace too.
    let source = [NODE_DIR, "/", name].concat();
    match bind(&source, name) {
        Err(Errno::ENOENT) => return Err(HostChanged::at(name)),
        other => other?,
    }
    if !is_node_for(&lstat(name)?, pin) {
        return Err(HostChanged::at(name));
    }
    Ok(())
}

/// A read-only node still opens for writing, but the container's root cannot chmod the host's node
/// through it. The cover must be the working directory.
fn restrict_nodes(binds: &[Pin]) -> nix::Result<()> {
    // A bind of a shared mount is its peer, so a later mount on one of these nodes would appear on
    // the host.
    change_mount(".", MsFlags::MS_REC | MsFlags::MS_PRIVATE)?;
    for pin in binds {
        make_read_only(&pin.name, MsFlags::MS_NOSUID | MsFlags::MS_NOEXEC)?;
    }
    Ok(())
}

pub(crate) fn make_read_only(path: &str, also: MsFlags) -> nix::Result<()> {
    let remount = MsFlags::MS_REMOUNT | MsFlags::MS_BIND;
    change_mount(path, remount | MsFlags::MS_RDONLY | also)
}

fn make_udev_links(cover: &OwnedFd, links: &[&UdevLink]) -> nix::Result<()> {
    for directory in UdevLink::DIRECTORIES {
        if links.iter().any(|link| link.directory == directory) {
            mkdirat(cover, directory, Mode::from_bits_truncate(0o755))?;
        }
    }
    for link in links {
        symlinkat(link.target().as_str(), cover, link.path().as_str())?;
    }
    Ok(())
}

fn fill_class(cover: &OwnedFd, class: &ClassCover) -> nix::Result<()> {
    if let Some(version) = class.abi_version {
        let file = openat(
            cover,
            "abi_version",
            NEW_FILE,
            Mode::from_bits_truncate(0o444),
        )?;
        write(file, format!("{version}\n").as_bytes())?;
    }
    for link in &class.links {
        symlinkat(link.target.as_str(), cover, link.name)?;
    }
    Ok(())
}

/// If the cover is locked in place, a new one on top does as well.
fn remove_earlier_cover(destination: &mut Destination) -> Result<()> {
    let path = name_of(&destination.directory);
    if destination.is_cover()? && umount2(path.as_str(), MntFlags::MNT_DETACH).is_ok() {
        destination.reopen()?;
    }
    Ok(())
}

/// Covers directories that have one parent.
struct Coverer {
    style: CoverStyle,
    parent_is_slave: bool,
}

impl Coverer {
    /// Mounts an empty tmpfs on `destination`, and opens it.
    fn cover(&mut self, mut destination: Destination) -> Result<OwnedFd> {
        let Destination {
            path, directory, ..
        } = &destination;
        self.stop_propagation(&destination)
            .with_context(|| format!("cannot keep a mount on {path} from reaching the host"))?;
        mount_tmpfs(&name_of(directory), &self.style)
            .with_context(|| format!("cannot mount a tmpfs on {path} in the container"))?;

        // The old descriptor stays below the mount, and the name may have been swapped since.
        let below = destination.device;
        destination.reopen()?;
        let is_new_cover = destination.is_cover()? && destination.device != below;
        ensure!(
            is_new_cover,
            "{} in the container was replaced while the hook ran",
            destination.path
        );
        Ok(destination.directory)
    }

    /// Makes the mount that holds `destination` a slave. Were it shared, a tmpfs on it would empty
    /// the host's directory too.
    fn stop_propagation(&mut self, destination: &Destination) -> nix::Result<()> {
        match change_mount(&name_of(&destination.directory), MsFlags::MS_SLAVE) {
            // The directory is not the root of a mount, so it is on its parent's.
            Err(Errno::EINVAL) => {}
            other => return other,
        }
        if !self.parent_is_slave {
            make_holding_mount_a_slave(destination.parent)?;
            self.parent_is_slave = true;
        }
        Ok(())
    }
}

/// Only a mount's root takes the change, so this goes up until it finds that.
fn make_holding_mount_a_slave(directory: BorrowedFd) -> nix::Result<()> {
    const DEEPEST: usize = 256;
    let mut ancestor: Option<OwnedFd> = None;
    for _ in 0..DEEPEST {
        let current = ancestor.as_ref().map_or(directory, AsFd::as_fd);
        match change_mount(&name_of(&current), MsFlags::MS_SLAVE) {
            Err(Errno::EINVAL) => ancestor = Some(openat(current, "..", DIRECTORY, Mode::empty())?),
            other => return other,
        }
    }
    Err(Errno::EINVAL)
}

pub(crate) fn mount_tmpfs(path: &str, style: &CoverStyle) -> nix::Result<()> {
    let flags = MsFlags::MS_NOSUID | MsFlags::MS_NODEV | MsFlags::MS_NOEXEC;
    let mut options = format!("mode=755,nr_inodes={COVER_INODES}");
    if let Some(label) = &style.label {
        // The quotes are for the comma between its categories.
        options += &format!(",context=\"{label}\"");
    }
    if let Some(blocks) = style.blocks {
        options += &format!(",nr_blocks={blocks}");
    }
    mount(
        Some("rdma-hook"),
        path,
        Some("tmpfs"),
        flags,
        Some(options.as_str()),
    )
}

pub(super) fn bind(source: &str, target: &str) -> nix::Result<()> {
    mount(Some(source), target, NONE, MsFlags::MS_BIND, NONE)
}

pub(crate) fn change_mount(path: &str, flags: MsFlags) -> nix::Result<()> {
    mount(NONE, path, NONE, flags, NONE)
}

pub(crate) fn name_of(descriptor: &impl AsRawFd) -> String {
    descriptor.as_raw_fd().to_string()
}
