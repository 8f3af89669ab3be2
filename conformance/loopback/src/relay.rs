//! A TCP link that fails on demand.

use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep, sleep_until};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;

use crate::background::Background;
use crate::lock::lock;
use crate::port::Port;

const CHUNK_BYTES: usize = 16 << 10;
const CHUNKS_IN_TRANSIT: usize = 2048;

/// Forwards each connection to a server. Faults add up, and last until [`restore`](Self::restore).
pub struct Relay {
    /// `None` while the link is cut.
    forwarding: Mutex<Option<Background>>,
    link: Arc<Link>,
    port: Port,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    ToServer,
    ToClient,
}

/// What a client showed in a TLS handshake that succeeded.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Handshake {
    pub server_name: Option<String>,
    pub alpn: Option<Vec<u8>>,
    /// In DER.
    pub client_certificate: Option<Vec<u8>>,
}

struct Link {
    tls: Option<Arc<ServerConfig>>,
    faults: watch::Sender<Faults>,
    state: Mutex<State>,
}

#[derive(Clone, Copy, Default)]
struct Faults {
    /// By [`Direction`].
    withheld: [bool; 2],
    delay: Duration,
    cut_after: Option<usize>,
    bytes_per_second: Option<u32>,
}

struct State {
    server: SocketAddr,
    connections: usize,
    bytes_since_cut: usize,
    last_handshake: Option<Handshake>,
}

impl Relay {
    pub fn start(server: SocketAddr) -> io::Result<Self> {
        Self::new(server, None)
    }

    /// Speaks TLS to clients, and plain TCP to the server. If `tls` lists ALPN protocols, a client
    /// that offers none is turned away.
    pub fn start_tls(server: SocketAddr, tls: Arc<ServerConfig>) -> io::Result<Self> {
        Self::new(server, Some(tls))
    }

    fn new(server: SocketAddr, tls: Option<Arc<ServerConfig>>) -> io::Result<Self> {
        let state = State { server, connections: 0, bytes_since_cut: 0, last_handshake: None };
        let link = Link { tls, faults: watch::Sender::default(), state: Mutex::new(state) };
        let relay =
            Self { forwarding: Mutex::new(None), link: Arc::new(link), port: Port::reserve()? };
        relay.restore()?;
        Ok(relay)
    }

    pub fn address(&self) -> SocketAddr {
        self.port.address()
    }

    /// `mqtt://127.0.0.1:PORT`, or `mqtts://` with TLS.
    pub fn url(&self) -> String {
        let scheme = if self.link.tls.is_some() { "mqtts" } else { "mqtt" };
        format!("{scheme}://{}", self.address())
    }

    /// Closes every connection, loses what was in transit, and refuses new connections.
    pub fn cut(&self) {
        *lock(&self.forwarding) = None;
    }

    /// Closes a connection each time that `bytes` more have reached the server.
    pub fn cut_after(&self, bytes: usize) {
        lock(&self.link.state).bytes_since_cut = 0;
        self.link.faults.send_modify(|faults| faults.cut_after = Some(bytes));
    }

    /// Passes nothing on and closes nothing, so send buffers fill. Connections are still accepted.
    pub fn freeze(&self) {
        self.link.faults.send_modify(|faults| faults.withheld = [true; 2]);
    }

    /// Freezes one direction.
    pub fn withhold(&self, direction: Direction) {
        self.link.faults.send_modify(|faults| faults.withheld[direction as usize] = true);
    }

    /// Holds bytes for this long each way, so a round trip takes twice as long.
    pub fn delay(&self, each_way: Duration) {
        self.link.faults.send_modify(|faults| faults.delay = each_way);
    }

    /// Reads no faster than this, each way, so the sender's buffers fill as on a thin link.
    pub fn throttle(&self, bytes_per_second: u32) {
        self.link.faults.send_modify(|faults| faults.bytes_per_second = Some(bytes_per_second));
    }

    /// Ends every fault. What was frozen or withheld flows on.
    pub fn restore(&self) -> io::Result<()> {
        self.link.faults.send_replace(Faults::default());
        let mut forwarding = lock(&self.forwarding);
        if forwarding.is_none() {
            let listener = std::net::TcpListener::bind(self.address())?;
            listener.set_nonblocking(true)?;
            *forwarding = Some(Background::spawn("relay", accept(listener, self.link.clone()))?);
        }
        Ok(())
    }

    /// Sends new connections to another server.
    pub fn retarget(&self, server: SocketAddr) {
        lock(&self.link.state).server = server;
    }

