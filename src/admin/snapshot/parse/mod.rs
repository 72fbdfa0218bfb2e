//! From a snapshot's text to a `Host`. The text is untrusted: every name is checked to be one path
//! component.
//!
//! The facts go straight into the `Host`. Files in memory for the scanner to read would make
//! `compare` nearly three times as slow, and a file cannot say that a snapshot lacks a fact.

mod fields;
mod gpus;
mod records;
mod values;

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail, ensure};

use super::format::{END, FIRST_VERSION_WITH_END, HEADER, LONGEST_LINE, VERSION, short_text};
use super::setup::{Setup, Snapshot};
use crate::host::{
    Class, ClassDirectory, Host, Listing, Node, Partner, PciAddress, RDMA_CM, Software, Topology,
    UdevLink, WithoutVerbs, is_file_name, scan,
};
use crate::input_limits;
use crate::phrase::quote;
use fields::{Fields, file_name, parsed};
use gpus::GpuLines;
use records::{DeviceRecord, FunctionRecord};

const LONGEST_PATH: usize = 1024;
/// Each device gets a copy of its function's interfaces, so their number needs a bound.
const MOST_SHARED_INTERFACES: usize = 64;

pub(crate) fn parse(text: &str) -> Result<Snapshot> {
    let numbered = (1..).zip(text.lines().map(str::trim));
    let mut lines = numbered.filter(|(_, line)| !line.is_empty() && !line.starts_with('#'));
    let version = version_in(lines.next().map_or("", |(_, line)| line), text)?;
    let has_end = version >= FIRST_VERSION_WITH_END;
    if has_end {
        ensure_whole(lines.clone().map(|(_, line)| line))?;
    }
    let lines = lines.take_while(|(_, line)| !(has_end && *line == END));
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

/// This comes first, because the last line of a part may make no sense, or a wrong one.
fn ensure_whole<'a>(mut lines: impl Iterator<Item = &'a str>) -> Result<()> {
    ensure!(
        lines.any(|line| line == END),
        "the snapshot is cut short, since it lacks its last line, \"{END}\"; take it again"
    );
    ensure!(
        lines.next().is_none(),
        "more text follows the snapshot's last line, \"{END}\"; save only the stdout of one task in each file"
    );
    Ok(())
}

