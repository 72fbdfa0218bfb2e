//! A replayed host that lives as long as a test: private namespaces, held open by one process.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};

use super::{CHECKOUT, HOOK, Ran, command, fixture, run};

/// Gives the host its own `/etc`, `/run` and `/root`, with the hook and `tests/bin` in `/run/bin`.
/// The machine's engines are out of reach, so that `install` asks none.
const FURNISH: &str = r#"
    mkdir /dev/.run && mount -t tmpfs -o mode=755 tmpfs /dev/.run && cd /dev/.run
    mkdir bin etc enroot cdi && mkdir -m 1777 scratch
    cp "$CHECKOUT"/tests/bin/* bin/ && cp -r "$CHECKOUT"/hooks . && chmod -R a+rX bin hooks
    touch bin/rdma-hook && mount --bind "$HOOK" bin/rdma-hook
    touch bin/rdma-hook-nri && mount --bind "$PLUGIN" bin/rdma-hook-nri
    for name in passwd group nsswitch.conf ld.so.cache; do
        if [ -e /etc/$name ]; then cp /etc/$name etc/; fi
    done
    if [ -d /etc/alternatives ]; then cp -dr /etc/alternatives etc/; fi
    touch etc/hosts etc/hostname etc/resolv.conf
    mkdir -p etc/rdma-hook etc/enroot/hooks.d
    ln -s /run/bin/rdma-hook etc/enroot/hooks.d/99-mellanox.sh
    cd / && mount --rbind /dev/.run /run && mount --bind /run/etc /etc
    umount -l /dev/.run && rmdir /dev/.run
    for engine in containerd dockerd podman; do
        while path=$(which $engine); do mount --bind /dev/null "$path"; done
    done
    echo ready && exec cat
"#;

pub struct Host {
    holder: Process,
    in_user_namespace: bool,
}

impl Host {
    pub fn named(name: &str) -> Self {
        Self::replay(&fixture(name))
    }

    /// Needs no root. Every node is `/dev/null`, with the number 1:3.
    pub fn replay(snapshot: &str) -> Self {
        Self::start(
            command(HOOK).args(["try", "void", "--config", "/dev/null", "--snapshot"]),
            snapshot,
            true,
        )
    }

    /// Needs root. The nodes have their real numbers and no driver, and the machine's cgroups are
    /// there.
    pub fn with_real_nodes(snapshot: &str) -> Self {
        assert!(nix::unistd::geteuid().is_root(), "this test needs root");
        Self::start(
            &mut command(&format!("{CHECKOUT}/tests/bin/with-real-nodes")),
            snapshot,
            false,
        )
    }

    fn start(holder: &mut Command, snapshot: &str, in_user_namespace: bool) -> Self {
        let mut file = tempfile::NamedTempFile::new().unwrap();
        file.write_all(snapshot.as_bytes()).unwrap();
        holder
            .arg(file.path())
            .args(["--", "sh", "-euc", FURNISH])
            .env("HOOK", HOOK)
            .env("PLUGIN", super::nri::PLUGIN)
            .env("CHECKOUT", CHECKOUT);
        Self {
            holder: Process::start(holder).0,
            in_user_namespace,
        }
    }

    /// A shell on the host, as its root, in `/run/scratch`.
    pub fn shell(&self, script: &str) -> Command {
        let mut shell = command("nsenter");
        shell.args(["--mount", "--target", &self.holder.0.id().to_string()]);
        if self.in_user_namespace {
            shell.args(["--user", "--preserve-credentials"]);
        }
        shell
            .args(["sh", "-euc", &format!("cd /run/scratch; {script}")])
            .env("HOME", "/run/scratch/home");
        shell
    }

    pub fn sh(&self, script: &str) -> Ran {
        run(&mut self.shell(script), "")
    }

    /// What an enroot container sees when it is started with these variables.
    pub fn enroot(&self, variables: &str) -> Ran {
        self.sh(&format!("{variables} enroot-start /view"))
    }

    /// The same with umad and issm, as the superuser gets them. An ordinary user's test must ask
    /// through the policy.
    pub fn enroot_with_management(&self, variables: &str) -> Ran {
        self.set_policy("management = \"always\"");
        self.enroot(variables)
    }

    /// Builds a file of `tests/images` in the scratch directory.
    pub fn build_library(&self, source: &str, output: &str, flags: &str) {
        self.sh(&format!(
            "gcc -Wall -Werror -shared -fPIC -o {output} {CHECKOUT}/tests/images/{source} {flags}"
        ))
        .succeeds();
    }

    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        std::fs::write(self.path(path), content).unwrap();
    }

    pub fn read(&self, path: &str) -> String {
        std::fs::read_to_string(self.path(path)).unwrap()
    }

    pub fn set_policy(&self, text: &str) {
        self.write("/etc/rdma-hook/config.toml", text);
    }

    /// Leaves of a function what the kernel does when its driver is unbound.
    pub fn unbind(&self, address: &str) {
        self.sh(&format!(
            "cd /sys/bus/pci; rm -rf devices/{address}/driver devices/{address}/infiniband* \
             devices/{address}/net drivers/*/{address}; find /sys/class -xtype l -delete"
        ))
        .succeeds();
    }

    /// A path of the host, for this process.
    pub fn path(&self, path: &str) -> String {
        format!("/proc/{}/root{path}", self.holder.0.id())
    }

    /// Its mounts and the files of its `/dev` and `/sys/class`: what no container start may change.
    pub fn state(&self) -> String {
        self.sh(
            "cat /proc/self/mountinfo; find /dev /sys/class -path /dev/pts -prune -o -path \
            /dev/shm -prune -o -printf '%p %y %m %l\\n' | sort",
        )
        .ok()
        .stdout
    }
}

/// A process that says one line when it is ready, and is ended with the test.
pub struct Process(Child);

impl Process {
    pub fn start(command: &mut Command) -> (Self, String) {
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let mut line = String::new();
        BufReader::new(child.stdout.as_mut().unwrap())
            .read_line(&mut line)
            .unwrap();
        assert!(
            !line.is_empty(),
            "cannot set up: {}",
            String::from_utf8_lossy(&child.wait_with_output().unwrap().stderr)
        );
        (Self(child), line.trim().to_owned())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
