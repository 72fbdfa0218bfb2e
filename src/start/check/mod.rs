//! Whether the devices that a container is given will work in it.

mod active;
mod enforcement;
mod gid;
pub(crate) mod gpudirect;
mod here;
mod image_files;
mod in_sight;
mod library;
mod memlock;
mod nodes;
mod omni_path;
mod probe;
mod settings;
mod traffic;
mod verdict;
mod wording;

pub(crate) use gid::best_port;
pub(crate) use gpudirect::GpuDirect;
pub(crate) use here::{devices_here, gpus_here, why_no_device_here};
pub(crate) use in_sight::{InSight, NetworkSight, Opener, Stage};
pub(crate) use memlock::ENOUGH_MEMLOCK;
pub(crate) use omni_path::OMNI_PATH_NODE;
pub(crate) use verdict::{Case, Verdict};
