//! The NRI plugin, with the test as its runtime. The guest's `kubernetes` has the real one.

use std::io::Write;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::os::unix::fs::MetadataExt;

use serde_json::json;

use crate::support::nri::{POLICY, Plugin, START, eventually, field, frame, number};
use crate::support::{Bundle, CHECKOUT, Host, STEP, assert_has, changed, command, run, words};

const HOOK_PATH: &str = "/run/scratch/host/rdma-hook";
const HOOK_ARGS: [&str; 4] = [
    "rdma-hook",
    "--config=/run/scratch/host/config.toml",
    "prestart",
    "--no-grant",
];
/// The hook raises a limit to a size. Only the guest has the real root that can lift one.
const USUAL: &str = "default = 'all'\nmemlock = '2GiB'";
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

fn free_address() -> SocketAddr {
    TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap()
}

fn listening_on(address: SocketAddr) -> String {
    format!("--listen 127.0.0.1 --port {}", address.port())
}

fn get(address: SocketAddr, path: &str) -> String {
    let mut socket = eventually(|| TcpStream::connect(address).ok());
    write!(socket, "GET {path} HTTP/1.1\r\nHost: node\r\n\r\n").unwrap();
    std::io::read_to_string(socket).unwrap()
}

#[test]
fn it_adjusts_just_the_containers_that_concern_the_hook() {
    let host = Host::named("sriov-node");
    let plugin = Plugin::start(&host, &format!("{USUAL}\ngrant = true"), "");
    let mut runtime = plugin.connect();
    let asks = variable("RDMA_VISIBLE_DEVICES=0");
    let host_path = field(9, [1, 3].map(|tag| field(tag, "/dev/infiniband")).concat());

    for untouched in [
        vec![],
        vec![variable(b"A=\xe9"), variable("RDMA_VISIBLE_DEVICES=void")],
        vec![privileged()],
        vec![variable("PCIDEVICE_POOL=0000:99:00.0"), privileged()],
        vec![variable("NVIDIA_MOFED=disabled")],
        vec![passing("rdma_cm", &[])],
        vec![host_path, passing("rdma_cm", &[])],
        vec![with_device(), field(10, hooks())],
    ] {
        assert_eq!(runtime.create(&untouched), UNTOUCHED, "{untouched:?}");
    }
    for adjusted in [
        vec![asks.clone()],
        vec![variable("RDMA_VISIBLE_DEVICES=link=")],
        vec![variable("RDMA_REQUIRE=ready")],
        vec![variable("NVIDIA_MOFED=enabled")],
        vec![with_device()],
        vec![asks, privileged()],
        vec![variable("PCIDEVICE_POOL=0000:3b:00.2"), privileged()],
    ] {
        assert_eq!(runtime.create(&adjusted), gets_hook(), "{adjusted:?}");
    }
}

#[test]
fn it_leaves_a_limit_that_is_set_already() {
    let host = Host::named("sriov-node");
    let mut plugin = Plugin::start(&host, "default = 'all'\nmemlock = 'unlimited'", "");
    let preset = field(13, field(1, "RLIMIT_MEMLOCK"));
    assert_eq!(
        plugin.connect().create(&[with_device(), preset]),
        gets_hook()
    );
    assert_has(&plugin.logs("warning"), &["keeps its memlock limit"]);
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
    eventually(|| (runtime.create(&[with_device()]) == gets_hook()).then_some(()));
    assert_eq!(on_host(), USUAL);

    replace("defualt = 'none'");
    assert_has(
        &plugin.logs("error"),
        &["line 1", "defualt", "last good policy"],
    );
    assert_eq!(runtime.create(&[with_device()]), gets_hook());
    host.sh("rm host/*").succeeds();
    eventually(|| {
        (host
            .sh("test -x host/rdma-hook -a -e host/config.toml")
            .code
            == Some(0))
        .then_some(())
    });
    assert_eq!(on_host(), USUAL);

    // So it is after a restart, but not in a new pod, which may be another release's.
    drop(plugin);
    let plugin = Plugin::start(&host, "defualt = 'none'", "");
    assert_eq!(plugin.connect().create(&[with_device()]), gets_hook());
    drop(plugin);
    host.sh(&format!("rm pod/*; {START}"))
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
    assert_eq!(plugin.connect().create(&[with_device()]), gets_hook());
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
    assert_eq!(runtime.create(&[with_device()]), gets_hook());
}

