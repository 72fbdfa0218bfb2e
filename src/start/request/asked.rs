//! What a container asks for, or what the site asks for in its name.

use anyhow::Result;

use super::container::Container;
use super::gpus::GpuSigns;
use super::origin::Origin;
use crate::policy::{Policy, Requirements};
use crate::selection::{Scope, Selection};
use crate::variables::Variables;

#[derive(Clone, Debug)]
pub(crate) struct Request {
    pub selection: Selection,
    pub scope: Scope,
    pub origin: Origin,
    pub requirements: Requirements,
    pub variables: Variables,
    pub gpu_signs: GpuSigns,
}

impl Request {
    /// `None` if the hook is to leave the container as it is.
    pub(crate) fn of(
        variables: &Variables,
        policy: &Policy,
        container: &Container,
    ) -> Result<Option<Self>> {
        // A privileged pod is passed every node, and means only those that it was allocated.
        let narrowed = |mut selection: Selection| {
            if !container.may_be_granted(policy) && container.passed.allows_every_device() {
                selection.narrow_to_allocated();
            }
            selection
        };
        let (selection, scope, origin) = if let Some((selection, scope)) = variables.selection()? {
            (selection, scope, Origin::Variable(scope.variable()))
        } else if container.uses_cdi {
            // It has named its devices already. A spec cannot add the step for its variable.
            if variables.own_words()?.own.is_empty() {
                return Ok(None);
            }
            (Selection::default(), Scope::AllVendors, Origin::Cdi)
        } else if let Some(default) = &policy.default
            && container.is_covered_by_default(policy, variables)
        {
            (
                narrowed(default.clone()),
                Scope::AllVendors,
                Origin::SiteDefault,
            )
        } else if let Some(name) = variables.demand()? {
            (
                narrowed(Selection::all()),
                Scope::AllVendors,
                Origin::Variable(name),
            )
        } else if container.is_capped_by_allow(policy, variables) {
            (Selection::all(), Scope::AllVendors, Origin::SiteAllow)
        } else {
            return Ok(None);
        };
        Ok(Some(Self {
            requirements: origin.requirements(variables, policy)?,
            selection,
            scope,
            origin,
            variables: variables.clone(),
            gpu_signs: container.gpus.clone(),
        }))
    }
}
