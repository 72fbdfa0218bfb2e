//! `plan`: what the hook would do, found by the hook's own code. `docs/reference.md` documents the
//! JSON; its fields are a promise.

use std::path::Path;

use anyhow::{Result, bail};
use serde::Serialize;

use super::imagined::{host_in, imagined_container, imagined_variables};
use super::install::enroot;
use super::snapshot;
use super::table::{Colour, Table};
use super::topology::gaps;
use crate::cli::admin::PlanArgs;
use crate::host::{Host, NODE_DIR, PciAddress, Status};
use crate::logging::Log;
use crate::output;
use crate::phrase::{counted, first_few, printable};
use crate::policy::{Enforce, LoadedPolicy, POLICY_FILE, Policy, Requirement};
use crate::selection::{Part, Scope, Tie};
use crate::start::decide::{Outcome, Row};
use crate::start::oci;
use crate::start::oci::Config;
use crate::start::pipeline::{ContainerSoFar, Decision, Start, Task, asking};
use crate::start::request::{Origin, Platform};
use crate::start::view::Layout;

pub(crate) fn run(args: &PlanArgs, policy_path: Option<&Path>) -> Result<()> {
    let host = host_in(args.report.snapshot.as_deref())?;
    let platform = if args.enroot {
        Platform::Enroot
    } else {
        Platform::Oci
    };
    let container = imagined_container(&host, platform, &args.asking);
    let mut variables = imagined_variables(&args.selection, &args.asking);
    // This machine's enroot says nothing about the host that a snapshot came from.
    if args.enroot
        && args.report.snapshot.is_none()
        && !variables.has_selection()
        && (!args.asking.mellanox || args.selection.is_empty())
        && let Some(request) = enroot::site_request()
    {
        log::warn!("{request}, so that is the request");
        variables.set(
            Scope::Mellanox.variable().as_bytes(),
            request.value.as_bytes(),
        );
    }
    let loaded = LoadedPolicy::of(policy_path);
    let spares_plain_images = matches!(loaded.policy.enforce, Enforce::Verbs | Enforce::MultiNode);
    let default = loaded.policy.default.as_ref();
    let follows_scheduler =
        default.is_some_and(|it| it.parts().any(|part| *part == Part::Allocated));
    let plan = match asking::start_of(container, &variables, loaded, &Log::default())? {
        Some(start) => Plan::of(&host, &start)?,
        None => Plan::default(),
    };

    for warning in &plan.warnings {
        log::warn!("{warning}");
    }
    tell_of_guesses(&host, &plan)?;
    if spares_plain_images && plan.refusal.is_some() {
        log::info!("this is for an image with libibverbs; the policy's \"require\" stops no other");
    }
    if follows_scheduler && plan.default.is_some() && plan.given.is_empty() && !args.enroot {
        log::info!(
            "this is for an OCI container to which nothing is allocated; for enroot and Slurm, add --enroot"
        );
    }
    if args.report.json {
        output::print(output::json(&plan)?)?;
    } else {
        output::print(plan.text(Colour::is_wanted()))?;
        if args.mounts {
            output::print(plan.effects())?;
        }
    }
    if let Some(refusal) = plan.refusal {
        bail!(refusal);
    }
    Ok(())
}

/// What `plan --json` would print for a rootless container with this OCI config. The command has no
/// flag for the nodes that a config passes, and the test suite holds the hook to this too.
pub fn plan_for_oci_config(
    config: &[u8],
    snapshot: &str,
    policy: &str,
) -> Result<Option<serde_json::Value>> {
    let loaded = LoadedPolicy {
        policy: Policy::parse(policy, Path::new(POLICY_FILE))?,
        fault: None,
    };
    let container = Config::parse(config)?.container(false);
    let variables = oci::variables(config)?;
    let Some(start) = asking::start_of(container, &variables, loaded, &Log::default())? else {
        return Ok(None);
    };
    let plan = Plan::of(&snapshot::parse(snapshot)?.host, &start)?;
    Ok(Some(serde_json::to_value(plan)?))
}

/// The hook cannot afford to find out that a machine needs a topology file, but `plan` can.
fn tell_of_guesses(host: &Host, plan: &Plan) -> Result<()> {
    let targets: Vec<_> = plan.devices.iter().flat_map(|line| &line.near).collect();
    if targets.is_empty() {
        return Ok(());
    }
    for gap in gaps::all(host, host.pairs()?) {
        if gap
            .gpus
            .iter()
            .any(|gpu| targets.contains(&&gpu.to_string()))
        {
            log::info!("{}; {}", gap.message(), gap.remedy);
        }
    }
    Ok(())
}

