//! Whether a selection of the policy is probably mistyped. A node is not sick for lacking what such a
//! selection names.

use anyhow::Result;

use crate::host::{Device, Host};
use crate::policy::Policy;
use crate::selection::{Author, Evaluator, Match, Part, Selection, Viewpoint, doubts_about};

/// In `selection` itself, or in a group behind it.
pub(super) fn has_slip(selection: &Selection, host: &Host, policy: &Policy) -> Result<bool> {
    let viewpoint = Viewpoint {
        is_allocated: &|_| true,
        ..Viewpoint::of_the_site()
    };
    let mut evaluator = Evaluator::new(host, &policy.groups, viewpoint);
    for selection in policy.groups.selections_behind(selection) {
        if !doubts_about(&mut evaluator, selection, Author::Administrator)?.is_empty() {
            return Ok(true);
        }
    }
    let members = evaluator.members(selection)?;
    let devices = host.devices();
    let is_empty = devices.iter().all(|it| members.has(it) == Match::No);
    let mut parts = policy.groups.parts_behind(selection).into_iter();
    Ok(is_empty && !devices.is_empty() && parts.any(|it| is_unlike_any_name(it, devices)))
}

/// The names of lost cards start like those of the others, and `mxl5_*` does not.
fn is_unlike_any_name(part: &Part, devices: &[Device]) -> bool {
    let text = match part {
        Part::Name(name) => name,
        Part::Glob(pattern) => pattern.as_str(),
        _ => return false,
    };
    let letters = text.split(|it: char| !it.is_ascii_alphabetic()).next();
    let starts_so = |name: &str| name.to_lowercase().starts_with(letters.unwrap_or_default());
    !devices.iter().any(|device| {
        let interfaces = device.interfaces().or_empty().iter().map(String::as_str);
        let own = device.name().into_iter().chain([device.verbs_name()]);
        own.chain(interfaces).any(starts_so)
    })
}
