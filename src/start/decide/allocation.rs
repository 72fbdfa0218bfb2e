//! What `allocated` means: the devices that the scheduler gave this container.

use std::collections::{BTreeSet, HashSet};

use super::access::Access;
use crate::host::{Device, Host, PciAddress, Status};
use crate::variables::Variables;

pub(crate) enum Allocation<'a> {
    /// The SR-IOV device plugin has listed them in `PCIDEVICE_*`.
    Listed {
        addresses: HashSet<PciAddress>,
        auxiliary_names: HashSet<String>,
    },
    /// A device plugin that sets no variable, or `--device`, has put them into the OCI config.
    Passed(&'a Access<'a>),
    /// The config of a privileged pod passes all, and singles out these verbs nodes.
    SingledOut(&'a BTreeSet<String>),
    /// Slurm has denied the job all others.
    OpenToCgroup,
}

impl<'a> Allocation<'a> {
    pub(crate) fn of(host: &Host, variables: &Variables, access: &'a Access) -> Self {
        let unlisted = if access.passed.has_some_singled_out(variables) {
            Self::SingledOut(&access.passed.singled_out)
        } else if access.is_oci && (!access.is_in_job || access.passed.has_verbs_node()) {
            Self::Passed(access)
        } else {
            Self::OpenToCgroup
        };
        let allocated = variables.allocated();
        if allocated.is_empty() {
            return unlisted;
        }
        let (mut addresses, mut auxiliary_names) = (HashSet::new(), HashSet::new());
        for id in allocated {
            match PciAddress::parse(&id) {
                Some(address) => addresses.insert(address),
                None => auxiliary_names.insert(id),
            };
        }
        let listed = Self::Listed {
            addresses,
            auxiliary_names,
        };
        // The device plugin lists NICs without RDMA in the same way.
        if access.is_oci && !host.devices().iter().any(|device| listed.has(device)) {
            return unlisted;
        }
        listed
    }

    /// The usable devices that a scheduler has picked for this container. Empty where none has, as
    /// when all of the node's are open to every job.
    pub(crate) fn picked<'host>(
        &self,
        host: &'host Host,
        variables: &Variables,
    ) -> Vec<&'host Device> {
        let has_picked = match self {
            Self::Listed { .. } | Self::SingledOut(_) => true,
            Self::Passed(access) => {
                !access.passed.allows_every_device() && !access.passed.whole_directory
            }
            // What `gres.conf` does not list stays open to a job that has no NIC.
            Self::OpenToCgroup if variables.is_in_slurm_job() => variables.slurm_gave_a_nic(),
            Self::OpenToCgroup => denies_some(host),
        };
        let devices = host.devices().iter().filter(|_| has_picked);
        devices
            .filter(|device| self.has(device) && device.is_usable())
            .collect()
    }

    /// Whether the container has surely been given no NIC, as against one that is gone.
    pub(crate) fn is_empty(&self, host: &Host, variables: &Variables) -> bool {
        match self {
            Self::Listed { .. } | Self::SingledOut(_) => false,
            Self::Passed(access) => !access.passed.has_verbs_node(),
            Self::OpenToCgroup => denies_some(host) && !variables.slurm_gave_a_nic(),
        }
    }

    pub(crate) fn has(&self, device: &Device) -> bool {
        let function = &device.function;
        match self {
            Self::Listed {
                addresses,
                auxiliary_names,
            } => match function.own_pci() {
                Some(address) => addresses.contains(&address),
                None => !function.is_parentless() && auxiliary_names.contains(function.address()),
            },
            Self::Passed(access) => access.is_passed(device),
            Self::SingledOut(nodes) => nodes.contains(device.verbs_name()),
            Self::OpenToCgroup => device.status() != Status::Denied,
        }
    }
}

fn denies_some(host: &Host) -> bool {
    host.devices()
        .iter()
        .any(|device| device.status() == Status::Denied)
}
