//! Times the hook, the floor and enroot's script in turn, on the host that it finds. `benches/run`
//! supplies the hosts.
//!
//! `start HOOK FLOOR SCRIPT BASELINE ROUNDS ROUTES SELECTION...`, as root. BASELINE is another
//! build of the hook. It and SCRIPT may be empty, and ROUTES has commas. The selection `void` is
//! "no request", and `names` names every device. `default` is `all` from a policy's default, and
//! `ready` is that with `require = ["ready"]`.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use nix::mount::{MsFlags, mount};
use nix::sched::{CloneFlags, setns, unshare};
use serde_json::{Value, json};

const NONE: Option<&str> = None;
/// The script takes seconds where the others take milliseconds.
const SCRIPT_ROUNDS: usize = 3;

struct Programs<'a> {
    hook: &'a str,
    floor: &'a str,
    script: &'a str,
    baseline: &'a str,
}

fn main() -> Result<()> {
    let args: Vec<_> = std::env::args().skip(1).collect();
    let [
        hook,
        floor,
        script,
        baseline,
        rounds,
        routes,
        selections @ ..,
    ] = &args[..]
    else {
        bail!("run this through benches/run");
    };
    let programs = Programs {
        hook,
        floor,
        script,
        baseline,
    };
    let bundle = tempfile::tempdir()?;
    // The floor stands in for the runtime that the wrapper becomes.
    fs::write(
        bundle.path().join("policy.toml"),
        format!("runtime = {floor:?}"),
    )?;

    fs::write(bundle.path().join("default.toml"), "default = 'all'")?;
    fs::write(
        bundle.path().join("ready.toml"),
        "default = 'all'\nrequire = ['ready']",
    )?;
    furnish_image(&bundle.path().join("rootfs"))?;

    for selection in selections {
        for route in routes.split(',') {
            let case = Case::new(bundle.path(), route, selection, hook)?;
            writeln!(
                std::io::stdout(),
                "{}",
                case.table_row(&programs, rounds.parse()?)?
            )?;
        }
    }
    Ok(())
}

/// What `library` reads: this machine's loader cache, and two files in the libraries' places.
fn furnish_image(rootfs: &Path) -> Result<()> {
    let libraries = rootfs.join(format!("usr/lib/{}-linux-gnu", std::env::consts::ARCH));
    fs::create_dir_all(libraries.join("libibverbs"))?;
    fs::write(libraries.join("libibverbs.so.1"), "")?;
    fs::write(libraries.join("libibverbs/libmlx5-rdmav34.so"), "")?;
    fs::create_dir(rootfs.join("etc"))?;
    fs::copy("/etc/ld.so.cache", rootfs.join("etc/ld.so.cache"))?;
    Ok(())
}

struct Case<'a> {
    bundle: &'a Path,
    route: &'a str,
    selection: &'a str,
    devices: usize,
    /// `NAME=value`.
    request: String,
    config: Value,
    hook_args: Vec<String>,
}

impl<'a> Case<'a> {
    fn new(bundle: &'a Path, route: &'a str, selection: &'a str, hook: &str) -> Result<Self> {
        let names = names_in("/sys/class/infiniband")?;
        let is_from_policy = matches!(selection, "default" | "ready");
        let value = match selection {
            "names" => names.join(","),
            _ if is_from_policy => String::new(),
            _ => selection.to_owned(),
        };
        let request = format!("MELLANOX_VISIBLE_DEVICES={value}");
        let memlock = json!({ "type": "RLIMIT_MEMLOCK", "soft": u64::MAX, "hard": u64::MAX });
        let mut config = json!({
            "root": { "path": "rootfs" },
            "process": { "env": [request], "rlimits": [memlock] },
        });
        if selection == "near=gpus" {
            let gpu =
                |minor| json!({ "path": "/dev/gpu", "type": "c", "major": 195, "minor": minor });
            config = json!({
                "root": config.get("root"),
                "process": config.get("process"),
                "linux": { "devices": Vec::from_iter((0..8).map(gpu)) },
            });
        }
        let hook_args = match route {
            "wrapper" => ["runtime", "--config", "policy.toml", "create"]
                .map(String::from)
                .into(),
            "finish" => {
                let unedited = bundle.join("config.json");
                fs::write(&unedited, config.to_string())?;
                let edited = Command::new(hook)
                    .arg("precreate")
                    .stdin(File::open(unedited)?)
                    .output()?;
                config = serde_json::from_slice(&edited.stdout)?;
                let args = config
                    .pointer("/hooks/createRuntime/0/args")
                    .context("no finish hook")?;
                serde_json::from_value::<Vec<String>>(args.clone())?.split_off(1)
            }
            _ if is_from_policy => vec![format!("--config={selection}.toml"), route.to_owned()],
            _ => vec![route.to_owned()],
        };
        Ok(Self {
            bundle,
            route,
            selection,
            devices: names.len(),
            request,
            config,
            hook_args,
        })
    }

