//! The NRI plugin, with the test as its runtime. The guest's `kubernetes` has the real one.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

use crate::support::nri::{POLICY, Plugin, START, eventually, field, frame, number};
use crate::support::{Bundle, Host, assert_has};

const HOOK_PATH: &str = "/run/scratch/host/rdma-hook";
const HOOK_ARGS: [&str; 4] = [
    "rdma-hook",
    "--config=/run/scratch/host/config.toml",
    "prestart",
    "--no-grant",
];
/// Above the soft limit that the plugin is started with, and within any machine's hard one.
const USUAL: &str = "default = 'all'\nmemlock = '65KiB'";
const UNTOUCHED: [u8; 0] = [];

fn variable(assignment: impl AsRef<[u8]>) -> Vec<u8> {
    field(8, assignment)
}

/// A container's `linux`, with a node and these rules after the one that denies all.
fn passing(node: &str, rule: &[Vec<u8>]) -> Vec<u8> {
    let path = field(1, format!("/dev/infiniband/{node}"));
    let device = [path, field(2, "c"), number(3, 231), number(4, 192)].concat();
    let rules = [field(7, field(5, "rwm")), field(7, rule.concat())].concat();
    field(11, [field(2, device), field(3, rules)].concat())
}

fn with_device() -> Vec<u8> {
    let numbers = [field(3, number(1, 231)), field(4, number(1, 192))].concat();
    passing(
        "uverbs0",
        &[number(1, 1), field(2, "c"), numbers, field(5, "rw")],
    )
}

fn privileged() -> Vec<u8> {
    passing("uverbs0", &[number(1, 1), field(5, "rwm")])
}

fn hooks() -> Vec<u8> {
    let args = HOOK_ARGS.map(|arg| field(2, arg)).concat();
    field(
        2,
        [field(1, HOOK_PATH), args, field(3, "RDMA_HOOK_ROUTE=nri")].concat(),
    )
}

fn gets_hook() -> Vec<u8> {
    field(2, field(1, field(5, hooks())))
}

fn gets_hook_and_memlock() -> Vec<u8> {
    let memlock = nix::sys::resource::Resource::RLIMIT_MEMLOCK;
    let (_, hard) = nix::sys::resource::getrlimit(memlock).unwrap();
    let limit = [
        field(1, "RLIMIT_MEMLOCK"),
        number(2, hard),
        number(3, 65 << 10),
    ];
    field(
        2,
        field(1, [field(5, hooks()), field(7, limit.concat())].concat()),
    )
}

#[test]
fn it_adjusts_just_the_containers_that_concern_the_hook() {
    let host = Host::named("sriov-node");
    let mut plugin = Plugin::start(&host, &format!("{USUAL}\ngrant = true"), "");
    let mut runtime = plugin.connect();
    let asks = variable("RDMA_VISIBLE_DEVICES=0");
    let others_memlock = field(13, field(1, "RLIMIT_MEMLOCK"));
    let host_path = field(9, [1, 3].map(|tag| field(tag, "/dev/infiniband")).concat());

    for untouched in [
        vec![],
        vec![variable(b"A=\xe9"), variable("RDMA_VISIBLE_DEVICES=void")],
        vec![privileged()],
        vec![passing("rdma_cm", &[])],
        vec![host_path, passing("rdma_cm", &[])],
        vec![with_device(), field(10, hooks())],
    ] {
        assert_eq!(runtime.create(&untouched), UNTOUCHED, "{untouched:?}");
    }
    for without_memlock in [
        vec![asks.clone()],
        vec![variable("RDMA_VISIBLE_DEVICES=link=")],
        vec![variable("RDMA_REQUIRE=ready")],
        vec![with_device(), others_memlock],
    ] {
        assert_eq!(runtime.create(&without_memlock), gets_hook());
    }
    assert_has(&plugin.logs("warning"), &["keeps its memlock limit"]);
    for with_both in [vec![with_device()], vec![asks, privileged()]] {
        assert_eq!(runtime.create(&with_both), gets_hook_and_memlock());
    }
}

#[test]
fn it_lowers_no_limit() {
    let host = Host::named("sriov-node");
    let plugin = Plugin::start(&host, "default = 'all'\nmemlock = '4KiB'", "");
    assert_eq!(plugin.connect().create(&[with_device()]), gets_hook());
}

