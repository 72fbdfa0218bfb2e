//! What a container asks for, or what the site asks for in its name.

use anyhow::Result;

use super::container::Container;
use super::gpus::{GpuSigns, GpuVariables};
use super::needs::Needs;
use super::origin::Origin;
use super::variables::{REQUIRE, Variables};
use crate::policy::Policy;
use crate::selection::{Scope, Selection};

#[derive(Clone, Debug)]
pub(crate) struct Request {
    pub selection: Selection,
    pub scope: Scope,
    pub origin: Origin,
    pub needs: Needs,
    /// What Kubernetes device plugins allocated: PCI addresses and names of auxiliary devices.
    pub allocated: Vec<String>,
    pub gpu_signs: GpuSigns,
    pub gpu_variables: GpuVariables,
}

impl Request {
    /// For a container that asks for nothing, and whose config calls the last step all the same.
    pub(crate) fn for_what_is_passed(container: &Container) -> Self {
        Self {
            selection: match container.passed.has_verbs_node() {
                true => Selection::all(),
                false => Selection::default(),
            },
            scope: Scope::AllVendors,
            origin: Origin::SiteDefault,
            needs: Needs::default(),
            allocated: Vec::new(),
            gpu_signs: container.gpus.clone(),
            gpu_variables: GpuVariables::default(),
        }
    }

    /// `None` if the hook is to leave the container as it is.
    pub(crate) fn of(
        variables: &Variables,
        policy: &Policy,
        container: &Container,
    ) -> Result<Option<Self>> {
        let (selection, scope, origin) = if let Some((selection, scope)) = variables.selection()? {
            (selection, scope, Origin::Variable(scope.variable()))
        } else if container.uses_cdi {
            // It has named its devices already, and CDI's `finish` checks what it requires.
            return Ok(None);
        } else if let Some(default) = &policy.default
            && container.is_covered_by_default(policy, variables)
        {
            let mut default = default.clone();
            // A privileged pod is passed every node, so only the device plugin's list tells its own.
            if !container.may_be_granted(policy) && container.passed.allows_every_device() {
                default.narrow_to_allocated();
            }
            (default, Scope::AllVendors, Origin::SiteDefault)
        } else if !variables.requirements()?.required.is_empty() {
            (
                Selection::all(),
                Scope::AllVendors,
                Origin::Variable(REQUIRE),
            )
        } else {
            return Ok(None);
        };
        Ok(Some(Self {
            needs: Needs::of(variables, policy)?,
            selection,
            scope,
            origin,
            allocated: variables.allocated(),
            gpu_signs: container.gpus.clone(),
            gpu_variables: variables.about_gpus(),
        }))
    }
}
