//! Whether a container's user may enter its working directory. crun does that again, as the user,
//! before each start hook, and stops the container if it cannot.

use std::fs::File;
use std::os::fd::AsFd;
use std::path::Path;

use nix::errno::Errno;

use crate::container_path::{Rule, Walker};
use crate::process;
use crate::start::oci::Config;

/// Doubt counts as closed. The container's mounts are not in sight, so a directory in a volume is
/// looked for in the volume's source.
pub(super) fn may_be_closed(config: &Config, bundle: &Path) -> bool {
    let Some(workdir) = config.doubtful_workdir() else {
        return false;
    };
    // This process can act as any user but a root without capabilities.
    let (Some(user), Ok(rootfs)) = (config.user(), config.rootfs(bundle)) else {
        return true;
    };
    let mut walks = Vec::new();
    match config.mount_above(workdir) {
        None => walks.push((rootfs.as_path(), workdir)),
        Some((destination, Some(source))) if source.is_absolute() => {
            walks.extend(
                destination
                    .parent()
                    .map(|parent| (rootfs.as_path(), parent)),
            );
            walks.extend(
                workdir
                    .strip_prefix(destination)
                    .ok()
                    .map(|rest| (source, rest)),
            );
        }
        // A tmpfs has no mode until it is mounted.
        Some(_) => return true,
    }
    walks.into_iter().any(|(root, path)| {
        let Ok(root) = File::open(root) else {
            return false;
        };
        process::as_user(&user, || enter(&root, path)) == Some(Err(Errno::EACCES))
    })
}

fn enter(root: &File, path: &Path) -> nix::Result<()> {
    let directory = Walker::new(root.as_fd(), Rule::LinksStayInside).directory(path)?;
    Walker::new(directory.as_fd(), Rule::NoLinks)
        .find(".")
        .map(drop)
}
