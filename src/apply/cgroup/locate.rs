//! Finding a container's cgroups, and where its own end and those of its pod or job begin.

use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use nix::sys::statfs::{CGROUP_SUPER_MAGIC, CGROUP2_SUPER_MAGIC, FsType, fstatfs};

use super::{Cgroup, Chain};
use crate::apply::Target;

/// What the runtime calls the topmost cgroup that it made for the container. crun puts the process one below that.
pub struct OwnScope(Vec<String>);

impl OwnScope {
    pub fn new(cgroups_path: Option<&str>, id: &str) -> Self {
        let Some(path) = cgroups_path else {
            return Self(vec![
                id.to_owned(),
                format!("runc-{id}.scope"),
                format!("crun-{id}.scope"),
            ]);
        };
        Self(match path.split(':').collect::<Vec<_>>()[..] {
            // The systemd driver's form.
            [_slice, prefix, name] => {
                vec![format!("{prefix}-{name}.scope"), format!("{name}.scope")]
            }
            _ => path
                .rsplit('/')
                .find(|name| !name.is_empty())
                .map(str::to_owned)
                .into_iter()
                .collect(),
        })
    }

    /// From the container's topmost cgroup down to `leaf`. If that cannot be told, just `leaf`.
    fn chain<'a>(&self, leaf: &'a Path) -> Vec<&'a Path> {
        let is_scope = |path: &Path| {
            self.0
                .iter()
                .any(|name| path.file_name().is_some_and(|it| it == name.as_str()))
        };
        let levels = leaf.ancestors().position(is_scope).unwrap_or(0) + 1;
        let mut chain: Vec<_> = leaf.ancestors().take(levels).collect();
        chain.reverse();
        chain
    }
}

/// The chains in the v1 `devices` hierarchy and in the unified one. One that the host does not use is empty.
pub(super) fn chains(target: &Target, scope: &OwnScope) -> Result<(Chain, Chain)> {
    let membership = target.read("cgroup")?;
    let mounts =
        std::fs::read("/proc/self/mountinfo").context("cannot read /proc/self/mountinfo")?;
    let mounts = String::from_utf8_lossy(&mounts);
    let path_in = |is_hierarchy: fn(&str) -> bool| {
        let mut lines = membership
            .lines()
            .filter_map(|line| line.split_once(':')?.1.split_once(':'));
        lines
            .find(|(controllers, _)| is_hierarchy(controllers))
            .map(|(_, path)| Path::new(path))
    };
    let chain = |leaf: Option<&Path>, magic| -> Chain {
        let paths = leaf.map(|leaf| scope.chain(leaf)).unwrap_or_default();
        paths
            .into_iter()
            .filter_map(|path| open(&mounts, magic, path))
            .collect()
    };
    let legacy = chain(path_in(has_devices), CGROUP_SUPER_MAGIC);
    let unified = chain(path_in(str::is_empty), CGROUP2_SUPER_MAGIC);
    ensure!(
        !legacy.is_empty() || !unified.is_empty(),
        "no mounted cgroup file system shows the container's cgroup; mount it at /sys/fs/cgroup"
    );
    Ok((legacy, unified))
}

fn has_devices(list: &str) -> bool {
    list.split(',').any(|name| name == "devices")
}

fn open(mountinfo: &str, magic: FsType, path: &Path) -> Option<Cgroup> {
    mountinfo.lines().find_map(|line| {
        let (mount, filesystem) = line.split_once(" - ")?;
        let is_hierarchy = match filesystem.split(' ').collect::<Vec<_>>()[..] {
            ["cgroup", _, options] => magic == CGROUP_SUPER_MAGIC && has_devices(options),
            ["cgroup2", ..] => magic == CGROUP2_SUPER_MAGIC,
            _ => false,
        };
        let mut fields = mount
            .split(' ')
            .skip(3)
            .filter(|_| is_hierarchy)
            .map(unescape);
        let (root, mount_point) = (fields.next()?, fields.next()?);
        // A cgroup outside the hook's cgroup namespace shows as `/../…`.
        let below = path
            .strip_prefix(root)
            .ok()
            .filter(|below| !below.starts_with(".."))?;
        let directory = File::open(Path::new(&mount_point).join(below)).ok()?;
        // A later mount may hide this one.
        let is_visible = fstatfs(&directory).is_ok_and(|fs| fs.filesystem_type() == magic);
        is_visible.then(|| Cgroup {
            directory: directory.into(),
            path: path.display().to_string(),
        })
    })
}

fn unescape(field: &str) -> String {
    field
        .replace("\\040", " ")
        .replace("\\011", "\t")
        .replace("\\012", "\n")
        .replace("\\134", "\\")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_chain_ends_at_the_containers_own_scope() {
        let chain = |config, leaf| OwnScope::new(config, "abc").chain(Path::new(leaf));
        let paths = |paths: &[&'static str]| {
            paths
                .iter()
                .map(|path| Path::new(*path))
                .collect::<Vec<_>>()
        };
        assert_eq!(
            chain(
                Some("machine.slice:libpod:abc"),
                "/machine.slice/libpod-abc.scope/container"
            ),
            paths(&[
                "/machine.slice/libpod-abc.scope",
                "/machine.slice/libpod-abc.scope/container"
            ])
        );
        assert_eq!(chain(Some("/pod/abc/"), "/pod/abc"), paths(&["/pod/abc"]));
        assert_eq!(
            chain(None, "/user/abc/inner"),
            paths(&["/user/abc", "/user/abc/inner"])
        );
        assert_eq!(chain(Some("/elsewhere"), "/pod/abc"), paths(&["/pod/abc"]));
    }
}
