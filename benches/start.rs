//! Times the hook, the floor and enroot's script in turn on the host that it finds. `benches/run` supplies the hosts.
//!
//! `start HOOK FLOOR SCRIPT ROUNDS SELECTION...`, as root. SCRIPT may be empty, and `void` is "no request".

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use nix::mount::{MsFlags, mount};
use nix::sched::{CloneFlags, setns, unshare};

const NONE: Option<&str> = None;
/// The script takes seconds where the others take milliseconds.
const SCRIPT_ROUNDS: usize = 3;

fn main() -> Result<()> {
    let args: Vec<_> = std::env::args().skip(1).collect();
    let [hook, floor, script, rounds, selections @ ..] = &args[..] else {
        bail!("run this through benches/run")
    };
    let bundle = tempfile::tempdir()?;
    let devices = count("/sys/class/infiniband")?;

    for selection in selections {
        for route in ["enroot", "prestart"] {
            let case = Case {
                bundle: bundle.path(),
                route,
                selection,
                devices,
            };
            let floor_args = if selection == "void" {
                vec![route]
            } else {
                vec![route, selection]
            };
            let (mut hook_times, mut floor_times, mut script_times) = (vec![], vec![], vec![]);
            for round in 0..rounds.parse()? {
                hook_times.push(case.time(hook, &[route])?);
                floor_times.push(case.time(floor, &floor_args)?);
                if route == "enroot" && !script.is_empty() && round < SCRIPT_ROUNDS {
                    script_times.push(case.time(script, &[])?);
                }
            }
            let (hook, floor) = median(hook_times)
                .zip(median(floor_times))
                .context("no rounds")?;
            let script = median(script_times).map_or("| |".to_owned(), |time| {
                format!("| {time:.0} | {:.0}", time / hook)
            });
            let ratio = hook / floor;
            writeln!(
                std::io::stdout(),
                "| {devices} | {selection} | {route} | {hook:.2} | {floor:.2} | {ratio:.2} {script} |"
            )?;
        }
    }
    Ok(())
}

struct Case<'a> {
    bundle: &'a Path,
    route: &'a str,
    selection: &'a str,
    devices: usize,
}

impl Case<'_> {
    /// Milliseconds from starting `program` to its exit, for a fresh container that has the host's `/dev` and `/sys`.
    fn time(&self, program: &str, args: &[&str]) -> Result<f64> {
        let host = File::open("/proc/self/ns/mnt")?;
        let rootfs = self.bundle.join("rootfs");
        unshare(CloneFlags::CLONE_NEWNS)?;
        mount(NONE, "/", NONE, MsFlags::MS_REC | MsFlags::MS_SLAVE, NONE)?;
        for name in ["dev", "sys"] {
            fs::create_dir_all(rootfs.join(name))?;
            mount(
                Some(&*format!("/{name}")),
                &rootfs.join(name),
                NONE,
                MsFlags::MS_BIND | MsFlags::MS_REC,
                NONE,
            )?;
        }
        let mut container = Command::new("cat")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        // Wait until it runs, so that its own start is not timed.
        container
            .stdin
            .as_mut()
            .context("no pipe")?
            .write_all(b".")?;
        std::io::Read::read_exact(container.stdout.as_mut().context("no pipe")?, &mut [0])?;
        if self.route == "prestart" {
            setns(&host, CloneFlags::CLONE_NEWNS)?;
        }

        let request = format!("MELLANOX_VISIBLE_DEVICES={}", self.selection);
        let config =
            serde_json::json!({ "root": { "path": "rootfs" }, "process": { "env": [request] } });
        let state = serde_json::json!({ "status": "creating", "pid": container.id(), "bundle": self.bundle });
        fs::write(self.bundle.join("environment"), request + "\n")?;
        fs::write(self.bundle.join("config.json"), config.to_string())?;
        fs::write(self.bundle.join("state.json"), state.to_string())?;
        std::env::set_current_dir(self.bundle)?;
        let mut command = Command::new(program);
        command
            .args(args)
            .env("ENROOT_ROOTFS", &rootfs)
            .env("ENROOT_ENVIRON", self.bundle.join("environment"));
        command.stdin(File::open("state.json")?);

        let start = Instant::now();
        let status = command.status()?;
        let time = start.elapsed().as_secs_f64() * 1000.0;

        let shown = count(&format!(
            "/proc/{}/root{}/sys/class/infiniband",
            container.id(),
            rootfs.display()
        ))?;
        let expected = if matches!(self.selection, "all" | "void") {
            self.devices
        } else {
            1
        };
        setns(&host, CloneFlags::CLONE_NEWNS)?;
        container.wait()?;
        ensure!(
            status.success() && shown == expected,
            "{program} ended with {status} and showed {shown} devices"
        );
        Ok(time)
    }
}

fn count(directory: &str) -> Result<usize> {
    Ok(fs::read_dir(directory)
        .with_context(|| directory.to_owned())?
        .count())
}

fn median(mut times: Vec<f64>) -> Option<f64> {
    times.sort_by(f64::total_cmp);
    times.get(times.len() / 2).copied()
}
