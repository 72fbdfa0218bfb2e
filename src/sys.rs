//! What nix does not wrap: Landlock, capabilities, `bpf`, `prlimit`, `pidfd`, `fork`, and a program's first moments. Apart
//! from the probe's, all `unsafe` is here.
#![expect(
    unsafe_code,
    reason = "no safe wrapper of these calls is small enough to audit"
)]

use std::fs::File;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::process::CommandExt;
use std::process::Command;

use nix::errno::Errno;
use nix::sys::signal::Signal;
use nix::{Result, libc};

/// Defines the `main` of a `#![no_main]` program, which calls `$run` with the arguments. Rust's own
/// start-up reads `/proc/self/maps`, which is slow, and leaves changes that a job would inherit.
#[macro_export]
macro_rules! main {
    ($run:path) => {
        // SAFETY: the program has no other symbol of this name.
        #[unsafe(no_mangle)]
        extern "C" fn main() -> std::ffi::c_int {
            $crate::start_up($run).into()
        }
    };
}

/// Makes a signal's cause an error of the call that has met it. Unlike an ignored signal, a handler
/// ends at `exec`.
pub(crate) fn survive(signal: Signal) {
    extern "C" fn do_nothing(_: libc::c_int) {}
    let handler = do_nothing as extern "C" fn(libc::c_int) as libc::sighandler_t;
    // SAFETY: the handler touches nothing.
    if unsafe { libc::signal(signal as libc::c_int, handler) } == libc::SIG_IGN {
        // SAFETY: ignoring a signal needs no handler.
        unsafe { libc::signal(signal as libc::c_int, libc::SIG_IGN) };
    }
}

/// Fills each standard descriptor that is closed, until `exec`. Otherwise a file could get its
/// number, and messages would be written into that.
pub(crate) fn fill_standard_descriptors() {
    for descriptor in 0..3 {
        // SAFETY: the first call takes no pointer, and the second a string that ends in NUL.
        unsafe {
            if libc::fcntl(descriptor, libc::F_GETFD) < 0 {
                libc::open(c"/dev/null".as_ptr(), libc::O_RDWR | libc::O_CLOEXEC);
            }
        }
    }
}

/// Returns another process's soft and hard memlock limits, and with `new` replaces them.
pub(crate) fn swap_memlock(pid: i32, new: Option<(u64, u64)>) -> Result<(u64, u64)> {
    let new = new.map(|(rlim_cur, rlim_max)| libc::rlimit64 { rlim_cur, rlim_max });
    let mut old = libc::rlimit64 {
        rlim_cur: 0,
        rlim_max: 0,
    };
    let new = new.as_ref().map_or(std::ptr::null(), std::ptr::from_ref);
    // SAFETY: each pointer is null, or points to a limit that outlives the call.
    Errno::result(unsafe { libc::prlimit64(pid, libc::RLIMIT_MEMLOCK, new, &raw mut old) })?;
    Ok((old.rlim_cur, old.rlim_max))
}

/// A copy of another process's descriptor, which shares its position in a file.
pub(crate) fn descriptor_of(pid: i32, descriptor: RawFd) -> Result<OwnedFd> {
    // SAFETY: the call takes no pointer.
    let process = Errno::result(unsafe { libc::syscall(libc::SYS_pidfd_open, pid, 0) })?;
    // SAFETY: the kernel has just opened this descriptor, and nothing else owns it.
    let process = unsafe { OwnedFd::from_raw_fd(process as RawFd) };
    // SAFETY: the call takes no pointer.
    let copy = unsafe { libc::syscall(libc::SYS_pidfd_getfd, process.as_raw_fd(), descriptor, 0) };
    // SAFETY: the kernel has just opened this descriptor, and nothing else owns it.
    Errno::result(copy).map(|copy| unsafe { OwnedFd::from_raw_fd(copy as RawFd) })
}

/// Runs `work` in a copy of this process, which nobody waits for. The copy has only the descriptors
/// `kept`, out of all that are `open` above stderr, and `null` for the standard three.
pub(crate) fn in_background(
    open: &[RawFd],
    kept: &[RawFd],
    null: &File,
    work: impl FnOnce(),
) -> Result<()> {
    // SAFETY: a hook has joined each thread that it has started, so the copy holds no other's lock.
    if unsafe { nix::unistd::fork() }?.is_parent() {
        return Ok(());
    }
    for descriptor in 0..3 {
        // SAFETY: the call takes no pointer, and the standard descriptors stay open.
        unsafe { libc::dup2(null.as_raw_fd(), descriptor) };
    }
    for descriptor in open.iter().filter(|descriptor| !kept.contains(descriptor)) {
        // SAFETY: the copy never returns to the owner of this descriptor, so none uses it again.
        unsafe { libc::close(*descriptor) };
    }
    work();
    // SAFETY: the call only ends the process.
    unsafe { libc::_exit(0) }
}

/// `struct __user_cap_header_struct`: version 3 of the interface, and this thread.
const OWN_CAPABILITIES: [u32; 2] = [0x2008_0522, 0];

