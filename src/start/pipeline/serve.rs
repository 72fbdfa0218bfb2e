//! Scan, decide, judge, apply and log, in this order, for every route.

use std::fs::File;
use std::rc::Rc;

use anyhow::Result;
use log::Level;

use super::container_so_far::ContainerSoFar;
use super::decision::Decision;
use super::recipients::tell_plugin;
use super::relay::warn_once_started;
use super::start::{Start, Task};
use crate::host::{Host, Source};
use crate::logging::{self, Log};
use crate::start::apply::{ContainerMounts, retry_while_host_changes};
use crate::start::decide::uses_indices;
use crate::start::request::StepCaller;

impl Start {
    /// Makes the decision true by mounts. Returns the variables to tell the container.
    pub(crate) fn serve_with_mounts(
        &self,
        mounts: &ContainerMounts,
        log: &Log,
    ) -> Result<Vec<(&'static str, String)>> {
        let show = |host: &Host, decision: &Decision| {
            if decision.leaves_it_alone {
                return Ok(Vec::new());
            }
            if let (Some(target), Some(limit)) = (mounts.target(), decision.raised_memlock) {
                target.set_memlock_limit(limit)?;
            }
            let stderr = self.stderr_for_findings(mounts);
            let step = self.step_files(decision, stderr.is_some(), log);
            let channel = mounts.show(host, &decision.view, step.as_ref())?;
            if let (Some(stderr), Some(warning)) = (&stderr, &decision.findings.warning) {
                self.warn_job(warning, stderr, mounts, log);
            }
            if let Some(channel) = channel {
                self.await_step(channel, stderr, mounts, log)?;
            }
            Ok(decision.variables())
        };
        retry_while_host_changes(|| {
            self.serve(mounts.source(), ContainerSoFar::Mounts(mounts), log, show)
        })
    }

    /// A runtime drops what a hook says unless that fails.
    fn warn_job(&self, warning: &str, stderr: &File, mounts: &ContainerMounts, log: &Log) {
        let text = log.text_of(Level::Warn, warning);
        let is_deferred = self.container.is_run_by_podman
            && mounts
                .target()
                .and_then(|target| target.open_status().ok())
                .is_some_and(|status| warn_once_started(&status, stderr, &text).is_ok());
        // Under crun, the log writes there too.
        if !is_deferred && log.callers_stderr.is_none() {
            logging::tell_person(stderr, Level::Warn, &text);
        }
    }

    /// The container's stderr, where no judge has it as its own.
    fn stderr_for_findings(&self, mounts: &ContainerMounts) -> Option<File> {
        let container = &self.container;
        let is_of_use = self.task.requirements().has_words()
            && !container.has_terminal
            && container.step_caller != Some(StepCaller::Command);
        mounts.target().filter(|_| is_of_use)?.open_stderr()
    }

    /// Stops with the decision's refusal, or else has `apply` carry it out.
    pub(crate) fn serve<T>(
        &self,
        source: &Rc<Source>,
        so_far: ContainerSoFar,
        log: &Log,
        apply: impl FnOnce(&Host, &Decision) -> Result<T>,
    ) -> Result<T> {
        let host = self.scan(source)?;
        let decision = Decision::of(self, &host, so_far)?;
        decision.log_rows(log);
        tell_plugin(&self.container, &decision.findings, log);
        decision.ensure_accepted(self.task.origin())?;
        let applied = apply(&host, &decision)?;
        if let Some(warning) = decision.warning() {
            log.warn(&warning);
        }
        decision.log_start(&self.task, log);
        Ok(applied)
    }

    /// Takes the care that indices need only if the request or the policy has some.
    fn scan(&self, source: &Rc<Source>) -> Result<Host> {
        match &self.task {
            Task::Choose(request) if uses_indices(request, &self.policy) => {
                Host::scan_for_indices(source)
            }
            _ => Host::scan(source),
        }
    }
}
