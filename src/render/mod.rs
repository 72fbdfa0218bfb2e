//! From an inventory or a plan to text. Nothing here touches the system.

pub mod cdi;
pub mod config_edits;
pub mod labels;
pub mod list;
pub mod plan;
pub mod table;

/// Indented, and ending in a newline.
pub fn json(value: &impl serde::Serialize) -> anyhow::Result<String> {
    Ok(serde_json::to_string_pretty(value)? + "\n")
}
