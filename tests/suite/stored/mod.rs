//! Files that a release wrote or read, which every later one must take. Never edit those in
//! `tests/stored`: add a folder for a new release instead.

mod from_1cf0d8a;
mod from_376aec4;
mod from_fdddcc3;
mod installs;

use serde_json::Value;

use crate::support::{CHECKOUT, Host, on_snapshot, words};

/// A folder of `tests/stored`.
pub struct Release {
    commit: &'static str,
    /// The machine of `testdata` on which its files were written.
    machine: &'static str,
}

impl Release {
    fn path(&self, name: &str) -> String {
        format!("{CHECKOUT}/tests/stored/{}/{name}", self.commit)
    }

    fn text(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    fn json(&self, name: &str) -> Value {
        serde_json::from_str(&self.text(name)).unwrap()
    }

    /// Its machine, with the policy at the path that the config and the spec name.
    fn host(&self) -> Host {
        let host = Host::named(self.machine);
        host.write("/run/scratch/policy.toml", self.text("policy.toml"));
        host
    }

    /// `command` says of the stored snapshot what it said of the machine then.
    #[track_caller]
    fn assert_snapshot_reports(&self, command: &str) {
        let now = on_snapshot(&self.text("snapshot.txt"), "", &[command, "--json"], &[]).json();
        let then = self.json(&format!("{command}.json"));
        assert!(has_all_of(&now, &then), "{now:#}");
    }

    #[track_caller]
    fn assert_spec_is_not_stale(&self, host: &Host) {
        host.write("/run/cdi/rdma-hook.json", self.text("cdi.json"));
        let ran = host.sh("rdma-hook doctor --json --config /run/scratch/policy.toml");
        let report: Value = serde_json::from_str(&ran.stdout).unwrap();
        let checks = words(&report["findings"], "check");
        assert!(!checks.contains("stale-cdi"), "{report:#}");
    }
}

/// Whether `now` has all that `then` had. Objects may have gained fields.
fn has_all_of(now: &Value, then: &Value) -> bool {
    match (now, then) {
        (Value::Object(now), Value::Object(then)) => then
            .iter()
            .all(|(key, value)| now.get(key).is_some_and(|now| has_all_of(now, value))),
        (Value::Array(now), Value::Array(then)) => {
            now.len() == then.len()
                && now
                    .iter()
                    .zip(then)
                    .all(|(now, then)| has_all_of(now, then))
        }
        _ => now == then,
    }
}
