//! From a snapshot's text to an `Inventory`. The text is untrusted: every name is checked to be one path component.

use std::collections::BTreeSet;
use std::str::FromStr;

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::{HEADER, LISTINGS, VERSION, usual_mode};
use crate::limits;
use crate::model::{
    Class, ClassDir, Device, Facts, Family, Function, Gid, Idle, Inventory, Link, Listing, Node,
    NodeFile, PciAddress, Port, RDMA_CM, UdevLink, is_file_name,
};
use crate::phrase::quote;

const LONGEST_LINE: usize = 64 * 1024;
const LONGEST_PATH: usize = 1024;

pub fn parse(text: &str) -> Result<Inventory> {
    let mut lines = (1..)
        .zip(text.lines().map(str::trim))
        .filter(|(_, line)| !line.is_empty() && !line.starts_with('#'));
    check_header(lines.next().map_or("", |(_, line)| line))?;
    let mut reader = Reader::default();
    for (count, (number, line)) in lines.enumerate() {
        ensure!(
            count < limits::SNAPSHOT_LINES,
            "more than the limit of {} lines",
            limits::SNAPSHOT_LINES
        );
        reader
            .line(line)
            .with_context(|| format!("line {number}"))?;
    }
    reader.finish()
}

fn check_header(line: &str) -> Result<()> {
    let version = line
        .strip_prefix(HEADER)
        .and_then(|version| version.trim().parse::<u32>().ok())
        .filter(|&it| it > 0);
    let version = version
        .with_context(|| format!("not a snapshot: it must start with \"{HEADER} {VERSION}\""))?;
    ensure!(
        version <= VERSION,
        "the snapshot has format version {version}, newer than this rdma-hook reads ({VERSION}); upgrade rdma-hook"
    );
    Ok(())
}

