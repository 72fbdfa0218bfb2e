//! Moving data between two connected ends, and seeing whether it has come.

use core::ops::Range;
use core::sync::atomic::Ordering;

use crate::abi::{self, Completion, ReceiveRequest, Segment, SendRequest};
use crate::card::{Failure, done};
use crate::end::{DEPTH, End, QUEUE_KEY, pattern};
use crate::libc;

/// The two messages, as places in the memory of both ends. The large one has four of the largest packets.
pub const SMALL: Range<usize> = 0..8;
pub const LARGE: Range<usize> = 64..64 + 4 * 4096;
/// Nothing resends a datagram, so each size is sent twice. Each lands in a slot of its own.
const DATAGRAMS: usize = 4;
const SLOT: usize = abi::ROUTE_HEADER + 4096;
pub const TRIAL_BYTES: usize = DATAGRAMS * SLOT;
pub const TIMED_BYTES: usize = 256 * 1024;
/// In microseconds. The first is a little longer than a card keeps trying.
const PATIENCE: u64 = 1_100_000;
const DATAGRAM_PATIENCE: u64 = 300_000;
const TIMED_FOR: u64 = 500_000;

impl End<'_> {
    /// Whether the other end has acknowledged it. For a datagram, whether it has left.
    pub fn deliver(&self, message: Range<usize>) -> Result<bool, Failure> {
        let (message, copies) = match self.own.uses_datagrams {
            true => (0..message.len().min(self.packet_bytes()), DATAGRAMS / 2),
            false => (message, 1),
        };
        for _ in 0..copies {
            self.post(message.clone())?;
            if self
                .next_completion(libc::microseconds() + PATIENCE)?
                .is_none()
            {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// In Mb/s. It starts with one write under way, so that a slow link still completes a few.
    pub fn time_writes(&self) -> Result<u64, Failure> {
        let start = libc::microseconds();
        let (mut posted, mut completed, mut last) = (0, 0, start);
        loop {
            while posted - completed < u64::from(DEPTH).min(completed + 1) {
                self.post(0..self.memory.len())?;
                posted += 1;
            }
            if last >= start + TIMED_FOR || self.next_completion(start + 2 * TIMED_FOR)?.is_none() {
                return Ok(
                    completed * self.memory.len() as u64 * 8 / (libc::microseconds() - start)
                );
            }
            (completed, last) = (completed + 1, libc::microseconds());
        }
    }

    pub fn expect_datagrams(&self) -> Result<(), Failure> {
        for slot in 0..DATAGRAMS {
            let segment = self.segment(slot * SLOT..(slot + 1) * SLOT);
            let request = ReceiveRequest {
                id: slot as u64,
                _next: 0,
                segments: &raw const segment,
                segment_count: 1,
            };
            // SAFETY: the context is open, and the provider copies the request before it returns.
            done(c"ibv_post_recv", unsafe {
                ((*self.card.context).post_recv)(self.pair, &raw const request, &mut 0)
            })?;
        }
        Ok(())
    }

    /// Whether the small message and the large one are here, byte for byte.
    pub fn has_received(&self) -> Result<[bool; 2], Failure> {
        if !self.own.uses_datagrams {
            return Ok([SMALL, LARGE].map(|message| self.holds(message.start, message)));
        }
        let (mut small, mut large) = (false, false);
        let deadline = libc::microseconds() + DATAGRAM_PATIENCE;
        while !(small && large)
            && let Some(completion) = self.next_completion(deadline)?
        {
            let length = (completion.length as usize).saturating_sub(abi::ROUTE_HEADER);
            let is_whole = self.holds(completion.id as usize * SLOT + abi::ROUTE_HEADER, 0..length);
            small |= is_whole && length == SMALL.len();
            large |= is_whole && length == self.packet_bytes();
        }
        Ok([small, large])
    }

    /// Whether the memory from `start` has that part of the sender's.
    fn holds(&self, start: usize, message: Range<usize>) -> bool {
        let here = self
            .memory
            .iter()
            .skip(start)
            .map(|byte| byte.load(Ordering::SeqCst));
        here.take(message.len()).eq(message.map(pattern))
    }

    fn post(&self, message: Range<usize>) -> Result<(), Failure> {
        let (operation, target, target_key) = match self.own.uses_datagrams {
            true => (abi::SEND, self.route as u64, self.other.pair),
            false => (
                abi::WRITE,
                self.other.address.wrapping_add(message.start as u64),
                self.other.remote_key,
            ),
        };
        let segment = self.segment(message);
        let request = SendRequest {
            segments: &raw const segment,
            segment_count: 1,
            operation,
            target,
            target_key,
            queue_key: QUEUE_KEY,
            ..SendRequest::default()
        };
        // SAFETY: the context is open, and the provider copies the request before it returns.
        done(c"ibv_post_send", unsafe {
            ((*self.card.context).post_send)(self.pair, &raw const request, &mut 0)
        })
    }

    fn segment(&self, bytes: Range<usize>) -> Segment {
        Segment {
            address: self.memory.as_ptr() as u64 + bytes.start as u64,
            length: bytes.len() as u32,
            local_key: self.local_key,
        }
    }

    /// `None` if the card or this function has given up. It sleeps, since many ends may share one core.
    fn next_completion(&self, deadline: u64) -> Result<Option<Completion>, Failure> {
        let (mut completion, mut pause) = (Completion::default(), 20);
        loop {
            let is_late = libc::microseconds() > deadline;
            // SAFETY: the context is open, and there is room for the one completion asked for.
            match unsafe { ((*self.card.context).poll_cq)(self.queue, 1, &raw mut completion) } {
                0 if is_late => return Ok(None),
                0 => libc::usleep(pause),
                ..0 => return Err(Failure::of_write(c"its queue cannot be polled")),
                _ if completion.status == 0 => return Ok(Some(completion)),
                _ if completion.status == abi::NO_ACKNOWLEDGEMENT => return Ok(None),
                _ => {
                    // SAFETY: the library returns a static string for any status.
                    let reason =
                        unsafe { libc::text((self.card.verbs.wc_status_str)(completion.status)) };
                    return Err(Failure::of_write(reason));
                }
            };
            pause = (pause * 2).min(5000);
        }
    }
}
