//! The routes of the metrics listener.

use std::io::Write;
use std::sync::{Arc, Mutex, OnceLock, PoisonError, Weak};
use std::time::{Duration, Instant};

use axum::Router;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::get;
use bytes::Bytes;
use flate2::Compression;
use flate2::write::GzEncoder;
use tokio::sync::watch;

use super::Exposition;

/// The drain thread publishes every second. After this much silence it counts as stuck.
const STUCK: Duration = Duration::from_secs(60);

/// Scrapers that come within this time of each other share a page.
const FRESH: Duration = Duration::from_secs(1);

/// Pages that slow scrapers can keep in memory. Until one is let go, the latest is served again.
const MAX_PAGES: usize = 4;

struct Scrapes {
    published: watch::Receiver<Arc<Exposition>>,
    /// Whether a drain thread should be publishing.
    is_sampling: bool,
    pages: Mutex<Vec<Arc<Page>>>,
    heard: Mutex<(watch::Receiver<Arc<Exposition>>, Instant)>,
}

struct Page {
    of: Weak<Exposition>,
    made: Instant,
    text: String,
    gzip: OnceLock<Vec<u8>>,
}

/// One form of a page, which stays in memory for as long as a response holds it.
struct Body {
    page: Arc<Page>,
    gzip: bool,
}

impl AsRef<[u8]> for Body {
    fn as_ref(&self) -> &[u8] {
        let Page { text, gzip, .. } = &*self.page;
        let compress = || {
            let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
            encoder
                .write_all(text.as_bytes())
                .and_then(|()| encoder.finish())
                .expect("a Vec takes any bytes")
        };
        if self.gzip { gzip.get_or_init(compress) } else { text.as_bytes() }
    }
}

pub fn routes(published: watch::Receiver<Arc<Exposition>>, is_sampling: bool) -> Router {
    let heard = Mutex::new((published.clone(), Instant::now()));
    Router::new()
        .route(
            "/",
            get(Html("<!doctype html><title>spe-exporter</title><a href=metrics>Metrics</a>\n")),
        )
        .route("/metrics", get(metrics))
        .route("/-/healthy", get(health))
        // The listener accepts nothing until there is something to serve.
        .route("/-/ready", get(health))
        .with_state(Arc::new(Scrapes { published, is_sampling, pages: Mutex::default(), heard }))
}

async fn health(State(scrapes): State<Arc<Scrapes>>) -> (StatusCode, &'static str) {
    match scrapes.fault() {
        None => (StatusCode::OK, "ok\n"),
        Some(fault) => (StatusCode::SERVICE_UNAVAILABLE, fault),
    }
}

async fn metrics(State(scrapes): State<Arc<Scrapes>>, request: HeaderMap) -> Response {
    // Counters that have frozen would pass for a quiet host.
    if let Some(fault) = scrapes.fault() {
        return (StatusCode::SERVICE_UNAVAILABLE, fault).into_response();
    }
    let gzip = accepts_gzip(&request);
    let body =
        tokio::task::spawn_blocking(move || Bytes::from_owner(Body { page: scrapes.page(), gzip }));
    let Ok(body) = body.await else { return StatusCode::INTERNAL_SERVER_ERROR.into_response() };
    let headers = [
        (header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8"),
        (header::VARY, "accept-encoding"),
    ];
    (headers, gzip.then_some([(header::CONTENT_ENCODING, "gzip")]), body).into_response()
}

fn accepts_gzip(request: &HeaderMap) -> bool {
    let lists =
        request.get_all(header::ACCEPT_ENCODING).iter().filter_map(|list| list.to_str().ok());
    lists.flat_map(|list| list.split(',')).any(|offer| {
        let (coding, weight) = offer.split_once(';').unwrap_or((offer, ""));
        let is_refused = weight.trim().strip_prefix("q=").is_some_and(|q| q.parse() == Ok(0.0));
        coding.trim().eq_ignore_ascii_case("gzip") && !is_refused
    })
}

impl Scrapes {
    fn fault(&self) -> Option<&'static str> {
        let (published, heard) = &mut *self.heard.lock().unwrap_or_else(PoisonError::into_inner);
        match published.has_changed() {
            _ if !self.is_sampling => None,
            Err(_) => Some("the drain thread has died\n"),
            Ok(true) => {
                published.mark_unchanged();
                *heard = Instant::now();
                None
            }
            Ok(false) => (heard.elapsed() > STUCK).then_some("the drain thread is stuck\n"),
        }
    }

    fn page(&self) -> Arc<Page> {
        let mut pages = self.pages.lock().unwrap_or_else(PoisonError::into_inner);
        let exposition = self.published.borrow().clone();
        let is_current = |page: &&Arc<Page>| {
            page.of.as_ptr() == Arc::as_ptr(&exposition) && page.made.elapsed() < FRESH
        };
        if let Some(page) = pages.last().filter(is_current) {
            return page.clone();
        }
        pages.retain(|page| Arc::strong_count(page) > 1);
        if pages.len() < MAX_PAGES {
            let (of, text) = (Arc::downgrade(&exposition), exposition.scrape());
            pages.push(Arc::new(Page { of, made: Instant::now(), text, gzip: OnceLock::new() }));
        }
        pages[pages.len() - 1].clone()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::export::{Mode, serve_http};

    fn exposition() -> Arc<Exposition> {
        let (snapshot, status, pause_remaining) = Default::default();
        Arc::new(Exposition { mode: Mode::Live, snapshot, status, pause_remaining })
    }

    #[tokio::test]
    async fn a_dead_drain_thread_fails_the_health_check() {
        let (publisher, published) = watch::channel(exposition());
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let check = tokio::task::spawn_blocking(move || {
            let get = |path| {
                ureq::get(format!("http://{address}{path}"))
                    .call()
                    .map(drop)
                    .map_err(|e| e.to_string())
            };
            assert_eq!(["/-/healthy", "/-/ready", "/metrics"].map(get), [Ok(()), Ok(()), Ok(())]);
            drop(publisher);
            for path in ["/-/healthy", "/-/ready", "/metrics"] {
                assert_eq!(get(path), Err("http status: 503".into()));
            }
        });
        tokio::select! {
            result = serve_http(listener, routes(published, true)) => panic!("{result:?}"),
            result = check => result.unwrap(),
        }
    }

    #[test]
    fn stalled_scrapers_hold_only_a_few_pages() {
        let (publisher, published) = watch::channel(exposition());
        let heard = Mutex::new((published.clone(), Instant::now()));
        let scrapes = Scrapes { published, is_sampling: true, pages: Mutex::default(), heard };
        let next = || {
            publisher.send_replace(exposition());
            scrapes.page()
        };
        let held: Vec<_> = (0..20).map(|_| next()).collect();
        assert_eq!(scrapes.pages.lock().unwrap().len(), MAX_PAGES);
        drop(held);
        next();
        assert_eq!(scrapes.pages.lock().unwrap().len(), 1);
    }

    #[test]
    fn gzip_is_sent_only_when_it_is_wanted() {
        let wants = |offer: &str| {
            accepts_gzip(&HeaderMap::from_iter([(header::ACCEPT_ENCODING, offer.parse().unwrap())]))
        };
        assert!(wants("gzip") && wants("br, GZIP;q=0.5"));
        assert!(!wants("identity") && !wants("gzip; q=0"));
    }
}
