//! Distance in the PCI tree, for `near=`.

use crate::model::{Device, Function};

/// For each candidate, whether none is closer to `target`. No device is near a target that does not exist.
pub fn nearest<'a>(
    target: Option<&Function>,
    candidates: impl Iterator<Item = Option<&'a Device>>,
) -> Vec<bool> {
    let closenesses: Vec<_> = candidates
        .map(|device| closeness(target?, &device?.function))
        .collect();
    let best = closenesses.iter().flatten().max();
    closenesses
        .iter()
        .map(|closeness| closeness.is_some() && closeness.as_ref() == best)
        .collect()
}

/// The levels of the tree that two functions share (a root complex is one, each switch adds more), then whether
/// they share a NUMA node.
fn closeness(target: &Function, function: &Function) -> Option<(usize, bool)> {
    let shared = target
        .path
        .split('/')
        .zip(function.pci_path()?.split('/'))
        .take_while(|(a, b)| a == b);
    // What leads to a root complex, such as `platform/` on some Arm hosts, is not part of the tree.
    let levels = shared
        .skip_while(|(name, _)| !name.starts_with("pci"))
        .count();
    Some((levels, target.numa == function.numa))
}
