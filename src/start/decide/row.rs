//! What becomes of one device, and why.

use std::fmt;

use crate::host::{Device, Fault, Status};
use crate::phrase::quote;
use crate::selection::{Match, Term};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Row<'a> {
    pub device: &'a Device,
    pub outcome: Outcome,
    /// The term that chose or excluded the device.
    pub term: Option<&'a Term>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Outcome {
    Given,
    /// CDI or precreate has chosen it, and the request has not.
    Kept,
    /// Another vendor's device under `MELLANOX_VISIBLE_DEVICES`: neither added nor hidden.
    LeftAlone,
    NotSelected,
    Excluded,
    NotAllowed,
    NotPassed,
    /// Selected, but the scheduler has not allocated it to this job.
    Denied,
    /// Selected, but held or broken.
    Skipped(Status),
}

impl Outcome {
    /// For a device that is wanted, or that might be if its attributes could be read.
    pub(crate) fn given_or_skipped(device: &Device, wanted: Match) -> Self {
        match device.status() {
            Status::Usable if wanted == Match::Yes => Self::Given,
            Status::Usable => Self::Skipped(Status::Broken(Fault::Unreadable)),
            Status::Denied => Self::Denied,
            status => Self::Skipped(status),
        }
    }

    /// For another vendor's device under `MELLANOX_VISIBLE_DEVICES`. `allow` is a ceiling, and that
    /// variable must not be a way round it.
    pub(crate) fn out_of_scope(device: &Device, allowed: Match) -> Self {
        if device.is_vanishing() {
            Self::NotSelected
        } else if allowed != Match::Yes {
            Self::NotAllowed
        } else {
            Self::LeftAlone
        }
    }

    /// Whether the device counts among those that the container was given.
    pub(crate) fn is_given(self) -> bool {
        matches!(self, Self::Given | Self::Kept)
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Given | Self::Kept => "given",
            Self::LeftAlone => "left-alone",
            Self::NotSelected => "not-selected",
            Self::Excluded => "excluded",
            Self::NotAllowed => "not-allowed",
            Self::NotPassed => "not-passed",
            Self::Denied => "denied",
            Self::Skipped(_) => "skipped",
        }
    }

    /// The key of the policy that overruled the term.
    pub(crate) fn policy_key(self) -> Option<&'static str> {
        match self {
            Self::NotAllowed => Some("allow"),
            Self::NotPassed => Some("grant"),
            Self::Skipped(_) => Some("on_unavailable"),
            _ => None,
        }
    }
}

impl<'a> Row<'a> {
    /// A row that no term has had a say in.
    pub(crate) fn new(device: &'a Device, outcome: Outcome) -> Self {
        Self {
            device,
            outcome,
            term: None,
        }
    }

    /// Whether the request names this very device, and not just a set that holds it.
    pub(crate) fn is_named(&self) -> bool {
        self.term.is_some_and(Term::is_name)
    }

    pub(crate) fn term_text(&self) -> Option<&'a str> {
        self.term.map(|term| term.text.as_str())
    }
}

/// The reason, in words.
impl fmt::Display for Row<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let term = quote(self.term_text().unwrap_or_default());
        match self.outcome {
            Outcome::Given => write!(f, "chosen by {term}"),
            Outcome::Kept => write!(f, "chosen through CDI or precreate"),
            Outcome::LeftAlone => {
                write!(f, "no Mellanox device, so it stays as the runtime gave it")
            }
            Outcome::NotSelected => write!(f, "no term matches it"),
            Outcome::Excluded => write!(f, "excluded by {term}"),
            Outcome::NotAllowed if self.term.is_none() => {
                write!(f, "the policy's \"allow\" leaves it out")
            }
            Outcome::NotAllowed => write!(
                f,
                "matches {term}, but the policy's \"allow\" leaves it out"
            ),
            Outcome::NotPassed => write!(
                f,
                "matches {term}, but the runtime does not pass it and \"grant\" is off"
            ),
            Outcome::Denied => write!(f, "matches {term}, but is {}", Status::Denied),
            Outcome::Skipped(status) => write!(f, "matches {term}, but is {status}"),
        }
    }
}
