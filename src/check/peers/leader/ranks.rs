//! The leader's lines to the ranks that it has admitted.

use std::collections::{BTreeMap, BTreeSet};
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use nix::poll::PollTimeout;
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags};
use serde::de::{DeserializeOwned, IgnoredAny};

use crate::check::peers::wire::{Line, Order};
use crate::input_limits;

const HEARTBEAT: Duration = Duration::from_secs(2);
/// How long a rank is given to take its last order and close its line.
const TIME_TO_LEAVE: Duration = Duration::from_secs(2);

/// Each rank that has failed the leader, with the end of a sentence about it.
pub(crate) type Lost = BTreeMap<usize, String>;

pub(crate) struct Ranks {
    lines: Vec<Option<Line>>,
    /// The key of a rank's line is the rank. The door has those above.
    events: Epoll,
    next_heartbeat: Instant,
}

impl Ranks {
    pub(super) fn of_size(size: usize) -> Result<Self> {
        Ok(Self {
            lines: (0..size).map(|_| None).collect(),
            events: Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?,
            next_heartbeat: Instant::now() + HEARTBEAT,
        })
    }

    /// Its key comes up once for each change, so its reader must take all that is there.
    pub(super) fn watch(&self, socket: impl AsFd, key: usize) -> Result<()> {
        let flags = EpollFlags::EPOLLIN | EpollFlags::EPOLLOUT | EpollFlags::EPOLLET;
        let _ = self.events.delete(&socket);
        Ok(self
            .events
            .add(&socket, EpollEvent::new(flags, key as u64))?)
    }

    pub(super) fn admit(&mut self, rank: usize, line: Line) -> Result<()> {
        self.watch(&line, rank)?;
        if let Some(place) = self.lines.get_mut(rank) {
            *place = Some(line);
        }
        Ok(())
    }

    pub(super) fn has(&self, rank: usize) -> bool {
        matches!(self.lines.get(rank), Some(Some(_)))
    }

    /// The keys that have news. It also shows the ranks that the leader lives.
    pub(super) fn wait(&mut self, deadline: Instant) -> Vec<usize> {
        if Instant::now() >= self.next_heartbeat {
            for line in self.lines.iter_mut().flatten() {
                // A line that has broken comes up by itself.
                let _ = line.send(&Order::Wait);
            }
            self.next_heartbeat = Instant::now() + HEARTBEAT;
        }
        let left = deadline
            .min(self.next_heartbeat)
            .saturating_duration_since(Instant::now());
        let mut events = [EpollEvent::empty(); 256];
        let count = self.events.wait(
            &mut events,
            PollTimeout::try_from(left).unwrap_or(PollTimeout::MAX),
        );
        events
            .iter()
            .take(count.unwrap_or(0))
            .map(|it| it.data() as usize)
            .collect()
    }

    /// With `is_its_turn` off, any message is an error. After an error the rank is gone.
    pub(super) fn receive<T: DeserializeOwned>(
        &mut self,
        rank: usize,
        is_its_turn: bool,
        limit: usize,
    ) -> Result<Option<T>> {
        let Some(Some(line)) = self.lines.get_mut(rank) else {
            return Ok(None);
        };
        let result = match line.receive(limit) {
            Ok(Some(_)) if !is_its_turn => Err(anyhow!("has spoken out of turn")),
            result => result,
        };
        if result.is_err() {
            self.dismiss(rank);
        }
        result
    }

    fn dismiss(&mut self, rank: usize) {
        self.lines.get_mut(rank).map(Option::take);
    }

    /// Gives each of these ranks its order, and returns what each answers within `patience`.
    pub(super) fn exchange<T: DeserializeOwned>(
        &mut self,
        orders: impl Iterator<Item = (usize, Order)>,
        patience: Duration,
    ) -> Result<BTreeMap<usize, T>, Lost> {
        let (mut awaited, mut replies) = (BTreeSet::new(), BTreeMap::new());
        for (rank, order) in orders {
            self.send(rank, &order);
            awaited.insert(rank);
        }
        let deadline = Instant::now() + patience;
        while !awaited.is_empty() {
            let is_late = Instant::now() > deadline;
            let (news, mut lost) = (self.wait(deadline), Lost::new());
            if is_late && news.is_empty() {
                return Err(awaited
                    .into_iter()
                    .map(|rank| (rank, "has stalled".to_owned()))
                    .collect());
            }
            for rank in news {
                // A rank may have answered and gone at once.
                loop {
                    match self.receive(rank, awaited.contains(&rank), input_limits::PEERS_LINE) {
                        Ok(Some(reply)) => replies.insert(rank, reply),
                        Ok(None) => break,
                        Err(error) => {
                            lost.insert(rank, error.to_string());
                            break;
                        }
                    };
                    awaited.remove(&rank);
                }
            }
            if !lost.is_empty() {
                return Err(lost);
            }
        }
        Ok(replies)
    }

    /// A rank that has had no trial of late may have stalled unseen, and no other may go on without it.
    pub(crate) fn call_roll(&mut self, patience: Duration) -> Result<(), Lost> {
        let orders = (0..self.lines.len()).map(|rank| (rank, Order::RollCall));
        self.exchange::<()>(orders, patience).map(drop)
    }

    /// Returns once each has closed its line, so that no last order is lost as this process ends.
    pub(crate) fn finish(&mut self, orders: impl Iterator<Item = (usize, Order)>) {
        let mut leaving = BTreeSet::new();
        for (rank, order) in orders {
            self.send(rank, &order);
            leaving.extend(self.has(rank).then_some(rank));
        }
        let deadline = Instant::now() + TIME_TO_LEAVE;
        while !leaving.is_empty() && Instant::now() < deadline {
            for rank in self.wait(deadline) {
                while let Ok(Some(IgnoredAny)) = self.receive(rank, true, input_limits::PEERS_LINE)
                    && Instant::now() < deadline
                {}
                if !self.has(rank) {
                    leaving.remove(&rank);
                }
            }
        }
    }

    fn send(&mut self, rank: usize, order: &Order) {
        if let Some(Some(line)) = self.lines.get_mut(rank) {
            // A line that has broken comes up by itself.
            let _ = line.send(order);
        }
    }
}
