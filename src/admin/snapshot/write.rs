//! From a `Host` to a snapshot's text.

use std::collections::{BTreeMap, HashSet};
use std::fmt::Display;

use super::format::{
    END, GID_TYPES, HEADER, LISTINGS, UNREADABLE, VERSION, short_text, usual_mode,
};
use super::guids::GuidReplacements;
use super::setup::Setup;
use crate::admin::nvswitch;
use crate::host::{
    Details, Device, Fact, Function, Gpu, Host, Kind, Link, MELLANOX, Node, NodeFile, PcieLink,
    Port, Reach, RenderNode, Software,
};

/// What is written below one `function` line.
struct Section<'a> {
    function: &'a Function,
    interfaces: &'a [String],
    upper_interfaces: &'a [String],
    devices: Vec<&'a Device>,
    names_without_verbs: Vec<&'a str>,
}

/// A topology file with errors is left out: `doctor` is there to report it.
pub(crate) fn write(host: &Host, setup: &Setup, guids: &GuidReplacements) -> String {
    let mut writer = Writer {
        text: format!("{HEADER} {VERSION}"),
        guids,
        on_fast_paths: on_fast_paths(host),
        nvswitch_candidates: nvswitch::candidates(host)
            .iter()
            .map(|it| it.path())
            .collect(),
        has_data_direct: !host.data_direct_functions().is_empty(),
    };
    writer.line(0, "netns", host.namespace_mode());
    writer.software(host.software());
    for directory in host.classes() {
        writer.line(0, "class", directory.class.name());
        writer.field("abi", directory.abi_version.as_ref());
    }
    for node in host.rdma_cm().into_iter().chain(host.capability_nodes()) {
        writer.node(0, node);
    }

    let sections = sections(host);
    for section in sections.values() {
        writer.text.push('\n');
        writer.section(section);
    }

    let mut others = host
        .pci_functions()
        .iter()
        .filter(|pci| !sections.contains_key(pci.path()))
        .peekable();
    if others.peek().is_some() {
        writer.text.push_str("\n\n# Other PCI functions, for near=");
    }
    let gpus = host.gpus();
    for function in others {
        writer.function(function);
        if let Some(gpu) = gpus
            .iter()
            .find(|gpu| gpu.function.path() == function.path())
        {
            writer.gpu(gpu, host.render_nodes());
        }
    }
    let topology = host.own_topology().unwrap_or_default();
    for address in topology.nvswitch_management {
        writer.line(0, "nvswitch-management", address);
    }
    for (gpu, partners) in topology.pairs.0 {
        writer.line(0, "pair", gpu);
        for partner in partners {
            writer.word(guids.in_name(&partner.to_string()));
        }
    }

    if !host.udev_links().is_empty() {
        writer.text.push('\n');
    }
    for link in host.udev_links() {
        writer.line(0, "link", guids.in_name(&link.path()));
        writer.word(&link.node);
    }
    writer.setup(setup);
    format!("{}\n\n{END}\n", writer.text)
}

/// The NICs, GPUs and Data Direct functions, and the bridges above them. Reading how any other function
/// is connected could wake it for nothing.
fn on_fast_paths(host: &Host) -> HashSet<&str> {
    let nics = host.devices().iter().map(|device| &device.function);
    let ends = nics
        .chain(host.gpus().into_iter().map(|gpu| &gpu.function))
        .chain(host.data_direct_functions());
    ends.flat_map(Function::way_from_root).collect()
}

/// The functions that have RDMA hardware, by path.
fn sections(host: &Host) -> BTreeMap<&str, Section<'_>> {
    let mut sections = BTreeMap::new();
    for device in host.devices() {
        let section = section_of(&mut sections, &device.function);
        section.interfaces = device.interfaces().or_empty();
        section.upper_interfaces = device.upper_interfaces().or_empty();
        section.devices.push(device);
    }
    for other in host.without_verbs() {
        let section = section_of(&mut sections, &other.function);
        section.interfaces = &other.interfaces;
        section.upper_interfaces = &other.upper_interfaces;
        section.names_without_verbs.extend(other.name.as_deref());
    }
    for function in host.cards_without_driver() {
        section_of(&mut sections, function);
    }
    sections
}

fn section_of<'a, 'map>(
    sections: &'map mut BTreeMap<&'a str, Section<'a>>,
    function: &'a Function,
) -> &'map mut Section<'a> {
    sections.entry(function.path()).or_insert(Section {
        function,
        interfaces: &[],
        upper_interfaces: &[],
        devices: Vec::new(),
        names_without_verbs: Vec::new(),
    })
}

