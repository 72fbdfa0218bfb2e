//! One connection. It never blocks, so that no peer can hold up the leader.

use std::fs::File;
use std::io::{ErrorKind, Read, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// Each error completes a sentence about the peer.
pub(crate) struct Line {
    socket: File,
    incoming: Vec<u8>,
    /// How much of that is known to hold no end of a line.
    searched: usize,
    outgoing: Vec<u8>,
}

const GONE: &str = "has gone";

impl Line {
    pub(crate) fn over(socket: impl Into<OwnedFd>) -> Result<Self> {
        let socket = File::from(socket.into());
        fcntl(&socket, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        Ok(Self {
            socket,
            incoming: Vec::new(),
            searched: 0,
            outgoing: Vec::new(),
        })
    }

    /// What the socket does not take now goes with a later call.
    pub(crate) fn send(&mut self, message: &impl Serialize) -> Result<()> {
        serde_json::to_writer(&mut self.outgoing, message)?;
        self.outgoing.push(b'\n');
        self.flush()
    }

    /// `None` until a whole line has come.
    pub(crate) fn receive<T: DeserializeOwned>(&mut self, limit: usize) -> Result<Option<T>> {
        self.flush()?;
        loop {
            if let Some(offset) = self
                .incoming
                .iter()
                .skip(self.searched)
                .position(|byte| *byte == b'\n')
            {
                let rest = self.incoming.split_off(self.searched + offset + 1);
                let line = std::mem::replace(&mut self.incoming, rest);
                self.searched = 0;
                return serde_json::from_slice(&line)
                    .ok()
                    .context("has sent what is no message of this check")
                    .map(Some);
            }
            self.searched = self.incoming.len();
            ensure!(
                self.searched < limit,
                "has sent more than the limit of {} KiB",
                limit / 1024
            );
            let mut buffer = [0; 4096];
            let room = (limit - self.searched) as u64;
            match (&self.socket).take(room).read(&mut buffer) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(None),
                Ok(0) | Err(_) => bail!(GONE),
                Ok(length) => self
                    .incoming
                    .extend_from_slice(buffer.get(..length).unwrap_or_default()),
            }
        }
    }

    pub(crate) fn await_message<T: DeserializeOwned>(
        &mut self,
        limit: usize,
        deadline: Instant,
    ) -> Result<T> {
        loop {
            if let Some(message) = self.receive(limit)? {
                return Ok(message);
            }
            let left = deadline
                .checked_duration_since(Instant::now())
                .context("has stalled")?;
            let mut events = PollFlags::POLLIN;
            events.set(PollFlags::POLLOUT, !self.outgoing.is_empty());
            // A signal only brings the next round forward.
            let _ = poll(
                &mut [PollFd::new(self.as_fd(), events)],
                PollTimeout::try_from(left).unwrap_or(PollTimeout::MAX),
            );
        }
    }

    fn flush(&mut self) -> Result<()> {
        while !self.outgoing.is_empty() {
            match self.socket.write(&self.outgoing) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                Ok(0) | Err(_) => bail!(GONE),
                // The leader has thousands of lines, so none keeps its room.
                Ok(length) => self.outgoing = self.outgoing.split_off(length),
            }
        }
        Ok(())
    }
}

impl AsFd for Line {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}
