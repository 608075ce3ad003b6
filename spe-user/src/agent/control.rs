//! The control socket, through which `report` and `pause` reach a running agent.
//!
//! A client sends one JSON request, closes its side, and reads one JSON reply.

use std::fs::{self, DirBuilder, Permissions};
use std::io::{self, BufReader, Write};
use std::net::Shutdown;
use std::os::unix::fs::{DirBuilderExt, FileTypeExt, PermissionsExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::task::spawn_blocking;

use crate::export::accept_bounded;
use crate::inspect::in_turn;
use crate::report::{Query, Report};

const MAX_REQUEST: u64 = 64 << 10;
const MAX_CLIENTS: usize = 16;
/// A report may have to read large symbol files first.
const TIMEOUT: Duration = Duration::from_secs(120);

/// A forgotten pause must end by itself.
pub const MAX_PAUSE: Duration = Duration::from_secs(24 * 60 * 60);

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    Report(Query),
    Pause(Duration),
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reply {
    Report(Box<Report>),
    Paused,
    Refused(String),
}

/// Root's lies under `/run`. Any other user has one of their own.
pub fn default_path() -> PathBuf {
    let uid = rustix::process::geteuid();
    let directory = match std::env::var_os("XDG_RUNTIME_DIR") {
        _ if uid.is_root() => "/run/spe-exporter".into(),
        Some(runtime) => Path::new(&runtime).join("spe-exporter"),
        None => std::env::temp_dir().join(format!("spe-exporter-{}", uid.as_raw())),
    };
    directory.join("control.sock")
}

pub fn ask(path: &Path, request: &Request) -> io::Result<Reply> {
    let mut stream = UnixStream::connect(path)?;
    stream.set_read_timeout(Some(TIMEOUT))?;
    stream.write_all(&serde_json::to_vec(request)?)?;
    stream.shutdown(Shutdown::Write)?;
    Ok(serde_json::from_reader(BufReader::new(stream))?)
}

/// A bound socket, whose file is removed when it is dropped.
pub struct Socket {
    listener: UnixListener,
    path: PathBuf,
}

impl Socket {
    pub fn bind(path: &Path) -> io::Result<Self> {
        if let Some(directory) = path.parent() {
            DirBuilder::new().recursive(true).mode(0o700).create(directory)?;
        }
        // An agent that was killed leaves its socket behind.
        let is_socket = fs::symlink_metadata(path).is_ok_and(|file| file.file_type().is_socket());
        if is_socket
            && UnixStream::connect(path)
                .is_err_and(|error| error.kind() == io::ErrorKind::ConnectionRefused)
        {
            fs::remove_file(path)?;
        }
        let socket = Self { listener: UnixListener::bind(path)?, path: path.into() };
        fs::set_permissions(path, Permissions::from_mode(0o600))?;
        socket.listener.set_nonblocking(true)?;
        Ok(socket)
    }

    /// Answers requests for ever. `answer` may block.
    pub async fn serve(
        self,
        answer: impl Fn(Request) -> Reply + Send + Sync + 'static,
    ) -> io::Result<()> {
        let listener = tokio::net::UnixListener::from_std(self.listener.try_clone()?)?;
        let answer = Arc::new(answer);
        let accept = async || Ok(listener.accept().await?.0);
        accept_bounded(accept, MAX_CLIENTS, TIMEOUT, |stream| converse(stream, answer.clone()))
            .await
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        // If this fails, the next agent removes it.
        let _ = fs::remove_file(&self.path);
    }
}

async fn converse(
    mut stream: tokio::net::UnixStream,
    answer: Arc<impl Fn(Request) -> Reply + Send + Sync + 'static>,
) -> io::Result<()> {
    // The socket's mode says the same, but is set only just after it is bound.
    let is_trusted = [0, rustix::process::geteuid().as_raw()].contains(&stream.peer_cred()?.uid());
    let mut request = Vec::new();
    (&mut stream).take(MAX_REQUEST).read_to_end(&mut request).await?;
    let request = serde_json::from_slice(&request);
    let is_report = matches!(request, Ok(Request::Report(_)));
    let reply = move || {
        serde_json::to_vec(&match request {
            _ if !is_trusted => Reply::Refused("only root and the agent's own user may ask".into()),
            Ok(request) => answer(request),
            Err(error) => Reply::Refused(format!("the request is not understood: {error}")),
        })
    };
    let reply = if is_report { in_turn(reply).await } else { spawn_blocking(reply).await };
    stream.write_all(&reply??).await
}
