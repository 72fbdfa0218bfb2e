//! A program that only exits with 0. A CDI spec names the last step for every container, and this
//! stands in for the step where nothing is required. Built as a library, it is an empty one.
#![no_std]
#![no_main]

#[cfg(target_arch = "x86_64")]
core::arch::global_asm!(
    ".globl _start",
    "_start:",
    "mov eax, 60",
    "xor edi, edi",
    "syscall"
);
#[cfg(target_arch = "aarch64")]
core::arch::global_asm!(
    ".globl _start",
    "_start:",
    "mov x8, 93",
    "mov x0, 0",
    "svc 0"
);

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    loop {
        core::hint::spin_loop();
    }
}