    /// How many connections it has accepted in all.
    pub fn connections(&self) -> usize {
        lock(&self.link.state).connections
    }

    pub fn last_handshake(&self) -> Option<Handshake> {
        lock(&self.link.state).last_handshake.clone()
    }
}

async fn accept(listener: std::net::TcpListener, link: Arc<Link>) -> io::Result<()> {
    let listener = TcpListener::from_std(listener)?;
    loop {
        let (client, _) = listener.accept().await?;
        lock(&link.state).connections += 1;
        tokio::spawn(Arc::clone(&link).serve(client));
    }
}

impl Link {
    async fn serve(self: Arc<Self>, client: TcpStream) -> io::Result<()> {
        client.set_nodelay(true)?;
        let Some(tls) = &self.tls else { return self.forward(client).await };
        self.open(Direction::ToClient).await;
        let client = match TlsAcceptor::from(Arc::clone(tls)).accept(client).into_fallible().await {
            Ok(client) => client,
            // Closing over unread bytes would reset the connection before the alert is read.
            Err((_, mut client)) => {
                client.shutdown().await?;
                return tokio::io::copy(&mut client, &mut tokio::io::sink()).await.map(drop);
            }
        };
        let session = client.get_ref().1;
        if session.alpn_protocol().is_none() && !tls.alpn_protocols.is_empty() {
            return Ok(());
        }
        lock(&self.state).last_handshake = Some(Handshake {
            server_name: session.server_name().map(str::to_owned),
            alpn: session.alpn_protocol().map(<[u8]>::to_vec),
            client_certificate: session
                .peer_certificates()
                .and_then(|chain| Some(chain.first()?.to_vec())),
        });
        self.forward(client).await
    }

    async fn forward(&self, client: impl AsyncRead + AsyncWrite) -> io::Result<()> {
        let address = lock(&self.state).server;
        let mut server = TcpStream::connect(address).await?;
        server.set_nodelay(true)?;
        let (from_server, to_server) = server.split();
        let (from_client, to_client) = tokio::io::split(client);
        tokio::try_join!(
            self.carry(Direction::ToServer, from_client, to_server),
            self.carry(Direction::ToClient, from_server, to_client),
        )
        .map(drop)
    }

    /// Carries one direction to its end. An error closes both.
    async fn carry(
        &self,
        direction: Direction,
        mut from: impl AsyncRead + Unpin,
        mut to: impl AsyncWrite + Unpin,
    ) -> io::Result<()> {
        let (depart, mut in_transit) = mpsc::channel(CHUNKS_IN_TRANSIT);
        let read = async move {
            let mut buffer = vec![0; CHUNK_BYTES];
            // A reset ends the reading as a close does, so that what came before it still arrives.
            while let Ok(length @ 1..) = from.read(&mut buffer).await {
                self.open(direction).await;
                let rate = self.faults.borrow().bytes_per_second;
                if let Some(rate) = rate {
                    sleep(Duration::from_secs(length as u64) / rate).await;
                }
                let due = Instant::now() + self.faults.borrow().delay;
                depart.send((due, buffer[..length].to_vec())).await.map_err(io::Error::other)?;
            }
            Ok(())
        };
        let write = async {
            while let Some((due, chunk)) = in_transit.recv().await {
                if due > Instant::now() {
                    sleep_until(due).await;
                }
                self.open(direction).await;
                let cut_at = self.cut_within(direction, chunk.len());
                to.write_all(&chunk[..cut_at.unwrap_or(chunk.len())]).await?;
                to.flush().await?;
                if cut_at.is_some() {
                    return Err(io::ErrorKind::ConnectionAborted.into());
                }
            }
            self.open(direction).await;
            to.shutdown().await
        };
        tokio::try_join!(read, write).map(drop)
    }

    /// Waits while a direction is withheld.
    async fn open(&self, direction: Direction) {
        let mut faults = self.faults.subscribe();
        faults.wait_for(|faults| !faults.withheld[direction as usize]).await.ok();
    }

    /// Counts the next `length` bytes, and says after how many of them the connection is cut.
    fn cut_within(&self, direction: Direction, length: usize) -> Option<usize> {
        let limit = self.faults.borrow().cut_after.filter(|_| direction == Direction::ToServer)?;
        let mut state = lock(&self.state);
        let left = limit.saturating_sub(state.bytes_since_cut);
        state.bytes_since_cut = if length < left { state.bytes_since_cut + length } else { 0 };
        (length >= left).then_some(left)
    }
}
