//! What is wrong with a job's settings, and what is only worth a warning.

use anyhow::Result;

use super::nccl::NcclSettings;
use super::ports::{GivenPort, names_of, verbs_ports};
use super::ucx::ucx_faults;
use crate::check::facts::Facts;
use crate::check::library::LibraryFiles;
use crate::host::{Fact, Link, Reach};
use crate::phrase::quote;
use crate::variables::Variables;

/// AWS's installer puts it here, and its NCCL plugin looks here by itself.
const LIBFABRIC_DIRECTORIES: [&str; 2] = ["/opt/amazon/efa/lib", "/opt/amazon/efa/lib64"];

pub(crate) struct Settings {
    pub fault: Option<String>,
    pub warnings: Vec<String>,
}

impl Settings {
    pub(crate) fn judge(facts: &Facts) -> Result<Self> {
        let Facts {
            devices, variables, ..
        } = *facts;
        let ports = verbs_ports(devices);
        let are_files_final = facts.witness.doubt_about_files().is_none();
        let nccl = NcclSettings::read(variables, facts.witness.root().filter(|_| are_files_final))?;
        let knows_gids = facts.is_connected;
        let mut faults = Vec::new();
        if !ports.is_empty() {
            faults.extend(nccl.faults(&ports, knows_gids));
            faults.extend(ucx_faults(variables, &ports, knows_gids));
        }

        let for_nccl: Vec<_> = ports.iter().filter(|port| nccl.takes(port)).collect();
        let mut warnings = Vec::from_iter(mixed_links(&for_nccl));
        if knows_gids {
            warnings.extend(ipv6_only(&for_nccl));
        }
        if devices.iter().any(|device| device.is_efa()) {
            faults.extend(other_fabric_provider(variables));
            warnings.extend(no_libfabric(facts)?);
        }
        let fault = (!faults.is_empty()).then(|| faults.join("; "));
        Ok(Self { fault, warnings })
    }
}

fn mixed_links(ports: &[&GivenPort]) -> Option<String> {
    let infiniband = ports
        .iter()
        .find(|it| it.port.link() == Fact::Known(Link::InfiniBand))?;
    let roce = ports.iter().find(|it| it.port.is_roce())?;
    Some(format!(
        "InfiniBand ({}) and RoCE ({}) are given together, and NCCL fails if it pairs one with the \
         other; select link=ib or link=ethernet",
        infiniband.name, roce.name
    ))
}

fn ipv6_only(ports: &[&GivenPort]) -> Option<String> {
    let has_only_ipv6 = |it: &&GivenPort| {
        it.port.is_roce()
            && it
                .port
                .gid()
                .known()
                .is_some_and(|gid| gid.reach == Reach::Routable && !gid.is_ipv4)
    };
    let names = names_of(ports.iter().copied().filter(has_only_ipv6));
    (!names.is_empty()).then(|| format!("{names} can send only from IPv6 GIDs, and NCCL looks for IPv4; set NCCL_IB_ADDR_FAMILY=AF_INET6"))
}

fn other_fabric_provider(variables: &Variables) -> Option<String> {
    let list = variables.value("FI_PROVIDER");
    let names_efa = list
        .trim_start_matches('^')
        .split(',')
        .any(|name| name.eq_ignore_ascii_case("efa"));
    let takes_efa = list.is_empty() || names_efa != list.starts_with('^');
    (!takes_efa).then(|| {
        format!(
            "FI_PROVIDER={} keeps libfabric from EFA (set it to efa)",
            quote(list)
        )
    })
}

fn no_libfabric(facts: &Facts) -> Result<Option<String>> {
    let Some(root) = facts.witness.root() else {
        return Ok(None);
    };
    let has_it = LibraryFiles::below(root, facts.variables)?
        .has_library("libfabric.so.1", &LIBFABRIC_DIRECTORIES)?;
    let warning = "the container has no libfabric, without which NCCL and MPI cannot use EFA; \
                   install AWS's EFA software, and aws-ofi-nccl for NCCL";
    Ok((!has_it).then(|| warning.to_owned()))
}