    fn table_row(&self, programs: &Programs, rounds: usize) -> Result<String> {
        let script_can_serve =
            matches!(self.selection, "void" | "all") || self.selection.parse::<usize>().is_ok();
        let has_script = self.route == "enroot" && script_can_serve && !programs.script.is_empty();
        let (mut hook_times, mut floor_times, mut script_times) = (vec![], vec![], vec![]);
        let mut baseline_times = vec![];
        for round in 0..rounds {
            hook_times.push(self.time(programs.hook, &self.hook_args)?);
            floor_times.push(self.time(programs.floor, &self.floor_args())?);
            if !programs.baseline.is_empty() {
                baseline_times.push(self.time(programs.baseline, &self.hook_args)?);
            }
            if has_script && round < SCRIPT_ROUNDS {
                script_times.push(self.time(programs.script, &[])?);
            }
        }
        let hook = median(hook_times).context("no rounds")?;
        let floor = median(floor_times).context("no rounds")?;
        let mut others = match median(script_times) {
            Some(time) => format!("{time:.0} | {:.0} |", time / hook),
            None => "| |".to_owned(),
        };
        if let Some(time) = median(baseline_times) {
            others += &format!(" {:.2} |", hook / time);
        }
        let Self {
            devices,
            selection,
            route,
            ..
        } = self;
        let ratio = hook / floor;
        Ok(format!(
            "| {devices} | {selection} | {route} | {hook:.2} | {floor:.2} | {ratio:.2} | {others}"
        ))
    }

    /// Precreate and the wrapper only edit a config, so their floor only reads its input.
    fn mounts(&self) -> bool {
        matches!(self.route, "enroot" | "prestart" | "finish") && self.selection != "void"
    }

    fn floor_args(&self) -> Vec<String> {
        let is_oci_hook = matches!(self.route, "prestart" | "finish");
        let mut args = vec![if is_oci_hook { "prestart" } else { "enroot" }];
        if self.mounts() {
            args.push(if self.selection.parse::<usize>().is_ok() {
                self.selection
            } else {
                "all"
            });
        }
        args.into_iter().map(String::from).collect()
    }

    /// Milliseconds from starting `program` to its exit, for a fresh container.
    fn time(&self, program: &str, args: &[String]) -> Result<f64> {
        let host = File::open("/proc/self/ns/mnt")?;
        let rootfs = self.bundle.join("rootfs");
        let mut container = start_container(&rootfs)?;
        if self.route != "enroot" {
            setns(&host, CloneFlags::CLONE_NEWNS)?;
        }

        // Entering a mount namespace resets the working directory.
        std::env::set_current_dir(self.bundle)?;
        let state = json!({ "status": "creating", "pid": container.id(), "bundle": self.bundle });
        fs::write("environment", format!("{}\n", self.request))?;
        fs::write("config.json", self.config.to_string())?;
        fs::write("state.json", state.to_string())?;
        let input = if self.route == "precreate" {
            "config.json"
        } else {
            "state.json"
        };
        let mut command = Command::new(program);
        command
            .args(args)
            .env("ENROOT_ROOTFS", &rootfs)
            .env("ENROOT_ENVIRON", self.bundle.join("environment"));
        command
            .stdin(File::open(input)?)
            .stdout(File::create("output")?)
            .stderr(File::create("messages")?);

        let start = Instant::now();
        let status = command.status()?;
        let time = start.elapsed().as_secs_f64() * 1000.0;

        let root = format!("/proc/{}/root{}", container.id(), rootfs.display());
        let shown = names_in(&format!("{root}/sys/class/infiniband"))?.len();
        let is_one_index = self.mounts() && self.selection.parse::<usize>().is_ok();
        let expected = if is_one_index { 1 } else { self.devices };
        setns(&host, CloneFlags::CLONE_NEWNS)?;
        container.wait()?;
        ensure!(
            status.success() && shown == expected,
            "{program} ended with {status} and showed {shown} devices: {}",
            fs::read_to_string(self.bundle.join("messages"))?
        );
        Ok(time)
    }
}

/// Moves this process into a new mount namespace, and starts a process there that lives until its
/// stdin is closed. The container has the host's `/dev` and `/sys`.
fn start_container(rootfs: &Path) -> Result<Child> {
    unshare(CloneFlags::CLONE_NEWNS)?;
    mount(NONE, "/", NONE, MsFlags::MS_REC | MsFlags::MS_SLAVE, NONE)?;
    for name in ["dev", "sys"] {
        let destination = rootfs.join(name);
        fs::create_dir_all(&destination)?;
        let flags = MsFlags::MS_BIND | MsFlags::MS_REC;
        mount(
            Some(&Path::new("/").join(name)),
            &destination,
            NONE,
            flags,
            NONE,
        )?;
    }
    let mut container = Command::new("cat")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()?;
    // Wait until it runs, so that its own start is not timed.
    container
        .stdin
        .as_mut()
        .context("no pipe")?
        .write_all(b".")?;
    container
        .stdout
        .as_mut()
        .context("no pipe")?
        .read_exact(&mut [0])?;
    Ok(container)
}

fn names_in(directory: &str) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for entry in fs::read_dir(directory).with_context(|| directory.to_owned())? {
        names.push(entry?.file_name().to_string_lossy().into_owned());
    }
    Ok(names)
}

fn median(mut times: Vec<f64>) -> Option<f64> {
    times.sort_by(f64::total_cmp);
    times.get(times.len() / 2).copied()
}
