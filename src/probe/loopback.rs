//! An RDMA write from a device to itself, over one queue pair that is its own peer.

use core::ffi::{CStr, c_int};
use core::sync::atomic::{AtomicU64, Ordering};

use crate::abi::{
    self, Address, Completion, Context, Handle, MemoryRegion, PortAttributes, QueuePair,
};
use crate::abi::{QueuePairAttributes, QueuePairRequest, Segment, WriteRequest};
use crate::libc;
use crate::verbs::{Device, Verbs};

const PATTERN: u64 = u64::from_le_bytes(*b"loopback");
/// With 0.1 ms between them. The device gives up sooner: after four tries of 67 ms.
const MOST_POLLS: u32 = 10_000;

/// The source and the destination of the write. The device changes the second behind our back.
static MEMORY: [AtomicU64; 2] = [AtomicU64::new(PATTERN), AtomicU64::new(0)];

pub struct Failure {
    pub call: &'static CStr,
    pub reason: &'static CStr,
}

#[derive(Clone, Copy)]
pub enum Trial {
    Open,
    Register,
    Write(Path),
}

#[derive(Clone, Copy)]
pub struct Path {
    pub port: u8,
    pub gid_index: u8,
    pub pkey_index: u16,
}

pub fn try_device(verbs: &Verbs, device: &Device, trial: Trial) -> Result<(), Failure> {
    // SAFETY: the device is from this library's list.
    let context = made(c"ibv_open_device", unsafe {
        (verbs.open_device)(device.handle())
    })?;
    let result = OpenDevice { verbs, context }.try_out(trial);
    // SAFETY: nothing uses the context after this. The kernel frees what was made on it.
    unsafe { (verbs.close_device)(context) };
    result
}

struct OpenDevice<'a> {
    verbs: &'a Verbs,
    context: *mut Context,
}

impl OpenDevice<'_> {
    fn try_out(&self, trial: Trial) -> Result<(), Failure> {
        let Self { verbs, context } = *self;
        let access = match trial {
            Trial::Open => return Ok(()),
            // EFA's first generation refuses memory that others may write to.
            Trial::Register => abi::LOCAL_WRITE,
            Trial::Write(_) => abi::LOCAL_AND_REMOTE_WRITE,
        };
        // SAFETY: the context is open.
        let domain = made(c"ibv_alloc_pd", unsafe { (verbs.alloc_pd)(context) })?;
        let (start, length) = (MEMORY[0].as_ptr(), size_of_val(&MEMORY));
        // SAFETY: the memory is static, and its atomics may be changed from elsewhere.
        let region = unsafe { (verbs.reg_mr)(domain, start, length, access) };
        let region = made(c"ibv_reg_mr", region)?;
        let Trial::Write(path) = trial else {
            return Ok(());
        };

        // SAFETY: the context is open, and the zeros ask for no completion channel.
        let queue = made(c"ibv_create_cq", unsafe {
            (verbs.create_cq)(context, 4, 0, 0, 0)
        })?;
        let mut request = QueuePairRequest {
            send_queue: queue,
            receive_queue: queue,
            capacities: [1; 4],
            transport: abi::RELIABLE_CONNECTION,
            signals_all: 1,
            ..QueuePairRequest::default()
        };
        // SAFETY: the domain and the queue are this context's.
        let pair = made(c"ibv_create_qp", unsafe {
            (verbs.create_qp)(domain, &raw mut request)
        })?;
        self.connect_to_itself(pair, path)?;
        self.post_write(pair, region)?;
        self.await_write(queue)
    }

    fn connect_to_itself(&self, pair: *mut QueuePair, path: Path) -> Result<(), Failure> {
        let Path {
            port,
            gid_index,
            pkey_index,
        } = path;
        let Self { verbs, context } = *self;
        let mut own = PortAttributes::default();
        // SAFETY: `own` is larger than what any release of the library fills.
        done(c"ibv_query_port", unsafe {
            (verbs.query_port)(context, port, &raw mut own)
        })?;
        let mut gid = [0; 2];
        // SAFETY: `gid` has a GID's 16 bytes.
        done(c"ibv_query_gid", unsafe {
            (verbs.query_gid)(context, port, gid_index.into(), &raw mut gid)
        })?;

        let is_global =
            own.link_layer == abi::LINK_ETHERNET || own.flags & abi::NEEDS_GLOBAL_ROUTE != 0;
        let mut attributes = QueuePairAttributes {
            mtu: own.active_mtu,
            // SAFETY: the library has just made the pair.
            peer: unsafe { (*pair).number },
            access: abi::LOCAL_AND_REMOTE_WRITE,
            address: Address {
                gid,
                source_gid_index: gid_index,
                hop_limit: 1,
                lid: own.lid,
                is_global: is_global.into(),
                port,
                ..Address::default()
            },
            pkey_index,
            port,
            timeout: 14,
            retries: 3,
            ..QueuePairAttributes::default()
        };
        for (state, mask) in abi::STATES {
            attributes.state = state;
            // SAFETY: the attributes are whole, and the mask says which of them count.
            done(c"ibv_modify_qp", unsafe {
                (verbs.modify_qp)(pair, &raw mut attributes, mask)
            })?;
        }
        Ok(())
    }

    fn post_write(&self, pair: *mut QueuePair, region: *mut MemoryRegion) -> Result<(), Failure> {
        let [source, destination] = &MEMORY;
        destination.store(0, Ordering::SeqCst);
        // SAFETY: the library has made the region, and it stays until the device is closed.
        let region = unsafe { &*region };
        let segment = Segment {
            address: source.as_ptr() as u64,
            length: size_of_val(source) as u32,
            local_key: region.local_key,
        };
        let request = WriteRequest {
            segments: &raw const segment,
            segment_count: 1,
            remote_address: destination.as_ptr() as u64,
            remote_key: region.remote_key,
            ..WriteRequest::default()
        };
        let mut refused = 0;
        // SAFETY: the context is open, and the provider copies the request before it returns.
        done(c"ibv_post_send", unsafe {
            ((*self.context).post_send)(pair, &raw const request, &raw mut refused)
        })
    }

    fn await_write(&self, queue: Handle) -> Result<(), Failure> {
        let failure = |reason| Failure {
            call: c"the RDMA write",
            reason,
        };
        let mut completion = Completion::default();
        for _ in 0..MOST_POLLS {
            // SAFETY: the context is open, and there is room for the one completion asked for.
            match unsafe { ((*self.context).poll_cq)(queue, 1, &raw mut completion) } {
                0 => libc::usleep(100),
                ..0 => return Err(failure(c"its queue cannot be polled")),
                _ if completion.status != 0 => {
                    // SAFETY: the library returns a static string for any status.
                    return Err(failure(unsafe {
                        libc::text((self.verbs.wc_status_str)(completion.status))
                    }));
                }
                _ if MEMORY[1].load(Ordering::SeqCst) == PATTERN => return Ok(()),
                _ => return Err(failure(c"its data did not arrive")),
            };
        }
        Err(failure(c"it did not complete"))
    }
}

/// For a function that returns null and sets `errno`.
fn made<T>(call: &'static CStr, object: *mut T) -> Result<*mut T, Failure> {
    done(call, if object.is_null() { -1 } else { 0 }).map(|()| object)
}

/// For a function that returns 0, an error's number, or -1 with `errno` set.
fn done(call: &'static CStr, status: c_int) -> Result<(), Failure> {
    let number = match status {
        0 => return Ok(()),
        ..0 => libc::errno(),
        number => number,
    };
    let reason = libc::error_text(number);
    Err(Failure { call, reason })
}
