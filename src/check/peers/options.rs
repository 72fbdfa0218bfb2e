//! The flags of `check --peers`.

use clap::Args;

#[derive(Args)]
#[command(next_help_heading = "Between nodes")]
pub(crate) struct PeerOptions {
    /// Then meet the job's other tasks, and send RDMA between their nodes. Every task must run it
    #[arg(long)]
    pub peers: bool,
    /// This task's number, from 0, if no launcher tells it
    #[arg(long, value_name = "N", requires = "peers")]
    pub rank: Option<usize>,
    /// The number of tasks, if no launcher tells it
    #[arg(long, value_name = "N", requires = "peers")]
    pub size: Option<usize>,
    /// Where rank 0 runs, if no launcher tells it
    #[arg(long, value_name = "HOST[:PORT]", requires = "peers")]
    pub leader: Option<String>,
    /// How long to wait for the other tasks
    #[arg(
        long,
        value_name = "SECONDS",
        requires = "peers",
        default_value_t = 600
    )]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    pub timeout: u32,
    /// Also time a write on each port, and fail one that has less than half the usual speed
    #[arg(long, requires = "peers")]
    pub speed: bool,
}
