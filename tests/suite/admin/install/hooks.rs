//! `install` and `uninstall`.

use crate::support::{Host, View, assert_has};

const STOCK: &str = "/etc/enroot/hooks.d/99-mellanox.sh";

fn host_with_stock_script() -> Host {
    let host = Host::named("sriov-node");
    let script = "#!/bin/sh\n[ \"${MELLANOX_VISIBLE_DEVICES:-void}\" = void ] # unlike \
        rdma-hook, it fails on this host\n";
    host.sh(&format!("rm {STOCK}")).succeeds();
    host.write(STOCK, script);
    host.sh(&format!("chmod 750 {STOCK}; touch -d 2020-01-01 {STOCK}"))
        .succeeds();
    host
}

fn etc(host: &Host) -> String {
    host.sh(
        "find /etc/enroot /etc/containers $HOME -type f -printf '%p %m %T@ ' -exec cksum {} \
        ';' 2>/dev/null | sort",
    )
    .ok()
    .stdout
}

#[test]
fn enroots_script_is_replaced_and_comes_back_byte_for_byte() {
    let host = host_with_stock_script();
    let before = etc(&host);
    host.sh("rdma-hook install enroot --refresh")
        .quietly()
        .prints("");
    assert_eq!(etc(&host), before);
    for _ in 0..2 {
        host.sh("rdma-hook install enroot").quietly().succeeds();
        assert_eq!(
            host.enroot("MELLANOX_VISIBLE_DEVICES=2").view(),
            View::of("mlx5_3", "uverbs3 rdma_cm")
        );
        host.sh(&format!(
            "cmp {STOCK} /run/bin/rdma-hook; ls /etc/enroot/hooks.d"
        ))
        .prints("99-mellanox.sh\n99-mellanox.sh.stock");
    }
    for report in ["Brought back", "nothing to do"] {
        assert_has(
            &host.sh("rdma-hook uninstall enroot").quietly().stdout,
            &[report],
        );
        assert_eq!(etc(&host), before);
    }
}

#[test]
fn after_an_upgrade_of_enroot_the_newer_script_comes_back_and_the_older_is_kept() {
    let host = host_with_stock_script();
    let upgrade = format!("rdma-hook install enroot; rm {STOCK}; echo newer >{STOCK}");
    host.sh(&format!(
        "{{ {upgrade}; rdma-hook install enroot; rdma-hook uninstall enroot; \
        }} >/dev/null; cat {STOCK}; grep -c void {STOCK}.stock.1"
    ))
    .prints("newer\n1");
}

#[test]
fn a_user_installs_beside_the_stock_script_and_turns_that_off() {
    let host = host_with_stock_script();
    assert_has(
        &host.sh("rdma-hook install enroot --user").ok().stdout,
        &["MELLANOX_VISIBLE_DEVICES=void"],
    );
    let view = host
        .enroot(
            "HOOKS_DIRS=\"/etc/enroot/hooks.d $HOME/.config/enroot/hooks.d\" \
        MELLANOX_VISIBLE_DEVICES=void RDMA_VISIBLE_DEVICES=2",
        )
        .view();
    assert_eq!(view, View::of("mlx5_3", "uverbs3 rdma_cm"));
    host.sh("rdma-hook uninstall enroot --user >/dev/null; ls -A $HOME/.config/enroot/hooks.d")
        .prints("");
}

#[test]
fn a_failure_names_the_remedy_and_changes_nothing() {
    let host = host_with_stock_script();
    let before = etc(&host);
    host.sh(
        "unshare -m sh -c 'mount --bind -o ro /etc/enroot /etc/enroot; rdma-hook install enroot'",
    )
    .refuses(&[STOCK, "--user"]);
    host.sh("rdma-hook install enroot --hooks-dir /no/such")
        .refuses(&["/no/such", "--hooks-dir"]);
    assert_eq!(etc(&host), before);
}