struct Writer<'a> {
    text: String,
    guids: &'a GuidReplacements,
    /// Only then are the chips' ids of use.
    has_data_direct: bool,
    on_fast_paths: HashSet<&'a str>,
    nvswitch_candidates: HashSet<&'a str>,
}

impl Writer<'_> {
    fn function(&mut self, function: &Function) {
        self.line(0, "function", function.path());
        self.field("driver", function.driver().known());
        self.fact("vendor", function.vendor().map(four_digits));
        self.fact("model", function.model().map(four_digits));
        self.fact("class", function.class().map(four_digits));
        self.fact("numa", function.numa());
        self.field("physfn", function.physfn().known());
        if function.total_vfs() != Fact::Known(0) {
            self.fact("total-vfs", function.total_vfs());
        }
        let is_mellanox = function.vendor() == Fact::Known(MELLANOX);
        if self.has_data_direct && is_mellanox && function.is(Kind::Pf) {
            self.fact(
                "vpd-v3",
                function.chip_id().map(|id| self.guids.of_chip_id(id)),
            );
        }
        if self.on_fast_paths.contains(function.path()) {
            self.wiring(function);
        }
    }

    fn wiring(&mut self, function: &Function) {
        let link = |link: PcieLink| format!("{}x{}", link.speed, link.lanes);
        self.field("pcie", function.link().known().map(link));
        self.field("pcie-max", function.best_link().known().map(link));
        self.fact("iommu-group", function.iommu_group());
        self.fact("acs", function.acs().map(four_digits));
        self.fact("ats", function.has_ats().map(|_| "yes"));
        if self.nvswitch_candidates.contains(function.path()) {
            self.fact("nvswitch-mark", function.has_nvswitch_mark().map(|_| "yes"));
        }
    }

    fn software(&mut self, software: &Software) {
        if let Some(is_vm) = software.is_vm {
            self.line(0, "machine", if is_vm { "vm" } else { "bare-metal" });
            self.text_field("kernel", software.kernel.as_deref());
        }
        if let Some(driver) = &software.nvidia {
            self.line(0, "nvidia", driver.flavour());
            self.text_field("version", Some(&driver.version));
            self.field(
                "override",
                Some(driver.topology_override).filter(|it| *it != 0),
            );
        }
        for (name, version) in &software.modules {
            self.line(0, "module", name);
            self.text_field("version", Some(version));
        }
        for name in &software.memory_peers {
            self.line(0, "memory-peer", name);
        }
    }

    fn setup(&mut self, setup: &Setup) {
        if let Some(version) = &setup.version {
            self.text.push('\n');
            self.line(0, "hook", version);
        }
        for (name, is_found) in &setup.checks {
            self.line(0, "check", name);
            self.word(if *is_found { "failed" } else { "passed" });
        }
        for (key, value) in &setup.policy_lines {
            self.line(0, "policy", key);
            self.word(value);
        }
    }

    fn details(&mut self, details: &Details) {
        self.text_field("firmware", details.firmware.as_deref());
        self.text_field("board", details.board.as_deref());
        self.field("abi", details.abi);
        self.field("mtu", details.mtu);
        self.field("set-up", details.is_set_up);
        self.field("pkey", details.pkey.map(four_digits));
        self.field("full-pkey", details.full_pkey.map(four_digits));
        self.text_field("p2p", details.p2p.as_deref());
    }

    /// A text that the reader would refuse is left out.
    fn text_field(&mut self, key: &str, text: Option<&str>) {
        self.field(key, text.and_then(short_text));
    }

    fn gpu(&mut self, gpu: &Gpu, render_nodes: &[RenderNode]) {
        self.line(2, "gpu", gpu.maker.name());
        if let Some(information) = gpu.information() {
            self.field("minor", information.minor);
            self.field(
                "uuid",
                information.uuid.as_ref().map(|it| self.guids.of_uuid(it)),
            );
        }
        for node in render_nodes.iter().filter(|node| node.gpu == gpu.address) {
            self.field("render", Some(node.minor));
        }
    }

    fn section(&mut self, section: &Section) {
        self.function(section.function);
        if !section.function.is_parentless() {
            self.interfaces(section.interfaces, section.upper_interfaces);
        }
        for device in &section.devices {
            self.device(device);
        }
        for name in &section.names_without_verbs {
            self.line(2, "device", name);
        }
    }

    fn device(&mut self, device: &Device) {
        self.device_line(device.name());
        self.fact("guid", device.guid().map(|guid| self.guids.of(guid)));
        self.details(device.details());
        for (word, listing) in LISTINGS {
            if listing == device.identity().listing {
                self.word(word);
            }
        }
        if device.function.is_parentless() {
            self.interfaces(
                device.interfaces().or_empty(),
                device.upper_interfaces().or_empty(),
            );
        }
        // NVIDIA's OFED shows a GID only in the network of its interface, and a pod has its own.
        let may_hide_gids =
            !device.interfaces().or_empty().is_empty() && device.is_in_another_network();
        for run in device.ports().or_empty().chunk_by(continues_run) {
            self.ports(run, may_hide_gids);
        }
        let mut owner = device.name();
        for node in device.nodes() {
            if node.ibdev.as_deref() != owner {
                owner = node.ibdev.as_deref();
                self.device_line(owner);
            }
            self.node(4, node);
        }
    }

    fn device_line(&mut self, name: Option<&str>) {
        self.line(2, "device", self.guids.in_name(name.unwrap_or_default()));
    }

    fn ports(&mut self, run: &[Port], may_hide_gids: bool) {
        let (numbers, port) = match run {
            [] => return,
            [only] => (only.number.to_string(), only),
            [first, .., last] => (format!("{}-{}", first.number, last.number), first),
        };
        self.line(4, "port", numbers);
        self.fact("link", port.link().map(Link::sysfs_name));
        self.fact("state", port.state());
        self.fact("rate", port.rate());
        self.fact("sm-lid", port.sm_lid());
        if may_hide_gids && port.is_roce() && reach_of(port) != Fact::Known(Reach::Routable) {
            return;
        }
        self.fact("gid", reach_of(port).map(Reach::name));
        self.field("gid-index", port.gid_index());
        self.field("gid-type", gid_type(port));
        if has_link_local_gid_in_use(port) {
            self.word("gid-in-use");
        }
    }

    fn node(&mut self, indent: usize, node: &Node) {
        self.line(indent, "node", &node.name);
        match node.number {
            Some(number) => self.word(number),
            None => self.word(UNREADABLE),
        }
        self.field("port", node.port);
        match node.file {
            NodeFile::Missing => self.field("file", Some("missing")),
            NodeFile::NotADevice => self.field("file", Some("plain")),
            NodeFile::Device { number, mode } => {
                if Some(number) != node.number {
                    self.field("file", Some(number));
                }
                if mode != usual_mode(&node.name) {
                    self.field("mode", Some(format!("{mode:o}")));
                }
            }
        }
    }

    fn interfaces(&mut self, own: &[String], upper: &[String]) {
        for name in own {
            self.field("net", Some(name));
        }
        for name in upper {
            self.field("upper", Some(name));
        }
    }

    fn line(&mut self, indent: usize, keyword: &str, subject: impl Display) {
        self.text += &format!("\n{:indent$}{keyword}", "");
        self.word(subject);
    }

    fn word(&mut self, word: impl Display) {
        self.text += &format!(" {}", quoted(&word.to_string()));
    }

    fn field(&mut self, key: &str, value: Option<impl Display>) {
        if let Some(value) = value {
            self.text += &format!(" {key}={}", quoted(&value.to_string()));
        }
    }

    fn fact(&mut self, key: &str, fact: Fact<impl Display>) {
        match fact {
            Fact::Unreadable => self.field(key, Some(UNREADABLE)),
            other => self.field(key, other.known()),
        }
    }
}

