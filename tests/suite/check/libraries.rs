//! Finding a job's libraries, and the line for each. The guest has the real ones.

use serde_json::{Value, json};

use crate::support::{Bundle, Host, assert_has, words};

/// It has one device, and a libibverbs that lists it.
fn host() -> Host {
    let host = Host::named("sriov-node");
    host.build_library("one_device_verbs.c", "libibverbs.so.1", "");
    host
}

fn check(host: &Host, variables: &str, arguments: &str) -> Value {
    let ran = host.sh(&format!(
        "rdma-hook try mlx5_0 -- env LD_LIBRARY_PATH=$PWD {variables} rdma-hook check --json {arguments}"
    ));
    assert!(ran.stdout.starts_with('{'), "{ran:?}");
    serde_json::from_str(&ran.stdout).unwrap()
}

fn touch(host: &Host, paths: &str) {
    host.sh(&format!(
        "for path in {paths}; do install -D /dev/null $path; done"
    ))
    .succeeds();
}

/// Below the scratch directory.
fn paths(report: &Value) -> String {
    let libraries = report["libraries"].as_array().unwrap().iter();
    let paths = libraries.filter_map(|it| it["path"].as_str()?.strip_prefix("/run/scratch/"));
    Vec::from_iter(paths).join(" ")
}

#[test]
fn a_line_has_the_transport_the_reason_and_the_ports() {
    let host = host();
    let report = check(&host, "NCCL_IB_HCA=mlx5 UCX_TLS=tcp", "nccl ucx");
    assert_eq!(report["host"], crate::support::host_name());
    assert_eq!(
        report["libraries"][0],
        json!({
            "name": "nccl", "version": null, "path": null, "transport": "rdma",
            "reason": "1 of 1 port, by its settings: no file of it was found",
            "ports": [{ "device": "mlx5_0", "port": 1, "gid_index": null }]
        })
    );
    assert_eq!(words(&report["failures"], "word"), "ucx");
    let text = host.sh("NCCL_NET=Socket rdma-hook check nccl").stdout;
    assert_has(&text, &["\nnccl            TCP     NCCL_NET=\"Socket\""]);
}

#[test]
fn only_the_packages_of_the_python_that_the_job_runs_count() {
    let host = host();
    let packages = "lib/python3.12/site-packages";
    touch(
        &host,
        &format!(
            "one/bin/python one/{packages}/nvidia/nccl/lib/libnccl.so.2 one/{packages}/x.libs/libucp-0a1b2c3d.so.0.0 \
             one/{packages}/x.libs/libnccl-net.so two/bin/python3 two/{packages}/torch/lib/librccl.so \
             venv/{packages}/libucx/lib/libucp.so.0 conda/lib/libfabric.so.1"
        ),
    );
    let found = |path: &str, arguments| {
        paths(&check(&host, &format!("PATH={path}:$PATH"), arguments)).replace(packages, "~")
    };
    let of_one = "one/~/nvidia/nccl/lib/libnccl.so.2 one/~/x.libs/libucp-0a1b2c3d.so.0.0";
    assert_eq!(found("$PWD/one/bin:$PWD/two/bin", "settings"), of_one);
    assert_eq!(
        found("$PWD/conda/bin:$PWD/two/bin:$PWD/one/bin", "settings"),
        "two/~/torch/lib/librccl.so conda/lib/libfabric.so.1"
    );
    // There is no such device, so the report is printed and no command runs.
    assert_eq!(
        found("$PWD/two/bin", "--devices 9 settings -- one/bin/python"),
        of_one
    );

    host.sh("mkdir -p link/bin; ln -s /run/scratch/one/bin/python link/bin/python3")
        .succeeds();
    assert_eq!(found("$PWD/link/bin", "settings"), of_one);

    let of_venv = "venv/~/libucx/lib/libucp.so.0";
    for (sees_base, expected) in [
        ("false", of_venv.to_owned()),
        ("true", format!("two/~/torch/lib/librccl.so {of_venv}")),
    ] {
        let config = format!(
            "home = /run/scratch/two/bin\r\ninclude-system-site-packages = {sees_base}\r\n"
        );
        host.write("/run/scratch/venv/pyvenv.cfg", config);
        assert_eq!(found("$PWD/venv/bin", "settings"), expected);
    }
}

#[test]
fn a_library_that_gives_no_answer_is_unknown_and_fails_nothing() {
    for (body, cause) in [
        ("*(volatile int *)0 = 0;", "crashed with SIGSEGV"),
        ("_exit(0);", "ended the process"),
        ("sleep(100);", "did not answer in time"),
    ] {
        let host = host();
        let source = format!(
            "#include <unistd.h>\n__attribute__((constructor)) void act(void) {{ {body} }}"
        );
        host.write("/run/scratch/act.c", source);
        host.sh("gcc -shared -fPIC -o libucp.so.0 act.c; cp libucp.so.0 libfabric.so.1")
            .succeeds();
        let start = std::time::Instant::now();
        let report = check(&host, "", "ucx libfabric");
        assert!(
            start.elapsed().as_secs() < 15,
            "they are asked side by side"
        );
        assert_eq!(report["ok"], true);
        assert_eq!(words(&report["libraries"], "transport"), "unknown unknown");
        assert_has(&report["warnings"].to_string(), &["is not judged", cause]);
    }
}

