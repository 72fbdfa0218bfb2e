//! A task's place in its job, from the flags and from the variables of whatever has launched it.

use std::net::Ipv6Addr;

use anyhow::{Context, Result, bail, ensure};

use super::options::PeerOptions;
use crate::phrase::quote;
use crate::{input_limits, process};

pub(super) struct Place {
    pub rank: usize,
    pub size: usize,
    /// Empty for rank 0, unless it is known anyway.
    pub leader: String,
    pub port: Option<u16>,
    /// What is the same for all tasks of this job, and tells it from others on the same nodes.
    pub job: String,
    /// What the scheduler calls this node.
    pub node_name: String,
    /// Whether the output of all tasks reaches one reader.
    pub shares_output: bool,
}

struct Launcher {
    rank: &'static str,
    size: &'static str,
    leader: &'static str,
    job: &'static [&'static str],
    /// A variable without which the others may be left over from a script.
    sign: &'static str,
}

const SLURM: Launcher = launcher(
    "SLURM_PROCID",
    "SLURM_STEP_NUM_TASKS",
    "SLURM_STEP_NODELIST",
    &["SLURM_JOB_ID", "SLURM_STEP_ID"],
);
const PYTORCH: Launcher = launcher(
    "RANK",
    "WORLD_SIZE",
    "MASTER_ADDR",
    &["MASTER_PORT", "TORCHELASTIC_RUN_ID"],
);
/// srun sets these too, for an MPI that wants them.
const PMI: Launcher = launcher("PMI_RANK", "PMI_SIZE", "", &[]);
/// Launchers nest, and the innermost stands first.
const LAUNCHERS: [Launcher; 9] = [
    Launcher {
        sign: "LOCAL_RANK",
        ..PYTORCH
    },
    launcher(
        "OMPI_COMM_WORLD_RANK",
        "OMPI_COMM_WORLD_SIZE",
        "",
        &["PMIX_NAMESPACE"],
    ),
    PMI,
    launcher(
        "SKYPILOT_NODE_RANK",
        "SKYPILOT_NUM_NODES",
        "SKYPILOT_NODE_IPS",
        &["SKYPILOT_TASK_ID"],
    ),
    SLURM,
    launcher(
        "PET_NODE_RANK",
        "PET_NNODES",
        "PET_MASTER_ADDR",
        &["PET_MASTER_PORT"],
    ),
    launcher(
        "LWS_WORKER_INDEX",
        "LWS_GROUP_SIZE",
        "LWS_LEADER_ADDRESS",
        &[],
    ),
    PYTORCH,
    Launcher {
        sign: "JOB_COMPLETION_INDEX",
        ..launcher("JOB_COMPLETION_INDEX", "", "", &[])
    },
];
const NONE: Launcher = launcher("", "", "", &[]);

const fn launcher(
    rank: &'static str,
    size: &'static str,
    leader: &'static str,
    job: &'static [&'static str],
) -> Launcher {
    Launcher {
        rank,
        size,
        leader,
        job,
        sign: size,
    }
}

impl Place {
    pub(super) fn of(options: &PeerOptions) -> Result<Self> {
        let launcher = LAUNCHERS.iter().find(|it| it.is_present()).unwrap_or(&NONE);
        let size = number(options.size, launcher.size, "--size N")?
            .with_context(|| untold("how many tasks the job has", "--size N"))?;
        ensure!(
            (1..=input_limits::RANKS).contains(&size),
            "a job has from 1 to {} tasks, and not {size}; correct --size",
            input_limits::RANKS
        );
        let only_rank = (size == 1).then_some(0);
        let rank = number(options.rank.or(only_rank), launcher.rank, "--rank N")?
            .with_context(|| untold("this task's rank", "--rank N"))?;
        ensure!(
            rank < size,
            "the rank is {rank}, and those of {size} tasks are 0 to {}; correct --rank or --size",
            size - 1
        );

        let (leader, port) = match &options.leader {
            Some(text) => host_and_port(text.trim())?,
            None => (
                variable(launcher.leader)
                    .map(|it| first_host(&it))
                    .unwrap_or_default(),
                None,
            ),
        };
        ensure!(
            rank == 0 || !leader.is_empty(),
            untold("where rank 0 runs", "--leader HOST")
        );
        let is_mpis = launcher.leader.is_empty() && !launcher.rank.is_empty();
        Ok(Self {
            rank,
            size,
            leader,
            port,
            job: Vec::from_iter(launcher.job.iter().filter_map(|it| variable(it))).join("\n"),
            node_name: node_name(SLURM.is_present() && !is_mpis),
            shares_output: is_mpis || SLURM.is_present(),
        })
    }
}

