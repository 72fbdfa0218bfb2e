//! Running one call of the hook by a container engine.

use std::process::ExitCode;

use anyhow::Result;

use super::call::{Call, Route};
use super::{enroot, oci_hook, precreate, wrapper};
use crate::check::Failure;
use crate::logging::Log;
use crate::process;

impl Call {
    pub(crate) fn run(self) -> ExitCode {
        let mut log = Log {
            host_name: process::host_name(),
            // Nobody may be reading a hook's stderr.
            to_syslog: true,
            ..Log::default()
        };
        let Err(error) = self.dispatch(&mut log) else {
            return ExitCode::SUCCESS;
        };
        match error.downcast_ref::<Failure>() {
            Some(Failure { culprit, .. }) => log.error(&format!("{culprit}: {error:#}")),
            None => log.error(&format!("{error:#}")),
        }
        ExitCode::FAILURE
    }

    fn dispatch(&self, log: &mut Log) -> Result<()> {
        let policy_path = self.policy_path.as_deref();
        match &self.route {
            Route::Enroot => enroot::run(policy_path, log),
            Route::Precreate => precreate::run(policy_path, log),
            Route::Wrapper { args } => wrapper::run(args, policy_path, log),
            Route::Prestart { .. } | Route::Finish(_) => oci_hook::run(self, log),
        }
    }
}
