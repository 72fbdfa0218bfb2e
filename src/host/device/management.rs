//! Finding a device's umad and issm nodes. They are joined to it by `ibdev`, never by number.

use super::class::Class;
use super::node::{Node, node_attribute};
use crate::host::pci::Function;

/// Those of the RDMA device `own_name`, whose verbs node is `verbs_name`.
pub(crate) fn read_nodes(
    function: &Function,
    verbs_name: &str,
    own_name: Option<&str>,
) -> Vec<Node> {
    let source = &function.source;
    let directory = Class::Management.directory_in(function);
    let mut nodes = Vec::new();
    for name in source.sys.list(&directory).unwrap_or_default() {
        if Node::is_management_name(&name)
            && let Some(ibdev) = Node::owner_now(function, &name)
            && (own_name == Some(&ibdev) || is_companion(function, verbs_name, &ibdev))
        {
            let mut node = Node::read(function, &name, Some(ibdev));
            let port = source.sys.read(&node_attribute(function, &name, "port"));
            node.port = port.ok().and_then(|port| port.parse().ok());
            nodes.push(node);
        }
    }
    sort(&mut nodes, own_name);
    nodes
}

/// Puts the device's own nodes before a companion's, umad before issm, and then sorts by number.
pub(crate) fn sort(nodes: &mut [Node], device_name: Option<&str>) {
    nodes.sort_by_cached_key(|node| {
        let is_companions = node.ibdev.as_deref() != device_name;
        let is_issm = node.name.starts_with("issm");
        (
            is_companions,
            node.ibdev.clone(),
            is_issm,
            node.name.len(),
            node.name.clone(),
        )
    });
}

/// Whether the RDMA device `ibdev` has no verbs node of its own, and so goes with the first one
/// on its function, if that is `verbs_name`.
fn is_companion(function: &Function, verbs_name: &str, ibdev: &str) -> bool {
    let source = &function.source;
    let directory = Class::Devices.entry(function, ibdev);
    if function.is_parentless() || source.namespaced_sys().stat(&directory).is_err() {
        return false;
    }
    let verbs_nodes = source
        .sys
        .list(&Class::Verbs.directory_in(function))
        .unwrap_or_default();
    if verbs_nodes.first().map(String::as_str) != Some(verbs_name) {
        return false;
    }
    // A verbs node whose owner cannot be read might be this device's, so that counts against it.
    verbs_nodes.iter().all(|node| {
        let owner = Node::owner_now(function, node);
        owner.is_some_and(|owner| owner != ibdev)
    })
}
