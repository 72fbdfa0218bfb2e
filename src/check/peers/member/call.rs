//! Finding the leader. Its name may resolve late, it may start later, and its first port may be
//! another program's.

use std::net::{IpAddr, SocketAddr, TcpStream};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};

use crate::check::peers::launcher::Place;
use crate::check::peers::waiting_line::WaitingLine;
use crate::check::peers::wire::{
    Admission, Call, Greeting, Hello, Job, Line, PROTOCOL, RELEASE, Side,
};
use crate::check::probe::{Probe, Question};
use crate::input_limits;
use crate::phrase::{joined, quote};

const ANSWER_TIME: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_millis(400);
const LOOKUP_INTERVAL: Duration = Duration::from_secs(2);
/// A refusal may be that of a look-alike job's leader, while this job's own is still starting.
const PATIENCE_AFTER_REFUSAL: Duration = Duration::from_secs(3);
const MOST_ADDRESSES: usize = 8;

enum Reply {
    Welcome(Line),
    Refusal(String),
    /// Nobody listens there, or it is no leader of this job's.
    None,
}

pub(crate) fn call_leader(
    place: &Place,
    job: &Job,
    probe: &Result<Probe, String>,
    mut deadline: Instant,
) -> Result<Line> {
    let (mut addresses, mut next_lookup) = (Vec::new(), Instant::now());
    let (mut refusal, mut pause) = (None, LONGEST_PAUSE / 16);
    let mut waiting = WaitingLine::new();
    while Instant::now() < deadline {
        waiting.show(|| format!("rank 0 on {}", quote(&place.leader)));
        if Instant::now() >= next_lookup {
            addresses = addresses_of(&place.leader, probe)?;
            next_lookup = Instant::now() + LOOKUP_INTERVAL;
        }
        let sockets = job
            .ports
            .iter()
            .flat_map(|port| addresses.iter().map(|it| SocketAddr::new(*it, *port)));
        for socket in sockets {
            match call(socket, place, job, deadline).unwrap_or(Reply::None) {
                Reply::Welcome(line) => return Ok(line),
                Reply::Refusal(reason) => refusal = Some(reason),
                Reply::None => {}
            }
        }
        // With a secret, nobody who lacks it may end the wait.
        if refusal.is_some() && !job.has_secret() {
            deadline = deadline.min(Instant::now() + PATIENCE_AFTER_REFUSAL);
        }
        std::thread::sleep(pause.min(deadline.saturating_duration_since(Instant::now())));
        pause = LONGEST_PAUSE.min(pause * 2);
    }
    let leader = quote(&place.leader);
    match refusal {
        Some(reason) => bail!("rank 0 on {leader} {reason}"),
        None if addresses.is_empty() => bail!(
            "rank 0 did not come: its name {leader} has no address; if that is not its host name, add --leader HOST"
        ),
        None => bail!(
            "rank 0 on {leader} did not come, or a firewall closes its TCP ports {}; see its output, or raise --timeout",
            joined(&job.ports, ", ")
        ),
    }
}

/// This program is static, and could not use the resolver's modules that the job's programs do.
fn addresses_of(host: &str, probe: &Result<Probe, String>) -> Result<Vec<IpAddr>> {
    if let Ok(address) = host.parse() {
        return Ok(vec![address]);
    }
    let probe = match probe {
        Ok(probe) => probe,
        Err(why) => bail!(
            "the name {} cannot be looked up, since {why}; give --leader an address",
            quote(host)
        ),
    };
    let listed = probe
        .ask(&Question::addresses_of(host))?
        .devices
        .unwrap_or_default();
    Ok(listed
        .iter()
        .filter_map(|it| it.parse().ok())
        .take(MOST_ADDRESSES)
        .collect())
}

fn call(socket: SocketAddr, place: &Place, job: &Job, deadline: Instant) -> Result<Reply> {
    let left = deadline.saturating_duration_since(Instant::now());
    let stream = TcpStream::connect_timeout(&socket, ANSWER_TIME.min(left))?;
    stream.set_nodelay(true)?;
    let mut line = Line::over(stream)?;
    let greeting: Greeting = line.await_message(
        input_limits::STRANGERS_LINE,
        deadline.min(Instant::now() + ANSWER_TIME),
    )?;
    if greeting.job != job.id {
        return Ok(Reply::None);
    }
    let nonce = job.nonce()?;
    let call = Call {
        nonces: [greeting.nonce, nonce],
        rank: place.rank,
        port: socket.port(),
    };
    line.send(&Hello {
        rdma_hook_peers: PROTOCOL,
        release: RELEASE.into(),
        job: job.id,
        nonce,
        proof: job.proof(Side::Member, &call)?,
        rank: place.rank,
        size: place.size,
    })?;
    if greeting.rdma_hook_peers != PROTOCOL {
        return Ok(Reply::Refusal(format!(
            "is rdma-hook {}, which cannot meet this task's {RELEASE}; run one release on all nodes",
            greeting.release
        )));
    }
    Ok(
        match line.await_message(
            input_limits::STRANGERS_LINE,
            Instant::now() + input_limits::STRANGERS_TIME,
        )? {
            Admission::Welcome { proof } if job.accepts(Side::Leader, &call, &proof) => {
                Reply::Welcome(line)
            }
            Admission::Welcome { .. } => {
                Reply::Refusal("does not have this task's RDMA_PEERS_SECRET".to_owned())
            }
            Admission::Refusal(reason) => {
                Reply::Refusal(format!("has refused this task: {reason}"))
            }
        },
    )
}
