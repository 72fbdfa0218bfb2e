//! From a request and the policy to what becomes of each device.

use anyhow::{Context, Result};

use super::access::Access;
use super::allocation::Allocation;
use super::problem::{Problem, ProblemKind};
use super::row::{Outcome, Row};
use super::selected::Selected;
use super::shortfall::Shortfall;
use crate::host::{Device, Function, Host, Status};
use crate::phrase::{joined, quote};
use crate::policy::{OnUnavailable, Policy};
use crate::selection::{
    Author, Evaluator, Hit, Match, Members, Part, Term, Viewpoint, check_exists, doubts_about,
    selection_on_card,
};
use crate::start::request::{ContainersGpus, Request};

/// They share one line of a log.
const MOST_WARNINGS: usize = 8;

/// Whether the result depends on the order of the devices.
pub(crate) fn uses_indices(request: &Request, policy: &Policy) -> bool {
    [&request.selection, &policy.allow].iter().any(|selection| {
        let parts = policy.groups.parts_behind(selection);
        parts.iter().any(|part| matches!(part, Part::Indices(_)))
    })
}

/// An error here means that the request makes no sense on this host. A request that is understood
/// and refused gives a `Selected` that says so.
pub(crate) fn choose<'a>(
    host: &'a Host,
    request: &'a Request,
    policy: &Policy,
    access: &Access,
) -> Result<Selected<'a>> {
    let allowed = policy.allowed(host)?;
    let is_within_reach = |device: &Device| {
        is_candidate(device, &allowed) && request.scope.includes(device) && access.can_get(device)
    };
    let allocation = Allocation::of(host, &request.variables, access);
    let is_allocated = |device: &Device| allocation.has(device);
    let (gpus, gpu_warning) = if policy.groups.depends_on_gpus(&request.selection) {
        let gpus = ContainersGpus::find(host, &request.gpu_signs, &request.variables)?;
        (Some(gpus.functions), gpus.warning)
    } else {
        (None, None)
    };
    let viewpoint = Viewpoint::of_a_container(&is_within_reach, &is_allocated, gpus.as_deref());
    let mut evaluator = Evaluator::new(host, &policy.groups, viewpoint);

    let choices = evaluate(host, request, &mut evaluator, &allocation).context(request.origin)?;
    let near = evaluator.take_near_trail();
    let mut warnings = Vec::from_iter(gpu_warning);
    warnings.extend(near.warnings);
    let author = request.origin.author();
    warnings.extend(doubts_about(&mut evaluator, &request.selection, author)?);

    let filter = DeviceFilter {
        allowed: &allowed,
        allow_needs_sight: evaluator.needs_sight(&policy.allow),
        access,
    };
    let (rows, refusal) = filter.rows(choices, request);
    let mut dead_cards = near.dead_cards;
    // Finding these takes a look at every PCI function, so only a site that refuses for them pays for it.
    if policy.on_unavailable != OnUnavailable::Skip && access.may_add {
        dead_cards.extend(surely_selected_dead_cards(host, request, policy));
        dead_cards.sort_unstable_by(|a, b| a.path().cmp(b.path()));
        dead_cards.dedup_by(|a, b| a.path() == b.path());
    }
    let shortfall = Shortfall {
        host,
        rows: &rows,
        request: Some(request),
        origin: request.origin,
        requirements: &request.requirements,
        policy,
        access,
        lacks_gpus: gpus.as_ref().is_some_and(Vec::is_empty),
        dead_cards: &dead_cards,
    };
    let mut problems = Vec::from_iter(refusal);
    problems.extend(shortfall.problems());
    let no_device = shortfall.unmet_device(request.selection.is_none());
    problems.extend(as_one_doubt(&warnings, request));
    problems.extend(shifted_indices(host, request, policy));
    problems.extend(host.unread_nvswitch_management().map(|error| {
        ProblemKind::Warning.saying(format!(
            "{error}; until that is corrected, any NVSwitch management functions count as rails"
        ))
    }));
    Ok(Selected {
        rows,
        problems,
        no_device,
        near: near.targets,
    })
}

/// Where a scheduler hands out the devices, nothing tells whose a dead card would be.
fn surely_selected_dead_cards(host: &Host, request: &Request, policy: &Policy) -> Vec<Function> {
    if host
        .devices()
        .iter()
        .any(|device| device.status() == Status::Denied)
    {
        return Vec::new();
    }
    let is_selected = |card: &&Function| {
        let matches = |selection| selection_on_card(selection, card, &policy.groups) == Match::Yes;
        request.scope.includes_card(card) && matches(&request.selection) && matches(&policy.allow)
    };
    host.dead_cards()
        .into_iter()
        .filter(is_selected)
        .cloned()
        .collect()
}

fn as_one_doubt(warnings: &[String], request: &Request) -> Option<Problem> {
    if warnings.is_empty() {
        return None;
    }
    let shown = joined(warnings.iter().take(MOST_WARNINGS), "; ");
    Some(ProblemKind::Warning.saying(format!("{}: {shown}", request.origin)))
}

/// Whether `near=` is to consider a device. It reports one that is held or broken, unless `allow`
/// surely leaves that out. Another job's is no concern of this one.
pub(crate) fn is_candidate(device: &Device, allowed: &Members) -> bool {
    match allowed.has(device) {
        Match::Yes => device.status() != Status::Denied,
        Match::Unknown => !matches!(device.status(), Status::Denied | Status::Usable),
        Match::No => false,
    }
}

