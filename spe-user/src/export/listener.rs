//! Listeners that no client can wedge or swell.

use std::collections::VecDeque;
use std::io;
use std::net::{IpAddr, TcpListener};
use std::time::Duration;

use axum::Router;
use axum::extract::Request;
use axum::http::uri::Authority;
use axum::http::{StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::task::JoinHandle;

const MAX_CONNECTIONS: usize = 256;
const MAX_REQUEST_HEAD: usize = 32 << 10;
const HEAD_TIMEOUT: Duration = Duration::from_secs(10);
/// A connection carries one request, and is closed after this long whatever its state.
const CONNECTION_TIMEOUT: Duration = Duration::from_secs(60);

/// Serves connections for ever, each for at most `timeout`. Beyond `max` of them the oldest is
/// closed, so stalled clients can never keep out a new one.
pub async fn accept_bounded<Stream, Served>(
    accept: impl AsyncFn() -> io::Result<Stream>,
    max: usize,
    timeout: Duration,
    serve: impl Fn(Stream) -> Served,
) -> io::Result<()>
where
    Served: Future<Output: Send> + Send + 'static,
{
    let mut open = VecDeque::<JoinHandle<_>>::new();
    loop {
        let accepted = accept().await;
        open.retain(|connection| !connection.is_finished());
        // The likely cause of an error is a lack of descriptors, and this frees one.
        if (open.len() >= max || accepted.is_err())
            && let Some(oldest) = open.pop_front()
        {
            oldest.abort();
        }
        match accepted {
            Ok(stream) => {
                open.push_back(tokio::spawn(tokio::time::timeout(timeout, serve(stream))));
            }
            Err(error) => {
                tracing::debug!(%error, "cannot accept a connection");
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
        }
    }
}

pub async fn serve_http(listener: TcpListener, routes: Router) -> io::Result<()> {
    listener.set_nonblocking(true)?;
    let listener = tokio::net::TcpListener::from_std(listener)?;
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(HEAD_TIMEOUT);
    http.keep_alive(false).half_close(true).max_buf_size(MAX_REQUEST_HEAD);
    let accept = async || Ok(listener.accept().await?.0);
    let serve = |stream| {
        http.serve_connection(TokioIo::new(stream), TowerToHyperService::new(routes.clone()))
    };
    accept_bounded(accept, MAX_CONNECTIONS, CONNECTION_TIMEOUT, serve).await
}

/// Refuses requests that name this listener by anything but an IP address or `localhost`.
///
/// A browser keeps other sites' pages from reading a reply, unless such a site points its own DNS
/// name at this address. The request then carries that name.
pub fn local_only(routes: Router) -> Router {
    routes.layer(middleware::from_fn(async |request: Request, next: Next| -> Response {
        let host =
            request.headers().get(header::HOST).map(|host| Authority::try_from(host.as_bytes()));
        let is_direct = |host: &str| {
            host.eq_ignore_ascii_case("localhost")
                || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
        };
        match host {
            Some(Ok(authority)) if is_direct(authority.host()) => next.run(request).await,
            _ => (StatusCode::FORBIDDEN, "use this listener's IP address, or localhost\n")
                .into_response(),
        }
    }))
}
