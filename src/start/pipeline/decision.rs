//! The whole answer for one container.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};

use super::container_so_far::ContainerSoFar;
use super::start::{Start, Task};
use crate::check::{Culprit, Failure, Findings, GpuDirect, common_gid_index};
use crate::host::{Device, Host, PciAddress};
use crate::phrase::joined;
use crate::policy::Requirement;
use crate::process::Rlimit;
use crate::selection::Tie;
use crate::start::decide::{Access, FoundNodes, Problem, ProblemKind, Row, choose, verify};
use crate::start::request::{ContainersGpus, Origin};
use crate::start::view::{StoredPin, View};
use crate::variables::{GID_INDEX, GIVEN_DEVICES};

#[derive(Debug)]
pub(crate) struct Decision<'a> {
    /// One for each device, in index order.
    pub rows: Vec<Row<'a>>,
    pub view: View<'a>,
    /// Those of the given devices that must work. It is empty for a privileged pod of which nothing
    /// tells its own.
    pub own_devices: Vec<&'a Device>,
    problems: Vec<Problem>,
    /// Each word that the hook itself has found to fail, whether or not that stops the start.
    pub failures: BTreeMap<Requirement, Failure>,
    /// What the hook itself has judged. It is empty where the step or `finish` will judge.
    pub findings: Findings,
    /// The best GID index, if `gid` is required and the RoCE devices given agree on it.
    pub gid_index: Option<u32>,
    /// Whether the container gets the last step, in which it judges itself.
    pub has_step: bool,
    pub gpu_direct: Option<GpuDirect>,
    /// Why the container has no device, if that fails the word `device`.
    pub no_device: Option<Failure>,
    /// The container has asked for nothing, and the policy allows all that it has.
    pub leaves_it_alone: bool,
    /// The limit to give the container.
    pub raised_memlock: Option<Rlimit>,
    /// For the index of a device that `near=` has chosen, what it is nearest to.
    pub near: BTreeMap<usize, BTreeMap<PciAddress, Tie>>,
}

impl<'a> Decision<'a> {
    /// All but the findings.
    pub(super) fn unjudged(
        start: &'a Start,
        host: &'a Host,
        so_far: ContainerSoFar,
    ) -> Result<Self> {
        let mut decision = Self::of_devices(start, host, &so_far.found_nodes(host, start)?)
            .map_err(start.task.origin().culprit().for_error())?;
        // A refusal says more than "stale" does: a VF that went to a pod may have another number
        // too.
        if decision.refusal().is_some() {
            return Ok(decision);
        }
        for (origin, pins) in start
            .stored_pins
            .iter()
            .filter(|_| decision.no_device.is_none())
        {
            StoredPin::check_all(pins, host, &start.container.passed)
                .context(staleness(*origin))
                .map_err(Culprit::Node.for_error())?;
        }

        let (given, requirements) = (decision.given_devices(), start.task.requirements());
        if !given.is_empty() {
            decision.raised_memlock = so_far.raised_memlock(start)?;
            decision.has_step = requirements.has_words() && start.can_have_step();
            let warnings = [
                so_far.kept_memlock(start),
                so_far.missing_omni_path_node(&given),
            ];
            decision.warn(warnings.into_iter().flatten());
        }
        if requirements.includes(Requirement::Gid) && so_far.has_network() {
            decision.gid_index = common_gid_index(&given);
        }
        if requirements.includes(Requirement::Gpudirect) && !given.is_empty() {
            let gpus = ContainersGpus::find(host, &start.container.gpus, start.task.variables())?;
            decision.gpu_direct =
                GpuDirect::on_host(host, &gpus.functions, gpus.warning.is_none(), &given);
        }
        Ok(decision)
    }

    fn of_devices(start: &'a Start, host: &'a Host, found: &FoundNodes) -> Result<Self> {
        let (container, policy) = (&start.container, &start.policy);
        let (selected, access) = match &start.task {
            Task::Choose(request) => {
                let access = Access::for_request(container, policy, found);
                (choose(host, request, policy, &access)?, access)
            }
            Task::Verify(earlier) => {
                let access = Access::for_finish(&container.passed, found);
                (verify(host, earlier, policy, &access)?, access)
            }
        };
        let is_lost = |row: &Row| !row.outcome.is_given() && access.has_already(row.device);
        let mut decision = Self {
            leaves_it_alone: container.is_only_capped && !selected.rows.iter().any(is_lost),
            view: View::of(host, &selected.rows, &access),
            own_devices: Vec::new(),
            rows: selected.rows,
            problems: selected.problems,
            failures: BTreeMap::new(),
            findings: Findings::default(),
            gid_index: None,
            has_step: false,
            gpu_direct: None,
            raised_memlock: None,
            near: selected.near,
            no_device: selected.no_device,
        };
        decision.own_devices = start.own_among(decision.given_devices(), host);
        decision.warn(decision.view.warning());
        Ok(decision)
    }

    fn warn(&mut self, warnings: impl IntoIterator<Item = String>) {
        self.problems.extend(
            warnings
                .into_iter()
                .map(|it| ProblemKind::Warning.saying(it)),
        );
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

    pub(crate) fn refusal(&self) -> Option<&String> {
        self.refusing_problem()
            .map(|it| &it.message)
            .or(self.findings.refusal.as_ref())
    }

    /// The refusal about which devices the container gets, as against whether they work.
    pub(crate) fn refusing_problem(&self) -> Option<&Problem> {
        self.problems
            .iter()
            .find(|it| it.kind != ProblemKind::Warning)
    }

    /// Turns a refusal into the error with which a hook stops the start.
    pub(crate) fn ensure_accepted(&self, origin: Origin) -> Result<()> {
        for Problem { kind, message } in &self.problems {
            match kind {
                ProblemKind::NotAllowed => bail!(origin.culprit().because(message)),
                ProblemKind::Unavailable => bail!(Culprit::Node.because(message)),
                ProblemKind::TooFew(culprit) => {
                    bail!(culprit.because(format!(
                        "{message}; see `rdma-hook plan` and `rdma-hook doctor`"
                    )))
                }
                ProblemKind::Warning => {}
            }
        }
        match &self.findings.refusal {
            Some(refusal) => bail!("{refusal}"),
            None => Ok(()),
        }
    }

    /// All the warnings as one line, so that a hook leaves at most one in a log.
    pub(crate) fn warning(&self) -> Option<String> {
        let about_devices = self
            .problems
            .iter()
            .filter(|it| it.kind == ProblemKind::Warning);
        let line = joined(
            about_devices
                .map(|it| &it.message)
                .chain(&self.findings.warning),
            "; ",
        );
        (!line.is_empty()).then_some(line)
    }
}

fn staleness(origin: Origin) -> &'static str {
    match origin {
        Origin::Cdi => {
            "the CDI spec is stale; regenerate it with `rdma-hook cdi --output \
             /var/run/cdi/rdma-hook.json`"
        }
        Origin::Variable(_) | Origin::SiteDefault | Origin::SiteAllow => {
            "the host's RDMA devices have changed since the container's config was written; start \
             the container again"
        }
    }
}
