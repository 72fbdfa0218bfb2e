//! Taking what the hook and its step find at a container's start, for the log and the metrics.

use std::fs::{self, Permissions};
use std::net::Shutdown;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::net::UnixDatagram;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread;

use anyhow::Result;

use super::state::Shared;
use crate::check::Findings;
use crate::input_limits;
use crate::start::oci::PLUGINS_SOCKET;

/// A socket on the host that only root can write to, and a thread that reads it until this is dropped.
pub(crate) struct Listener {
    socket: UnixDatagram,
    path: PathBuf,
    inode: u64,
}

pub(crate) enum SocketOwner {
    ThisPlugin,
    AnotherPlugin,
    Nobody,
}

impl Listener {
    /// Takes the place of another plugin's socket in one step, so that an upgrade loses nothing.
    pub(crate) fn start(directory: &Path, shared: &Arc<Shared>) -> Result<Self> {
        let bind = |path: &Path| UnixDatagram::bind(path);
        let new = tempfile::Builder::new()
            .prefix(".")
            .make_in(directory, bind)?;
        fs::set_permissions(new.path(), Permissions::from_mode(0o600))?;
        let inode = new.path().metadata()?.ino();
        let path = directory.join(PLUGINS_SOCKET);
        let socket = new.persist(&path)?;
        let (for_thread, shared) = (socket.try_clone()?, Arc::clone(shared));
        thread::Builder::new().spawn(move || listen(&for_thread, &shared))?;
        Ok(Self {
            socket,
            path,
            inode,
        })
    }

    pub(crate) fn owner_of_path(&self) -> SocketOwner {
        match self.path.metadata() {
            Ok(file) if file.ino() == self.inode => SocketOwner::ThisPlugin,
            Ok(_) => SocketOwner::AnotherPlugin,
            Err(_) => SocketOwner::Nobody,
        }
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        let _ = self.socket.shutdown(Shutdown::Read);
    }
}

fn listen(socket: &UnixDatagram, shared: &Shared) {
    // The relay escapes what it passes on, and adds the pod's names.
    let mut buffer = vec![0; 4 * input_limits::FINDINGS];
    while let Ok(length @ 1..) = socket.recv(&mut buffer) {
        let message = buffer.get(..length).unwrap_or_default();
        let Ok(findings) = serde_json::from_slice::<Findings>(message) else {
            continue;
        };
        for kind in findings.words {
            *shared.lock().findings.entry(kind).or_default() += 1;
        }
        if let Some(warning) = findings.warning {
            log::warn!("{warning}");
        }
        if let Some(refusal) = findings.refusal {
            log::error!("{refusal}");
        }
    }
}
