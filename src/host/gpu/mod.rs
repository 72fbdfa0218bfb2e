//! GPUs, as they show without their makers' libraries.

pub(crate) mod amd;
mod model;
pub(crate) mod nvidia;

pub(crate) use model::{Gpu, Gpus, Maker, RenderNode};
pub(crate) use nvidia::{Information, NVIDIA_DIRECTORY};