#[test]
fn it_serves_health_and_metrics_and_keeps_the_labels_current() {
    let address = free_address();
    let get = |path: &str| get(address, path);
    let shows = |line: &str| eventually(|| Some(get("/metrics")).filter(|it| it.contains(line)));
    let host = Host::named("sriov-node");
    let flags = format!(
        "{} --feature-file features.d/rdma-hook --interval 1",
        listening_on(address)
    );
    let plugin = Plugin::start(&host, USUAL, &flags);
    assert_has(&get("/healthz"), &[" 503 ", "not connected"]);

    let mut runtime = plugin.connect();
    assert_eq!(runtime.create(&[]), UNTOUCHED);
    assert_eq!(runtime.create(&[with_device()]), gets_hook());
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

#[test]
fn it_logs_and_counts_what_the_step_and_the_hook_find() {
    let (host, address) = (Host::named("sriov-node"), free_address());
    let policy = "default = 'all'\nrequire = ['settings']\nenforce = 'never'";
    let mut plugin = Plugin::start(&host, policy, &listening_on(address));
    let _runtime = plugin.connect();
    let pod = |variables| {
        Bundle::new(&host, variables)
            .with(
                "annotations",
                json!({ "io.kubernetes.cri.sandbox-name": "train-0" }),
            )
            .plus(
                "hooks/createRuntime",
                json!({ "path": HOOK_PATH, "args": HOOK_ARGS }),
            )
    };
    let with_step = pod(&["UCX_TLS=tcp"])
        .passing("uverbs0")
        .plus("hooks/startContainer", json!({ "path": STEP }));
    with_step
        .stage()
        .start()
        .warns(&["would have refused"])
        .succeeds();
    assert_has(
        &plugin.logs("UCX_TLS"),
        &["warning: ", "would have refused", "[pod \"train-0\"]"],
    );

    // A socket that is removed comes back.
    let socket = host.path("/run/scratch/host/findings.sock");
    std::fs::remove_file(&socket).unwrap();
    assert_eq!(
        eventually(|| std::fs::metadata(&socket).ok()).mode() & 0o777,
        0o600
    );
    pod(&["RDMA_REQUIRE=device"])
        .stage()
        .start()
        .refuses(&["device plugin"]);
    assert_has(
        &plugin.logs("device plugin"),
        &["error: ", "[pod \"train-0\"]"],
    );
    assert_has(
        &get(address, "/metrics"),
        &[
            "rdma_hook_nri_findings_total{outcome=\"refused\",word=\"device\"} 1\n",
            "rdma_hook_nri_findings_total{outcome=\"warned\",word=\"settings\"} 1\n",
        ],
    );
}

#[test]
fn slow_clients_keep_nobody_out_and_each_meets_its_deadline() {
    let (host, address) = (Host::named("sriov-node"), free_address());
    let _plugin = Plugin::start(&host, USUAL, &listening_on(address));
    let connect = |_| eventually(|| TcpStream::connect(address).ok());
    let mut slow: Vec<_> = (0..40).map(connect).collect();
    assert_has(&get(address, "/metrics"), &[" 200 "]);

    // It sends a byte at each try, so only a deadline for the whole request can end it.
    let last = slow.last_mut().unwrap();
    eventually(|| last.write_all(b"G").err());
}

#[test]
fn a_port_that_is_taken_is_waited_for() {
    let host = Host::named("sriov-node");
    let earlier_plugin = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = earlier_plugin.local_addr().unwrap();
    let mut plugin = Plugin::start(&host, USUAL, &listening_on(address));
    let mut runtime = plugin.connect();
    plugin.logs("cannot serve the metrics");
    assert_eq!(runtime.create(&[with_device()]), gets_hook());
    drop(earlier_plugin);
    assert_has(&get(address, "/healthz"), &[" 200 "]);
}

#[test]
fn the_probe_says_whether_it_is_connected() {
    let host = Host::named("sriov-node");
    let becomes = |code| {
        eventually(|| (host.sh(&format!("{START} --probe")).code == Some(code)).then_some(()))
    };
    let plugin = Plugin::start(&host, USUAL, "");
    becomes(1);
    let runtime = plugin.connect();
    becomes(0);
    drop(runtime);
    becomes(1);
    let _runtime = plugin.connect();
    becomes(0);
    drop(plugin);
    becomes(1);
}

#[test]
fn it_ends_once_its_mount_shows_a_deleted_socket_directory() {
    let script = format!(
        "touch {POLICY}; mkdir nri mounted; mount --bind nri mounted; rmdir nri; {}",
        START.replace("nri.sock", "mounted/nri.sock")
    );
    let ran = Host::named("sriov-node").sh(&script);
    assert_eq!(ran.code, Some(1));
    assert_has(&ran.stderr, &["has been deleted"]);
}

#[test]
fn on_a_full_disk_it_starts_with_the_files_that_are_there() {
    let host = Host::named("sriov-node");
    host.sh("mkdir host; mount -t tmpfs -o size=$(($(stat -c %s /run/bin/rdma-hook) + 99999)) tmpfs host").succeeds();
    let first = Plugin::start(&host, USUAL, "");
    drop((first.connect(), first));
    assert_has(&host.sh("cat /dev/zero >host/filler").stderr, &["No space"]);
    let plugin = Plugin::start(&host, USUAL, "");
    assert_eq!(plugin.connect().create(&[with_device()]), gets_hook());
}

#[test]
fn it_names_and_counts_the_containers_that_lack_the_hook() {
    let (host, address) = (Host::named("sriov-node"), free_address());
    let mut plugin = Plugin::start(&host, USUAL, &listening_on(address));
    let count_is = |count| {
        assert_has(
            &get(address, "/metrics"),
            &[&format!("\nrdma_hook_nri_containers_unguarded {count}\n")],
        )
    };
    let container = |id: &str, fields: &[Vec<u8>]| {
        let label = [field(1, "io.kubernetes.pod.name"), field(2, id)].concat();
        [field(1, id), field(5, label), fields.concat()].concat()
    };
    let early = container("early\n", &[with_device()]);
    let running = [
        early.clone(),
        container("guarded", &[with_device(), field(10, hooks())]),
        container("ended", &[with_device(), number(4, 4)]),
        container("agent", &[privileged()]),
        container("plain", &[]),
        vec![0xff],
    ];
    let mut runtime = plugin.accept();
    runtime.call("Synchronize", &running.map(|it| field(2, it)).concat());
    assert_has(&plugin.logs("unguarded"), &["the pod \"early\\n\""]);
    count_is(1);

    // These two have got their nodes from a CDI name, after the plugin was asked.
    let late = |id| container(id, &[with_device()]);
    runtime.call("PostCreateContainer", &field(2, late("a")));
    runtime.call("StateChange", &[number(1, 5), field(3, late("b"))].concat());
    count_is(3);
    runtime.call("StopContainer", &field(2, early));
    runtime.call("RemoveContainer", &field(2, late("a")));
    runtime.call(
        "StateChange",
        &[number(1, 11), field(3, late("b"))].concat(),
    );
    count_is(0);
}

#[test]
fn it_names_and_counts_the_privileged_containers_but_for_node_agents() {
    let (host, address) = (Host::named("sriov-node"), free_address());
    let mut plugin = Plugin::start(&host, USUAL, &listening_on(address));
    let count_is = |count| {
        let line = format!("\nrdma_hook_nri_containers_privileged {count}\n");
        assert_has(&get(address, "/metrics"), &[&line, "_unguarded 0\n"]);
    };
    let entry = |tag, key: &str, value: &str| field(tag, [field(1, key), field(2, value)].concat());
    let pod = |id: &str, more: Vec<u8>| field(1, [field(1, id), more].concat());
    let container = |id: &str| {
        let name = entry(5, "io.kubernetes.pod.name", id);
        field(2, [field(1, id), field(2, id), name, privileged()].concat())
    };
    let source = |value| entry(6, "kubernetes.io/config.source", value);
    let daemon = || pod("daemon", entry(5, "pod-template-generation", "1"));

    // The pods come in a later part than their containers.
    let mut runtime = plugin.accept();
    let containers = ["daemon", "static", "train"].map(container).concat();
    runtime.call("Synchronize", &[containers, number(3, 1)].concat());
    runtime.call(
        "Synchronize",
        &[
            daemon(),
            pod("static", source("file")),
            pod("train", source("api")),
        ]
        .concat(),
    );
    assert_has(&plugin.logs("is privileged"), &["the pod \"train\""]);
    count_is(1);
    runtime.call(
        "PostCreateContainer",
        &[daemon(), container("daemon")].concat(),
    );
    runtime.call(
        "PostCreateContainer",
        &[pod("late", source("api")), container("late")].concat(),
    );
    count_is(2);
    runtime.call("StopContainer", &container("train"));
    count_is(1);
}

#[test]
fn a_dead_vf_shows_in_the_label_the_metrics_and_to_node_problem_detector() {
    let (host, address) = (Host::named("roce-kubernetes"), free_address());
    let config =
        std::fs::read_to_string(format!("{CHECKOUT}/packaging/node-problem-detector.json"))
            .unwrap();
    let rule = &serde_json::from_str::<serde_json::Value>(&config).unwrap()["rules"][0];
    let detect = || {
        let mut command = command(rule["path"].as_str().unwrap());
        command.args([0, 1].map(|n| rule["args"][n].as_str().unwrap()));
        run(command.arg(host.path("/run/scratch/host/health")), "")
    };
    let shows =
        |line: &str| eventually(|| Some(get(address, "/metrics")).filter(|it| it.contains(line)));
    assert_eq!(detect().code, Some(2));

    let flags = format!(
        "{} --feature-file labels --interval 1",
        listening_on(address)
    );
    let plugin = Plugin::start(&host, USUAL, &flags);
    let set_state = |state| host.write("/sys/class/infiniband/mlx5_9/ports/1/state", state);
    let port = "{address=\"0000:19:00.2\",device=\"mlx5_9\",port=\"1\"";
    set_state("1: DOWN\n");
    assert_has(
        &shows("\nrdma_hook_node_healthy 0"),
        &[
            &format!("_state{port},state=\"down\"}} 1\n"),
            &format!("_gigabits{port}}} 0\n"),
        ],
    );
    assert_has(
        &host.read("/run/scratch/labels"),
        &["rdma-hook.healthy=false"],
    );
    let ran = detect();
    assert_eq!(ran.code, Some(1));
    assert_has(&ran.stdout, &["(mlx5_9): port 1 is down"]);

    set_state("4: ACTIVE\n");
    assert_has(
        &shows("\nrdma_hook_node_healthy 1"),
        &[&format!("_gigabits{port}}} 400\n")],
    );
    assert_has(
        &host.read("/run/scratch/labels"),
        &["rdma-hook.healthy=true"],
    );
    detect().succeeds();
    drop(plugin);
    host.sh("touch -d '-11 min' host/health").succeeds();
    assert_eq!(detect().code, Some(2));
}

#[test]
fn a_devices_name_stays_text_in_a_metric() {
    let host = Host::replay(&changed(
        "sriov-node",
        "device mlx5_0 ",
        r#"device 'a"}\b' "#,
    ));
    let address = free_address();
    let _plugin = Plugin::start(&host, USUAL, &listening_on(address));
    eventually(|| {
        get(address, "/metrics")
            .contains(r#"device="a\"}\\b",port="1""#)
            .then_some(())
    });
}

#[test]
fn in_its_pod_the_commands_look_at_the_node() {
    let host = Host::named("roce-kubernetes");
    host.write(POLICY, "default = 'all'\n[expect]\n'kind=pf' = 9");
    let commands = "rdma-hook list; rdma-hook snapshot | grep -v '^check\\|^policy'";
    let on_node = host.sh(commands).quietly().stdout;
    // The plugin is the first process there, and the node's /dev is at another path.
    let in_pod = host.sh(&format!(
        "mkdir pod dev; mount --rbind /dev dev; mount -t tmpfs tmpfs /dev/infiniband; touch /run/.containerenv
        unshare --pid --kill-child --mount-proc {START} --dev-dir /run/scratch/dev 2>/dev/null &
        trap \"kill -KILL $!\" EXIT
        until [ -e host/health ]; do sleep 0.05; done
        enter() {{ nsenter --target $(cat /proc/$!/task/$!/children) --pid --mount sh -c \"$1\"; }}
        enter \"{commands}\"; enter 'rdma-hook doctor --health' >&2"
    ));
    assert_eq!(in_pod.stdout, on_node);
    assert_has(
        &in_pod.stderr,
        &["error: the policy expects 9", "has 8", "This node is sick"],
    );
}

#[test]
fn a_topology_file_beside_the_policy_reaches_the_hook_and_is_validated() {
    let host = Host::named("dgx-h100");
    let nearest = || {
        words(
            &host
                .sh("host/rdma-hook plan --json --gpus 0 near=gpus")
                .json()["given"],
            "",
        )
    };
    host.write(
        "/run/scratch/topology.toml",
        "version = 1\n[gpus]\n'0000:1b:00.0' = ['mlx5_7']",
    );
    let plugin = Plugin::start(&host, USUAL, "");
    let _runtime = plugin.connect();
    assert_eq!(nearest(), "mlx5_7");
    host.sh(&format!("{START} --validate")).quietly().succeeds();

    host.write("/run/scratch/topology.toml", "version = 1\n[gpu]");
    host.sh(&format!("{START} --validate"))
        .refuses(&["topology.toml, line 2"]);
    host.sh("rm topology.toml").succeeds();
    eventually(|| (nearest() == "mlx5_0").then_some(()));
}
