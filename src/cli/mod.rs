//! The command line. The man pages and shell completions are generated from this module alone.

mod install;
mod nri;
mod shortcut;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use clap::error::ErrorKind;
use clap::{Args, CommandFactory, Parser, Subcommand};

pub use install::{Engine, InstallArgs, Place, Stage};
pub use nri::{NRI_DIRECTORY, NriArgs};

#[derive(Parser)]
#[command(
    name = "rdma-hook",
    version,
    about = "Give a container exactly the RDMA devices it asked for",
    after_help = "\
A container asks with RDMA_VISIBLE_DEVICES or MELLANOX_VISIBLE_DEVICES.
With no command and a state on stdin this is `prestart`.
Under a name that ends in .sh it is `enroot`.

Examples:
  rdma-hook try 0,2
  rdma-hook list
  rdma-hook install enroot"
)]
pub struct Cli {
    /// Read the policy from FILE instead of /etc/rdma-hook/config.toml
    #[arg(long, global = true, value_name = "FILE", display_order = 100)]
    pub config: Option<PathBuf>,
    #[command(subcommand)]
    pub command: Option<Command>,
}

impl Cli {
    /// Exits, as clap does, on wrong usage and after printing help.
    pub fn from_args(mut args: Vec<OsString>) -> Self {
        // enroot and the engines' runtime settings can name a program, but give it no arguments.
        let program = Path::new(args.first().map(OsString::as_os_str).unwrap_or_default());
        if program.extension().is_some_and(|ending| ending == "sh") {
            args.insert(1, "enroot".into());
        } else if program.ends_with("rdma-hook-runtime") {
            args.insert(1, "runtime".into());
        }
        match shortcut::parse(args.get(1..).unwrap_or_default()) {
            Some(cli) => cli,
            None => Self::parse_from(args).checked(),
        }
    }

    /// Exits on the conflicts that clap's attributes cannot express.
    fn checked(self) -> Self {
        let conflict = match &self.command {
            Some(Command::Install(args)) => args.conflict(self.config.is_some()),
            Some(Command::Uninstall(place)) => place.conflict(),
            _ => None,
        };
        match conflict {
            Some(conflict) => Self::command()
                .error(ErrorKind::ArgumentConflict, conflict)
                .exit(),
            None => self,
        }
    }
}

#[derive(Subcommand)]
pub enum Command {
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
    /// Find what would go wrong; exit 1 if something would stop a job
    #[command(after_help = "\
Examples:
  rdma-hook doctor
  srun rdma-hook doctor --strict
  rdma-hook doctor --json --snapshot node17.txt")]
    Doctor(DoctorArgs),
    /// Run the hook for a throwaway container on a replayed host; needs neither root nor RDMA
    /// hardware
    #[command(after_help = "\
Examples:
  rdma-hook try
  rdma-hook try 0,2 -- ls -l /dev/infiniband
  rdma-hook try --snapshot node17.txt link=ib")]
    Try(TryArgs),
    /// Show each GPU with its nearest RDMA devices, and record the pairs that the PCI tree hides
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
    /// Hook for enroot
    Enroot,
    /// OCI prestart or createRuntime hook: state on stdin
    Prestart {
        /// Add no device that the config does not pass, whatever the policy's "grant" says
        #[arg(long)]
        no_grant: bool,
    },
    /// podman's precreate hook: config on stdin, edited config on stdout
    Precreate,
    /// Wrap runc or crun, for Docker and containerd
    #[command(after_help = "Example:\n  rdma-hook runtime run --bundle /srv/bundle job1")]
    Runtime {
        /// The real runtime's arguments. Before them, --real-runtime PROGRAM overrides the policy's
        /// runtime, and --print-real-runtime only prints its path
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        args: Vec<OsString>,
    },
    /// OCI hook that precreate, runtime and cdi put into a config: shows the nodes that the config
    /// passes
    Finish(FinishArgs),
}

impl Command {
    /// Whether a runtime calls it, where nobody may be reading stderr.
    pub fn is_hook(&self) -> bool {
        matches!(
            self,
            Self::Enroot
                | Self::Prestart { .. }
                | Self::Precreate
                | Self::Runtime { .. }
                | Self::Finish(_)
        )
    }
}

#[derive(Args)]
pub struct ReportArgs {
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    /// Look at a snapshot instead of this host
    #[arg(long, value_name = "FILE")]
    pub snapshot: Option<PathBuf>,
}

#[derive(Args)]
pub struct DoctorArgs {
    #[command(flatten)]
    pub report: ReportArgs,
    /// Exit 1 on warnings too
    #[arg(long)]
    pub strict: bool,
}

#[derive(Args)]
pub struct TopologyArgs {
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
pub struct Asking {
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
pub struct PlanArgs {
    /// The value of RDMA_VISIBLE_DEVICES, such as all or link=ib+numa=0; void for the policy's
    /// default
    pub selection: String,
    #[command(flatten)]
    pub report: ReportArgs,
    #[command(flatten)]
    pub asking: Asking,
    /// Plan for enroot, where the policy's "grant" does not apply, instead of an OCI runtime
    #[arg(long)]
    pub enroot: bool,
}

#[derive(Args)]
pub struct TryArgs {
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
pub struct OutputArgs {
    /// Replace FILE atomically instead of printing
    #[arg(long, value_name = "FILE")]
    pub output: Option<PathBuf>,
}

#[derive(Args)]
pub struct FinishArgs {
    /// Show only the nodes listed, even if the config passes more
    #[arg(long)]
    pub only: bool,
    /// Leave other vendors' devices as the runtime gave them
    #[arg(long)]
    pub mellanox: bool,
    /// Refuse the start if the config passes NODE and that is now another device's
    #[arg(value_name = "NODE=ADDRESS/NAME")]
    pub pins: Vec<String>,
}
