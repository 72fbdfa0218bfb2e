//! The structures and numbers of libibverbs's ABI 1.1, as far as the probe needs them. Fields that
//! it does not touch are padding, and `Default` makes them zero.

use core::ffi::{c_int, c_void};

pub const LOCAL_WRITE: c_int = 1;
pub const LOCAL_AND_REMOTE_WRITE: c_int = LOCAL_WRITE | 2;
pub const RELIABLE_CONNECTION: u32 = 2;
pub const UNRELIABLE_DATAGRAMS: u32 = 4;
pub const WRITE: u32 = 0;
pub const SEND: u32 = 2;
pub const NO_ACKNOWLEDGEMENT: u32 = 12;
/// What comes before the data of each datagram that is received.
pub const ROUTE_HEADER: usize = 40;
pub const LINK_ETHERNET: u8 = 2;
pub const NEEDS_GLOBAL_ROUTE: u8 = 1;

/// A queue pair's states on the way to sending, each with the attributes that the change takes.
pub const STATES: [(u32, c_int); 3] = [
    (1, STATE | ACCESS | PKEY_INDEX | PORT),
    (
        2,
        STATE | ADDRESS | MTU | RECEIVE_PSN | RNR_TIMER | INCOMING_READS | PEER,
    ),
    (
        3,
        STATE | TIMEOUT | RETRIES | RNR_RETRIES | OUTGOING_READS | SEND_PSN,
    ),
];
pub const DATAGRAM_STATES: [(u32, c_int); 3] = [
    (1, STATE | PKEY_INDEX | PORT | QUEUE_KEY),
    (2, STATE),
    (3, STATE | SEND_PSN),
];
const STATE: c_int = 1;
const ACCESS: c_int = 1 << 3;
const PKEY_INDEX: c_int = 1 << 4;
const PORT: c_int = 1 << 5;
const QUEUE_KEY: c_int = 1 << 6;
const ADDRESS: c_int = 1 << 7;
const MTU: c_int = 1 << 8;
const TIMEOUT: c_int = 1 << 9;
const RETRIES: c_int = 1 << 10;
const RNR_RETRIES: c_int = 1 << 11;
const RECEIVE_PSN: c_int = 1 << 12;
const OUTGOING_READS: c_int = 1 << 13;
const RNR_TIMER: c_int = 1 << 15;
const SEND_PSN: c_int = 1 << 16;
const INCOMING_READS: c_int = 1 << 17;
const PEER: c_int = 1 << 20;

/// An object that only the library looks into.
pub type Handle = *mut c_void;

/// Posting and polling are inline functions in C, which call through this table.
#[repr(C)]
pub struct Context {
    _before_poll: [usize; 12],
    pub poll_cq: unsafe extern "C" fn(Handle, c_int, *mut Completion) -> c_int,
    _before_post: [usize; 13],
    pub post_send: unsafe extern "C" fn(*mut QueuePair, *const SendRequest, *mut usize) -> c_int,
    pub post_recv: unsafe extern "C" fn(*mut QueuePair, *const ReceiveRequest, *mut usize) -> c_int,
}

#[repr(C)]
pub struct MemoryRegion {
    _before: [u32; 9],
    pub local_key: u32,
    pub remote_key: u32,
}

#[repr(C)]
pub struct QueuePair {
    _before: [u32; 13],
    pub number: u32,
}

#[repr(C)]
#[derive(Default)]
pub struct QueuePairRequest {
    pub _context: usize,
    pub send_queue: Handle,
    pub receive_queue: Handle,
    pub _shared_queue: usize,
    /// Requests and segments, for sending and receiving.
    pub capacities: [u32; 4],
    pub _inline_bytes: u32,
    pub transport: u32,
    pub signals_all: c_int,
}

#[repr(C)]
#[derive(Default)]
pub struct PortAttributes {
    pub _before_mtu: [u32; 2],
    pub active_mtu: u32,
    pub _before_lid: [u16; 11],
    pub lid: u16,
    pub _before_link: [u8; 10],
    pub link_layer: u8,
    pub flags: u8,
    pub _rest: [u64; 8],
}

#[repr(C)]
#[derive(Default)]
pub struct Address {
    pub gid: [u64; 2],
    pub _flow_label: u32,
    pub source_gid_index: u8,
    pub hop_limit: u8,
    pub traffic_class: u8,
    pub _padding: u8,
    pub lid: u16,
    pub service_level: u8,
    pub _path_bits_and_rate: [u8; 2],
    pub is_global: u8,
    pub port: u8,
}

#[repr(C)]
#[derive(Default)]
pub struct QueuePairAttributes {
    pub state: u32,
    pub _current_state: u32,
    pub mtu: u32,
    pub _migration: u32,
    pub queue_key: u32,
    pub _sequence_numbers: [u32; 2],
    pub peer: u32,
    pub access: c_int,
    pub _capacities: [u32; 5],
    pub address: Address,
    pub _alternative: Address,
    pub pkey_index: u16,
    pub _before_port: [u8; 7],
    pub port: u8,
    pub timeout: u8,
    pub retries: u8,
    pub _rest: [u32; 8],
}

#[repr(C)]
pub struct Segment {
    pub address: u64,
    pub length: u32,
    pub local_key: u32,
}

#[repr(C)]
#[derive(Default)]
pub struct SendRequest {
    pub _id_and_next: [usize; 2],
    pub segments: *const Segment,
    pub segment_count: c_int,
    pub operation: u32,
    pub _flags_and_immediate: [u32; 2],
    /// For a write, the remote address. For a datagram, the handle of its route.
    pub target: u64,
    /// For a write, the remote key. For a datagram, the remote queue pair.
    pub target_key: u32,
    pub queue_key: u32,
    pub _rest: [u64; 9],
}

#[repr(C)]
pub struct ReceiveRequest {
    pub id: u64,
    pub _next: usize,
    pub segments: *const Segment,
    pub segment_count: c_int,
}

#[repr(C)]
#[derive(Default)]
pub struct Completion {
    pub id: u64,
    pub status: u32,
    pub _operation_and_vendors_error: [u32; 2],
    pub length: u32,
    pub _rest: [u32; 6],
}
