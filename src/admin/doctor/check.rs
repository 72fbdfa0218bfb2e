//! The kinds of finding. Their names are a promise: see `docs/reference.md`.

use std::fmt;

use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Check {
    Acs,
    Broken,
    Config,
    DataDirect,
    Default,
    Denied,
    DoubtfulTerm,
    EngineConfig,
    EnrootConf,
    ExclusiveMode,
    Expect,
    Firmware,
    GpuMemory,
    Held,
    #[serde(rename = "ib_umad")]
    IbUmad,
    #[serde(rename = "ib_uverbs")]
    IbUverbs,
    InContainer,
    InstalledTwice,
    KernelAbi,
    LogFile,
    Memlock,
    MisplacedKey,
    MisplacedPrecreate,
    NoDevices,
    NoDriver,
    NoSubnetManager,
    NoVerbs,
    NodeMissing,
    NodeMode,
    NotInstalled,
    NothingAllowed,
    NothingWorks,
    NvswitchManagement,
    OutdatedCopy,
    PcieLink,
    Pkey,
    PolicyMode,
    PortDown,
    PortUnreadable,
    RailMtu,
    RailPartition,
    RailRate,
    #[serde(rename = "rdma_ucm")]
    RdmaUcm,
    RoceGid,
    RuntimeOrder,
    Selinux,
    StaleCdi,
    StockScript,
    SystemdPrestart,
    TopologyFile,
    TopologyNeeded,
    TopologyStale,
    UnmatchedTerm,
    VfGuid,
}

impl Check {
    /// A finding can differ from this, where its harm depends on the host.
    pub(crate) fn usual_severity(self) -> Severity {
        use Check::*;
        match self {
            Config | Default | Expect | IbUverbs | MisplacedPrecreate | NothingWorks
            | TopologyFile | VfGuid => Severity::Error,
            Denied | ExclusiveMode | Firmware | InContainer | KernelAbi | NoDevices | Pkey
            | UnmatchedTerm => Severity::Note,
            _ => Severity::Warning,
        }
    }
}

impl fmt::Display for Check {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Severity {
    /// A start is refused, no container has RDMA at all, or the node falls short of `[expect]`.
    Error,
    Warning,
    /// True of healthy hosts too, but worth knowing.
    Note,
}

impl Severity {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Error => "error",
            Self::Warning => "warning",
            Self::Note => "note",
        }
    }
}
