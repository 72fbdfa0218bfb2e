//! The leader's port, which is open to the cluster. Nothing that a stranger does there costs the job
//! more than a little time: each has a few seconds and a few bytes to show that it is a rank.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener};
use std::os::fd::AsRawFd;
use std::time::Instant;

use anyhow::{Context, Result};
use nix::errno::Errno;
use nix::sys::socket::{
    self, AddressFamily, Backlog, SockFlag, SockType, SockaddrStorage, sockopt,
};

use super::ranks::Ranks;
use crate::check::peers::wire::{
    Admission, Call, Greeting, Hello, Job, Line, Nonce, PROTOCOL, RELEASE, Side,
};
use crate::input_limits;
use crate::phrase::{joined, shortened};

/// No rank has this key, or any above it.
const LISTENER: usize = input_limits::RANKS;
/// A flood of callers must leave time for those who have called.
const ACCEPTED_AT_A_TIME: usize = 64;

pub(super) struct Door<'a> {
    job: &'a Job,
    size: usize,
    listener: TcpListener,
    port: u16,
    /// By their keys, so the one that came first stands first.
    strangers: BTreeMap<usize, Stranger>,
    most_strangers: usize,
    last_key: usize,
    /// If this is set, no rank is admitted.
    pub closed_because: Option<String>,
    /// For each rank whose caller was of this job and was turned away, the reason.
    pub refused: BTreeMap<usize, String>,
}

struct Stranger {
    line: Line,
    nonce: Nonce,
    deadline: Instant,
}

impl<'a> Door<'a> {
    pub(super) fn open(
        job: &'a Job,
        size: usize,
        most_strangers: usize,
        ranks: &Ranks,
    ) -> Result<Self> {
        let mut tried = job
            .ports
            .iter()
            .map(|port| Ok::<_, Errno>((listen(*port)?, *port)));
        let free = tried.find(|it| !matches!(it, Err(Errno::EADDRINUSE)));
        let (listener, port) = free.unwrap_or(Err(Errno::EADDRINUSE)).with_context(|| {
            format!(
                "cannot listen on TCP port {}; name another with --leader HOST:PORT",
                joined(&job.ports, " or ")
            )
        })?;
        ranks.watch(&listener, LISTENER)?;
        Ok(Self {
            job,
            size,
            listener,
            port,
            strangers: BTreeMap::new(),
            most_strangers,
            last_key: LISTENER,
            closed_because: None,
            refused: BTreeMap::new(),
        })
    }

    /// Serves a key that is no rank's. Returns the rank that it has admitted.
    pub(super) fn serve(&mut self, key: usize, ranks: &mut Ranks) -> Option<usize> {
        if key == LISTENER {
            self.greet_callers(ranks);
            return None;
        }
        let hello = self
            .strangers
            .get_mut(&key)?
            .line
            .receive(input_limits::STRANGERS_LINE)
            .transpose()?;
        let Stranger {
            mut line, nonce, ..
        } = self.strangers.remove(&key)?;
        let hello = hello.ok().filter(|it: &Hello| it.job == self.job.id)?;
        let call = Call {
            nonces: [nonce, hello.nonce],
            rank: hello.rank,
            port: self.port,
        };
        if let Some(reason) = self.objection(&hello, &call, ranks) {
            let _ = line.send(&Admission::Refusal(reason.as_str().into()));
            self.refused.extend(
                (1..self.size)
                    .contains(&hello.rank)
                    .then_some((hello.rank, reason)),
            );
            return None;
        }
        let proof = self.job.proof(Side::Leader, &call).ok()?;
        line.send(&Admission::Welcome { proof }).ok()?;
        ranks.admit(hello.rank, line).ok()?;
        Some(hello.rank)
    }

    pub(super) fn drop_slow_strangers(&mut self) {
        while let Some(first) = self
            .strangers
            .first_entry()
            .filter(|it| it.get().deadline < Instant::now())
        {
            first.remove();
        }
    }

    fn greet_callers(&mut self, ranks: &Ranks) {
        for _ in 0..ACCEPTED_AT_A_TIME {
            let Ok((stream, _)) = self.listener.accept() else {
                break;
            };
            // A rank that loses its place calls again.
            if self.strangers.len() >= self.most_strangers {
                self.strangers.pop_first();
            }
            let _ = stream.set_nodelay(true);
            let _ = Line::over(stream).and_then(|line| self.greet(line, ranks));
        }
        // This brings its key up again if more are waiting.
        let _ = ranks.watch(&self.listener, LISTENER);
    }

    fn greet(&mut self, mut line: Line, ranks: &Ranks) -> Result<()> {
        let nonce = self.job.nonce()?;
        line.send(&Greeting {
            rdma_hook_peers: PROTOCOL,
            release: RELEASE.into(),
            job: self.job.id,
            nonce,
        })?;
        self.last_key += 1;
        ranks.watch(&line, self.last_key)?;
        let deadline = Instant::now() + input_limits::STRANGERS_TIME;
        self.strangers.insert(
            self.last_key,
            Stranger {
                line,
                nonce,
                deadline,
            },
        );
        Ok(())
    }

    fn objection(&self, hello: &Hello, call: &Call, ranks: &Ranks) -> Option<String> {
        let Hello {
            rank,
            size,
            release,
            ..
        } = hello;
        Some(if hello.rdma_hook_peers != PROTOCOL {
            let release = shortened(release.as_str(), 40);
            format!(
                "it is rdma-hook {release}, and rank 0 is {RELEASE}; run one release on all nodes"
            )
        } else if !self.job.accepts(Side::Member, call, &hello.proof) {
            "its RDMA_PEERS_SECRET is not rank 0's".to_owned()
        } else if *size != self.size || rank >= size {
            format!("it counts {size} tasks, and rank 0 counts {}", self.size)
        } else if ranks.has(*rank) {
            format!(
                "another task has come as rank {rank}; if that is another job's, give each job a port with --leader HOST:PORT"
            )
        } else {
            self.closed_because.clone()?
        })
    }
}

/// On every address of both families, or of IPv4 alone where the kernel has no other.
fn listen(port: u16) -> nix::Result<TcpListener> {
    let new_socket = |family| {
        socket::socket(
            family,
            SockType::Stream,
            SockFlag::SOCK_CLOEXEC | SockFlag::SOCK_NONBLOCK,
            None,
        )
    };
    let (socket, address) = match new_socket(AddressFamily::Inet6) {
        Ok(socket) => {
            socket::setsockopt(&socket, sockopt::Ipv6V6Only, &false)?;
            (socket, SocketAddr::from((Ipv6Addr::UNSPECIFIED, port)))
        }
        Err(_) => (
            new_socket(AddressFamily::Inet)?,
            SocketAddr::from((Ipv4Addr::UNSPECIFIED, port)),
        ),
    };
    socket::setsockopt(&socket, sockopt::ReuseAddr, &true)?;
    socket::bind(socket.as_raw_fd(), &SockaddrStorage::from(address))?;
    socket::listen(&socket, Backlog::MAXCONN)?;
    Ok(socket.into())
}
