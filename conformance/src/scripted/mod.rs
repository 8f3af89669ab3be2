//! A broker that misbehaves on demand, for MQTT 3.1.1 and 5.
//!
//! Left alone it is a small, correct broker for QoS 0 and 1, with sessions, subscriptions and
//! retained messages. [`Settings`] and two scripts make it otherwise, and each [`Connection`]
//! records what its client sent.
//!
//! ```
//! use conformance::scripted::{Answer, ScriptedBroker, Settings};
//!
//! let broker = ScriptedBroker::start(Settings { receive_maximum: Some(5), ..Settings::default() });
//! broker.on_publish(|connection, publish| match publish.topic.as_str() {
//!     "forbidden" => Answer::Refuse(0x87),
//!     _ if connection.index() == 0 => Answer::Close,
//!     _ => Answer::Accept,
//! });
//!
//! assert!(conformance::Publisher::connect(broker.address())?.publish("a", "lost").is_err());
//! conformance::Publisher::connect(broker.address())?.publish("a", "taken")?;
//! assert_eq!(broker.connection(0).publishes()[0].payload, b"lost");
//! assert_eq!(broker.accepted()[0].payload, b"taken");
//! assert!(broker.violations().is_empty());
//! # anyhow::Ok(())
//! ```

mod connection;
mod packet;
mod settings;
mod state;
mod wire;

use std::net::{Shutdown, SocketAddr, TcpListener};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;

pub use connection::Connection;
use connection::{Shared, lock};
pub use packet::{Connect, Packet, Publish, Subscription, Version};
pub use settings::{Answer, Refusal, Settings};
use state::State;

use crate::{Port, wait_until};

/// Stops on drop. For a link that is down, frozen, slow or behind TLS, put a
/// [`Relay`](crate::Relay) in front of it.
pub struct ScriptedBroker {
    shared: Arc<Shared>,
    listener: TcpListener,
    port: Port,
}

impl ScriptedBroker {
    pub fn start(settings: Settings) -> Self {
        let shared = Arc::new(Shared {
            state: Mutex::new(State { settings, ..State::default() }),
            on_connect: Mutex::new(Box::new(|_| {})),
            on_publish: Mutex::new(Box::new(|_, _| Answer::Accept)),
        });
        let port = Port::reserve().expect("a loopback port is free");
        let listener = TcpListener::bind(port.address()).expect("a reserved port can be bound");
        let (accepting, serving) = (listener.try_clone().expect("it clones"), Arc::clone(&shared));
        thread::spawn(move || {
            while let Ok((socket, _)) = accepting.accept() {
                let shared = Arc::clone(&serving);
                thread::spawn(move || Connection::serve(shared, socket));
            }
        });
        Self { shared, listener, port }
    }

    pub fn address(&self) -> SocketAddr {
        self.port.address()
    }

    /// `mqtt://127.0.0.1:PORT`
    pub fn url(&self) -> String {
        self.port.url()
    }

    /// Changes the settings from now on.
    pub fn set(&self, change: impl FnOnce(&mut Settings)) {
        change(&mut self.state().settings);
    }

    /// Runs after each successful CONNACK, before the client's next packet is read.
    pub fn on_connect(&self, script: impl FnMut(&Connection) + Send + 'static) {
        *lock(&self.shared.on_connect) = Box::new(script);
    }

    /// Decides each publish. The script may itself use the connection, to send stray PUBACKs or
    /// to accept what it withheld earlier.
    pub fn on_publish(&self, script: impl FnMut(&Connection, &Publish) -> Answer + Send + 'static) {
        *lock(&self.shared.on_publish) = Box::new(script);
    }

    /// Publishes as a device would: to every subscribed session, connected or not.
    pub fn publish(&self, message: Publish) {
        let mut state = self.state();
        if message.retain {
            state.retain(&message);
        }
        state.route(&message);
    }

    /// Closes every connection, and forgets sessions and retained messages. The records stay.
    pub fn restart(&self) {
        let mut state = self.state();
        (0..state.peers.len()).for_each(|index| state.close(index));
        state.sessions.clear();
        state.retained.clear();
    }

    /// Every connection so far, refused ones too.
    pub fn connections(&self) -> Vec<Connection> {
        let count = self.state().peers.len();
        (0..count).map(|index| self.connection(index)).collect()
    }

    /// Waits for the connection with this index to send its CONNECT.
    #[track_caller]
    pub fn connection(&self, index: usize) -> Connection {
        wait_until(&format!("connection {index} is made"), || self.state().peers.len() > index);
        Connection { shared: Arc::clone(&self.shared), index }
    }

    /// The publishes that it took from clients, in order.
    pub fn accepted(&self) -> Vec<Publish> {
        self.state().accepted.clone()
    }

    /// What a client's session subscribes to.
    pub fn subscriptions(&self, client_id: &str) -> Vec<Subscription> {
        let state = self.state();
        state.sessions.get(client_id).map(|held| held.subscriptions.clone()).unwrap_or_default()
    }

    /// How many messages a client's session has yet to acknowledge, sent or not.
    pub fn owed(&self, client_id: &str) -> usize {
        let state = self.state();
        let session = state.sessions.get(client_id);
        session.map_or(0, |held| held.queued.len() + held.unacknowledged.len())
    }

    /// The rules that clients broke: a malformed packet, a packet id reused while outstanding, or
    /// a limit that CONNACK announced.
    pub fn violations(&self) -> Vec<String> {
        self.state().violations.clone()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.shared.state)
    }
}

impl Drop for ScriptedBroker {
    fn drop(&mut self) {
        // Shutting a socket down wakes the threads that are blocked on it.
        rustix::net::shutdown(&self.listener, rustix::net::Shutdown::Both).ok();
        for socket in self.state().peers.iter().filter_map(|peer| peer.socket.as_ref()) {
            socket.shutdown(Shutdown::Both).ok();
        }
    }
}