#[test]
fn its_hook_grants_nothing_and_outlasts_it() {
    let host = Host::named("sriov-node");
    host.sh("rm /etc/enroot/hooks.d/*").succeeds();
    let plugin = Plugin::start(&host, "grant = true", "");
    let _runtime = plugin.connect();
    let is_installed = || {
        !host
            .sh("host/rdma-hook doctor")
            .stdout
            .contains("not-installed")
    };
    assert!(is_installed());
    plugin.terminate().succeeds();
    assert!(!is_installed());

    let call = format!("{HOOK_PATH} {}", HOOK_ARGS[1..].join(" "));
    let pod = Bundle::new(&host, &["RDMA_VISIBLE_DEVICES=mlx5_0"]).in_kubernetes();
    let stage = pod.stage();
    let ran = stage
        .feed(&call)
        .warns(&["request the RDMA device plugin's resource"]);
    assert_eq!(ran.stderr.matches("passed").count(), 1, "{ran:?}");
    assert_eq!(stage.view().names, "");
}

#[test]
fn a_changed_policy_takes_effect_and_a_broken_one_does_not() {
    let host = Host::named("sriov-node");
    let on_host = || host.read("/run/scratch/host/config.toml");
    let mut plugin = Plugin::start(&host, "", "");
    let mut runtime = plugin.connect();
    assert_eq!(runtime.create(&[with_device()]), UNTOUCHED);

    let replace = |policy: &str| {
        host.write("/run/scratch/new", policy);
        host.sh(&format!("mv new {POLICY}")).succeeds();
    };
    replace(USUAL);
    eventually(|| (runtime.create(&[with_device()]) == gets_hook_and_memlock()).then_some(()));
    assert_eq!(on_host(), USUAL);

    replace("defualt = 'none'");
    assert_has(
        &plugin.logs("error"),
        &["line 1", "defualt", "last good policy"],
    );
    assert_eq!(runtime.create(&[with_device()]), gets_hook_and_memlock());
    host.sh("rm host/*").succeeds();
    eventually(|| {
        (host
            .sh("test -x host/rdma-hook -a -e host/config.toml")
            .code
            == Some(0))
        .then_some(())
    });
    assert_eq!(on_host(), USUAL);

    // So it is for the next plugin too, unless there never was a good one.
    drop(plugin);
    let plugin = Plugin::start(&host, "defualt = 'none'", "");
    assert_eq!(
        plugin.connect().create(&[with_device()]),
        gets_hook_and_memlock()
    );
    drop(plugin);
    host.sh(&format!("rm -r host; {START}"))
        .refuses(&["line 1", "defualt"]);
}

#[test]
fn of_two_plugins_the_newer_has_its_files_on_the_host_until_it_ends() {
    let host = Host::named("sriov-node");
    let on_host = || host.read("/run/scratch/host/config.toml");
    let mut old = Plugin::start(&host, USUAL, "");
    let _runtime = old.connect();
    host.write("/run/scratch/new.toml", "allow = '0'");
    let new = Plugin::start_with(&host, &START.replace("policy.toml", "new.toml"));
    let _runtime = new.connect();
    // The old one reports each error at the end of a look at the host's files.
    for key in ["first", "second"] {
        host.write("/run/scratch/policy.toml", format!("{key} = 1"));
        old.logs(key);
    }
    assert_eq!(on_host(), "allow = '0'");
    new.terminate().succeeds();
    eventually(|| (on_host() == USUAL).then_some(()));
}

#[test]
fn a_directory_from_which_no_hook_could_run_is_refused() {
    let script =
        format!("touch {POLICY}; mkdir host; mount -t tmpfs -o noexec tmpfs host; {START}");
    Host::named("sriov-node").sh(&script).refuses(&["noexec"]);
}

