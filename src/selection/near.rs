//! Distance in the PCI tree, for `near=`.

use super::{Hit, Match};
use crate::host::Function;

/// The greater, the nearer.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Closeness {
    /// A root complex is one level of the tree, and each switch adds more.
    shared_levels: usize,
    same_numa_node: bool,
}

/// The candidates that no other is closer to `target` than. None is near a target that does not
/// exist.
pub fn nearest<'host>(target: Option<Function>, candidates: Vec<Hit<'host>>) -> Vec<Hit<'host>> {
    let Some(target) = target else {
        return Vec::new();
    };
    let mut ranked = Vec::new();
    for mut hit in candidates {
        if let Some(closeness) = closeness(&target, &hit.device.function) {
            if hit.device.function.numa().is_unreadable() {
                hit.matched = Match::Unknown;
            }
            ranked.push((hit, closeness));
        }
    }
    let best = ranked.iter().map(|(_, closeness)| *closeness).max();
    let sure = ranked.iter().filter(|(hit, _)| hit.matched == Match::Yes);
    let best_of_the_sure = sure.map(|(_, closeness)| *closeness).max();

    let mut nearest = Vec::new();
    for (mut hit, closeness) in ranked {
        if Some(closeness) == best {
            nearest.push(hit);
        } else if Some(closeness) >= best_of_the_sure {
            // Only devices that may not match at all are closer than this one.
            hit.matched = Match::Unknown;
            nearest.push(hit);
        }
    }
    nearest
}

fn closeness(target: &Function, function: &Function) -> Option<Closeness> {
    let components = target
        .path()
        .split('/')
        .zip(function.pci_path()?.split('/'));
    let shared = components.take_while(|(a, b)| a == b);
    // What leads to a root complex, such as `platform/` on some Arm hosts, is not part of the tree.
    let shared_levels = shared
        .skip_while(|(name, _)| !name.starts_with("pci"))
        .count();
    // A node that cannot be read might be the same.
    let same_numa_node = function.numa().is_unreadable() || function.numa() == target.numa();
    Some(Closeness {
        shared_levels,
        same_numa_node,
    })
}
