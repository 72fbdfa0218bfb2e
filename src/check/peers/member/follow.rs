//! Following the leader's orders until it says how the check has ended.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::ends::{Ends, mtu_of, sends_datagrams};
use super::offer::Offer;
use crate::check::peers::wire::{EndOrder, Finish, Line, Order};
use crate::check::probe::Probe;
use crate::input_limits;

pub(crate) struct Member<'a> {
    offer: Offer,
    /// The error says why there is none.
    pub probe: Result<Probe<'a>, String>,
}

impl<'a> Member<'a> {
    /// It opens each port once, since only libibverbs knows its MTU and its transport.
    pub(crate) fn new(mut offer: Offer, probe: Result<Probe<'a>, String>) -> Result<Self> {
        let ports = offer
            .arrival
            .ports
            .iter()
            .enumerate()
            .filter(|(_, it)| it.why_untried.is_none());
        let order = |(port, _)| EndOrder {
            port,
            sends: true,
            is_plain: true,
            is_timed: false,
        };
        let orders = Vec::from_iter(ports.map(order));
        if !orders.is_empty() {
            let (_, endpoints) = Ends::open(&orders, &offer, &probe)?;
            for (order, endpoint) in orders.iter().zip(endpoints) {
                if let (Some(port), Ok(endpoint)) =
                    (offer.arrival.ports.get_mut(order.port), endpoint)
                {
                    (port.mtu, port.sends_datagrams) =
                        (Some(mtu_of(endpoint)), sends_datagrams(endpoint));
                }
            }
        }
        Ok(Self { offer, probe })
    }

    /// An error completes a sentence about the leader. One that lives is never silent for `patience`.
    pub(crate) fn follow(
        &self,
        mut line: Line,
        deadline: Instant,
        patience: Duration,
    ) -> Result<Finish> {
        let mut arrival = self.offer.arrival.clone();
        arrival.milliseconds_left = deadline
            .saturating_duration_since(Instant::now())
            .as_millis() as u64;
        line.send(&arrival)?;
        let mut ends = None;
        loop {
            let order = line.await_message(input_limits::PEERS_LINE, Instant::now() + patience)?;
            let out_of_turn = "has given an order out of turn";
            match order {
                Order::Wait => {}
                Order::RollCall => line.send(&())?,
                Order::Open(orders) => {
                    ensure!(
                        orders.len() <= input_limits::RANK_TRIALS,
                        "has asked for more than {} trials",
                        input_limits::RANK_TRIALS
                    );
                    // The last round's memory is given back first.
                    drop(ends.take());
                    let (opened, endpoints) = Ends::open(&orders, &self.offer, &self.probe)?;
                    ends = Some(opened);
                    line.send(&endpoints)?;
                }
                Order::Connect(others) => {
                    line.send(&ends.as_mut().context(out_of_turn)?.connect(&others))?
                }
                Order::Send(wanted) => {
                    line.send(&ends.as_mut().context(out_of_turn)?.send(&wanted))?
                }
                Order::Verify(wanted) => {
                    let mut last_use = ends.take().context(out_of_turn)?;
                    line.send(&last_use.verify(&wanted))?;
                }
                Order::Finish(finish) => return Ok(finish),
            }
        }
    }
}
