//! A publisher and a subscriber on rumqttc's ordinary MQTT 3.1.1 client, so that neither shares
//! Thadam's connection layer.

use std::hash::{BuildHasher, RandomState};
use std::net::SocketAddr;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use rumqttc::{
    AsyncClient, Event, EventLoop, MqttOptions, Outgoing, Packet, QoS, SubscribeReasonCode,
};

use crate::background::{Background, PATIENCE};

const PACKET_BYTES: usize = 256 << 20;
const UNSENT_MESSAGES: usize = 1024;
/// A subscriber that holds this many stops reading until they are taken.
const HELD_MESSAGES: usize = 4_000_000;
const PAUSE: Duration = Duration::from_millis(20);

/// Publishes in order on one connection. It does not reconnect, so it never sends a message twice.
pub struct Publisher {
    client: AsyncClient,
    progress: Arc<Watched<Progress>>,
    _connection: Background,
}

#[derive(Default)]
struct Progress {
    connected: bool,
    sent: u64,
    acknowledged: u64,
    error: Option<String>,
}

impl Publisher {
    pub fn connect(broker: SocketAddr) -> anyhow::Result<Self> {
        let (client, mut events) = client(broker, &unique_id("publisher"), true);
        let progress = Arc::new(Watched::<Progress>::default());
        let shared = Arc::clone(&progress);
        let connection = Background::spawn("publisher", async move {
            loop {
                match events.poll().await {
                    Ok(Event::Incoming(Packet::ConnAck(_))) => {
                        shared.update(|progress| progress.connected = true);
                    }
                    Ok(
                        Event::Incoming(Packet::PubAck(_) | Packet::PubComp(_))
                        | Event::Outgoing(Outgoing::Publish(0)),
                    ) => shared.update(|progress| progress.acknowledged += 1),
                    Ok(_) => {}
                    Err(error) => {
                        return shared.update(|progress| progress.error = Some(error.to_string()));
                    }
                }
            }
        })?;
        let publisher = Self { client, progress, _connection: connection };
        let connected = publisher.wait(|progress| progress.connected).map(drop);
        connected.with_context(|| format!("cannot connect to the broker at {broker}"))?;
        Ok(publisher)
    }

    /// Publishes at QoS 1, and waits for the acknowledgement.
    pub fn publish(&self, topic: &str, payload: impl Into<Vec<u8>>) -> anyhow::Result<()> {
        self.publish_all(topic, [payload])
    }

    /// Publishes each payload at QoS 1, and waits for every acknowledgement.
    pub fn publish_all(
        &self,
        topic: &str,
        payloads: impl IntoIterator<Item = impl Into<Vec<u8>>>,
    ) -> anyhow::Result<()> {
        for payload in payloads {
            self.send(topic, payload, QoS::AtLeastOnce, false)?;
        }
        self.flush()
    }

    /// Queues a message, and waits only for room in the queue.
    pub fn send(
        &self,
        topic: &str,
        payload: impl Into<Vec<u8>>,
        qos: QoS,
        retain: bool,
    ) -> anyhow::Result<()> {
        let has_room = |progress: &Progress| {
            progress.sent.saturating_sub(progress.acknowledged) < UNSENT_MESSAGES as u64
        };
        let mut progress = self.wait(has_room)?;
        self.client
            .try_publish(topic, qos, retain, payload)
            .with_context(|| format!("cannot publish to `{topic}`"))?;
        progress.sent += 1;
        Ok(())
    }

    /// Waits until everything sent is acknowledged or, at QoS 0, written.
    pub fn flush(&self) -> anyhow::Result<()> {
        self.wait(|progress| progress.acknowledged >= progress.sent).map(drop)
    }

    /// How many messages were acknowledged or, at QoS 0, written.
    pub fn acknowledged(&self) -> u64 {
        self.progress.lock().acknowledged
    }

    fn wait(&self, done: impl Fn(&Progress) -> bool) -> anyhow::Result<MutexGuard<'_, Progress>> {
        let progress = self.progress.wait(|progress| done(progress) || progress.error.is_some());
        match &progress.error {
            _ if done(&progress) => Ok(progress),
            Some(error) => bail!("the publisher's connection failed: {error}"),
            None => bail!("the broker did not answer the publisher within {PATIENCE:?}"),
        }
    }
}

/// Collects what arrives on one filter at QoS 1. After a lost connection it connects and
/// subscribes again.
pub struct Subscriber {
    inbox: Arc<Watched<Inbox>>,
    _connection: Background,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Received {
    pub topic: String,
    pub payload: Vec<u8>,
    pub qos: QoS,
    pub retain: bool,
}

#[derive(Default)]
struct Inbox {
    subscribed: bool,
    messages: Vec<Received>,
    error: Option<String>,
}

impl Subscriber {
    /// Returns once the broker has granted the subscription.
    pub fn connect(broker: SocketAddr, filter: &str) -> anyhow::Result<Self> {
        Self::start(broker, filter, true)
    }

