//! What an engine sends its runtime for a container that runs already. It makes that of its own
//! record, which has none of the hook's edits.

use anyhow::Result;
use serde_json::Value;

use super::edit::{is_answer, list_at, replace_memlock, rule_entry};
use super::json;
use super::process::Process;
use crate::host::DeviceNumber;
use crate::process::Rlimit;

/// The process of an `exec`, with the variables that the hook has put into `config`. `limit_for` is
/// given the process's own memlock limit, and may answer with a higher one.
pub(crate) fn edited_process(
    process: &[u8],
    config: &[u8],
    limit_for: impl FnOnce(Option<Rlimit>) -> Option<Rlimit>,
) -> Result<Vec<u8>> {
    let own_limit = json::parse_object::<Process>(process)?.memlock_limit();
    let (mut process, mut config) = (json::parse_object(process)?, json::parse_object(config)?);
    let variables = list_at(&mut process, "/env")?;
    variables.retain(|entry| !is_answer(entry));
    variables.extend(
        list_at(&mut config, "/process/env")?
            .drain(..)
            .filter(is_answer),
    );
    if let Some(limit) = limit_for(own_limit) {
        let limits = list_at(&mut process, "/rlimits")?;
        // runc takes the container's other limits only while this list is empty.
        if limits.is_empty() {
            limits.append(list_at(&mut config, "/process/rlimits")?);
        }
        replace_memlock(limits, Some(limit));
    }
    Ok(json::write(&process))
}

/// The resources of an `update`. crun replaces the container's device rules with theirs, if they have any.
pub(crate) fn edited_resources(
    resources: &[u8],
    allowed: impl IntoIterator<Item = DeviceNumber>,
) -> Result<Vec<u8>> {
    let mut resources: Value = json::parse_object(resources)?;
    if let Some(Value::Array(rules)) = resources.get_mut("devices")
        && !rules.is_empty()
    {
        rules.extend(allowed.into_iter().map(rule_entry));
    }
    Ok(json::write(&resources))
}
