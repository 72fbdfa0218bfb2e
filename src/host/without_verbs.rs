//! RDMA hardware that has no verbs node, and so can be given to no container.

use std::collections::HashSet;
use std::rc::Rc;

use super::device::{Class, Device};
use super::net::uppers;
use super::pci::Function;
use super::source::Source;

#[derive(Clone, Debug)]
pub(crate) struct WithoutVerbs {
    pub function: Function,
    /// The RDMA device, if the driver registered one.
    pub name: Option<String>,
    pub interfaces: Vec<String>,
    pub upper_interfaces: Vec<String>,
}

impl WithoutVerbs {
    /// `mellanox_links` lead, below `/sys`, to functions of Mellanox's drivers that have no verbs
    /// node.
    pub(crate) fn read_all(
        source: &Rc<Source>,
        devices: &[Device],
        mellanox_links: &[String],
    ) -> Vec<Self> {
        let with_verbs: HashSet<_> = devices.iter().map(|it| it.function.path()).collect();
        let mut found = Vec::new();
        for name in source.sys.list("class/infiniband").unwrap_or_default() {
            let target = source.sys.read_link(&format!("class/infiniband/{name}"));
            if let Some(path) = Class::Devices.parent_in(&target.unwrap_or_default(), &name)
                && !with_verbs.contains(path)
            {
                found.push(Self::on(Function::at(source, path.to_owned()), Some(name)));
            }
        }
        let registered: HashSet<_> = found
            .iter()
            .map(|it| it.function.path().to_owned())
            .collect();
        for link in mellanox_links {
            if let Some(function) = Function::behind(source, link)
                && !registered.contains(function.path())
            {
                found.push(Self::on(function, None));
            }
        }
        Self::sort(&mut found);
        found
    }

    pub(crate) fn sort(list: &mut [Self]) {
        list.sort_unstable_by(|a, b| {
            (a.function.path(), &a.name).cmp(&(b.function.path(), &b.name))
        });
    }

    fn on(function: Function, name: Option<String>) -> Self {
        let sys = &function.source.sys;
        let interfaces = function.read_interfaces(sys).known().unwrap_or_default();
        let upper_interfaces = uppers::read(sys, function.path(), &interfaces);
        Self {
            function,
            name,
            interfaces,
            upper_interfaces: upper_interfaces.known().unwrap_or_default(),
        }
    }
}
