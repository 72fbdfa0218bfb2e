//! What the plugin's threads share.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::messages::Hook;
use super::survey::Survey;
use crate::check::WordOutcome;
use crate::policy::{Grant, Policy, Requirement};

pub(crate) struct Shared {
    /// What a container's config is to call.
    pub(super) hook: Hook,
    state: Mutex<State>,
}

#[derive(Default)]
pub(super) struct State {
    policy: Arc<Policy>,
    /// Whether that is the policy in the plugin's file, and not the last good one.
    pub policy_is_current: bool,
    pub is_connected: bool,
    pub connections: u64,
    pub containers_seen: u64,
    pub containers_adjusted: u64,
    pub containers_unguarded: u64,
    pub containers_privileged: u64,
    /// How many starts each word has had each outcome in.
    pub findings: BTreeMap<(Requirement, WordOutcome), u64>,
    /// `None` if the last look at the devices has failed.
    pub survey: Option<Survey>,
}

impl Shared {
    pub(crate) fn new(policy: Policy, hook: Hook) -> Self {
        let shared = Self {
            hook,
            state: Mutex::default(),
        };
        shared.set_policy(policy);
        shared
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn policy(&self) -> Arc<Policy> {
        Arc::clone(&self.lock().policy)
    }

    /// The hook runs with `--no-grant`, so the plugin must judge containers in the same way.
    pub(super) fn set_policy(&self, policy: Policy) {
        self.lock().policy = Arc::new(Policy {
            grant: Grant::Never,
            ..policy
        });
    }

    pub(super) fn count_connection(&self) {
        let mut state = self.lock();
        state.is_connected = true;
        state.connections += 1;
    }

    pub(super) fn count_container(&self, is_adjusted: bool) {
        let mut state = self.lock();
        state.containers_seen += 1;
        state.containers_adjusted += u64::from(is_adjusted);
    }
}