#[test]
fn a_bad_message_costs_only_the_connection() {
    let host = Host::named("sriov-node");
    let mut plugin = Plugin::start(&host, USUAL, "");
    let numbers = |numbers: &[u32]| numbers.iter().flat_map(|it| it.to_be_bytes()).collect();
    let refusal = field(1, [number(1, 2), field(2, "bad\nindex")].concat());
    let bad_container = [field(2, "CreateContainer"), field(3, field(2, [0xff]))].concat();
    let cases: [(Vec<u8>, &str); 7] = [
        (numbers(&[1, u32::MAX]), "more than the limit"),
        (numbers(&[1, 4, (4 << 20) + 1]), "more than the limit"),
        (numbers(&[3, 0]), "unknown connection 3"),
        (frame(1, 3, &[]), "unknown type 3"),
        (frame(1, 2, &[]), "Response of the Plugin service"),
        (frame(1, 1, &bad_container), "failed to decode"),
        (frame(2, 2, &refusal), "refused the plugin: \"bad\\nindex\""),
    ];
    for (bytes, cause) in cases {
        let mut runtime = plugin.connect();
        runtime.send(&bytes);
        assert!(runtime.is_closed(), "{cause}");
        assert_has(&plugin.logs("without the hook"), &[cause]);
    }
    assert_eq!(
        plugin.connect().create(&[with_device()]),
        gets_hook_and_memlock()
    );
}

#[test]
fn it_takes_a_synchronization_in_parts_and_calls_that_it_does_not_know() {
    let host = Host::named("sriov-node");
    let plugin = Plugin::start(&host, USUAL, "");
    let mut runtime = plugin.accept();
    let containers = field(2, variable("A".repeat(4000))).repeat(1000);
    let more = [containers.clone(), number(3, 1)].concat();
    assert_eq!(runtime.call("Synchronize", &more), field(2, number(2, 1)));
    assert_eq!(runtime.call("Synchronize", &containers), b"");
    assert_eq!(runtime.call("OfALaterRelease", &number(1, 1)), b"");
    assert_eq!(runtime.create(&[with_device()]), gets_hook_and_memlock());
}

#[test]
fn it_serves_health_and_metrics_and_keeps_the_labels_current() {
    let address = TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap();
    let get = |path: &str| {
        let mut socket = eventually(|| TcpStream::connect(address).ok());
        write!(socket, "GET {path} HTTP/1.1\r\nHost: node\r\n\r\n").unwrap();
        let mut response = String::new();
        socket.read_to_string(&mut response).unwrap();
        response
    };
    let shows = |line: &str| eventually(|| Some(get("/metrics")).filter(|it| it.contains(line)));
    let host = Host::named("sriov-node");
    let flags = format!(
        "--listen 127.0.0.1 --port {} --feature-file features.d/rdma-hook --interval 1",
        address.port()
    );
    let plugin = Plugin::start(&host, USUAL, &flags);
    assert_has(&get("/healthz"), &[" 503 ", "not connected"]);

    let mut runtime = plugin.connect();
    assert_eq!(runtime.create(&[]), UNTOUCHED);
    assert_eq!(runtime.create(&[with_device()]), gets_hook_and_memlock());
    assert_has(&get("/healthz"), &[" 200 "]);
    assert_has(&get("/other"), &[" 404 "]);
    let metrics = shows("usable");
    insta::assert_snapshot!("metrics", metrics.split_once("\r\n\r\n").unwrap().1);
    let labels = || host.read("/run/scratch/features.d/rdma-hook");
    assert_eq!(labels(), host.sh("rdma-hook labels").ok().stdout);

    host.sh("umount /dev/infiniband/uverbs0; rm /dev/infiniband/uverbs0")
        .succeeds();
    assert_has(
        &shows("{status=\"broken\"} 1"),
        &["severity=\"warning\"} 1"],
    );
    assert_has(&labels(), &["pf.count=1"]);
    host.write(POLICY, "broken");
    shows("\nrdma_hook_nri_policy_current 0");
    drop(runtime);
    shows("\nrdma_hook_nri_connected 0");
}

#[test]
fn a_container_with_requirements_and_a_device_gets_the_last_step_too() {
    let host = Host::named("sriov-node");
    let plugin = Plugin::start(&host, "", "");
    let mut runtime = plugin.connect();
    let args = ["rdma-hook", "step", "--start-hook"].map(|arg| field(2, arg));
    let step = [
        field(1, "/dev/infiniband/.rdma-hook/rdma-hook"),
        args.concat(),
    ]
    .concat();
    let gets_both = field(2, field(1, field(5, [hooks(), field(4, step)].concat())));
    let requires = variable("RDMA_REQUIRE=ready");
    assert_eq!(
        runtime.create(&[requires.clone(), with_device()]),
        gets_both
    );
    assert_eq!(runtime.create(&[requires]), gets_hook());
}
