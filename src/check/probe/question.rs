//! What the probe can be asked. `src/probe` has a file for each topic.

use std::path::PathBuf;
use std::time::Duration;

use crate::host::Device;
use crate::input_limits;

pub(crate) struct Question {
    pub(super) topic: &'static str,
    /// A path, or a name for the loader to find.
    pub(super) library: String,
    pub(super) arguments: Vec<String>,
    /// Where the loader looks first, as it does for a program with an RPATH.
    pub(super) directories: Vec<PathBuf>,
    pub(super) time: Duration,
}

/// What libibverbs is to do with a device.
pub(crate) struct Trial {
    pub name: String,
    pub depth: Depth,
}

/// Each includes those before it.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Depth {
    Open,
    Register,
    Write {
        port: u32,
        gid_index: u32,
        pkey_index: u16,
    },
}

impl Trial {
    /// A replay's nodes are stand-ins, which no library can open.
    pub(crate) fn opening(devices: &[&Device]) -> Vec<Self> {
        let real = devices
            .iter()
            .filter(|device| device.source().is_the_kernels());
        let open = |name: &str| Self {
            name: name.to_owned(),
            depth: Depth::Open,
        };
        real.filter_map(|device| device.name()).map(open).collect()
    }
}

impl Question {
    pub(crate) fn verbs(library: &str, trials: &[Trial]) -> Self {
        let mut question = Self::about("verbs", library);
        for Trial { name, depth } in trials {
            let words = match depth {
                Depth::Open => "open".to_owned(),
                Depth::Register => "register".to_owned(),
                Depth::Write {
                    port,
                    gid_index,
                    pkey_index,
                } => format!("write {port} {gid_index} {pkey_index}"),
            };
            question.arguments.push(name.clone());
            question
                .arguments
                .extend(words.split(' ').map(str::to_owned));
            question.time += input_limits::TRAFFIC_TIME;
        }
        question
    }

    /// `library` may also be one that needs UCX, which then answers.
    pub(crate) fn ucx(library: &str) -> Self {
        Self::about("ucx", library)
    }

    /// `library` may also be one that needs libfabric.
    pub(crate) fn libfabric(library: &str) -> Self {
        Self::about("libfabric", library)
    }

    /// It also tries whether the provider for verbs gives an endpoint.
    pub(crate) fn libfabric_with_endpoint(library: &str) -> Self {
        Self {
            arguments: vec!["verbs;ofi_rxm".to_owned()],
            ..Self::libfabric(library)
        }
    }

    pub(crate) fn nccl(library: &str) -> Self {
        Self::about("nccl", library)
    }

    /// `tables` are the symbols to look for, the best first.
    pub(crate) fn nccl_plugin(library: &str, tables: Vec<String>) -> Self {
        Self {
            arguments: tables,
            ..Self::about("nccl-plugin", library)
        }
    }

    /// The start of a conversation about these devices.
    pub(crate) fn peers(library: &str, devices: Vec<String>) -> Self {
        Self {
            arguments: devices,
            ..Self::about("peers", library)
        }
    }

    /// The answer lists the host's addresses. musl takes this library's name for its own.
    pub(crate) fn addresses_of(host: &str) -> Self {
        Self {
            arguments: vec![host.to_owned()],
            ..Self::about("resolve", "libc.so.6")
        }
    }

    pub(crate) fn looking_first_in(self, directories: &[PathBuf]) -> Self {
        Self {
            directories: directories.to_vec(),
            ..self
        }
    }

    fn about(topic: &'static str, library: &str) -> Self {
        Self {
            topic,
            library: library.to_owned(),
            arguments: Vec::new(),
            directories: Vec::new(),
            time: input_limits::LIBRARY_TIME,
        }
    }
}
