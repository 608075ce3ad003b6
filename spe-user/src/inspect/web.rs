//! The inspect listener's routes.

use std::sync::Arc;

use axum::Router;
use axum::extract::{self, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;

use crate::report::{Query, Report};

type Reporter = Arc<dyn Fn(&Query) -> Report + Send + Sync>;

/// Serves `/api/v1/report`. `report` may block.
pub fn router(report: impl Fn(&Query) -> Report + Send + Sync + 'static) -> Router {
    Router::new().route("/api/v1/report", get(json)).with_state(Arc::new(report))
}

async fn json(State(report): State<Reporter>, query: extract::Query<Query>) -> Response {
    respond("application/json", move || serde_json::to_string(&report(&query)).ok()).await
}

async fn respond(
    content_type: &'static str,
    render: impl FnOnce() -> Option<String> + Send + 'static,
) -> Response {
    let headers = [
        (header::CONTENT_TYPE, content_type),
        (header::CACHE_CONTROL, "no-store"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CONTENT_SECURITY_POLICY, "frame-ancestors 'none'"),
    ];
    match tokio::task::spawn_blocking(render).await {
        Ok(Some(body)) => (headers, body).into_response(),
        _ => (StatusCode::INTERNAL_SERVER_ERROR, "the report could not be made\n").into_response(),
    }
}
