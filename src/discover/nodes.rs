//! Nodes: their sysfs entries, joined by `ibdev`, and their files in the host's `/dev`.

use nix::libc::{S_IFCHR, S_IFMT};

use super::Host;
use crate::model::{Class, Device, DeviceNumber, Node, NodeFile, RDMA_CM, UdevLink, is_file_name};

impl Host {
    /// A node that belongs to no RDMA device, taken as `/dev` has it.
    pub fn other_node(&self, name: &str) -> Option<Node> {
        let file @ NodeFile::Device { number, .. } = self.node_file(name) else {
            return None;
        };
        Some(Node {
            number: Some(number),
            file,
            ..Node::named(name)
        })
    }

    pub(super) fn rdma_cm(&self) -> Option<Node> {
        match self.sys.read("class/misc/rdma_cm/dev") {
            Ok(number) => Some(Node {
                number: number.parse().ok(),
                file: self.node_file(RDMA_CM),
                ..Node::named(RDMA_CM)
            }),
            // The minor number is dynamic, so a node that outlived its module may now be another driver's.
            Err(_) => self.other_node(RDMA_CM).filter(|node| {
                node.number
                    .is_some_and(|number| self.sys.stat(&format!("dev/char/{number}")).is_err())
            }),
        }
    }

    pub(super) fn udev_links(&self) -> Vec<UdevLink> {
        let mut links = Vec::new();
        for directory in UdevLink::DIRECTORIES {
            let Ok(tree) = self.dev.below(&format!("infiniband/{directory}")) else {
                continue;
            };
            for name in tree.list(".").unwrap_or_default() {
                let target = tree.read_link(&name).unwrap_or_default();
                if let Some(node) = target.strip_prefix("../").filter(|node| is_file_name(node)) {
                    links.push(UdevLink {
                        directory,
                        name,
                        node: node.to_owned(),
                    });
                }
            }
        }
        links
    }

    /// The RDMA device that the directory `entry` of `/sys` belongs to at this moment; empty if that cannot be read.
    pub fn ibdev(&self, entry: &str) -> String {
        self.sys
            .read(&format!("{entry}/ibdev"))
            .ok()
            .filter(|name| is_file_name(name))
            .unwrap_or_default()
    }

    pub(super) fn locate(&self, node: &mut Node, entry: &str) {
        node.number = self
            .sys
            .read(&format!("{entry}/dev"))
            .ok()
            .and_then(|number| number.parse().ok());
        node.file = self.node_file(&node.name);
    }

    pub(super) fn management_nodes(&self, device: &Device) -> Vec<Node> {
        let directory = Class::Management.entry(&device.function, "");
        let mut nodes = Vec::new();
        for name in self.sys.list(&directory).unwrap_or_default() {
            let entry = format!("{directory}{name}");
            let mut node = Node {
                ibdev: self.ibdev(&entry),
                ..Node::named(name)
            };
            let belongs = !node.ibdev.is_empty()
                && (node.ibdev == device.name() || self.is_companion(device, &node.ibdev));
            if belongs && Node::is_management_name(&node.name) {
                self.locate(&mut node, &entry);
                node.port = self
                    .sys
                    .read(&format!("{entry}/port"))
                    .ok()
                    .and_then(|port| port.parse().ok());
                nodes.push(node);
            }
        }
        nodes
    }

    /// Whether `ibdev`, on the same function as `device`, has no verbs node of its own and so goes with `device`.
    fn is_companion(&self, device: &Device, ibdev: &str) -> bool {
        let function = &device.function;
        if function.is_parentless()
            || self
                .namespaced_sys()
                .stat(&Class::Devices.entry(function, ibdev))
                .is_err()
        {
            return false;
        }
        let siblings = self
            .sys
            .list(&Class::Verbs.entry(function, ""))
            .unwrap_or_default();
        let may_own = |sibling: &String| {
            [ibdev, ""].contains(&self.ibdev(&Class::Verbs.entry(function, sibling)).as_str())
        };
        siblings.first() == Some(&device.verbs.name) && !siblings.iter().any(may_own)
    }

    fn node_file(&self, name: &str) -> NodeFile {
        match self.dev.stat(&format!("infiniband/{name}")) {
            Ok(stat) if stat.st_mode & S_IFMT == S_IFCHR => NodeFile::Device {
                number: DeviceNumber::from_raw(stat.st_rdev),
                mode: stat.st_mode & 0o777,
            },
            Ok(_) => NodeFile::NotADevice,
            Err(_) => NodeFile::Missing,
        }
    }
}
