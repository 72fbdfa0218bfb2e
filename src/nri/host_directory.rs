//! The hook and its policy on the host. Containers' configs name these two paths, so the files are
//! only ever replaced in one step, and are never removed.

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use nix::unistd::{AccessFlags, access};

use super::messages::Hook;
use crate::start::policy::Policy;
use crate::start::{limits, output};

const HOOK: &str = "rdma-hook";
const POLICY: &str = "config.toml";

pub(crate) struct HostDirectory {
    path: PathBuf,
    /// The plugin's own policy file, of which the host has a copy.
    source: PathBuf,
    /// The text of the policy that is in force.
    in_force: Vec<u8>,
    /// What is wrong with `source`, or with copying it.
    fault: Option<String>,
    /// The hook that this plugin has put there.
    hook_inode: u64,
    /// Each plugin holds a shared lock on the directory. That tells another, and `doctor`, of it.
    lock: File,
}

impl HostDirectory {
    /// Puts both files in place, and returns the policy that is then in force.
    pub(crate) fn furnish(path: &Path, source: &Path) -> Result<(Self, Policy)> {
        output::make_directory(path)?;
        let lock = File::open(path)?;
        let _ = lock.try_lock_shared();
        let mut directory = Self {
            path: std::path::absolute(path)?,
            source: source.to_owned(),
            in_force: Vec::new(),
            fault: None,
            hook_inode: 0,
            lock,
        };
        let (text, policy) = match read_policy(source) {
            Ok(read) => read,
            // The host's copy is the last good policy of an earlier plugin.
            Err(error) => match read_policy(&path.join(POLICY)) {
                Ok(read) => {
                    directory.report(Some(&error));
                    read
                }
                Err(_) => return Err(error),
            },
        };
        // The hook comes first, because a new policy may have keys that an old hook would refuse.
        directory.put_hook()?;
        directory.put_policy(text)?;
        Ok((directory, policy))
    }

    pub(crate) fn hook_call(&self) -> Result<Hook> {
        let directory = self.path.to_str().context("--host-dir is not UTF-8")?;
        let policy = format!("--config={directory}/{POLICY}");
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

    /// Returns the policy if it has changed. After an error the host lacks a file, and the plugin
    /// must end: each container that it adjusted would fail.
    pub(crate) fn keep_current(&mut self) -> Result<Option<Policy>> {
        self.restore_files()?;
        let changed = self.take_changed_policy();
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
        let policy = limits::read_file(&self.path.join(POLICY), limits::POLICY).ok();
        if policy.is_none_or(|text| text != self.in_force && self.is_only_plugin()) {
            self.put_policy(self.in_force.clone())?;
        }
        // The test for other plugins gives this lock up.
        let _ = self.lock.try_lock_shared();
        Ok(())
    }

    fn is_only_plugin(&self) -> bool {
        self.lock.try_lock().is_ok()
    }

    fn take_changed_policy(&mut self) -> Result<Option<Policy>> {
        let text = limits::read_file(&self.source, limits::POLICY)?;
        if text == self.in_force {
            return Ok(None);
        }
        let policy = Policy::from_bytes(&text, &self.source)?;
        self.put_policy(text)?;
        log::info!("the changed policy is in force");
        Ok(Some(policy))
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

    fn put_policy(&mut self, text: Vec<u8>) -> Result<()> {
        output::replace(&self.path.join(POLICY), &text, Some(0o644))?;
        self.in_force = text;
        Ok(())
    }

    fn put_hook(&mut self) -> Result<()> {
        let beside_plugin = std::env::current_exe()?.with_file_name(HOOK);
        let program = limits::read_file(&beside_plugin, limits::INSTALLED_FILE)
            .context("the hook must be in the plugin's own directory")?;
        let path = self.path.join(HOOK);
        output::replace(&path, &program, Some(0o755))?;
        self.hook_inode = path.metadata()?.ino();
        access(&path, AccessFlags::X_OK).with_context(|| {
            let path = path.display();
            format!("{path} cannot be run; choose a directory that is not mounted noexec")
        })
    }
}

fn read_policy(path: &Path) -> Result<(Vec<u8>, Policy)> {
    let text = limits::read_file(path, limits::POLICY)?;
    let policy = Policy::from_bytes(&text, path)?;
    Ok((text, policy))
}
