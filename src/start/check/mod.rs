//! Whether the devices that a container is given will work in it.

mod active;
mod gid;
mod image_files;
mod in_sight;
mod library;
mod memlock;
mod omni_path;
mod verdict;
mod wording;

pub(crate) use in_sight::InSight;
pub(crate) use memlock::ENOUGH_MEMLOCK;
pub(crate) use omni_path::OMNI_PATH_NODE;
pub(crate) use verdict::Verdict;
