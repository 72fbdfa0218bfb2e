//! Plays all but rank 0 of a large job, and measures the real leader: its meeting, schedule and blame.
//!
//! `peers HOOK NODES FAULTS`. `benches/run` runs this in a network namespace of its own. Each node has
//! 8 rails, and FAULTS of them have a dead cable. A simulated write takes no time.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use hmac::{Hmac, KeyInit, Mac};
use nix::poll::PollTimeout;
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags};
use nix::sys::resource::{Resource, UsageWho, getrlimit, getrusage, setrlimit};
use nix::sys::time::TimeValLike;
use serde::Deserialize;
use serde_json::{Value, json};

const PORT: u16 = 20_000;
const RAILS: usize = 8;
/// The nodes with a dead cable lie this far apart.
const FAULT_DISTANCE: usize = 37;

#[derive(Deserialize)]
struct Greeting {
    rdma_hook_peers: u32,
    job: u64,
    nonce: [u8; 16],
}

#[derive(Deserialize)]
enum Order {
    Wait,
    Open(Vec<End>),
    Connect(Vec<Option<[usize; 8]>>),
    Send(Vec<bool>),
    Verify(Vec<bool>),
    RollCall,
    Finish {},
}

#[derive(Deserialize)]
struct End {
    port: usize,
}

struct Rank {
    number: usize,
    line: BufReader<TcpStream>,
    faults: usize,
    ports: Vec<usize>,
    /// For each end, whether its trial works.
    works: Vec<bool>,
}

fn main() -> Result<()> {
    let arguments = Vec::from_iter(std::env::args());
    let [_, hook, nodes, faults] = arguments.as_slice() else {
        anyhow::bail!("run this through benches/run");
    };
    let (nodes, faults): (usize, usize) = (nodes.parse()?, faults.parse()?);
    // The leader starts with the usual soft limit, and must raise that itself.
    let (_, most_files) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, 1024, most_files)?;
    let leader = Command::new(hook)
        .args(["check", "active", "--peers", "--json", "--rank=0"])
        .args([
            format!("--size={}", nodes + 1),
            format!("--leader=127.0.0.1:{PORT}"),
        ])
        .stdout(Stdio::piped())
        .spawn()?;
    setrlimit(Resource::RLIMIT_NOFILE, most_files, most_files)?;
    let report = std::thread::spawn(|| leader.wait_with_output());

    let ranks = (1..=nodes)
        .map(|number| Rank::join(number, nodes + 1, faults))
        .collect::<Result<_>>()?;
    let start = Instant::now();
    follow(ranks)?;
    let output = report.join().ok().context("the leader's reader failed")??;
    let time = start.elapsed();

    let report: Value = serde_json::from_slice(&output.stdout)?;
    let expected =
        Vec::from_iter((1..=faults).map(|fault| format!("n{:05}", fault * FAULT_DISTANCE)));
    ensure!(
        report.get("exclude") == Some(&json!(expected)),
        "the wrong nodes are blamed: {report}"
    );
    ensure!(
        report.get("ports_that_carried") == Some(&json!(nodes * RAILS - faults)),
        "{report}"
    );
    let usage = getrusage(UsageWho::RUSAGE_CHILDREN)?;
    let processor = (usage.user_time() + usage.system_time()).num_milliseconds() as f64 / 1000.0;
    let (seconds, megabytes) = (time.as_secs_f64(), usage.max_rss() / 1000);
    writeln!(
        std::io::stdout(),
        "| {nodes} | {faults} | {seconds:.2} s | {processor:.2} s | {megabytes} MB |"
    )?;
    Ok(())
}

fn follow(mut ranks: Vec<Rank>) -> Result<()> {
    let events = Epoll::new(EpollCreateFlags::empty())?;
    for (place, rank) in ranks.iter().enumerate() {
        events.add(
            rank.line.get_ref(),
            EpollEvent::new(EpollFlags::EPOLLIN, place as u64),
        )?;
    }
    let (mut left, mut news) = (ranks.len(), [EpollEvent::empty(); 256]);
    while left > 0 {
        let count = events.wait(&mut news, PollTimeout::NONE)?;
        for event in news.iter().take(count) {
            let rank = ranks
                .get_mut(event.data() as usize)
                .context("there is no such rank")?;
            if rank.obey()? {
                events.delete(rank.line.get_ref())?;
                rank.line.get_ref().shutdown(std::net::Shutdown::Both)?;
                left -= 1;
            }
        }
    }
    Ok(())
}

