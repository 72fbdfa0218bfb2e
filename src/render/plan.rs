//! A plan, for `plan`. `docs/commands.md` documents the JSON; its fields are a promise.

use anyhow::Result;
use serde::Serialize;

use super::table::{Colour, Table};
use crate::model::{Device, Inventory, NODE_DIR};
use crate::phrase::counted;
use crate::plan::{Outcome, Plan};

#[derive(Default, Serialize)]
pub struct Report<'a> {
    /// False for a value that means "do nothing".
    requested: bool,
    given: &'a [String],
    devices: Vec<Decision<'a>>,
    mounts: Vec<Mount>,
    files: Vec<String>,
    links: Vec<Link>,
    cgroup_rules: Vec<String>,
    warnings: &'a [String],
}

#[derive(Serialize)]
struct Decision<'a> {
    index: usize,
    name: &'a str,
    address: &'a str,
    outcome: &'static str,
    term: Option<&'a str>,
    policy_key: Option<&'static str>,
    reason: String,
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

impl<'a> Report<'a> {
    pub fn of(inventory: &'a Inventory, plan: &'a Plan) -> Self {
        let decide = |(index, (device, outcome)): (usize, (&'a Device, &'a Outcome))| Decision {
            index,
            name: device.name(),
            address: device.function.address(),
            outcome: outcome.name(),
            term: outcome.term(),
            policy_key: outcome.policy_key(),
            reason: outcome.to_string(),
            colour: match outcome {
                _ if outcome.is_given() => Colour::Green,
                _ if outcome.policy_key().is_some() => Colour::Yellow,
                _ => Colour::Plain,
            },
        };
        let mut report = Self {
            requested: true,
            given: &plan.given,
            devices: inventory
                .devices
                .iter()
                .zip(&plan.outcomes)
                .enumerate()
                .map(decide)
                .collect(),
            cgroup_rules: plan
                .numbers_to_grant()
                .iter()
                .map(|number| format!("c {number} rw"))
                .collect(),
            warnings: plan.warning.as_slice(),
            ..Self::default()
        };
        let tmpfs = |destination| Mount {
            r#type: "tmpfs",
            destination,
            options: "nosuid,nodev,noexec",
        };
        report.mounts.push(tmpfs(NODE_DIR.to_owned()));
        for bind in &plan.binds {
            let destination = format!("{NODE_DIR}/{}", bind.name);
            report.mounts.push(Mount {
                r#type: "bind",
                destination,
                options: "ro,nosuid,noexec",
            });
        }
        for link in &plan.udev_links {
            report.links.push(Link {
                path: format!("{NODE_DIR}/{}", link.path()),
                target: link.target(),
            });
        }
        for cover in &plan.classes {
            let directory = cover.class.path();
            report.files.extend(
                cover
                    .abi_version
                    .as_ref()
                    .map(|_| format!("{directory}/abi_version")),
            );
            let links = cover.links.iter();
            report.links.extend(links.map(|it| Link {
                path: format!("{directory}/{}", it.name),
                target: it.target.clone(),
            }));
            report.mounts.push(tmpfs(directory));
        }
        report
    }

    pub fn json(&self) -> Result<String> {
        super::json(self)
    }

    pub fn text(&self, in_colour: bool) -> String {
        if !self.requested {
            return "This value asks for nothing: the container keeps what its runtime gives it.\n"
                .to_owned();
        }
        let mut table = Table::new(&["INDEX", "NAME", "ADDRESS", "OUTCOME", "WHY"]);
        for device in &self.devices {
            let cells = [
                &device.index.to_string(),
                device.name,
                device.address,
                device.outcome,
                &device.reason,
            ];
            table.row(cells.map(str::to_owned), device.colour);
        }
        let mounts = self
            .mounts
            .iter()
            .map(|it| format!("{:5}  {}  ({})", it.r#type, it.destination, it.options));
        let links = self
            .links
            .iter()
            .map(|link| format!("{} -> {}", link.path, link.target));
        let names = if self.given.is_empty() {
            String::new()
        } else {
            format!(": {}", self.given.join(","))
        };
        [
            format!(
                "The container gets {}{names}\n\n",
                counted(self.given.len(), "device")
            ),
            table.render(in_colour),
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
}

fn section(heading: &str, lines: impl Iterator<Item = String>) -> String {
    let body: String = lines.map(|line| format!("  {line}\n")).collect();
    if body.is_empty() {
        body
    } else {
        format!("\n{heading}:\n{body}")
    }
}
