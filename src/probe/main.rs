//! Asks a library of wherever it runs, and decides nothing. The hook is static and cannot load a
//! library, so `check` has the image's own dynamic loader run this, as the container's user.
//!
//! `probe QUESTION LIBRARY [ARGUMENT]...` loads one library. Each question has a file. The library
//! writes to the same pipe, so each answer is a line that starts with a mark. `check/probe/` reads them.
#![no_std]
#![no_main]

mod abi;
mod card;
mod devices;
mod end;
mod fabric_endpoint;
mod libc;
mod libfabric;
mod library;
mod loopback;
mod nccl;
mod peers;
mod resolver;
mod threads;
mod transfer;
mod ucx;
mod verbs;

use core::ffi::{CStr, c_char, c_int};

use library::{Library, LoadersError};

extern "C" fn main(count: c_int, arguments: *const *const c_char) -> c_int {
    // SAFETY: the C library passes `count` pointers.
    let arguments = unsafe { core::slice::from_raw_parts(arguments, count as usize) };
    // SAFETY: each is a string that ends in NUL, and lives as long as the process.
    let mut arguments = arguments
        .iter()
        .skip(1)
        .map(|it| unsafe { CStr::from_ptr(*it) });

    libc::answer(&[c"started"]);
    if let (Some(question), Some(name)) = (arguments.next(), arguments.next())
        && let Err(reason) = ask(question, name, arguments)
    {
        libc::answer(&[c"unloadable", reason]);
    }
    libc::answer(&[c"done"]);
    libc::exit(0)
}

fn ask<'a>(
    question: &CStr,
    name: &CStr,
    mut arguments: impl ExactSizeIterator<Item = &'a CStr>,
) -> Result<(), LoadersError> {
    let library = Library::load(name)?;
    libc::answer(&[c"opened"]);
    match question.to_bytes() {
        b"verbs" => devices::ask(&library, arguments),
        b"peers" => peers::ask(&library, arguments),
        b"resolve" => resolver::ask(&library, arguments.next().unwrap_or_default()),
        b"ucx" => ucx::ask(&library),
        b"libfabric" => libfabric::ask(&library, arguments.next()),
        b"nccl" => nccl::ask(&library),
        b"nccl-plugin" => nccl::ask_plugin(&library, arguments),
        _ => Err(c"there is no such question"),
    }
}

#[cfg(target_arch = "x86_64")]
core::arch::global_asm!(".globl _start", "_start:", "mov rdi, rsp", "and rsp, -16", "call {}", sym start);
#[cfg(target_arch = "aarch64")]
core::arch::global_asm!(".globl _start", "_start:", "mov x0, sp", "bl {}", sym start);

/// A C library's own start files would tie the probe to that library's version.
extern "C" fn start(stack: *const usize) -> ! {
    // SAFETY: at a program's entry, the stack holds the number of its arguments and then those.
    unsafe { libc::__libc_start_main(main, *stack as c_int, stack.add(1).cast(), 0, 0, 0, stack) }
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    libc::exit(1)
}
