//! The output of `tests/bin/view`.

/// The names in each directory, sorted as text. A directory that does not exist is empty.
#[derive(Debug, Default, PartialEq)]
pub struct View {
    pub dev: String,
    pub names: String,
    pub verbs: String,
    pub management: String,
}

impl View {
    pub fn parse(text: &str) -> Self {
        let line = |start: &str| {
            text.lines()
                .find_map(|line| line.strip_prefix(start))
                .unwrap_or("")
                .trim()
                .to_owned()
        };
        Self {
            dev: line("dev/infiniband:"),
            names: line("sys/class/infiniband:"),
            verbs: line("sys/class/infiniband_verbs:"),
            management: line("sys/class/infiniband_mad:"),
        }
    }

    /// The promise: these devices, with these nodes in `/dev` and the same ones in sysfs.
    pub fn of(names: &str, nodes: &str) -> Self {
        let sorted = |text: &str, prefixes: &[&str]| {
            let mut words: Vec<_> = text
                .split_whitespace()
                .filter(|it| prefixes.iter().any(|p| it.starts_with(p)))
                .collect();
            words.sort_unstable();
            words.join(" ")
        };
        Self {
            dev: sorted(nodes, &[""]),
            names: sorted(names, &[""]),
            verbs: sorted(nodes, &["uverbs"]),
            management: sorted(nodes, &["umad", "issm"]),
        }
    }
}
