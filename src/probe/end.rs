//! One end of a trial: a queue pair with scratch memory of its own, and its connection to the other.

use core::ffi::c_int;
use core::ptr::null_mut;
use core::sync::atomic::AtomicU8;

use crate::abi::{
    self, Address, Handle, PortAttributes, QueuePair, QueuePairAttributes, QueuePairRequest,
};
use crate::card::{Card, Failure, Memory, done, made};
use crate::libc;

/// How many requests a timed write may have under way.
pub const DEPTH: u32 = 128;
pub const QUEUE_KEY: u32 = 0x1111_1111;
/// EFA's answers to a request for a reliable connection: EOPNOTSUPP, and in older releases EINVAL.
const HAS_NO_CONNECTIONS: [c_int; 2] = [95, 22];

#[derive(Clone, Copy, Default)]
pub struct Path {
    pub port: u8,
    pub gid_index: u8,
    pub pkey_index: u16,
    pub traffic_class: u8,
    pub service_level: u8,
}

#[derive(Clone, Copy)]
pub struct Role {
    pub sends: bool,
    pub bytes: usize,
    pub may_use_datagrams: bool,
}

/// What the other end must know.
#[derive(Clone, Copy, Default)]
pub struct Endpoint {
    pub gid: [u64; 2],
    pub lid: u16,
    /// 1 for 256 bytes, up to 5 for 4096.
    pub mtu: u32,
    pub pair: u32,
    pub remote_key: u32,
    pub address: u64,
    pub uses_datagrams: bool,
}

pub struct End<'a> {
    pub card: Card<'a>,
    pub pair: *mut QueuePair,
    pub queue: Handle,
    pub memory: Memory,
    pub local_key: u32,
    pub own: Endpoint,
    pub other: Endpoint,
    /// Only for an end that sends datagrams.
    pub route: Handle,
    pub sends: bool,
    domain: Handle,
    path: Path,
    needs_global_route: bool,
}

/// What a sender's memory holds. No byte is 0, and no packet is like the next.
pub fn pattern(offset: usize) -> u8 {
    (offset % 251) as u8 + 1
}

impl<'a> End<'a> {
    /// Each end has a domain of its own, so no key of one opens another's memory.
    pub fn open(card: Card<'a>, path: Path, role: Role) -> Result<Self, Failure> {
        let Card { verbs, context } = card;
        let domain = card.new_domain()?;
        // SAFETY: the context is open, and the zeros ask for no completion channel.
        let queue = made(c"ibv_create_cq", unsafe {
            (verbs.create_cq)(context, DEPTH as c_int, 0, 0, 0)
        })?;
        let (pair, uses_datagrams) = match new_pair(card, domain, queue, abi::RELIABLE_CONNECTION) {
            Err(failure)
                if role.may_use_datagrams && HAS_NO_CONNECTIONS.contains(&failure.number) =>
            {
                (
                    new_pair(card, domain, queue, abi::UNRELIABLE_DATAGRAMS)?,
                    true,
                )
            }
            pair => (pair?, false),
        };
        let memory = &*libc::list_of(role.bytes, |offset| {
            AtomicU8::new(if role.sends { pattern(offset) } else { 0 })
        });
        let is_written_to = !role.sends && !uses_datagrams;
        let region = card.register(
            domain,
            memory,
            if is_written_to {
                abi::LOCAL_AND_REMOTE_WRITE
            } else {
                abi::LOCAL_WRITE
            },
        )?;

        let (mut port, mut gid) = (PortAttributes::default(), [0; 2]);
        // SAFETY: `port` is larger than what any release of the library fills, and `gid` has a GID's 16 bytes.
        unsafe {
            done(
                c"ibv_query_port",
                (verbs.query_port)(context, path.port, &raw mut port),
            )?;
            done(
                c"ibv_query_gid",
                (verbs.query_gid)(context, path.port, path.gid_index.into(), &raw mut gid),
            )?;
        }
        let own = Endpoint {
            gid,
            lid: port.lid,
            mtu: port.active_mtu,
            // SAFETY: the library has just made the pair.
            pair: unsafe { (*pair).number },
            remote_key: if is_written_to { region.remote_key } else { 0 },
            address: if is_written_to {
                memory.as_ptr() as u64
            } else {
                0
            },
            uses_datagrams,
        };
        Ok(Self {
            card,
            pair,
            queue,
            memory,
            local_key: region.local_key,
            own,
            other: Endpoint::default(),
            route: null_mut(),
            sends: role.sends,
            domain,
            path,
            needs_global_route: port.link_layer == abi::LINK_ETHERNET
                || port.flags & abi::NEEDS_GLOBAL_ROUTE != 0
                || uses_datagrams,
        })
    }

    /// On RoCE this takes a second if nobody answers for the other end's address.
    pub fn connect(&mut self, other: Endpoint) -> Result<(), Failure> {
        self.other = other;
        let mut attributes = QueuePairAttributes {
            mtu: self.mtu(),
            queue_key: QUEUE_KEY,
            peer: other.pair,
            access: if self.sends {
                abi::LOCAL_WRITE
            } else {
                abi::LOCAL_AND_REMOTE_WRITE
            },
            address: self.address_of(other),
            pkey_index: self.path.pkey_index,
            port: self.path.port,
            // Seven tries of 134 ms. Soft RoCE takes one retry more for "without end".
            timeout: 15,
            retries: 6,
            ..QueuePairAttributes::default()
        };
        let states = if self.own.uses_datagrams {
            abi::DATAGRAM_STATES
        } else {
            abi::STATES
        };
        for (state, mask) in states {
            attributes.state = state;
            // SAFETY: the attributes are whole, and the mask says which of them count.
            done(c"ibv_modify_qp", unsafe {
                (self.card.verbs.modify_qp)(self.pair, &raw mut attributes, mask)
            })?;
        }
        if self.own.uses_datagrams && self.sends {
            let create = self
                .card
                .verbs
                .create_ah
                .ok_or(Failure::of_write(c"the library has no datagrams"))?;
            // SAFETY: the domain is this context's, and the address is whole.
            self.route = made(c"ibv_create_ah", unsafe {
                create(self.domain, &raw mut attributes.address)
            })?;
        }
        Ok(())
    }

    pub fn packet_bytes(&self) -> usize {
        128 << self.mtu().clamp(1, 5)
    }

    fn mtu(&self) -> u32 {
        self.own.mtu.min(self.other.mtu)
    }

    fn address_of(&self, other: Endpoint) -> Address {
        let is_other_subnet = other.gid.first() != self.own.gid.first();
        Address {
            gid: other.gid,
            source_gid_index: self.path.gid_index,
            hop_limit: 255,
            traffic_class: self.path.traffic_class,
            lid: other.lid,
            service_level: self.path.service_level,
            is_global: (self.needs_global_route || is_other_subnet).into(),
            port: self.path.port,
            ..Address::default()
        }
    }
}

fn new_pair(
    card: Card,
    domain: Handle,
    queue: Handle,
    transport: u32,
) -> Result<*mut QueuePair, Failure> {
    let mut request = QueuePairRequest {
        send_queue: queue,
        receive_queue: queue,
        capacities: [DEPTH, 4, 1, 1],
        transport,
        signals_all: 1,
        ..QueuePairRequest::default()
    };
    // SAFETY: the domain and the queue are this context's.
    made(c"ibv_create_qp", unsafe {
        (card.verbs.create_qp)(domain, &raw mut request)
    })
}
