//! The checks that need the live host: limits, installed hooks and CDI specs.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use nix::sys::resource::{Resource, getrlimit};

use super::Finding;
use super::Severity::{self, Error, Warning};
use crate::install::{self, contains, enroot, files_in, podman, read_small};
use crate::model::{Inventory, Status};
use crate::phrase::joined;
use crate::policy::Policy;
use crate::render::cdi::{self, Spec};
use crate::render::config_edits::FinishHook;

pub const CHECKS: [&str; 8] = [
    "memlock",
    "stock-script",
    "not-installed",
    "installed-twice",
    "outdated-copy",
    "misplaced-precreate",
    "systemd-prestart",
    "stale-cdi",
];

const LOW_MEMLOCK: u64 = 1 << 30;
const CDI_DIRECTORIES: [&str; 2] = ["/etc/cdi", "/var/run/cdi"];
const DAEMON_CONFIGS: [&str; 2] = ["/etc/docker/daemon.json", "/etc/containerd/config.toml"];

pub fn check(inventory: &Inventory, policy: &Policy) -> Result<Vec<Finding>> {
    let mut findings = Vec::from_iter(memlock().filter(|_| !inventory.devices.is_empty()));
    let enroot_hooks = check_enroot(inventory, &mut findings);
    let oci_hooks = check_oci_hooks(policy, &mut findings);
    let specs = check_cdi(inventory, policy, &mut findings)?;
    let has_wrapper = DAEMON_CONFIGS
        .iter()
        .any(|path| contains(&read_small(Path::new(path)), "rdma-hook"));

    for hooks in [&enroot_hooks, &oci_hooks]
        .into_iter()
        .filter(|hooks| hooks.len() > 1)
    {
        let message = format!(
            "the hook is installed twice, and runs each time: {}",
            joined(hooks, ", ")
        );
        findings.push(Warning.finding("installed-twice", message, "keep one"));
    }
    if enroot_hooks.is_empty() && oci_hooks.is_empty() && specs == 0 && !has_wrapper {
        let message = "the hook is not installed for enroot, podman, CRI-O, Docker or containerd, and there is no CDI spec";
        findings.push(Warning.finding(
            "not-installed",
            message,
            "run `rdma-hook install enroot` or `rdma-hook install podman`",
        ));
    }
    Ok(findings)
}

fn memlock() -> Option<Finding> {
    let (limit, _) = getrlimit(Resource::RLIMIT_MEMLOCK)
        .ok()
        .filter(|&(limit, _)| limit < LOW_MEMLOCK)?;
    Some(Warning.finding(
        "memlock",
        format!("this shell's memlock limit is {} KiB, too low to register a job's memory", limit / 1024),
        "make it unlimited: limits.conf, LimitMEMLOCK= for slurmd or the container daemon, or --ulimit memlock=-1",
    ))
}

/// Returns where the hook is installed.
fn check_enroot(inventory: &Inventory, findings: &mut Vec<Finding>) -> Vec<String> {
    let directories = enroot::system_directory()
        .into_iter()
        .chain(enroot::user_directory().ok());
    let is_executable = |path: &PathBuf| path.metadata().is_ok_and(|file| file.mode() & 0o111 != 0);
    let own_binary = read_small(Path::new("/proc/self/exe"));
    let mut hooks = Vec::new();
    for path in directories
        .flat_map(|directory| files_in(&directory, "sh"))
        .filter(is_executable)
    {
        let (content, shown) = (read_small(&path), path.display());
        if enroot::is_our_binary(&content) && content != own_binary {
            let message = format!("{shown} is another build of rdma-hook than this one");
            findings.push(Warning.finding(
                "outdated-copy",
                message,
                "run `rdma-hook install enroot` again",
            ));
        }
        if !enroot::is_our_binary(&content) && contains(&content, "/infiniband_verbs/") {
            let fails_now = inventory
                .devices
                .iter()
                .any(|device| device.is_mellanox() && device.status() == Status::Held);
            let message = format!(
                "enroot's stock script {shown} is still active, and fails whenever a pod holds a VF"
            );
            findings.push(Severity::error_if(fails_now).finding(
                "stock-script",
                message,
                "run `rdma-hook install enroot`",
            ));
        } else if contains(&content, "rdma-hook") {
            hooks.push(shown.to_string());
        }
    }
    hooks
}

/// Returns where the hook is installed, once for each stage.
fn check_oci_hooks(policy: &Policy, findings: &mut Vec<Finding>) -> Vec<String> {
    // A file masks its namesake in an earlier directory.
    let files = podman::directories_in_use()
        .into_iter()
        .flat_map(|directory| files_in(&directory, "json"));
    let files: BTreeMap<_, _> = files
        .map(|path| (path.file_name().map(ToOwned::to_owned), path))
        .collect();
    let uses_systemd = Path::new("/run/systemd/system").is_dir()
        && podman::cgroup_manager().as_deref() != Some("cgroupfs");
    let mut hooks = Vec::new();
    for path in files.values() {
        let stages = podman::stages_of_our_hook(&read_small(path));
        if uses_systemd
            && policy.grant != Some(false)
            && stages.iter().any(|stage| stage != "precreate")
        {
            findings.push(Warning.finding(
                "systemd-prestart",
                format!("{} grants devices at prestart, which `systemctl daemon-reload` undoes under the systemd cgroup driver", path.display()),
                "use precreate (`rdma-hook install podman`) or CDI, or set grant = false",
            ));
        }
        if path.parent().is_some_and(podman::is_shared_directory)
            && stages.iter().any(|stage| stage == "precreate")
        {
            let message = format!(
                "{} is a precreate hook, on which `podman build` and CRI-O fail",
                path.display()
            );
            findings.push(Error.finding(
                "misplaced-precreate",
                message,
                "remove it, and run `rdma-hook install podman`",
            ));
        }
        hooks.extend(
            stages
                .iter()
                .map(|stage| format!("{} ({stage})", path.display())),
        );
    }
    hooks
}

/// Returns how many specs there are.
fn check_cdi(inventory: &Inventory, policy: &Policy, findings: &mut Vec<Finding>) -> Result<usize> {
    let mut count = 0;
    for path in CDI_DIRECTORIES
        .iter()
        .flat_map(|directory| files_in(Path::new(directory), "json"))
    {
        let content = read_small(&path);
        if !contains(&content, cdi::KIND) {
            continue;
        }
        count += 1;
        let (current, _) = Spec::of(
            inventory,
            policy,
            &FinishHook::new(&install::own_path()?, None)?,
        )?;
        let spec = serde_json::from_slice::<Spec>(&content).map_err(anyhow::Error::from);
        let (severity, fault) = match spec.and_then(|spec| spec.check(inventory).map(|()| spec)) {
            Ok(spec) if spec.offers_the_same_as(&current) => continue,
            Ok(_) => (
                Warning,
                "it offers other devices than the host and the policy now do".to_owned(),
            ),
            Err(error) => (Error, error.to_string()),
        };
        let path = path.display();
        findings.push(severity.finding(
            "stale-cdi",
            format!("the CDI spec {path} is stale: {fault}"),
            format!("run `rdma-hook cdi --output {path}`"),
        ));
    }
    Ok(count)
}
