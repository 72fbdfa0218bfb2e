//! What a container is to see, and the two ways to make that true: mounts, or edits to its config.

mod edits;
mod layout;
mod pins;
mod stored_pin;

pub(crate) use edits::{Edits, FinishCall, NewNode};
pub(crate) use layout::{ClassCover, Layout};
pub(crate) use pins::{Pin, View};
pub(crate) use stored_pin::StoredPin;
