//! Putting the last step into a container. The program is a copy and no bind, so that a container
//! can never change a file that root runs on the host.

use std::fs::File;
use std::io::Write;
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;

use anyhow::Result;
use nix::fcntl::{OFlag, openat};
use nix::libc::S_IFIFO;
use nix::mount::MsFlags;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::stat::{FchmodatFlags, Mode, fchmodat, mkdirat};
use nix::unistd::mkfifoat;

use super::mounts::{NEW_FILE, bind, change_mount, make_read_only, name_of};
use super::rootfs::{DIRECTORY, last_component};
use crate::check::Findings;
use crate::check::step::{CHANNEL, ORDERS_FILE, Orders, STEP_DIRECTORY, STEP_PROGRAM};
use crate::container_path::{Rule, Walker};

/// `build.rs` leaves it empty for an architecture without a probe.
const PROGRAM: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/step"));
const IDLE_PROGRAM: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/nothing"));
pub(crate) const CAN_RUN_STEPS: bool = !PROGRAM.is_empty();
/// The relay also holds the pipe for writing, so that it sees no end before the step has come.
const CHANNEL_FLAGS: OFlag = OFlag::O_RDWR
    .union(OFlag::O_NONBLOCK)
    .union(OFlag::O_CLOEXEC);

pub(crate) enum StepFiles {
    /// A program that does nothing, for a start hook that the config calls in any case.
    Idle,
    /// The program without orders, for a user who calls `check`.
    ForUser,
    Ready(Box<Orders>),
}

pub(crate) fn step_fits_file_size_limit() -> bool {
    getrlimit(Resource::RLIMIT_FSIZE).is_ok_and(|(_, hard)| hard >= PROGRAM.len() as u64)
}

/// Returns the pipe on which the step will send its findings. The working directory must be
/// `/proc/self/fd`.
pub(super) fn furnish_step(files: &StepFiles, cover: &OwnedFd) -> Result<Option<File>> {
    let (_, hard) = getrlimit(Resource::RLIMIT_FSIZE)?;
    setrlimit(Resource::RLIMIT_FSIZE, hard, hard)?;
    let (name, program) = (last_component(STEP_DIRECTORY), last_component(STEP_PROGRAM));
    mkdirat(cover, name, Mode::from_bits_truncate(0o755))?;
    let directory = openat(cover, name, DIRECTORY, Mode::empty())?;
    let channel = match files {
        StepFiles::Idle => {
            write_file(&directory, program, 0o555, IDLE_PROGRAM)?;
            None
        }
        StepFiles::ForUser => {
            write_file(&directory, program, 0o555, PROGRAM)?;
            None
        }
        StepFiles::Ready(orders) => {
            write_file(&directory, program, 0o555, PROGRAM)?;
            write_file(&directory, ORDERS_FILE, 0o444, &serde_json::to_vec(orders)?)?;
            Some(make_channel(&directory)?)
        }
    };

    let path = format!("{}/{name}", name_of(cover));
    bind(&path, &path)?;
    // From a nosuid mount, SELinux lets no program enter the container's domain.
    make_read_only(&path, MsFlags::MS_NODEV)?;
    Ok(channel)
}

/// An enroot user's plain `bind` of the cover leaves out the mounts in it, so the step must run
/// without its own.
pub(super) fn let_programs_run_from(cover: &OwnedFd) -> nix::Result<()> {
    let remount = MsFlags::MS_REMOUNT | MsFlags::MS_BIND;
    change_mount(
        &name_of(cover),
        remount | MsFlags::MS_NOSUID | MsFlags::MS_NODEV,
    )
}

/// A hook that is installed twice replaces its own cover, and the first relay would wait in vain.
pub(super) fn dismiss_relay_of(earlier_cover: &OwnedFd) -> Result<()> {
    let walker = Walker::new(earlier_cover.as_fd(), Rule::NoLinks);
    let path = Path::new(last_component(STEP_DIRECTORY)).join(CHANNEL);
    if walker
        .find(&path)
        .is_ok_and(|found| found.kind() == S_IFIFO)
    {
        let channel = openat(earlier_cover, &path, CHANNEL_FLAGS, Mode::empty())?;
        writeln!(
            File::from(channel),
            "{}",
            serde_json::to_string(&Findings::default())?
        )?;
    }
    Ok(())
}

fn make_channel(directory: &OwnedFd) -> nix::Result<File> {
    mkfifoat(directory, CHANNEL, Mode::empty())?;
    // The container's user can be anyone.
    let mode = Mode::from_bits_truncate(0o622);
    fchmodat(directory, CHANNEL, mode, FchmodatFlags::FollowSymlink)?;
    openat(directory, CHANNEL, CHANNEL_FLAGS, Mode::empty()).map(File::from)
}

fn write_file(directory: &OwnedFd, name: &str, mode: u32, content: &[u8]) -> Result<()> {
    let file = openat(directory, name, NEW_FILE, Mode::from_bits_truncate(mode))?;
    Ok(File::from(file).write_all(content)?)
}