#[derive(Default)]
struct Reader {
    inventory: Inventory,
    /// The function being read, and its RDMA devices so far, those without a verbs node included.
    function: Option<Function>,
    devices: Vec<Device>,
    /// What may appear only once, as kind and name.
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
            bail!("{} needs a value", quote(line))
        };
        let mut fields = Fields(rest.iter().map(String::as_str).collect());
        match keyword.as_str() {
            "netns" => {
                ensure!(
                    matches!(subject.as_str(), "shared" | "exclusive"),
                    "netns is shared or exclusive"
                );
                self.inventory.exclusive = subject == "exclusive";
            }
            "class" => self.class(subject, &mut fields)?,
            "function" => self.function(subject, &mut fields)?,
            "device" => self.device(subject, &mut fields)?,
            "node" => self.node(subject, &mut fields)?,
            "port" => self.ports(subject, &mut fields)?,
            "link" => self.link(subject, &mut fields)?,
            _ => bail!("unknown keyword {}", quote(keyword)),
        }
        fields.0.first().map_or(Ok(()), |field| {
            Err(anyhow!("{keyword} does not take {}", quote(field)))
        })
    }

    fn class(&mut self, name: &str, fields: &mut Fields) -> Result<()> {
        let class = Class::ALL.into_iter().find(|class| class.name() == name);
        let class = class.with_context(|| format!("unknown class {}", quote(name)))?;
        self.once("class", name)?;
        self.inventory.classes.push(ClassDir {
            class,
            abi_version: fields.text("abi")?,
        });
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
        let id = |text: &str| u16::from_str_radix(text, 16).ok();
        let mut function = Function {
            driver: fields.take("driver").map(file_name).transpose()?,
            vendor: fields.with("vendor", id)?,
            model: fields.with("model", id)?,
            class: fields.with("class", id)?,
            numa: fields.parsed("numa")?,
            physfn: fields.parsed("physfn")?,
            total_vfs: fields.parsed("total-vfs")?.unwrap_or(0),
            ..Function::at(path)
        };
        function.interfaces = fields.interfaces()?;
        self.function = Some(function);
        Ok(())
    }

    fn device(&mut self, name: &str, fields: &mut Fields) -> Result<()> {
        let mut function = self
            .function
            .clone()
            .context("a device must follow its function")?;
        self.device_count += 1;
        ensure!(
            self.device_count <= limits::SNAPSHOT_DEVICES,
            "more than the limit of {} devices",
            limits::SNAPSHOT_DEVICES
        );
        let listing = LISTINGS
            .iter()
            .find(|(word, _)| fields.flag(word))
            .map_or(Listing::Listed, |(_, listing)| *listing);
        let name = if name.is_empty() && listing == Listing::Unreadable {
            String::new()
        } else {
            file_name(name)?
        };
        if listing == Listing::Listed {
            self.once("device", &name)?;
        }
        if function.is_parentless() {
            function.interfaces = fields.interfaces()?;
        }
        ensure!(
            self.devices.is_empty() || function.interfaces.len() <= 64,
            "a function with several devices has more than the limit of 64 interfaces"
        );
        let guid = fields
            .parsed("guid")?
            .filter(|_| listing == Listing::Listed);
        let verbs = Node {
            ibdev: name,
            ..Node::default()
        };
        self.devices.push(Device {
            known: Facts::all(),
            function,
            verbs,
            listing,
            guid,
            ..Device::default()
        });
        Ok(())
    }

    fn node(&mut self, name: &str, fields: &mut Fields) -> Result<()> {
        let mut node = Node::named(file_name(name)?);
        self.once("node", name)?;
        node.number = match fields
            .positional()
            .context("a node needs its device number")?
        {
            "?" => None,
            number => Some(number.parse().with_context(|| quote(number))?),
        };
        node.port = fields.parsed("port")?;
        let mode = fields
            .with("mode", |mode| u32::from_str_radix(mode, 8).ok())?
            .unwrap_or(usual_mode(&node));
        node.file = match fields.take("file") {
            None => node
                .number
                .map_or(NodeFile::Missing, |number| NodeFile::Device {
                    number,
                    mode,
                }),
            Some("missing") => NodeFile::Missing,
            Some("plain") => NodeFile::NotADevice,
            Some(number) => NodeFile::Device {
                number: number
                    .parse()
                    .context("file is missing, plain or a number")?,
                mode,
            },
        };
        if name == RDMA_CM {
            self.inventory.rdma_cm = Some(node);
            return Ok(());
        }
        let device = self
            .devices
            .last_mut()
            .context("a node must follow its device")?;
        node.ibdev = device.name().to_owned();
        if Node::is_management_name(name) {
            device.management.push(node);
        } else {
            ensure!(
                Node::is_verbs_name(name),
                "a node is uverbsN, umadN, issmN or {RDMA_CM}, not {}",
                quote(name)
            );
            ensure!(device.verbs.name.is_empty(), "a device has one verbs node");
            device.verbs = node;
        }
        Ok(())
    }

    fn ports(&mut self, numbers: &str, fields: &mut Fields) -> Result<()> {
        let (first, last) = numbers.split_once('-').unwrap_or((numbers, numbers));
        let range = first
            .parse::<u32>()
            .ok()
            .zip(last.parse::<u32>().ok())
            .filter(|(first, last)| first <= last);
        let (first, last) = range
            .with_context(|| format!("{} is not a port's number or a range", quote(numbers)))?;
        self.port_count = self
            .port_count
            .saturating_add((last - first) as usize)
            .saturating_add(1);
        ensure!(
            self.port_count <= limits::SNAPSHOT_PORTS,
            "more than the limit of {} ports",
            limits::SNAPSHOT_PORTS
        );
        let port = Port {
            number: first,
            link: fields.with("link", |link| {
                Some(Link::from_sysfs(link)).filter(|it| it.sysfs_name() == link)
            })?,
            state: fields
                .text("state")?
                .map(|state| state.to_ascii_lowercase()),
            rate: fields.text("rate")?,
            sm_lid: fields.parsed("sm-lid")?,
            gid: fields.with("gid", |name| {
                Gid::ALL.into_iter().find(|gid| gid.name() == name)
            })?,
        };
        let device = self
            .devices
            .last_mut()
            .context("a port must follow its device")?;
        ensure!(
            device
                .ports
                .last()
                .is_none_or(|previous| previous.number < first),
            "ports must come in rising order"
        );
        // sysfs shows no port of a device that it does not list.
        if device.listing == Listing::Listed {
            device.ports.extend((first..=last).map(|number| Port {
                number,
                ..port.clone()
            }));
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
        self.inventory.udev_links.push(UdevLink {
            directory,
            name: file_name(name)?,
            node,
        });
        Ok(())
    }

    fn once(&mut self, kind: &'static str, name: &str) -> Result<()> {
        ensure!(
            self.seen.insert((kind, name.to_owned())),
            "{kind} {} appears twice",
            quote(name)
        );
        Ok(())
    }

    fn close_function(&mut self) {
        let Some(function) = self.function.take() else {
            return;
        };
        let (mut devices, verbless): (Vec<_>, Vec<_>) = self
            .devices
            .drain(..)
            .partition(|it| !it.verbs.name.is_empty());
        if devices.is_empty() && verbless.is_empty() && function.family() != Family::Other {
            self.inventory.idle.push(Idle {
                function: function.clone(),
                name: None,
            });
        }
        for mut other in verbless
            .into_iter()
            .filter(|other| other.listing == Listing::Listed)
        {
            match devices
                .iter_mut()
                .min_by_key(|device| (device.verbs.name.len(), device.verbs.name.clone()))
            {
                Some(device) if !function.is_parentless() => {
                    device.management.append(&mut other.management)
                }
                _ => self.inventory.idle.push(Idle {
                    name: Some(other.verbs.ibdev),
                    function: other.function,
                }),
            }
        }
        devices.iter_mut().for_each(Device::sort_management);
        self.inventory.devices.append(&mut devices);
        if PciAddress::parse(function.address()).is_some() {
            self.inventory.pci.push(Function {
                numa: function.numa,
                ..Function::at(function.path)
            });
        }
    }

    fn finish(mut self) -> Result<Inventory> {
        self.close_function();
        let mut inventory = self.inventory;
        let any_device = |test: fn(&Device) -> bool| inventory.devices.iter().any(test);
        for (class, is_used) in [
            (
                Class::Devices,
                any_device(|_| true) || inventory.idle.iter().any(|idle| idle.name.is_some()),
            ),
            (Class::Verbs, any_device(|_| true)),
            (
                Class::Management,
                any_device(|device| !device.management.is_empty()),
            ),
        ] {
            ensure!(
                !is_used || inventory.has_class(class),
                "its devices need the line \"class {}\"",
                class.name()
            );
        }
        let in_order = Class::ALL
            .iter()
            .flat_map(|class| inventory.classes.iter().find(|dir| dir.class == *class));
        inventory.classes = in_order.cloned().collect();
        inventory.sort();
        Ok(inventory)
    }
}

