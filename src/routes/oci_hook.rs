//! What `prestart` and `finish` share: from the state on stdin into the container's mount
//! namespace.

use anyhow::{Context, Result};

use crate::apply::{Inside, OwnScope, Target};
use crate::decide::Variables;
use crate::limits;
use crate::logging::Log;
use crate::oci::{self, Config, State};

/// One call of an OCI hook.
pub struct Invocation {
    state: State,
    config_file: Vec<u8>,
}

impl Invocation {
    pub fn from_stdin(log: &mut Log) -> Result<Self> {
        let state = State::read(std::io::stdin().lock())?;
        log.container_id = Some(state.id.clone());
        let config_file = limits::read_file(&state.bundle.join("config.json"), limits::OCI_CONFIG)
            .context("cannot read the config in the state's bundle")?;
        Ok(Self { state, config_file })
    }

    /// Parses no more than the variables, so that nothing else in the config can stop a container
    /// that asks for nothing.
    pub fn variables(&self) -> Result<Variables> {
        oci::variables(&self.config_file).with_context(|| self.bad_config())
    }

    pub fn config(&self) -> Result<Config> {
        Config::parse(&self.config_file).with_context(|| self.bad_config())
    }

    /// With `may_grant`, the container's device cgroup is opened too.
    pub fn enter(&self, config: &Config, may_grant: bool) -> Result<Inside> {
        let pid = self.state.pid()?;
        let rootfs = config
            .rootfs(&self.state.bundle)
            .with_context(|| self.bad_config())?;
        let scope = may_grant.then(|| OwnScope::new(config.cgroups_path(), &self.state.id));
        Inside::enter(Target::open(pid)?, &rootfs, &config.system_mounts(), scope)
    }

    fn bad_config(&self) -> String {
        format!(
            "{} is no valid OCI config",
            self.state.bundle.join("config.json").display()
        )
    }
}
