//! Just enough of a runtime's command line to find the files that the engine has sent, and the log.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use crate::logging::EngineLog;
use crate::vocabulary::is_among;

/// Flags whose value can be the next word, which is then neither a verb nor a flag.
const GLOBAL_FLAGS_WITH_VALUE: [&str; 9] = [
    "root",
    "r",
    "l",
    "log",
    "log-format",
    "log-level",
    "criu",
    "rootless",
    "cgroup-manager",
];
const VERB_FLAGS_WITH_VALUE: [&str; 16] = [
    "process",
    "resources",
    "c",
    "p",
    "image-path",
    "work-path",
    "manage-cgroups-mode",
    "empty-ns",
    "bundle",
    "b",
    "config",
    "f",
    "console-socket",
    "pid-file",
    "pidfd-socket",
    "preserve-fds",
];

/// After a flag that is not known here, any word but these is taken for its value.
const VERBS: [&str; 18] = [
    "checkpoint",
    "create",
    "delete",
    "events",
    "exec",
    "features",
    "help",
    "kill",
    "list",
    "pause",
    "ps",
    "restore",
    "resume",
    "run",
    "spec",
    "start",
    "state",
    "update",
];

#[derive(Debug, Default, PartialEq)]
pub(crate) struct RuncArguments {
    /// The config of the container to be created; `None` for any other verb.
    pub config: Option<PathBuf>,
    /// crun's `--config` names another file than the bundle's `config.json`, which is the one that
    /// hooks read.
    pub config_is_elsewhere: bool,
    pub id: Option<OsString>,
    pub log: Option<PathBuf>,
    pub log_is_json: bool,
    /// The runtime's directory of states.
    pub root: Option<PathBuf>,
    pub later_call: Option<LaterCall>,
}

/// A call about a container that runs already, with the file that the engine has written for it.
#[derive(Debug, PartialEq)]
pub(crate) enum LaterCall {
    Exec {
        process: PathBuf,
        pid_file: Option<PathBuf>,
    },
    Update {
        resources: PathBuf,
    },
}

impl RuncArguments {
    pub(crate) fn engine_log(&self) -> Option<EngineLog> {
        Some(EngineLog {
            path: self.log.clone()?,
            is_json: self.log_is_json,
        })
    }

    pub(crate) fn parse(args: &[OsString]) -> Self {
        let mut parsed = Self::default();
        let mut words = args.iter().map(|arg| arg.as_bytes());
        match parsed.read_up_to_verb(&mut words) {
            Some(b"create" | b"run" | b"restore") => parsed.read_after_verb(&mut words),
            Some(verb @ (b"exec" | b"update")) => parsed.read_later_call(verb, &mut words),
            _ => {}
        }
        parsed
    }

    /// Returns the verb, unless the runtime is only to print its help or its version.
    fn read_up_to_verb<'a>(
        &mut self,
        words: &mut impl Iterator<Item = &'a [u8]>,
    ) -> Option<&'a [u8]> {
        let mut follows_flag = false;
        loop {
            let word = next(words, &GLOBAL_FLAGS_WITH_VALUE)?;
            match word {
                Word::Flag(b"log" | b"l", path) => self.log = log_path(path),
                Word::Flag(b"root", directory) => self.root = Some(path(directory)),
                Word::Flag(b"log-format", format) => self.log_is_json = format == b"json",
                Word::Flag(b"help" | b"h" | b"version" | b"v" | b"V", _) => return None,
                Word::Flag(..) => {}
                Word::Plain(value) if follows_flag && !is_among(value, &VERBS) => {}
                Word::Plain(verb) => return Some(verb),
            }
            follows_flag = matches!(word, Word::Flag(_, b""));
        }
    }

    /// Engines put the id last. A person's `exec` may have a command after it, and has no process file then.
    fn read_later_call<'a>(&mut self, verb: &[u8], words: &mut impl Iterator<Item = &'a [u8]>) {
        let (mut file, mut pid_file) = (None, None);
        while let Some(word) = next(words, &VERB_FLAGS_WITH_VALUE) {
            match word {
                Word::Flag(b"process" | b"p" | b"resources", value) if self.id.is_none() => {
                    file = Some(path(value))
                }
                Word::Flag(b"pid-file", value) => pid_file = Some(path(value)),
                Word::Plain(id) if self.id.is_none() => {
                    self.id = Some(OsStr::from_bytes(id).to_owned())
                }
                Word::Flag(..) | Word::Plain(_) => {}
            }
        }
        // The resources can come on stdin. containerd sends them so, and without device rules.
        self.later_call = file
            .filter(|it| it.as_os_str() != "-")
            .map(|file| match verb {
                b"exec" => LaterCall::Exec {
                    process: file,
                    pid_file,
                },
                _ => LaterCall::Update { resources: file },
            });
    }

    fn read_after_verb<'a>(&mut self, words: &mut impl Iterator<Item = &'a [u8]>) {
        let (mut bundle, mut config) = (path(b"."), path(b"config.json"));
        // Both runtimes take flags after the container's id too.
        while let Some(word) = next(words, &VERB_FLAGS_WITH_VALUE) {
            match word {
                Word::Flag(b"bundle" | b"b", value) => bundle = path(value),
                Word::Flag(b"config" | b"f", value) => config = path(value),
                Word::Flag(b"help" | b"h", _) => return,
                Word::Flag(..) => {}
                Word::Plain(id) => self.id = Some(OsStr::from_bytes(id).to_owned()),
            }
        }
        self.config_is_elsewhere = config != path(b"config.json");
        if self.config_is_elsewhere {
            self.config = Some(config);
        } else {
            self.config = Some(bundle.join(config));
        }
    }
}

