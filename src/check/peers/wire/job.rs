//! How the tasks of one job know each other: by a port, a number and perhaps a secret.

use std::fs::File;
use std::io::Read;

use anyhow::{Context, Result};
use hmac::{Hmac, KeyInit, Mac};
use sha2::{Digest, Sha256};

use crate::process;

const SECRET: &str = "RDMA_PEERS_SECRET";
/// Above the ports of most services, and below those of MPI's and PyTorch's own meetings.
const FIRST_PORT: u16 = 19_000;
const PORT_COUNT: u64 = 9000;
/// No port is free everywhere, so the leader takes the first of a few that is.
const PORTS_TRIED: u64 = 4;

pub(crate) type Nonce = [u8; 16];

#[derive(Clone, Copy)]
pub(crate) enum Side {
    Leader,
    Member,
}

/// What a proof is good for.
pub(crate) struct Call {
    /// The leader's, and the member's.
    pub nonces: [Nonce; 2],
    pub rank: usize,
    pub port: u16,
}

pub(crate) struct Job {
    pub id: u64,
    pub ports: Vec<u16>,
    secret: Option<String>,
    random: File,
}

impl Job {
    pub(crate) fn called(name: &str, port: Option<u16>) -> Result<Self> {
        let digest: [u8; 32] = Sha256::digest(name).into();
        let id = digest
            .iter()
            .take(8)
            .fold(0, |id, byte| id << 8 | u64::from(*byte));
        let usual = (0..PORTS_TRIED)
            .map(|n| FIRST_PORT + ((id % PORT_COUNT + n * 2003) % PORT_COUNT) as u16);
        // A secret that comes from a file often ends in a newline on some nodes only.
        let secret = process::variable(SECRET).map(|it| it.to_string_lossy().trim().to_owned());
        Ok(Self {
            id,
            ports: port.map_or_else(|| usual.collect(), |port| vec![port]),
            secret: secret.filter(|it| !it.is_empty()),
            random: File::open("/dev/urandom").context("cannot open /dev/urandom")?,
        })
    }

    pub(crate) fn has_secret(&self) -> bool {
        self.secret.is_some()
    }

    pub(crate) fn nonce(&self) -> Result<Nonce> {
        let mut nonce = Nonce::default();
        (&self.random).read_exact(&mut nonce)?;
        Ok(nonce)
    }

    /// Shows that `side` has the secret. It names the leader's port, so that a poser who has taken an
    /// earlier port on that node cannot pass it on.
    pub(crate) fn proof(&self, side: Side, call: &Call) -> Result<[u8; 32]> {
        Ok(self.mac(side, call)?.finalize().into_bytes().into())
    }

    pub(crate) fn accepts(&self, side: Side, call: &Call, proof: &[u8; 32]) -> bool {
        self.mac(side, call)
            .is_ok_and(|mac| mac.verify_slice(proof).is_ok())
    }

    fn mac(&self, side: Side, &Call { nonces, rank, port }: &Call) -> Result<Hmac<Sha256>> {
        let key = self.secret.as_deref().unwrap_or_default();
        let mac = Hmac::new_from_slice(key.as_bytes())
            .ok()
            .context("the secret is no key")?;
        let numbers = [side as u64, self.id, rank as u64, port.into()].map(u64::to_be_bytes);
        Ok(mac
            .chain_update(nonces.as_flattened())
            .chain_update(numbers.as_flattened()))
    }
}
