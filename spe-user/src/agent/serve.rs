//! Serves a pipeline on its listeners until a signal says to stop.

use std::future::pending;
use std::net::TcpListener;
use std::sync::{Arc, mpsc};
use std::time::Duration;
use std::{io, thread};

use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{oneshot, watch};

use super::Pipeline;
use super::control::{self, MAX_PAUSE, Reply, Request};
use super::drain::{Drain, Pacing, Pause};
use crate::export::{self, Exposition, Mode};
use crate::inspect::{self, Busy, Inspector};
use crate::report::Query;
use crate::source::Sampler;

/// How long the drain thread has to release the PMU. After that, the kernel does it on exit.
const STOP_PATIENCE: Duration = Duration::from_secs(10);

pub struct Listeners {
    pub metrics: TcpListener,
    pub inspect: Option<TcpListener>,
    pub control: Option<control::Socket>,
}

/// What there is to serve.
pub enum Feed {
    Sampler {
        sampler: Box<dyn Sampler + Send>,
        pipeline: Box<Pipeline>,
        mode: Mode,
        pacing: Pacing,
    },
    /// A recording that has been read to its end.
    Finished(Arc<Exposition>),
}

pub async fn serve(listeners: Listeners, feed: Feed, inspector: Inspector) -> io::Result<()> {
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let (pauses, pauses_to_serve) = mpsc::channel();
    // The listeners hold only a weak reference, so that dropping this one stops the drain thread.
    let pauses = Arc::new(pauses);
    let (mut published, is_sampling) = match feed {
        Feed::Finished(exposition) => (watch::channel(exposition).1, false),
        Feed::Sampler { sampler, pipeline, mode, pacing } => {
            let mut drain = Drain::new(sampler, *pipeline, mode, pacing);
            let (publisher, published) = watch::channel(drain.exposition());
            thread::Builder::new()
                .name("drain".into())
                .spawn(move || drain.run(&pauses_to_serve, &publisher))?;
            (published, true)
        }
    };

    let mode = published.borrow().mode;
    let report = move |query: &Query| -> Result<_, Busy> {
        let mut report = inspector.report(query)?;
        if mode == Mode::Demo {
            report.notes.insert(0, "This host is simulated. Nothing here is measured.".into());
        }
        Ok(report)
    };
    let inspect_routes = export::local_only(inspect::router(report.clone()));
    let weak_pauses = Arc::downgrade(&pauses);
    let answer = move |request| match request {
        Request::Report(query) => match report(&query) {
            Ok(report) => Reply::Report(Box::new(report)),
            Err(busy) => Reply::Refused(busy.to_string()),
        },
        Request::Pause(_) if !is_sampling => Reply::Refused("a recording cannot be paused".into()),
        Request::Pause(duration) if duration > MAX_PAUSE => {
            Reply::Refused("a pause lasts at most 24 hours".into())
        }
        Request::Pause(duration) => {
            let (answer, answered) = oneshot::channel();
            let sent =
                weak_pauses.upgrade().and_then(|pauses| pauses.send(Pause(duration, answer)).ok());
            if sent.is_none() || answered.blocking_recv().is_err() {
                return Reply::Refused("sampling has stopped".into());
            }
            tracing::info!(duration = %humantime::format_duration(duration), "paused on request");
            Reply::Paused
        }
    };

    tracing::info!(address = %listeners.metrics.local_addr()?, "serving metrics");
    let metrics =
        export::serve_http(listeners.metrics, export::routes(published.clone(), is_sampling));
    let page = async {
        let Some(listener) = listeners.inspect else { return pending().await };
        tracing::info!(url = %format_args!("http://{}/", listener.local_addr()?), "serving the inspect page");
        export::serve_http(listener, inspect_routes).await
    };
    let control = async {
        let Some(socket) = listeners.control else { return pending().await };
        socket.serve(answer).await
    };
    tokio::select! {
        result = metrics => result?,
        result = page => result?,
        result = control => result?,
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }

    tracing::info!("stopping");
    drop(pauses);
    let stopped = async { while published.changed().await.is_ok() {} };
    if tokio::time::timeout(STOP_PATIENCE, stopped).await.is_err() {
        tracing::warn!("the drain thread did not stop in time");
    }
    Ok(())
}