enum Word<'a> {
    /// Its name without dashes, and its value.
    Flag(&'a [u8], &'a [u8]),
    Plain(&'a [u8]),
}

fn next<'a>(
    words: &mut impl Iterator<Item = &'a [u8]>,
    flags_with_value: &[&str],
) -> Option<Word<'a>> {
    let word = words.next()?;
    if word == b"--" {
        return words.next().map(Word::Plain);
    }
    // runc takes a long flag with one dash or two.
    let Some(flag) = word.strip_prefix(b"--").or(word.strip_prefix(b"-")) else {
        return Some(Word::Plain(word));
    };
    let mut halves = flag.splitn(2, |&byte| byte == b'=');
    let mut name = halves.next()?;
    // crun takes any start of a long flag.
    if word.starts_with(b"--b") && b"bundle".starts_with(name) {
        name = b"bundle";
    }
    let takes_value = is_among(name, flags_with_value);
    // It also takes `-bDIR`, and `-d` in the same word.
    let joined = word.strip_prefix(b"-b").or(word.strip_prefix(b"-db"));
    Some(match (halves.next(), joined) {
        (None, _) if takes_value => Word::Flag(name, words.next().unwrap_or_default()),
        (_, Some(b"")) => Word::Flag(b"b", words.next().unwrap_or_default()),
        (_, Some(bundle)) if !takes_value => Word::Flag(b"b", bundle),
        (value, _) => Word::Flag(name, value.unwrap_or_default()),
    })
}

/// crun puts a backend before the path.
fn log_path(value: &[u8]) -> Option<PathBuf> {
    let is_file =
        !value.is_empty() && !value.starts_with(b"journald:") && !value.starts_with(b"syslog:");
    is_file.then(|| path(value.strip_prefix(b"file:").unwrap_or(value)))
}

fn path(bytes: &[u8]) -> PathBuf {
    OsStr::from_bytes(bytes).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str) -> RuncArguments {
        RuncArguments::parse(&line.split(' ').map(OsString::from).collect::<Vec<_>>())
    }

    #[test]
    fn finds_the_bundle_however_it_is_written() {
        for (line, config) in [
            ("create id", "./config.json"),
            ("run -d id --bundle /b", "/b/config.json"),
            (
                "--root /run/x --systemd-cgroup create --bundle=/b --pid-file /p id",
                "/b/config.json",
            ),
            ("-root create create -bundle /b id", "/b/config.json"),
            ("create -b=/b id", "/b/config.json"),
            ("create -b/b id", "/b/config.json"),
            ("run -db /b id", "/b/config.json"),
            ("create --bund /b id", "/b/config.json"),
            ("restore --image-path /i --bundle /b id", "/b/config.json"),
            ("-r /run/youki -l /log -s create -b /b id", "/b/config.json"),
            ("--platform kvm --debug create -b /b id", "/b/config.json"),
            ("create -b create create", "create/config.json"),
            ("create --pid-file -b id", "./config.json"),
            (
                "--cgroup-manager cgroupfs run --config other.json -b /b id",
                "other.json",
            ),
        ] {
            assert_eq!(parse(line).config, Some(config.into()), "{line}");
        }
    }

    #[test]
    fn other_verbs_have_no_config_to_edit() {
        for line in [
            "delete create",
            "--debug delete create",
            "--platform kvm wait create",
            "--root run state id",
            "exec id run -b /b",
            "create --help",
            "--version",
            "--log",
        ] {
            assert_eq!(parse(line).config, None, "{line}");
        }
    }

    #[test]
    fn finds_the_file_of_a_later_call() {
        let parsed = parse("--root /r exec --process /p --detach --pid-file /b/1.pid id");
        let (process, pid_file) = ("/p".into(), Some("/b/1.pid".into()));
        assert_eq!(
            parsed.later_call,
            Some(LaterCall::Exec { process, pid_file })
        );
        assert_eq!(
            (parsed.root, parsed.id),
            (Some("/r".into()), Some("id".into()))
        );
        let resources = "/tmp/r".into();
        assert_eq!(
            parse("update --resources=/tmp/r id").later_call,
            Some(LaterCall::Update { resources })
        );
        for line in [
            "exec id mkdir -p /etc/passwd",
            "update --resources - id",
            "kill -p x id",
        ] {
            assert_eq!(parse(line).later_call, None, "{line}");
        }
    }

    #[test]
    fn finds_the_log() {
        let parsed = parse("--log /l.json --log-format json start id");
        assert_eq!(
            (parsed.log, parsed.log_is_json),
            (Some("/l.json".into()), true)
        );
        assert_eq!(parse("--log=file:/l run id").log, Some("/l".into()));
        assert_eq!(parse("--log=journald:crun run id").log, None);
    }
}
