//! The inspect listener's routes.

use std::sync::Arc;

use axum::Router;
use axum::extract::{self, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;

use crate::report::{self, Query, Report};

use super::{Busy, in_turn};

type Reporter = Arc<dyn Fn(&Query) -> Result<Report, Busy> + Send + Sync>;

/// Serves the page at `/`, and its data at `/api/v1/report`. `report` may block.
pub fn router(report: impl Fn(&Query) -> Result<Report, Busy> + Send + Sync + 'static) -> Router {
    let routes = Router::new().route("/", get(page)).route("/api/v1/report", get(json));
    routes.with_state(Arc::new(report))
}

async fn page(State(report): State<Reporter>, query: extract::Query<Query>) -> Response {
    let render = move || Ok(report::page(&report(&query)?, Some(&query)));
    respond("text/html; charset=utf-8", render).await
}

async fn json(State(report): State<Reporter>, query: extract::Query<Query>) -> Response {
    let render = move || Ok(serde_json::to_string(&report(&query)?).expect("its keys are strings"));
    respond("application/json", render).await
}

async fn respond(
    content_type: &'static str,
    render: impl FnOnce() -> Result<String, Busy> + Send + 'static,
) -> Response {
    let headers = [
        (header::CONTENT_TYPE, content_type),
        (header::CACHE_CONTROL, "no-store"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        // The page carries the rest of its policy itself.
        (header::CONTENT_SECURITY_POLICY, "frame-ancestors 'none'"),
    ];
    match in_turn(render).await {
        Ok(Ok(body)) => (headers, body).into_response(),
        Ok(Err(busy)) => (StatusCode::SERVICE_UNAVAILABLE, format!("{busy}\n")).into_response(),
        Err(_) => (StatusCode::INTERNAL_SERVER_ERROR, "the report failed\n").into_response(),
    }
}
