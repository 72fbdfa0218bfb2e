//! What the step finds reaches the site's logs, and the way there gives the container nothing else.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixDatagram;
use std::time::Duration;

use serde_json::json;

use crate::support::nri::eventually;
use crate::support::{Bundle, Host, Stage, assert_has, host_name};

const LOG: &str = "/run/scratch/log";
const CHANNEL: &str = "/dev/infiniband/.rdma-hook/findings";
const ON_TCP: &str = "NCCL_IB_DISABLE=1";

fn host_with(keys: &str) -> Host {
    let host = Host::named("dgx-h100");
    host.set_policy(&format!("default = '0'\nlog_file = '{LOG}'\n{keys}"));
    host.write(LOG, "");
    host
}

fn pod<'a>(host: &'a Host, variables: &[&str]) -> Bundle<'a> {
    let names = json!({
        "io.kubernetes.cri.sandbox-namespace": "team", "io.kubernetes.cri.sandbox-name": "train-0",
    });
    Bundle::new(host, variables)
        .with("annotations", names)
        .passing("uverbs0")
}

/// A container whose hooks have run, and whose step has not.
fn awaiting_step(host: &Host) -> Stage<'_> {
    let stage = pod(host, &["RDMA_REQUIRE=active"]).edited().stage();
    stage.run_hooks().quietly().succeeds();
    stage
}

fn path_in(stage: &Stage, path: &str) -> String {
    format!(
        "/proc/{}/root{}/rootfs{path}",
        stage.pid, stage.bundle.directory
    )
}

fn next_line(host: &Host) -> String {
    eventually(|| Some(host.read(LOG)).filter(|text| text.ends_with('\n')))
}

#[test]
fn each_kind_of_finding_reaches_syslog_and_the_log_file_once_with_the_jobs_names() {
    for (keys, start, words) in [
        ("require = ['settings']", "<11>", "error: "),
        (
            "require = ['settings']\nenforce = 'never'",
            "<12>",
            "would have refused",
        ),
        ("require = ['device', 'active', 'gid']", "<12>", "warning: "),
    ] {
        let host = host_with(keys);
        // On a systemd host this link leads nowhere in a container.
        host.sh("ln -s /run/scratch/syslog /dev/log").succeeds();
        let syslog = UnixDatagram::bind(host.path("/run/scratch/syslog")).unwrap();
        syslog
            .set_read_timeout(Some(Duration::from_secs(30)))
            .unwrap();

        let under_enroot = || host.sh(&format!("SLURM_JOB_ID=7 enroot-start --env {ON_TCP} true"));
        let under_oci = || pod(&host, &[ON_TCP]).start();
        let routes: [(&dyn Fn() -> _, _); 2] = [
            (&under_enroot, "[job \"7\""),
            (&under_oci, "[namespace \"team\" pod \"train-0\"]"),
        ];
        for (run, names) in routes {
            host.write(LOG, "");
            let (ran, mut buffer) = (run(), [0; 4096]);
            assert_eq!(ran.code, Some(i32::from(start == "<11>")), "{ran:?}");
            let length = syslog.recv(&mut buffer).unwrap();
            let in_syslog = String::from_utf8_lossy(&buffer[..length]).into_owned();
            assert!(in_syslog.starts_with(start), "{in_syslog}");
            for text in [&ran.stderr, &in_syslog, &host.read(LOG)] {
                assert_has(text, &[words, "NCCL_IB_DISABLE", &host_name()]);
                assert_eq!(text.lines().count(), 1, "{text}");
            }
            assert_has(&in_syslog, &[names]);
            assert_has(&host.read(LOG), &[names]);
        }
    }
}

#[test]
fn a_refusal_reaches_a_pods_termination_log() {
    let host = host_with("require = ['settings']");
    let file = "/run/scratch/pods/uid/containers/first/id";
    host.sh(&format!("install -D /dev/null {file}")).succeeds();
    let mount = json!({ "destination": "/dev/termination-log", "source": file });
    pod(&host, &[ON_TCP])
        .plus("mounts", mount)
        .start()
        .refuses(&["NCCL_IB_DISABLE"]);
    assert_has(&host.read(file), &["rdma-hook: error: ", "NCCL_IB_DISABLE"]);
}

#[test]
fn a_container_gets_one_short_escaped_line_into_the_log_and_no_more() {
    let forged = format!("a\nrdma-hook[1]: \x1b[2J{}", "x".repeat(50_000));
    for (sent, logged) in [
        (
            format!("{}\n", json!({ "warning": forged, "words": {} })),
            "a\\nrdma-hook[1]: \\u{1b}[2Jxxx",
        ),
        (
            format!("{}\n", json!({ "words": { "made-up": "Refused" } })),
            "not the check's report",
        ),
        ("x".repeat(1 << 20), "not the check's report"),
    ] {
        let host = host_with("");
        let stage = awaiting_step(&host);
        let channel = path_in(&stage, CHANNEL);
        // The relay may close the pipe before all of it is written.
        let _ = std::fs::write(&channel, sent);
        let line = next_line(&host);
        assert_has(&line, &[logged, "pod \"train-0\""]);
        assert!(line.len() < 4500 && line.lines().count() == 1, "{line}");

        let second = format!("dd if=/dev/null of={channel} oflag=nonblock");
        eventually(|| {
            host.sh(&second)
                .stderr
                .contains("No such device")
                .then_some(())
        });
        host.sh(&format!(
            "ls {}",
            path_in(&stage, "/dev/infiniband/.rdma-hook")
        ))
        .prints("findings\norders.json\nrdma-hook");
    }
}

#[test]
fn the_relay_holds_no_directory_and_ends_with_a_container_that_never_starts() {
    let host = host_with("");
    let stage = awaiting_step(&host);
    let channel = std::fs::metadata(path_in(&stage, CHANNEL)).unwrap();
    let files_of = |process: std::fs::DirEntry| {
        let descriptors = process.path().join("fd").read_dir().ok()?.flatten();
        let files = Vec::from_iter(descriptors.filter_map(|it| std::fs::metadata(it.path()).ok()));
        let is_channel = |it: &Metadata| (it.dev(), it.ino()) == (channel.dev(), channel.ino());
        files.iter().any(is_channel).then_some(files)
    };
    let relays_files = || {
        std::fs::read_dir("/proc")
            .unwrap()
            .flatten()
            .find_map(files_of)
    };
    eventually(|| relays_files().filter(|files| !files.iter().any(Metadata::is_dir)));

    drop(stage);
    assert_has(
        &next_line(&host),
        &["\"active\" is not judged", "has ended without its check"],
    );
    eventually(|| relays_files().is_none().then_some(()));
}
