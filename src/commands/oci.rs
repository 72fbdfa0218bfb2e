//! What `prestart` and `finish` share: from the state on stdin into the container's mount namespace.

use anyhow::{Context, Result};

use crate::apply::{DeviceCgroup, Mounter, OwnScope, Rootfs, Target};
use crate::hook::{Inherit, Job, Site};
use crate::input::oci_config::{self, Config};
use crate::input::oci_state::State;
use crate::model::Inventory;
use crate::request::Variables;
use crate::{input, limits, logging};

pub struct Invocation {
    state: State,
    config: Vec<u8>,
    pub variables: Variables,
}

impl Invocation {
    pub fn from_stdin() -> Result<Self> {
        let state = State::read(std::io::stdin().lock())?;
        logging::name_container(&state.id);
        let config = limits::read_file(&state.bundle.join("config.json"), limits::OCI_CONFIG)
            .context("cannot read the config in the state's bundle")?;
        let variables = oci_config::variables(&config).with_context(|| bad_config(&state))?;
        Ok(Self {
            state,
            config,
            variables,
        })
    }

    pub fn config(&self) -> Result<Config> {
        Config::parse(&self.config).with_context(|| bad_config(&self.state))
    }

    pub fn serve(
        &self,
        config: &Config,
        job: Job,
        inherit: Inherit,
        approve: impl Fn(&Inventory) -> Result<()>,
    ) -> Result<()> {
        let pid = self.state.pid()?;
        let rootfs = config
            .rootfs(&self.state.bundle)
            .with_context(|| bad_config(&self.state))?;
        let target = Target::open(pid, &rootfs, &config.system_mounts())?;
        // A rootless runtime cannot have set a device filter, and its hook cannot change one.
        let may_grant = job.policy.grants(&job.container) && input::is_real_root();
        let cgroup = may_grant.then(|| {
            DeviceCgroup::of(
                &target,
                &OwnScope::new(config.cgroups_path(), &self.state.id),
            )
        });
        let mounter = Mounter::new()?;
        target.enter()?;
        job.serve(
            &Site {
                mounter,
                rootfs: Rootfs::open(&rootfs)?,
                cgroup: cgroup.as_ref(),
                inherit,
            },
            approve,
        )
        .map(drop)
    }
}

fn bad_config(state: &State) -> String {
    format!(
        "{} is no valid OCI config",
        state.bundle.join("config.json").display()
    )
}
