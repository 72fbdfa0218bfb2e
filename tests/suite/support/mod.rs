//! Running the binary, and checking what came of it.

mod bundle;
mod host;
pub mod nri;
mod view;

use std::io::Write;
use std::process::{Command, Stdio};

pub use bundle::{Bundle, Stage};
pub use host::Host;
use serde_json::Value;
pub use view::View;

pub const HOOK: &str = env!("CARGO_BIN_EXE_rdma-hook");
pub const CHECKOUT: &str = env!("CARGO_MANIFEST_DIR");
pub const STEP: &str = "/dev/infiniband/.rdma-hook/rdma-hook";

/// What each warning and error of a start begins with.
pub fn host_name() -> String {
    nix::unistd::gethostname().unwrap().into_string().unwrap()
}

pub fn fixture(name: &str) -> String {
    std::fs::read_to_string(format!("{CHECKOUT}/testdata/{name}.txt")).unwrap()
}

pub fn fixture_names() -> Vec<String> {
    let paths = std::fs::read_dir(format!("{CHECKOUT}/testdata"))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let names: Vec<_> = paths
        .map(|path| path.file_stem().unwrap().to_str().unwrap().to_owned())
        .collect();
    assert!(names.len() > 10);
    names
}

/// A fixture with one change, which must apply.
pub fn changed(name: &str, from: &str, to: &str) -> String {
    assert!(fixture(name).contains(from), "{name} has no {from:?}");
    fixture(name).replace(from, to)
}

pub fn many_devices(count: usize) -> String {
    run(
        Command::new(format!("{CHECKOUT}/tests/bin/many-devices")).arg(count.to_string()),
        "",
    )
    .ok()
    .stdout
}

/// A command without any of the developer's variables.
pub fn command(program: &str) -> Command {
    let mut command = Command::new(program);
    command
        .env_clear()
        .env("PATH", "/run/bin:/usr/sbin:/usr/bin:/sbin:/bin")
        .env("LC_ALL", "C")
        .current_dir("/");
    command
}

/// Runs a command that takes `--snapshot`, with this policy.
pub fn on_snapshot(snapshot: &str, policy: &str, args: &[&str], variables: &[(&str, &str)]) -> Ran {
    let mut config = tempfile::Builder::new()
        .suffix("config.toml")
        .tempfile()
        .unwrap();
    config.write_all(policy.as_bytes()).unwrap();
    let mut hook = command(HOOK);
    hook.arg("--config")
        .arg(config.path())
        .args([args[0], "--snapshot", "/dev/stdin"])
        .args(&args[1..]);
    run(hook.envs(variables.iter().copied()), snapshot)
}

pub fn run(command: &mut Command, stdin: impl AsRef<[u8]>) -> Ran {
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let (mut pipe, bytes) = (child.stdin.take().unwrap(), stdin.as_ref());
    let output = std::thread::scope(|scope| {
        // The command may not read it all.
        scope.spawn(move || pipe.write_all(bytes));
        child.wait_with_output().unwrap()
    });
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    Ran {
        code: output.status.code(),
        stdout: text(&output.stdout),
        stderr: text(&output.stderr),
    }
}

#[derive(Debug)]
#[must_use]
pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    #[track_caller]
    pub fn ok(self) -> Self {
        assert_eq!(self.code, Some(0), "{self:#?}");
        self
    }

    #[track_caller]
    pub fn succeeds(self) {
        let _ = self.ok();
    }

    /// Succeeded without a word on stderr.
    #[track_caller]
    pub fn quietly(self) -> Self {
        assert_eq!(self.stderr, "", "{self:#?}");
        self.ok()
    }

    #[track_caller]
    pub fn prints(self, expected: &str) {
        assert_eq!(self.ok().stdout.trim_end(), expected);
    }

    /// Succeeded, with one warning that has all these words.
    #[track_caller]
    pub fn warns(self, words: &[&str]) -> Self {
        self.has_one_line("rdma-hook: warning: ", words);
        self.ok()
    }

    /// Exited 1, with one error that has all these words.
    #[track_caller]
    pub fn refuses(self, words: &[&str]) {
        assert_eq!(self.code, Some(1), "{self:#?}");
        self.has_one_line("rdma-hook: error: ", words);
    }

    #[track_caller]
    fn has_one_line(&self, start: &str, words: &[&str]) {
        let lines: Vec<_> = self
            .stderr
            .lines()
            .filter(|line| !line.starts_with("rdma-hook: Replaying"))
            .collect();
        assert!(lines.len() == 1 && lines[0].starts_with(start), "{self:#?}");
        assert_has(lines[0], words);
    }

    #[track_caller]
    pub fn json(self) -> Value {
        serde_json::from_str(&self.ok().stdout).unwrap()
    }

    #[track_caller]
    pub fn view(self) -> View {
        View::parse(&self.ok().stdout)
    }
}

#[track_caller]
pub fn assert_has(text: &str, words: &[&str]) {
    for word in words {
        assert!(text.contains(word), "{word:?} is not in:\n{text}");
    }
}

/// The strings of a JSON list, or one field of each of its objects, joined by blanks.
pub fn words(list: &Value, field: &str) -> String {
    let items = list
        .as_array()
        .unwrap()
        .iter()
        .map(|item| if field.is_empty() { item } else { &item[field] });
    items
        .map(|item| item.as_str().unwrap())
        .collect::<Vec<_>>()
        .join(" ")
}
