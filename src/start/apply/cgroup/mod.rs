//! The half of a grant that lets a container open its nodes. A bind mount alone gives EPERM.

mod grant;
mod locate;
mod program;
mod v1;
mod v2;

pub(crate) use grant::{DeviceCgroup, PreparedGrant};
pub(crate) use locate::OwnScope;
