//! A member's ends of one round of trials. `src/probe/peers.rs` holds them, and has the other side
//! of these numbers.

use anyhow::{Context, Result};

use super::offer::Offer;
use crate::check::peers::wire::{EndOrder, Endpoint, Received, Sent, Text};
use crate::check::probe::{Conversation, Probe, Question};

/// For each end, its result or what has failed.
pub(super) type Results<T> = Vec<Result<T, Text>>;

/// A new probe serves each round, so that nothing is left of a queue pair that has failed.
pub(super) struct Ends {
    /// The error says why there is no probe.
    conversation: Result<Conversation, Text>,
    count: usize,
}

impl Ends {
    pub(super) fn open(
        orders: &[EndOrder],
        offer: &Offer,
        probe: &Result<Probe, String>,
    ) -> Result<(Self, Results<Endpoint>)> {
        let mut devices = Vec::new();
        let mut numbers = vec![orders.len() as u64];
        for order in orders {
            let path = offer
                .paths
                .get(order.port)
                .context("has named a port that was not offered")?;
            let known = devices.iter().position(|it| *it == path.device);
            numbers.push(known.unwrap_or(devices.len()) as u64);
            devices.extend(known.is_none().then(|| path.device.clone()));
            let class = if order.is_plain {
                [0; 2]
            } else {
                [path.traffic_class, path.service_level]
            };
            numbers.extend([path.port, path.gid_index, path.pkey_index.into()].map(u64::from));
            numbers.extend(class.map(u64::from));
            numbers.extend([order.sends, order.is_timed].map(u64::from));
        }
        let question =
            Question::peers(&offer.libibverbs, devices).looking_first_in(&offer.directories);
        let start = |probe: &Probe| {
            probe
                .converse(&question)
                .map_err(|error| format!("{error:#}"))
        };
        let conversation = probe.as_ref().map_err(String::clone).and_then(start);
        let mut ends = Self {
            conversation: conversation.map_err(Text::from),
            count: orders.len(),
        };
        let endpoints = ends.say(&numbers);
        Ok((ends, endpoints))
    }

    pub(super) fn connect(&mut self, others: &[Option<Endpoint>]) -> Results<()> {
        self.step(others.iter().copied(), drop)
    }

    pub(super) fn send(&mut self, wanted: &[bool]) -> Results<Sent> {
        let rows = wanted.iter().map(|it| it.then(Endpoint::default));
        self.step(rows, |[small, large, megabits, ..]| {
            Sent(small == 1, large == 1, megabits as u32)
        })
    }

    pub(super) fn verify(&mut self, wanted: &[bool]) -> Results<Received> {
        let rows = wanted.iter().map(|it| it.then(Endpoint::default));
        self.step(rows, |[small, large, ..]| Received(small == 1, large == 1))
    }

    /// An end without a row is left alone.
    fn step<T>(
        &mut self,
        mut rows: impl Iterator<Item = Option<[u64; 8]>>,
        read: fn([u64; 8]) -> T,
    ) -> Results<T> {
        let mut numbers = Vec::new();
        for _ in 0..self.count {
            let row = rows.next().flatten();
            numbers.push(row.is_some().into());
            numbers.extend(row.unwrap_or_default());
        }
        self.say(&numbers)
            .into_iter()
            .map(|row| row.map(read))
            .collect()
    }

    fn say(&mut self, numbers: &[u64]) -> Results<[u64; 8]> {
        let answer = match &mut self.conversation {
            Ok(conversation) => conversation.say(numbers),
            Err(why) => return vec![Err(why.clone()); self.count],
        };
        if let Some(lack) = answer.lack() {
            self.conversation = Err(format!("its libibverbs cannot be used: {lack}").into());
            return self.say(numbers);
        }
        let result_of = |place: usize| {
            let place = place.to_string();
            let row = answer
                .rows
                .get(&place)
                .and_then(|row| row.first_chunk().copied());
            let failure = answer.trials.get(&place).and_then(|it| it.as_ref().err());
            row.ok_or_else(|| {
                failure
                    .map_or("its libibverbs gave no answer", String::as_str)
                    .into()
            })
        };
        (0..self.count).map(result_of).collect()
    }
}

/// In bytes.
pub(super) fn mtu_of([_, _, _, mtu, ..]: Endpoint) -> u32 {
    128 << mtu.clamp(1, 5)
}

pub(super) fn sends_datagrams([.., datagrams]: Endpoint) -> bool {
    datagrams == 1
}
