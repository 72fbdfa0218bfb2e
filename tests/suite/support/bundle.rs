//! OCI bundles on a replayed host, for runc or for running a hook by hand.

use std::io::Read;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};

use super::host::Process;
use super::{Host, Ran, STEP, View, run};

pub struct Bundle<'a> {
    pub host: &'a Host,
    pub id: String,
    pub directory: String,
    pub config: Value,
}

impl<'a> Bundle<'a> {
    /// A container that runs `/view` with these variables, under a rule that denies every device.
    /// It has no hook yet.
    pub fn new(host: &'a Host, variables: &[&str]) -> Self {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let id = format!(
            "rdma-hook-test-{}-{}",
            std::process::id(),
            COUNT.fetch_add(1, Ordering::Relaxed)
        );
        let directory = format!("/run/scratch/{id}");
        host.sh(&format!("make-rootfs {directory}/rootfs"))
            .succeeds();
        let capabilities = ["CAP_MKNOD", "CAP_FOWNER"];
        let config = json!({
            "ociVersion": "1.0.2",
            "root": { "path": "rootfs", "readonly": true },
            "process": {
                "args": ["/view"], "cwd": "/", "user": { "uid": 0, "gid": 0 },
                "env": ([&["PATH=/usr/sbin:/usr/bin"], variables].concat()),
                "capabilities": {
                    "bounding": capabilities, "effective": capabilities, "permitted": capabilities,
                },
            },
            "mounts": [
                { "destination": "/proc", "type": "proc", "source": "proc" },
                {
                    "destination": "/dev", "type": "tmpfs", "source": "tmpfs",
                    "options": ["nosuid", "mode=755"],
                },
                from_host("/sys", "ro"),
                from_host("/usr", "ro"),
            ],
            "linux": {
                "cgroupsPath": format!("/{id}"),
                "namespaces": [{ "type": "pid" }, { "type": "mount" }],
                "resources": { "devices": [{ "allow": false, "access": "rwm" }] },
            },
        });
        Self {
            host,
            id,
            directory,
            config,
        }
    }

    /// Sets the value at a path such as `linux/rootfsPropagation`.
    pub fn with(mut self, path: &str, value: Value) -> Self {
        *self.at(path) = value;
        self
    }

    /// Appends to the list at a path.
    pub fn plus(mut self, path: &str, value: Value) -> Self {
        let list = self.at(path);
        *list = list
            .as_array()
            .into_iter()
            .flatten()
            .cloned()
            .chain([value])
            .collect();
        self
    }

    pub fn with_hook(self, stage: &str, verb: &str) -> Self {
        self.plus(
            &format!("hooks/{stage}"),
            json!({ "path": "/run/bin/rdma-hook", "args": ["rdma-hook", verb] }),
        )
    }

    /// As a device plugin or `--device` does it: the node, and a rule for it.
    pub fn passing(mut self, nodes: &str) -> Self {
        for node in nodes.split(' ') {
            let path = format!("/dev/infiniband/{node}");
            let rdev = std::fs::metadata(self.host.path(&path)).unwrap().rdev();
            let (major, minor) = (nix::libc::major(rdev), nix::libc::minor(rdev));
            let device = json!({ "path": path, "type": "c", "major": major, "minor": minor });
            let rule = json!({
                "allow": true, "type": "c", "major": major, "minor": minor, "access": "rw",
            });
            self = self
                .plus("linux/devices", device)
                .plus("linux/resources/devices", rule);
        }
        self
    }

    pub fn in_kubernetes(self) -> Self {
        self.with(
            "annotations",
            json!({ "io.kubernetes.cri.container-type": "container" }),
        )
    }

    pub fn with_capability(self, name: &str) -> Self {
        self.plus("process/capabilities/bounding", name.into())
            .plus("process/capabilities/effective", name.into())
            .plus("process/capabilities/permitted", name.into())
    }

    /// As an engine does it for `--device rdma-hook.io/hca=…`, with a spec made just now.
    pub fn through_cdi(self, nodes: &str) -> Self {
        let spec = self.host.sh("rdma-hook cdi").json();
        let hook = &spec["containerEdits"]["hooks"][0];
        let hook = json!({ "path": hook["path"], "args": hook["args"] });
        self.passing(nodes).plus("hooks/createRuntime", hook)
    }

    /// The config that precreate makes of this one.
    pub fn edited(mut self) -> Self {
        self.config = self.precreate().json();
        self
    }

    /// A whole start through precreate, up to the container's command.
    pub fn start(self) -> Ran {
        let edited = self.precreate();
        if edited.code != Some(0) {
            return edited;
        }
        Self {
            config: edited.json(),
            ..self
        }
        .stage()
        .start()
    }

    pub fn with_host_dev(self, propagation: &str) -> Self {
        self.with("mounts/1", from_host("/dev", propagation))
    }

    pub fn running(self, script: &str) -> Self {
        self.with("process/args", json!(["sh", "-c", script]))
    }

    pub fn save(&self) {
        self.host.write(
            &format!("{}/config.json", self.directory),
            self.config.to_string(),
        );
    }

    pub fn runc(&self) -> Ran {
        self.run_with("runc")
    }

    pub fn run_with(&self, runtime: &str) -> Ran {
        self.save();
        self.host.sh(&format!(
            "{runtime} --root /run/scratch/runc run --bundle {} {}",
            self.directory, self.id
        ))
    }

    pub fn precreate(&self) -> Ran {
        run(
            &mut self.host.shell("rdma-hook precreate"),
            self.config.to_string(),
        )
    }

    pub fn stage(self) -> Stage<'a> {
        self.stage_after("mount -t tmpfs -o mode=755 tmpfs dev; mount --rbind /sys sys")
    }

    /// `script` makes the container's mounts, in its root directory.
    pub fn stage_after(self, script: &str) -> Stage<'a> {
        self.save();
        let mut stage = self
            .host
            .shell(&format!("exec stage {}/rootfs \"$SCRIPT\"", self.directory));
        let (process, pid) = Process::start(stage.env("SCRIPT", script));
        let pid: i32 = pid.parse().unwrap();
        let state = json!({
            "ociVersion": "1.0.2", "id": self.id, "status": "creating", "pid": pid,
            "bundle": self.directory,
        });
        Stage {
            bundle: self,
            pid,
            state,
            _process: process,
        }
    }

    fn at(&mut self, path: &str) -> &mut Value {
        path.split('/')
            .fold(&mut self.config, |value, key| match key.parse::<usize>() {
                Ok(index) => &mut value[index],
                Err(_) => &mut value[key],
            })
    }
}