#[test]
fn ready_runs_none_of_them() {
    let host = host();
    host.write("/run/scratch/act.c", "#include <fcntl.h>\n__attribute__((constructor)) void act(void) { creat(\"/run/scratch/ran\", 0600); }");
    host.sh("gcc -shared -fPIC -o libucp.so.0 act.c; cp libucp.so.0 libnccl.so.2")
        .succeeds();
    let report = check(&host, "NCCL_IB_DISABLE=1", "ready");
    assert_has(&report["warnings"].to_string(), &["NCCL_IB_DISABLE"]);
    host.sh("test ! -e ran").succeeds();
    check(&host, "", "settings");
    host.sh("test -e ran").succeeds();
}

#[test]
fn hpc_xs_plugin_keeps_to_nccls_list_and_ignores_its_switch() {
    let host = host();
    host.build_library(
        "nccl_plugin.c",
        "libnccl-net.so",
        "'-DNAME=\"NCCL RDMA Plugin v8\"'",
    );
    for (variables, transport) in [
        ("NCCL_IB_DISABLE=1", "rdma"),
        ("NCCL_NET=IBext_v8", "rdma"),
        ("NCCL_IB_DISABLE=1 NCCL_IBEXT_DISABLE=1", "tcp"),
        ("NCCL_IB_DISABLE=1 NCCL_NET_PLUGIN=none", "tcp"),
        ("NCCL_IB_HCA=rdma0", "tcp"),
        ("NCCL_NET=gIB", "none"),
        ("NCCL_NET=ROCM-IB", "rdma"),
    ] {
        assert_eq!(
            words(&check(&host, variables, "nccl")["libraries"], "transport"),
            transport,
            "{variables}"
        );
    }
}

#[test]
fn a_plugin_that_does_not_load_fails_only_the_job_that_names_it() {
    let host = host();
    let needing = |library: &str| {
        host.build_library("one_device_verbs.c", library, "");
        let flags = format!("'-DNAME=\"gIB\"' -Wl,--no-as-needed -L. -l:{library}");
        host.build_library("nccl_plugin.c", "libnccl-net.so", &flags);
        host.sh(&format!("rm {library}")).succeeds();
        check(&host, "NCCL_NET=gIB", "settings")
    };
    assert_has(
        &needing("libgone.so.1")["failures"].to_string(),
        &["does not load", "libgone.so.1"],
    );
    assert_eq!(
        words(
            &check(&host, "NCCL_DEBUG=INFO", "nccl")["libraries"],
            "transport"
        ),
        "rdma"
    );
    // A wheel's torch brings this one along.
    assert_eq!(
        words(&needing("libcudart.so.99")["libraries"], "transport"),
        "unknown"
    );
}

#[test]
fn a_torch_for_gpus_counts_as_nccl() {
    let host = host();
    let variables = "PATH=$PWD/bin:$PATH UCX_TLS=tcp";
    assert_eq!(check(&host, variables, "settings")["ok"], false);
    touch(
        &host,
        "bin/python lib/python3.12/site-packages/torch/lib/libtorch_cuda.so",
    );
    let report = check(&host, variables, "settings");
    assert_eq!(
        (&report["ok"], &report["warnings"]),
        (&json!(true), &json!([]))
    );
}

#[test]
fn from_outside_only_a_setting_fails_a_librarys_word() {
    let host = Host::named("dgx-h100");
    let start = |variable| {
        let variables = [
            "RDMA_REQUIRE=nccl,ucx,libfabric,mpi",
            "RDMA_VISIBLE_DEVICES=0",
            variable,
        ];
        Bundle::new(&host, &variables).stage().prestart()
    };
    start("NCCL_SOCKET_IFNAME=later0")
        .warns(&["\"nccl\", \"ucx\", \"libfabric\", \"mpi\" are not judged"])
        .succeeds();
    start("FI_PROVIDER=tcp").refuses(&["asks for \"libfabric\""]);
    start("RDMA_VISIBLE_DEVICES=none").refuses(&["no RDMA device"]);
}

#[test]
fn a_variable_of_an_images_is_no_sign_of_nccl() {
    let report = check(
        &host(),
        "NCCL_VERSION=2.27.3 NCCL_HOME=/usr UCX_TLS=tcp",
        "settings",
    );
    assert_eq!(words(&report["failures"], "word"), "settings");
}

/// A libnccl that only tells its release.
fn build_nccl(host: &Host, code: u32, flags: &str) {
    host.write(
        "/run/scratch/nccl.c",
        format!("int ncclGetVersion(int *it) {{ *it = {code}; return 0; }}"),
    );
    host.sh(&format!("gcc -shared -fPIC -o libnccl.so.2 nccl.c {flags}"))
        .succeeds();
}

#[test]
fn nccl_finds_libibverbs_along_its_own_rpath() {
    let host = host();
    host.sh("mkdir spack; mv libibverbs.so.1 spack/libibverbs.so")
        .succeeds();
    build_nccl(&host, 22707, "-Wl,-rpath,/run/scratch/spack");
    assert_eq!(
        check(&host, "", "nccl")["libraries"][0]["reason"],
        "1 of 1 port"
    );
}

#[test]
fn a_plugin_counts_only_for_the_releases_that_take_its_table() {
    let host = host();
    host.build_library("nccl_plugin.c", "libnccl-net.so", "'-DNAME=\"gIB\"'");
    for (release, transport) in [(21903, "none"), (22105, "unknown")] {
        build_nccl(&host, release, "");
        assert_eq!(
            check(&host, "NCCL_NET=gIB", "nccl")["libraries"][0]["transport"],
            transport
        );
    }
}

#[test]
fn ports_without_a_gid_are_no_rdma_for_nccl() {
    let stdout = Host::named("gb300-roce")
        .sh("NCCL_IB_HCA=rdma_rail rdma-hook check nccl")
        .stdout;
    assert_has(&stdout, &["FAILED nccl: ", "can send from no GID"]);
}
