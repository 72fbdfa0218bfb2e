//! What a device's speed depends on, beyond its ports. A start reads none of this unless it asks for
//! `gpudirect`.

/// Each is `None` where the device has no such thing, or does not show it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Details {
    pub firmware: Option<String>,
    pub board: Option<String>,
    /// The version of the interface between its driver and libibverbs's provider.
    pub abi: Option<u32>,
    /// Of its interface, if it is a RoCE device with exactly one.
    pub mtu: Option<u32>,
    /// Whether that interface is set up, whatever its link does.
    pub is_set_up: Option<bool>,
    /// The P_Key at index 0 of its first port, if that is InfiniBand. NCCL uses this one.
    pub pkey: Option<u16>,
    /// If that makes it a limited member, the first P_Key that makes it a full one.
    pub full_pkey: Option<u16>,
    /// What Amazon's EFA driver says that it can reach, such as `NVIDIA`.
    pub p2p: Option<String>,
}

/// The bit of a P_Key that makes a port a full member. Two limited members cannot talk.
pub(crate) const FULL_MEMBER: u16 = 0x8000;
/// `IFF_UP`, among an interface's flags.
pub(super) const SET_UP: u32 = 1;
/// What RoCE's headers take of an interface's MTU.
const ROCE_HEADERS: u32 = 96;

impl Details {
    /// The MTU that verbs get: the largest power of two, from 256 to 4096, that fits the interface's.
    pub(crate) fn verbs_mtu(&self) -> Option<u32> {
        let room = self.mtu?.checked_sub(ROCE_HEADERS)?;
        [4096, 2048, 1024, 512, 256]
            .into_iter()
            .find(|step| *step <= room)
    }

    /// The one in which it is a full member, if there is one.
    pub(crate) fn partition(&self) -> Option<u16> {
        let pkey = self.full_pkey.or(self.pkey)?;
        Some(pkey & !FULL_MEMBER).filter(|it| *it != 0)
    }
}