impl Launcher {
    fn is_present(&self) -> bool {
        let numbers = |it: &Self| (variable(it.rank), variable(it.size));
        let is_slurms = self.rank == PMI.rank && numbers(self) == numbers(&SLURM);
        variable(self.rank).is_some() && variable(self.sign).is_some() && !is_slurms
    }
}

fn variable(name: &str) -> Option<String> {
    let value = process::variable(name)?.to_string_lossy().trim().to_owned();
    (!value.is_empty()).then_some(value)
}

fn number(of_flag: Option<usize>, name: &str, flag: &str) -> Result<Option<usize>> {
    match (of_flag, variable(name)) {
        (None, Some(text)) => text.parse().map(Some).ok().with_context(|| {
            format!(
                "{name} is {}, which is no whole number; add {flag}",
                quote(&text)
            )
        }),
        _ => Ok(of_flag),
    }
}

fn untold(what: &str, flag: &str) -> String {
    let is_batch_script = variable("SLURM_JOB_ID").is_some() && !SLURM.is_present();
    let advice = if is_batch_script {
        "start it with srun, or "
    } else {
        ""
    };
    format!("no launcher says {what}; {advice}add {flag}")
}

/// mpirun may hand one node's variables to all, so `by_slurm` is off under it.
fn node_name(by_slurm: bool) -> String {
    let of_slurm = variable("SLURMD_NODENAME").filter(|_| by_slurm);
    let of_pod = || variable("NODE_NAME").filter(|_| process::is_in_pod());
    of_slurm
        .or_else(of_pod)
        .or_else(process::host_name)
        .unwrap_or_default()
}

/// Of a list with commas or lines, which may be Slurm's: `gpu[007-009,12]-ib,cpu1` starts with `gpu007-ib`.
fn first_host(list: &str) -> String {
    if let Ok(address) = list.trim_matches(['[', ']']).parse::<Ipv6Addr>() {
        return address.to_string();
    }
    let (mut host, mut is_in_brackets, mut is_past_first) = (String::new(), false, false);
    for c in list.chars() {
        match c {
            '[' | ']' => (is_in_brackets, is_past_first) = (c == '[', false),
            '-' | ',' if is_in_brackets => is_past_first = true,
            _ if c == ',' || c.is_whitespace() => break,
            _ if !is_past_first => host.push(c),
            _ => {}
        }
    }
    host
}

/// An IPv6 address has colons of its own, and stands in brackets before a port.
fn host_and_port(text: &str) -> Result<(String, Option<u16>)> {
    let is_address = text.trim_matches(['[', ']']).parse::<Ipv6Addr>().is_ok();
    let Some((host, port)) = text.rsplit_once(':').filter(|_| !is_address) else {
        return Ok((first_host(text), None));
    };
    match port.parse() {
        Ok(port @ 1..) => Ok((first_host(host), Some(port))),
        _ => bail!(
            "--leader has the port {}; write HOST, or HOST:PORT with a port from 1 to 65535",
            quote(port)
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_leader_is_the_first_of_any_kind_of_list() {
        for (text, host, port) in [
            ("gpu[007-009,12],cpu1", "gpu007", None),
            ("rack[1,2]-n[03-04]-ib", "rack1-n03-ib", None),
            ("a-0.job,a-1.job:4000", "a-0.job", Some(4000)),
            ("10.0.0.1\r\n10.0.0.2", "10.0.0.1", None),
            ("fd00::1:2", "fd00::1:2", None),
            ("[fd00::1]", "fd00::1", None),
            ("[fd00::1]:80", "fd00::1", Some(80)),
        ] {
            assert_eq!(host_and_port(text).unwrap(), (host.to_owned(), port));
        }
    }
}
