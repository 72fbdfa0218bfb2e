//! Whether a container's user may enter its working directory. crun does that again, as the user,
//! before each start hook, and stops the container if it cannot.

use std::fs::File;
use std::os::fd::AsFd;
use std::path::Path;

use nix::errno::Errno;

use crate::container_path::{Rule, Walker};
use crate::process;
use crate::start::oci::Config;

/// The container has no mounts yet, so a directory in a volume is looked for in the volume's source.
pub(super) fn is_closed_to_user(config: &Config, bundle: &Path) -> bool {
    let (Some(user), Ok(rootfs)) = (config.user(), config.rootfs(bundle)) else {
        return false;
    };
    let workdir = config.workdir();
    let mut walks = Vec::new();
    match config.mount_above(workdir) {
        None => walks.push((rootfs, workdir)),
        Some((destination, source)) => {
            walks.extend(destination.parent().map(|parent| (rootfs, parent)));
            let source = source.filter(|it| it.is_dir()).map(Path::to_owned);
            walks.extend(source.zip(workdir.strip_prefix(destination).ok()));
        }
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