impl Rank {
    fn join(number: usize, size: usize, faults: usize) -> Result<Self> {
        let stream = loop {
            match TcpStream::connect(("127.0.0.1", PORT)) {
                Ok(stream) => break stream,
                Err(error) if number > 1 => return Err(error.into()),
                Err(_) => std::thread::sleep(Duration::from_millis(10)),
            }
        };
        stream.set_nodelay(true)?;
        let mut rank = Self {
            number,
            line: BufReader::new(stream),
            faults,
            ports: Vec::new(),
            works: Vec::new(),
        };
        let Greeting {
            rdma_hook_peers,
            job,
            nonce,
        } = rank.read()?;
        let numbers = [1, job, number as u64, PORT.into()].map(u64::to_be_bytes);
        let mac = Hmac::<sha2::Sha256>::new_from_slice(b"")
            .ok()
            .context("there is no key")?;
        let mac = mac
            .chain_update(nonce)
            .chain_update(nonce)
            .chain_update(numbers.as_flattened());
        let proof: [u8; 32] = mac.finalize().into_bytes().into();
        rank.say(&json!({ "rdma_hook_peers": rdma_hook_peers, "release": "", "job": job, "nonce": nonce, "proof": proof, "rank": number, "size": size }))?;
        let admission: Value = rank.read()?;
        ensure!(admission.get("Welcome").is_some(), "{admission}");

        let port = |rail| {
            json!({
                "name": format!("mlx5_{rail}"), "link": "Ethernet", "place": format!("0000:{rail}8:00.0:1"),
                "subnet": format!("10.{rail}.0.0/16"), "gid_kind": "RoCE v2 and IPv4", "megabits": 400_000, "mtu": 4096
            })
        };
        let gpus = Vec::from_iter((0..RAILS).map(|rail| format!("0000:{rail}b:00.0")));
        let ports = Vec::from_iter((0..RAILS).map(port));
        rank.say(&json!({ "milliseconds_left": 600_000, "node_name": format!("n{number:05}"), "gpus": gpus, "ports": ports }))?;
        Ok(rank)
    }

    /// Whether the check has ended.
    fn obey(&mut self) -> Result<bool> {
        loop {
            match self.read()? {
                Order::Wait => {}
                Order::Open(ends) => {
                    self.ports = ends.iter().map(|end| end.port).collect();
                    let endpoint =
                        |port: &usize| [self.number, *port, 0, 5, 1 << 20, 1 << 30, 1 << 46, 0];
                    self.answer(Vec::from_iter(self.ports.iter().map(endpoint)))?;
                }
                Order::Connect(others) => {
                    let works = |(port, other): (&usize, Option<[usize; 8]>)| {
                        other.is_some_and(|[node, rail, ..]| {
                            !self.is_dead(node, rail) && !self.is_dead(self.number, *port)
                        })
                    };
                    self.works = self.ports.iter().zip(others).map(works).collect();
                    self.answer(vec![(); self.ports.len()])?;
                }
                Order::Send(wanted) => self.answer(Vec::from_iter(
                    wanted.iter().zip(&self.works).map(|(_, it)| (*it, *it, 0)),
                ))?,
                Order::Verify(wanted) => self.answer(Vec::from_iter(
                    wanted.iter().zip(&self.works).map(|(_, it)| (*it, *it)),
                ))?,
                Order::RollCall => self.say(&())?,
                Order::Finish {} => return Ok(true),
            }
            if self.line.buffer().is_empty() {
                return Ok(false);
            }
        }
    }

    fn is_dead(&self, node: usize, rail: usize) -> bool {
        let fault = node / FAULT_DISTANCE;
        node.is_multiple_of(FAULT_DISTANCE) && fault <= self.faults && rail == fault % RAILS
    }

    fn answer(&mut self, results: Vec<impl serde::Serialize>) -> Result<()> {
        self.say(&Vec::from_iter(results.into_iter().map(Ok::<_, ()>)))
    }

    fn say(&mut self, message: &impl serde::Serialize) -> Result<()> {
        let line = serde_json::to_string(message)? + "\n";
        Ok(self.line.get_mut().write_all(line.as_bytes())?)
    }

    fn read<T: serde::de::DeserializeOwned>(&mut self) -> Result<T> {
        let mut line = String::new();
        self.line.read_line(&mut line)?;
        Ok(serde_json::from_str(&line)?)
    }
}
