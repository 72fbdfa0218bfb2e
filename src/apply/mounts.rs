//! The covers, and what goes into them. Every mount is made on a descriptor, with calls that Linux 4.18 has.

use std::os::fd::{AsRawFd, OwnedFd};

use anyhow::{Context, Result, ensure};
use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, OFlag, openat};
use nix::libc::{S_IFCHR, S_IFMT};
use nix::mount::{MntFlags, MsFlags, mount, umount2};
use nix::sys::stat::{Mode, fstat, mkdirat, umask};
use nix::sys::statfs::{PROC_SUPER_MAGIC, fstatfs};
use nix::unistd::{fchdir, symlinkat, write};

use super::HostChanged;
use super::rootfs::{COVER_INODES, DIRECTORY, Rootfs, is_cover, is_same_file};
use crate::model::{Class, DeviceNumber, NODE_DIR, UdevLink};
use crate::plan::{Bind, ClassCover, Plan};

const NONE: Option<&str> = None;
const NEW_FILE: OFlag = OFlag::O_WRONLY.union(OFlag::O_CREAT).union(OFlag::O_EXCL).union(OFlag::O_CLOEXEC);
const NODE: OFlag = OFlag::O_PATH.union(OFlag::O_NOFOLLOW).union(OFlag::O_CLOEXEC);

/// `mount(2)` takes only paths. With `/proc/self/fd` as the working directory, a descriptor's number is one.
pub struct Mounter {
    own_descriptors: OwnedFd,
}

impl Mounter {
    /// Call this before entering the container, while `/proc` is surely the host's.
    pub fn new() -> Result<Self> {
        let own_descriptors =
            openat(AT_FDCWD, "/proc/self/fd", DIRECTORY, Mode::empty()).context("cannot open /proc/self/fd")?;
        ensure!(
            fstatfs(&own_descriptors)?.filesystem_type() == PROC_SUPER_MAGIC,
            "/proc is no procfs; mount one there"
        );
        Ok(Self { own_descriptors })
    }

    /// Fails if a destination is one that `show` would refuse, so that a refusal has touched nothing.
    pub fn check(&self, plan: &Plan, rootfs: &Rootfs) -> Result<()> {
        rootfs.find(NODE_DIR)?;
        plan.classes.iter().try_for_each(|cover| rootfs.find(&cover.class.path()).map(drop))
    }

    pub fn show(&self, plan: &Plan, rootfs: &Rootfs) -> Result<()> {
        fchdir(&self.own_descriptors).context("cannot enter /proc/self/fd")?;
        umask(Mode::from_bits_truncate(0o022));
        show_nodes(plan, rootfs)?;
        for class in &plan.classes {
            let path = class.class.path();
            if let Some(cover) = cover(rootfs, &path)? {
                fill_class(&cover, class).with_context(|| format!("cannot fill {path} in the container"))?;
            }
        }
        Ok(())
    }

    /// Empties the covers after a failure, as far as that still works.
    pub fn retract(&self, rootfs: &Rootfs) {
        for path in Class::ALL.map(Class::path).into_iter().chain([NODE_DIR.to_owned()]) {
            if rootfs.is_covered(&path).unwrap_or(false) {
                let _ = cover(rootfs, &path);
            }
        }
    }
}

fn show_nodes(plan: &Plan, rootfs: &Rootfs) -> Result<()> {
    let Some(first) = plan.binds.first() else { return cover(rootfs, NODE_DIR).map(drop) };
    let host_changed = || HostChanged { node: first.name.clone() };
    // Until `pivot_root` the host's tree is visible here, and a bind's source must be in this mount namespace.
    let sources = match openat(AT_FDCWD, NODE_DIR, DIRECTORY, Mode::empty()) {
        Err(Errno::ENOENT) => return Err(host_changed().into()),
        other => other.with_context(|| format!("cannot open the host's {NODE_DIR}"))?,
    };
    if rootfs.find(NODE_DIR)?.is_none() {
        ensure!(rootfs.make_node_directory()?, host_changed());
    }
    let cover = cover(rootfs, NODE_DIR)?.ok_or_else(host_changed)?;
    for bind in &plan.binds {
        bind_node(&sources, &cover, bind).with_context(|| format!("cannot bind {NODE_DIR}/{}", bind.name))?;
    }
    // A bind of a shared mount is its peer: a later mount on one of these nodes would appear on the host.
    mount(NONE, name_of(&cover).as_str(), NONE, MsFlags::MS_REC | MsFlags::MS_PRIVATE, NONE)
        .context("cannot make the nodes' mounts private")?;
    make_udev_links(&cover, &plan.udev_links).with_context(|| format!("cannot make udev's links in {NODE_DIR}"))
}

