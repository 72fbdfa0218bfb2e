//! What 0.2.0 stored: its configs and CDI specs call the last step.

use serde_json::json;

use super::{Release, has_all_of};
use crate::support::{Bundle, Host, STEP, View, assert_has};

pub(super) const RELEASE: Release = Release {
    commit: "fdddcc3",
    machine: "dgx-h100",
};

/// Its snapshot and its topology file are of a machine with NVSwitches, which that file records.
const WITH_NVSWITCHES: Release = Release {
    machine: "hgx-b200",
    ..RELEASE
};

#[test]
fn a_snapshot_lists_what_its_host_did_and_keeps_its_pairs() {
    WITH_NVSWITCHES.assert_snapshot_reports("list");
    WITH_NVSWITCHES.assert_snapshot_reports("topology");
}

#[test]
fn a_topology_file_pairs_what_it_paired_and_keeps_the_management_functions_from_jobs() {
    let host = WITH_NVSWITCHES.host();
    let given = || host.enroot("RDMA_VISIBLE_DEVICES=all").view().names;
    let without_the_file = given().split(' ').count();
    host.write(
        "/etc/rdma-hook/topology.toml",
        RELEASE.text("topology.toml"),
    );
    let now = host.sh("rdma-hook topology --json").json();
    assert!(has_all_of(&now, &RELEASE.json("topology.json")), "{now:#}");
    assert_eq!(given().split(' ').count(), without_the_file - 4);
}

fn take_port_down(host: &Host) {
    host.write("/sys/class/infiniband/mlx5_3/ports/1/state", "1: DOWN\n");
}

#[test]
fn an_edited_config_is_judged_in_front_of_its_command_and_can_be_edited_again() {
    let host = RELEASE.host();
    let start = || {
        let mut bundle = Bundle::new(&host, &[]);
        bundle.config = RELEASE.json("config.json");
        let stage = bundle.stage_after(
            "mount -t tmpfs tmpfs dev; mount --rbind /sys sys; mount --rbind /usr usr",
        );
        stage.run_hooks().quietly().succeeds();
        let command = crate::support::words(&stage.bundle.config["process"]["args"], "");
        (host.sh(&stage.inside(&command)), stage)
    };
    let (ran, stage) = start();
    assert_eq!(ran.quietly().view(), View::of("mlx5_3", "uverbs3 rdma_cm"));
    let edited = stage.bundle.precreate().json();
    assert_eq!(edited["process"]["args"], json!(["/view"]));
    assert_eq!(edited["hooks"]["startContainer"][0]["path"], STEP);

    take_port_down(&host);
    start().0.refuses(&["no active port"]);
    assert_has(&host.read("/run/scratch/log"), &["no active port"]);
}

#[test]
fn a_cdi_spec_starts_containers_with_and_without_requirements_and_is_not_stale() {
    let host = RELEASE.host();
    let hooks = RELEASE.json("cdi.json")["containerEdits"]["hooks"].take();
    let start = |variable| {
        let bundle = Bundle::new(&host, &[variable]).passing("uverbs3 rdma_cm");
        let bundle = bundle.plus("hooks/createRuntime", hooks[0].clone());
        bundle
            .plus("hooks/startContainer", hooks[1].clone())
            .stage()
            .start()
    };
    start("RDMA_REQUIRE=active").quietly().succeeds();
    RELEASE.assert_spec_is_not_stale(&host);
    take_port_down(&host);
    start("RDMA_REQUIRE=active").refuses(&["no active port"]);
    start("A=b").quietly().succeeds();
}