#[test]
fn podman_gets_one_file_for_one_stage_and_is_told_where_to_look() {
    let host = Host::named("sriov-node");
    let file = "/etc/containers/oci/hooks.d/rdma-hook.json";
    host.sh(&format!(
        "mkdir -p /etc/containers/oci/hooks.d; sed s/RDMA_HOOK/EDITED/ /run/hooks/rdma-hook.json \
         >{file}"
    ))
    .succeeds();
    let before = etc(&host);
    for (flags, directory, stage) in [
        ("", "rdma-hook.d", "precreate"),
        ("--stage prestart", "hooks.d", "prestart"),
        ("--config /dev/null", "rdma-hook.d", "precreate"),
    ] {
        let path = format!("/etc/containers/oci/{directory}/rdma-hook.json");
        let hook = host
            .sh(&format!(
                "rdma-hook install podman {flags} >/dev/null; cat {path}"
            ))
            .json();
        assert_eq!(
            (&hook["stages"][0], &hook["hook"]["args"][1]),
            (&stage.into(), &stage.into())
        );
        assert_eq!(hook["hook"]["path"], "/run/bin/rdma-hook");
        host.sh("grep -rl /run/bin/rdma-hook /etc/containers")
            .prints(&path);
    }
    host.sh("rdma-hook install podman --hooks-dir /etc/containers/oci/hooks.d")
        .refuses(&["podman build"]);
    assert_has(
        &host.read("/etc/containers/containers.conf.d/99-rdma-hook.conf"),
        &["hooks_dir", "\"/etc/containers/oci/hooks.d\""],
    );
    for _ in 0..2 {
        host.sh("rdma-hook uninstall podman").succeeds();
        assert_eq!(etc(&host), before);
    }
}

#[test]
fn podmans_own_hooks_dir_stays_in_the_list() {
    let host = Host::named("sriov-node");
    host.sh("mkdir /etc/containers").succeeds();
    host.write(
        "/etc/containers/containers.conf",
        "[engine]\nhooks_dir = [\"/etc/site\"]",
    );
    host.sh("rdma-hook install podman >/dev/null; tail -1 /etc/containers/containers.conf.d/*")
        .prints("hooks_dir = [\"/etc/site\",\"/etc/containers/oci/rdma-hook.d\"]");
    host.write(
        "/etc/containers/containers.conf",
        "[engine]\nhooks_dir = [\"/etc/containers/oci/rdma-hook.d\"]",
    );
    host.sh("rdma-hook install podman >/dev/null; ls /etc/containers/containers.conf.d")
        .prints("");
}

#[test]
fn the_enroot_on_path_comes_before_a_leftover_directory() {
    let host = Host::named("sriov-node");
    host.sh("[ ! -e /usr/local/etc ] || mount -t tmpfs tmpfs /usr/local/etc; mkdir /run/prefix")
        .succeeds();
    host.write(
        "/run/bin/enroot",
        "config::export ENROOT_SYSCONF_PATH \"/run/prefix\"\n",
    );
    host.sh("rdma-hook install enroot")
        .prints("Installed /run/prefix/hooks.d/99-mellanox.sh");
    host.sh("rm -r /etc/enroot; PATH=/nowhere /run/bin/rdma-hook install enroot")
        .refuses(&["ENROOT_SYSCONF_PATH", "--hooks-dir"]);
}

const DROP_IN: &str = "/etc/containers/containers.conf.d/99-rdma-hook.conf";

#[test]
fn an_administrators_edits_stay_and_are_spoken_of() {
    let hook_file = "/etc/containers/oci/rdma-hook.d/rdma-hook.json";
    for edit in [
        format!("echo 'runtime = \"crun\"' >>{DROP_IN}"),
        format!("sed -i 's,^hooks_dir = \\[,&\"/etc/site\"\\,,' {DROP_IN}"),
        format!("sed -i '/^#/d' {DROP_IN}"),
    ] {
        let host = Host::named("sriov-node");
        host.sh(&format!("rdma-hook install podman; {edit}"))
            .succeeds();
        let edited = host.read(DROP_IN);
        for verb in ["install", "uninstall"] {
            let report = host.sh(&format!("rdma-hook {verb} podman")).ok().stdout;
            assert_has(&report, &[&format!("Left {DROP_IN}")]);
            assert_eq!(host.read(DROP_IN), edited);
        }
    }

    let host = Host::named("sriov-node");
    let script = format!(
        "rdma-hook install podman; sed -i s/RDMA_HOOK/X/ {hook_file}; rdma-hook uninstall podman"
    );
    assert_has(
        &host.sh(&script).ok().stdout,
        &[&format!("Left {hook_file}")],
    );
    let script = format!(
        "rm {STOCK}; sed 2i: /run/hooks/99-mellanox.sh >{STOCK}; rdma-hook uninstall enroot"
    );
    assert_has(&host.sh(&script).ok().stdout, &[&format!("Left {STOCK}")]);
}

#[test]
fn the_first_releases_drop_in_is_still_known_as_ours() {
    let host = Host::named("sriov-node");
    host.sh(&format!(
        "{{ rdma-hook install podman; sed -i '/^# As written/d' {DROP_IN}; \
         rdma-hook uninstall podman; }} >/dev/null; find /etc/containers -type f"
    ))
    .prints("");
}

