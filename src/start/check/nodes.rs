//! `device`: the container's user can open each node.

use nix::errno::Errno;
use nix::libc::mode_t;

use super::in_sight::Opener;
use super::wording::with_remedy;
use crate::host::{Device, NodeFile};

pub(crate) fn closed_nodes(given: &[&Device], opener: Opener) -> Option<String> {
    let mut faults = Vec::new();
    for device in given {
        let node = device.verbs();
        if let NodeFile::Device { mode, .. } = node.file
            && is_closed(device, opener)
        {
            faults.push(format!(
                "this user cannot open {} (mode {mode:04o}) of {}",
                node.path(),
                device.label()
            ));
        }
    }
    let remedy = "give it the mode 0666 on the host, as rdma-core's udev rule does; under SELinux, \
                  see `rdma-hook doctor`";
    with_remedy(&faults, remedy)
}

fn is_closed(device: &Device, opener: Opener) -> bool {
    const READ_AND_WRITE: mode_t = 0o6;
    let (dev, path) = (
        &device.source().dev,
        format!("infiniband/{}", device.verbs_name()),
    );
    match opener {
        Opener::ThisProcess => matches!(dev.try_to_open(&path), Err(Errno::EACCES | Errno::EPERM)),
        Opener::ByMode(_, passed) if passed.made_to_order.contains(device.verbs_name()) => false,
        Opener::ByMode(user, _) => dev.stat(&path).is_ok_and(|file| {
            let shift = if file.st_uid == user.uid {
                6
            } else if user.groups.contains(&file.st_gid) {
                3
            } else {
                0
            };
            file.st_mode >> shift & READ_AND_WRITE != READ_AND_WRITE
        }),
        Opener::Nobody => false,
    }
}