fn shifted_indices(host: &Host, request: &Request, policy: &Policy) -> Option<Problem> {
    if !uses_indices(request, policy) {
        return None;
    }
    let address = host.function_in_transit()?;
    Some(ProblemKind::Warning.saying(format!(
        "indices may have shifted, because {address} has no verbs node for now, as while it \
         changes namespace; select by name, address or property"
    )))
}

/// What the request alone says of one device.
struct Choice<'a> {
    device: &'a Device,
    selected: Match,
    /// The term that chose the device, or that excluded it again.
    term: Option<&'a Term>,
}

impl<'a> Choice<'a> {
    /// Reports show the first term that matches, unless a later one says more.
    fn include(&mut self, term: &'a Term, matched: Match) {
        let is_first_name = term.is_name() && !self.term.is_some_and(Term::is_name);
        let settles_a_doubt =
            self.selected == Match::Unknown && matched == Match::Yes && self.device.is_usable();
        if self.term.is_none() || is_first_name || settles_a_doubt {
            self.term = Some(term);
        }
        self.selected = self.selected.or(matched);
    }

    fn exclude(&mut self, term: &'a Term, matched: Match) {
        if self.selected != Match::No && matched == Match::Yes {
            self.term = Some(term);
        }
        self.selected = self.selected.and(matched.negated());
    }
}

/// One choice for each device, in index order.
fn evaluate<'a>(
    host: &'a Host,
    request: &'a Request,
    evaluator: &mut Evaluator<'a, '_>,
    allocation: &Allocation,
) -> Result<Vec<Choice<'a>>> {
    let mut choices = Vec::with_capacity(host.devices().len());
    for device in host.devices() {
        choices.push(Choice {
            device,
            selected: Match::No,
            term: None,
        });
    }
    let author = request.origin.author();
    // One policy serves a fleet, so a name in it may be missing on this host.
    if author == Author::Container {
        let picked = || allocation.picked(host, &request.variables);
        check_exists(evaluator, &request.selection, request.scope, &picked)?;
    }
    for term in &request.selection.include {
        for Hit { device, matched } in evaluator.hits(term, author)? {
            if let Some(choice) = choices.get_mut(device.index)
                && request.scope.includes(device)
            {
                choice.include(term, matched);
            }
        }
    }
    for term in &request.selection.exclude {
        for Hit { device, matched } in evaluator.hits(term, author)? {
            if let Some(choice) = choices.get_mut(device.index) {
                choice.exclude(term, matched);
            }
        }
    }
    Ok(choices)
}

/// What can keep a selected device from the container.
struct DeviceFilter<'a> {
    allowed: &'a Members,
    allow_needs_sight: bool,
    access: &'a Access<'a>,
}

impl DeviceFilter<'_> {
    /// With the refusal of the first device that is named and not allowed.
    fn rows<'a>(
        &self,
        choices: Vec<Choice<'a>>,
        request: &Request,
    ) -> (Vec<Row<'a>>, Option<Problem>) {
        let mut rows = Vec::with_capacity(choices.len());
        let mut refusal = None;
        for choice in choices {
            let mut row = Row {
                device: choice.device,
                outcome: self.outcome(&choice, request),
                term: choice.term,
            };
            if row.outcome == Outcome::NotAllowed && row.is_named() && refusal.is_none() {
                refusal = Some(ProblemKind::NotAllowed.saying(not_allowed(&row, request)));
            }
            let is_settled = matches!(
                row.outcome,
                Outcome::LeftAlone | Outcome::Given | Outcome::Skipped(_)
            );
            if !is_settled && self.access.is_promised(row.device) {
                row = match Outcome::given_or_skipped(row.device, Match::Yes) {
                    Outcome::Given => Row::new(row.device, Outcome::Kept),
                    unusable => Row::new(row.device, unusable),
                };
            }
            rows.push(row);
        }
        (rows, refusal)
    }

    fn outcome(&self, choice: &Choice, request: &Request) -> Outcome {
        let device = choice.device;
        if !request.scope.includes(device) {
            return Outcome::out_of_scope(device, self.allowed.has(device));
        }
        let Some(term) = choice.term else {
            return Outcome::NotSelected;
        };
        if choice.selected == Match::No {
            return Outcome::Excluded;
        }
        // A held device shows no GUID or interface, so `allow` cannot judge it by those. Skip it
        // rather than refuse, or a pod that takes a VF would break every job that names it.
        let cannot_be_judged = self.allow_needs_sight && term.is_name() && device.is_out_of_sight();
        let allowed = self.allowed.has(device);
        if allowed == Match::No && !cannot_be_judged {
            return Outcome::NotAllowed;
        }
        if !self.access.can_get(device) {
            return Outcome::NotPassed;
        }
        Outcome::given_or_skipped(device, choice.selected.and(allowed))
    }
}

fn not_allowed(row: &Row, request: &Request) -> String {
    format!(
        "{}: {} names {}, which the policy's \"allow\" leaves out; choose another device or ask \
         the administrator",
        request.origin,
        quote(row.term_text().unwrap_or_default()),
        row.device.label()
    )
}
