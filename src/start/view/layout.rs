//! A view as the mounts, files and links that make it true. The hook makes them; `plan` prints
//! them.

use std::collections::HashSet;

use super::pins::{Pin, View};
use crate::host::{Class, Device, Host, Node, UdevLink};

pub(crate) struct Layout<'a> {
    /// Each is bound into an empty `/dev/infiniband`.
    pub binds: &'a [Pin<'a>],
    pub udev_links: Vec<&'a UdevLink>,
    pub classes: Vec<ClassCover<'a>>,
}

/// A directory of `/sys/class` that is covered with an empty tmpfs, and all that goes into that.
pub(crate) struct ClassCover<'a> {
    pub class: Class,
    pub abi_version: Option<&'a str>,
    pub links: Vec<ClassLink<'a>>,
}

/// It is a link, since a bound directory would break the `device` link that NCCL and UCX follow.
pub(crate) struct ClassLink<'a> {
    pub name: &'a str,
    pub target: String,
}

impl<'a> Layout<'a> {
    pub(crate) fn of(host: &'a Host, view: &'a View<'a>) -> Self {
        let mut layout = Self {
            binds: &view.pins,
            udev_links: udev_links(host, view),
            classes: Vec::new(),
        };
        for directory in host.classes() {
            layout.classes.push(ClassCover {
                class: directory.class,
                abi_version: directory.abi_version.as_deref(),
                links: Vec::new(),
            });
        }

        let mut linked_companions = HashSet::new();
        for &(device, node) in &view.listed {
            layout.link(Node::class_of(&node.name), device, &node.name);
            let Some(ibdev) = node.ibdev.as_deref().filter(|_| !device.is_out_of_sight()) else {
                continue;
            };
            // An RDMA device is listed once: with its verbs node, or else with its first node.
            let is_companion = device.name() != Some(ibdev);
            if Node::class_of(&node.name) == Class::Verbs
                || (is_companion && linked_companions.insert(ibdev))
            {
                layout.link(Class::Devices, device, ibdev);
            }
        }
        layout
    }

    fn link(&mut self, class: Class, device: &Device, name: &'a str) {
        if let Some(cover) = self.classes.iter_mut().find(|cover| cover.class == class) {
            let target = class.absolute_entry(&device.function, name);
            cover.links.push(ClassLink { name, target });
        }
    }
}

/// Those of udev's links that lead to a node of the view.
fn udev_links<'a>(host: &'a Host, view: &View) -> Vec<&'a UdevLink> {
    if view.pins.is_empty() || host.udev_links().is_empty() {
        return Vec::new();
    }
    let shown: HashSet<_> = view.pins.iter().map(|pin| &pin.name).collect();
    host.udev_links()
        .iter()
        .filter(|link| shown.contains(&link.node))
        .collect()
}
