//! Asks the libibverbs of wherever it runs. The hook is static and cannot load a library, so `check`
//! has the image's own dynamic loader run this, in the container and as the container's user.
//!
//! `probe LIBRARY [DEVICE PORT GID_INDEX]...` lists the devices, and then tries each one that is
//! named. With the port 0 it only opens the device and registers memory. The library writes to the
//! same pipe, so each answer is a line that starts with a mark. `start/check/probe/` reads them.
#![no_std]
#![no_main]

mod abi;
mod libc;
mod loopback;
mod verbs;

use core::ffi::{CStr, c_char, c_int};

use verbs::Verbs;

extern "C" fn main(count: c_int, arguments: *const *const c_char) -> c_int {
    // SAFETY: the C library passes `count` pointers.
    let arguments = unsafe { core::slice::from_raw_parts(arguments, count as usize) };
    // SAFETY: each is a string that ends in NUL, and lives as long as the process.
    let mut arguments = arguments
        .iter()
        .skip(1)
        .map(|it| unsafe { CStr::from_ptr(*it) });

    libc::answer(&[c"started"]);
    if let Some(library) = arguments.next() {
        match Verbs::load(library) {
            Ok(verbs) => ask(&verbs, arguments),
            Err(reason) => libc::answer(&[c"unloadable", reason]),
        }
    }
    libc::answer(&[c"done"]);
    libc::exit(0)
}

fn ask<'a>(verbs: &Verbs, mut trials: impl Iterator<Item = &'a CStr>) {
    libc::answer(&[c"loaded", verbs.path()]);
    let devices = verbs.devices();
    for device in devices {
        libc::answer(&[c"lists", verbs.name_of(device)]);
    }
    libc::answer(&[c"listed"]);
    for (feature, library, function) in [
        (c"dma-buf", verbs.path(), c"ibv_reg_dmabuf_mr"),
        (
            c"data-direct",
            c"libmlx5.so.1",
            c"mlx5dv_get_data_direct_sysfs_path",
        ),
    ] {
        if let Some(has_it) = verbs::has_function(library, function) {
            libc::answer(&[feature, if has_it { c"yes" } else { c"no" }]);
        }
    }

    while let (Some(name), Some(port), Some(gid_index)) =
        (trials.next(), trials.next(), trials.next())
    {
        let Some(device) = devices.iter().find(|device| verbs.name_of(device) == name) else {
            continue;
        };
        match loopback::try_device(verbs, device, number(port), number(gid_index)) {
            Ok(()) => libc::answer(&[c"works", name]),
            Err(failure) => libc::answer(&[c"fails", name, failure.call, failure.reason]),
        }
    }
}

fn number(text: &CStr) -> u8 {
    text.to_str()
        .ok()
        .and_then(|text| text.parse().ok())
        .unwrap_or(0)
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
