//! From a snapshot's text to a `Host`. The text is untrusted: every name is checked to be one path
//! component.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail, ensure};

use super::fields::{Fields, Interfaces, file_name, hexadecimal, octal, parsed, short_text};
use super::format::{HEADER, LISTINGS, UNREADABLE, VERSION, usual_mode};
use super::gpus::GpuLines;
use super::speed;
use crate::host::device::management;
use crate::host::{
    Class, ClassDirectory, Details, Device, Fact, Family, Function, Gid, Guid, Host, Identity,
    Link, Listing, Node, NodeFile, PciAddress, Port, RDMA_CM, Reach, Software, Topology, UdevLink,
    WithoutVerbs, is_file_name, natural_order, scan,
};
use crate::input_limits;
use crate::phrase::quote;

const LONGEST_LINE: usize = 64 * 1024;
const LONGEST_PATH: usize = 1024;
/// Each device gets a copy of its function's interfaces, so their number needs a bound.
const MOST_SHARED_INTERFACES: usize = 64;

pub(crate) fn parse(text: &str) -> Result<Host> {
    let numbered = (1..).zip(text.lines().map(str::trim));
    let mut lines = numbered.filter(|(_, line)| !line.is_empty() && !line.starts_with('#'));
    check_header(lines.next().map_or("", |(_, line)| line), text)?;
    let mut reader = Reader::default();
    for (count, (number, line)) in lines.enumerate() {
        ensure!(
            count < input_limits::SNAPSHOT_LINES,
            "more than the limit of {} lines",
            input_limits::SNAPSHOT_LINES
        );
        reader
            .line(line)
            .with_context(|| format!("line {number}"))?;
    }
    reader.finish()
}

fn check_header(line: &str, text: &str) -> Result<()> {
    let version = line.strip_prefix(HEADER).unwrap_or_default();
    match version.trim().parse::<u32>() {
        Ok(1..=VERSION) => Ok(()),
        Err(_) if !line.starts_with(HEADER) && text.contains(HEADER) => bail!(
            "other text stands before \"{HEADER}\"; save only the command's stdout, without the prefixes of clush or `srun --label`"
        ),
        Ok(0) | Err(_) => bail!("not a snapshot: it must start with \"{HEADER} {VERSION}\""),
        Ok(version) => bail!(
            "the snapshot has format version {version}, newer than this rdma-hook reads \
             ({VERSION}); upgrade rdma-hook"
        ),
    }
}

/// A `function` line, and the devices below it so far.
struct FunctionRecord {
    function: Function,
    interfaces: Interfaces,
    devices: Vec<DeviceRecord>,
}

/// A `device` line, and the ports and nodes below it so far.
struct DeviceRecord {
    name: Option<String>,
    listing: Listing,
    guid: Fact<Guid>,
    details: Details,
    interfaces: Interfaces,
    ports: Vec<Port>,
    verbs: Option<Node>,
    management_nodes: Vec<Node>,
}

#[derive(Default)]
struct Reader {
    host: Host,
    current: Option<FunctionRecord>,
    without_verbs: Vec<WithoutVerbs>,
    pci_functions: Vec<Function>,
    capability_nodes: Vec<Node>,
    gpu_lines: GpuLines,
    nvswitch_management: BTreeSet<PciAddress>,
    software: Software,
    udev_links: Vec<UdevLink>,
    /// What may appear only once, as keyword and subject.
    seen: BTreeSet<(&'static str, String)>,
    device_count: usize,
    port_count: usize,
}

impl Reader {
    fn line(&mut self, line: &str) -> Result<()> {
        ensure!(
            line.len() <= LONGEST_LINE,
            "longer than the limit of {LONGEST_LINE} bytes"
        );
        let words = shlex::split(line).context("a quote is not closed")?;
        let [keyword, subject, rest @ ..] = &words[..] else {
            bail!("{} needs a value", quote(line));
        };
        let mut fields = Fields::new(rest);
        match keyword.as_str() {
            "netns" => self.netns(subject)?,
            "class" => self.class(subject, &mut fields)?,
            "function" => self.function(subject, &mut fields)?,
            "device" => self.device(subject, &mut fields)?,
            "node" => self.node(subject, &mut fields)?,
            "port" => self.ports(subject, &mut fields)?,
            "gpu" => {
                let parent = self
                    .current
                    .as_ref()
                    .context("a gpu must follow its function")?;
                self.gpu_lines.gpu(subject, &parent.function, &mut fields)?
            }
            "pair" => self.gpu_lines.pair(subject, &mut fields)?,
            "nvswitch-management" => drop(self.nvswitch_management.insert(subject.parse()?)),
            "machine" | "module" | "memory-peer" | "nvidia" => {
                speed::software_line(&mut self.software, keyword, subject, &mut fields)?
            }
            "link" => self.link(subject, &mut fields)?,
            _ => bail!("unknown keyword {}", quote(keyword)),
        }
        fields.finish(keyword)
    }

