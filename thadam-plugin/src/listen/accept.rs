//! Accepts connections, within a listener's limit and the process's file descriptors.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use rustls::ServerConfig;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::runtime::Handle;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;

use super::config::Listen;
use super::quiet_log::QuietLog;
use super::reloaded::Reloaded;
use super::thread::Thread;
use crate::failure::Failure;
use crate::net::Stream;

/// How long a client has for its TLS handshake, and then to say who it is.
pub const LOGIN_WITHIN: Duration = Duration::from_secs(10);

/// File descriptors that no connection gets, so that the WAL and the sinks can open their files.
const KEPT_BACK: u64 = 256;

/// How many connections past the limit may wait to be told so. Any more are just closed.
const MOST_OVER_LIMIT: usize = 32;

const BACKLOG: u32 = 4096;

/// The connections of all listeners, which share the process's file descriptors.
static ALL_CONNECTIONS: AtomicUsize = AtomicUsize::new(0);

/// A bound address. [`Server::start`](super::Server::start) makes one.
pub struct Acceptor {
    listener: TcpListener,
    /// Handshakes have a thread of their own, so that a flood of them does not stall capture.
    tls: Option<(Reloaded<ServerConfig>, Thread)>,
    max_connections: usize,
    descriptors: usize,
    within_limit: Arc<AtomicUsize>,
    over_limit: Arc<AtomicUsize>,
    log: QuietLog,
}

/// A connection from which nothing has been read.
pub struct Accepted {
    socket: TcpStream,
    tls: Option<(TlsAcceptor, Handle)>,
    permit: Permit,
    log: QuietLog,
}

/// Counts a connection towards the limit, until it is dropped.
pub struct Permit {
    peer: SocketAddr,
    count: Arc<AtomicUsize>,
    is_over_limit: bool,
}

/// Raises the process's limit as far as it may, and returns how many are for connections.
fn descriptors_for_connections() -> usize {
    let Rlimit { maximum, .. } = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).ok();
    let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    usize::try_from(limit - KEPT_BACK.min(limit / 2)).unwrap_or(usize::MAX)
}

fn bind(address: SocketAddr) -> io::Result<std::net::TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    // Accepted sockets inherit both. The second finds peers that vanish while they are idle.
    socket.set_nodelay(true)?;
    socket.set_keepalive(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)?.into_std()
}

impl Acceptor {
    /// Binds now. The result makes the acceptor, on the thread that is to use it.
    pub(super) fn bind(
        listen: &Listen,
    ) -> Result<impl FnOnce() -> io::Result<Self> + Send + use<>, Failure> {
        let Listen { address, max_connections, .. } = *listen;
        let tls = listen.tls.as_ref().map(|tls| tls.watch()).transpose()?;
        let listener = bind(address).map_err(|error| {
            Failure::transient(format!(
                "cannot listen on {address}: {error}; stop what else listens there, or change `listen`"
            ))
        })?;
        let descriptors = descriptors_for_connections();
        if descriptors < max_connections {
            tracing::warn!(
                "the limit on open files leaves room for {descriptors} connections, not \
                 {max_connections}: raise it (`LimitNOFILE`, or `ulimit -n`)"
            );
        }
        let monitor = listen.monitor.clone();
        monitor.detail("listening", listener.local_addr().unwrap_or(address).to_string());
        Ok(move || {
            let handshakes = || Thread::spawn("handshakes", async || std::future::pending().await);
            Ok(Self {
                listener: TcpListener::from_std(listener)?,
                tls: tls.map(|tls| handshakes().map(|thread| (tls, thread))).transpose()?,
                max_connections,
                descriptors,
                within_limit: Arc::default(),
                over_limit: Arc::default(),
                log: QuietLog::new(monitor),
            })
        })
    }

    /// The log for what this listener's clients do wrong.
    pub fn log(&self) -> QuietLog {
        self.log.clone()
    }

    /// The next connection, which may be [over the limit](Place::is_over_limit). Cancel-safe.
    pub async fn accept(&mut self) -> Accepted {
        loop {
            match self.listener.accept().await {
                Ok((socket, peer)) => {
                    let Some(permit) = self.permit(peer) else { continue };
                    let tls = self.tls.as_mut();
                    let tls =
                        tls.map(|(tls, thread)| (tls.current().into(), thread.handle.clone()));
                    return Accepted { socket, tls, permit, log: self.log() };
                }
                Err(error) => {
                    self.log.warn("accept_errors", format_args!("cannot accept a client: {error}"));
                    sleep(Duration::from_millis(50)).await;
                }
            }
        }
    }

    fn permit(&self, peer: SocketAddr) -> Option<Permit> {
        let limit = if self.within_limit.load(Relaxed) >= self.max_connections {
            Some("`max_connections`")
        } else {
            (ALL_CONNECTIONS.load(Relaxed) >= self.descriptors).then_some("the limit on open files")
        };
        if let Some(limit) = limit {
            let line = format_args!("refused {peer}: there are too many clients; raise {limit}");
            self.log.warn("connections_refused", line);
            if self.over_limit.load(Relaxed) >= MOST_OVER_LIMIT {
                return None;
            }
        }
        let count = if limit.is_some() { &self.over_limit } else { &self.within_limit };
        count.fetch_add(1, Relaxed);
        ALL_CONNECTIONS.fetch_add(1, Relaxed);
        Some(Permit { peer, count: Arc::clone(count), is_over_limit: limit.is_some() })
    }
}

impl Accepted {
    /// Does the TLS handshake, if the listener has TLS. A failure is already logged.
    pub async fn secure(self) -> io::Result<(Stream, Permit)> {
        let Self { socket, tls, permit, log } = self;
        let Some((tls, thread)) = tls else { return Ok((Stream::new(socket), permit)) };
        let handshake = thread.spawn(async move {
            io::Result::Ok(Stream::new(timeout(LOGIN_WITHIN, tls.accept(socket)).await??))
        });
        let stream = handshake.await?.inspect_err(|error| {
            log.warn("tls_failures", format_args!("TLS with {} failed: {error}", permit.peer));
        })?;
        Ok((stream, permit))
    }
}

impl Permit {
    pub fn peer(&self) -> SocketAddr {
        self.peer
    }

    /// If so, tell the client that the server is busy, and close. It is already logged.
    pub fn is_over_limit(&self) -> bool {
        self.is_over_limit
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.count.fetch_sub(1, Relaxed);
        ALL_CONNECTIONS.fetch_sub(1, Relaxed);
    }
}
