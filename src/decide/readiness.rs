//! Whether the devices that a container is given will work in it: the words of `RDMA_REQUIRE`
//! other than `device`. Nothing is read for a word that is not asked for.

use std::collections::BTreeMap;
use std::os::fd::BorrowedFd;

use anyhow::Result;

use super::provider::provider_of;
use super::{Decision, Needs, Problem, ProblemKind, Requirement};
use crate::host::{Device, Fact, Gid, Holder, Reach};
use crate::image::{Loader, has_node_like};
use crate::phrase::first_few;

/// What `memlock` requires, in bytes.
pub const ENOUGH_MEMLOCK: u64 = 1 << 30;
/// How the name of an Omni-Path card's own node starts. It is in `/dev`, where the hook adds
/// nothing.
pub const OMNI_PATH_NODE: &str = "hfi1_";

const DEVICES_SHOWN: usize = 4;

/// What can be seen of a container at this stage. What cannot be is left for `finish` to check.
pub struct InSight<'a> {
    /// Whether its network namespace exists yet.
    pub has_network: bool,
    /// Its root directory, once its mounts are made.
    pub root: Option<BorrowedFd<'a>>,
    /// Whether its config passes such a node, which counts until there is a root to look in.
    pub has_omni_path_node: bool,
    /// How many bytes its process will be able to lock.
    pub memlock: Option<u64>,
}

impl Decision<'_> {
    /// Adds a problem for each requirement that is not met.
    pub fn check_readiness(&mut self, needs: &Needs, in_sight: &InSight) -> Result<()> {
        if self.refusal().is_some() {
            return Ok(());
        }
        let given = self.given_devices();
        let mut problems = Vec::new();
        if let Some(demand) = needs.demand(Requirement::Active, given.len()) {
            problems.extend(unmet(&demand, inactive_devices(&given)));
        }
        if let Some(demand) = needs.demand(Requirement::Gid, given.len())
            && in_sight.has_network
        {
            problems.extend(unmet(&demand, missing_gids(&given)));
            problems.extend(weak_gids(&given));
            self.gid_index = common_gid_index(&given);
        }
        if let Some(demand) = needs.demand(Requirement::Library, given.len())
            && let Some(root) = in_sight.root
        {
            let loader = Loader::of(root, &needs.search_path)?;
            problems.extend(unmet(&demand, missing_libraries(&given, &loader)?));
        }
        if let Some(demand) = needs.demand(Requirement::Memlock, given.len()) {
            problems.extend(unmet(&demand, in_sight.memlock.and_then(low_memlock)));
        }
        problems.extend(missing_omni_path_node(&given, in_sight)?);
        self.problems.extend(problems);
        Ok(())
    }
}

fn unmet(demand: &str, fault: Option<String>) -> Option<Problem> {
    Some(ProblemKind::NotReady.saying(format!("{demand}, but {}", fault?)))
}

fn inactive_devices(given: &[&Device]) -> Option<String> {
    let mut faults = Vec::new();
    for device in given {
        if !device.has_active_port() {
            let port = device.ports().or_empty().first();
            let state = port.and_then(|port| port.state().known());
            faults.push(match state {
                Some(state) => format!("{} has no active port (state: {state})", device.label()),
                None => format!("the port state of {} cannot be read", device.label()),
            });
        }
    }
    let remedy = "check the cable, the interface and the subnet manager (`rdma-hook doctor`), or \
                  select with state=active";
    with_remedy(&faults, remedy)
}

fn missing_gids(given: &[&Device]) -> Option<String> {
    let mut faults = Vec::new();
    for device in given {
        let fault = match device.best_roce_gid() {
            Fact::Absent => continue,
            Fact::Known(gid) if gid.is_usable() => continue,
            Fact::Known(gid) if gid.reach == Reach::None => "has no GID",
            Fact::Known(_) => "has only a link-local GID, whose address no interface has",
            Fact::OutOfSight | Fact::Unreadable => "has a GID table that cannot be read",
        };
        faults.push(format!("the RoCE device {} {fault}", device.label()));
    }
    let remedy = "bring its interface up and give it an IP address, or leave the device out";
    with_remedy(&faults, remedy)
}

