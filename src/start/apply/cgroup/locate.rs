//! Finding a container's cgroups, and where its own end and those of its pod or job begin.

use std::fs::File;
use std::os::fd::OwnedFd;
use std::path::Path;

use anyhow::{Result, ensure};
use nix::sys::statfs::{CGROUP_SUPER_MAGIC, CGROUP2_SUPER_MAGIC, FsType, fstatfs};

use crate::input_limits;
use crate::start::apply::target::Target;

/// The names that the runtime may have given to the topmost cgroup that it made for the container.
/// crun puts the process one below that.
pub(crate) struct OwnScope(Vec<String>);

pub(crate) struct Cgroup {
    pub directory: OwnedFd,
    /// Within its hierarchy.
    pub path: String,
}

/// In each hierarchy, the container's own cgroups, from the topmost down to its process's. The
/// kernel enforces both hierarchies, so on a host that has both, either can deny.
pub(crate) struct OwnCgroups {
    pub v1: Vec<Cgroup>,
    pub v2: Vec<Cgroup>,
}

impl OwnScope {
    pub(crate) fn new(cgroups_path: Option<&str>, id: &str) -> Self {
        let Some(path) = cgroups_path else {
            return Self(vec![
                id.to_owned(),
                format!("runc-{id}.scope"),
                format!("crun-{id}.scope"),
            ]);
        };
        // The systemd driver writes `slice:prefix:name`.
        if let [_slice, prefix, name] = path.split(':').collect::<Vec<_>>()[..] {
            return Self(vec![
                format!("{prefix}-{name}.scope"),
                format!("{name}.scope"),
            ]);
        }
        let last_name = path.rsplit('/').find(|name| !name.is_empty());
        Self(Vec::from_iter(last_name.map(str::to_owned)))
    }

    /// From the container's topmost cgroup down to `leaf`. If that cannot be told, just `leaf`.
    fn down_to<'a>(&self, leaf: &'a Path) -> Vec<&'a Path> {
        let levels_above = leaf
            .ancestors()
            .position(|path| self.is_named_by(path))
            .unwrap_or(0);
        let mut paths: Vec<_> = leaf.ancestors().take(levels_above + 1).collect();
        paths.reverse();
        paths
    }

    fn is_named_by(&self, path: &Path) -> bool {
        self.0
            .iter()
            .any(|name| path.file_name() == Some(name.as_ref()))
    }
}

#[derive(Clone, Copy)]
enum Hierarchy {
    /// The one of cgroup v1 that has the `devices` controller.
    V1,
    V2,
}

impl Hierarchy {
    fn magic(self) -> FsType {
        match self {
            Self::V1 => CGROUP_SUPER_MAGIC,
            Self::V2 => CGROUP2_SUPER_MAGIC,
        }
    }

    /// The process's cgroup, from a line of `/proc/PID/cgroup`: `ID:CONTROLLERS:PATH`.
    fn path_in(self, line: &str) -> Option<&Path> {
        let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
        let is_this = match self {
            Self::V1 => lists_devices(controllers),
            Self::V2 => controllers.is_empty(),
        };
        is_this.then_some(Path::new(path))
    }

    /// Which of its cgroups is mounted where, from a line of `/proc/self/mountinfo`.
    fn mount_in(self, line: &str) -> Option<(String, String)> {
        let (mount, file_system) = line.split_once(" - ")?;
        let is_this = match (self, file_system.split_once(' ')?) {
            (Self::V1, ("cgroup", source_and_options)) => {
                lists_devices(source_and_options.split_once(' ')?.1)
            }
            (Self::V2, ("cgroup2", _)) => true,
            _ => false,
        };
        if !is_this {
            return None;
        }
        let mut fields = mount.split(' ').skip(3).map(unescape);
        Some((fields.next()?, fields.next()?))
    }

    fn open(self, path: &Path, mountinfo: &str) -> Option<Cgroup> {
        for (root, mount_point) in mountinfo.lines().filter_map(|line| self.mount_in(line)) {
            // A cgroup outside the hook's cgroup namespace shows as `/../…`, and a later mount may
            // hide this one.
            if let Ok(below) = path.strip_prefix(root)
                && !below.starts_with("..")
                && let Ok(directory) = File::open(Path::new(&mount_point).join(below))
                && fstatfs(&directory).is_ok_and(|found| found.filesystem_type() == self.magic())
            {
                return Some(Cgroup {
                    directory: directory.into(),
                    path: path.display().to_string(),
                });
            }
        }
        None
    }

    /// Empty if the host does not use this hierarchy.
    fn own_cgroups(self, scope: &OwnScope, membership: &str, mountinfo: &str) -> Vec<Cgroup> {
        let Some(leaf) = membership.lines().find_map(|line| self.path_in(line)) else {
            return Vec::new();
        };
        let paths = scope.down_to(leaf).into_iter();
        paths
            .filter_map(|path| self.open(path, mountinfo))
            .collect()
    }
}

pub(crate) fn own_cgroups(target: &Target, scope: &OwnScope) -> Result<OwnCgroups> {
    let membership = target.read("cgroup")?;
    let mountinfo =
        input_limits::read_file(Path::new("/proc/self/mountinfo"), input_limits::PROC_FILE)?;
    let mountinfo = String::from_utf8_lossy(&mountinfo);
    let own = OwnCgroups {
        v1: Hierarchy::V1.own_cgroups(scope, &membership, &mountinfo),
        v2: Hierarchy::V2.own_cgroups(scope, &membership, &mountinfo),
    };
    ensure!(
        !own.v1.is_empty() || !own.v2.is_empty(),
        "no mounted cgroup file system shows the container's cgroup; mount it at /sys/fs/cgroup"
    );
    Ok(own)
}

fn lists_devices(controllers: &str) -> bool {
    controllers.split(',').any(|name| name == "devices")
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

    fn own(cgroups_path: Option<&str>, leaf: &str) -> Vec<String> {
        let paths = OwnScope::new(cgroups_path, "abc").down_to(Path::new(leaf));
        paths
            .iter()
            .map(|path| path.display().to_string())
            .collect()
    }

    #[test]
    fn the_containers_cgroups_start_at_its_own_scope() {
        let scope = "/machine.slice/libpod-abc.scope";
        let leaf = "/machine.slice/libpod-abc.scope/container";
        assert_eq!(own(Some("machine.slice:libpod:abc"), leaf), [scope, leaf]);
        assert_eq!(own(Some("/pod/abc/"), "/pod/abc"), ["/pod/abc"]);
        assert_eq!(
            own(None, "/user/abc/inner"),
            ["/user/abc", "/user/abc/inner"]
        );
        assert_eq!(own(Some("/elsewhere"), "/pod/abc"), ["/pod/abc"]);
    }
}
