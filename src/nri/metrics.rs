//! The plugin's state in Prometheus's text format. The names are a promise: see
//! `docs/reference.md`.

use std::fmt::Display;

use super::state::State;
use super::survey::{PortSample, Survey};
use crate::check::WordOutcome;

pub(crate) fn text(state: &State) -> String {
    let plain = [
        (
            "connected",
            "Whether the runtime asks the plugin about containers",
            u64::from(state.is_connected),
        ),
        (
            "connections_total",
            "Connections made to the runtime",
            state.connections,
        ),
        (
            "containers_seen_total",
            "Containers that the runtime has asked about",
            state.containers_seen,
        ),
        (
            "containers_adjusted_total",
            "Containers to which the hook was added",
            state.containers_adjusted,
        ),
        (
            "containers_unguarded",
            "Running containers that should have the hook and lack it",
            state.containers_unguarded,
        ),
        (
            "containers_privileged",
            "Running containers that have every RDMA device and no check, but for node agents",
            state.containers_privileged,
        ),
        (
            "policy_current",
            "Whether the policy in force is the configured one",
            u64::from(state.policy_is_current),
        ),
    ];
    let mut text = String::new();
    for (name, help, value) in plain {
        text += &metric(
            &format!("rdma_hook_nri_{name}"),
            help,
            [(String::new(), value)],
        );
    }
    text += &of_findings(state);
    if let Some(survey) = &state.survey {
        text += &of_survey(survey);
    }
    text
}

fn of_findings(state: &State) -> String {
    let mut samples = Vec::new();
    for ((word, outcome), &count) in &state.findings {
        let outcome = match outcome {
            WordOutcome::Refused => "refused",
            WordOutcome::Warned => "warned",
            WordOutcome::NotJudged => "not-judged",
        };
        samples.push((format!("{{outcome=\"{outcome}\",word=\"{word}\"}}"), count));
    }
    let help = "Starts at which a requirement has not plainly held";
    metric("rdma_hook_nri_findings_total", help, samples)
}

fn of_survey(survey: &Survey) -> String {
    let mut devices = Vec::new();
    for (status, &count) in &survey.devices {
        devices.push((format!("{{status=\"{status}\"}}"), count));
    }
    let mut findings = Vec::new();
    for ((severity, check), &count) in &survey.findings {
        let severity = severity.name();
        findings.push((
            format!("{{check=\"{check}\",severity=\"{severity}\"}}"),
            count,
        ));
    }
    metric("rdma_hook_devices", "The node's RDMA devices", devices)
        + &metric(
            "rdma_hook_doctor_findings",
            "What doctor finds on the node",
            findings,
        )
        + &metric(
            "rdma_hook_node_healthy",
            "Whether doctor --health passes",
            [(String::new(), u64::from(survey.is_healthy))],
        )
        + &of_ports(&survey.ports)
}

fn of_ports(ports: &[PortSample]) -> String {
    let (mut states, mut rates) = (Vec::new(), Vec::new());
    for port in ports {
        let (address, device) = (escaped(&port.address), escaped(&port.device));
        let labels = format!(
            "address=\"{address}\",device=\"{device}\",port=\"{}\"",
            port.number
        );
        let state = escaped(port.state.as_deref().unwrap_or("unknown"));
        states.push((format!("{{{labels},state=\"{state}\"}}"), 1));
        rates.extend(port.gigabits.map(|rate| (format!("{{{labels}}}"), rate)));
    }
    metric(
        "rdma_hook_port_state",
        "Each port, with its state as a label",
        states,
    ) + &metric(
        "rdma_hook_port_rate_gigabits",
        "Each port's link rate in Gb/s, and 0 while it is down",
        rates,
    )
}

/// An administrator can give a device any name.
fn escaped(value: &str) -> String {
    value
        .replace('\\', r"\\")
        .replace('"', "\\\"")
        .replace('\n', r"\n")
}

/// Each sample is its labels, with their braces, and its value.
fn metric(
    name: &str,
    help: &str,
    samples: impl IntoIterator<Item = (String, impl Display)>,
) -> String {
    let kind = if name.ends_with("_total") {
        "counter"
    } else {
        "gauge"
    };
    let mut text = format!("# HELP {name} {help}.\n# TYPE {name} {kind}\n");
    for (labels, value) in samples {
        text += &format!("{name}{labels} {value}\n");
    }
    text
}
