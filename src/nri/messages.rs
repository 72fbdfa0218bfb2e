//! The few fields of ttrpc's and NRI's messages that the plugin needs. All others are skipped.
//!
//! NRI describes a container with parts of its OCI config. Those serialize as that config's JSON,
//! so that the hook's own code can judge them.

use std::collections::BTreeMap;

use prost::Message;
use prost::bytes::Bytes;
use serde::Serialize;

pub const RUNTIME_SERVICE: &str = "nri.pkg.api.v1alpha1.Runtime";
/// NRI's numbers for events. In a plugin's mask, event N is bit N - 1.
pub const CREATE_CONTAINER: i32 = 4;
pub const POST_CREATE_CONTAINER: i32 = 5;
pub const STOP_CONTAINER: i32 = 10;
pub const REMOVE_CONTAINER: i32 = 11;
/// A container's `state` once it has ended.
pub const STOPPED: i32 = 4;

#[derive(Message)]
pub struct Request {
    #[prost(string, tag = 1)]
    pub service: String,
    #[prost(string, tag = 2)]
    pub method: String,
    #[prost(bytes = "bytes", tag = 3)]
    pub payload: Bytes,
}

#[derive(Message)]
pub struct Response {
    #[prost(message, tag = 1)]
    pub status: Option<Status>,
    #[prost(bytes = "vec", tag = 2)]
    pub payload: Vec<u8>,
}

#[derive(Message)]
pub struct Status {
    /// 0 is success.
    #[prost(int32, tag = 1)]
    pub code: i32,
    #[prost(string, tag = 2)]
    pub message: String,
}

#[derive(Message)]
pub struct RegisterPlugin {
    #[prost(string, tag = 1)]
    pub name: String,
    #[prost(string, tag = 2)]
    pub index: String,
}

#[derive(Message)]
pub struct Configured {
    #[prost(int32, tag = 2)]
    pub events: i32,
}

#[derive(Message)]
pub struct Synchronize {
    #[prost(bytes = "bytes", repeated, tag = 1)]
    pub pods: Vec<Bytes>,
    /// Each is decoded by itself, so that an odd one cannot keep the plugin from connecting.
    #[prost(bytes = "bytes", repeated, tag = 2)]
    pub containers: Vec<Bytes>,
    #[prost(bool, tag = 3)]
    pub more: bool,
}

#[derive(Message)]
pub struct Synchronized {
    #[prost(bool, tag = 2)]
    pub more: bool,
}

/// The argument of `CreateContainer`, and of each other call about one container.
#[derive(Message)]
pub struct AboutContainer {
    #[prost(message, required, tag = 1)]
    pub pod: Pod,
    #[prost(message, required, tag = 2)]
    pub container: Container,
}

/// An older runtime tells of most events through this one call.
#[derive(Message)]
pub struct StateChange {
    #[prost(int32, tag = 1)]
    pub event: i32,
    #[prost(message, required, tag = 2)]
    pub pod: Pod,
    #[prost(message, required, tag = 3)]
    pub container: Container,
}

#[derive(Message)]
pub struct ContainerAdjusted {
    #[prost(message, tag = 1)]
    pub adjustment: Option<Adjustment>,
}

#[derive(Message)]
pub struct Adjustment {
    #[prost(message, repeated, tag = 4)]
    pub env: Vec<EmptyVariable>,
    #[prost(message, required, tag = 5)]
    pub hooks: Hooks,
    #[prost(message, repeated, tag = 7)]
    pub rlimits: Vec<Rlimit>,
}

/// Without its second field, the value, it sets the variable to nothing.
#[derive(Message)]
pub struct EmptyVariable {
    #[prost(string, tag = 1)]
    pub name: String,
}

#[derive(Message)]
pub struct Pod {
    #[prost(string, tag = 1)]
    pub id: String,
    #[prost(btree_map = "string, bytes", tag = 5)]
    pub labels: BTreeMap<String, Vec<u8>>,
    #[prost(btree_map = "string, bytes", tag = 6)]
    pub annotations: BTreeMap<String, Vec<u8>>,
}

#[derive(Message, Serialize)]
pub struct Container {
    #[prost(string, tag = 1)]
    #[serde(skip)]
    pub id: String,
    #[prost(string, tag = 2)]
    #[serde(skip)]
    pub pod_id: String,
    #[prost(int32, tag = 4)]
    #[serde(skip)]
    pub state: i32,
    #[prost(btree_map = "string, string", tag = 5)]
    #[serde(skip)]
    pub labels: BTreeMap<String, String>,
    /// A variable that comes from a Secret need not be UTF-8.
    #[prost(bytes = "bytes", repeated, tag = 8)]
    #[serde(skip)]
    pub env: Vec<Bytes>,
    #[prost(message, repeated, tag = 9)]
    pub mounts: Vec<Mount>,
    #[prost(message, required, tag = 10)]
    pub hooks: Hooks,
    #[prost(message, required, tag = 11)]
    pub linux: Linux,
    #[prost(message, repeated, tag = 13)]
    #[serde(skip)]
    pub rlimits: Vec<Rlimit>,
}

#[derive(Message, Serialize)]
pub struct Mount {
    #[prost(string, tag = 1)]
    pub destination: String,
    #[prost(string, tag = 3)]
    pub source: String,
}

#[derive(Message, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Hooks {
    #[prost(message, repeated, tag = 2)]
    pub create_runtime: Vec<Hook>,
    #[prost(message, repeated, tag = 4)]
    pub start_container: Vec<Hook>,
}

#[derive(Clone, Message, Serialize)]
pub struct Hook {
    #[prost(string, tag = 1)]
    pub path: String,
    #[prost(string, repeated, tag = 2)]
    pub args: Vec<String>,
    #[prost(string, repeated, tag = 3)]
    pub env: Vec<String>,
}

#[derive(Message, Serialize)]
pub struct Linux {
    #[prost(message, repeated, tag = 2)]
    pub devices: Vec<Device>,
    #[prost(message, required, tag = 3)]
    pub resources: Resources,
}

#[derive(Message, Serialize)]
pub struct Device {
    #[prost(string, tag = 1)]
    pub path: String,
    #[prost(string, tag = 2)]
    pub r#type: String,
    #[prost(int64, tag = 3)]
    pub major: i64,
    #[prost(int64, tag = 4)]
    pub minor: i64,
}

#[derive(Message, Serialize)]
pub struct Resources {
    #[prost(message, repeated, tag = 7)]
    pub devices: Vec<DeviceRule>,
}

#[derive(Message, Serialize)]
pub struct DeviceRule {
    #[prost(bool, tag = 1)]
    pub allow: bool,
    #[prost(string, tag = 2)]
    pub r#type: String,
    #[prost(message, tag = 3)]
    pub major: Option<i64>,
    #[prost(message, tag = 4)]
    pub minor: Option<i64>,
    #[prost(string, tag = 5)]
    pub access: String,
}

#[derive(Message)]
pub struct Rlimit {
    #[prost(string, tag = 1)]
    pub r#type: String,
    #[prost(uint64, tag = 2)]
    pub hard: u64,
    #[prost(uint64, tag = 3)]
    pub soft: u64,
}
