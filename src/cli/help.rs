//! The top page of `--help`, which groups the commands by who runs them. clap can list them only as one.

use clap::Command;

pub(crate) const GROUPS: [(&str, &[&str]); 5] = [
    ("In a job", &["check"]),
    (
        "To see what a job gets",
        &["list", "plan", "try", "topology"],
    ),
    (
        "To set up a node",
        &["install", "uninstall", "init", "cdi", "labels"],
    ),
    (
        "To keep a fleet healthy",
        &["doctor", "snapshot", "compare"],
    ),
    (
        "Only for container engines to call",
        &["enroot", "precreate", "prestart", "runtime", "finish"],
    ),
];

/// Each of a group's commands that this build has, with its one line.
pub(crate) fn commands_among(
    names: &[&'static str],
    program: &Command,
) -> Vec<(&'static str, String)> {
    let with_line = |name: &&'static str| {
        Some((
            *name,
            program.find_subcommand(name)?.get_about()?.to_string(),
        ))
    };
    names.iter().filter_map(with_line).collect()
}

pub(super) fn with_grouped_commands(program: Command) -> Command {
    let mut groups = String::new();
    for (heading, names) in GROUPS {
        let lines = commands_among(names, &program).into_iter();
        let lines = String::from_iter(lines.map(|(name, about)| format!("  {name:10} {about}\n")));
        if !lines.is_empty() {
            groups += &format!("{heading}:\n{lines}\n");
        }
    }
    program.help_template(format!(
        "{{about}}\n\n{{usage-heading}} {{usage}}\n\n{groups}Options:\n{{options}}{{after-help}}"
    ))
}
