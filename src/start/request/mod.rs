//! What a container is, and what it asks for.

mod asked;
mod container;
mod enroot_conf;
mod gpu_list;
mod gpus;
mod memlock;
mod needs;
mod origin;
mod passed;
mod variables;

pub(crate) use asked::Request;
pub(crate) use container::{Container, Platform, StepCaller, User};
pub(crate) use enroot_conf::SiteRequest;
pub(crate) use gpus::{ContainersGpus, GpuNodes, GpuSigns};
pub(crate) use memlock::{Memlock, Rlimit};
pub(crate) use needs::{Needs, Words};
pub(crate) use origin::Origin;
pub(crate) use passed::{DeviceRule, Passed};
pub(crate) use variables::{GID_INDEX, GIVEN_DEVICES, MIN_DEVICES, REQUIRE, Variables};
