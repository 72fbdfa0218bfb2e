//! Which devices are nearest to which GPU, and the topology file.

use serde_json::Value;

use crate::support::{Host, Ran, assert_has, changed, fixture, on_snapshot, words};

const FILE: &str = "/etc/rdma-hook/topology.toml";

/// Each GPU's devices in PCI order, without `mlx5_`, as the sources in each fixture publish them.
/// For GB300 that is `rdma_topo` in NVIDIA's GPUDirect RDMA guide, for p4d aws/aws-ofi-nccl's
/// topology, and for Vera Rubin `nvidia-smi topo -m`.
const TRUTH: [(&str, &[&str]); 7] = [
    (
        "aws-p4d",
        &[
            "rdmap16s27",
            "rdmap16s27",
            "rdmap32s27",
            "rdmap32s27",
            "rdmap144s27",
            "rdmap144s27",
            "rdmap160s27",
            "rdmap160s27",
        ],
    ),
    (
        "azure-ndv5",
        &["ib0", "ib1", "ib2", "ib3", "ib4", "ib5", "ib6", "ib7"],
    ),
    (
        "dgx-a100",
        &["0 1", "0 1", "2 3", "2 3", "6 7", "6 7", "8 9", "8 9"],
    ),
    ("gb300-infiniband", &["1", "0", "3", "2"]),
    (
        "oci-h100",
        &[
            "0 1", "3 4", "5 6", "7 8", "9 10", "12 13", "14 15", "16 17",
        ],
    ),
    ("pcie-4gpu-1nic", &["0", "0", "0", "0"]),
    (
        "vera-rubin",
        &[
            "0 1 2 3 4 5",
            "0 1 2 3 4 5",
            "6 7 8 9 10 11",
            "6 7 8 9 10 11",
        ],
    ),
];

/// The groups of Azure's NCCL topology file.
fn azure_groups() -> String {
    let mut switches = String::new();
    for (n, gpu) in (1..).zip([1, 2, 3, 8, 9, 10, 11, 12]) {
        switches += &format!(
            "<pci busid='ffff:ff:0{n}.0'><pci busid='{gpu:04X}:00:00.0'/>\
             <pci busid='010{n}:00:00.0'/></pci>\r\n"
        );
    }
    format!("\u{feff}<?xml version='1.0'?><system><!-- a --><cpu>{switches}</cpu></system>")
}

fn recorded(name: &str) -> Host {
    let host = Host::named(name);
    host.write("/run/scratch/nccl.xml", azure_groups());
    let flags = if name == "azure-ndv5" {
        "--nccl nccl.xml"
    } else {
        ""
    };
    host.sh(&format!("rdma-hook topology {flags} --output {FILE}"))
        .quietly()
        .succeeds();
    host
}

fn given(ran: Ran) -> String {
    words(&ran.json()["given"], "").replace("mlx5_", "")
}

fn near(host: &Host, gpus: &str) -> Ran {
    host.sh(&format!("rdma-hook plan --json --gpus {gpus} near=gpus"))
}

fn checks(ran: Ran) -> String {
    let report: Value = serde_json::from_str(&ran.stdout).unwrap();
    let findings = report["findings"].as_array().unwrap().iter();
    let ours = findings.filter(|it| it["check"].as_str().unwrap().starts_with("topology"));
    let lines = ours.map(|it| format!("{} {}: {}", it["severity"], it["check"], it["message"]));
    lines.collect::<String>().replace('"', "")
}

#[test]
fn every_machine_gives_its_published_truth() {
    for (name, truth) in TRUTH {
        let needs_file = matches!(name, "azure-ndv5" | "gb300-infiniband");
        let host = if needs_file {
            recorded(name)
        } else {
            Host::named(name)
        };
        let report = host.sh("rdma-hook topology --json").quietly().json();
        let spec = host.sh("rdma-hook cdi").quietly().json();
        let snapshot = host.sh("rdma-hook snapshot --replace-guids").ok().stdout;
        assert_eq!(report["gpus"].as_array().unwrap().len(), truth.len());

        for (index, &expected) in truth.iter().enumerate() {
            let gpu = &report["gpus"][index];
            assert_eq!(
                words(&gpu["devices"], "name").replace("mlx5_", ""),
                expected,
                "{name}"
            );
            assert_eq!(
                given(near(&host, &index.to_string()).quietly()),
                expected,
                "{name}"
            );
            let by_address = format!("near={}", gpu["address"].as_str().unwrap());
            let elsewhere = on_snapshot(&snapshot, "", &["plan", "--json", &by_address], &[]);
            assert_eq!(given(elsewhere), expected, "{name}");

            let mut offers = spec["devices"].as_array().unwrap().iter();
            let offer = offers
                .find(|it| it["name"] == format!("near-gpu{index}"))
                .unwrap();
            let nodes = words(&offer["containerEdits"]["deviceNodes"], "path");
            assert_eq!(nodes.matches("uverbs").count(), expected.split(' ').count());
        }
        assert_eq!(checks(host.sh("rdma-hook doctor --json")), "", "{name}");
    }
}

