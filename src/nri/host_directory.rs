//! The hook and its settings on the host. Containers' configs name the hook and the policy, so those
//! are only ever replaced in one step, and are never removed.

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use nix::unistd::{AccessFlags, access};

use super::findings::{Listener, SocketOwner};
use super::messages::Hook;
use super::news::News;
use super::settings::{Settings, Texts, put_file};
use super::state::Shared;
use crate::cli::admin::{NRI_POLICY_FILE_NAME, NriArgs};
use crate::{input_limits, output};

const HOOK: &str = "rdma-hook";

pub(crate) struct HostDirectory<'a> {
    path: PathBuf,
    args: &'a NriArgs,
    pub in_force: Settings,
    /// What is wrong with the plugin's own files, or with copying them.
    fault: Option<String>,
    /// The hook that this plugin has put there.
    hook_inode: u64,
    /// Each plugin holds a shared lock on the directory. That tells another, and `doctor`, of it.
    lock: File,
    listener: Option<Listener>,
    news: News,
}

impl<'a> HostDirectory<'a> {
    /// Puts the files in place.
    pub(crate) fn furnish(args: &'a NriArgs) -> Result<Self> {
        let (in_force, fault) = match Settings::read(&args.config) {
            Ok(settings) => (settings, None),
            // The host's copy will not do, since it may be an uninstalled release's.
            Err(error) => match last_good_settings(args) {
                Some(settings) => (settings, Some(error)),
                None => return Err(error),
            },
        };
        output::make_directory(&args.host_dir)?;
        let mut directory = Self {
            path: std::path::absolute(&args.host_dir)?,
            args,
            in_force,
            fault: None,
            hook_inode: 0,
            lock: File::open(&args.host_dir)?,
            listener: None,
            news: News::default(),
        };
        let _ = directory.lock.try_lock_shared();
        directory.report(fault.as_ref());
        // The hook comes first, because a new policy may have keys that an old hook would refuse.
        directory.put_hook()?;
        directory.in_force.texts.put_into(&directory.path)?;
        directory.remember_settings();
        Ok(directory)
    }

    pub(crate) fn hook_call(&self) -> Result<Hook> {
        let directory = self.path.to_str().context("--host-dir is not UTF-8")?;
        let policy = format!("--config={directory}/{NRI_POLICY_FILE_NAME}");
        Ok(Hook {
            path: format!("{directory}/{HOOK}"),
            args: [HOOK, &policy, "prestart", "--no-grant"]
                .map(str::to_owned)
                .into(),
            // Nothing reads this, but a hook without any variable would inherit the runtime's.
            env: vec!["RDMA_HOOK_ROUTE=nri".to_owned()],
        })
    }

    pub(crate) fn is_current(&self) -> bool {
        self.fault.is_none()
    }

    /// Returns whether the settings have changed. After an error the host lacks a file, and the plugin
    /// must end: each container that it adjusted would fail.
    pub(crate) fn keep_current(&mut self) -> Result<bool> {
        self.restore_files()?;
        let changed = self.take_changed_settings();
        self.report(changed.as_ref().err());
        Ok(changed.unwrap_or_default())
    }

    /// A file that has gone is put back at once. One that has changed may be a newer plugin's, so
    /// that waits until this is the only one, as after an upgrade that was rolled back.
    fn restore_files(&mut self) -> Result<()> {
        let hook = self.path.join(HOOK).metadata().ok();
        if hook.is_none_or(|hook| hook.ino() != self.hook_inode && self.is_only_plugin()) {
            self.put_hook()?;
        }
        let texts = Texts::read(&self.path.join(NRI_POLICY_FILE_NAME)).ok();
        if texts.is_none_or(|texts| texts != self.in_force.texts && self.is_only_plugin()) {
            self.in_force.texts.put_into(&self.path)?;
        }
        // The test for other plugins gives this lock up.
        let _ = self.lock.try_lock_shared();
        Ok(())
    }

    /// The newest plugin gets the findings, and an older one takes them back once it is the only one.
    /// A failure is only logged, because containers are served without this.
    pub(crate) fn keep_listening(&mut self, shared: &Arc<Shared>) {
        let must_listen = match self.listener.as_ref().map(Listener::owner_of_path) {
            Some(SocketOwner::ThisPlugin) => false,
            Some(SocketOwner::AnotherPlugin) => self.is_only_plugin(),
            Some(SocketOwner::Nobody) | None => true,
        };
        if must_listen {
            let started = Listener::start(&self.path, shared);
            let error = started.as_ref().err();
            self.news
                .warn(error.map(|it| format!("cannot listen for what the hook finds: {it:#}")));
            self.listener = started.ok();
        }
        // `is_only_plugin` has tried to make the lock exclusive.
        let _ = self.lock.try_lock_shared();
    }

    fn is_only_plugin(&self) -> bool {
        self.lock.try_lock().is_ok()
    }

    fn take_changed_settings(&mut self) -> Result<bool> {
        let texts = Texts::read(&self.args.config)?;
        if texts == self.in_force.texts {
            return Ok(false);
        }
        let settings = Settings::parse(texts, &self.args.config)?;
        settings.texts.put_into(&self.path)?;
        self.in_force = settings;
        self.remember_settings();
        log::info!("the changed policy is in force");
        Ok(true)
    }

    fn remember_settings(&self) {
        if let Some(directory) = &self.args.pod_dir
            && let Err(error) = self.in_force.texts.put_into(directory)
        {
            log::warn!("{error:#}");
        }
    }

    fn report(&mut self, error: Option<&anyhow::Error>) {
        let fault = error.map(|error| format!("{error:#}"));
        if let Some(message) = &fault
            && fault != self.fault
        {
            log::error!("{message}; the last good policy stays in force");
        }
        self.fault = fault;
    }

    fn put_hook(&mut self) -> Result<()> {
        let beside_plugin = std::env::current_exe()?.with_file_name(HOOK);
        let program = input_limits::read_file(&beside_plugin, input_limits::INSTALLED_FILE)
            .context("the hook must be in the plugin's own directory")?;
        let path = self.path.join(HOOK);
        put_file(&path, &program, 0o755)?;
        self.hook_inode = path.metadata()?.ino();
        access(&path, AccessFlags::X_OK).with_context(|| {
            let path = path.display();
            format!("{path} cannot be run; choose a directory that is not mounted noexec")
        })
    }
}

fn last_good_settings(args: &NriArgs) -> Option<Settings> {
    Settings::read(&args.pod_dir.as_ref()?.join(NRI_POLICY_FILE_NAME)).ok()
}