/// The effective, permitted and inheritable sets: first of capabilities 0 to 31, then of the rest.
fn capabilities() -> Result<[[u32; 3]; 2]> {
    let (mut header, mut sets) = (OWN_CAPABILITIES, [[0; 3]; 2]);
    // SAFETY: both pointers are to arrays of the size that this version takes.
    Errno::result(unsafe { libc::syscall(libc::SYS_capget, &raw mut header, &raw mut sets) })?;
    Ok(sets)
}

/// A bit for each of the capabilities 0 to 31.
pub(crate) fn effective_capabilities() -> Result<u32> {
    let [[effective, ..], _] = capabilities()?;
    Ok(effective)
}

pub(crate) fn keep_only_capabilities(kept: u32) -> Result<()> {
    let [first, _] = capabilities()?;
    let (mut header, sets) = (OWN_CAPABILITIES, [first.map(|set| set & kept), [0; 3]]);
    // SAFETY: both pointers are to arrays of the size that this version takes.
    Errno::result(unsafe { libc::syscall(libc::SYS_capset, &raw mut header, &raw const sets) })
        .map(drop)
}

/// From a Landlock domain, no capability lets a process trace one outside it, or follow its links
/// in `/proc`. That is the point here; the one right that a domain must withhold is that of making
/// block devices. The process must have given up new privileges.
pub(crate) fn enter_landlock_domain() -> Result<()> {
    let ruleset = landlock_ruleset()?;
    // SAFETY: the call takes a descriptor and flags, and no pointer.
    let result = unsafe { libc::syscall(libc::SYS_landlock_restrict_self, ruleset.as_raw_fd(), 0) };
    Errno::result(result).map(drop)
}

fn landlock_ruleset() -> Result<OwnedFd> {
    const MAKE_BLOCK_DEVICE: u64 = 1 << 11;
    let rights = MAKE_BLOCK_DEVICE;
    // SAFETY: the pointer and size describe `rights`, the first field of the kernel's structure.
    let result = unsafe {
        libc::syscall(
            libc::SYS_landlock_create_ruleset,
            &raw const rights,
            size_of_val(&rights),
            0,
        )
    };
    let fd = Errno::result(result)?;
    // SAFETY: the kernel has just opened this descriptor, and nothing else owns it.
    Ok(unsafe { OwnedFd::from_raw_fd(fd as RawFd) })
}

/// Of the descriptors `open`, the child gets only `kept`. It is killed when this process ends.
pub(crate) fn isolate_child(child: &mut Command, open: Vec<RawFd>, kept: RawFd) {
    let parent = nix::unistd::getpid();
    let before_exec = move || {
        for &descriptor in &open {
            let flags = if descriptor == kept {
                0
            } else {
                libc::FD_CLOEXEC
            };
            // SAFETY: the call takes no pointer, and fails on a descriptor that has been closed.
            unsafe { libc::fcntl(descriptor, libc::F_SETFD, flags) };
        }
        nix::sys::prctl::set_pdeathsig(Signal::SIGKILL)?;
        // The signal comes only for a parent that ends from now on.
        if nix::unistd::getppid() != parent {
            return Err(Errno::ESRCH.into());
        }
        Ok(())
    };
    // SAFETY: the closure only makes system calls, and neither allocates nor locks.
    unsafe { child.pre_exec(before_exec) };
}

const PROG_LOAD: u32 = 5;
const PROG_ATTACH: u32 = 8;
const PROG_DETACH: u32 = 9;
const PROG_GET_FD_BY_ID: u32 = 13;
const OBJ_GET_INFO_BY_FD: u32 = 15;
const PROG_QUERY: u32 = 16;
const PROG_TYPE_CGROUP_DEVICE: u32 = 15;
const ATTACH_CGROUP_DEVICE: u32 = 6;
const QUERY_EFFECTIVE: u32 = 1;

/// `struct bpf_insn`.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Instruction {
    pub code: u8,
    /// Two bit fields of four bits, so their order follows the machine's.
    pub registers: u8,
    pub offset: i16,
    pub immediate: i32,
}

/// The start of `union bpf_attr`, then zeros: newer kernels write results to fields that older ones
/// lack.
#[repr(C)]
struct Padded<T>(T, [u64; 16]);

/// # Safety
/// `attributes` must be laid out as the kernel expects for `command`, and each pointer in it must
/// be valid for the length that it states.
unsafe fn bpf<T>(command: u32, attributes: T) -> Result<(libc::c_long, T)> {
    let mut padded = Padded(attributes, [0; 16]);
    // SAFETY: the pointer and size describe `padded`; the caller vouches for its contents.
    let result = unsafe {
        libc::syscall(
            libc::SYS_bpf,
            command,
            &raw mut padded,
            size_of::<Padded<T>>(),
        )
    };
    Ok((Errno::result(result)?, padded.0))
}

/// The device programs on a cgroup.
pub(crate) struct Attached {
    pub ids: Vec<u32>,
    pub flags: u32,
}

pub(crate) fn attached_device_programs(cgroup: BorrowedFd) -> Result<Attached> {
    query_device_programs(cgroup, 0)
}