    /// As [`connect`](Self::connect), in a session that the broker keeps while it is away.
    pub fn persistent(broker: SocketAddr, filter: &str) -> anyhow::Result<Self> {
        Self::start(broker, filter, false)
    }

    fn start(broker: SocketAddr, filter: &str, clean_session: bool) -> anyhow::Result<Self> {
        let (client, events) = client(broker, &unique_id("subscriber"), clean_session);
        let inbox = Arc::new(Watched::<Inbox>::default());
        let work = collect(client, events, filter.to_owned(), Arc::clone(&inbox));
        let subscriber = Self { inbox, _connection: Background::spawn("subscriber", work)? };
        let inbox = subscriber.inbox.wait(|inbox| inbox.subscribed || inbox.error.is_some());
        if !inbox.subscribed {
            let cause = inbox.error.as_deref().unwrap_or("no answer");
            bail!("cannot subscribe to `{filter}` at {broker}: {cause}");
        }
        drop(inbox);
        Ok(subscriber)
    }

    /// Whether it is connected, with its subscription granted.
    pub fn is_subscribed(&self) -> bool {
        self.inbox.lock().subscribed
    }

    /// How many messages it holds.
    pub fn count(&self) -> usize {
        self.inbox.lock().messages.len()
    }

    /// A copy of the messages that it holds, oldest first.
    pub fn received(&self) -> Vec<Received> {
        self.inbox.lock().messages.clone()
    }

    /// Removes and returns the messages that it holds.
    pub fn take(&self) -> Vec<Received> {
        std::mem::take(&mut self.inbox.lock().messages)
    }

    /// Waits until it holds `count` messages or more, and returns a copy of them all.
    pub fn wait_for(&self, count: usize) -> anyhow::Result<Vec<Received>> {
        let inbox = self.inbox.wait(|inbox| inbox.messages.len() >= count);
        match inbox.messages.len() {
            held if held >= count => Ok(inbox.messages.clone()),
            held => Err(anyhow!("only {held} of {count} messages arrived within {PATIENCE:?}")),
        }
    }
}

async fn collect(
    client: AsyncClient,
    mut events: EventLoop,
    filter: String,
    inbox: Arc<Watched<Inbox>>,
) {
    let fail = |error: String| {
        inbox.update(|inbox| (inbox.subscribed, inbox.error) = (false, Some(error)));
    };
    loop {
        while inbox.lock().messages.len() >= HELD_MESSAGES {
            tokio::time::sleep(PAUSE).await;
        }
        match events.poll().await {
            Ok(Event::Incoming(Packet::ConnAck(_))) => {
                if let Err(error) = client.try_subscribe(&filter, QoS::AtLeastOnce) {
                    fail(error.to_string());
                }
            }
            Ok(Event::Incoming(Packet::SubAck(answer))) => {
                if answer.return_codes.contains(&SubscribeReasonCode::Failure) {
                    fail("the broker refused it".to_owned());
                } else {
                    inbox.update(|inbox| inbox.subscribed = true);
                }
            }
            Ok(Event::Incoming(Packet::Publish(publish))) => inbox.update(|inbox| {
                inbox.messages.push(Received {
                    topic: publish.topic,
                    payload: publish.payload.to_vec(),
                    qos: publish.qos,
                    retain: publish.retain,
                });
            }),
            Ok(_) => {}
            Err(error) => {
                fail(error.to_string());
                tokio::time::sleep(PAUSE).await;
            }
        }
    }
}

fn client(broker: SocketAddr, id: &str, clean_session: bool) -> (AsyncClient, EventLoop) {
    let mut options = MqttOptions::new(id, broker.ip().to_string(), broker.port());
    options.set_clean_session(clean_session).set_max_packet_size(PACKET_BYTES, PACKET_BYTES);
    let (client, mut events) = AsyncClient::new(options, UNSENT_MESSAGES);
    events.network_options.set_tcp_nodelay(true);
    events.network_options.set_connection_timeout(PATIENCE.as_secs());
    (client, events)
}

fn unique_id(role: &str) -> String {
    format!("{role}-{:016x}", RandomState::new().hash_one(role))
}

/// State that a connection's thread changes, and a caller waits on.
#[derive(Default)]
struct Watched<T> {
    state: Mutex<T>,
    changed: Condvar,
}

impl<T> Watched<T> {
    fn lock(&self) -> MutexGuard<'_, T> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn update(&self, change: impl FnOnce(&mut T)) {
        change(&mut self.lock());
        self.changed.notify_all();
    }

    /// Returns when `done` holds, or when patience runs out.
    fn wait(&self, done: impl Fn(&T) -> bool) -> MutexGuard<'_, T> {
        let waited = self.changed.wait_timeout_while(self.lock(), PATIENCE, |state| !done(state));
        waited.unwrap_or_else(PoisonError::into_inner).0
    }
}
