//! Joining a function's lines into the devices that a scan would have found.

use super::fields::Interfaces;
use crate::host::device::management;
use crate::host::{
    Details, Device, Fact, Family, Function, Guid, Identity, Listing, Node, Port, WithoutVerbs,
    natural_order,
};

/// A `function` line, and the devices below it.
pub(super) struct FunctionRecord {
    pub function: Function,
    pub interfaces: Interfaces,
    pub devices: Vec<DeviceRecord>,
}

/// A `device` line, and the ports and nodes below it.
pub(super) struct DeviceRecord {
    pub name: Option<String>,
    pub listing: Listing,
    pub guid: Fact<Guid>,
    pub details: Details,
    pub interfaces: Interfaces,
    pub ports: Vec<Port>,
    pub verbs: Option<Node>,
    pub management_nodes: Vec<Node>,
}

impl FunctionRecord {
    /// Adds its hardware to the two lists, and returns the function.
    pub(super) fn add_to(
        self,
        devices: &mut Vec<Device>,
        without_verbs: &mut Vec<WithoutVerbs>,
    ) -> Function {
        let function = self.function;
        let mut add_without_verbs = |name, interfaces: Interfaces| {
            without_verbs.push(WithoutVerbs {
                function: function.clone(),
                name,
                interfaces: interfaces.own,
                upper_interfaces: interfaces.upper,
            })
        };
        if self.devices.is_empty() && function.family() != Family::Other {
            add_without_verbs(None, self.interfaces);
        }
        let records = self.devices.into_iter();
        let (mut with_verbs, others): (Vec<_>, Vec<_>) = records.partition(|it| it.verbs.is_some());
        with_verbs.sort_by(|a, b| a.verbs_order().cmp(&b.verbs_order()));
        for other in others {
            match with_verbs.first_mut() {
                _ if other.listing != Listing::Listed => {}
                // A device without a verbs node is a companion of its function's first device.
                Some(first) if !function.is_parentless() => {
                    first.management_nodes.extend(other.management_nodes)
                }
                _ => add_without_verbs(other.name, other.interfaces),
            }
        }
        for record in with_verbs {
            devices.extend(record.into_device(&function));
        }
        function
    }
}

impl DeviceRecord {
    fn verbs_order(&self) -> Option<(usize, &str)> {
        self.verbs.as_ref().map(|node| natural_order(&node.name))
    }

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