#[test]
fn only_broadcoms_nested_switches_are_one() {
    let plx = changed("dgx-a100", "vendor=1000", "vendor=10b5");
    let args = ["plan", "--json", "--gpus", "1", "near=gpus"];
    assert_eq!(given(on_snapshot(&plx, "", &args, &[])), "0");
}

#[test]
fn the_table_says_why() {
    let table = |name| on_snapshot(&fixture(name), "", &["topology"], &[]).ok();
    let gb300 = table("gb300-roce");
    insta::assert_snapshot!("topology", gb300.stdout);
    assert_has(&gb300.stderr, &["only once you record them"]);
    for (name, why) in [
        ("dgx-a100", "same switch"),
        ("aws-p4d", "root complex"),
        ("vera-rubin", "NUMA node"),
    ] {
        assert_has(&table(name).stdout, &[why]);
    }
    assert_has(
        &recorded("azure-ndv5").sh("rdma-hook topology").ok().stdout,
        &["topology file"],
    );
}

#[test]
fn the_hook_follows_an_administrators_correction_and_a_new_file_keeps_the_old() {
    let host = recorded("gb300-infiniband");
    insta::assert_snapshot!("topology-file", host.read(FILE));
    let start = || host.enroot("NVIDIA_VISIBLE_DEVICES=0,3 RDMA_VISIBLE_DEVICES=near=gpus");
    assert_eq!(start().quietly().view().names, "mlx5_1 mlx5_2");

    let corrected = "\u{feff}version = 1\r\n[gpus]\r\n'00000008:06:00.0' = ['MLX5_4']\r\n";
    host.write(FILE, corrected);
    assert_eq!(start().view().names, "mlx5_2 mlx5_3 mlx5_4 mlx5_5");
    assert_has(
        &checks(host.sh("rdma-hook doctor --json")),
        &["is wired to 0002:03:00.0"],
    );
    host.sh(&format!("rdma-hook topology --output {FILE}"))
        .succeeds();
    assert_eq!(host.read(&format!("{FILE}.old")), corrected);
}

#[test]
fn doctor_says_when_the_file_is_needed_and_when_it_no_longer_fits() {
    let host = Host::named("azure-ndv5");
    let doctor = || checks(host.sh("rdma-hook doctor --json"));
    assert_has(&doctor(), &["note topology-needed", "flat virtual bus"]);
    host.set_policy("default = 'near=gpus'");
    assert_has(&doctor(), &["warning topology-needed"]);

    host.write(
        FILE,
        "version = 1\n[gpus]\n'0001:00:00.0' = ['0f:00.0']\n'0e:00.0' = ['mlx5_ib0']",
    );
    assert_has(
        &doctor(),
        &[
            "warning topology-stale",
            "no GPU 0000:0e:00.0",
            "name or address 0000:0f:00.0",
        ],
    );
    let ran = near(&host, "0").warns(&["0000:0f:00.0", "of no device here"]);
    assert_eq!(given(ran), "ib0 ib1 ib2 ib3");
}

