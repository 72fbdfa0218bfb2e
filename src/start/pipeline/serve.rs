//! Scan, decide, judge, apply and log, in this order, for every route.

use std::rc::Rc;

use anyhow::Result;

use super::decision::Decision;
use super::start::{Start, Task};
use super::vantage::Vantage;
use crate::host::{Host, Source};
use crate::logging::Log;
use crate::start::apply::{ContainerMounts, retry_while_host_changes};
use crate::start::decide::uses_indices;

impl Start {
    /// Makes the decision true by mounts. Returns the variables to tell the container.
    pub(crate) fn serve_inside(
        &self,
        inside: &ContainerMounts,
        log: &Log,
    ) -> Result<Vec<(&'static str, String)>> {
        let earlier = match self.container.step_caller {
            Some(_) => inside.earlier_orders()?.map(|orders| orders.words),
            None => None,
        };
        let show = |host: &Host, decision: &Decision| {
            let step = self.step_files(decision, earlier.as_ref(), log);
            if let (Some(target), Some(limit)) = (inside.target(), decision.raised_memlock) {
                target.set_memlock_limit(limit)?;
            }
            inside.show(host, &decision.view, step.as_ref())?;
            Ok(decision.variables())
        };
        retry_while_host_changes(|| self.serve(inside.source(), Vantage::Inside(inside), log, show))
    }

    /// Stops with the decision's refusal, or else has `apply` carry it out.
    pub(crate) fn serve<T>(
        &self,
        source: &Rc<Source>,
        vantage: Vantage,
        log: &Log,
        apply: impl FnOnce(&Host, &Decision) -> Result<T>,
    ) -> Result<T> {
        let host = self.scan(source)?;
        let decision = Decision::of(self, &host, vantage)?;
        decision.log_rows(log);
        decision.ensure_accepted()?;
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
