//! The embedded broker.

use std::net::SocketAddr;
use std::num::NonZeroU16;
use std::sync::mpsc;
use std::time::Duration;

use anyhow::Context;
use rmqtt::context::ServerContext;
use rmqtt::net::Builder;
use rmqtt::server::MqttServer;
use thadam_loopback::{Background, Port};
use tokio::io::{self, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

const WINDOW: NonZeroU16 = NonZeroU16::MIN.saturating_add(1023);
const QUEUED_MESSAGES: usize = 1_000_000;
const PACKET_BYTES: u32 = 64 << 20;

/// Longer than any test, so that nothing expires or is sent twice while a client is held up.
const NEVER: Duration = Duration::from_secs(24 * 60 * 60);

/// rmqtt, for MQTT 3.1.1 and 5. It keeps persistent sessions in memory, queues a million messages
/// for each, and takes any login. It has no retained messages and no shared subscriptions.
///
/// ```
/// use conformance::{Broker, Publisher, Relay, Subscriber};
///
/// let broker = Broker::start()?;
/// let link = Relay::start(broker.address())?;
/// let subscriber = Subscriber::connect(broker.address(), "robots/#")?;
/// Publisher::connect(link.address())?.publish("robots/r7", "hello")?;
/// assert_eq!(subscriber.wait_for(1)?[0].payload, b"hello");
///
/// link.cut();
/// assert!(Publisher::connect(link.address()).is_err());
/// # anyhow::Ok(())
/// ```
pub struct Broker {
    server: Option<Background>,
    port: Port,
}

impl Broker {
    pub fn start() -> anyhow::Result<Self> {
        let mut broker = Self { server: None, port: Port::reserve()? };
        broker.restart()?;
        Ok(broker)
    }

    pub fn address(&self) -> SocketAddr {
        self.port.address()
    }

    /// `mqtt://127.0.0.1:PORT`
    pub fn url(&self) -> String {
        self.port.url()
    }

    /// Closes every connection and forgets every session. The port stays reserved.
    pub fn stop(&mut self) {
        self.server = None;
    }

    /// Stops it if it is running, and starts it afresh on the same port.
    pub fn restart(&mut self) -> anyhow::Result<()> {
        self.stop();
        let address = self.address();
        let (report, listening) = mpsc::sync_channel(1);
        let inner = Port::reserve()?;
        let server = Background::spawn("broker", async move {
            match listen(address, inner.address()).await {
                Ok((front, server)) => {
                    report.send(Ok(())).ok();
                    _ = tokio::join!(server.run(), accept(front, inner));
                }
                Err(error) => drop(report.send(Err(error))),
            }
        })?;
        listening.recv()?.with_context(|| format!("the broker cannot listen on {address}"))?;
        self.server = Some(server);
        Ok(())
    }
}

async fn listen(front: SocketAddr, inner: SocketAddr) -> anyhow::Result<(TcpListener, MqttServer)> {
    // The busy check would turn clients away whenever the machine is loaded.
    let context = ServerContext::new().busy_check_enable(false).build().await;
    let listener = Builder::new()
        .laddr(inner)
        .reuseaddr(Some(true))
        .nodelay(true)
        .max_inflight(WINDOW)
        .max_mqueue_len(QUEUED_MESSAGES)
        .max_packet_size(PACKET_BYTES)
        .message_expiry_interval(NEVER)
        .message_retry_interval(NEVER)
        .send_timeout(NEVER)
        .bind()?
        .tcp()?;
    Ok((TcpListener::bind(front).await?, MqttServer::new(context).listener(listener).build()))
}

async fn accept(front: TcpListener, inner: Port) {
    while let Ok((client, _)) = front.accept().await {
        tokio::spawn(shield(client, inner.address()));
    }
}

/// Stands between a client and rmqtt, so that rmqtt's writes never fail. It counts a message as
/// unacknowledged only after writing it, and would lose the one in hand when a client vanishes.
async fn shield(mut client: TcpStream, inner: SocketAddr) -> io::Result<()> {
    let mut broker = TcpStream::connect(inner).await?;
    client.set_nodelay(true)?;
    broker.set_nodelay(true)?;
    let ((mut from_client, mut to_client), (mut from_broker, mut to_broker)) =
        (client.split(), broker.split());
    let inward = async {
        io::copy(&mut from_client, &mut to_broker).await.ok();
        to_broker.shutdown().await.ok();
        std::future::pending().await
    };
    let outward = async {
        io::copy(&mut from_broker, &mut to_client).await.ok();
        io::copy(&mut from_broker, &mut io::sink()).await.map(drop)
    };
    tokio::select! {
        never = inward => never,
        ended = outward => ended,
    }
}
