//! What `allocated` means: the devices that the scheduler gave this container.

use std::collections::HashSet;

use super::access::Access;
use crate::start::host::{Device, PciAddress, Status};
use crate::start::request::Request;

pub(crate) enum Allocation<'a> {
    /// The SR-IOV device plugin has listed them in `PCIDEVICE_*`.
    Listed {
        addresses: HashSet<PciAddress>,
        auxiliary_names: HashSet<&'a str>,
    },
    /// A device plugin that sets no variable, or `--device`, has put them into the OCI config.
    Passed(&'a Access<'a>),
    /// Slurm has denied the job all others.
    OpenToCgroup,
}

impl<'a> Allocation<'a> {
    pub(crate) fn of(request: &'a Request, access: &'a Access) -> Self {
        if request.allocated.is_empty() {
            return if access.is_oci {
                Self::Passed(access)
            } else {
                Self::OpenToCgroup
            };
        }
        let (mut addresses, mut auxiliary_names) = (HashSet::new(), HashSet::new());
        for id in &request.allocated {
            match PciAddress::parse(id) {
                Some(address) => addresses.insert(address),
                None => auxiliary_names.insert(id.as_str()),
            };
        }
        Self::Listed {
            addresses,
            auxiliary_names,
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
            Self::OpenToCgroup => device.status() != Status::Denied,
        }
    }
}
