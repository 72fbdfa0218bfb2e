//! The manual's reference tables, made from the code. With `UPDATE_DOCS=1`, the test writes them.

use std::fs;

use clap::CommandFactory;

use crate::admin::doctor::Severity;
use crate::admin::doctor::topics::TOPICS;
use crate::cli::{Cli, help};
use crate::policy::Requirement;
use crate::process;

const CHECKOUT: &str = env!("CARGO_MANIFEST_DIR");

/// The table stands between two comments.
#[track_caller]
fn assert_page_has(page: &str, name: &str, table: &str) {
    let path = format!("{CHECKOUT}/docs/{page}");
    let text = fs::read_to_string(&path).unwrap();
    let (start, end) = (format!("<!-- generated: {name} -->\n"), "<!-- end -->");
    let (before, rest) = text.split_once(&start).unwrap();
    let (shown, after) = rest.split_once(end).unwrap();
    if process::variable("UPDATE_DOCS").is_some() {
        fs::write(path, [before, &start, table, end, after].concat()).unwrap();
    } else {
        assert_eq!(shown, table, "run this with UPDATE_DOCS=1");
    }
}

fn words() -> String {
    let mut table = "| Word | Holds when |\n|---|---|\n".to_owned();
    for (word, meaning) in Requirement::glossary() {
        table += &format!("| `{word}` | {meaning} |\n");
    }
    table
}

fn commands() -> String {
    let mut list = String::new();
    for (heading, names) in help::GROUPS {
        list += &format!("- **{heading}**\n");
        for (name, about) in help::commands_among(names, &Cli::command()) {
            list += &format!("  - `{name}`: {about}.\n");
        }
    }
    list
}

fn checks() -> String {
    let mut list = String::new();
    for topic in TOPICS {
        list += &format!("- **{}**\n", topic.name);
        for (check, finds) in topic.checks {
            let mark = match check.usual_severity() {
                Severity::Warning => String::new(),
                severity => format!(" ({})", severity.name()),
            };
            list += &format!("  - `{check}`{mark}: {finds}.\n");
        }
    }
    list
}

/// From the plugin's real output, which the suite keeps.
fn metrics() -> String {
    let output = format!("{CHECKOUT}/tests/suite/snapshots/suite__nri__metrics.snap");
    let output = fs::read_to_string(output).unwrap();
    let mut list = String::new();
    for line in output.lines().filter_map(|it| it.strip_prefix("# HELP ")) {
        let (name, help) = line.split_once(' ').unwrap();
        list += &format!("- `{name}`: {help}\n");
    }
    list
}

/// It is one test, since several tables share a page.
#[test]
fn the_manual_has_the_tables_of_this_code() {
    assert_page_has("check.md", "words", &words());
    assert_page_has("reference.md", "commands", &commands());
    assert_page_has("reference.md", "checks", &checks());
    assert_page_has("reference.md", "metrics", &metrics());
}
