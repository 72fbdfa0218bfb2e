//! The records that each release's `install` has left.

use super::{Release, from_1cf0d8a, from_fdddcc3};
use crate::support::Host;

const RELEASES: [Release; 2] = [from_1cf0d8a::RELEASE, from_fdddcc3::RELEASE];
const ENGINES: [&str; 3] = ["docker", "containerd", "containers"];

fn host_with_installs(release: &Release) -> Host {
    let host = release.host();
    host.sh("ln -s rdma-hook /run/bin/rdma-hook-runtime")
        .succeeds();
    let copied = std::process::Command::new("cp")
        .args(["-rT", &release.path("after-install"), &host.path("/etc")])
        .status();
    assert!(copied.unwrap().success());
    host
}

/// The files by which the host's `/etc` differs from a stored one, for the three engines.
fn differences(release: &Release, host: &Host, stored: &str) -> String {
    let mut text = String::new();
    for engine in ENGINES {
        let output = std::process::Command::new("git")
            .args(["diff", "--no-index", "--name-only"])
            .arg(release.path(&format!("{stored}/{engine}")))
            .arg(host.path(&format!("/etc/{engine}")))
            .output()
            .unwrap();
        // git prints no name either where it cannot compare at all.
        assert!(output.stderr.is_empty(), "{output:?}");
        text += &String::from_utf8(output.stdout).unwrap();
    }
    text.replace(&host.path(""), "")
}

#[test]
fn installs_are_taken_for_done() {
    for release in RELEASES {
        let host = host_with_installs(&release);
        for arguments in [
            "docker --default",
            "containerd",
            "podman --config /run/scratch/policy.toml",
        ] {
            host.sh(&format!("rdma-hook install {arguments}"))
                .succeeds();
        }
        assert_eq!(differences(&release, &host, "after-install"), "");
    }
}

#[test]
fn installs_are_taken_back_byte_for_byte() {
    for release in RELEASES {
        let host = host_with_installs(&release);
        for engine in ["docker", "containerd", "podman"] {
            host.sh(&format!("rdma-hook uninstall {engine}")).succeeds();
        }
        // Containers that are running still name this script.
        assert_eq!(
            differences(&release, &host, "before-install"),
            "/etc/docker/daemon.json.bin/rdma-hook-runtime\n"
        );
    }
}