fn bind_node(sources: &OwnedFd, cover: &OwnedFd, bind: &Bind) -> Result<()> {
    let name = bind.name.as_str();
    // A node that is removed meanwhile gives ENOENT at whichever step comes next.
    let unless_gone = |error: Errno| match error {
        Errno::ENOENT => anyhow::Error::from(HostChanged { node: bind.name.clone() }),
        other => other.into(),
    };
    let source = openat(sources, name, NODE, Mode::empty()).map_err(unless_gone)?;
    let node = fstat(&source)?;
    let is_planned = node.st_mode & S_IFMT == S_IFCHR && DeviceNumber::from_raw(node.st_rdev) == bind.number;
    ensure!(is_planned, HostChanged { node: bind.name.clone() });

    let placeholder = openat(cover, name, NEW_FILE, Mode::empty())?;
    mount(Some(name_of(&source).as_str()), name_of(&placeholder).as_str(), NONE, MsFlags::MS_BIND, NONE)
        .map_err(unless_gone)?;
    // A read-only node still opens for writing, but the container's root cannot chmod the host's through it.
    let flags = MsFlags::MS_REMOUNT | MsFlags::MS_BIND | MsFlags::MS_RDONLY | MsFlags::MS_NOSUID | MsFlags::MS_NOEXEC;
    let bound = openat(cover, name, NODE, Mode::empty())?;
    Ok(mount(NONE, name_of(&bound).as_str(), NONE, flags, NONE)?)
}

fn make_udev_links(cover: &OwnedFd, links: &[UdevLink]) -> nix::Result<()> {
    for directory in UdevLink::DIRECTORIES.into_iter().filter(|name| links.iter().any(|link| link.directory == *name)) {
        mkdirat(cover, directory, Mode::from_bits_truncate(0o755))?;
    }
    links.iter().try_for_each(|link| symlinkat(link.target().as_str(), cover, link.path().as_str()))
}

fn fill_class(cover: &OwnedFd, class: &ClassCover) -> nix::Result<()> {
    if let Some(version) = &class.abi_version {
        let file = openat(cover, "abi_version", NEW_FILE, Mode::from_bits_truncate(0o444))?;
        write(file, format!("{version}\n").as_bytes())?;
    }
    class.links.iter().try_for_each(|link| symlinkat(link.target.as_str(), cover, link.name.as_str()))
}

/// Mounts an empty tmpfs on `path`, in the place of an earlier run's, and opens it. `None` if `path` does not exist.
fn cover(rootfs: &Rootfs, path: &str) -> Result<Option<OwnedFd>> {
    let Some(mut directory) = rootfs.find(path)? else { return Ok(None) };
    // If the earlier cover is locked in place, the new one on top does as well.
    if is_cover(&directory)
        && rootfs.is_covered(path)?
        && umount2(name_of(&directory).as_str(), MntFlags::MNT_DETACH).is_ok()
    {
        directory = rootfs.find(path)?.with_context(|| format!("{path} vanished from the container"))?;
    }
    stop_propagation(&directory).with_context(|| format!("cannot keep a mount on {path} from reaching the host"))?;
    let flags = MsFlags::MS_NOSUID | MsFlags::MS_NODEV | MsFlags::MS_NOEXEC;
    let options = format!("mode=755,nr_inodes={COVER_INODES}");
    mount(Some("rdma-hook"), name_of(&directory).as_str(), Some("tmpfs"), flags, Some(options.as_str()))
        .with_context(|| format!("cannot mount a tmpfs on {path} in the container"))?;

    // The old descriptor stays below the mount, and the name may have been swapped since.
    let below = fstat(&directory)?.st_dev;
    let cover = rootfs.find(path)?.filter(|it| is_cover(it) && fstat(it).is_ok_and(|stat| stat.st_dev != below));
    cover.map(Some).with_context(|| format!("{path} in the container was replaced while the hook ran"))
}

/// Makes the mount that holds `directory` a slave. Were it shared, a tmpfs on it would empty the host's directory.
fn stop_propagation(directory: &OwnedFd) -> nix::Result<()> {
    let mut ancestor: Option<OwnedFd> = None;
    loop {
        let current = ancestor.as_ref().unwrap_or(directory);
        match mount(NONE, name_of(current).as_str(), NONE, MsFlags::MS_SLAVE, NONE) {
            // Not the root of its mount.
            Err(Errno::EINVAL) => {}
            other => return other,
        }
        let parent = openat(current, "..", DIRECTORY, Mode::empty())?;
        if is_same_file(&fstat(&parent)?, &fstat(current)?) {
            return Err(Errno::EINVAL);
        }
        ancestor = Some(parent);
    }
}

fn name_of(descriptor: &OwnedFd) -> String {
    descriptor.as_raw_fd().to_string()
}
