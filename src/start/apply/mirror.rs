//! Keeping the view under an enroot user's own mounts.
//!
//! enroot makes those after its hooks, so `--mount /dev/infiniband:/dev/infiniband` would bring
//! every node back. It takes their sources from the hook's mount namespace, which is the
//! container's and not the host's. So each finished cover is also bound over its source there.

use anyhow::{Context, Result};
use nix::errno::Errno;
use nix::mount::{MntFlags, MsFlags, mount, umount2};
use nix::sys::stat::stat;
use nix::sys::statfs::statfs;

use super::mounts::{CoverStyle, Covers, change_mount, mount_tmpfs, name_of};
use crate::host::cover::is_cover;
use crate::host::{Class, NODE_DIR};

const NONE: Option<&str> = None;
/// With 4 KiB pages, a cover's size lies between 256 and 512 MiB.
const LEAST_BLOCKS: u64 = 65_536;

pub(crate) struct Mirror {
    /// The size of this namespace's covers, which comes from its number. A host that is itself a
    /// container has covers at the same paths, and those must stay.
    blocks: u64,
}

impl Mirror {
    /// `None` in the host's own mount namespace, as when the hook is run by hand.
    pub(crate) fn for_this_namespace() -> Result<Option<Self>> {
        let own = stat("/proc/self/ns/mnt").context("cannot inspect /proc/self/ns/mnt")?;
        // From a user namespace, which cannot change the host's mounts anyway, this is refused.
        let is_hosts = stat("/proc/1/ns/mnt").is_ok_and(|hosts| hosts.st_ino == own.st_ino);
        let blocks = LEAST_BLOCKS + own.st_ino % LEAST_BLOCKS;
        Ok((!is_hosts).then_some(Self { blocks }))
    }

    pub(crate) fn style(&self) -> CoverStyle {
        CoverStyle {
            blocks: Some(self.blocks),
            label: None,
        }
    }

    /// Takes off what an earlier run has put on, so that this one finds all of the host's devices.
    pub(crate) fn remove_earlier(&self) -> Result<()> {
        let classes = Class::ALL.map(Class::path);
        for path in classes.iter().map(String::as_str).chain([NODE_DIR]) {
            if self.is_on(path) {
                umount2(path, MntFlags::MNT_DETACH)
                    .with_context(|| format!("cannot take the earlier cover off {path}"))?;
            }
        }
        Ok(())
    }

    /// The working directory must be `/proc/self/fd`.
    pub(crate) fn show(&self, covers: &Covers) -> Result<()> {
        self.bind(covers)
            .context("cannot keep the devices narrowed under enroot's later mounts")
    }

    fn bind(&self, covers: &Covers) -> nix::Result<()> {
        make_slave("/dev")?;
        make_slave("/sys")?;
        for (path, cover) in covers {
            let flags = MsFlags::MS_BIND | MsFlags::MS_REC;
            let source = name_of(cover);
            if_exists(mount(
                Some(source.as_str()),
                path.as_str(),
                NONE,
                flags,
                NONE,
            ))?;
        }
        // A container that gets no node and has no such directory has no cover for it either.
        if covers.iter().all(|(path, _)| path != NODE_DIR) {
            if_exists(mount_tmpfs(NODE_DIR, &self.style()))?;
        }
        Ok(())
    }

    fn is_on(&self, path: &str) -> bool {
        statfs(path).is_ok_and(|found| is_cover(&found) && found.blocks() == self.blocks)
    }
}

/// Were the mount that holds `path` shared, a mount below it would appear on the host too.
fn make_slave(path: &str) -> nix::Result<()> {
    let flags = MsFlags::MS_SLAVE | MsFlags::MS_REC;
    match change_mount(path, flags) {
        // The directory is not the root of a mount.
        Err(Errno::EINVAL) => change_mount("/", flags),
        other => other,
    }
}

fn if_exists(result: nix::Result<()>) -> nix::Result<()> {
    match result {
        Err(Errno::ENOENT) => Ok(()),
        other => other,
    }
}
