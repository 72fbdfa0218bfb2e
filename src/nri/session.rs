//! The conversation with the runtime: the plugin registers, and from then on only answers.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use prost::Message;
use prost::bytes::Bytes;

use super::adjust::Gap;
use super::frames::{Kind, Packet, Reader, Service};
use super::messages::{
    AboutContainer, CREATE_CONTAINER, Configured, Container, ContainerAdjusted,
    POST_CREATE_CONTAINER, Pod, REMOVE_CONTAINER, RUNTIME_SERVICE, RegisterPlugin, Request,
    Response, STOP_CONTAINER, StateChange, Synchronize, Synchronized,
};
use super::news::News;
use super::state::Shared;
use super::unguarded::Unguarded;
use super::{adjust, readiness};
use crate::phrase::quote_up_to;

/// The runtime's `required_plugins` knows the plugin by this name.
const NAME: &str = "rdma-hook";
/// Plugins are asked in this order. As the last, this one sees the others' devices and limits.
const INDEX: &str = "99";
/// Containers start unguarded until the plugin is back, so it tries often.
const RETRY: Duration = Duration::from_millis(100);
/// The runtime gives up on an answer long before this.
const PATIENCE: Duration = Duration::from_secs(30);

pub(super) fn stay_connected(path: &Path, pod_directory: Option<&Path>, shared: &Shared) {
    let mut news = News::default();
    loop {
        let ended = connect_and_answer(path, pod_directory, shared);
        if std::mem::take(&mut shared.lock().is_connected) {
            news = News::default();
        }
        let cause = match ended {
            Ok(()) => "the runtime has closed the connection".to_owned(),
            Err(error) => format!("{error:#}"),
        };
        news.warn([format!(
            "{cause}; containers start without the hook until the plugin has connected"
        )]);
        thread::sleep(RETRY);
    }
}

fn connect_and_answer(path: &Path, pod_directory: Option<&Path>, shared: &Shared) -> Result<()> {
    let socket = UnixStream::connect(path).with_context(|| {
        let path = path.display();
        format!("cannot connect to {path} (is the runtime up, with NRI enabled?)")
    })?;
    socket.set_write_timeout(Some(PATIENCE))?;
    socket.set_read_timeout(Some(PATIENCE))?;
    let mut session = Session::start(BufReader::new(&socket), &socket, shared)?;
    while !shared.lock().is_connected {
        if !session.answer_next()? {
            return Ok(());
        }
    }
    let _announcement = pod_directory.map(readiness::announce).transpose()?;
    log::info!("connected to {}", path.display());
    // A quiet node creates no container for days.
    socket.set_read_timeout(None)?;
    while session.answer_next()? {}
    Ok(())
}

pub(crate) struct Session<'a, R, W> {
    reader: Reader<R>,
    writer: W,
    shared: &'a Shared,
    news: News,
    unguarded: Unguarded,
}

impl<'a, R: BufRead, W: Write> Session<'a, R, W> {
    pub(crate) fn start(reader: R, mut writer: W, shared: &'a Shared) -> Result<Self> {
        let plugin = RegisterPlugin {
            name: NAME.to_owned(),
            index: INDEX.to_owned(),
        };
        let request = Request {
            service: RUNTIME_SERVICE.to_owned(),
            method: "RegisterPlugin".to_owned(),
            payload: plugin.encode_to_vec().into(),
        };
        let packet = Packet {
            service: Service::Runtime,
            stream: 1,
            kind: Kind::Request,
            body: request.encode_to_vec(),
        };
        packet.write_to(&mut writer)?;
        Ok(Self {
            reader: Reader::new(reader),
            writer,
            shared,
            news: News::default(),
            unguarded: Unguarded::default(),
        })
    }

    /// Returns whether the runtime is still there. A message that makes no sense is an error, and
    /// ends the connection: an error in an answer would stop the container instead.
    pub(crate) fn answer_next(&mut self) -> Result<bool> {
        let Some(packet) = self.reader.next_packet()? else {
            return Ok(false);
        };
        let body = Bytes::from(packet.body);
        match (packet.service, packet.kind) {
            (Service::Runtime, Kind::Response) => ensure_registered(Response::decode(body)?)?,
            (Service::Plugin, Kind::Request) => {
                let response = Response {
                    status: None,
                    payload: self.answer(Request::decode(body)?)?,
                };
                let answer = Packet {
                    kind: Kind::Response,
                    body: response.encode_to_vec(),
                    ..packet
                };
                answer.write_to(&mut self.writer)?;
            }
            (service, kind) => bail!("the runtime has sent a {kind:?} of the {service:?} service"),
        }
        Ok(true)
    }

    fn answer(&mut self, request: Request) -> Result<Vec<u8>> {
        let (policy, hook) = (self.shared.policy(), &self.shared.hook);
        let container = || AboutContainer::decode(request.payload.clone()).map(|it| it.container);
        let mut answer = Vec::new();
        match request.method.as_str() {
            "Configure" => {
                let events = [
                    CREATE_CONTAINER,
                    POST_CREATE_CONTAINER,
                    STOP_CONTAINER,
                    REMOVE_CONTAINER,
                ];
                let events = events.iter().map(|event| 1 << (event - 1)).sum();
                answer = Configured { events }.encode_to_vec();
            }
            "Synchronize" => {
                let Synchronize {
                    pods,
                    containers,
                    more,
                } = Synchronize::decode(request.payload)?;
                for pod in pods.into_iter().flat_map(Pod::decode) {
                    self.unguarded.note_pod(pod);
                }
                for container in containers.into_iter().flat_map(Container::decode) {
                    self.unguarded.note_container(container, &policy, hook);
                }
                if !more {
                    self.unguarded.settle();
                    self.shared.count_connection();
                }
                answer = Synchronized { more }.encode_to_vec();
            }
            "CreateContainer" => {
                let adjustment = adjust::adjustment(&container()?, &policy, hook, &mut self.news)?;
                self.shared.count_container(adjustment.is_some());
                answer = ContainerAdjusted { adjustment }.encode_to_vec();
            }
            "PostCreateContainer" => {
                let AboutContainer { pod, container } = AboutContainer::decode(request.payload)?;
                self.look_at_created(pod, container);
            }
            "StopContainer" | "RemoveContainer" => self.unguarded.forget(&container()?),
            "StateChange" => match StateChange::decode(request.payload)? {
                StateChange {
                    event: POST_CREATE_CONTAINER,
                    pod,
                    container,
                } => self.look_at_created(pod, container),
                StateChange {
                    event: REMOVE_CONTAINER,
                    container,
                    ..
                } => self.unguarded.forget(&container),
                _ => {}
            },
            // To every other call, an empty answer means "nothing to change".
            _ => {}
        }
        let mut state = self.shared.lock();
        state.containers_unguarded = self.unguarded.count(Gap::Missed);
        state.containers_privileged = self.unguarded.count(Gap::Privileged);
        Ok(answer)
    }

    fn look_at_created(&mut self, pod: Pod, container: Container) {
        self.unguarded.note_pod(pod);
        self.unguarded
            .note_container(container, &self.shared.policy(), &self.shared.hook);
        self.unguarded.settle();
    }
}

fn ensure_registered(response: Response) -> Result<()> {
    match response.status {
        Some(status) if status.code != 0 => {
            bail!(
                "the runtime has refused the plugin: {}",
                quote_up_to(&status.message, 512)
            )
        }
        _ => Ok(()),
    }
}
