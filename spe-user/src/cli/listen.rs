//! The listeners' flags, and the runtime that serves them.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, ToSocketAddrs};
use std::path::PathBuf;
use std::str::FromStr;

use anyhow::{Context, Result, bail};
use socket2::{Domain, Socket, Type};

use crate::agent::Listeners;
use crate::agent::control::{self, Reply, Request};
use crate::export::Mode;
use crate::inspect::MAX_REPORTS;

const METRICS_PORT: u16 = 10912;
const INSPECT_PORT: u16 = 10913;

#[derive(clap::Args)]
#[command(next_help_heading = "Listeners", about = None, long_about = None)]
pub struct Listen {
    /// Where to serve metrics [default: :10912 for `run`, otherwise 127.0.0.1:10912]
    #[arg(long = "web.listen-address", env = "SPE_WEB_LISTEN_ADDRESS", value_name = "ADDRESS")]
    metrics: Option<Address>,
    /// Where to serve the inspect page, or `off` [default: off for `run`, otherwise 127.0.0.1:10913]
    #[arg(long = "web.inspect-address", env = "SPE_WEB_INSPECT_ADDRESS", value_name = "ADDRESS")]
    inspect: Option<OrOff>,
    #[command(flatten)]
    control: Control,
}

impl Listen {
    /// Binds before any other work, so that a taken port is the first thing reported. The agent
    /// goes without an extra listener that nobody asked for and that it cannot have.
    pub fn bind(&self, mode: Mode) -> Result<Listeners> {
        let loopback = |port| Address::Host(vec![(Ipv4Addr::LOCALHOST, port).into()]);
        let default =
            if mode == Mode::Live { Address::Every(METRICS_PORT) } else { loopback(METRICS_PORT) };
        let metrics = self.metrics.as_ref().unwrap_or(&default).bind("--web.listen-address")?;

        let inspect = |address: &Address| address.bind("--web.inspect-address");
        let inspect = match &self.inspect {
            Some(OrOff(address)) => address.as_ref().map(inspect).transpose()?,
            None if mode == Mode::Live => None,
            None => or_without(inspect(&loopback(INSPECT_PORT))),
        };

        let path = self.control.path();
        let control = control::Socket::bind(&path)
            .with_context(|| format!("cannot listen on {} (--control.socket)", path.display()));
        let control =
            if self.control.socket.is_some() { Some(control?) } else { or_without(control) };
        Ok(Listeners { metrics, inspect, control })
    }
}

fn or_without<T>(listener: Result<T>) -> Option<T> {
    listener.inspect_err(|error| tracing::warn!("going on without a listener: {error:#}")).ok()
}

/// Runs `agent` on a runtime of one thread.
pub fn block_on<T>(agent: impl Future<Output = Result<T>>) -> Result<T> {
    /// For scrapes and pauses.
    const OTHER_THREADS: usize = 4;
    let runtime = tokio::runtime::Builder::new_current_thread()
        .max_blocking_threads(MAX_REPORTS + OTHER_THREADS)
        .enable_all()
        .build()?;
    let result = runtime.block_on(agent);
    // A report that is still being made must not hold up the exit.
    runtime.shutdown_background();
    result
}

#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub struct Control {
    /// The socket that `report` and `pause` use [default for root: /run/spe-exporter/control.sock]
    #[arg(long = "control.socket", env = "SPE_CONTROL_SOCKET", value_name = "PATH")]
    socket: Option<PathBuf>,
}

impl Control {
    fn path(&self) -> PathBuf {
        self.socket.clone().unwrap_or_else(control::default_path)
    }

    /// Asks the running agent. A refusal is an error.
    pub fn ask(&self, request: &Request) -> Result<Reply> {
        let path = self.path();
        let reply = control::ask(&path, request).with_context(|| {
            format!(
                "cannot reach an agent at {} (is one running, as this user? see --control.socket)",
                path.display()
            )
        })?;
        match reply {
            Reply::Refused(reason) => bail!("the agent refused: {reason}"),
            reply => Ok(reply),
        }
    }
}

/// `HOST:PORT`, or `:PORT` for every address.
#[derive(Clone, Debug, PartialEq, Eq)]
enum Address {
    Every(u16),
    Host(Vec<SocketAddr>),
}

impl FromStr for Address {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        match text.strip_prefix(':').map(str::parse) {
            Some(Ok(port)) => Ok(Self::Every(port)),
            _ => match text.to_socket_addrs() {
                Ok(addresses) => Ok(Self::Host(addresses.collect())),
                Err(error) => Err(format!("expected HOST:PORT or :PORT ({error})")),
            },
        }
    }
}

impl Address {
    fn bind(&self, flag: &str) -> Result<TcpListener> {
        let (shown, listener) = match self {
            Self::Host(addresses) => (
                addresses.first().map(ToString::to_string).unwrap_or_default(),
                TcpListener::bind(&addresses[..]),
            ),
            // A host may have no IPv6.
            &Self::Every(port) => {
                let listener = bind_both_families(port).or_else(|error| match error.kind() {
                    io::ErrorKind::AddrInUse => Err(error),
                    _ => TcpListener::bind((Ipv4Addr::UNSPECIFIED, port)),
                });
                (format!(":{port}"), listener)
            }
        };
        listener.with_context(|| format!("cannot listen on {shown} ({flag})"))
    }
}

/// Whether an IPv6 socket takes IPv4 too is otherwise up to `net.ipv6.bindv6only`.
fn bind_both_families(port: u16) -> io::Result<TcpListener> {
    const BACKLOG: i32 = 128;
    let socket = Socket::new(Domain::IPV6, Type::STREAM, None)?;
    socket.set_only_v6(false)?;
    socket.set_reuse_address(true)?;
    socket.bind(&SocketAddr::from((Ipv6Addr::UNSPECIFIED, port)).into())?;
    socket.listen(BACKLOG)?;
    Ok(socket.into())
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct OrOff(Option<Address>);

impl FromStr for OrOff {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.trim() == "off" { Ok(Self(None)) } else { text.parse().map(Some).map(Self) }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use tokio::runtime::Handle;
    use tokio::task::spawn_blocking;
    use tokio::time::timeout;

    use super::*;
    use crate::inspect::in_turn;

    #[test]
    fn reports_that_are_stuck_leave_a_thread_for_a_scrape() {
        let (symbols, slow_binary) = tokio::sync::watch::channel(());
        let outcome = block_on(async {
            for _ in 0..100 {
                let mut slow_binary = slow_binary.clone();
                let wait = move || Handle::current().block_on(slow_binary.changed());
                // Each client gives up as soon as it has asked.
                timeout(Duration::ZERO, in_turn(wait)).await.unwrap_err();
            }
            Ok(timeout(Duration::from_secs(60), spawn_blocking(|| "scraped")).await??)
        });
        drop(symbols);
        assert_eq!(outcome.unwrap(), "scraped");
    }

    #[test]
    fn addresses_read_as_people_type_them() {
        assert_eq!(":9000".parse(), Ok(Address::Every(9000)));
        assert_eq!(
            "[::1]:9000".parse(),
            Ok(Address::Host(vec![(Ipv6Addr::LOCALHOST, 9000).into()]))
        );
        assert_eq!("off".parse(), Ok(OrOff(None)));
        assert!("127.0.0.1".parse::<Address>().is_err() && ":70000".parse::<Address>().is_err());
    }
}
