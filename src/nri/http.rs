//! `/healthz` and `/metrics`. Any pod may reach the port, so what a client can cost is bounded, and
//! nothing else depends on it.

use std::collections::VecDeque;
use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Weak};
use std::thread;
use std::time::{Duration, Instant};

use super::metrics;
use super::news::News;
use super::state::Shared;

/// One more takes the place of the oldest, so that slow clients keep nobody out.
const MOST_CLIENTS: usize = 16;
/// For a whole request, however it is cut up.
const DEADLINE: Duration = Duration::from_secs(2);
const LONGEST_REQUEST: usize = 8 * 1024;
const RETRY: Duration = Duration::from_millis(500);

/// On the host's network, the plugin that this one replaces has the port until it ends.
pub(crate) fn serve(address: SocketAddr, shared: &Arc<Shared>) {
    let mut news = News::default();
    loop {
        if let Err(error) = TcpListener::bind(address).and_then(|it| accept_all(&it, shared)) {
            news.warn([format!(
                "cannot serve the metrics on {address} for now: {error}"
            )]);
        }
        thread::sleep(RETRY);
    }
}

fn accept_all(listener: &TcpListener, shared: &Arc<Shared>) -> io::Result<()> {
    let mut clients = VecDeque::<Weak<TcpStream>>::new();
    loop {
        let client = Arc::new(listener.accept()?.0);
        clients.retain(|client| client.strong_count() > 0);
        if clients.len() >= MOST_CLIENTS
            && let Some(oldest) = clients.pop_front().and_then(|it| it.upgrade())
        {
            let _ = oldest.shutdown(Shutdown::Both);
        }
        clients.push_back(Arc::downgrade(&client));
        let shared = Arc::clone(shared);
        thread::Builder::new().spawn(move || answer(&client, &shared))?;
    }
}

fn answer(mut client: &TcpStream, shared: &Shared) -> io::Result<()> {
    let path = requested_path(client)?;
    let (status, text) = match path.split('?').next() {
        Some("/metrics") => ("200 OK", metrics::text(&shared.lock())),
        Some("/healthz") if shared.lock().is_connected => ("200 OK", "ok\n".to_owned()),
        Some("/healthz") => (
            "503 Service Unavailable",
            "not connected to the runtime\n".to_owned(),
        ),
        _ => ("404 Not Found", "try /healthz or /metrics\n".to_owned()),
    };
    let headers = format!(
        "Content-Type: text/plain; version=0.0.4\r\nContent-Length: {}",
        text.len()
    );
    client.set_write_timeout(Some(DEADLINE))?;
    client.write_all(format!("HTTP/1.0 {status}\r\n{headers}\r\n\r\n{text}").as_bytes())
}

fn requested_path(mut client: &TcpStream) -> io::Result<String> {
    let (start, mut received) = (Instant::now(), Vec::new());
    while received.len() < LONGEST_REQUEST {
        // With no time left, this is an error.
        client.set_read_timeout(Some(DEADLINE.saturating_sub(start.elapsed())))?;
        let mut chunk = [0; 1024];
        match client.read(&mut chunk)? {
            0 => break,
            count => received.extend(chunk.iter().take(count)),
        }
        let mut headers = [httparse::EMPTY_HEADER; 64];
        let mut request = httparse::Request::new(&mut headers);
        if request
            .parse(&received)
            .map_err(io::Error::other)?
            .is_complete()
        {
            return Ok(request.path.unwrap_or_default().to_owned());
        }
    }
    Err(io::ErrorKind::InvalidData.into())
}
