//! What each target in `fuzz/` checks.
#![expect(clippy::unwrap_used, reason = "a fuzz target fails by panicking")]

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::Path;

use anyhow::Result;

use crate::admin::snapshot;
use crate::admin::snapshot::{Files, GuidReplacements};
pub use crate::check::peers::fuzz::peers;
use crate::host::Host;
use crate::input_limits;
use crate::nri::frames::{Kind, Packet, Reader, Service};
use crate::nri::messages::Hook;
use crate::nri::session::Session;
use crate::nri::state::Shared;
use crate::phrase::printable;
use crate::policy::{HasDefault, Policy, has_default};
use crate::selection::{Match, Selection};
use crate::start::oci::RuncArguments;
use crate::start::pipeline::{ContainerSoFar, Decision, Start};
use crate::start::request::{Container, Platform, Request};
use crate::variables::Variables;

const POLICY_TEXT: &str = "allow = '^mlx5_0'\n[groups]\na = 'link=ib'\nb = '^@a'";

thread_local! {
    static HOST: Host = snapshot::parse(include_str!("../testdata/sriov-node.txt")).unwrap().host;
    static POLICY: Policy = Policy::parse(POLICY_TEXT, Path::new("")).unwrap();
}

/// Whatever is asked, there is no panic, no device outside `allow` and no message of more than one
/// line.
fn serve(host: &Host, policy: &Policy, variables: &Variables) {
    match given(host, policy, variables) {
        Ok(given) => assert!(!given.iter().any(|name| name == "mlx5_0")),
        Err(error) => assert!(!printable(&format!("{error:#}")).contains(char::is_control)),
    }
}

fn given(host: &Host, policy: &Policy, variables: &Variables) -> Result<Vec<String>> {
    let container = Container::new(Platform::Enroot, true);
    let Some(request) = Request::of(variables, policy, &container)? else {
        return Ok(Vec::new());
    };
    let start = Start::for_request(container, policy.clone(), request);
    let decision = Decision::of(&start, host, ContainerSoFar::Imagined)?;
    decision.ensure_accepted(start.task.origin())?;
    Ok(decision.given())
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
        assert!(selection.parts().count() <= 2 * input_limits::SELECTION_TERMS);
    }
}

pub fn environment(data: &[u8]) {
    serve_on_usual_host(&Variables::from_enroot_file(data));
}

/// An error names its line. A policy without one gives nothing outside its `allow`, and the
/// reading for a broken file agrees on whether it has a default.
pub fn policy(data: &[u8]) {
    let text = String::from_utf8_lossy(data);
    Policy::salvage(&text);
    let policy = match Policy::parse(&text, Path::new("FILE")) {
        Ok(policy) => policy,
        Err(error) => return assert!(error.to_string().starts_with("FILE, line "), "{error:#}"),
    };
    assert_eq!(
        has_default(&text) == HasDefault::Yes,
        policy.default.is_some()
    );
    HOST.with(|host| {
        let given = given(host, &policy, &asking(b"all")).unwrap_or_default();
        let allowed = policy.allowed(host).unwrap();
        for device in host.devices() {
            let is_given = given
                .iter()
                .any(|name| Some(name.as_str()) == device.name());
            assert!(!is_given || allowed.has(device) == Match::Yes);
        }
    });
}

/// A snapshot that is accepted stays inside its replay, can be served, and is read again once
/// written.
pub fn snapshot(data: &[u8]) {
    let Ok(snapshot::Snapshot { host, setup }) = snapshot::parse(&String::from_utf8_lossy(data))
    else {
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
    let _ = setup.policy();
    let written = snapshot::write(&host, &setup, &GuidReplacements::default());
    assert_eq!(
        snapshot::parse(&written).unwrap().host.devices().len(),
        host.devices().len()
    );
}

/// A config is edited only if one of the words is a verb that creates a container.
pub fn arguments(data: &[u8]) {
    let words = data.split(|&byte| byte == b' ');
    let args: Vec<_> = words
        .map(|word| OsString::from_vec(word.to_vec()))
        .collect();
    if RuncArguments::parse(&args).config.is_some() {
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
