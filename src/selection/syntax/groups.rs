//! Selections that have a name, and are asked for as `@name`.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail, ensure};

use super::terms::{Part, Selection, Term};
use crate::input_limits;
use crate::phrase::{first_few, quote, suggestion};

/// By name in lower case.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Groups(BTreeMap<String, Selection>);

impl Groups {
    pub(crate) fn of(named: impl Iterator<Item = (String, Selection)>) -> Self {
        let in_lower_case = named.map(|(name, selection)| (name.to_ascii_lowercase(), selection));
        Self(in_lower_case.collect())
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&str, &Selection)> {
        self.0
            .iter()
            .map(|(name, selection)| (name.as_str(), selection))
    }

    pub(crate) fn get(&self, name: &str) -> Result<&Selection> {
        if let Some(selection) = self.0.get(name) {
            return Ok(selection);
        }
        let wanted = format!("@{name}");
        let known: Vec<_> = self.0.keys().map(|name| format!("@{name}")).collect();
        let remedy = if known.is_empty() {
            "the policy has no [groups]".to_owned()
        } else {
            format!("the policy has {}", first_few(&known, 16))
        };
        bail!(
            "unknown group {}{}; {remedy}",
            quote(&wanted),
            suggestion(&wanted, &known)
        )
    }

    /// `selection`, and every group that it leads to.
    pub(crate) fn selections_behind<'a>(&'a self, selection: &'a Selection) -> Vec<&'a Selection> {
        let mut selections = Vec::new();
        let mut pending = vec![selection];
        let mut seen = BTreeSet::new();
        while let Some(selection) = pending.pop() {
            selections.push(selection);
            for name in selection.groups() {
                if seen.insert(name) {
                    pending.extend(self.0.get(name));
                }
            }
        }
        selections
    }

    pub(crate) fn parts_behind<'a>(&'a self, selection: &'a Selection) -> Vec<&'a Part> {
        let selections = self.selections_behind(selection).into_iter();
        selections.flat_map(Selection::parts).collect()
    }

    /// The terms that add devices to `selection`, also through groups.
    pub(crate) fn included_terms_behind<'a>(&'a self, selection: &'a Selection) -> Vec<&'a Term> {
        let mut terms = Vec::new();
        let mut pending = vec![selection];
        let mut seen = BTreeSet::new();
        while let Some(selection) = pending.pop() {
            terms.extend(&selection.include);
            for part in selection.include.iter().flat_map(|term| &term.parts) {
                if let Part::Group(name) = part
                    && seen.insert(name)
                {
                    pending.extend(self.0.get(name));
                }
            }
        }
        terms
    }

    /// Whether `selection`, or a group that it leads to, has `near=gpus`.
    pub(crate) fn depends_on_gpus(&self, selection: &Selection) -> bool {
        self.parts_behind(selection).contains(&&Part::NearGpus)
    }

    pub(crate) fn nesting_check(&self) -> NestingCheck<'_> {
        NestingCheck {
            groups: self,
            path: Vec::new(),
            depths: BTreeMap::new(),
        }
    }
}

/// Finds groups that refer to themselves or to none, or that nest too deep to evaluate.
pub(crate) struct NestingCheck<'a> {
    groups: &'a Groups,
    /// The groups that lead to the one being checked.
    path: Vec<&'a str>,
    depths: BTreeMap<&'a str, usize>,
}

impl<'a> NestingCheck<'a> {
    pub(crate) fn check(&mut self, name: &str) -> Result<()> {
        match self.groups.0.get_key_value(name) {
            Some((name, _)) => self.depth(name).map(drop),
            None => Ok(()),
        }
    }

    /// How many groups deep `name` goes.
    fn depth(&mut self, name: &'a str) -> Result<usize> {
        if let Some(&depth) = self.depths.get(name) {
            return Ok(depth);
        }
        ensure!(
            !self.path.contains(&name),
            "the group refers to itself: @{} -> @{name}",
            self.path.join(" -> @")
        );
        self.path.push(name);
        within_depth_limit(self.path.len())?;
        let mut depth = 1;
        for inner in self.groups.get(name)?.groups() {
            depth = depth.max(1 + self.depth(inner)?);
        }
        self.path.pop();
        within_depth_limit(depth)?;
        self.depths.insert(name, depth);
        Ok(depth)
    }
}

fn within_depth_limit(depth: usize) -> Result<()> {
    ensure!(
        depth <= input_limits::GROUP_DEPTH,
        "groups nest deeper than the limit of {}",
        input_limits::GROUP_DEPTH
    );
    Ok(())
}