fn version_in(line: &str, text: &str) -> Result<u32> {
    let version = line.strip_prefix(HEADER).unwrap_or_default();
    match version.trim().parse::<u32>() {
        Ok(version @ 1..=VERSION) => Ok(version),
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

/// The keywords and subjects of the lines that may appear only once.
#[derive(Default)]
struct Subjects(BTreeSet<(&'static str, String)>);

impl Subjects {
    fn once(&mut self, keyword: &'static str, subject: &str) -> Result<()> {
        let is_new = self.0.insert((keyword, subject.to_owned()));
        ensure!(is_new, "{keyword} {} appears twice", quote(subject));
        Ok(())
    }
}

#[derive(Default)]
struct Reader {
    host: Host,
    setup: Setup,
    functions: Vec<FunctionRecord>,
    capability_nodes: Vec<Node>,
    gpu_lines: GpuLines,
    topology: Topology,
    software: Software,
    udev_links: Vec<UdevLink>,
    seen: Subjects,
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
                let parent = self.functions.last();
                let parent = parent.context("a gpu must follow its function")?;
                self.gpu_lines.gpu(subject, &parent.function, &mut fields)?
            }
            "pair" => self.pair(subject, &mut fields)?,
            "nvswitch-management" => {
                self.topology.nvswitch_management.insert(subject.parse()?);
            }
            "machine" | "module" | "memory-peer" | "nvidia" => {
                values::add_software(&mut self.software, keyword, subject, &mut fields)?
            }
            "hook" | "check" | "policy" => {
                values::add_setup(&mut self.setup, keyword, subject, &mut fields)?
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
        self.seen.once("class", name)?;
        let abi_version = fields.value("abi", short_text)?;
        self.host
            .classes
            .push(ClassDirectory { class, abi_version });
        Ok(())
    }

    fn function(&mut self, path: &str, fields: &mut Fields) -> Result<()> {
        ensure!(
            path.len() <= LONGEST_PATH && path.split('/').all(is_file_name),
            "{} is not a plain path below /sys/devices",
            quote(path)
        );
        self.seen.once("function", path)?;
        self.functions.push(FunctionRecord {
            function: values::function(&self.host.source, path, fields)?,
            interfaces: fields.interfaces()?,
            devices: Vec::new(),
        });
        Ok(())
    }

    fn device(&mut self, name: &str, fields: &mut Fields) -> Result<()> {
        let parent = self.functions.last_mut();
        let parent = parent.context("a device must follow its function")?;
        self.device_count += 1;
        ensure!(
            self.device_count <= input_limits::SNAPSHOT_DEVICES,
            "more than the limit of {} devices",
            input_limits::SNAPSHOT_DEVICES
        );
        let listing = values::listing(fields);
        let name = match (name, listing) {
            ("", Listing::Unreadable) => None,
            _ => Some(file_name(name)?),
        };
        if let (Some(name), Listing::Listed) = (&name, listing) {
            self.seen.once("device", name)?;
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
            details: values::details(fields)?,
            interfaces,
            ports: Vec::new(),
            verbs: None,
            management_nodes: Vec::new(),
        });
        Ok(())
    }

    fn node(&mut self, name: &str, fields: &mut Fields) -> Result<()> {
        let name = file_name(name)?;
        self.seen.once("node", &name)?;
        let mut node = values::node(name, fields)?;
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

        let mut port = values::port(&self.host.source, first, fields)?;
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

    fn pair(&mut self, gpu: &str, fields: &mut Fields) -> Result<()> {
        let mut partners = Vec::new();
        while let Some(text) = fields.positional() {
            let partner = Partner::parse(text);
            partners.push(partner.with_context(|| format!("bad device {}", quote(text)))?);
        }
        self.topology.pairs.insert(gpu.parse()?, partners)
    }

    fn link(&mut self, path: &str, fields: &mut Fields) -> Result<()> {
        let (directory, name) = path.split_once('/').unwrap_or_default();
        let directory = UdevLink::DIRECTORIES
            .into_iter()
            .find(|known| *known == directory);
        let directory = directory.context("a link is by-ibdev/NAME or by-path/NAME")?;
        self.seen.once("link", path)?;
        let node = file_name(fields.positional().context("a link needs its node")?)?;
        self.udev_links.push(UdevLink {
            directory,
            name: file_name(name)?,
            node,
        });
        Ok(())
    }

    fn last_device(&mut self) -> Option<&mut DeviceRecord> {
        self.functions.last_mut()?.devices.last_mut()
    }

    fn finish(mut self) -> Result<Snapshot> {
        let mut host = self.host;
        let (mut without_verbs, mut pci_functions) = (Vec::new(), Vec::new());
        for record in self.functions {
            let function = record.add_to(&mut host.devices, &mut without_verbs);
            if PciAddress::parse(function.address()).is_some() {
                pci_functions.push(function);
            }
        }
        let has_devices = !host.devices.is_empty();
        let has_names = has_devices || without_verbs.iter().any(|other| other.name.is_some());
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
        WithoutVerbs::sort(&mut without_verbs);
        pci_functions.sort_unstable_by(|a, b| a.path().cmp(b.path()));
        self.udev_links.sort_unstable();
        host.without_verbs = without_verbs.into();
        host.pci_functions = pci_functions.into();
        if self.topology != Topology::default() {
            host.topology = self.topology.into();
        }
        host.software = self.software.into();
        host.gpus = self.gpu_lines.lists();
        host.capability_nodes = self.capability_nodes.into();
        host.udev_links = self.udev_links.into();
        Ok(Snapshot {
            host,
            setup: self.setup,
        })
    }
}