#[derive(Default, Serialize)]
struct Plan {
    /// False for a value that means "do nothing".
    requested: bool,
    #[serde(skip)]
    is_only_capped: bool,
    given: Vec<String>,
    devices: Vec<DeviceLine>,
    mounts: Vec<Mount>,
    files: Vec<String>,
    links: Vec<Link>,
    cgroup_rules: Vec<String>,
    warnings: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    refusal: Option<String>,
    /// The policy's `default`, if that stands in for the request.
    #[serde(skip_serializing_if = "Option::is_none")]
    default: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    gid_index: Option<u32>,
    /// The requirements that only a real container can be checked for.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    not_checked: Vec<String>,
}

#[derive(Serialize)]
struct DeviceLine {
    index: usize,
    name: String,
    address: String,
    status: &'static str,
    outcome: &'static str,
    term: Option<String>,
    policy_key: Option<&'static str>,
    reason: String,
    /// The addresses of the GPUs, or other targets of `near=`, that have brought it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    near: Vec<String>,
    #[serde(skip)]
    colour: Colour,
}

#[derive(Serialize)]
struct Mount {
    r#type: &'static str,
    destination: String,
    options: &'static str,
}

#[derive(Serialize)]
struct Link {
    path: String,
    target: String,
}

impl Plan {
    fn of(host: &Host, start: &Start) -> Result<Self> {
        let decision = Decision::of(start, host, ContainerSoFar::Imagined)?;
        let default = match &start.task {
            Task::Choose(request) if request.origin == Origin::SiteDefault => {
                Some(request.selection.to_string())
            }
            _ => None,
        };
        let mut plan = Self {
            requested: true,
            is_only_capped: start.task.origin() == Origin::SiteAllow,
            default,
            devices: decision
                .rows
                .iter()
                .map(|row| DeviceLine::of(row, host, &decision))
                .collect(),
            ..Self::default()
        };
        for requirement in [
            Requirement::Library,
            Requirement::Memlock,
            Requirement::Traffic,
        ]
        .into_iter()
        .chain(Requirement::LIBRARIES)
        {
            if start.task.requirements().includes(requirement) {
                plan.not_checked.push(requirement.to_string());
            }
        }
        if decision
            .gpu_direct
            .as_ref()
            .is_some_and(|it| it.depends_on_library())
        {
            plan.not_checked.push(Requirement::Gpudirect.to_string());
        }
        match decision.refusal() {
            // A hook that refuses gives nothing and changes nothing.
            Some(refusal) => plan.refusal = Some(refusal.clone()),
            None => plan.add_effects(host, &decision),
        }
        Ok(plan)
    }

    fn add_effects(&mut self, host: &Host, decision: &Decision) {
        self.given = decision.given();
        self.gid_index = decision.gid_index;
        self.warnings.extend(decision.warning());
        for number in decision.view.numbers_to_grant() {
            self.cgroup_rules.push(format!("c {number} rw"));
        }

        let layout = Layout::of(host, &decision.view);
        self.mounts.push(Mount::cover(NODE_DIR.to_owned()));
        for pin in layout.binds {
            self.mounts
                .push(Mount::bind(format!("{NODE_DIR}/{}", pin.name)));
        }
        for link in layout.udev_links {
            self.links.push(Link {
                path: format!("{NODE_DIR}/{}", link.path()),
                target: link.target(),
            });
        }
        for cover in layout.classes {
            let directory = cover.class.path();
            if cover.abi_version.is_some() {
                self.files.push(format!("{directory}/abi_version"));
            }
            for link in cover.links {
                self.links.push(Link {
                    path: format!("{directory}/{}", link.name),
                    target: link.target,
                });
            }
            self.mounts.push(Mount::cover(directory));
        }
    }

    fn text(&self, in_colour: bool) -> String {
        if !self.requested {
            return "This value asks for nothing: the container keeps what its runtime gives it, within the policy's \"allow\".\n"
                .to_owned();
        }
        let mut table = Table::new(&["INDEX", "NAME", "ADDRESS", "OUTCOME", "WHY"]);
        for line in &self.devices {
            let index = line.index.to_string();
            table.row(
                &[
                    &index,
                    &line.name,
                    &line.address,
                    line.outcome,
                    &line.reason,
                ],
                line.colour,
            );
        }
        format!(
            "{}\n{}\n{}",
            self.headline(),
            self.remarks(),
            table.render(in_colour)
        )
    }

