//! From an `Inventory` to a snapshot's text.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt::Display;

use super::{HEADER, LISTINGS, VERSION, usual_mode};
use crate::model::{Device, Function, Guid, Inventory, Node, NodeFile, Port};

pub fn write(inventory: &Inventory) -> String {
    let mut text = Text(format!("{HEADER} {VERSION}"));
    text.line(
        0,
        "netns",
        if inventory.exclusive {
            "exclusive"
        } else {
            "shared"
        },
    );
    for dir in &inventory.classes {
        text.line(0, "class", dir.class.name())
            .field("abi", dir.abi_version.as_ref());
    }
    if let Some(rdma_cm) = &inventory.rdma_cm {
        text.node(0, rdma_cm);
    }

    let mut functions: BTreeMap<&str, (&Function, Vec<&Device>, Vec<&str>)> = BTreeMap::new();
    for device in &inventory.devices {
        functions
            .entry(&device.function.path)
            .or_insert((&device.function, vec![], vec![]))
            .1
            .push(device);
    }
    for idle in &inventory.idle {
        functions
            .entry(&idle.function.path)
            .or_insert((&idle.function, vec![], vec![]))
            .2
            .extend(idle.name.as_deref());
    }
    for (function, devices, verbless) in functions.values() {
        text.0.push('\n');
        text.function(function);
        for device in devices {
            text.device(device);
        }
        for name in verbless {
            text.line(2, "device", name);
        }
    }

    let others: Vec<_> = inventory
        .pci
        .iter()
        .filter(|pci| !functions.contains_key(pci.path.as_str()))
        .collect();
    if !others.is_empty() {
        text.0.push_str("\n\n# Other PCI functions, for near=");
        others
            .into_iter()
            .for_each(|function| text.function(function));
    }
    if !inventory.udev_links.is_empty() {
        text.0.push('\n');
    }
    for link in &inventory.udev_links {
        text.line(0, "link", link.path()).word(&link.node);
    }
    text.0 + "\n"
}

/// Puts a serial number in the place of each GUID, also in names made from one. An unset GUID stays: it is a finding.
pub fn replace_guids(inventory: &mut Inventory) {
    const LOCALLY_ADMINISTERED: u64 = 0x0200_0000_0000_0000;
    let guids: BTreeSet<_> = inventory
        .devices
        .iter()
        .filter_map(|it| it.guid)
        .filter(|it| !it.is_unset())
        .collect();
    let replacements: HashMap<_, _> = guids
        .into_iter()
        .zip((1..).map(|n| Guid(LOCALLY_ADMINISTERED | n << 16)))
        .collect();
    let digits = |guid: &Guid| format!("{:016x}", guid.0);
    let in_names: Vec<_> = replacements
        .iter()
        .map(|(old, new)| (digits(old), digits(new)))
        .collect();
    let replace_in = |name: &mut String| {
        if let Some((old, new)) = in_names.iter().find(|(old, _)| name.contains(old)) {
            *name = name.replace(old, new);
        }
    };
    for device in &mut inventory.devices {
        device.guid = device
            .guid
            .map(|guid| *replacements.get(&guid).unwrap_or(&guid));
        replace_in(&mut device.verbs.ibdev);
        device
            .management
            .iter_mut()
            .for_each(|node| replace_in(&mut node.ibdev));
    }
    inventory
        .udev_links
        .iter_mut()
        .for_each(|link| replace_in(&mut link.name));
}

struct Text(String);

impl Text {
    fn function(&mut self, function: &Function) {
        let id = |id: Option<u16>| id.map(|id| format!("{id:04x}"));
        self.line(0, "function", &function.path)
            .field("driver", function.driver.as_ref())
            .field("vendor", id(function.vendor))
            .field("model", id(function.model))
            .field("class", id(function.class))
            .field("numa", function.numa)
            .field("physfn", function.physfn)
            .field(
                "total-vfs",
                Some(function.total_vfs).filter(|&count| count > 0),
            );
        if !function.is_parentless() {
            self.interfaces(function);
        }
    }

    fn device(&mut self, device: &Device) {
        self.line(2, "device", device.name())
            .field("guid", device.guid);
        if let Some((word, _)) = LISTINGS
            .iter()
            .find(|(_, listing)| *listing == device.listing)
        {
            self.word(word);
        }
        if device.function.is_parentless() {
            self.interfaces(&device.function);
        }
        let alike = |a: &Port, b: &Port| {
            a.number.checked_add(1) == Some(b.number)
                && *a
                    == Port {
                        number: a.number,
                        ..b.clone()
                    }
        };
        device.ports.chunk_by(alike).for_each(|run| self.ports(run));
        let mut owner = device.name();
        for node in device.nodes() {
            if node.ibdev != owner {
                owner = &node.ibdev;
                self.line(2, "device", owner);
            }
            self.node(4, node);
        }
    }

    fn ports(&mut self, run: &[Port]) {
        let (numbers, port) = match run {
            [] => return,
            [only] => (only.number.to_string(), only),
            [first, .., last] => (format!("{}-{}", first.number, last.number), first),
        };
        self.line(4, "port", numbers)
            .field("link", port.link.map(|link| link.sysfs_name()))
            .field("state", port.state.as_ref())
            .field("rate", port.rate.as_ref())
            .field("sm-lid", port.sm_lid)
            .field("gid", port.gid.map(|gid| gid.name()));
    }

    fn node(&mut self, indent: usize, node: &Node) {
        self.line(indent, "node", &node.name);
        self.word(
            node.number
                .map_or("?".to_owned(), |number| number.to_string()),
        )
        .field("port", node.port);
        match node.file {
            NodeFile::Missing => self.field("file", Some("missing")),
            NodeFile::NotADevice => self.field("file", Some("plain")),
            NodeFile::Device { number, mode } => self
                .field(
                    "file",
                    Some(number).filter(|&number| Some(number) != node.number),
                )
                .field(
                    "mode",
                    (mode != usual_mode(node)).then(|| format!("{mode:o}")),
                ),
        };
    }

    fn interfaces(&mut self, function: &Function) {
        for interface in &function.interfaces {
            self.field("net", Some(interface));
        }
    }

    fn line(&mut self, indent: usize, keyword: &str, subject: impl Display) -> &mut Self {
        self.0 += &format!("\n{:indent$}{keyword}", "");
        self.word(subject)
    }

    fn word(&mut self, word: impl Display) -> &mut Self {
        self.0 += &format!(" {}", quoted(&word.to_string()));
        self
    }

    fn field(&mut self, key: &str, value: Option<impl Display>) -> &mut Self {
        if let Some(value) = value {
            self.0 += &format!(" {key}={}", quoted(&value.to_string()));
        }
        self
    }
}

fn quoted(word: &str) -> String {
    shlex::try_quote(word).unwrap_or_default().into_owned()
}
