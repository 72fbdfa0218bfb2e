//! A program that only reads its stdin to the end and exits with 0. It stands in for the step where a
//! config has the start hook and nothing is left to judge. crun 1.8 fails a start if a hook exits
//! before it was sent the state. Built as a library, this is an empty one.
#![no_std]
#![no_main]

// Both are `while read(0, buffer, 4096) > 0 {}` and `exit(0)`, with the buffer on the stack.
#[cfg(target_arch = "x86_64")]
core::arch::global_asm!(
    ".globl _start",
    "_start:",
    "sub rsp, 4096",
    "xor edi, edi",
    "mov rsi, rsp",
    "mov edx, 4096",
    "2:",
    "xor eax, eax",
    "syscall",
    "test rax, rax",
    "jg 2b",
    "mov eax, 60",
    "syscall"
);
#[cfg(target_arch = "aarch64")]
core::arch::global_asm!(
    ".globl _start",
    "_start:",
    "sub sp, sp, 4096",
    "mov x1, sp",
    "mov x2, 4096",
    "mov x8, 63",
    "2:",
    "mov x0, 0",
    "svc 0",
    "cmp x0, 0",
    "b.gt 2b",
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
