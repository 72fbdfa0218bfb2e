//! The checks that need the live host: limits, installed hooks and CDI specs.

use std::collections::BTreeMap;
use std::fs::{File, TryLockError};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use nix::sys::resource::{Resource, getrlimit};

use super::check::{Check, Severity};
use super::finding::Finding;
use super::{daemons, user_files};
use crate::admin::cdi;
use crate::admin::cdi::{Offers, Spec};
use crate::admin::install::{containers_conf, contains, content_of, enroot, files_in, podman};
use crate::check::ENOUGH_MEMLOCK;
use crate::cli::admin::NRI_DIRECTORY;
use crate::host::{Host, Status, selinux};
use crate::policy::{Grant, Policy};
use crate::process::OwnCall;

pub(crate) const CHECKS: [Check; 15] = [
    Check::Memlock,
    Check::EnrootConf,
    Check::StockScript,
    Check::NotInstalled,
    Check::InstalledTwice,
    Check::OutdatedCopy,
    Check::MisplacedPrecreate,
    Check::SystemdPrestart,
    Check::StaleCdi,
    Check::Denied,
    Check::PolicyMode,
    Check::LogFile,
    Check::EngineConfig,
    Check::RuntimeOrder,
    Check::Selinux,
];

const CDI_DIRECTORIES: [&str; 2] = ["/etc/cdi", "/var/run/cdi"];

pub(crate) fn check(host: &Host, policy: &Policy) -> Result<Vec<Finding>> {
    let mut findings = Vec::new();
    if !host.devices().is_empty() {
        findings.extend(low_memlock());
    }
    let enroot_hooks = check_enroot(host, &mut findings);
    if let Some(request) = enroot::site_request() {
        let message = format!("{request}, so a default in the policy never applies under enroot");
        let finding = Check::EnrootConf.finding(message, "remove that line, and set \"default\"");
        findings.push(finding.note_if(policy.default.is_none()));
    }
    findings.extend(user_files::check(policy, !enroot_hooks.is_empty()));
    let oci_hooks = check_oci_hooks(policy, &mut findings);
    let specs = check_cdi(host, policy, &mut findings)?;
    let has_wrapper = daemons::check(policy, &mut findings);
    let has_oci_route = !oci_hooks.is_empty() || specs > 0 || has_wrapper;

    // With `grant` off, only CDI adds nodes. Others are the runtime's, and have the right label.
    if !host.devices().is_empty() && (policy.grant != Grant::Never || specs > 0) {
        findings.extend(selinux_boolean().map(|it| it.note_if(!has_oci_route)));
    }
    for hooks in [&enroot_hooks, &oci_hooks] {
        if hooks.len() > 1 {
            let message = format!(
                "the hook is installed twice, and runs each time: {}",
                hooks.join(", ")
            );
            findings.push(Check::InstalledTwice.finding(message, "keep one"));
        }
    }
    if enroot_hooks.is_empty() && !has_oci_route && !nri_plugin_runs() {
        findings.push(Check::NotInstalled.finding(
            "the hook is not installed for enroot, podman, CRI-O, Docker or containerd, and there \
             is no CDI spec",
            "run `rdma-hook install` with enroot, podman, docker or containerd",
        ));
    }
    Ok(findings)
}

/// The plugin's files outlast it, so its lock on their directory is what tells. That directory may
/// be another, if this program is the plugin's copy.
fn nri_plugin_runs() -> bool {
    let own_path = std::env::current_exe().unwrap_or_default();
    let directories = [Some(Path::new(NRI_DIRECTORY)), own_path.parent()];
    directories.into_iter().flatten().any(|path| {
        File::open(path).is_ok_and(|it| matches!(it.try_lock(), Err(TryLockError::WouldBlock)))
    })
}

fn selinux_boolean() -> Option<Finding> {
    selinux::denies_hosts_nodes().then(|| {
        Check::Selinux.finding(
            "SELinux is enforcing with container_use_devices off, so a confined container cannot \
             open a node that the hook binds from the host",
            "run `setsebool -P container_use_devices on`, or have the engine pass the nodes",
        )
    })
}

fn low_memlock() -> Option<Finding> {
    let (limit, _) = getrlimit(Resource::RLIMIT_MEMLOCK).ok()?;
    if limit >= ENOUGH_MEMLOCK {
        return None;
    }
    Some(Check::Memlock.finding(
        format!(
            "this shell's memlock limit is {} KiB, too low to register a job's memory",
            limit / 1024
        ),
        "make it unlimited: limits.conf, LimitMEMLOCK= for slurmd or the container daemon, or \
         --ulimit memlock=-1; in a Slurm job, also PropagateResourceLimitsExcept=MEMLOCK",
    ))
}