fn from_host(path: &str, option: &str) -> Value {
    json!({ "destination": path, "type": "bind", "source": path, "options": ["rbind", option] })
}

/// A container at the moment when its hooks run.
pub struct Stage<'a> {
    pub bundle: Bundle<'a>,
    pub pid: i32,
    pub state: Value,
    _process: Process,
}

impl Stage<'_> {
    /// Runs a command line with the state on its stdin.
    pub fn feed(&self, command: &str) -> Ran {
        run(&mut self.bundle.host.shell(command), self.state.to_string())
    }

    pub fn prestart(&self) -> Ran {
        self.feed("rdma-hook prestart")
    }

    /// Runs the config's `createRuntime` hooks, up to the first that fails.
    pub fn run_hooks(&self) -> Ran {
        let mut last = None;
        for hook in self.bundle.config["hooks"]["createRuntime"]
            .as_array()
            .unwrap()
        {
            let args = hook["args"].as_array().unwrap().iter();
            let ran = self.feed(&shlex::try_join(args.map(|it| it.as_str().unwrap())).unwrap());
            if ran.code != Some(0) {
                return ran;
            }
            last = Some(ran);
        }
        last.unwrap()
    }

    /// Runs the config's hooks and then its start hook, with what the container's stderr gets.
    pub fn start(&self) -> Ran {
        let hooks = self.run_hooks();
        if hooks.code != Some(0) || self.bundle.config["hooks"]["startContainer"][0].is_null() {
            return hooks;
        }
        let mut ran = self.feed(&self.inside(&format!("{STEP} step --start-hook")));
        ran.stderr = [hooks.stderr, ran.stderr, self.stderr()].concat();
        ran
    }

    /// A command line that runs `command` in the container's root.
    pub fn inside(&self, command: &str) -> String {
        format!(
            "nsenter -m -t {} chroot {}/rootfs {command}",
            self.pid, self.bundle.directory
        )
    }

    /// What has been written to the container's stderr since the last call.
    pub fn stderr(&self) -> String {
        let mut options = std::fs::OpenOptions::new();
        options.read(true).custom_flags(nix::libc::O_NONBLOCK);
        let mut pipe = options.open(format!("/proc/{}/fd/2", self.pid)).unwrap();
        let mut bytes = Vec::new();
        // It ends with an error once the pipe is empty.
        let _ = pipe.read_to_end(&mut bytes);
        String::from_utf8(bytes).unwrap()
    }

    pub fn view(&self) -> View {
        self.bundle
            .host
            .sh(&format!(
                "view /proc/{}/root{}/rootfs",
                self.pid, self.bundle.directory
            ))
            .view()
    }

    /// The container's mounts: where, and with which options.
    pub fn mounts(&self) -> String {
        let rootfs = format!("{}/rootfs", self.bundle.directory);
        let table = std::fs::read_to_string(format!("/proc/{}/mountinfo", self.pid)).unwrap();
        let fields = table
            .lines()
            .map(|line| line.split(' ').collect::<Vec<_>>());
        fields
            .map(|fields| format!("{} {}\n", fields[4].replace(&rootfs, "ROOTFS"), fields[5]))
            .collect()
    }
}
