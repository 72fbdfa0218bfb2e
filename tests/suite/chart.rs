//! The Helm chart, held to the program that it runs.

use serde_json::Value;

use crate::support::{CHECKOUT, fixture, on_snapshot};

fn chart_file(name: &str) -> String {
    std::fs::read_to_string(format!("{CHECKOUT}/packaging/helm/rdma-hook/{name}")).unwrap()
}

fn schema_of_keys() -> Value {
    let schema: Value = serde_json::from_str(&chart_file("values.schema.json")).unwrap();
    schema["properties"]["policy"]["properties"].clone()
}

/// The words that the program lists after `lead` when it refuses this policy.
fn listed_by_the_program(policy: &str, lead: &str) -> Vec<String> {
    let ran = on_snapshot(&fixture("sriov-node"), policy, &["plan", "all"], &[]);
    let (_, list) = ran.stderr.split_once(lead).unwrap();
    let list = list.split(", and ").next().unwrap().trim();
    let words = list
        .split(", ")
        .map(|word| word.trim_matches('"').to_owned());
    sorted(words)
}

fn sorted(words: impl Iterator<Item = String>) -> Vec<String> {
    let mut words = Vec::from_iter(words);
    words.sort();
    words
}

fn words_of(schema: &Value) -> Vec<String> {
    let words = schema["enum"].as_array().unwrap().iter();
    sorted(words.filter_map(Value::as_str).map(str::to_owned))
}

#[test]
fn the_schema_has_the_keys_of_the_policy() {
    let mut keys = listed_by_the_program("unknown = 1", "the keys are ");
    // Only the wrapper reads it, and the chart installs none.
    keys.retain(|key| key != "runtime");
    let in_schema = sorted(schema_of_keys().as_object().unwrap().keys().cloned());
    assert_eq!(in_schema, keys);
}

#[test]
fn the_schema_has_the_words_of_the_policy() {
    let schema = schema_of_keys();
    for key in ["enforce", "management", "on_unavailable", "log_level"] {
        let words = listed_by_the_program(&format!("{key} = 'unknown'"), "must be one of ");
        assert_eq!(words_of(&schema[key]), words, "{key}");
    }
    let words = listed_by_the_program("require = 'unknown'", "the words are ");
    let with_ready = sorted(words.into_iter().chain(["ready".to_owned()]));
    assert_eq!(words_of(&schema["require"]["items"]), with_ready);
}

/// Helm reads no other file for its version, so this is the one copy of `Cargo.toml`'s.
#[test]
fn the_chart_has_the_version_of_the_program() {
    let (chart, version) = (chart_file("Chart.yaml"), env!("CARGO_PKG_VERSION"));
    for key in ["version", "appVersion"] {
        assert!(chart.contains(&format!("\n{key}: {version}\n")), "{key}");
    }
}
