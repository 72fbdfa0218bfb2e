//! What a container is to see, worked out before anything is touched.
//!
//! ```text
//! request + policy ─> decide ─┐
//! stored pins ──────> verify ─┴─> Decision ─> View ─┬─> Layout: mounts and links
//!                                                   └─> Edits: for an OCI config or a CDI spec
//! ```

mod access;
mod allocation;
mod choose;
mod container;
mod decision;
mod edits;
mod gpu_list;
mod gpus;
mod layout;
mod memlock;
mod offer;
mod policy;
mod problem;
#[cfg(test)]
mod properties;
mod provider;
mod readiness;
mod record;
mod request;
mod requirement;
mod row;
mod shortfall;
mod stored_pin;
mod variables;
mod verify;
mod view;

pub use access::{Access, FoundNodes};
pub use choose::{decide, scan_for};
pub use container::{Container, DeviceRule, Memlock, Passed, Runtime};
pub use decision::Decision;
pub use edits::{Edits, FinishCall, NewNode};
pub use gpus::{GpuNodes, GpuSigns};
pub use layout::{ClassCover, ClassLink, Layout};
pub use memlock::{Limit, UNLIMITED};
pub use offer::{Offer, Offers};
pub use policy::{Expectation, Grant, Management, OnUnavailable, Policy, RealRuntime};
pub use problem::{Problem, ProblemKind};
pub use readiness::{ENOUGH_MEMLOCK, InSight, OMNI_PATH_NODE};
pub use request::{Origin, Request};
pub use requirement::{Needs, Requirement};
pub use row::{Outcome, Row};
pub use stored_pin::StoredPin;
pub use variables::{GID_INDEX, GIVEN_DEVICES, MIN_DEVICES, REQUIRE, Variables};
pub use verify::{Finish, verify};
pub use view::{Pin, View};
