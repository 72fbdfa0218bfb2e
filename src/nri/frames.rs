//! NRI's two framings. The outer one shares a socket between two connections: a `u32` for the
//! connection and a `u32` length. Inside each connection is ttrpc's: a `u32` length, a `u32` for
//! the stream, a byte for the type and one for flags. Numbers are big-endian.

use std::io::{BufRead, Read, Write};

use anyhow::{Context, Result, bail, ensure};

use crate::input_limits;

const TTRPC_HEADER: usize = 10;

/// Each connection carries the calls to one side's service, and their answers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Service {
    Plugin = 1,
    Runtime = 2,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Request = 1,
    Response = 2,
}

/// One whole message of ttrpc.
#[derive(Debug, PartialEq)]
pub struct Packet {
    pub service: Service,
    /// A response has the number of its request.
    pub stream: u32,
    pub kind: Kind,
    pub body: Vec<u8>,
}

impl Packet {
    pub fn write_to(&self, mut socket: impl Write) -> Result<()> {
        let length = u32::try_from(self.body.len())?;
        let frame_length = u32::try_from(self.body.len() + TTRPC_HEADER)?;
        let mut frame = Vec::new();
        for number in [self.service as u32, frame_length, length, self.stream] {
            frame.extend(number.to_be_bytes());
        }
        frame.extend([self.kind as u8, 0]);
        frame.extend(&self.body);
        Ok(socket.write_all(&frame)?)
    }
}

/// A frame may hold a part of a message or several, and the connections' frames may alternate.
pub struct Reader<R> {
    socket: R,
    /// The connection of the current frame, and how many of its bytes are still to come.
    frame: (Service, usize),
    /// What has come of each connection's next message, with its header.
    for_plugin: Vec<u8>,
    for_runtime: Vec<u8>,
}

impl<R: BufRead> Reader<R> {
    pub fn new(socket: R) -> Self {
        Self {
            socket,
            frame: (Service::Plugin, 0),
            for_plugin: Vec::new(),
            for_runtime: Vec::new(),
        }
    }

    /// `None` if the other side has closed the socket between two frames.
    pub fn next_packet(&mut self) -> Result<Option<Packet>> {
        loop {
            let (service, left) = self.frame;
            if left == 0 {
                if self.socket.fill_buf()?.is_empty() {
                    return Ok(None);
                }
                self.frame = self.read_frame_header()?;
                continue;
            }
            let pending = match service {
                Service::Plugin => &mut self.for_plugin,
                Service::Runtime => &mut self.for_runtime,
            };
            let missing = whole_length(pending)? - pending.len();
            let wanted = missing.min(left);
            pending.reserve_exact(missing);
            let read = (&mut self.socket)
                .take(wanted as u64)
                .read_to_end(pending)?;
            ensure!(read == wanted, "the socket was closed inside a frame");
            self.frame = (service, left - read);
            if pending.len() == whole_length(pending)? {
                return packet_from(service, std::mem::take(pending)).map(Some);
            }
        }
    }

    fn read_frame_header(&mut self) -> Result<(Service, usize)> {
        let service = match self.read_number()? {
            1 => Service::Plugin,
            2 => Service::Runtime,
            other => bail!("a frame is for the unknown connection {other}"),
        };
        let length = self.read_number()? as usize;
        ensure_within_limit(length.saturating_sub(TTRPC_HEADER))?;
        Ok((service, length))
    }

    fn read_number(&mut self) -> Result<u32> {
        let mut bytes = [0; 4];
        let read = self.socket.read_exact(&mut bytes);
        read.context("cannot read a frame's header")?;
        Ok(u32::from_be_bytes(bytes))
    }
}

/// The length of a message with its header, as far as its first bytes tell.
fn whole_length(start: &[u8]) -> Result<usize> {
    let Some(length) = start.first_chunk() else {
        return Ok(TTRPC_HEADER);
    };
    let length = u32::from_be_bytes(*length) as usize;
    ensure_within_limit(length)?;
    Ok(TTRPC_HEADER + length)
}

fn ensure_within_limit(length: usize) -> Result<()> {
    ensure!(
        length <= input_limits::NRI_MESSAGE,
        "a message has {length} bytes, more than the limit of {}",
        input_limits::NRI_MESSAGE
    );
    Ok(())
}

fn packet_from(service: Service, mut message: Vec<u8>) -> Result<Packet> {
    let header: [u8; TTRPC_HEADER] = *message.first_chunk().context("a message has no header")?;
    let [_, _, _, _, stream @ .., kind, _flags] = header;
    let kind = match kind {
        1 => Kind::Request,
        2 => Kind::Response,
        other => bail!("a message has the unknown type {other}"),
    };
    message.drain(..TTRPC_HEADER);
    Ok(Packet {
        service,
        stream: u32::from_be_bytes(stream),
        kind,
        body: message,
    })
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn messages_come_whole_however_the_frames_cut_them(
            bodies in vec(vec(any::<u8>(), 0..40), 1..6),
            cuts in vec(1..60_usize, 2),
        ) {
            let mut frames = [Vec::new(), Vec::new()];
            let mut sent = Vec::new();
            for (side, service) in [Service::Plugin, Service::Runtime].into_iter().enumerate() {
                let mut connection = Vec::new();
                for (stream, body) in (1..).zip(bodies.clone()) {
                    let packet = Packet { service, stream, kind: Kind::Request, body };
                    let mut frame = Vec::new();
                    packet.write_to(&mut frame).unwrap();
                    connection.extend(&frame[8..]);
                    sent.push(packet);
                }
                for piece in connection.chunks(cuts[side]) {
                    let header = [service as u32, piece.len() as u32].map(u32::to_be_bytes);
                    frames[side].push([header.as_flattened(), piece].concat());
                }
            }
            let mut socket: Vec<u8> = Vec::new();
            for turn in 0..frames[0].len().max(frames[1].len()) {
                socket.extend(frames.iter().filter_map(|side| side.get(turn)).flatten());
            }

            let mut reader = Reader::new(socket.as_slice());
            let mut read = Vec::from_iter(std::iter::from_fn(|| reader.next_packet().unwrap()));
            read.sort_by_key(|packet| packet.service as u32);
            prop_assert_eq!(read, sent);
        }
    }
}
