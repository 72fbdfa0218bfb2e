//! Whether a container judges itself, and what it is told for that.

use super::decision::Decision;
use super::start::Start;
use crate::logging::Log;
use crate::start::request::{Memlock, StepCaller, Words};
use crate::start::view::{Orders, SITE_LOG, StepFiles, TERMINATION_LOG, can_run_steps};
use crate::sys;

impl Start {
    /// Whether a step can run inside safely, and has something to judge.
    pub(super) fn can_have_step(&self) -> bool {
        match self.container.step_caller {
            None => false,
            Some(_) if !can_run_steps() || self.task.needs().words.is_empty() => false,
            Some(StepCaller::StartHook { .. }) => sys::has_landlock(),
            Some(StepCaller::Command | StepCaller::Rc) => true,
        }
    }

    /// `earlier` are the words that another run of the hook has left for the step.
    pub(super) fn step_files(
        &self,
        decision: &Decision,
        earlier: Option<&Words>,
        log: &Log,
    ) -> Option<StepFiles> {
        let caller = self.container.step_caller?;
        let needs = self.task.needs();
        let mut words = earlier.cloned().unwrap_or_default();
        if decision.has_step {
            words.add(&needs.words);
        }
        match caller {
            StepCaller::Rc if words.is_empty() => return None,
            StepCaller::StartHook { .. } if words.is_empty() => return Some(StepFiles::Idle),
            _ => {}
        }

        let given = decision.given_devices();
        let mut orders = Orders {
            words,
            nodes: given.iter().map(|it| it.verbs_name().to_owned()).collect(),
            gpu_direct: decision.gpu_direct.clone(),
            is_before_command: caller == StepCaller::Command,
            ..Orders::default()
        };
        let mut reports = Vec::from_iter(
            self.container
                .termination_log
                .clone()
                .map(|it| (TERMINATION_LOG, it)),
        );
        if caller == StepCaller::Rc {
            if let Memlock::Bytes(bytes) = self.container.memlock {
                orders.memlock = Some(bytes);
            }
            let of_the_job = needs.variables.of_the_job();
            orders.job_variables = of_the_job
                .map(|(name, value)| (name.clone(), value.clone()))
                .collect();
            orders.source_of_request.clone_from(&log.source_of_request);
            orders.log_names = Some(log.names.clone());
            orders.already_said = decision.warning().unwrap_or_default();
            reports.extend(log.file.clone().map(|it| (SITE_LOG, it)));
        }
        Some(StepFiles::Ready {
            orders: Box::new(orders),
            reports,
            wraps_rc: caller == StepCaller::Rc,
        })
    }
}