/// GIDs that carry some kinds of traffic and not others. Only the job knows which it has.
fn weak_gids(given: &[&Device]) -> Option<Problem> {
    let mut by_weakness: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for device in given {
        if let Some(weakness) = device.best_roce_gid().known().and_then(weakness_of) {
            by_weakness
                .entry(weakness)
                .or_default()
                .push(device.label());
        }
    }
    let mut warnings = Vec::new();
    for (weakness, labels) in by_weakness {
        let labels = first_few(labels, DEVICES_SHOWN);
        warnings.push(format!("the best GID of {labels} {weakness}"));
    }
    (!warnings.is_empty()).then(|| ProblemKind::WeakGid.saying(warnings.join("; ")))
}

fn weakness_of(gid: Gid) -> Option<&'static str> {
    match (gid.holder, gid.reach) {
        (Holder::Host, _) => Some(
            "is an address outside the container's network, so verbs work but rdma_cm does not; \
             use the host's network, or give the container an interface on the device",
        ),
        (Holder::Container, Reach::LinkLocal) => {
            Some("is link-local, which no router forwards; give the interface an IP address")
        }
        _ => None,
    }
}

/// The one index that fits every RoCE device given, as `NCCL_IB_GID_INDEX` must.
fn common_gid_index(given: &[&Device]) -> Option<u32> {
    let mut gids = given
        .iter()
        .filter_map(|device| device.best_roce_gid().known());
    let index = gids.next()?.index?;
    gids.all(|gid| gid.index == Some(index)).then_some(index)
}

fn missing_libraries(given: &[&Device], loader: &Loader) -> Result<Option<String>> {
    const REMEDY: &str = "install rdma-core in the image (Debian: ibverbs-providers; RHEL: \
                          libibverbs; conda: rdma-core)";
    let Some(libibverbs) = loader.libibverbs() else {
        let labels = first_few(given.iter().map(|device| device.label()), DEVICES_SHOWN);
        let purpose = if given.is_empty() { "" } else { " for " };
        return Ok(Some(format!(
            "the container has no libibverbs.so.1{purpose}{labels}; {REMEDY}, or add its \
             directory to LD_LIBRARY_PATH"
        )));
    };
    let mut by_provider: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for device in given {
        let devices = by_provider.entry(provider_of(device)).or_default();
        devices.push(device);
    }
    let mut faults = Vec::new();
    for (provider, devices) in by_provider {
        if !loader.has_provider(provider)? {
            faults.push(format!(
                "the container's {} has no provider lib{}-rdmav*.so for {}",
                libibverbs.display(),
                provider.unwrap_or("*"),
                first_few(devices.iter().map(|device| device.label()), DEVICES_SHOWN)
            ));
        }
    }
    Ok(with_remedy(&faults, REMEDY))
}

/// This is a warning, whatever is required: verbs alone work without the node.
fn missing_omni_path_node(given: &[&Device], in_sight: &InSight) -> Result<Option<Problem>> {
    let mut cards = Vec::new();
    for device in given {
        if device.function.driver() == Fact::Known("hfi1") {
            cards.push(device.label());
        }
    }
    if cards.is_empty() || in_sight.has_omni_path_node {
        return Ok(None);
    }
    if let Some(root) = in_sight.root
        && has_node_like(root, OMNI_PATH_NODE)?
    {
        return Ok(None);
    }
    Ok(Some(ProblemKind::ForeignNode.saying(format!(
        "the Omni-Path card {} also needs its /dev/{OMNI_PATH_NODE}N for PSM2 and OPX, which the \
         hook does not give; pass that with --device, or mount it",
        first_few(cards, DEVICES_SHOWN)
    ))))
}

fn low_memlock(limit: u64) -> Option<String> {
    (limit < ENOUGH_MEMLOCK).then(|| {
        format!(
            "the container's process can lock only {} KiB, less than 1 GiB; set memlock = \
             \"unlimited\" in the policy (for precreate, the wrapper and NRI, unless the engine \
             may not raise limits, as when rootless), start it with --ulimit memlock=-1, or set \
             LimitMEMLOCK=infinity for its engine",
            limit / 1024
        )
    })
}

fn with_remedy(faults: &[String], remedy: &str) -> Option<String> {
    (!faults.is_empty()).then(|| format!("{}; {remedy}", first_few(faults, DEVICES_SHOWN)))
}