    fn effects(&self) -> String {
        let mounts = self.mounts.iter().map(|mount| {
            format!(
                "{:5}  {}  ({})",
                mount.r#type, mount.destination, mount.options
            )
        });
        let links = self
            .links
            .iter()
            .map(|link| format!("{} -> {}", link.path, link.target));
        [
            section("Mounts", mounts),
            section("Files, copied from the host", self.files.iter().cloned()),
            section("Links", links),
            section(
                "Device cgroup rules, under OCI",
                self.cgroup_rules.iter().cloned(),
            ),
        ]
        .concat()
    }

    fn remarks(&self) -> String {
        let mut lines = String::new();
        if let Some(default) = &self.default {
            lines += &format!(
                "The request is the policy's default: {}\n",
                printable(default)
            );
        }
        if self.is_only_capped {
            lines += "There is no request, so it keeps the devices that the policy allows\n";
        }
        if let Some(index) = self.gid_index {
            lines += &format!("Its RoCE devices agree on the GID index {index}\n");
        }
        if !self.not_checked.is_empty() {
            let words = self.not_checked.join(", ");
            lines += &format!("Not checked, as that takes a real container: {words}\n");
        }
        lines
    }

    fn headline(&self) -> String {
        let count = counted(self.given.len(), "device");
        match &self.refusal {
            Some(refusal) => format!("The container does not start: {refusal}"),
            None if self.given.is_empty() => format!("The container gets {count}"),
            None => format!("The container gets {count}: {}", self.given.join(",")),
        }
    }
}

impl DeviceLine {
    fn of(row: &Row, host: &Host, decision: &Decision) -> Self {
        let policy_key = row.outcome.policy_key();
        let colour = if row.outcome.is_given() {
            Colour::Green
        } else if policy_key.is_some() {
            Colour::Yellow
        } else {
            Colour::Plain
        };
        // In a job, it is worth knowing which devices no selection could get.
        let (outcome, mut reason) = match (row.outcome, row.device.status()) {
            (Outcome::NotSelected, Status::Denied) => (
                Outcome::Denied,
                format!("{row}, and it is {}", Status::Denied),
            ),
            (outcome, _) => (outcome, row.to_string()),
        };
        let is_selected = matches!(outcome, Outcome::Given | Outcome::Skipped(_));
        let targets = decision.near.get(&row.device.index).filter(|_| is_selected);
        if let Some(targets) = targets {
            let named = targets
                .iter()
                .map(|(address, tie)| target_text(host, *address, *tie));
            reason += &format!("; nearest to {}", first_few(named, 4));
        }
        Self {
            near: targets
                .into_iter()
                .flatten()
                .map(|(address, _)| address.to_string())
                .collect(),
            index: row.device.index,
            name: row.device.name().unwrap_or_default().to_owned(),
            address: row.device.function.address().to_owned(),
            status: row.device.status().name(),
            outcome: outcome.name(),
            term: row.term_text().map(str::to_owned),
            policy_key,
            reason,
            colour,
        }
    }
}

/// `GPU 2 at 0000:52:00.0 (same switch)`.
fn target_text(host: &Host, address: PciAddress, tie: Tie) -> String {
    match host.gpus().iter().position(|gpu| gpu.address == address) {
        Some(index) => format!("GPU {index} at {address} ({})", tie.name()),
        None => format!("{address} ({})", tie.name()),
    }
}

impl Mount {
    fn cover(destination: String) -> Self {
        Self {
            r#type: "tmpfs",
            destination,
            options: "nosuid,nodev,noexec",
        }
    }

    fn bind(destination: String) -> Self {
        Self {
            r#type: "bind",
            destination,
            options: "ro,nosuid,noexec",
        }
    }
}

/// A heading and its lines, or nothing if there are none.
fn section(heading: &str, lines: impl Iterator<Item = String>) -> String {
    let body: String = lines.map(|line| format!("  {line}\n")).collect();
    if body.is_empty() {
        body
    } else {
        format!("\n{heading}:\n{body}")
    }
}
