//! The containers that have RDMA devices and lack the hook. Some were created while the plugin was
//! away, or got their nodes from another plugin's CDI name, which NRI resolves after all have spoken.
//! Others are privileged.

use std::collections::{HashMap, HashSet};

use super::adjust::{Gap, gap_of};
use super::messages::{Container, Hook, Pod, STOPPED};
use crate::phrase::quote;
use crate::policy::Policy;

/// Far more than a node runs. A runtime that never tells of their end must not fill the memory.
const MOST_CONTAINERS: usize = 65_536;
const KUBELETS_LABELS: [&str; 3] = [
    "io.kubernetes.pod.namespace",
    "io.kubernetes.pod.name",
    "io.kubernetes.container.name",
];
/// Only a DaemonSet gives its pods this label.
const OF_DAEMON_SET: &str = "pod-template-generation";
/// Its value is `api` for every pod but a static one.
const POD_SOURCE: &str = "kubernetes.io/config.source";

#[derive(Default)]
pub(crate) struct Unguarded {
    missed: HashSet<String>,
    privileged: HashSet<String>,
    /// A pod and its containers may come in different messages, so these wait for `settle`.
    agent_pods: HashSet<String>,
    unsettled: HashMap<String, Unsettled>,
}

struct Unsettled {
    gap: Gap,
    pod_id: String,
    name: String,
}

impl Unguarded {
    pub(crate) fn note_pod(&mut self, pod: Pod) {
        let is_static = pod
            .annotations
            .get(POD_SOURCE)
            .is_some_and(|it| it != b"api");
        let is_agent = is_static || pod.labels.contains_key(OF_DAEMON_SET);
        if is_agent && self.agent_pods.len() < MOST_CONTAINERS {
            self.agent_pods.insert(pod.id);
        }
    }

    /// For a container whose config is final.
    pub(crate) fn note_container(&mut self, container: Container, policy: &Policy, hook: &Hook) {
        let known = self.missed.len() + self.privileged.len() + self.unsettled.len();
        if container.state == STOPPED || known >= MOST_CONTAINERS {
            return;
        }
        if let Some(gap) = gap_of(&container, policy, hook) {
            let (name, pod_id) = (name_of(&container), container.pod_id);
            self.unsettled
                .insert(container.id, Unsettled { gap, pod_id, name });
        }
    }

    /// Logs and counts the containers that have been noted. A node's agents are meant to be privileged.
    pub(crate) fn settle(&mut self) {
        for (id, Unsettled { gap, pod_id, name }) in self.unsettled.drain() {
            match gap {
                Gap::Missed if self.missed.insert(id.clone()) => log::warn!(
                    "{name} is unguarded: it has not got the hook; delete the pod, so that it starts anew"
                ),
                Gap::Privileged
                    if !self.agent_pods.contains(&pod_id) && self.privileged.insert(id) =>
                {
                    log::warn!(
                        "{name} is privileged, and nothing shows which RDMA devices are its own, so it has all and is not checked; if it uses RDMA, give it a device plugin's resource, or set RDMA_REQUIRE"
                    )
                }
                Gap::Missed | Gap::Privileged => {}
            }
        }
        self.agent_pods.clear();
    }

    pub(crate) fn forget(&mut self, container: &Container) {
        self.missed.remove(&container.id);
        self.privileged.remove(&container.id);
    }

    pub(crate) fn count(&self, gap: Gap) -> u64 {
        match gap {
            Gap::Missed => self.missed.len() as u64,
            Gap::Privileged => self.privileged.len() as u64,
        }
    }
}

fn name_of(container: &Container) -> String {
    let names = KUBELETS_LABELS.map(|label| container.labels.get(label).map_or("", String::as_str));
    let [namespace, pod, name] = names.map(quote);
    format!("the container {name} of the pod {pod} in {namespace}")
}
