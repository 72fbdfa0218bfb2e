//! What finally becomes of one device, and why.

use std::fmt;

use crate::model::{Container, Device, Status};
use crate::phrase::quote;
use crate::policy::Policy;
use crate::select::Verdict;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outcome<'a> {
    Given {
        term: &'a str,
    },
    /// Another stage of the hook gave it.
    Inherited,
    /// Another vendor's: neither added nor hidden.
    LeftAlone,
    NotSelected,
    Excluded {
        term: &'a str,
    },
    NotAllowed {
        term: &'a str,
    },
    NotPassed {
        term: &'a str,
        named: bool,
    },
    Unavailable {
        term: &'a str,
        status: Status,
    },
}

impl<'a> Outcome<'a> {
    pub fn of(
        device: &Device,
        verdict: Verdict<'a>,
        policy: &Policy,
        container: &Container,
    ) -> Self {
        let may_have = || policy.grants(container) || container.passed.passes(&device.verbs);
        match verdict {
            Verdict::NotGoverned => Self::LeftAlone,
            Verdict::Chosen { term, .. } if may_have() && device.is_usable() => {
                Self::Given { term }
            }
            _ if container.inherits(&device.verbs) && device.is_usable() => Self::Inherited,
            Verdict::Chosen { term, .. } if may_have() => Self::Unavailable {
                term,
                status: device.status(),
            },
            Verdict::Chosen { term, named } => Self::NotPassed { term, named },
            Verdict::NotSelected => Self::NotSelected,
            Verdict::Excluded { term } => Self::Excluded { term },
            Verdict::NotAllowed { term } => Self::NotAllowed { term },
        }
    }

    pub fn is_given(&self) -> bool {
        matches!(self, Self::Given { .. } | Self::Inherited)
    }

    pub fn name(&self) -> &'static str {
        match self {
            Self::Given { .. } | Self::Inherited => "given",
            Self::LeftAlone => "left-alone",
            Self::NotSelected => "not-selected",
            Self::Excluded { .. } => "excluded",
            Self::NotAllowed { .. } => "not-allowed",
            Self::NotPassed { .. } => "not-passed",
            Self::Unavailable { .. } => "skipped",
        }
    }

    pub fn term(&self) -> Option<&'a str> {
        match *self {
            Self::Inherited | Self::LeftAlone | Self::NotSelected => None,
            Self::Given { term }
            | Self::Excluded { term }
            | Self::NotAllowed { term }
            | Self::NotPassed { term, .. }
            | Self::Unavailable { term, .. } => Some(term),
        }
    }

    /// The key of the policy that overruled the term.
    pub fn policy_key(&self) -> Option<&'static str> {
        match self {
            Self::NotAllowed { .. } => Some("allow"),
            Self::NotPassed { .. } => Some("grant"),
            Self::Unavailable { .. } => Some("on_unavailable"),
            _ => None,
        }
    }
}

impl fmt::Display for Outcome<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let term = quote(self.term().unwrap_or_default());
        match self {
            Self::Given { .. } => write!(f, "chosen by {term}"),
            Self::Inherited => write!(f, "given by another stage of the hook"),
            Self::LeftAlone => write!(f, "no Mellanox device, so it stays as the runtime gave it"),
            Self::NotSelected => write!(f, "no term matches it"),
            Self::Excluded { .. } => write!(f, "excluded by {term}"),
            Self::NotAllowed { .. } => write!(
                f,
                "matches {term}, but the policy's \"allow\" leaves it out"
            ),
            Self::NotPassed { .. } => {
                write!(
                    f,
                    "matches {term}, but the runtime does not pass it and \"grant\" is off"
                )
            }
            Self::Unavailable { status, .. } => write!(f, "matches {term}, but is {status}"),
        }
    }
}