#[test]
fn a_bad_file_stops_only_requests_with_near() {
    let host = Host::named("dgx-h100");
    for (text, cause) in [
        ("version = 3\nfuture = 1", "upgrade rdma-hook"),
        ("", "version = 1"),
        (
            "version = 1\n[gpu]",
            "line 2: key \"gpu\": unknown key (did you mean \"gpus\"?)",
        ),
        ("version = 1\n[gpus]\n'1b:00' = ['mlx5_0']", "line 3"),
        ("version = 1\n[gpus]\n'1b:00.0' = 'mlx5_0'", "as a list"),
        (
            "version = 1\n[gpus]\n'1b:00.0' = ['mlx5_0,mlx5_1']",
            "neither",
        ),
        ("version = 1\n[gpus]\n'1b:00.0' = []", "name a device"),
        (
            "version = 1\n[gpus]\n'1b:00.0' = ['a']\n'0:1b:00.0' = ['b']",
            "twice",
        ),
    ] {
        host.write(FILE, text);
        host.enroot("RDMA_VISIBLE_DEVICES=near=gpus")
            .refuses(&[FILE, cause]);
    }
    host.enroot("RDMA_VISIBLE_DEVICES=all")
        .warns(&["topology.toml"])
        .succeeds();
    assert_has(
        &checks(host.sh("rdma-hook doctor --json")),
        &["error topology-file"],
    );
    host.sh("rdma-hook cdi")
        .warns(&["left near-gpuN out"])
        .succeeds();
}

#[test]
fn nothing_is_recorded_from_what_cannot_be_read_or_does_not_fit() {
    let host = Host::named("gb300-infiniband");
    let deep = "<pci>".repeat(100_000);
    for (xml, cause) in [
        (&*azure_groups(), "groups none"),
        ("<system>", "no XML"),
        (&deep, "no XML"),
    ] {
        host.write("/run/scratch/nccl.xml", xml);
        host.sh(&format!(
            "rdma-hook topology --nccl nccl.xml --output {FILE}"
        ))
        .refuses(&[cause]);
    }
    host.sh("cd /sys/bus/pci/devices/0008:03:00.0; rm vpd; mkdir vpd")
        .succeeds();
    host.sh("rdma-hook topology").warns(&["as root"]).succeeds();
    host.sh(&format!("rdma-hook topology --output {FILE}"))
        .refuses(&["as root"]);
    host.sh("ls /etc/rdma-hook").prints("");
}

#[test]
fn a_shared_snapshot_has_no_serial_numbers_and_still_pairs() {
    let host = Host::replay(
        &changed("gb300-infiniband", "vpd-v3=0000", "vpd-v3=5ec7")
            .replace("minor=0", "minor=0 uuid=GPU-5ec7"),
    );
    assert_has(
        &host.sh("rdma-hook snapshot").ok().stdout,
        &["v3=5ec7", "GPU-5ec7"],
    );
    let shared = host.sh("rdma-hook snapshot --replace-guids").ok().stdout;
    assert!(!shared.contains("5ec7"), "{shared}");
    assert_eq!(
        on_snapshot(&shared, "", &["topology", "--json"], &[]).json(),
        host.sh("rdma-hook topology --json").json()
    );
}

#[test]
fn a_guess_is_not_recorded_and_plan_says_that_it_is_one() {
    let host = Host::named("azure-ndv5");
    host.sh(&format!("rdma-hook topology --output {FILE}"))
        .warns(&["flat virtual bus", "--nccl"])
        .succeeds();
    assert_has(&host.read(FILE), &["\n# \"0001:00:00.0\" = ["]);
    assert_has(
        &checks(host.sh("rdma-hook doctor --json")),
        &["topology-needed"],
    );
    assert_has(&near(&host, "0").ok().stderr, &["cannot tell", "--nccl"]);
}

#[test]
fn a_gpu_whose_card_has_no_driver_is_recorded_with_that_card() {
    let host = Host::named("dgx-h100");
    host.unbind("0000:18:00.0");
    host.sh(&format!("rdma-hook topology --output {FILE}"))
        .succeeds();
    assert_has(&host.read(FILE), &["\"0000:1b:00.0\" = [\"0000:18:00.0\"]"]);
}

#[test]
fn recording_again_loses_no_earlier_file_and_keeps_a_link() {
    let host = Host::named("dgx-h100");
    let record = format!("rdma-hook topology --output {FILE}");
    host.sh(&format!(
        "echo '# by hand' >shared; ln -s $PWD/shared {FILE}; {record}; echo '# again' >>{FILE}; {record}"
    ))
    .succeeds();
    host.sh(&format!(
        "readlink {FILE}; cat {FILE}.old; tail -n 1 {FILE}.old.1"
    ))
    .prints("/run/scratch/shared\n# by hand\n# again");
}
