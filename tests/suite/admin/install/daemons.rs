//! `install docker` and `install containerd` where the engine's program is missing. The guest's
//! `install` has the engines themselves.

use serde_json::{Value, json};

use crate::support::{Bundle, Host, assert_has, words};

const DOCKER: &str = "/etc/docker/daemon.json";
const CONTAINERD: &str = "/etc/containerd/config.toml";
const WRAPPER: &str = "/run/bin/rdma-hook-runtime";
const V2: &str = "plugins.\"io.containerd.grpc.v1.cri\".containerd";
const V3: &str = "plugins.\"io.containerd.cri.v1.runtime\".containerd";

/// Its runtimes print their name and their arguments.
fn host() -> Host {
    let host = Host::named("dgx-h100");
    host.write("/run/bin/runc", "#!/bin/sh\necho \"${0##*/}\" \"$@\"");
    host.sh(
        "cd /run/bin; chmod +x runc; cp runc crun; ln -s rdma-hook rdma-hook-runtime
         rm /etc/enroot/hooks.d/*; mkdir -p /etc/docker /etc/containerd/conf.d",
    )
    .succeeds();
    host
}

fn etc(host: &Host) -> String {
    let list = "find /etc/docker /etc/containerd -type f ! -name rdma-hook-runtime -printf '%m '";
    host.sh(&format!("{list} -exec cksum {{}} ';' | sort"))
        .ok()
        .stdout
}

/// `check: message` for each finding about engines.
fn doctor(host: &Host) -> String {
    let report: Value = serde_json::from_str(&host.sh("rdma-hook doctor --json").stdout).unwrap();
    let findings = report["findings"].as_array().unwrap().iter();
    let ours = findings.filter(|it| it["check"] != "memlock");
    ours.map(|it| format!("{}: {}", it["check"], it["message"]))
        .collect()
}

/// Installs twice, and sees that the second time and a dry run change nothing.
#[track_caller]
fn install(host: &Host, arguments: &str) -> String {
    let (command, before) = (format!("rdma-hook install {arguments}"), etc(host));
    let dry_run = host.sh(&format!("{command} --dry-run")).quietly().stdout;
    assert_has(&dry_run, &["\n+", "rdma"]);
    assert_eq!(etc(host), before);

    let report = host.sh(&command).quietly().stdout;
    assert_has(&report, &["systemctl re"]);
    let once = etc(host);
    assert_has(&host.sh(&command).quietly().stdout, &["nothing to do"]);
    assert_eq!(etc(host), once);
    assert_eq!(doctor(host), "");
    report
}

fn binary_name(text: &str) -> &str {
    let (_, value) = text.rsplit_once("BinaryName = \"").unwrap();
    value.split('"').next().unwrap()
}

#[test]
fn containerds_file_gains_the_setting_of_its_version_and_comes_back_byte_for_byte() {
    for (before, table) in [
        (None, V2),
        (Some("version = 2".to_owned()), V2),
        (
            Some("# ours\r\nversion = 3\r\n\r\n[debug]\r\n  level = 'info' # why\r\n".to_owned()),
            V3,
        ),
        (
            Some("disabled_plugins = []\n\n#root = '/x'\n".to_owned()),
            V2,
        ),
        (
            Some(format!(
                "version = 2\n[{V2}.runtimes.runc.options]\n  SystemdCgroup = true\n"
            )),
            V2,
        ),
    ] {
        let host = host();
        if let Some(text) = &before {
            host.write(CONTAINERD, text);
        }
        let files = etc(&host);
        install(&host, "containerd");
        let text = host.read(CONTAINERD);
        assert_has(
            &text,
            &[
                &format!("[{table}.runtimes.runc.options]"),
                "io.containerd.runc.v2",
            ],
        );
        assert_has(
            &text,
            &Vec::from_iter(before.iter().flat_map(|it| it.split('\n'))),
        );
        assert_eq!(binary_name(&text), WRAPPER);

        for report in ["systemctl re", "nothing to do"] {
            assert_has(
                &host.sh("rdma-hook uninstall containerd").quietly().stdout,
                &[report],
            );
            assert_eq!(etc(&host), files);
        }
    }
}

#[test]
fn containerds_own_runtime_still_runs_in_the_end_also_without_the_hook() {
    let host = host();
    let before = format!(
        "version = 3\n[{V3}]\ndefault_runtime_name = 'fast'\n[{V3}.runtimes.fast]\n\
         runtime_type = 'io.containerd.runc.v2'\noptions = {{ BinaryName = \"crun\" }} # quick\n"
    );
    host.write(CONTAINERD, &before);
    install(&host, "containerd");
    let program = binary_name(&host.read(CONTAINERD)).to_owned();
    let bundle = Bundle::new(&host, &["RDMA_VISIBLE_DEVICES=0"]);
    let is_served = |prefix: &str| {
        bundle.save();
        host.sh(&format!(
            "cd {}; {prefix} {program} create id",
            bundle.directory
        ))
        .prints("crun create id");
        host.read(&format!("{}/config.json", bundle.directory))
            .contains("uverbs0")
    };
    assert!(is_served(""));
    let removed = "unshare -m sh -c 'mount --bind /dev/null /run/bin/rdma-hook; \"$@\"' -";
    assert!(!is_served(removed));

    host.sh(&format!(
        "echo '[debug]' >>{CONTAINERD}; rdma-hook uninstall containerd"
    ))
    .succeeds();
    assert_eq!(host.read(CONTAINERD), before + "[debug]\n");
    assert!(!is_served(""));
}

#[test]
fn edits_since_the_install_stay_and_ours_go() {
    let host = host();
    host.write(CONTAINERD, "version = 2\n");
    install(&host, "containerd");
    host.sh(&format!(
        "sed -i '1a root = \"/x\"' {CONTAINERD}; rdma-hook uninstall containerd"
    ))
    .succeeds();
    assert_eq!(host.read(CONTAINERD), "version = 2\nroot = \"/x\"\n");

    host.write(DOCKER, "{\n\t\"debug\": true\n}\n");
    host.sh(&format!(
        "rdma-hook install docker; sed -i s/true/false/ {DOCKER}; rdma-hook install docker --default
         rdma-hook uninstall docker"
    ))
    .succeeds();
    assert_eq!(host.read(DOCKER), "{\n\t\"debug\": false\n}\n");
}

#[test]
fn with_imports_the_setting_goes_where_it_counts() {
    let drop_in = "/etc/containerd/conf.d/99-rdma-hook.toml";
    let [early, late] = ["10-a", "zz"].map(|name| format!("/etc/containerd/conf.d/{name}.toml"));
    let naming_crun = |table| format!("[{table}.runtimes.runc.options]\nBinaryName = 'crun'\n");
    for (version, other, content, expected) in [
        (3, &early, String::new(), drop_in),
        (3, &early, naming_crun(V3), drop_in),
        (3, &late, naming_crun(V3), &late),
        (2, &early, String::new(), CONTAINERD),
        (
            2,
            &early,
            format!("[{V2}]\nsnapshotter = 'native'\n"),
            &early,
        ),
    ] {
        let host = host();
        host.write(
            CONTAINERD,
            format!("version = {version}\nimports = ['conf.d/*.toml']\n"),
        );
        host.write(other, format!("version = {version}\n{content}"));
        let files = etc(&host);
        assert_has(&install(&host, "containerd"), &[expected]);
        let runtime = if content.contains("crun") {
            "crun"
        } else {
            "runc"
        };
        host.sh(&format!("{} list", binary_name(&host.read(expected))))
            .prints(&format!("{runtime} list"));
        host.sh("rdma-hook uninstall containerd").succeeds();
        assert_eq!(etc(&host), files);
    }
}

#[test]
fn doctor_judges_the_setting_that_counts() {
    let host = host();
    let by_hand = |table| format!("[{table}.runtimes.runc.options]\nBinaryName = '{WRAPPER}'\n");
    host.write(
        "/etc/containerd/later.toml",
        format!("version = 3\n{}", by_hand(V3).replace(WRAPPER, "crun")),
    );
    for (text, cause) in [
        (
            format!("version = 3\n{}", by_hand(V2)),
            "is not the table of version 3",
        ),
        (format!("version = 2\n{}", by_hand(V2)), "no runtime_type"),
        (
            format!("version = 3\nimports = ['later.toml']\n{}", by_hand(V3)),
            "overrides",
        ),
        (
            format!("version = 3\n{}", by_hand(V3).replace("/run/", "/gone/")),
            "does not exist",
        ),
        (
            format!("version = 3\ndisabled_plugins = ['cri']\n{}", by_hand(V3)),
            "CRI plugin is disabled",
        ),
        (format!("version = 3\n# {WRAPPER}"), "not-installed"),
    ] {
        host.write(CONTAINERD, &text);
        assert_has(&doctor(&host), &[cause]);
    }
    host.write(CONTAINERD, format!("version = 2\n{}", by_hand(V2)));
    install(&host, "containerd");
}

#[test]
fn docker_gains_a_runtime_and_keeps_its_text() {
    let sites = "{\n    \"z\": [1.50, 2],\n    \"default-runtime\": \"own\",\n    \
        \"runtimes\": {\n        \
        \"own\": {\"path\": \"crun\", \"runtimeArgs\": [\"--debug\"]}\n    }\n}";
    for (before, runs) in [
        (None, "runc list"),
        (Some(""), "runc list"),
        (Some("\u{feff}{\"runtimes\":null}"), "runc list"),
        (Some(sites), "crun --debug list"),
    ] {
        let host = host();
        if let Some(text) = before {
            host.write(DOCKER, text);
            host.sh(&format!("chmod 600 {DOCKER}")).succeeds();
        }
        let files = etc(&host);
        let config = || -> Value {
            serde_json::from_str(host.read(DOCKER).trim_start_matches('\u{feff}')).unwrap()
        };
        assert_has(&install(&host, "docker"), &["--runtime rdma"]);
        assert_ne!(config()["default-runtime"], "rdma");
        install(&host, "docker --default");
        assert_eq!(config()["default-runtime"], "rdma");
        host.sh(&format!("{} list", config()["runtimes"]["rdma"]["path"]))
            .prints(runs);
        if before == Some(sites) {
            assert!(
                host.read(DOCKER)
                    .starts_with("{\n    \"z\": [1.50, 2],\n    \"default-runtime\"")
            );
        }
        host.sh("rdma-hook uninstall docker").succeeds();
        assert_eq!(etc(&host), files);
    }
}

#[test]
fn what_cannot_be_understood_or_wrapped_is_refused_and_untouched() {
    let host = host();
    let kata = format!("version = 3\n[{V3}.runtimes.runc]\nruntime_type = 'io.containerd.kata.v2'");
    host.write(
        "/etc/containerd/conf.d/a.toml",
        format!("version = 2\n[{V2}]\nsnapshotter = 'native'"),
    );
    let two_readings =
        format!("version = 2\nimports = ['conf.d/*']\n[{V2}]\ndefault_runtime_name = 'crun'");
    for (engine, path, text, cause) in [
        ("docker", DOCKER, "{\"debug\": true,}", "line 1"),
        ("docker", DOCKER, "[]", "JSON objects"),
        (
            "docker",
            DOCKER,
            r#"{"runtimes": {"rdma": {"path": "x"}}}"#,
            "another runtime",
        ),
        (
            "docker",
            DOCKER,
            r#"{"default-runtime": "io.containerd.kata.v2"}"#,
            "cannot run it",
        ),
        ("containerd", CONTAINERD, "version = 2\n[plugins", "line 2"),
        ("containerd", CONTAINERD, "version = 9", "Set BinaryName"),
        (
            "containerd",
            CONTAINERD,
            "version = 3\nimports = ['conf.d/*']",
            "one version",
        ),
        (
            "containerd",
            CONTAINERD,
            "version = 2\ndisabled_plugins = ['io.containerd.grpc.v1.cri']",
            "install docker",
        ),
        ("containerd", CONTAINERD, &format!("[{V2}]"), "not on PATH"),
        (
            "containerd",
            CONTAINERD,
            "# File generated by k3s. DO NOT EDIT.\nversion = 3",
            "template",
        ),
        (
            "containerd",
            CONTAINERD,
            "version = 3\nimports = ['config.toml*']",
            "end that pattern",
        ),
        ("containerd", CONTAINERD, &two_readings, "several files"),
        ("containerd", CONTAINERD, &kata, "io.containerd.kata.v2"),
    ] {
        host.write(path, text);
        let files = etc(&host);
        host.sh(&format!("rdma-hook install {engine}"))
            .refuses(&[cause]);
        assert_eq!(etc(&host), files);
    }
    host.sh("ln -s gone link.json; rdma-hook install docker --engine-config link.json")
        .refuses(&["link to nothing"]);
    let made = host.sh("rdma-hook install docker --engine-config own.json >&2; cat own.json");
    assert_eq!(
        made.json(),
        json!({ "runtimes": { "rdma": { "path": WRAPPER } } })
    );
}

#[test]
fn nvidias_runtime_stays_outside_and_is_never_run_in_a_circle() {
    let host = host();
    let adds_a_device = "#!/bin/sh\nsed -i s/A=1/RDMA_VISIBLE_DEVICES=0/ config.json\n\
        exec rdma-hook-runtime \"$@\"";
    host.write("/run/bin/nvidia-container-runtime", adds_a_device);
    host.sh("chmod +x /run/bin/nvidia-*; mkdir /etc/nvidia-container-runtime")
        .succeeds();
    let runtimes = json!({ "nvidia": { "path": "nvidia-container-runtime" } });
    let nvidias_file = "/etc/nvidia-container-runtime/config.toml";

    host.write(DOCKER, json!({ "runtimes": runtimes }).to_string());
    assert_has(
        &install(&host, "docker"),
        &["does not meet the wrapper", nvidias_file],
    );
    host.write(
        DOCKER,
        json!({ "runtimes": runtimes, "default-runtime": "nvidia" }).to_string(),
    );
    host.write(
        CONTAINERD,
        format!(
            "version = 3\n[{V3}.runtimes.runc.options]\nBinaryName = 'nvidia-container-runtime'"
        ),
    );
    let files = etc(&host);
    for engine in ["docker --default", "containerd"] {
        host.sh(&format!("rdma-hook install {engine}")).refuses(&[
            "outside",
            WRAPPER,
            nvidias_file,
        ]);
    }
    host.write(
        nvidias_file,
        format!("[nvidia-container-runtime]\nruntimes = ['{WRAPPER}', 'runc']"),
    );
    assert_has(
        &host.sh("rdma-hook install containerd").ok().stdout,
        &["runs the wrapper"],
    );
    assert_eq!((etc(&host), doctor(&host)), (files, String::new()));
    assert_has(
        &host.sh("rdma-hook uninstall containerd").ok().stdout,
        &[nvidias_file],
    );

    let bundle = Bundle::new(&host, &["A=1"]);
    bundle.save();
    let start = format!(
        "cd {}; timeout 20 nvidia-container-runtime create id",
        bundle.directory
    );
    host.sh(&start).quietly().prints("runc create id");
    assert_has(
        &host.read(&format!("{}/config.json", bundle.directory)),
        &["uverbs0"],
    );
    host.set_policy("runtime = 'nvidia-container-runtime'");
    host.sh(&start)
        .refuses(&["nvidia-container-runtime", "run the wrapper again"]);
    assert_has(&doctor(&host), &["runtime-order"]);
}

#[test]
fn a_second_install_follows_a_changed_policy_and_a_changed_runtime() {
    let host = host();
    host.sh("touch a.toml 'b b.toml'").succeeds();
    let script = |config: &str| format!("{config}.bin/rdma-hook-runtime");
    let runs = |config: &str, runtime: &str| {
        host.sh(&format!("{} list", script(config)))
            .prints(&format!("{runtime} list"));
        assert_has(&host.read(&script(config)), &["b b.toml"]);
    };
    host.write(CONTAINERD, "version = 3\nimports = ['conf.d/*.toml']\n");
    host.write(
        DOCKER,
        r#"{"default-runtime": "own", "runtimes": {"own": {"path": "crun"}}}"#,
    );
    for engine in ["containerd", "docker"] {
        for flags in ["", "--config a.toml", "--config 'b b.toml'"] {
            install(&host, &format!("{engine} {flags}"));
        }
    }
    runs(CONTAINERD, "runc");
    runs(DOCKER, "crun");

    let crun = format!("[{V3}.runtimes.runc.options]\nBinaryName = 'crun'\n");
    host.write(CONTAINERD, host.read(CONTAINERD) + &crun);
    host.write(DOCKER, host.read(DOCKER).replacen("own", "runc", 1));
    install(&host, "containerd");
    install(&host, "docker --default");
    runs(CONTAINERD, "crun");
    runs(DOCKER, "runc");
    host.sh(&format!(
        "rm {CONTAINERD}.rdma-hook; rdma-hook uninstall containerd"
    ))
    .succeeds();
    assert_eq!(
        binary_name(&host.read("/etc/containerd/conf.d/99-rdma-hook.toml")),
        "crun"
    );
}

#[test]
fn uninstall_leaves_a_runtime_class_that_the_site_has_made() {
    let host = host();
    let class = |name: &str| format!("[{V3}.runtimes.{name}.options]\nBinaryName = '{WRAPPER}'\n");
    let (imported, start) = (
        "/etc/containerd/class.toml",
        "version = 3\nimports = ['class.toml']\n",
    );
    host.write(CONTAINERD, start);
    host.write(imported, "version = 3\n".to_owned() + &class("earlier"));
    install(&host, "containerd");
    host.write(CONTAINERD, host.read(CONTAINERD) + &class("later"));
    host.sh("rdma-hook uninstall containerd").succeeds();
    assert_has(&host.read(imported), &[&class("earlier")]);
    assert_eq!(host.read(CONTAINERD), start.to_owned() + &class("later"));
}

#[test]
fn comments_stay_where_they_were() {
    let host = host();
    let before = "version = 2\n\n[debug]\n#root = \"/var/lib/containerd\"\n";
    host.write(CONTAINERD, before);
    install(&host, "containerd");
    let installed = host.read(CONTAINERD);
    assert!(installed.starts_with(before), "{installed}");
    host.write(
        CONTAINERD,
        installed.replace("\n[plugins", "\n# Ticket 7\n[plugins"),
    );
    host.sh("rdma-hook uninstall containerd").succeeds();
    assert_eq!(
        host.read(CONTAINERD),
        format!("{before}\n# Ticket 7\n\n# Ticket 7\n")
    );
}

#[test]
fn a_byte_order_mark_stays_in_front_of_the_version() {
    let host = host();
    host.write(CONTAINERD, "\u{feff}# A licence\r\n");
    install(&host, "containerd");
    let installed = host.read(CONTAINERD);
    assert!(installed.starts_with("\u{feff}version = 2\r\n# A licence\r\n"));
}

#[test]
fn a_distribution_with_its_own_containerd_is_refused() {
    let host = host();
    host.sh("mkdir /etc/k0s; touch /etc/k0s/containerd.toml; rdma-hook install containerd")
        .refuses(&["k0s", "--engine-config"]);
    assert_eq!(etc(&host), "");
}

#[test]
fn doctor_sees_another_runtime_become_the_default() {
    let host = host();
    host.write(
        DOCKER,
        r#"{"runtimes": {"nvidia": {"path": "nvidia-container-runtime"}}}"#,
    );
    install(&host, "docker --default");
    host.write(
        DOCKER,
        host.read(DOCKER).replace(
            "\"default-runtime\": \"rdma\"",
            "\"default-runtime\": \"nvidia\"",
        ),
    );
    assert_has(&doctor(&host), &["default runtime is now", "nvidia"]);
    host.sh(&format!("rm {DOCKER}*")).succeeds();

    host.write(CONTAINERD, "version = 3\n");
    install(&host, "containerd");
    let other = format!(
        "[{V3}]\ndefault_runtime_name = 'crun'\n[{V3}.runtimes.crun]\nruntime_type = 'io.containerd.runc.v2'\n"
    );
    host.write(CONTAINERD, host.read(CONTAINERD) + &other);
    assert_has(&doctor(&host), &["no longer runs the wrapper"]);
    install(&host, "containerd");
    assert_eq!(host.read(CONTAINERD).matches(WRAPPER).count(), 1);
}

#[test]
fn dockers_entry_keeps_its_arguments_and_follows_the_real_runtime() {
    let host = host();
    host.sh("touch own.toml").succeeds();
    let runtimes = json!({
        "own": { "path": "crun" },
        "rdma": { "path": WRAPPER, "runtimeArgs": ["--config", "/run/scratch/own.toml", "--debug"] },
    });
    let by_hand = json!({ "default-runtime": "own", "runtimes": runtimes });
    host.write(DOCKER, by_hand.to_string());
    let config = || serde_json::from_str::<Value>(&host.read(DOCKER)).unwrap();
    let runs = |expected| {
        let entry = &config()["runtimes"]["rdma"];
        host.sh(&format!(
            "{} {} list",
            entry["path"],
            words(&entry["runtimeArgs"], "")
        ))
        .prints(expected);
        assert_has(&host.read(entry["path"].as_str().unwrap()), &["own.toml"]);
    };
    install(&host, "docker --default");
    runs("crun --debug list");
    host.write(
        DOCKER,
        host.read(DOCKER).replace("\"crun\"", "\"/run/bin/runc\""),
    );
    install(&host, "docker --default");
    runs("runc --debug list");

    host.write(
        DOCKER,
        host.read(DOCKER).replace("\"/run/bin/runc\"", "\"crun\""),
    );
    host.sh("rdma-hook uninstall docker").succeeds();
    assert_eq!(config(), by_hand);
}

#[test]
fn a_large_file_that_installs_can_be_uninstalled() {
    let host = host();
    host.write(
        DOCKER,
        json!({ "labels": ["\"".repeat(4_500_000)] }).to_string(),
    );
    let before = etc(&host);
    host.sh("rdma-hook install docker; rdma-hook uninstall docker")
        .succeeds();
    assert_eq!(etc(&host), before);
}

#[test]
fn an_edited_file_keeps_its_extended_attributes() {
    let host = host();
    host.write(DOCKER, "{}");
    // An ACL for the file's own owner: the one attribute that every tmpfs takes.
    let entry = |tag: u16, id: u32| {
        [
            &tag.to_le_bytes()[..],
            &6_u16.to_le_bytes(),
            &id.to_le_bytes(),
        ]
        .concat()
    };
    let entries = [
        (1, 0),
        (2, nix::unistd::geteuid().as_raw()),
        (4, 0),
        (16, 0),
        (32, 0),
    ]
    .map(|(tag, id)| entry(tag, id));
    let (path, name) = (host.path(DOCKER), "system.posix_acl_access");
    xattr::set(
        &path,
        name,
        &[2_u32.to_le_bytes().to_vec(), entries.concat()].concat(),
    )
    .unwrap();
    let before = xattr::get(&path, name).unwrap();
    assert!(before.is_some());
    for verb in ["install", "uninstall"] {
        assert_has(
            &host.sh(&format!("rdma-hook {verb} docker")).ok().stdout,
            &["systemctl reload docker"],
        );
        assert_eq!(xattr::get(&path, name).unwrap(), before);
    }
}
