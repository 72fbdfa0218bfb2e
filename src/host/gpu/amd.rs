//! Which of AMD's GPUs each render node belongs to.

use std::rc::Rc;

use super::model::{Maker, RenderNode};
use crate::host::fact::Fact;
use crate::host::file_name::number_after;
use crate::host::pci::Function;
use crate::host::pci_address::PciAddress;
use crate::host::source::Source;

const KFD_NODES: &str = "class/kfd/kfd/topology/nodes";

pub(crate) fn render_nodes(source: &Rc<Source>) -> Vec<RenderNode> {
    let sys = &source.sys;
    let mut nodes = Vec::new();
    // A partition has no PCI parent, so only the compute driver can tell its GPU.
    for name in sys.list(KFD_NODES).unwrap_or_default() {
        let properties = sys.read_whole(&format!("{KFD_NODES}/{name}/properties"));
        nodes.extend(node_in(&String::from_utf8_lossy(
            &properties.unwrap_or_default(),
        )));
    }
    for name in sys.list("class/drm").unwrap_or_default() {
        if let Some(minor) = number_after("renderD", &name)
            && nodes.iter().all(|node: &RenderNode| node.minor != minor)
            && let Some(gpu) = parent_of(source, &name)
        {
            nodes.push(RenderNode { gpu, minor });
        }
    }
    nodes.sort_unstable();
    nodes
}

/// `None` for a CPU, which has a node there too.
fn node_in(properties: &str) -> Option<RenderNode> {
    let value = |key: &str| {
        let mut lines = properties.lines().filter_map(|line| line.split_once(' '));
        let (_, value) = lines.find(|(name, _)| *name == key)?;
        value.trim().parse::<u32>().ok()
    };
    let minor = value("drm_render_minor").filter(|&minor| minor > 0)?;
    // The low three bits would be the function's, but count the partitions.
    let (domain, location) = (value("domain").unwrap_or(0), value("location_id")?);
    let address = format!("{domain:x}:{:x}:{:x}.0", location >> 8, location >> 3 & 31);
    Some(RenderNode {
        gpu: PciAddress::parse(&address)?,
        minor,
    })
}

/// The entry is at `FUNCTION/drm/NAME`.
fn parent_of(source: &Rc<Source>, name: &str) -> Option<PciAddress> {
    let entry = Function::behind(source, &format!("class/drm/{name}"))?;
    let path = entry.path().strip_suffix(&format!("/drm/{name}"))?;
    let function = Function::at(source, path.to_owned());
    let is_amds = function.vendor() == Fact::Known(Maker::Amd.vendor());
    function.pci().filter(|_| is_amds)
}
