//! The command line of `rdma-hook-nri`.

use std::net::IpAddr;
use std::path::PathBuf;

use clap::Parser;

/// Where the plugin puts the hook and its policy, unless it is told another place.
pub(crate) const NRI_DIRECTORY: &str = "/opt/rdma-hook";
pub(crate) const NRI_POLICY_FILE_NAME: &str = "config.toml";

#[derive(Parser)]
#[command(
    name = "rdma-hook-nri",
    version,
    about = "Add rdma-hook to Kubernetes's containers, as an NRI plugin",
    after_help = "The Helm chart in packaging/helm/rdma-hook runs this on every node."
)]
pub(crate) struct NriArgs {
    /// The policy, which is read again whenever it changes. So is a topology.toml beside it
    #[arg(long, value_name = "FILE")]
    pub config: PathBuf,
    /// Only say whether those files have an error
    #[arg(long)]
    pub validate: bool,
    /// A directory that lives as long as the plugin's pod. It keeps the last good policy over a restart
    #[arg(long, value_name = "DIR")]
    pub pod_dir: Option<PathBuf>,
    /// Only say whether the plugin that has that directory is connected to the runtime
    #[arg(long, requires = "pod_dir", conflicts_with = "validate")]
    pub probe: bool,
    /// The runtime's NRI socket
    #[arg(long, value_name = "FILE", default_value = "/var/run/nri/nri.sock")]
    pub socket: PathBuf,
    /// Put the hook and its policy here. The runtime must find them at the same path
    #[arg(long, value_name = "DIR", default_value = NRI_DIRECTORY)]
    pub host_dir: PathBuf,
    /// Where the host's /dev is mounted
    #[arg(long, value_name = "DIR", default_value = "/dev")]
    pub dev_dir: PathBuf,
    /// Keep this Node Feature Discovery feature file current
    #[arg(long, value_name = "FILE")]
    pub feature_file: Option<PathBuf>,
    /// Serve /healthz and /metrics on this IP address
    #[arg(long, value_name = "ADDRESS")]
    pub listen: Option<IpAddr>,
    /// The port for those
    #[arg(long, default_value_t = 9478, requires = "listen")]
    pub port: u16,
    /// Look at the devices this often, for the feature file and the metrics
    #[arg(long, value_name = "SECONDS", default_value_t = 30)]
    #[arg(value_parser = clap::value_parser!(u64).range(1..=86400))]
    pub interval: u64,
}
