//! The whole answer for one container.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};

use super::start::{Start, Task};
use super::vantage::Vantage;
use crate::host::{Device, Host, PciAddress};
use crate::policy::{Enforce, Requirement};
use crate::selection::Tie;
use crate::start::check::{Case, GpuDirect, Verdict};
use crate::start::decide::{
    Access, FoundNodes, Problem, ProblemKind, Row, choose, refusal_among, verify, warning_among,
};
use crate::start::request::{ContainersGpus, GID_INDEX, GIVEN_DEVICES, Origin, Platform, Rlimit};
use crate::start::view::{StoredPin, View};

/// `Decision::of` is the only way to one, so none exists that has not been judged.
#[derive(Debug)]
pub(crate) struct Decision<'a> {
    /// One for each device, in index order.
    pub rows: Vec<Row<'a>>,
    pub view: View<'a>,
    problems: Vec<Problem>,
    /// The best GID index, if `gid` is required and the RoCE devices given agree on it.
    pub gid_index: Option<u32>,
    /// Whether the container is to judge itself, in the last step of its start.
    pub has_step: bool,
    pub gpu_direct: Option<GpuDirect>,
    /// Why the container has no device, if that fails the word `device`.
    pub no_device: Option<String>,
    /// The limit to give the container.
    pub raised_memlock: Option<Rlimit>,
    /// For the index of a device that `near=` has chosen, what it is nearest to.
    pub near: BTreeMap<usize, BTreeMap<PciAddress, Tie>>,
}

impl<'a> Decision<'a> {
    /// Decides which devices the container gets, and judges whether they will work. An error means
    /// that the task makes no sense on this host. A refusal is a decision too.
    pub(crate) fn of(start: &'a Start, host: &'a Host, vantage: Vantage) -> Result<Self> {
        let (mut decision, no_device) =
            Self::unjudged(start, host, &vantage.found_nodes(host, start)?)?;
        // A refusal says more than "stale" does: a VF that went to a pod may have another number
        // too.
        if decision.refusal().is_some() {
            return Ok(decision);
        }
        if let (Task::Verify(earlier, pins), None) = (&start.task, &no_device) {
            StoredPin::check_all(pins, host, &start.container.passed)
                .context(staleness(earlier.origin))?;
        }

        let (given, needs) = (decision.given_devices(), start.task.needs());
        if !given.is_empty() {
            decision.raised_memlock = vantage.raised_memlock(start)?;
            decision.problems.extend(vantage.kept_memlock(start));
            decision.has_step = start.can_have_step();
        }
        if needs.words.includes(Requirement::Gpudirect) && !given.is_empty() {
            let gpus =
                ContainersGpus::find(host, &start.container.gpus, &needs.variables.about_gpus())?;
            decision.gpu_direct =
                GpuDirect::on_host(host, &gpus.functions, gpus.warning.is_none(), &given);
        }
        let case = Case {
            gpu_direct: decision.gpu_direct.as_ref(),
            given: &given,
            words: needs.words.for_count(given.len()),
            variables: &needs.variables,
            in_sight: vantage.in_sight(start, host, decision.has_step, decision.raised_memlock)?,
        };
        let mut verdict = Verdict::on(&case);
        decision.gid_index = verdict.gid_index;
        if let Some(cause) = &no_device {
            let fault = format!("the container would get no RDMA device: {cause}");
            verdict.failures.insert(Requirement::Device, fault);
        }
        // Under enroot the step reaches the site's log too, and knows more of what would fail.
        if decision.has_step
            && needs.words.enforce == Enforce::Never
            && start.container.platform == Platform::Enroot
        {
            verdict
                .failures
                .retain(|word, _| needs.words.own.contains(word));
        }
        decision
            .problems
            .extend(verdict.problems(&case, &needs.words));
        decision.no_device = no_device;
        Ok(decision)
    }

    /// With the cause, if the lack of any device fails the word `device`.
    fn unjudged(
        start: &'a Start,
        host: &'a Host,
        found: &FoundNodes,
    ) -> Result<(Self, Option<String>)> {
        let (container, policy) = (&start.container, &start.policy);
        let (mut selected, access) = match &start.task {
            Task::Choose(request) => {
                let access = Access::for_request(container, policy, found);
                (choose(host, request, policy, &access)?, access)
            }
            Task::Verify(earlier, _) => {
                let access = Access::for_finish(&container.passed, found);
                (verify(host, earlier, policy, &access)?, access)
            }
        };
        let view = View::of(host, &selected.rows, &access);
        let faulty_nodes = view.warning().map(|it| ProblemKind::FaultyNode.saying(it));
        selected.problems.extend(faulty_nodes);
        let decision = Self {
            rows: selected.rows,
            view,
            problems: selected.problems,
            gid_index: None,
            has_step: false,
            gpu_direct: None,
            raised_memlock: None,
            near: selected.near,
            no_device: None,
        };
        Ok((decision, selected.no_device))
    }

    pub(crate) fn given_devices(&self) -> Vec<&'a Device> {
        let given = self.rows.iter().filter(|row| row.outcome.is_given());
        given.map(|row| row.device).collect()
    }

    /// The names of the devices that the container is given.
    pub(crate) fn given(&self) -> Vec<String> {
        let names = self.given_devices().into_iter().filter_map(Device::name);
        names.map(str::to_owned).collect()
    }

    /// The variables that tell the container what it has.
    pub(crate) fn variables(&self) -> Vec<(&'static str, String)> {
        let mut variables = vec![(GIVEN_DEVICES, self.given().join(","))];
        variables.extend(self.gid_index.map(|index| (GID_INDEX, index.to_string())));
        variables
    }

    pub(crate) fn refusal(&self) -> Option<Problem> {
        refusal_among(&self.problems)
    }

    /// Turns a refusal into the error with which a hook stops the start.
    pub(crate) fn ensure_accepted(&self) -> Result<()> {
        match self.refusal() {
            None => Ok(()),
            Some(Problem {
                kind: ProblemKind::TooFew,
                message,
            }) => {
                bail!("{message}; see `rdma-hook plan` and `rdma-hook doctor`")
            }
            Some(refusal) => bail!("{}", refusal.message),
        }
    }

    pub(crate) fn warning(&self) -> Option<String> {
        warning_among(&self.problems)
    }
}

fn staleness(origin: Origin) -> &'static str {
    match origin {
        Origin::Cdi => {
            "the CDI spec is stale; regenerate it with `rdma-hook cdi --output \
             /var/run/cdi/rdma-hook.json`"
        }
        Origin::Variable(_) | Origin::SiteDefault => {
            "the host's RDMA devices have changed since the container's config was written; start \
             the container again"
        }
    }
}
