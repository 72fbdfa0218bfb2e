//! Leaving the last step in a container, with its orders and a relay for what it finds.

use std::fs::File;

use anyhow::{Context, Result};

use super::decision::Decision;
use super::recipients::Recipients;
use super::relay::Relay;
use super::start::Start;
use crate::check::step::Orders;
use crate::host::Device;
use crate::logging::Log;
use crate::policy::Requirements;
use crate::start::apply::{
    CAN_RUN_STEPS, ContainerMounts, RcScript, StepFiles, step_fits_file_size_limit,
};
use crate::start::request::{Platform, StepCaller};

impl Start {
    /// `relay_tells_job` says that the relay will have the container's stderr.
    pub(super) fn step_files(
        &self,
        decision: &Decision,
        relay_tells_job: bool,
        log: &Log,
    ) -> Option<StepFiles> {
        let caller = self.container.step_caller.as_ref();
        let requirements = match caller {
            _ if decision.has_step => self.task.requirements().clone(),
            // The config calls the step in any case, here and as a start hook.
            Some(StepCaller::Command) => Requirements::default(),
            _ if self.offers_check(decision) => return Some(StepFiles::ForUser),
            Some(StepCaller::StartHook) => return Some(StepFiles::Idle),
            Some(StepCaller::Rc(_)) | None => return None,
        };
        let (given, variables) = (decision.given_devices(), self.task.variables());
        let of_the_job = variables
            .of_the_job()
            .map(|(name, value)| (name.clone(), value.clone()));
        Some(StepFiles::Ready(Box::new(Orders {
            requirements,
            nodes: nodes_of(&given),
            own_nodes: nodes_of(&decision.own_devices),
            gpu_direct: decision.gpu_direct.clone(),
            job_variables: of_the_job.collect(),
            memlock: self
                .container
                .memlock
                .filter(|_| matches!(caller, Some(StepCaller::Rc(_)))),
            launcher: self.container.launcher(variables),
            is_before_command: caller == Some(&StepCaller::Command),
            relay_tells_job,
            host_name: log.host_name.clone(),
            source_of_request: log.source_of_request.clone(),
        })))
    }

    /// Users of Slurm and Kubernetes cannot simply mount the program. Those of an engine can.
    fn offers_check(&self, decision: &Decision) -> bool {
        let is_of_use = match self.container.platform {
            Platform::Enroot => true,
            Platform::Kubernetes => !decision.given_devices().is_empty(),
            Platform::Oci => false,
        };
        is_of_use && CAN_RUN_STEPS && step_fits_file_size_limit()
    }

    /// For a container whose step is in place, and will send its findings on `channel`.
    pub(super) fn await_step(
        &self,
        channel: File,
        containers_stderr: Option<File>,
        mounts: &ContainerMounts,
        log: &Log,
    ) -> Result<()> {
        let rc = match &self.container.step_caller {
            Some(StepCaller::Rc(rc)) => Some(rc),
            _ => None,
        };
        let script = rc.map(RcScript::write).transpose();
        let script = script.context("cannot write enroot's command script")?;
        let start_relay = || {
            let status = match (rc, mounts.target()) {
                (Some(rc), _) => File::open(format!("/proc/{}/stat", rc.pid))?,
                (None, target) => target.context("there is no container")?.open_status()?,
            };
            let relay = Relay {
                channel,
                status,
                script,
                recipients: Recipients::open(&self.container, containers_stderr, log),
                words: self.task.requirements().words_for(1),
                is_step_expected: self.expects_step_to_run(),
                workdir_may_stop_step: self.container.workdir_may_stop_step,
            };
            relay.start()
        };
        // The step still judges, and tells the job.
        if let Err(error) = start_relay() {
            log.warn(&format!(
                "what the check in the container finds will not be logged: {error:#}"
            ));
        }
        Ok(())
    }
}

fn nodes_of(devices: &[&Device]) -> Vec<String> {
    devices
        .iter()
        .map(|it| it.verbs_name().to_owned())
        .collect()
}
