//! An open device, and how libibverbs's calls fail.

use core::ffi::{CStr, c_int};
use core::sync::atomic::AtomicU8;

use crate::abi::{Context, Handle, MemoryRegion};
use crate::libc;
use crate::verbs::{Device, Verbs};

#[derive(Clone, Copy)]
pub struct Failure {
    pub call: &'static CStr,
    pub reason: &'static CStr,
    pub number: c_int,
}

#[derive(Clone, Copy)]
pub struct Card<'a> {
    pub verbs: &'a Verbs,
    pub context: *mut Context,
}

/// The device changes it behind our back, which is what atomics allow.
pub type Memory = &'static [AtomicU8];

impl<'a> Card<'a> {
    pub fn open(verbs: &'a Verbs, device: &Device) -> Result<Self, Failure> {
        // SAFETY: the device is from this library's list.
        let context = made(c"ibv_open_device", unsafe {
            (verbs.open_device)(device.handle())
        })?;
        Ok(Self { verbs, context })
    }

    pub fn new_domain(&self) -> Result<Handle, Failure> {
        // SAFETY: the context is open.
        made(c"ibv_alloc_pd", unsafe {
            (self.verbs.alloc_pd)(self.context)
        })
    }

    pub fn register(
        &self,
        domain: Handle,
        memory: Memory,
        access: c_int,
    ) -> Result<&'a MemoryRegion, Failure> {
        let start = memory.as_ptr().cast::<u8>().cast_mut();
        // SAFETY: the memory is never freed. The region lasts as long as the context.
        unsafe {
            Ok(&*made(
                c"ibv_reg_mr",
                (self.verbs.reg_mr)(domain, start, memory.len(), access),
            )?)
        }
    }

    /// # Safety
    /// Nothing that was made on it may be used afterwards. The kernel frees all that.
    pub unsafe fn close(self) {
        // SAFETY: the caller vouches for it.
        unsafe { (self.verbs.close_device)(self.context) };
    }
}

impl Failure {
    pub fn of_write(reason: &'static CStr) -> Self {
        Self {
            call: c"the RDMA write",
            reason,
            number: 0,
        }
    }
}

/// For a function that returns null and sets `errno`.
pub fn made<T>(call: &'static CStr, object: *mut T) -> Result<*mut T, Failure> {
    done(call, if object.is_null() { -1 } else { 0 }).map(|()| object)
}

/// For a function that returns 0, an error's number, or -1 with `errno` set.
pub fn done(call: &'static CStr, status: c_int) -> Result<(), Failure> {
    let number = match status {
        0 => return Ok(()),
        ..0 => libc::errno(),
        number => number,
    };
    let reason = libc::error_text(number);
    Err(Failure {
        call,
        reason,
        number,
    })
}
