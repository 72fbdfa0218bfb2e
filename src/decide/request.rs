//! What a container asks for, or what the site asks for in its name.

use std::fmt;

use anyhow::Result;

use super::gpus::GpuVariables;
use super::{Container, GpuSigns, Needs, Policy, REQUIRE, Variables};
use crate::selection::{Author, Scope, Selection};

#[derive(Clone, Debug)]
pub struct Request {
    pub selection: Selection,
    pub scope: Scope,
    pub origin: Origin,
    pub needs: Needs,
    /// What Kubernetes device plugins allocated: PCI addresses and names of auxiliary devices.
    pub allocated: Vec<String>,
    pub(super) gpu_signs: GpuSigns,
    pub(super) gpu_variables: GpuVariables,
}

impl Request {
    /// `None` if the hook is to leave the container as it is.
    pub fn of(
        variables: &Variables,
        policy: &Policy,
        container: &Container,
    ) -> Result<Option<Self>> {
        let (selection, scope, origin) = if let Some((selection, scope)) = variables.selection()? {
            (selection, scope, Origin::Variable(scope.variable()))
        } else if container.uses_cdi {
            // It has named its devices already, and CDI's `finish` checks what it requires.
            return Ok(None);
        } else if let Some(default) = policy.default_for(container) {
            (default.clone(), Scope::AllVendors, Origin::SiteDefault)
        } else if !variables.requirements()?.is_empty() {
            (
                Selection::all(),
                Scope::AllVendors,
                Origin::Variable(REQUIRE),
            )
        } else {
            return Ok(None);
        };
        Ok(Some(Self {
            needs: Needs::of(variables, policy, origin, selection.is_none())?,
            selection,
            scope,
            origin,
            allocated: variables.allocated(),
            gpu_signs: container.gpus.clone(),
            gpu_variables: variables.about_gpus(),
        }))
    }
}

/// Where a request came from. Messages start with it, so that their reader knows what to change.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Origin {
    Variable(&'static str),
    SiteDefault,
    Cdi,
}

impl Origin {
    pub(super) fn author(self) -> Author {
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
