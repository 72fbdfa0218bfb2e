//! Who has made a request.

use std::fmt;

use anyhow::Result;

use crate::check::Culprit;
use crate::policy::{Policy, Requirements};
use crate::selection::Author;
use crate::variables::Variables;

/// Where a request came from. Messages start with it, so that their reader knows what to change.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Origin {
    Variable(&'static str),
    SiteDefault,
    /// Nobody has asked. The container keeps those of its devices that the policy allows.
    SiteAllow,
    Cdi,
}

impl Origin {
    /// Who is to blame for a request that cannot be met.
    pub(crate) fn culprit(self) -> Culprit {
        match self {
            Self::SiteDefault | Self::SiteAllow => Culprit::Node,
            Self::Variable(_) | Self::Cdi => Culprit::Job,
        }
    }

    /// The policy's `require` is only for containers that have asked for devices, or get its default.
    pub(crate) fn requirements(
        self,
        variables: &Variables,
        policy: &Policy,
    ) -> Result<Requirements> {
        match self {
            Self::SiteAllow => Ok(Requirements::default()),
            _ => variables.requirements_under(policy),
        }
    }

    pub(crate) fn author(self) -> Author {
        match self {
            Self::SiteDefault | Self::SiteAllow => Author::Administrator,
            Self::Variable(_) | Self::Cdi => Author::Container,
        }
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Variable(name) => name,
            Self::SiteDefault => "the policy's \"default\"",
            Self::SiteAllow => "the policy's \"allow\"",
            Self::Cdi => "CDI",
        })
    }
}