/// Whether two ports can share a line, as the dozens of a switchdev function do.
fn continues_run(port: &Port, next: &Port) -> bool {
    port.number.checked_add(1) == Some(next.number)
        && port.link() == next.link()
        && port.state() == next.state()
        && port.rate() == next.rate()
        && port.sm_lid() == next.sm_lid()
        && reach_of(port) == reach_of(next)
        && port.gid_index() == next.gid_index()
        && gid_type(port) == gid_type(next)
        && has_link_local_gid_in_use(port) == has_link_local_gid_in_use(next)
}

fn reach_of(port: &Port) -> Fact<Reach> {
    port.gid().map(|gid| gid.reach)
}

fn gid_type(port: &Port) -> Option<&'static str> {
    let gid = port.gid().known()?;
    let is_it = |(_, version, is_ipv4): &(_, u8, bool)| {
        gid.roce_version == Some(*version) && gid.is_ipv4 == *is_ipv4
    };
    GID_TYPES.into_iter().find(is_it).map(|(name, ..)| name)
}

/// The kernel lists such a GID even where no interface has its address.
fn has_link_local_gid_in_use(port: &Port) -> bool {
    port.gid()
        .known()
        .is_some_and(|gid| gid.reach == Reach::LinkLocal && gid.is_usable())
}

fn four_digits(id: u16) -> String {
    format!("{id:04x}")
}

fn quoted(word: &str) -> String {
    shlex::try_quote(word).unwrap_or_default().into_owned()
}
