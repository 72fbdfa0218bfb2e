//! The messages, in the order in which they are sent. None that is received is trusted.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::input_limits;
use crate::phrase::{printable, shortened};

/// It changes with any message but the first two, by which releases tell each other apart.
pub(crate) const PROTOCOL: u32 = 1;
pub(crate) const RELEASE: &str = env!("CARGO_PKG_VERSION");

/// A peer's text. It is cut and escaped as it is read, so that it can go into any message.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(from = "String")]
pub(crate) struct Text(String);

/// The leader speaks first, so that a member sends nothing to a port that is another program's.
#[derive(Deserialize, Serialize)]
pub(crate) struct Greeting {
    pub rdma_hook_peers: u32,
    pub release: Text,
    pub job: u64,
    pub nonce: [u8; 16],
}

#[derive(Deserialize, Serialize)]
pub(crate) struct Hello {
    pub rdma_hook_peers: u32,
    pub release: Text,
    pub job: u64,
    pub nonce: [u8; 16],
    pub proof: [u8; 32],
    pub rank: usize,
    pub size: usize,
}

#[derive(Deserialize, Serialize)]
pub(crate) enum Admission {
    Welcome { proof: [u8; 32] },
    Refusal(Text),
}

/// What a member has found out by itself.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub(crate) struct Arrival {
    /// How much longer it will wait for the others.
    pub milliseconds_left: u64,
    pub node_name: Text,
    /// The same for all tasks that share a kernel and a host name.
    pub machine: Text,
    /// Their addresses.
    pub gpus: Vec<Text>,
    pub ports: Vec<PortFacts>,
    pub keeps_to_rails: bool,
    pub failures: Vec<OwnFailure>,
    pub warnings: Vec<Text>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
pub(crate) struct OwnFailure {
    pub word: Text,
    pub message: Text,
    pub is_the_nodes: bool,
}

/// A port that the job will use.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub(crate) struct PortFacts {
    /// Its device's name, with its number if the device has several.
    pub name: Text,
    pub link: Text,
    /// Its card's PCI address, with the port's number.
    pub place: Option<Text>,
    pub subnet: Option<Text>,
    /// Such as `RoCE v2 and IPv4`.
    pub gid_kind: Option<Text>,
    /// Its P_Key, without the bit for a full member.
    pub partition: Option<u16>,
    /// The LID of its subnet manager.
    pub manager: Option<u32>,
    pub megabits: Option<u32>,
    pub mtu: Option<u32>,
    /// Such as `NCCL_IB_TC=106`, if the job does not send with the class and the service level 0.
    pub class: Option<Text>,
    pub sends_datagrams: bool,
    pub why_untried: Option<Text>,
}

/// A round of trials is `Open`, `Connect`, `Send` and `Verify`. A member answers each with a list that
/// has a result or an error for each of its ends.
#[derive(Debug, Deserialize, Serialize)]
pub(crate) enum Order {
    /// It only shows that the leader lives.
    Wait,
    Open(Vec<EndOrder>),
    /// With the other end of each, unless that has failed.
    Connect(Vec<Option<Endpoint>>),
    /// With whether each is still of use.
    Send(Vec<bool>),
    Verify(Vec<bool>),
    /// A member answers with `null`.
    RollCall,
    Finish(Finish),
}

#[derive(Debug, Deserialize, Serialize)]
pub(crate) struct Finish {
    pub is_ok: bool,
    /// Whether this rank's node is.
    pub is_to_blame: bool,
    pub reason: Text,
}

#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub(crate) struct EndOrder {
    /// Its place among the member's ports.
    pub port: usize,
    pub sends: bool,
    /// With the class and the service level 0, whatever the job's are.
    pub is_plain: bool,
    pub is_timed: bool,
}

/// What one probe tells of an end, for the probe at the other.
pub(crate) type Endpoint = [u64; 8];

/// Whether the small message and the large one went, and the rate of a timed write in Mb/s.
#[derive(Clone, Copy, Deserialize, Serialize)]
pub(crate) struct Sent(pub bool, pub bool, pub u32);

/// Whether each of the two has come, byte for byte.
#[derive(Clone, Copy, Deserialize, Serialize)]
pub(crate) struct Received(pub bool, pub bool);

impl From<String> for Text {
    fn from(text: String) -> Self {
        Self(printable(&shortened(&text, input_limits::PEERS_TEXT)))
    }
}

impl From<&str> for Text {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl Text {
    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Text {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}