/// Returns where the hook is installed.
fn check_enroot(host: &Host, findings: &mut Vec<Finding>) -> Vec<String> {
    let own_binary = content_of(Path::new("/proc/self/exe"));
    let mut hooks = Vec::new();
    for path in active_enroot_hooks() {
        let (content, shown) = (content_of(&path), path.display());
        let is_ours = enroot::is_our_binary(&content);
        if is_ours && content != own_binary {
            let message = format!("{shown} is another build of rdma-hook than this one");
            let remedy = "run `rdma-hook install enroot` again";
            findings.push(Check::OutdatedCopy.finding(message, remedy));
        }
        if !is_ours && contains(&content, "/infiniband_verbs/") {
            findings.push(stock_script(host, &path));
        } else if contains(&content, "rdma-hook") {
            hooks.push(shown.to_string());
        }
    }
    hooks
}

pub(super) fn serves_enroot() -> bool {
    let mut hooks = active_enroot_hooks().into_iter();
    hooks.any(|path| contains(&content_of(&path), "rdma-hook"))
}

fn active_enroot_hooks() -> Vec<PathBuf> {
    let mut hooks = Vec::new();
    for directory in [enroot::system_directory(), enroot::user_directory().ok()]
        .into_iter()
        .flatten()
    {
        hooks.extend(files_in(&directory, "sh"));
    }
    hooks.retain(|path| path.metadata().is_ok_and(|file| file.mode() & 0o111 != 0));
    hooks
}

fn stock_script(host: &Host, path: &Path) -> Finding {
    let mut devices = host.devices().iter();
    let fails_now = devices.any(|device| device.is_mellanox() && device.status() == Status::Held);
    let message = format!(
        "enroot's stock script {} is still active, and fails whenever a pod holds a VF",
        path.display()
    );
    let finding = Check::StockScript.finding(message, "run `rdma-hook install enroot`");
    finding.error_if(fails_now)
}

/// Returns where the hook is installed, once for each stage.
fn check_oci_hooks(policy: &Policy, findings: &mut Vec<Finding>) -> Vec<String> {
    let uses_systemd = Path::new("/run/systemd/system").is_dir()
        && containers_conf::cgroup_manager().as_deref() != Some("cgroupfs");
    if let Ok(Some(fault)) = podman::fault() {
        findings.push(Check::EngineConfig.finding(fault, "run `rdma-hook install podman` again"));
    }
    if let Ok(true) = podman::lacks_runtime_scripts() {
        let message = "podman's runtimes are not set up as `install` would now, so `podman exec` and `podman update` may go without the hook";
        let finding = Check::EngineConfig.finding(message, "run `rdma-hook install podman` again");
        findings.push(finding.with_severity(Severity::Note));
    }
    let mut hooks = Vec::new();
    for path in active_oci_hooks() {
        let shown = path.display();
        let stages = podman::stages_of_our_hook(&content_of(&path));
        let may_grant =
            policy.grant != Grant::Never && stages.iter().any(|stage| stage != "precreate");
        if uses_systemd && may_grant {
            findings.push(Check::SystemdPrestart.finding(
                format!(
                    "{shown} grants devices at prestart, which `systemctl daemon-reload` undoes \
                     under the systemd cgroup driver"
                ),
                "use precreate (`rdma-hook install podman`) or CDI, or set grant = false",
            ));
        }
        if path.parent().is_some_and(podman::is_shared_directory)
            && stages.iter().any(|stage| stage == "precreate")
        {
            findings.push(Check::MisplacedPrecreate.finding(
                format!("{shown} is a precreate hook, on which `podman build` and CRI-O fail"),
                "remove it, and run `rdma-hook install podman`",
            ));
        }
        for stage in stages {
            hooks.push(format!("{shown} ({stage})"));
        }
    }
    hooks
}

/// A file masks its namesake in an earlier directory.
fn active_oci_hooks() -> Vec<PathBuf> {
    let mut by_name = BTreeMap::new();
    for directory in podman::directories_in_use() {
        for path in files_in(&directory, "json") {
            by_name.insert(path.file_name().map(ToOwned::to_owned), path);
        }
    }
    by_name.into_values().collect()
}

/// Returns how many specs there are.
fn check_cdi(host: &Host, policy: &Policy, findings: &mut Vec<Finding>) -> Result<usize> {
    let mut count = 0;
    for path in CDI_DIRECTORIES
        .iter()
        .flat_map(|directory| files_in(Path::new(directory), "json"))
    {
        let content = content_of(&path);
        if !contains(&content, cdi::KIND) {
            continue;
        }
        count += 1;
        let (current, _) = Spec::of(&Offers::of(host, policy)?, &OwnCall::new(None)?);
        let spec = usable_spec(&content, host);
        let fault = match &spec {
            Ok(spec) if spec.offers_the_same_as(&current) => continue,
            Ok(_) => "it offers other devices than the host and the policy now do".to_owned(),
            Err(error) => error.to_string(),
        };
        let path = path.display();
        let finding = Check::StaleCdi.finding(
            format!("the CDI spec {path} is stale: {fault}"),
            format!("run `rdma-hook cdi --output {path}`"),
        );
        findings.push(finding.error_if(spec.is_err()));
    }
    Ok(count)
}

fn usable_spec(content: &[u8], host: &Host) -> Result<Spec> {
    let spec: Spec = serde_json::from_slice(content)?;
    spec.check(host)?;
    Ok(spec)
}