    fn netns(&mut self, mode: &str) -> Result<()> {
        ensure!(
            matches!(mode, "shared" | "exclusive"),
            "netns is shared or exclusive"
        );
        self.host.is_exclusive = (mode == "exclusive").into();
        Ok(())
    }

    fn class(&mut self, name: &str, fields: &mut Fields) -> Result<()> {
        let Some(class) = Class::ALL.into_iter().find(|class| class.name() == name) else {
            bail!("unknown class {}", quote(name));
        };
        self.once("class", name)?;
        let abi_version = fields.value("abi", short_text)?;
        self.host
            .classes
            .push(ClassDirectory { class, abi_version });
        Ok(())
    }

    fn function(&mut self, path: &str, fields: &mut Fields) -> Result<()> {
        self.close_function();
        ensure!(
            path.len() <= LONGEST_PATH && path.split('/').all(is_file_name),
            "{} is not a plain path below /sys/devices",
            quote(path)
        );
        self.once("function", path)?;
        let mut function = Function::at(&self.host.source, path.to_owned());
        if let Some(driver) = fields.take("driver") {
            function.set_driver(file_name(driver)?.into());
        }
        function.vendor = fields.fact("vendor", hexadecimal)?.into();
        function.model = fields.fact("model", hexadecimal)?.into();
        function.class = fields.fact("class", hexadecimal)?.into();
        function.numa = fields.fact("numa", parsed)?.into();
        function.physfn = Fact::from(fields.value("physfn", parsed)?).into();
        function.total_vfs = fields.fact("total-vfs", parsed)?.into();
        function.chip_id = fields.fact("vpd-v3", short_text)?.into();
        function.wiring = Box::new(speed::wiring(fields)?).into();
        self.current = Some(FunctionRecord {
            function,
            interfaces: fields.interfaces()?,
            devices: Vec::new(),
        });
        Ok(())
    }

    fn device(&mut self, name: &str, fields: &mut Fields) -> Result<()> {
        let mut parent = self
            .current
            .take()
            .context("a device must follow its function")?;
        self.device_count += 1;
        ensure!(
            self.device_count <= input_limits::SNAPSHOT_DEVICES,
            "more than the limit of {} devices",
            input_limits::SNAPSHOT_DEVICES
        );
        let listing = take_listing(fields);
        let name = match (name, listing) {
            ("", Listing::Unreadable) => None,
            _ => Some(file_name(name)?),
        };
        if let (Some(name), Listing::Listed) = (&name, listing) {
            self.once("device", name)?;
        }
        let interfaces = if parent.function.is_parentless() {
            fields.interfaces()?
        } else {
            parent.interfaces.clone()
        };
        ensure!(
            parent.devices.is_empty()
                || interfaces.own.len() + interfaces.upper.len() <= MOST_SHARED_INTERFACES,
            "a function with several devices has more than the limit of \
             {MOST_SHARED_INTERFACES} interfaces"
        );
        parent.devices.push(DeviceRecord {
            name,
            listing,
            guid: fields.fact("guid", parsed)?,
            details: speed::details(fields)?,
            interfaces,
            ports: Vec::new(),
            verbs: None,
            management_nodes: Vec::new(),
        });
        self.current = Some(parent);
        Ok(())
    }

