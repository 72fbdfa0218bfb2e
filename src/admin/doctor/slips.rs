//! Whether a selection of the policy is probably mistyped. A node is not sick for lacking what such a
//! selection names.

use anyhow::Result;

use crate::host::{Device, Host};
use crate::policy::Policy;
use crate::selection::{Author, Evaluator, Match, Part, Selection, Term, Viewpoint, doubts_about};

const USUAL_STARTS: [&str; 9] = [
    "mlx", "ib", "roce", "rdma", "efa", "bnxt", "irdma", "hfi", "ionic",
];

/// In `selection` itself, or in a group behind it.
pub(super) fn has_slip(selection: &Selection, host: &Host, policy: &Policy) -> Result<bool> {
    let viewpoint = Viewpoint::with_all_allocated();
    let mut evaluator = Evaluator::new(host, &policy.groups, viewpoint);
    for selection in policy.groups.selections_behind(selection) {
        let mut selection = selection.clone();
        selection
            .exclude
            .retain(|term| !may_name_lost_card(term, host.devices()));
        if !doubts_about(&mut evaluator, &selection, Author::Administrator)?.is_empty() {
            return Ok(true);
        }
    }
    let members = evaluator.members(selection)?;
    let devices = host.devices();
    let is_empty = devices.iter().all(|it| members.has(it) == Match::No);
    let mut parts = policy.groups.parts_behind(selection).into_iter();
    Ok(is_empty && !devices.is_empty() && parts.any(|it| is_unlike_any_name(it, devices)))
}

/// Beside `mlx5_10`, a `mlx5_1` that is gone would look like an attempt at a prefix.
fn may_name_lost_card(term: &Term, devices: &[Device]) -> bool {
    fn stem(name: &str) -> Option<&str> {
        Some(name.trim_end_matches(|it: char| it.is_ascii_digit())).filter(|it| *it != name)
    }
    let [Part::Name(name)] = &term.parts[..] else {
        return false;
    };
    let mut names = devices.iter().filter_map(Device::name);
    stem(name).is_some() && names.any(|it| stem(it) == stem(name))
}

/// The names of lost cards start like those of the others, or as drivers and udev make them. `mxl5_*` does not.
fn is_unlike_any_name(part: &Part, devices: &[Device]) -> bool {
    let text = match part {
        Part::Name(name) => name,
        Part::Glob(pattern) => pattern.as_str(),
        _ => return false,
    };
    let letters = text.split(|it: char| !it.is_ascii_alphabetic()).next();
    let starts_so = |name: &str| name.to_lowercase().starts_with(letters.unwrap_or_default());
    let is_usual = USUAL_STARTS.iter().any(|it| text.starts_with(it));
    !is_usual
        && !devices.iter().any(|device| {
            let interfaces = device.interfaces().or_empty().iter().map(String::as_str);
            let own = device.name().into_iter().chain([device.verbs_name()]);
            own.chain(interfaces).any(starts_so)
        })
}
