//! A policy with an error gives nothing, and stops no more containers than it must.

use crate::support::{Bundle, Host, assert_has, fixture, on_snapshot};

const FILE: &str = "/etc/rdma-hook/config.toml";

fn pod(host: &Host) -> Bundle<'_> {
    Bundle::new(host, &[]).in_kubernetes()
}

#[test]
fn one_that_sets_a_default_stops_each_container_that_a_default_covers() {
    let host = Host::named("dgx-h100");
    let utf16: Vec<u8> = "\u{feff}default = \"all\"\r\n"
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    for policy in [
        &b"default = \"all\"\ntypo = 1"[..],
        b"default = all",
        b"default = \"link=fibre\"",
        b"allow=[\ndefault = \"all\"",
        b"allow = \"all\"default = \"all\"",
        b"Default = \"all\"",
        b"default: \"all\"",
        b"# caf\xe9\n\"default\" = \"all\"",
        b"[expect]\n\"all\" = 1\ndefault = \"all\"",
        &utf16,
    ] {
        host.write(FILE, policy);
        host.enroot("").refuses(&["config.toml, line"]);
        Bundle::new(&host, &[])
            .precreate()
            .refuses(&["config.toml, line"]);
        pod(&host)
            .passing("uverbs3")
            .precreate()
            .refuses(&["config.toml, line"]);
        pod(&host).precreate().quietly().succeeds();
    }
    host.set_policy("default = \"all\"\ngrant = ture");
    pod(&host).precreate().refuses(&["line 2"]);
}

#[test]
fn one_that_may_hide_a_default_stops_the_containers_that_have_a_node() {
    for script in [
        "echo 'defualt = \"none\"' >config.toml",
        "echo 'allow = [' >config.toml",
        "printf '[groups]\\ndefault = [\"none\"]' >config.toml",
        "mkdir config.toml",
        "ln -s /run/gone/config.toml config.toml",
        "cd ..; rmdir rdma-hook; ln -s /run/gone rdma-hook",
    ] {
        let host = Host::named("dgx-h100");
        host.sh(&format!("cd /etc/rdma-hook; {script}")).succeeds();
        host.enroot("").refuses(&[FILE, "default"]);
        pod(&host).passing("uverbs3").precreate().refuses(&[FILE]);
        host.enroot("ENROOT_RESTRICT_DEV=y")
            .warns(&[FILE])
            .succeeds();
        let plain = Bundle::new(&host, &[]);
        assert_eq!(plain.precreate().warns(&[FILE]).json(), plain.config);
    }
}

#[test]
fn one_that_a_jobs_user_cannot_read_is_not_taken_for_none() {
    let host = Host::named("dgx-h100");
    host.set_policy("default = 'none'");
    // Without capabilities, even the owner is kept out.
    host.sh(&format!(
        "chmod 0 {FILE}; cd /etc/enroot/hooks.d; rm *; \
         printf '#!/bin/sh\\nexec setpriv --bounding-set -all --inh-caps -all /run/bin/rdma-hook enroot' >99.sh; \
         chmod +x 99.sh; enroot-start true"
    ))
    .refuses(&[FILE, "Permission denied"]);
}

#[test]
fn one_that_surely_has_no_default_stops_no_container_that_asks_for_nothing() {
    let host = Host::named("dgx-h100");
    for policy in [
        "require = [\"redy\"]\n# default = \"all\"",
        "memlock = 'lots'",
    ] {
        host.set_policy(policy);
        host.enroot("").quietly().succeeds();
        let bundle = Bundle::new(&host, &[]).passing("uverbs3");
        assert_eq!(bundle.precreate().quietly().json(), bundle.config);
    }
}

#[test]
fn a_key_below_groups_stays_a_group_and_each_start_warns() {
    let host = Host::named("dgx-h100");
    host.set_policy("[groups]\ndefault = \"mlx5_3\"");
    let warning = ["\"default\" stands below [groups]"];
    let asking = host.enroot("RDMA_VISIBLE_DEVICES=@default").warns(&warning);
    assert_eq!(asking.view().names, "mlx5_3");
    assert_eq!(
        host.enroot("").warns(&warning).view(),
        host.sh("view").view()
    );
    let doctor = host.sh("rdma-hook doctor");
    assert_has(&doctor.stdout, &["error: ", "[misplaced-key]"]);
    assert_eq!(doctor.code, Some(1));

    host.set_policy("allow = '@default'\n[groups]\ndefault = \"mlx5_3\"");
    host.enroot("").quietly().succeeds();
}

#[test]
fn plan_and_try_go_by_the_snapshots_nodes() {
    for command in [
        &["plan", "--enroot", "void"][..],
        &["try", "void", "--", "true"],
    ] {
        let on = |host| on_snapshot(&fixture(host), "defualt = 'all'", command, &[]);
        on("dgx-h100").refuses(&["defualt", "no container starts"]);
        on("no-rdma")
            .warns(&["defualt", "has no RDMA device"])
            .succeeds();
    }
}
