//! What each fuzz target checks.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::Path;

use rdma_hook::decide::{
    Access, Container, FoundNodes, Policy, Request, Runtime, Variables, decide,
};
use rdma_hook::host::Host;
use rdma_hook::host::snapshot::{self, Files, GuidReplacements};
use rdma_hook::limits;
use rdma_hook::nri::Shared;
use rdma_hook::nri::frames::{Kind, Packet, Reader, Service};
use rdma_hook::nri::messages::Hook;
use rdma_hook::nri::session::Session;
use rdma_hook::oci::RuntimeArgs;
use rdma_hook::phrase::printable;
use rdma_hook::selection::Selection;

const POLICY_TEXT: &str = "allow = '^mlx5_0'\n[groups]\na = 'link=ib'\nb = '^@a'";

thread_local! {
    static HOST: Host = snapshot::parse(include_str!("../testdata/sriov-node.txt")).unwrap();
    static POLICY: Policy = Policy::parse(POLICY_TEXT, Path::new("")).unwrap();
}

/// Whatever is asked, there is no panic, no device outside `allow` and no message of more than one
/// line.
fn serve(host: &Host, policy: &Policy, variables: &Variables) {
    let container = Container::new(Runtime::Enroot, true);
    let access = Access::for_request(&container, policy, &FoundNodes::default());
    let given = Request::of(variables, policy, &container).and_then(|request| {
        let Some(request) = request else {
            return Ok(Vec::new());
        };
        let decision = decide(host, &request, policy, &access)?;
        decision.ensure_accepted()?;
        Ok(decision.given())
    });
    match given {
        Ok(given) => assert!(!given.iter().any(|name| name == "mlx5_0")),
        Err(error) => assert!(!printable(&format!("{error:#}")).contains(char::is_control)),
    }
}

fn serve_on_usual_host(variables: &Variables) {
    HOST.with(|host| POLICY.with(|policy| serve(host, policy, variables)));
}

fn asking(selection: &[u8]) -> Variables {
    let mut variables = Variables::default();
    variables.set(b"RDMA_VISIBLE_DEVICES", selection);
    variables
}

pub fn selection(data: &[u8]) {
    serve_on_usual_host(&asking(data));
    if let Ok(Some(selection)) = Selection::parse_strictly(&String::from_utf8_lossy(data)) {
        assert!(selection.parts().count() <= 2 * limits::SELECTION_TERMS);
    }
}

pub fn environment(data: &[u8]) {
    serve_on_usual_host(&Variables::from_enroot_file(data));
}

/// A snapshot that is accepted stays inside its replay, can be served, and is read again once
/// written.
pub fn snapshot(data: &[u8]) {
    let Ok(host) = snapshot::parse(&String::from_utf8_lossy(data)) else {
        return;
    };
    let files = Files::of(&host);
    let mut paths = Vec::from_iter(&files.directories);
    paths.extend(files.attributes.keys());
    paths.extend(files.nodes.keys());
    paths.extend(files.links.keys());
    for path in paths {
        assert!(
            ["/sys/", "/dev/infiniband", "/proc/driver/nvidia/"]
                .iter()
                .any(|start| path.starts_with(start)),
            "{path}"
        );
        assert!(!path.split('/').any(|name| name == ".."), "{path}");
    }
    POLICY.with(|policy| serve(&host, policy, &asking(b"all")));
    let written = snapshot::write(&host, &GuidReplacements::default());
    assert_eq!(
        snapshot::parse(&written).unwrap().devices().len(),
        host.devices().len()
    );
}

/// A config is edited only if one of the words is a verb that creates a container.
pub fn arguments(data: &[u8]) {
    let words = data.split(|&byte| byte == b' ');
    let args: Vec<_> = words
        .map(|word| OsString::from_vec(word.to_vec()))
        .collect();
    if RuntimeArgs::parse(&args).config.is_some() {
        assert!(
            args.iter()
                .any(|arg| arg == "create" || arg == "run" || arg == "restore")
        );
    }
}

/// The data is tried as all that comes down NRI's socket, and as the body of one call. Whatever it
/// is, the plugin writes only whole messages.
pub fn nri(data: &[u8]) {
    let call = Packet {
        service: Service::Plugin,
        stream: 1,
        kind: Kind::Request,
        body: data.to_vec(),
    };
    let mut framed = Vec::new();
    call.write_to(&mut framed).unwrap();
    assert_eq!(
        Reader::new(framed.as_slice()).next_packet().unwrap(),
        Some(call)
    );

    let policy = Policy::parse("default = 'all'\nmemlock = 'unlimited'", Path::new("")).unwrap();
    let hook = Hook {
        path: "/rdma-hook".to_owned(),
        ..Hook::default()
    };
    let shared = Shared::new(policy, hook);
    for input in [data, &framed] {
        let mut written = Vec::new();
        let mut session = Session::start(input, &mut written, &shared).unwrap();
        while let Ok(true) = session.answer_next() {}
        let mut answers = Reader::new(written.as_slice());
        while answers.next_packet().unwrap().is_some() {}
    }
}
