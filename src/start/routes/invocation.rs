//! What `prestart` and `finish` share: from the state on stdin into the container's mount
//! namespace.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::{Context, Result};

use super::workdir;
use crate::host::Source;
use crate::logging::{EngineLog, Log};
use crate::start::apply::{ContainerMounts, OwnScope, Target};
use crate::start::oci;
use crate::start::oci::{Config, RuncArguments, State};
use crate::start::request::{Container, StepCaller};
use crate::variables::Variables;
use crate::{input_limits, process};

/// One call of an OCI hook.
pub(crate) struct Invocation {
    state: State,
    config_file: Vec<u8>,
}

impl Invocation {
    pub(crate) fn from_stdin(log: &mut Log) -> Result<Self> {
        let state = State::read(std::io::stdin().lock())?;
        log.container_id = Some(state.id.clone());
        // crun drops what its hooks say, even when they fail.
        if state.is_from_crun() && process::stderr_is_null() {
            log.copy_to_caller();
            log.engine_log = callers_log();
        }
        let config_file =
            input_limits::read_file(&state.bundle.join("config.json"), input_limits::OCI_CONFIG);
        if config_file.is_err() {
            // At a late stage the bundle may be gone, and then the stage is the cause.
            state.ensure_early()?;
        }
        let config_file = config_file.context("cannot read the config in the state's bundle")?;
        Ok(Self { state, config_file })
    }

    /// Parses no more than the variables, so that nothing else in the config can stop a container
    /// that asks for nothing.
    pub(crate) fn variables(&self) -> Result<Variables> {
        oci::variables(&self.config_file).with_context(|| self.bad_config())
    }

    pub(crate) fn config(&self) -> Result<Config> {
        Config::parse(&self.config_file).with_context(|| self.bad_config())
    }

    pub(crate) fn container(&self, config: &Config) -> Container {
        let mut container = config.container(process::is_real_root());
        container.workdir_may_stop_step = container.step_caller == Some(StepCaller::StartHook)
            && self.state.is_from_crun()
            && workdir::may_be_closed(config, &self.state.bundle);
        container
    }

    /// Enters the container. With `grants`, its device cgroup can be opened for the nodes that are added.
    pub(crate) fn enter(
        &self,
        config: &Config,
        source: Source,
        grants: bool,
    ) -> Result<ContainerMounts> {
        let own_cgroups = grants.then(|| OwnScope::new(config.cgroups_path(), &self.state.id));
        let pid = self.state.pid()?;
        let rootfs = config
            .rootfs(&self.state.bundle)
            .with_context(|| self.bad_config())?;
        ContainerMounts::enter(
            Target::open(pid)?,
            source,
            &rootfs,
            &config.system_mounts(),
            config.mount_label(),
            own_cgroups,
        )
    }

    fn bad_config(&self) -> String {
        format!(
            "{} is no valid OCI config",
            self.state.bundle.join("config.json").display()
        )
    }
}

/// The file of the runtime's `--log`. While that holds one message, podman shows that alone, and not
/// the runtime's stderr.
fn callers_log() -> Option<EngineLog> {
    let path = format!("/proc/{}/cmdline", nix::unistd::getppid());
    let command_line = input_limits::read_file(Path::new(&path), input_limits::PROC_FILE).ok()?;
    let words = command_line.split(|&byte| byte == 0).skip(1);
    let words: Vec<_> = words
        .map(|word| OsStr::from_bytes(word).to_owned())
        .collect();
    RuncArguments::parse(&words).engine_log()
}
