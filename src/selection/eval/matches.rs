//! Whether a device matches, where the answer can be out of reach.

use crate::host::{Device, Fact};

/// `Unknown` never gives a device, and is reported. Were it `No`, a held device would drop out of
/// `state=active` in silence, and an unreadable one would slip past an exclusion.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Match {
    No,
    Unknown,
    Yes,
}

impl Match {
    pub(crate) fn and(self, other: Self) -> Self {
        self.min(other)
    }

    pub(crate) fn or(self, other: Self) -> Self {
        self.max(other)
    }

    pub(crate) fn negated(self) -> Self {
        match self {
            Self::No => Self::Yes,
            Self::Unknown => Self::Unknown,
            Self::Yes => Self::No,
        }
    }
}

impl From<bool> for Match {
    fn from(holds: bool) -> Self {
        if holds { Self::Yes } else { Self::No }
    }
}

impl From<Fact<bool>> for Match {
    fn from(fact: Fact<bool>) -> Self {
        match fact {
            Fact::Known(holds) => holds.into(),
            Fact::Absent => Self::No,
            Fact::OutOfSight | Fact::Unreadable => Self::Unknown,
        }
    }
}

/// A device that a term matches, or may match.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Hit<'host> {
    pub device: &'host Device,
    pub matched: Match,
}

impl<'host> Hit<'host> {
    pub(crate) fn sure(device: &'host Device) -> Self {
        Self {
            device,
            matched: Match::Yes,
        }
    }

    /// Sorts by index. Of a device that turns up twice, the surer hit stays.
    pub(crate) fn put_in_order(hits: &mut Vec<Self>) {
        hits.sort_by_key(|hit| (hit.device.index, hit.matched.negated()));
        hits.dedup_by_key(|hit| hit.device.index);
    }
}

/// How each of a host's devices matches a whole selection.
#[derive(Clone, Debug)]
pub(crate) struct Members(Vec<Match>);

impl Members {
    pub(crate) fn none_of(devices: &[Device]) -> Self {
        Self(vec![Match::No; devices.len()])
    }

    pub(crate) fn has(&self, device: &Device) -> Match {
        self.0.get(device.index).copied().unwrap_or(Match::No)
    }

    pub(crate) fn include(&mut self, hit: Hit) {
        if let Some(member) = self.0.get_mut(hit.device.index) {
            *member = member.or(hit.matched);
        }
    }

    pub(crate) fn exclude(&mut self, hit: Hit) {
        if let Some(member) = self.0.get_mut(hit.device.index) {
            *member = member.and(hit.matched.negated());
        }
    }
}
