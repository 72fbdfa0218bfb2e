//! A loaded libibverbs.

use core::ffi::{CStr, c_char, c_int};

use crate::abi::{
    Address, Context, Handle, MemoryRegion, PortAttributes, QueuePair, QueuePairAttributes,
    QueuePairRequest,
};
use crate::libc;
use crate::library::{Library, LoadersError};

/// Each field is the function `ibv_` and its name.
pub struct Verbs {
    get_device_list: unsafe extern "C" fn(*mut c_int) -> *const Device,
    get_device_name: unsafe extern "C" fn(Handle) -> *const c_char,
    pub open_device: unsafe extern "C" fn(Handle) -> *mut Context,
    pub close_device: unsafe extern "C" fn(*mut Context) -> c_int,
    pub alloc_pd: unsafe extern "C" fn(*mut Context) -> Handle,
    pub reg_mr: unsafe extern "C" fn(Handle, *mut u8, usize, c_int) -> *mut MemoryRegion,
    pub query_port: unsafe extern "C" fn(*mut Context, u8, *mut PortAttributes) -> c_int,
    pub query_gid: unsafe extern "C" fn(*mut Context, u8, c_int, *mut [u64; 2]) -> c_int,
    pub create_cq: unsafe extern "C" fn(*mut Context, c_int, usize, usize, c_int) -> Handle,
    pub create_qp: unsafe extern "C" fn(Handle, *mut QueuePairRequest) -> *mut QueuePair,
    pub modify_qp: unsafe extern "C" fn(*mut QueuePair, *mut QueuePairAttributes, c_int) -> c_int,
    /// Only datagrams need it.
    pub create_ah: Option<unsafe extern "C" fn(Handle, *mut Address) -> Handle>,
    pub wc_status_str: unsafe extern "C" fn(u32) -> *const c_char,
}

/// An entry of the library's own list.
#[repr(transparent)]
pub struct Device(Handle);

impl Device {
    pub fn handle(&self) -> Handle {
        self.0
    }
}

impl Verbs {
    pub fn of(library: &Library) -> Result<Self, LoadersError> {
        // SAFETY: each field has the type that libibverbs declares for the function.
        unsafe {
            Ok(Self {
                get_device_list: library.function(c"ibv_get_device_list")?,
                get_device_name: library.function(c"ibv_get_device_name")?,
                open_device: library.function(c"ibv_open_device")?,
                close_device: library.function(c"ibv_close_device")?,
                alloc_pd: library.function(c"ibv_alloc_pd")?,
                reg_mr: library.function(c"ibv_reg_mr")?,
                query_port: library.function(c"ibv_query_port")?,
                query_gid: library.function(c"ibv_query_gid")?,
                create_cq: library.function(c"ibv_create_cq")?,
                create_qp: library.function(c"ibv_create_qp")?,
                modify_qp: library.function(c"ibv_modify_qp")?,
                create_ah: library.function(c"ibv_create_ah").ok(),
                wc_status_str: library.function(c"ibv_wc_status_str")?,
            })
        }
    }

    pub fn devices(&self) -> &'static [Device] {
        let mut count = 0;
        // SAFETY: the library writes the length of the list that it returns.
        let list = unsafe { (self.get_device_list)(&raw mut count) };
        if list.is_null() {
            return &[];
        }
        // SAFETY: the list has that length, and is never freed.
        unsafe { core::slice::from_raw_parts(list, count as usize) }
    }

    pub fn device_named(&self, devices: &'static [Device], name: &CStr) -> Option<&'static Device> {
        devices.iter().find(|device| self.name_of(device) == name)
    }

    pub fn name_of(&self, device: &Device) -> &CStr {
        // SAFETY: the device is from the library's list, and its name lives with it.
        unsafe { libc::text((self.get_device_name)(device.0)) }
    }
}
