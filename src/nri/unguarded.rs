//! The containers that should have the hook and lack it. They were created while the plugin was
//! away, or got their nodes from another plugin's CDI name, which NRI resolves after all have spoken.

use std::collections::HashSet;

use super::adjust::should_get_hook;
use super::messages::{Container, Hook, STOPPED};
use crate::phrase::quote;
use crate::policy::Policy;

/// Far more than a node runs. A runtime that never tells of their end must not fill the memory.
const MOST_CONTAINERS: usize = 65_536;
const KUBELETS_LABELS: [&str; 3] = [
    "io.kubernetes.pod.namespace",
    "io.kubernetes.pod.name",
    "io.kubernetes.container.name",
];

#[derive(Default)]
pub(crate) struct Unguarded(HashSet<String>);

impl Unguarded {
    /// For a container whose config is final.
    pub(crate) fn look_at(&mut self, container: &Container, policy: &Policy, hook: &Hook) {
        if container.state == STOPPED
            || self.0.len() >= MOST_CONTAINERS
            || !should_get_hook(container, policy, hook)
            || !self.0.insert(container.id.clone())
        {
            return;
        }
        let names =
            KUBELETS_LABELS.map(|label| container.labels.get(label).map_or("", String::as_str));
        let [namespace, pod, name] = names.map(quote);
        log::warn!(
            "the container {name} of the pod {pod} in {namespace} is unguarded: it has not got the hook; \
             delete the pod, so that it starts anew"
        );
    }

    pub(crate) fn forget(&mut self, container: &Container) {
        self.0.remove(&container.id);
    }

    pub(crate) fn count(&self) -> u64 {
        self.0.len() as u64
    }
}
