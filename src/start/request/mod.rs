//! What a container is, and what it asks for.

mod asked;
mod container;
mod enroot_conf;
mod gpu_list;
mod gpus;
mod memlock;
mod origin;
mod passed;

pub(crate) use asked::Request;
pub(crate) use container::{Container, EnrootRc, Platform, StepCaller};
pub(crate) use enroot_conf::SiteRequest;
pub(crate) use gpus::{ContainersGpus, GpuNodes, GpuSigns};
pub(crate) use memlock::{memlock_of_tasks, raised_memlock};
pub(crate) use origin::Origin;
pub(crate) use passed::{DeviceRule, Passed};
