//! One client's connection to the scripted broker.

use std::collections::{HashSet, VecDeque};
use std::io::{self, BufReader, Write};
use std::net::{Shutdown, TcpStream};
use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use super::packet::{Connect, Packet, Publish};
use super::settings::Answer;
use super::state::{Peer, State};
use super::wire::{self, Frame};

/// A connection, open or past: what the client sent on it, and a way to send it anything.
/// What is sent on a closed connection goes nowhere.
#[derive(Clone)]
pub struct Connection {
    pub(super) shared: Arc<Shared>,
    pub(super) index: usize,
}

impl Connection {
    /// Its place among the broker's connections, from 0.
    pub fn index(&self) -> usize {
        self.index
    }

    pub fn opened(&self) -> Instant {
        self.with_peer(|peer| peer.opened)
    }

    pub fn is_open(&self) -> bool {
        self.with_peer(|peer| peer.outbox.is_some())
    }

    /// The client's CONNECT.
    pub fn connect(&self) -> Connect {
        self.with_peer(|peer| peer.connect.clone())
    }

    /// Every packet that the client sent, in order.
    pub fn packets(&self) -> Vec<Packet> {
        self.with_peer(|peer| peer.packets.clone())
    }

    /// The client's publishes, whatever became of them.
    pub fn publishes(&self) -> Vec<Publish> {
        self.select(|packet| match packet {
            Packet::Publish(publish) => Some(publish.clone()),
            _ => None,
        })
    }

    /// The ids in the client's PUBACKs, in order.
    pub fn acknowledged_ids(&self) -> Vec<u16> {
        self.select(|packet| match packet {
            Packet::PubAck { id, .. } => Some(*id),
            _ => None,
        })
    }

    /// The most publishes that the client had waiting for a PUBACK at once.
    pub fn most_in_flight(&self) -> usize {
        self.with_peer(|peer| peer.most_in_flight)
    }

    /// Takes and acknowledges a publish that was withheld.
    pub fn accept(&self, publish: &Publish) {
        self.state().accept(self.index, publish, Duration::ZERO);
    }

    /// Sends a PUBACK for any id, and takes nothing. The code 0 is success.
    pub fn send_puback(&self, id: u16, code: u8) {
        self.with_peer(|peer| peer.acknowledge(id, code, Duration::ZERO));
    }

    /// Sends a publish just as it is, outside the session and its window. At QoS 1, give it an id.
    pub fn send(&self, publish: &Publish) {
        self.with_peer(|peer| peer.send(publish.encode(peer.connect.version)));
    }

    pub fn send_raw(&self, bytes: impl Into<Vec<u8>>) {
        self.with_peer(|peer| peer.send(bytes.into()));
    }

    /// Closes it, once what was already sent is written.
    pub fn close(&self) {
        self.state().close(self.index);
    }

    /// As `close`, after a DISCONNECT with this reason code under MQTT 5.
    pub fn disconnect(&self, code: u8) {
        self.state().disconnect(self.index, code);
    }

    fn select<T>(&self, pick: impl FnMut(&Packet) -> Option<T>) -> Vec<T> {
        self.with_peer(|peer| peer.packets.iter().filter_map(pick).collect())
    }