    fn node(&mut self, name: &str, fields: &mut Fields) -> Result<()> {
        let name = file_name(name)?;
        self.once("node", &name)?;
        let mut node = parse_node(name, fields)?;
        if node.name == RDMA_CM {
            self.host.rdma_cm = Some(node).into();
            return Ok(());
        }
        if Node::is_capability_name(&node.name) {
            self.capability_nodes.push(node);
            return Ok(());
        }
        let device = self
            .last_device()
            .context("a node must follow its device")?;
        node.ibdev = device.name.clone();
        if Node::is_management_name(&node.name) {
            device.management_nodes.push(node);
            return Ok(());
        }
        ensure!(
            Node::is_verbs_name(&node.name),
            "a node is uverbsN, umadN, issmN, mlx5_perm_ctrl_NAME or {RDMA_CM}, not {}",
            quote(&node.name)
        );
        ensure!(device.verbs.is_none(), "a device has one verbs node");
        device.verbs = Some(node);
        Ok(())
    }

    fn ports(&mut self, numbers: &str, fields: &mut Fields) -> Result<()> {
        let (first, last) = numbers.split_once('-').unwrap_or((numbers, numbers));
        let (first, last) = match (first.parse::<u32>(), last.parse::<u32>()) {
            (Ok(first), Ok(last)) if first <= last => (first, last),
            _ => bail!("{} is not a port's number or a range", quote(numbers)),
        };
        let count = ((last - first) as usize).saturating_add(1);
        self.port_count = self.port_count.saturating_add(count);
        ensure!(
            self.port_count <= input_limits::SNAPSHOT_PORTS,
            "more than the limit of {} ports",
            input_limits::SNAPSHOT_PORTS
        );

        let mut port = Port::at(&self.host.source, String::new(), first);
        port.link = fields.fact("link", parse_link)?.into();
        port.state = fields
            .fact("state", short_text)?
            .map(|state| state.to_ascii_lowercase())
            .into();
        port.rate = fields.fact("rate", short_text)?.into();
        port.sm_lid = fields.fact("sm-lid", parsed)?.into();
        let reach = fields.fact("gid", parse_reach)?;
        let index = fields.value("gid-index", parsed)?;
        port.gid = reach.map(|reach| Gid::recorded(reach, index)).into();

        let device = self
            .last_device()
            .context("a port must follow its device")?;
        // sysfs shows no port of a device that it does not list.
        if device.listing != Listing::Listed {
            return Ok(());
        }
        ensure!(
            device
                .ports
                .last()
                .is_none_or(|previous| previous.number < first),
            "ports must come in rising order"
        );
        for number in first..=last {
            port.number = number;
            device.ports.push(port.clone());
        }
        Ok(())
    }

    fn link(&mut self, path: &str, fields: &mut Fields) -> Result<()> {
        let (directory, name) = path.split_once('/').unwrap_or_default();
        let directory = UdevLink::DIRECTORIES
            .into_iter()
            .find(|known| *known == directory);
        let directory = directory.context("a link is by-ibdev/NAME or by-path/NAME")?;
        self.once("link", path)?;
        let node = file_name(fields.positional().context("a link needs its node")?)?;
        self.udev_links.push(UdevLink {
            directory,
            name: file_name(name)?,
            node,
        });
        Ok(())
    }

    fn last_device(&mut self) -> Option<&mut DeviceRecord> {
        self.current.as_mut()?.devices.last_mut()
    }

    fn once(&mut self, keyword: &'static str, subject: &str) -> Result<()> {
        let is_new = self.seen.insert((keyword, subject.to_owned()));
        ensure!(is_new, "{keyword} {} appears twice", quote(subject));
        Ok(())
    }

    fn close_function(&mut self) {
        let Some(FunctionRecord {
            function,
            interfaces,
            devices,
        }) = self.current.take()
        else {
            return;
        };
        if devices.is_empty() && function.family() != Family::Other {
            self.without_verbs.push(WithoutVerbs {
                function: function.clone(),
                name: None,
                interfaces: interfaces.own,
                upper_interfaces: interfaces.upper,
            });
        }
        let (mut with_verbs, others): (Vec<_>, Vec<_>) = devices
            .into_iter()
            .partition(|device| device.verbs.is_some());
        with_verbs.sort_by(|a, b| verbs_order(a).cmp(&verbs_order(b)));
        for other in others {
            match with_verbs.first_mut() {
                _ if other.listing != Listing::Listed => {}
                // A device without a verbs node is a companion of its function's first device.
                Some(first) if !function.is_parentless() => {
                    first.management_nodes.extend(other.management_nodes)
                }
                _ => self.without_verbs.push(WithoutVerbs {
                    function: function.clone(),
                    name: other.name,
                    interfaces: other.interfaces.own,
                    upper_interfaces: other.interfaces.upper,
                }),
            }
        }
        for record in with_verbs {
            self.host.devices.extend(record.into_device(&function));
        }
        if PciAddress::parse(function.address()).is_some() {
            self.pci_functions.push(function);
        }
    }

