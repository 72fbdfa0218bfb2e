//! Putting the last step into a container. The program is a copy on a tmpfs of its own, since a
//! container that was bound a file which root runs could try to change it.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;

use anyhow::{Context, Result};
use nix::fcntl::openat;
use nix::libc::S_IFREG;
use nix::mount::{MntFlags, MsFlags, mount, umount2};
use nix::sys::stat::{Mode, mkdirat};
use nix::sys::statfs::{TMPFS_MAGIC, fstatfs};

use super::mounts::{
    NEW_FILE, change_mount, make_holding_mount_a_slave, make_read_only, name_of, tmpfs_options,
};
use super::rootfs::{DIRECTORY, Rootfs, last_component};
use crate::container_path::{Rule, Walker};
use crate::start::view::{ORDERS_FILE, Orders, STEP_DIRECTORY, STEP_PROGRAM, StepFiles};
use crate::{input_limits, logging};

const NONE: Option<&str> = None;
const IDLE_PROGRAM: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/nothing"));
/// The `nr_inodes` of its tmpfs, by which a second run knows the script on `/etc/rc`.
const STEP_INODES: u64 = 31;
const OUR_RC: &str = "rc";
const IMAGES_RC: &str = "image-rc";

/// The working directory must be `/proc/self/fd`.
pub(crate) fn furnish_step(
    files: &StepFiles,
    cover: &OwnedFd,
    rootfs: &Rootfs,
    label: Option<&str>,
) -> Result<()> {
    let directory = mount_directory(cover, label)?;
    let mut program = new_file(&directory, last_component(STEP_PROGRAM), 0o555)?;
    let StepFiles::Ready {
        orders,
        reports,
        wraps_rc,
    } = files
    else {
        program.write_all(IDLE_PROGRAM)?;
        drop(program);
        return seal(&directory);
    };
    io::copy(
        &mut File::open("../exe").context("cannot read this program")?,
        &mut program,
    )?;
    drop(program);
    new_file(&directory, ORDERS_FILE, 0o444)?.write_all(&serde_json::to_vec(orders)?)?;
    for (name, path) in reports {
        // A log that is missing or closed never holds up a container.
        if let Ok(report) = logging::open_for_appending(path)
            && report.metadata()?.is_file()
        {
            bind_into(&directory, name, &report)?;
        }
    }
    if *wraps_rc {
        return wrap_rc(&directory, rootfs);
    }
    seal(&directory)
}

/// What an earlier run of the hook has left in its cover.
pub(crate) fn orders_in(cover: &OwnedFd) -> Result<Option<Orders>> {
    let path = Path::new(last_component(STEP_DIRECTORY)).join(ORDERS_FILE);
    let Ok(file) = Walker::new(cover.as_fd(), Rule::NoLinks)
        .find(path)
        .and_then(|it| it.open())
    else {
        return Ok(None);
    };
    let bytes = input_limits::read(
        File::from(file),
        input_limits::JOB_CONFIG,
        "the orders of the last step",
    )?;
    Ok(serde_json::from_slice(&bytes).ok())
}

/// The image's own `/etc/rc`, which enroot will run, if that is a plain file. An earlier run's script
/// is taken off it.
pub(crate) fn uncover_rc(rootfs: &Rootfs) -> Result<Option<OwnedFd>> {
    let find = || {
        let found = Walker::new(rootfs.root().as_fd(), Rule::NoLinks)
            .find("etc/rc")
            .ok()?;
        (found.kind() == S_IFREG).then_some(found.place)
    };
    let Some(rc) = find() else { return Ok(None) };
    let file_system = fstatfs(&rc)?;
    if file_system.filesystem_type() != TMPFS_MAGIC || file_system.files() != STEP_INODES {
        return Ok(Some(rc));
    }
    // It is locked in place if the container's root is that of another container.
    let path = format!("/proc/self/fd/{}", name_of(&rc));
    Ok(umount2(path.as_str(), MntFlags::MNT_DETACH)
        .ok()
        .and_then(|()| find()))
}

fn wrap_rc(directory: &OwnedFd, rootfs: &Rootfs) -> Result<()> {
    let images = uncover_rc(rootfs)?.context("/etc/rc vanished from the container")?;
    let script = format!("{STEP_PROGRAM} step || exit\n. {STEP_DIRECTORY}/{IMAGES_RC}\n");
    new_file(directory, OUR_RC, 0o444)?.write_all(script.as_bytes())?;
    let etc = Walker::new(rootfs.root().as_fd(), Rule::NoLinks).directory("etc")?;
    if change_mount(&name_of(&images), MsFlags::MS_SLAVE).is_err() {
        make_holding_mount_a_slave(etc.as_fd())?;
    }
    bind_into(directory, IMAGES_RC, &images)?;
    // A bind takes the flags of its source, so the script is read-only too.
    seal(directory)?;
    bind(
        &format!("{}/{OUR_RC}", name_of(directory)),
        &name_of(&images),
    )
    .context("cannot cover /etc/rc")
}

fn mount_directory(cover: &OwnedFd, label: Option<&str>) -> Result<OwnedFd> {
    let name = last_component(STEP_DIRECTORY);
    mkdirat(cover, name, Mode::from_bits_truncate(0o755))?;
    let options = tmpfs_options(STEP_INODES, label);
    // From a nosuid mount, SELinux lets no program enter the container's domain.
    let (path, flags) = (format!("{}/{name}", name_of(cover)), MsFlags::MS_NODEV);
    mount(
        Some("rdma-hook"),
        path.as_str(),
        Some("tmpfs"),
        flags,
        Some(options.as_str()),
    )?;
    Ok(openat(cover, name, DIRECTORY, Mode::empty())?)
}

fn seal(directory: &OwnedFd) -> Result<()> {
    Ok(make_read_only(&name_of(directory), MsFlags::MS_NODEV)?)
}

fn new_file(directory: &OwnedFd, name: &str, mode: u32) -> nix::Result<File> {
    openat(directory, name, NEW_FILE, Mode::from_bits_truncate(mode)).map(File::from)
}

fn bind_into(directory: &OwnedFd, name: &str, source: &impl AsFd) -> nix::Result<()> {
    new_file(directory, name, 0)?;
    bind(
        &name_of(&source.as_fd()),
        &format!("{}/{name}", name_of(directory)),
    )
}

fn bind(source: &str, path: &str) -> nix::Result<()> {
    mount(Some(source), path, NONE, MsFlags::MS_BIND, NONE)
}
