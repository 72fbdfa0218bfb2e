//! The checks by topic, each with what it finds. The report and the manual are both made of this.

use super::check::Check;

pub(crate) struct Topic {
    pub name: &'static str,
    pub checks: &'static [(Check, &'static str)],
}

impl Topic {
    pub(super) fn has(&self, check: Check) -> bool {
        self.checks.iter().any(|(own, _)| *own == check)
    }
}

pub(crate) const TOPICS: [Topic; 7] = [
    Topic {
        name: "Drivers",
        checks: &[
            (
                Check::IbUverbs,
                "The module is not loaded, though there is hardware",
            ),
            (Check::RdmaUcm, "The module is not loaded"),
            (
                Check::IbUmad,
                "The module is not loaded. Without InfiniBand it is a note",
            ),
            (
                Check::NoDriver,
                "An RDMA card to which no driver is bound. For VFs it is a note",
            ),
            (
                Check::NoVerbs,
                "A function without a verbs device, unless a bonded or switchdev device of its card serves it",
            ),
            (
                Check::KernelAbi,
                "A driver that needs its maker's provider in the images",
            ),
            (Check::Firmware, "Mixed firmware on cards of one board"),
        ],
    },
    Topic {
        name: "Devices",
        checks: &[
            (Check::NoDevices, "No RDMA at all"),
            (
                Check::NothingWorks,
                "The node has RDMA cards, and no device would work for a job",
            ),
            (
                Check::Expect,
                "Fewer usable devices than the policy's `[expect]`",
            ),
            (
                Check::Held,
                "A physical function that is held. It is an error if `on_unavailable` refuses it",
            ),
            (
                Check::Broken,
                "A device that is broken. It is an error if `on_unavailable` refuses it",
            ),
            (
                Check::Denied,
                "A device that the job in which `doctor` runs may not open",
            ),
            (Check::NodeMissing, "A node that is missing or wrong"),
            (Check::NodeMode, "A node that is closed to ordinary users"),
            (
                Check::VfGuid,
                "An InfiniBand VF whose GUID is unset, which keeps a pod from starting",
            ),
            (
                Check::ExclusiveMode,
                "Exclusive namespace mode, and the devices that are held",
            ),
        ],
    },
    Topic {
        name: "Ports",
        checks: &[
            (
                Check::PortDown,
                "A port that is not active. A switchdev function is fine while one of its ports is",
            ),
            (Check::PortUnreadable, "A port whose state cannot be read"),
            (Check::NoSubnetManager, "An InfiniBand port without one"),
            (
                Check::RoceGid,
                "A RoCE port without a GID, unless its interface is in another network. Only link-local ones are a note",
            ),
            (Check::Pkey, "A limited P_Key at index 0, beside a full one"),
        ],
    },
    Topic {
        name: "Speed",
        checks: &[
            (
                Check::PcieLink,
                "A link between a NIC and the root that runs below what both its ends can do, except in a VM",
            ),
            (
                Check::RailRate,
                "A rail that is slower than similar cards, except on EFA",
            ),
            (
                Check::RailMtu,
                "A RoCE rail whose verbs MTU differs from that of similar cards",
            ),
            (
                Check::RailPartition,
                "An InfiniBand rail in another partition than similar cards",
            ),
        ],
    },
    Topic {
        name: "GPUs",
        checks: &[
            (
                Check::GpuMemory,
                "No way for a NIC to register the memory of the GPU on its PCI switch",
            ),
            (
                Check::DataDirect,
                "A Data Direct function in another IOMMU group than its GPU",
            ),
            (
                Check::Acs,
                "A switch port that sends traffic between a GPU and its NIC up to the CPU. It takes root",
            ),
            (
                Check::NvswitchManagement,
                "Functions that manage NVSwitches, and that jobs get as rails. It takes root",
            ),
            (
                Check::TopologyNeeded,
                "GPUs whose NICs only a topology file can tell. It is a note unless the policy uses `near=`",
            ),
            (
                Check::TopologyStale,
                "A topology file that does not fit the machine",
            ),
            (Check::TopologyFile, "A topology file with an error"),
        ],
    },
    Topic {
        name: "Policy",
        checks: &[
            (Check::Config, "A policy with an error"),
            (
                Check::Default,
                "A job that gets the policy's `default` would be refused. In a dry run it is a warning",
            ),
            (Check::NothingAllowed, "`allow` matches no usable device"),
            (Check::DoubtfulTerm, "A term that has two readings"),
            (Check::UnmatchedTerm, "A term that matches no device"),
            (
                Check::MisplacedKey,
                "A group that is named like a key. It is an error if it was surely meant as one",
            ),
            (
                Check::PolicyMode,
                "A job's user cannot read the policy. Without enroot it is a note",
            ),
            (
                Check::LogFile,
                "A job's user cannot write `log_file`. Without enroot it is a note",
            ),
        ],
    },
    Topic {
        name: "Engines",
        checks: &[
            (Check::NotInstalled, "No route is set up"),
            (Check::InstalledTwice, "The hook runs twice"),
            (
                Check::StockScript,
                "enroot's own script is still active. It is an error while a device is held",
            ),
            (
                Check::OutdatedCopy,
                "enroot's copy of the hook is another build",
            ),
            (
                Check::EnrootConf,
                "`enroot.conf` makes a request for every job. It is a note unless the policy has a `default`",
            ),
            (
                Check::MisplacedPrecreate,
                "A precreate file where `podman build` and CRI-O read it",
            ),
            (
                Check::SystemdPrestart,
                "A prestart hook that may grant, on a host with systemd",
            ),
            (
                Check::EngineConfig,
                "An engine would not run what `install` has set up, or loses a setting by it. A wrapper that is gone is an error",
            ),
            (Check::RuntimeOrder, "The policy's `runtime` is NVIDIA's"),
            (
                Check::StaleCdi,
                "A CDI spec that differs from the host. One that would be refused is an error",
            ),
            (
                Check::Selinux,
                "SELinux keeps containers from the nodes that the hook adds",
            ),
            (
                Check::Memlock,
                "A limit below 1 GiB, in the shell that runs `doctor`",
            ),
            (
                Check::InContainer,
                "`doctor` runs in a container, and leaves out the checks of the host",
            ),
        ],
    },
];

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_check_has_one_topic() {
        let mut listed = Vec::from_iter(
            TOPICS
                .iter()
                .flat_map(|it| it.checks)
                .map(|(check, _)| *check as usize),
        );
        listed.sort_unstable();
        // The checks are declared in the order of the alphabet, and this is the last.
        assert_eq!(listed, Vec::from_iter(0..=Check::VfGuid as usize));
    }
}
