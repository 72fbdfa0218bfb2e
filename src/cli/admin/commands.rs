//! The commands that an administrator runs, and their arguments.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{Args, Subcommand};

use super::install::{InstallArgs, Place};

#[derive(Subcommand)]
pub(crate) enum AdminCommand {
    /// Show the host's RDMA devices
    #[command(after_help = "\
Examples:
  rdma-hook list
  rdma-hook list --json --snapshot node17.txt")]
    List(ReportArgs),
    /// Show what a selection would give a container, and why; change nothing
    #[command(after_help = "\
Examples:
  rdma-hook plan 'link=ib,^mlx5_0'
  rdma-hook plan --gpus 0,1 near=gpus
  rdma-hook plan --mellanox --privileged 0,1")]
    Plan(PlanArgs),
    /// Find what would go wrong; exit 1 for an error
    #[command(after_help = "\
Examples:
  rdma-hook doctor
  rdma-hook doctor --health
  rdma-hook doctor --json --snapshot node17.txt")]
    Doctor(DoctorArgs),
    /// Print a policy that says that this node's compute rails must work
    #[command(after_help = "\
Examples:
  rdma-hook init >config.toml
  rdma-hook init --snapshot node17.txt")]
    Init {
        /// Look at a snapshot instead of this host
        #[arg(long, value_name = "FILE")]
        snapshot: Option<PathBuf>,
    },
    /// Find the odd node among snapshots; exit 1 if there is one
    #[command(after_help = "\
Example:
  srun --nodes 64 --output 'fleet/%N.txt' rdma-hook snapshot
  rdma-hook compare fleet")]
    Compare(CompareArgs),
    /// Run the hook on a replayed host, without root or RDMA hardware
    #[command(after_help = "\
Examples:
  rdma-hook try
  rdma-hook try 0,2 -- ls -l /dev/infiniband
  rdma-hook try --snapshot node17.txt link=ib")]
    Try(TryArgs),
    /// Show each GPU with its nearest RDMA devices, or record those pairs
    #[command(after_help = "\
Examples:
  rdma-hook topology
  sudo rdma-hook topology --output /etc/rdma-hook/topology.toml
  sudo rdma-hook topology --nccl ndv5-topo.xml --output /etc/rdma-hook/topology.toml")]
    Topology(TopologyArgs),
    /// Print the host's RDMA layout as one text file
    #[command(after_help = "Example:\n  rdma-hook snapshot --replace-guids > node17.txt")]
    Snapshot {
        /// Put made-up GUIDs and serial numbers in the place of the real ones
        #[arg(long)]
        replace_guids: bool,
    },
    /// Write a Node Feature Discovery feature file
    #[command(after_help = "\
Example:
  rdma-hook labels --output /etc/kubernetes/node-feature-discovery/features.d/rdma-hook")]
    Labels(OutputArgs),
    /// Write a CDI spec of kind rdma-hook.io/hca
    #[command(after_help = "Example:\n  rdma-hook cdi --output /var/run/cdi/rdma-hook.json")]
    Cdi(OutputArgs),
    /// Put the hook in place for enroot, podman, Docker or containerd
    #[command(after_help = "\
Examples:
  rdma-hook install enroot
  rdma-hook install enroot --user
  rdma-hook install podman --stage prestart
  rdma-hook install docker --default
  rdma-hook install containerd --dry-run")]
    Install(InstallArgs),
    /// Take the hook out again, and bring back the file that it replaced
    #[command(after_help = "Example:\n  rdma-hook uninstall enroot")]
    Uninstall(Place),
}

impl AdminCommand {
    /// The conflicts that clap's attributes cannot express.
    pub(crate) fn conflict(&self, has_config: bool) -> Option<&'static str> {
        match self {
            Self::Install(args) => args.conflict(has_config),
            Self::Uninstall(place) => place.conflict(),
            _ => None,
        }
    }
}

#[derive(Args)]
pub(crate) struct ReportArgs {
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    /// Look at a snapshot instead of this host
    #[arg(long, value_name = "FILE")]
    pub snapshot: Option<PathBuf>,
}

#[derive(Args)]
pub(crate) struct DoctorArgs {
    #[command(flatten)]
    pub report: ReportArgs,
    /// Exit 1 on warnings too
    #[arg(long)]
    pub strict: bool,
    /// Exit 1 only if the node itself is sick, and should get no job
    #[arg(long, conflicts_with = "strict")]
    pub health: bool,
}

#[derive(Args)]
pub(crate) struct CompareArgs {
    /// One snapshot for each node, which the file's name stands for; or a directory of them
    #[arg(value_name = "FILE", required = true)]
    pub files: Vec<PathBuf>,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub(crate) struct TopologyArgs {
    #[command(flatten)]
    pub report: ReportArgs,
    /// Take the groups of this NCCL topology file
    #[arg(long, value_name = "FILE")]
    pub nccl: Option<PathBuf>,
    /// Work the pairs out anew and write them to FILE; the hook reads /etc/rdma-hook/topology.toml
    #[arg(long, value_name = "FILE")]
    pub output: Option<PathBuf>,
}

/// How an imagined container asks.
#[derive(Args)]
pub(crate) struct Asking {
    /// Ask with MELLANOX_VISIBLE_DEVICES instead of RDMA_VISIBLE_DEVICES
    #[arg(long)]
    pub mellanox: bool,
    /// Ask as a privileged container, which by default gets umad and issm too
    #[arg(long)]
    pub privileged: bool,
    /// The container's GPUs, for near=gpus: indices, PCI addresses, UUIDs, all or none
    #[arg(long, value_name = "LIST")]
    pub gpus: Option<String>,
}

#[derive(Args)]
pub(crate) struct PlanArgs {
    /// The value of RDMA_VISIBLE_DEVICES, such as all or link=ib+numa=0; void for the policy's
    /// default
    pub selection: String,
    #[command(flatten)]
    pub report: ReportArgs,
    #[command(flatten)]
    pub asking: Asking,
    /// Plan for enroot and Slurm, instead of an OCI container that is passed no device
    #[arg(long)]
    pub enroot: bool,
    /// Also show each mount, link and cgroup rule
    #[arg(long)]
    pub mounts: bool,
}

#[derive(Args)]
pub(crate) struct TryArgs {
    /// The value of RDMA_VISIBLE_DEVICES [default: your environment's, else the policy's, else all]
    pub selection: Option<String>,
    /// Replay this snapshot instead of the built-in host
    #[arg(long, value_name = "FILE")]
    pub snapshot: Option<PathBuf>,
    #[command(flatten)]
    pub asking: Asking,
    /// A command to run in the container
    #[arg(last = true, value_name = "CMD")]
    pub command: Vec<OsString>,
}

#[derive(Args)]
pub(crate) struct OutputArgs {
    /// Replace FILE atomically instead of printing
    #[arg(long, value_name = "FILE")]
    pub output: Option<PathBuf>,
}
