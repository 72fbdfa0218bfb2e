//! Asking whichever MPI a job has, and telling what it will use.

use std::path::Path;

use super::find::Mpi;
use super::{intel, open_mpi};
use crate::check::facts::Facts;
use crate::check::image::SYSTEM_PREFIXES;
use crate::check::libraries::asker::{Asker, NOT_FOUND};
use crate::check::libraries::copies::LibraryCopy;
use crate::check::libraries::libfabric;
use crate::check::libraries::usage::{Outcome, Usage};
use crate::policy::Requirement;

pub(crate) enum Asked {
    Open(Box<open_mpi::Asked>),
    Intel(Box<libfabric::Asked>),
    /// With the reason.
    Nothing(String),
}

pub(crate) fn ask(mpi: &Mpi, asker: &Asker) -> Asked {
    match mpi {
        Mpi::Open(program) => open_mpi::ask(program, asker)
            .map_or_else(Asked::Nothing, |it| Asked::Open(Box::new(it))),
        Mpi::Intel { libfabric, .. } => Asked::Intel(Box::new(libfabric::ask(libfabric, asker))),
        Mpi::Other(_) => Asked::Nothing("only Open MPI and Intel MPI can be asked".to_owned()),
        Mpi::NotFound => Asked::Nothing(NOT_FOUND.to_owned()),
    }
}

pub(crate) fn tell(mpi: &Mpi, asked: &Asked, facts: &Facts) -> Usage {
    let (name, path) = match mpi {
        Mpi::Open(program) => ("Open MPI", Some(program)),
        Mpi::Intel { program, .. } => ("Intel MPI", Some(program)),
        Mpi::Other(file) => ("MPI", Some(file)),
        Mpi::NotFound => ("MPI", None),
    };
    let (version, outcome) = match asked {
        Asked::Open(asked) => (asked.version(), asked.outcome(facts)),
        Asked::Intel(libfabric) => (None, intel::outcome(libfabric, facts)),
        Asked::Nothing(why) => (None, Outcome::Unknown(why.clone())),
    };
    let copy = LibraryCopy {
        path: path.cloned(),
        ..LibraryCopy::default()
    };
    let prefix = path.and_then(|it| it.ancestors().nth(2));
    Usage {
        version,
        is_private: prefix.is_some_and(|it| !SYSTEM_PREFIXES.map(Path::new).contains(&it)),
        ..Usage::new(Requirement::Mpi, name, &copy, false, outcome)
    }
}
