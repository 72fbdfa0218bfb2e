//! What `ompi_info --parsable --all` prints: Open MPI's components, and its parameters with its files
//! and variables applied.

use crate::phrase::{quote, shortened};

pub(super) struct Parameters(pub Vec<String>);

impl Parameters {
    /// What follows `key` and a colon.
    pub(super) fn fact(&self, key: &str) -> Option<&str> {
        self.0
            .iter()
            .find_map(|line| line.strip_prefix(key)?.strip_prefix(':'))
    }

    /// Empty if this build has no such parameter.
    pub(super) fn value(&self, name: &str) -> &str {
        let value = self.field(name, "value").unwrap_or_default();
        // A value that has a colon is printed in quotes.
        if value.contains(':') {
            value.trim_matches('"')
        } else {
            value
        }
    }

    /// Whether this build has the component, and the framework's list lets it in.
    pub(super) fn may_use(&self, framework: &str, component: &str) -> bool {
        self.has(framework, component) && self.lets_in(framework, component)
    }

    pub(super) fn has(&self, framework: &str, component: &str) -> bool {
        self.fact(&format!("mca:{framework}:{component}:version"))
            .is_some()
    }

    /// A list is empty, has what to take, or has what to leave after a `^`.
    pub(super) fn lets_in(&self, name: &str, item: &str) -> bool {
        let list = self.value(name);
        let is_listed = list
            .trim_start_matches('^')
            .split(',')
            .any(|it| it.trim() == item);
        list.is_empty() || is_listed != list.starts_with('^')
    }

    /// Whether the job has set it, in a variable or in its user's file, and not a packager.
    pub(super) fn is_set_by_job(&self, name: &str) -> bool {
        let file = self.file_of(name);
        self.field(name, "source") == Some("environment")
            || file.is_some_and(|it| it.contains("/.openmpi/"))
    }

    pub(super) fn shown(&self, name: &str) -> String {
        match self.file_of(name) {
            Some(file) => format!(
                "{} sets {name}={}",
                shortened(file, 240),
                shortened(self.value(name), 80)
            ),
            None => format!("OMPI_MCA_{name} is {}", quote(self.value(name))),
        }
    }

    /// From a source such as `file (/etc/openmpi/openmpi-mca-params.conf:69)`.
    fn file_of(&self, name: &str) -> Option<&str> {
        let place = self.field(name, "source")?.split_once('(')?.1;
        place.split([':', ')']).next()
    }

    fn field(&self, name: &str, field: &str) -> Option<&str> {
        let key = format!(":param:{name}:{field}:");
        self.0
            .iter()
            .find_map(|line| Some(line.split_once(&key)?.1))
    }
}