/// The ids of all programs that apply to a cgroup, its ancestors' too.
pub(crate) fn effective_device_programs(cgroup: BorrowedFd) -> Result<Vec<u32>> {
    Ok(query_device_programs(cgroup, QUERY_EFFECTIVE)?.ids)
}

fn query_device_programs(cgroup: BorrowedFd, query_flags: u32) -> Result<Attached> {
    #[repr(C)]
    struct Query {
        cgroup: RawFd,
        attach_type: u32,
        query_flags: u32,
        attach_flags: u32,
        ids: u64,
        count: u32,
        padding: u32,
    }
    let mut ids = vec![0_u32; 1024];
    let query = Query {
        cgroup: cgroup.as_raw_fd(),
        attach_type: ATTACH_CGROUP_DEVICE,
        query_flags,
        attach_flags: 0,
        ids: ids.as_mut_ptr() as u64,
        count: ids.len() as u32,
        padding: 0,
    };
    // SAFETY: `ids` has room for `count` ids and outlives the call.
    let (_, answer) = unsafe { bpf(PROG_QUERY, query) }?;
    ids.truncate(answer.count as usize);
    Ok(Attached {
        ids,
        flags: answer.attach_flags,
    })
}

pub(crate) fn program_by_id(id: u32) -> Result<OwnedFd> {
    // SAFETY: the command takes the id, then zeros, and no pointer.
    let (fd, _) = unsafe { bpf(PROG_GET_FD_BY_ID, [id, 0]) }?;
    // SAFETY: the kernel has just opened this descriptor, and nothing else owns it.
    Ok(unsafe { OwnedFd::from_raw_fd(fd as RawFd) })
}

/// A program's instructions, or `None` if the kernel withholds them.
pub(crate) fn instructions(program: BorrowedFd) -> Result<Option<Vec<Instruction>>> {
    let count = program_info(program, &mut [])?.length as usize / size_of::<Instruction>();
    let mut buffer = vec![Instruction::default(); count];
    // For a program that it withholds, the kernel reports success and only zeroes the pointer.
    let was_filled = count > 0 && program_info(program, &mut buffer)?.instructions != 0;
    Ok(was_filled.then_some(buffer))
}

/// The start of `struct bpf_prog_info`.
#[repr(C)]
#[derive(Default)]
struct ProgramInfo {
    type_id_and_tag: [u32; 4],
    jited_length: u32,
    length: u32,
    jited_instructions: u64,
    instructions: u64,
}

/// Also fills `buffer` with as many of the program's instructions as fit.
fn program_info(program: BorrowedFd, buffer: &mut [Instruction]) -> Result<ProgramInfo> {
    #[repr(C)]
    struct Request {
        program: RawFd,
        info_length: u32,
        info: u64,
    }
    let mut info = ProgramInfo {
        length: size_of_val(buffer) as u32,
        instructions: buffer.as_mut_ptr() as u64,
        ..ProgramInfo::default()
    };
    let request = Request {
        program: program.as_raw_fd(),
        info_length: size_of::<ProgramInfo>() as u32,
        info: &raw mut info as u64,
    };
    // SAFETY: `info` and the buffer that it points to have the stated lengths, outlive the call,
    // and are valid with any bytes in them.
    unsafe { bpf(OBJ_GET_INFO_BY_FD, request) }?;
    Ok(info)
}

pub(crate) fn load_device_program(instructions: &[Instruction]) -> Result<OwnedFd> {
    #[repr(C)]
    struct Load {
        program_type: u32,
        count: u32,
        instructions: u64,
        license: u64,
        log_and_flags: [u64; 3],
        name: [u8; 16],
    }
    let load = Load {
        program_type: PROG_TYPE_CGROUP_DEVICE,
        count: instructions.len().try_into().map_err(|_| Errno::E2BIG)?,
        instructions: instructions.as_ptr() as u64,
        license: c"Apache-2.0".as_ptr() as u64,
        log_and_flags: [0; 3],
        name: *b"rdma_hook\0\0\0\0\0\0\0",
    };
    // SAFETY: `instructions` has `count` entries, the license ends in NUL, and both outlive the
    // call.
    let (fd, _) = unsafe { bpf(PROG_LOAD, load) }?;
    // SAFETY: the kernel has just opened this descriptor, and nothing else owns it.
    Ok(unsafe { OwnedFd::from_raw_fd(fd as RawFd) })
}

pub(crate) fn attach(cgroup: BorrowedFd, program: BorrowedFd, flags: u32) -> Result<()> {
    change_attachment(PROG_ATTACH, cgroup, program, flags)
}

pub(crate) fn detach(cgroup: BorrowedFd, program: BorrowedFd) -> Result<()> {
    change_attachment(PROG_DETACH, cgroup, program, 0)
}

fn change_attachment(
    command: u32,
    cgroup: BorrowedFd,
    program: BorrowedFd,
    flags: u32,
) -> Result<()> {
    let attributes = [
        cgroup.as_raw_fd() as u32,
        program.as_raw_fd() as u32,
        ATTACH_CGROUP_DEVICE,
        flags,
    ];
    // SAFETY: both commands take these four words, and no pointer.
    unsafe { bpf(command, attributes) }.map(drop)
}