fn file_name(name: &str) -> Result<String> {
    ensure!(
        is_file_name(name),
        "{} cannot be a name in sysfs or /dev",
        quote(name)
    );
    Ok(name.to_owned())
}

/// The words of a line that have not been taken yet.
struct Fields<'a>(Vec<&'a str>);

impl<'a> Fields<'a> {
    fn take(&mut self, key: &str) -> Option<&'a str> {
        let value_of = |field: &'a str| field.strip_prefix(key)?.strip_prefix('=');
        let position = self.0.iter().position(|field| value_of(field).is_some())?;
        value_of(self.0.remove(position))
    }

    fn with<T>(&mut self, key: &str, parse: impl Fn(&str) -> Option<T>) -> Result<Option<T>> {
        self.take(key)
            .map(|value| parse(value).with_context(|| format!("bad {key} {}", quote(value))))
            .transpose()
    }

    fn parsed<T: FromStr>(&mut self, key: &str) -> Result<Option<T>> {
        self.with(key, |value| value.parse().ok())
    }

    fn text(&mut self, key: &str) -> Result<Option<String>> {
        self.with(key, |value| {
            (value.len() <= 64 && !value.contains(char::is_control)).then(|| value.to_owned())
        })
    }

    fn flag(&mut self, word: &str) -> bool {
        self.0
            .iter()
            .position(|field| *field == word)
            .map(|position| self.0.remove(position))
            .is_some()
    }

    fn positional(&mut self) -> Option<&'a str> {
        (!self.0.is_empty()).then(|| self.0.remove(0))
    }

    fn interfaces(&mut self) -> Result<Vec<String>> {
        std::iter::from_fn(|| self.take("net"))
            .map(file_name)
            .collect()
    }
}
