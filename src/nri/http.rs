//! `/healthz` and `/metrics`.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use oxhttp::Server;
use oxhttp::model::header::{CONNECTION, CONTENT_TYPE};
use oxhttp::model::{Body, HeaderValue, Request, Response, StatusCode, Version};

use super::metrics;
use super::state::Shared;

/// Any pod may reach the port, so what a client can cost is bounded.
const MOST_CLIENTS: usize = 16;
const PATIENCE: Duration = Duration::from_secs(2);

/// Returns once it listens.
pub(crate) fn serve(address: SocketAddr, shared: Arc<Shared>) -> Result<()> {
    Server::new(move |request| answer(request, &shared))
        .bind(address)
        .with_global_timeout(PATIENCE)
        .with_max_concurrent_connections(MOST_CLIENTS)
        .spawn()
        .with_context(|| format!("cannot listen on {address}"))?;
    Ok(())
}

fn answer(request: &mut Request<Body>, shared: &Shared) -> Response<Body> {
    let state = shared.lock();
    let (status, text) = match request.uri().path() {
        "/metrics" => (StatusCode::OK, metrics::text(&state)),
        "/healthz" if state.is_connected => (StatusCode::OK, "ok\n".to_owned()),
        "/healthz" => (
            StatusCode::SERVICE_UNAVAILABLE,
            "not connected to the runtime\n".to_owned(),
        ),
        _ => (
            StatusCode::NOT_FOUND,
            "try /healthz or /metrics\n".to_owned(),
        ),
    };
    let mut response = Response::new(Body::from(text));
    *response.status_mut() = status;
    let headers = response.headers_mut();
    headers.insert(
        CONTENT_TYPE,
        HeaderValue::from_static("text/plain; version=0.0.4"),
    );

    // The server would send an error down a connection that has gone idle, so each ends here.
    request
        .headers_mut()
        .insert(CONNECTION, HeaderValue::from_static("close"));
    *response.version_mut() = Version::HTTP_10;
    response
}
