//! NCCL and RCCL. They cannot be asked without a GPU, so this is a model of their choices.
//! `tests/guest/cases/nccl` holds it to the real NCCL.

mod bootstrap;
mod gid;
mod inquiry;
mod name_list;
mod network;
mod plugin;
mod release;
mod settings;
mod tell;
mod verbs;

pub(crate) use gid::GidRule;
pub(super) use inquiry::{Inquiry, KIND};
pub(crate) use name_list::NameList;
pub(super) use plugin::has_plugin_file;
pub(crate) use settings::NcclSettings;
pub(super) use tell::tell;