    fn finish(mut self) -> Result<Host> {
        self.close_function();
        let mut host = self.host;
        let has_devices = !host.devices.is_empty();
        let has_names = has_devices || self.without_verbs.iter().any(|other| other.name.is_some());
        let has_management = host
            .devices
            .iter()
            .any(|device| !device.management_nodes().is_empty());
        for (class, is_used) in [
            (Class::Devices, has_names),
            (Class::Verbs, has_devices),
            (Class::Management, has_management),
        ] {
            ensure!(
                !is_used || host.has_class(class),
                "its devices need the line \"class {}\"",
                class.name()
            );
        }

        // Everything gets the order that it would have if it were read from sysfs.
        host.classes.sort_by_key(|directory| directory.class);
        scan::put_in_index_order(&mut host.devices);
        WithoutVerbs::sort(&mut self.without_verbs);
        self.pci_functions
            .sort_unstable_by(|a, b| a.path().cmp(b.path()));
        self.udev_links.sort_unstable();
        host.without_verbs = self.without_verbs.into();
        host.pci_functions = self.pci_functions.into();
        let topology = Topology {
            pairs: self.gpu_lines.pairs.clone(),
            nvswitch_management: self.nvswitch_management,
        };
        if topology != Topology::default() {
            host.topology = topology.into();
        }
        host.software = self.software.into();
        host.gpus = self.gpu_lines.lists();
        host.capability_nodes = self.capability_nodes.into();
        host.udev_links = self.udev_links.into();
        Ok(host)
    }
}

impl DeviceRecord {
    /// `None` if the record has no verbs node.
    fn into_device(mut self, function: &Function) -> Option<Device> {
        let verbs = self.verbs?;
        management::sort(&mut self.management_nodes, self.name.as_deref());
        let mut device = Device::new(function.clone(), verbs.name.clone());
        device.name = self.name.into();
        device.details = Box::new(self.details).into();
        device.identity = Box::new(Identity {
            verbs,
            listing: self.listing,
            is_denied: false,
        })
        .into();
        device.management_nodes = self.management_nodes.into();
        device.interfaces = Fact::Known(self.interfaces.own).into();
        device.upper_interfaces = Fact::Known(self.interfaces.upper).into();
        if self.listing == Listing::Listed {
            device.guid = self.guid.into();
            device.ports = Fact::Known(self.ports).into();
        }
        Some(device)
    }
}

fn verbs_order(device: &DeviceRecord) -> Option<(usize, &str)> {
    device.verbs.as_ref().map(|node| natural_order(&node.name))
}

fn take_listing(fields: &mut Fields) -> Listing {
    for (word, listing) in LISTINGS {
        if fields.flag(word) {
            return listing;
        }
    }
    Listing::Listed
}

fn parse_node(name: String, fields: &mut Fields) -> Result<Node> {
    let number = match fields
        .positional()
        .context("a node needs its device number")?
    {
        UNREADABLE => None,
        number => Some(number.parse().with_context(|| quote(number))?),
    };
    let port = fields.value("port", parsed)?;
    let mode = fields.value("mode", octal)?.unwrap_or(usual_mode(&name));
    let file = match (fields.take("file"), number) {
        (None, Some(number)) => NodeFile::Device { number, mode },
        (None, None) | (Some("missing"), _) => NodeFile::Missing,
        (Some("plain"), _) => NodeFile::NotADevice,
        (Some(other), _) => {
            let number = other
                .parse()
                .context("file is missing, plain or a number")?;
            NodeFile::Device { number, mode }
        }
    };
    Ok(Node {
        name,
        ibdev: None,
        number,
        file,
        port,
    })
}

fn parse_link(text: &str) -> Option<Link> {
    let link = Link::from_sysfs(text);
    (link.sysfs_name() == text).then_some(link)
}

fn parse_reach(text: &str) -> Option<Reach> {
    Reach::ALL.into_iter().find(|reach| reach.name() == text)
}