    fn with_peer<T>(&self, work: impl FnOnce(&mut Peer) -> T) -> T {
        work(&mut self.state().peers[self.index])
    }

    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.shared.state)
    }

    /// Serves a client until it hangs up. One that sends nothing is not recorded.
    pub(super) fn serve(shared: Arc<Shared>, socket: TcpStream) -> io::Result<()> {
        socket.set_nodelay(true)?;
        let (for_writer, for_broker) = (socket.try_clone()?, socket.try_clone()?);
        let (opened, mut reader) = (Instant::now(), BufReader::new(socket));
        let mut frame = Frame::read(&mut reader);
        frame.as_ref().map_err(io::Error::kind)?;

        let (outbox, queued) = mpsc::channel();
        thread::spawn(move || write(for_writer, queued));
        let mut state = lock(&shared.state);
        let connection = Self { shared: Arc::clone(&shared), index: state.peers.len() };
        state.peers.push(Peer {
            socket: Some(for_broker),
            outbox: Some(outbox),
            opened,
            connect: Connect::default(),
            announced: None,
            packets: Vec::new(),
            in_flight: HashSet::new(),
            answered: VecDeque::new(),
            most_in_flight: 0,
        });
        // It reads on after closing, since unread bytes would turn the close into a reset.
        while let Ok(received) = frame {
            if state.peers[connection.index].outbox.is_some() {
                connection.receive(state, &received);
            } else {
                drop(state);
            }
            frame = Frame::read(&mut reader);
            state = lock(&shared.state);
        }
        state.close(connection.index);
        state.peers[connection.index].socket = None;
        Ok(())
    }

    /// Lets go of `state` before it calls a script, which may use any connection.
    fn receive(&self, mut state: MutexGuard<'_, State>, frame: &Frame) {
        let index = self.index;
        let peer = &mut state.peers[index];
        let in_place =
            |packet: &Packet| matches!(packet, Packet::Connect(_)) == peer.packets.is_empty();
        let Some(packet) = frame.decode(peer.connect.version).filter(in_place) else {
            state.violations.push(format!("connection {index} sent a malformed packet"));
            return state.disconnect(index, 0x81);
        };
        peer.packets.push(packet.clone());
        match packet {
            Packet::Connect(connect) => {
                if state.connect(index, &connect) {
                    let closes_after = state.settings.closes_after;
                    drop(state);
                    self.connected(closes_after);
                }
            }
            _ if peer.announced.is_none() => {}
            Packet::Publish(publish) => {
                if let Some(rule) = peer.admit(&publish, frame.size) {
                    state.violations.push(format!("connection {index}, {publish:?}: {rule}"));
                }
                if state.settings.disconnects_above.is_some_and(|limit| frame.size > limit) {
                    return state.disconnect(index, 0x95);
                }
                if state.settings.is_too_deep(&publish.topic) {
                    return state.disconnect(index, 0x90);
                }
                drop(state);
                self.published(&publish);
            }
            Packet::PubAck { id, .. } => state.acknowledged(index, id),
            Packet::Subscribe { id, subscriptions } => state.subscribe(index, id, &subscriptions),
            Packet::Unsubscribe { id, filters } => state.unsubscribe(index, id, &filters),
            Packet::Ping if state.settings.answers_pings => {
                state.peers[index].send(wire::PINGRESP.into());
            }
            Packet::Ping => {}
            Packet::Disconnect { .. } => state.close(index),
        }
    }

    fn connected(&self, closes_after: Option<Duration>) {
        if let Some(lifetime) = closes_after {
            let connection = self.clone();
            thread::spawn(move || {
                thread::sleep(lifetime);
                connection.close();
            });
        }
        lock(&self.shared.on_connect)(self);
    }

    fn published(&self, publish: &Publish) {
        let answer = lock(&self.shared.on_publish)(self, publish);
        match answer {
            Answer::Accept => self.accept(publish),
            Answer::AcceptAfter(delay) => self.state().accept(self.index, publish, delay),
            Answer::Refuse(code) if publish.qos > 0 => self.send_puback(publish.id, code),
            Answer::Refuse(_) | Answer::Withhold => {}
            Answer::Close => self.close(),
            Answer::Disconnect(code) => self.disconnect(code),
        }
    }
}

fn write(mut socket: TcpStream, queued: Receiver<(Instant, Vec<u8>)>) -> io::Result<()> {
    for (due, bytes) in queued {
        thread::sleep(due.saturating_duration_since(Instant::now()));
        socket.write_all(&bytes)?;
    }
    socket.shutdown(Shutdown::Write)
}

pub(super) type OnConnect = Box<dyn FnMut(&Connection) + Send>;
pub(super) type OnPublish = Box<dyn FnMut(&Connection, &Publish) -> Answer + Send>;

pub(super) struct Shared {
    pub state: Mutex<State>,
    pub on_connect: Mutex<OnConnect>,
    pub on_publish: Mutex<OnPublish>,
}

pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
