//! What the leader and the members say to each other: one line of JSON for each message.

mod job;
mod line;
mod messages;

pub(super) use job::{Call, Job, Nonce, Side};
pub(super) use line::Line;
pub(super) use messages::{
    Admission, Arrival, EndOrder, Endpoint, Finish, Greeting, Hello, Order, OwnFailure, PROTOCOL,
    PortFacts, RELEASE, Received, Sent, Text,
};
