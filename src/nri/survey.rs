//! A look at the node's devices, for the labels, the metrics and the health file.

use std::collections::BTreeMap;
use std::path::Path;
use std::rc::Rc;

use anyhow::Result;

use super::news::News;
use crate::admin::doctor::{Check, Severity};
use crate::admin::{doctor, labels};
use crate::cli::admin::NriArgs;
use crate::host::{Host, Source, Topology};
use crate::policy::Policy;
use crate::{input_limits, output};

/// What `doctor --health` would print, in the hook's directory. node-problem-detector reads it.
const HEALTH_FILE: &str = "health";

pub(crate) struct Survey {
    /// How many there are of each status.
    pub devices: BTreeMap<&'static str, u64>,
    /// How many there are of each severity and check.
    pub findings: BTreeMap<(Severity, Check), u64>,
    pub ports: Vec<PortSample>,
    pub is_healthy: bool,
}

pub(crate) struct PortSample {
    pub device: String,
    pub address: String,
    pub number: u32,
    pub state: Option<String>,
    pub gigabits: Option<f64>,
}

pub(crate) struct Surveyor<'a> {
    args: &'a NriArgs,
    news: News,
}

impl<'a> Surveyor<'a> {
    pub(crate) fn new(args: &'a NriArgs) -> Self {
        Self {
            args,
            news: News::default(),
        }
    }

    /// A failure is only logged, because containers are served without this.
    pub(crate) fn look(&mut self, policy: &Policy, topology: Option<&Topology>) -> Option<Survey> {
        let mut warnings = Vec::new();
        let survey = self.try_to_look(policy, topology, &mut warnings);
        if let Err(error) = &survey {
            warnings.push(format!("cannot look at the devices: {error:#}"));
        }
        self.news.warn(warnings);
        survey.ok()
    }

    fn try_to_look(
        &self,
        policy: &Policy,
        topology: Option<&Topology>,
        warnings: &mut Vec<String>,
    ) -> Result<Survey> {
        let mut source = Source::with_nodes_in(&self.args.dev_dir)?;
        source.topology = topology.cloned();
        let mut host = Host::scan(&Rc::new(source))?;
        let findings = doctor::check_host(&mut host, policy, &mut Vec::new())?;
        let health = doctor::health_of(&findings, &host, policy)?;
        let mut survey = Survey {
            ports: ports_of(&host),
            is_healthy: health.ok,
            devices: BTreeMap::from([("usable", 0), ("held", 0), ("broken", 0)]),
            findings: BTreeMap::new(),
        };
        for device in host.devices() {
            *survey.devices.entry(device.status().name()).or_default() += 1;
        }
        for finding in findings {
            let kind = (finding.severity, finding.check);
            *survey.findings.entry(kind).or_default() += 1;
            if finding.severity != Severity::Note {
                warnings.push(finding.to_string());
            }
        }
        if let Some(path) = &self.args.feature_file {
            match update_feature_file(path, &host, policy, health.ok) {
                Ok(left_out) => warnings.extend(left_out),
                Err(error) => warnings.push(format!("{error:#}")),
            }
        }
        // It is written each time, so that its age tells whether the plugin still looks.
        let path = self.args.host_dir.join(HEALTH_FILE);
        if let Err(error) = output::replace(&path, health.text(false).as_bytes(), Some(0o644)) {
            warnings.push(format!("{error:#}"));
        }
        Ok(survey)
    }
}

fn ports_of(host: &Host) -> Vec<PortSample> {
    let mut samples = Vec::new();
    for device in host.devices() {
        for port in device.ports().or_empty() {
            samples.push(PortSample {
                device: device.name().unwrap_or_default().to_owned(),
                address: device.function.address().to_owned(),
                number: port.number,
                state: port.state().known().map(str::to_owned),
                // A port that is down makes up its rate.
                gigabits: if port.is_in("down") {
                    Some(0.0)
                } else {
                    port.gigabits().known()
                },
            });
        }
    }
    samples
}

/// Returns warnings about the labels that are left out.
fn update_feature_file(
    path: &Path,
    host: &Host,
    policy: &Policy,
    is_healthy: bool,
) -> Result<Vec<String>> {
    let (text, warnings) = labels::feature_file(host, policy, is_healthy)?;
    let earlier = input_limits::read_optional_file(path, input_limits::INSTALLED_FILE)?;
    if earlier.as_deref() != Some(text.as_bytes()) {
        output::print_or_write(Some(path), &text)?;
    }
    Ok(warnings)
}
