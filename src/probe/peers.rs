//! `peers DEVICE...`: holds this node's ends of many trials with other nodes. The caller keeps the
//! nodes in step. In each of four steps the probe reads numbers for every end, and answers with a row
//! or a failure for each. `check/peers/member/ends.rs` has the other side.

use core::ffi::CStr;

use crate::card::{Card, Failure};
use crate::end::{End, Endpoint, Path, Role};
use crate::libc::{self, read_number};
use crate::library::{Library, LoadersError};
use crate::threads::Threads;
use crate::transfer::{LARGE, SMALL, TIMED_BYTES, TRIAL_BYTES};
use crate::verbs::Verbs;

const UNLISTED: Failure = Failure {
    call: c"ibv_get_device_list",
    reason: c"the device is not listed",
    number: 0,
};

struct Part<'a> {
    end: Result<End<'a>, Failure>,
    is_timed: bool,
    /// The caller takes it back when the other end has failed.
    is_wanted: bool,
    row: [u64; 8],
}

pub fn ask<'a>(
    library: &Library,
    mut names: impl ExactSizeIterator<Item = &'a CStr>,
) -> Result<(), LoadersError> {
    let (verbs, threads) = (Verbs::of(library)?, Threads::through(library)?);
    let devices = verbs.devices();
    let cards = libc::list_of(names.len(), |_| {
        let device = names
            .next()
            .and_then(|name| verbs.device_named(devices, name));
        Card::open(&verbs, device.ok_or(UNLISTED)?)
    });

    let parts = libc::list_of(read_number() as usize, |_| open(cards));
    tell(parts);
    for step in [connect, send, verify] {
        for part in parts.iter_mut() {
            part.is_wanted = read_number() == 1;
            part.row = core::array::from_fn(|_| read_number());
        }
        // SAFETY: libibverbs may be called from any thread, and no two parts share a queue.
        unsafe { threads.for_each(parts, step) };
        tell(parts);
    }
    Ok(())
}

fn open<'a>(cards: &[Result<Card<'a>, Failure>]) -> Part<'a> {
    let card = cards
        .get(read_number() as usize)
        .copied()
        .unwrap_or(Err(UNLISTED));
    let path = Path {
        port: read_number() as u8,
        gid_index: read_number() as u8,
        pkey_index: read_number() as u16,
        traffic_class: read_number() as u8,
        service_level: read_number() as u8,
    };
    let (sends, is_timed) = (read_number() == 1, read_number() == 1);
    let role = Role {
        sends,
        bytes: if is_timed { TIMED_BYTES } else { TRIAL_BYTES },
        may_use_datagrams: !is_timed,
    };
    let end = card.and_then(|card| End::open(card, path, role));
    let own = end.as_ref().map(|end| end.own).unwrap_or_default();
    let [high, low] = own.gid;
    let row = [
        high,
        low,
        own.lid.into(),
        own.mtu.into(),
        own.pair.into(),
        own.remote_key.into(),
        own.address,
        own.uses_datagrams.into(),
    ];
    Part {
        end,
        is_timed,
        is_wanted: true,
        row,
    }
}

/// It is given the row with which the other end has opened.
fn connect(part: &mut Part) {
    let [
        high,
        low,
        lid,
        mtu,
        pair,
        remote_key,
        address,
        uses_datagrams,
    ] = part.row;
    let other = Endpoint {
        gid: [high, low],
        lid: lid as u16,
        mtu: mtu as u32,
        pair: pair as u32,
        remote_key: remote_key as u32,
        address,
        uses_datagrams: uses_datagrams == 1,
    };
    part.step(|end| {
        end.connect(other)?;
        if end.own.uses_datagrams && !end.sends {
            end.expect_datagrams()?;
        }
        Ok([0; 3])
    });
}

/// Whether the small message went, whether the large one did, and the rate of a timed write.
fn send(part: &mut Part) {
    let is_timed = part.is_timed;
    part.step(|end| {
        let small = end.sends && end.deliver(SMALL)?;
        let large = small && end.deliver(LARGE)?;
        let megabits = if large && is_timed {
            end.time_writes()?
        } else {
            0
        };
        Ok([small.into(), large.into(), megabits])
    });
}

/// Whether each of the two has come.
fn verify(part: &mut Part) {
    part.step(|end| {
        let [small, large] = if end.sends {
            [false; 2]
        } else {
            end.has_received()?
        };
        Ok([small.into(), large.into(), 0])
    });
}

impl<'a> Part<'a> {
    fn step(&mut self, work: impl FnOnce(&mut End<'a>) -> Result<[u64; 3], Failure>) {
        self.row = [0; 8];
        if self.is_wanted
            && let Ok(end) = &mut self.end
        {
            match work(end) {
                Ok([first, second, third]) => self.row = [first, second, third, 0, 0, 0, 0, 0],
                Err(failure) => self.end = Err(failure),
            }
        }
    }
}

fn tell(parts: &[Part]) {
    for (place, part) in parts.iter().enumerate() {
        match &part.end {
            Ok(_) => libc::answer_row(place, &part.row),
            Err(failure) => libc::answer_failure(place, failure.call, failure.reason),
        }
    }
    libc::answer(&[c"done"]);
}
