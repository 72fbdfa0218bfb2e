//! The runtime's end of NRI's socket. It writes its bytes from the protocol's description, and
//! shares no code with the plugin.

use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::{Host, Ran};

pub const PLUGIN: &str = env!("CARGO_BIN_EXE_rdma-hook-nri");
pub const POLICY: &str = "/run/scratch/policy.toml";
pub const START: &str = "rdma-hook-nri --config /run/scratch/policy.toml --socket nri.sock \
    --host-dir /run/scratch/host --pod-dir /run/scratch/pod";

fn varint(mut number: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    while number >= 0x80 {
        bytes.push(number as u8 | 0x80);
        number >>= 7;
    }
    bytes.push(number as u8);
    bytes
}

/// A protobuf field that holds a number.
pub fn number(tag: u64, value: u64) -> Vec<u8> {
    [varint(tag << 3), varint(value)].concat()
}

/// A protobuf field that holds text or a message.
pub fn field(tag: u64, content: impl AsRef<[u8]>) -> Vec<u8> {
    let content = content.as_ref();
    [
        &varint(tag << 3 | 2),
        &varint(content.len() as u64),
        content,
    ]
    .concat()
}

pub fn frame(connection: u32, kind: u8, body: &[u8]) -> Vec<u8> {
    let length = body.len() as u32;
    let numbers = [connection, length + 10, length, 7].map(u32::to_be_bytes);
    [numbers.as_flattened(), &[kind, 0], body].concat()
}

/// Waits for what the plugin does in its own time.
#[track_caller]
pub fn eventually<T>(mut attempt: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(result) = attempt() {
            return result;
        }
        assert!(start.elapsed() < Duration::from_secs(30), "gave up waiting");
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// The plugin, running on a replayed host.
pub struct Plugin {
    process: Child,
    listener: UnixListener,
}

impl Plugin {
    pub fn start(host: &Host, policy: &str, flags: &str) -> Self {
        host.write(POLICY, policy);
        Self::start_with(host, &format!("{START} {flags}"))
    }

    pub fn start_with(host: &Host, command: &str) -> Self {
        std::fs::create_dir_all(host.path("/run/scratch/pod")).unwrap();
        let _ = std::fs::remove_file(host.path("/run/scratch/nri.sock"));
        let listener = UnixListener::bind(host.path("/run/scratch/nri.sock")).unwrap();
        listener.set_nonblocking(true).unwrap();
        let mut shell = host.shell(&format!("exec {command}"));
        let process = shell.stderr(Stdio::piped()).spawn().unwrap();
        Self { process, listener }
    }

    /// Takes the plugin's next connection, as far as its registration.
    pub fn accept(&self) -> Connection {
        let (socket, _) = eventually(|| self.listener.accept().ok());
        socket
            .set_read_timeout(Some(Duration::from_secs(30)))
            .unwrap();
        let mut connection = Connection(socket);
        let plugin = [field(1, "rdma-hook"), field(2, "99")].concat();
        let service = field(1, "nri.pkg.api.v1alpha1.Runtime");
        let expected = [service, field(2, "RegisterPlugin"), field(3, plugin)].concat();
        assert_eq!(connection.receive(2, 1), expected);
        connection
    }

    pub fn connect(&self) -> Connection {
        let mut connection = self.accept();
        connection.send(&frame(2, 2, &field(1, "")));
        // Create, post-create, stop and remove.
        let events = 8 | 16 | 512 | 1024;
        assert_eq!(
            connection.call("Configure", &[]),
            field(2, number(2, events))
        );
        assert_eq!(connection.call("Synchronize", &[]), b"");
        connection
    }

    /// Reads its log up to a line with these words.
    pub fn logs(&mut self, words: &str) -> String {
        // Byte by byte, so that the lines after it are left for the next call.
        let log = BufReader::with_capacity(1, self.process.stderr.as_mut().unwrap());
        let mut lines = log.lines().map(Result::unwrap);
        lines.find(|line| line.contains(words)).unwrap()
    }

    pub fn terminate(mut self) -> Ran {
        kill(Pid::from_raw(self.process.id() as i32), Signal::SIGTERM).unwrap();
        let stderr = std::io::read_to_string(self.process.stderr.take().unwrap()).unwrap();
        Ran {
            code: self.process.wait().unwrap().code(),
            stdout: String::new(),
            stderr,
        }
    }
}

impl Drop for Plugin {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

pub struct Connection(UnixStream);

impl Connection {
    pub fn send(&mut self, bytes: &[u8]) {
        self.0.write_all(bytes).unwrap();
    }

    /// The body of ttrpc's response.
    pub fn call(&mut self, method: &str, payload: &[u8]) -> Vec<u8> {
        let service = field(1, "nri.pkg.api.v1alpha1.Plugin");
        self.send(&frame(
            1,
            1,
            &[service, field(2, method), field(3, payload)].concat(),
        ));
        self.receive(1, 2)
    }

    /// The answer for a container with these fields.
    pub fn create(&mut self, fields: &[Vec<u8>]) -> Vec<u8> {
        let pod = field(1, field(2, "pod"));
        self.call(
            "CreateContainer",
            &[pod, field(2, fields.concat())].concat(),
        )
    }

    pub fn is_closed(&mut self) -> bool {
        match self.0.read(&mut [0]) {
            Ok(count) => count == 0,
            Err(error) => error.kind() == std::io::ErrorKind::ConnectionReset,
        }
    }

    fn receive(&mut self, connection: u8, kind: u8) -> Vec<u8> {
        let mut header = [0; 18];
        self.0.read_exact(&mut header).unwrap();
        let stream = if kind == 2 { 7 } else { 1 };
        assert_eq!(
            [header[3], header[15], header[16]],
            [connection, stream, kind]
        );
        let mut body = vec![0; u32::from_be_bytes(header[8..12].try_into().unwrap()) as usize];
        self.0.read_exact(&mut body).unwrap();
        body
    }
}