#[test]
fn the_sites_directories_are_found_however_they_are_written() {
    for (first, second, expected) in [
        ("[Engine]\nHooks_Dir = ['/a']", "", r#"["/a","#),
        ("\u{feff}engine.hooks_dir = ['/a']", "", r#"["/a","#),
        (
            "engine.hooks_dir = ['/a']",
            "engine.hooks_dir = ['/b']",
            r#"["/b","#,
        ),
        (
            "engine.hooks_dir = ['/a']",
            "engine.hooks_dir = ['/b', {append = true}]",
            r#"["/a","/b","#,
        ),
    ] {
        let host = Host::named("sriov-node");
        host.sh("mkdir -p /etc/containers/containers.conf.d")
            .succeeds();
        host.write("/etc/containers/containers.conf", first);
        host.write("/etc/containers/containers.conf.d/50-site.conf", second);
        host.sh(&format!(
            "rdma-hook install podman >/dev/null; tail -1 {DROP_IN}"
        ))
        .prints(&format!(
            "hooks_dir = {expected}\"/etc/containers/oci/rdma-hook.d\"]"
        ));
    }
}

#[test]
fn an_install_that_podman_would_not_see_is_refused() {
    let host = Host::named("sriov-node");
    let later = "/etc/containers/containers.conf.d/99-site.conf";
    host.sh("mkdir -p /etc/containers/containers.conf.d /etc/containers/oci/hooks.d")
        .succeeds();
    for (content, cause) in [
        ("engine.hooks_dir = ['/a']", "rdma-hook.d"),
        ("[engine", "TOML"),
    ] {
        host.write(later, content);
        let before = etc(&host);
        host.sh("rdma-hook install podman").refuses(&[later, cause]);
        assert_eq!(etc(&host), before);
    }
    host.write(later, "engine.hooks_dir = ['/a', {append = true}]");
    host.sh("rdma-hook install podman").succeeds();

    host.sh("cd /etc/containers/oci/hooks.d; rdma-hook install podman --hooks-dir .")
        .refuses(&["podman build"]);
    let elsewhere = host.sh("rdma-hook install podman --hooks-dir .").ok();
    assert_has(&elsewhere.stdout, &["once its hooks_dir"]);
}

#[test]
fn installs_at_once_lose_no_script() {
    let host = host_with_stock_script();
    let before = etc(&host);
    host.sh(
        "for round in $(seq 15); do for n in 1 2 3 4; do rdma-hook install enroot & done; wait; \
         rdma-hook uninstall enroot; done",
    )
    .succeeds();
    assert_eq!(etc(&host), before);
}

#[test]
fn a_full_or_read_only_disk_gets_its_own_remedy() {
    let host = Host::named("sriov-node");
    for (options, remedy) in [("size=4k", "free some space"), ("ro", "writable")] {
        let ran = host.sh(&format!(
            "mount -t tmpfs -o {options} tmpfs /etc/enroot/hooks.d; rdma-hook install enroot"
        ));
        assert!(!ran.stderr.contains("as root"), "{ran:?}");
        ran.refuses(&[STOCK, remedy]);
    }
}

#[test]
fn a_second_install_keeps_the_policys_path() {
    let host = Host::named("sriov-node");
    host.sh("touch own.toml; rdma-hook install podman --config own.toml; rdma-hook install podman --stage prestart").succeeds();
    assert_has(
        &host.read("/etc/containers/oci/hooks.d/rdma-hook.json"),
        &["/run/scratch/own.toml"],
    );
}

#[test]
fn doctor_sees_one_list_of_directories_hide_the_other() {
    for (file, finding) in [
        ("containers.conf", "hides the site's hooks in /etc/site"),
        (
            "containers.rootless.conf",
            "the hooks_dir in /etc/containers/containers.rootless.conf",
        ),
    ] {
        let host = Host::named("sriov-node");
        let doctor = || host.sh("rdma-hook doctor").stdout;
        host.sh("rdma-hook install podman").succeeds();
        assert!(!doctor().contains("[engine-config]"));
        host.write(
            &format!("/etc/containers/{file}"),
            "engine.hooks_dir = ['/etc/site']",
        );
        assert_has(&doctor(), &[finding, "[engine-config]"]);
        let again = host.sh("rdma-hook install podman");
        match file {
            "containers.conf" => assert!(!doctor().contains("[engine-config]"), "{again:?}"),
            _ => again.refuses(&[file]),
        }
    }
}
