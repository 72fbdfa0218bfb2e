//! Plays the runtime for the NRI plugin, and measures its answers and its memory.
//!
//! `nri PLUGIN`, with the hook beside PLUGIN. `benches/run` runs this on a replayed host.

use std::fs;
use std::io::{BufReader, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use prost::Message;
use rdma_hook::nri::frames::{Kind, Packet, Reader, Service};
use rdma_hook::nri::messages::{
    AboutContainer, Container, ContainerAdjusted, Device, DeviceRule, Mount, Pod, Request, Response,
};

const RUNNING: usize = 1000;
const CREATED: usize = 10_000;

#[derive(Message)]
struct Synchronize {
    #[prost(message, repeated, tag = 2)]
    containers: Vec<Container>,
}

fn main() -> Result<()> {
    let program = std::env::args()
        .nth(1)
        .context("run this through benches/run")?;
    let work = tempfile::tempdir()?;
    fs::write(
        work.path().join("policy"),
        "default = 'all'\nmemlock = 'unlimited'",
    )?;
    let listener = UnixListener::bind(work.path().join("socket"))?;
    let mut plugin = Command::new(program)
        .args(["--config=policy", "--socket=socket", "--host-dir=host"])
        .args([
            "--feature-file=labels",
            "--listen=127.0.0.1",
            "--port=0",
            "--interval=1",
        ])
        .current_dir(&work)
        .stderr(Stdio::null())
        .spawn()?;
    let report = measure(&listener.accept()?.0, plugin.id());
    plugin.kill()?;
    plugin.wait()?;
    Ok(std::io::stdout().write_all(report?.as_bytes())?)
}

fn measure(socket: &UnixStream, pid: u32) -> Result<String> {
    let mut reader = Reader::new(BufReader::new(socket));
    reader.next_packet()?;
    let mut call =
        |method: &str, payload: Vec<u8>| timed_call(socket, &mut reader, method, payload);
    call("Configure", Vec::new())?;
    let containers = (0..RUNNING).map(|_| container()).collect();
    let running = Synchronize { containers }.encode_to_vec();
    let megabytes = running.len() as f64 / 1e6;
    let (synchronizing, _) = call("Synchronize", running)?;

    let request = AboutContainer {
        pod: Pod::default(),
        container: container(),
    }
    .encode_to_vec();
    let mut times = Vec::new();
    let mut early_memory = 0.0;
    for count in 1..=CREATED {
        let (time, answer) = call("CreateContainer", request.clone())?;
        let adjusted = ContainerAdjusted::decode(answer.as_slice())?;
        ensure!(
            adjusted.adjustment.is_some(),
            "a container was not adjusted"
        );
        times.push(time);
        if count == CREATED / 10 {
            early_memory = memory(pid, "VmRSS:")?;
        }
    }
    times.sort_by(f64::total_cmp);
    let [median, slow] = [50, 99].map(|percent| times.get(CREATED * percent / 100));
    Ok(format!(
        "| `Synchronize` of {RUNNING} containers, {megabytes:.1} MB | {synchronizing:.1} ms |\n\
         | An answer, median of {CREATED} | {:.3} ms |\n\
         | An answer, 99th percentile | {:.3} ms |\n\
         | Resident memory after {} containers | {early_memory:.2} MB |\n\
         | Resident memory after {CREATED} | {:.2} MB |\n\
         | Peak resident memory | {:.2} MB |\n",
        median.context("no times")?,
        slow.context("no times")?,
        CREATED / 10,
        memory(pid, "VmRSS:")?,
        memory(pid, "VmHWM:")?,
    ))
}

/// The milliseconds until the answer has come, and the answer.
fn timed_call(
    socket: &UnixStream,
    reader: &mut Reader<BufReader<&UnixStream>>,
    method: &str,
    payload: Vec<u8>,
) -> Result<(f64, Vec<u8>)> {
    let request = Request {
        service: String::new(),
        method: method.to_owned(),
        payload: payload.into(),
    };
    let packet = Packet {
        service: Service::Plugin,
        stream: 1,
        kind: Kind::Request,
        body: request.encode_to_vec(),
    };
    let start = Instant::now();
    packet.write_to(socket)?;
    let answer = reader.next_packet()?.context("the plugin has gone")?;
    let time = start.elapsed().as_secs_f64() * 1000.0;
    Ok((time, Response::decode(answer.body.as_slice())?.payload))
}

/// It has 50 variables, 15 mounts and 8 RDMA devices.
fn container() -> Container {
    let mut container = Container::default();
    for n in 0..50 {
        container
            .env
            .push(format!("SERVICE_{n}_PORT=tcp://10.96.0.{n}:443").into());
    }
    for n in 0..15 {
        container.mounts.push(Mount {
            destination: format!("/mnt/volume{n}"),
            source: format!("/var/lib/kubelet/pods/{n:036}/volumes/kubernetes.io~csi/volume{n}"),
        });
    }
    for n in 0..8 {
        container.linux.devices.push(Device {
            path: format!("/dev/infiniband/uverbs{n}"),
            r#type: "c".to_owned(),
            major: 231,
            minor: 192 + n,
        });
        container.linux.resources.devices.push(DeviceRule {
            allow: true,
            r#type: "c".to_owned(),
            major: Some(231),
            minor: Some(192 + n),
            access: "rw".to_owned(),
        });
    }
    container
}

/// In MB.
fn memory(pid: u32, name: &str) -> Result<f64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status"))?;
    let value = status.lines().find_map(|line| line.strip_prefix(name));
    let kibibytes: f64 = value
        .context("no such line")?
        .replace("kB", "")
        .trim()
        .parse()?;
    Ok(kibibytes * 1024.0 / 1e6)
}
