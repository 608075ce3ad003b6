//! A report holds a thread while it waits for a tick and for symbols. Reports queue here, so that
//! scrapes and pauses always find one free.

use tokio::sync::Semaphore;
use tokio::task::{JoinError, spawn_blocking};

/// The reports that are made at once.
pub const MAX_REPORTS: usize = 8;

pub async fn in_turn<T: Send + 'static>(
    report: impl FnOnce() -> T + Send + 'static,
) -> Result<T, JoinError> {
    static TURNS: Semaphore = Semaphore::const_new(MAX_REPORTS);
    let turn = TURNS.acquire().await;
    // The thread keeps the turn, since it goes on when its client has gone.
    spawn_blocking(move || {
        let _turn = turn;
        report()
    })
    .await
}
