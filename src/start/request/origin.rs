//! Who has made a request.

use std::fmt;

use crate::check::Culprit;
use crate::selection::Author;

/// Where a request came from. Messages start with it, so that their reader knows what to change.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Origin {
    Variable(&'static str),
    SiteDefault,
    Cdi,
}

impl Origin {
    /// Who is to blame for a request that cannot be met.
    pub(crate) fn culprit(self) -> Culprit {
        match self {
            Self::SiteDefault => Culprit::Node,
            Self::Variable(_) | Self::Cdi => Culprit::Job,
        }
    }

    pub(crate) fn author(self) -> Author {
        match self {
            Self::SiteDefault => Author::Administrator,
            Self::Variable(_) | Self::Cdi => Author::Container,
        }
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Variable(name) => name,
            Self::SiteDefault => "the policy's \"default\"",
            Self::Cdi => "CDI",
        })
    }
}
