//! One client's socket, from its CONNECT to its close.

use std::cell::{Cell, RefCell};
use std::future::{pending, poll_fn};
use std::net::SocketAddr;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use thadam_plugin::listen::{Accepted, Budget, LOGIN_WITHIN, Permit, QuietLog, SharedCapture};
use thadam_plugin::net::Stream;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, ReadBuf};
use tokio::sync::{Notify, Semaphore};
use tokio::task::spawn_blocking;
use tokio::time::{Instant, timeout};

use super::access::Access;
use super::broker::{Broker, LARGEST_HEADERS};
use super::input::{Input, OWN_BYTES};
use crate::wire::{Connect, Reason, Version, Violation, packet_size, response};

pub const READ_BYTES: usize = 64 << 10;

/// Closing with input unread resets the connection, and the client may then miss the reason.
const DRAIN_WITHIN: Duration = Duration::from_secs(1);

const NO_BUDGET: &str = "unfinished messages fill their budget, and its own came slowest";

/// What all connections share.
pub struct Shared {
    pub broker: RefCell<Broker>,
    pub capture: SharedCapture,
    pub access: RefCell<Access>,
    pub budget: Budget,
    pub log: QuietLog,
    /// Every read goes here.
    pub buffer: RefCell<Box<[u8]>>,
    /// One password is checked at a time, on another thread.
    pub password_check: Semaphore,
    /// The clients that wait for room, in their order.
    pub waiting: RefCell<Vec<usize>>,
    pub wants_room: Notify,
    /// There has been no room for a while, as when the WAL is full.
    pub is_blocked: Cell<bool>,
    pub last_client_left: Notify,
}

impl Shared {
    pub fn reload_access(&self, now: Instant) {
        let mut access = self.access.borrow_mut();
        self.broker.borrow_mut().set_access(access.passwords(), access.acl(), now);
    }

    pub fn wake_waiting(&self) {
        let mut broker = self.broker.borrow_mut();
        for slot in self.waiting.borrow_mut().drain(..) {
            if let Some(client) = broker.clients.get_mut(slot) {
                client.waits_for_room = false;
                client.waker.wake_by_ref();
            }
        }
    }
}

struct Connection {
    shared: Rc<Shared>,
    stream: Stream,
    input: Input,
    /// What is kept may begin with a whole packet.
    has_packet: bool,
    /// A write has failed. What the client sent before it went is still read.
    is_unwritable: bool,
}

/// Why a client gets no session.
enum Refusal {
    Gone,
    Because { version: Version, reason: Reason, kind: &'static str, why: String },
}

impl Refusal {
    fn of((version, Violation { reason, what }): (Version, Violation)) -> Self {
        Self::Because { version, reason, kind: "bad_packets", why: format!("it sent {what}") }
    }
}

pub async fn run(shared: Rc<Shared>, accepted: Box<Accepted>) {
    // The rare steps are boxed, so that the task of an idle connection is small.
    let Ok((stream, permit)) = Box::pin(accepted.secure()).await else { return };
    let input = Input::default();
    let mut connection =
        Connection { shared, stream, input, has_packet: true, is_unwritable: false };
    if let Some(client) = Box::pin(connection.log_in(&permit)).await {
        poll_fn(|cx| connection.poll(client, cx)).await;
        let mut broker = connection.shared.broker.borrow_mut();
        broker.remove(client, Instant::now());
        if broker.clients.is_empty() {
            connection.shared.last_client_left.notify_waiters();
        }
    }
    Box::pin(timeout(DRAIN_WITHIN, connection.drain())).await.ok();
}

impl Connection {
    async fn log_in(&mut self, permit: &Permit) -> Option<usize> {
        let refusal = match timeout(LOGIN_WITHIN, self.admit(permit)).await {
            Ok(Ok(client)) => return Some(client),
            Ok(Err(refusal)) => refusal,
            Err(_) => {
                let line = format_args!("{} did not log in within {LOGIN_WITHIN:?}", permit.peer());
                self.shared.log.warn("login_timeouts", line);
                Refusal::Gone
            }
        };
        if let Refusal::Because { version, reason, kind, why } = refusal {
            if !permit.is_over_limit() {
                self.shared.log.warn(kind, format_args!("refused {}: {why}", permit.peer()));
            }
            let connack = response::refuse(version, reason);
            timeout(DRAIN_WITHIN, self.stream.write_all(&connack)).await.ok();
        }
        None
    }

    async fn admit(&mut self, permit: &Permit) -> Result<usize, Refusal> {
        let size = poll_fn(|cx| self.poll_connect(cx)).await?;
        let connect = Connect::read(&self.input.kept()[..size]).map_err(Refusal::of)?;
        let refuse = |reason, why: String| Refusal::Because {
            version: connect.version,
            reason,
            kind: "logins_refused",
            why,
        };
        if permit.is_over_limit() {
            return Err(refuse(Reason::BUSY, String::new()));
        }
        if connect.client_id.is_empty() && !connect.clean && connect.version != Version::V5 {
            let why = "it asks to keep a session, and has no client id";
            return Err(refuse(Reason::BAD_CLIENT_ID, why.to_owned()));
        }
        let shared = &self.shared;
        let mut later = Vec::new();
        let hung_up = async {
            // A client may publish and go without waiting for its CONNACK.
            let is_gone = self.input.kept().len() == size
                && self.stream.read_buf(&mut later).await.unwrap_or(0) == 0;
            if !is_gone {
                pending().await
            }
        };
        let client = start_session(shared, &connect, permit.peer(), hung_up).await;
        let client = client.map_err(|(reason, why)| refuse(reason, why))?;
        self.input.feed(&later, |_| size);
        Ok(client)
    }

    /// Reads until the first packet is whole, and returns its size.
    fn poll_connect(&mut self, cx: &mut Context<'_>) -> Poll<Result<usize, Refusal>> {
        let refuse = |violation| Poll::Ready(Err(Refusal::of((Version::V311, violation))));
        loop {
            let kept = self.input.kept();
            if kept.first().is_some_and(|first| *first != 0x10) {
                let what = "no CONNECT; check that both sides use TLS, or neither";
                return refuse(Violation::new(Reason::PROTOCOL_ERROR, what));
            }
            match packet_size(kept) {
                Err(violation) => return refuse(violation),
                Ok(Some(size)) if size > LARGEST_HEADERS => {
                    return refuse(Violation::new(
                        Reason::TOO_LARGE,
                        "a CONNECT that is too large",
                    ));
                }
                Ok(Some(size)) if size <= kept.len() => return Poll::Ready(Ok(size)),
                Ok(_) => {}
            }
            if !self.input.fits(&self.shared.budget, Instant::now(), cx) {
                return refuse(Violation::new(Reason::TOO_LARGE, "a large CONNECT, too slowly"));
            }
            let mut buffer = self.shared.buffer.borrow_mut();
            match ready!(read(&mut self.stream, &mut buffer[..OWN_BYTES], cx)) {
                [] => return Poll::Ready(Err(Refusal::Gone)),
                new => self.input.feed(new, |_| 0),
            }
        }
    }

    /// Ready when the connection is to be closed.
    fn poll(&mut self, slot: usize, cx: &mut Context<'_>) -> Poll<()> {
        let shared = Rc::clone(&self.shared);
        let broker = &mut *shared.broker.borrow_mut();
        broker.clients[slot].waker.clone_from(cx.waker());
        if broker.clients[slot].is_too_slow {
            broker.expel_as_slow(slot, Instant::now());
        }
        if broker.clients[slot].ended.is_none() {
            self.take_input(broker, slot, cx);
        }
        let is_written = self.poll_write(broker, slot, cx).is_ready();
        let client = &broker.clients[slot];
        let is_done = client.ended.is_some() && is_written && !client.held.is_waiting();
        if is_done || client.is_given_up { Poll::Ready(()) } else { Poll::Pending }
    }

    fn take_input(&mut self, broker: &mut Broker, slot: usize, cx: &mut Context<'_>) {
        let shared = Rc::clone(&self.shared);
        let mut buffer = shared.buffer.borrow_mut();
        // A short read tells the runtime that no more has come, so the second turn costs no syscall.
        for _ in 0..2 {
            let space = match shared.capture.has_room() {
                true => READ_BYTES,
                // Pings, subscriptions and messages that are not captured pass all the same.
                false if shared.is_blocked.get() => {
                    OWN_BYTES.saturating_sub(self.input.kept().len())
                }
                false => 0,
            };
            let new = if self.has_packet {
                &[]
            } else if space == 0 {
                return self.wait_for_room(broker, slot);
            } else {
                match read(&mut self.stream, &mut buffer[..space], cx) {
                    Poll::Ready([]) => return broker.end(slot, Reason::NORMAL, Instant::now()),
                    Poll::Ready(new) => new,
                    Poll::Pending if self.input.kept().is_empty() => return,
                    Poll::Pending => return self.keep_within_budget(broker, slot, cx),
                }
            };
            self.input.feed(new, |input| {
                let received = broker.receive(slot, input, Instant::now());
                self.has_packet = received.needs_room;
                received.bytes
            });
            if !self.input.kept().is_empty() {
                self.keep_within_budget(broker, slot, cx);
            }
            if broker.clients[slot].ended.is_some() {
                self.input = Input::default();
                return;
            }
            if self.has_packet {
                return self.wait_for_room(broker, slot);
            }
        }
        // There may be more, but other connections have their turn first.
        cx.waker().wake_by_ref();
    }

    fn keep_within_budget(&mut self, broker: &mut Broker, slot: usize, cx: &mut Context<'_>) {
        let now = Instant::now();
        if !self.input.fits(&self.shared.budget, now, cx) {
            self.input = Input::default();
            broker.expel(slot, Reason::BUSY, "over_budget", NO_BUDGET, now);
        }
    }

    fn wait_for_room(&self, broker: &mut Broker, slot: usize) {
        if !std::mem::replace(&mut broker.clients[slot].waits_for_room, true) {
            self.shared.waiting.borrow_mut().push(slot);
            self.shared.wants_room.notify_one();
        }
    }

    /// Ready when nothing is left to write.
    fn poll_write(&mut self, broker: &mut Broker, slot: usize, cx: &mut Context<'_>) -> Poll<()> {
        let outbox = &mut broker.clients[slot].outbox;
        while let bytes @ [_, ..] = outbox.next() {
            let mut count = bytes.len();
            if !self.is_unwritable {
                match ready!(Pin::new(&mut self.stream).poll_write(cx, bytes)) {
                    Ok(written @ 1..) => count = written,
                    _ => self.is_unwritable = true,
                }
            }
            outbox.advance(count);
        }
        Pin::new(&mut self.stream).poll_flush(cx).map(drop)
    }

    async fn drain(&mut self) {
        self.input = Input::default();
        self.stream.shutdown().await.ok();
        poll_fn(|cx| {
            let mut buffer = self.shared.buffer.borrow_mut();
            while !ready!(read(&mut self.stream, &mut buffer, cx)).is_empty() {}
            Poll::Ready(())
        })
        .await;
    }
}

/// Empty at the end of the input, however it ended.
fn read<'a>(stream: &mut Stream, buffer: &'a mut [u8], cx: &mut Context<'_>) -> Poll<&'a [u8]> {
    let mut space = ReadBuf::new(buffer);
    let count =
        ready!(Pin::new(stream).poll_read(cx, &mut space)).map_or(0, |()| space.filled().len());
    Poll::Ready(&buffer[..count])
}

/// Checks the login, and returns the client's slot.
async fn start_session(
    shared: &Shared,
    connect: &Connect<'_>,
    peer: SocketAddr,
    hung_up: impl Future<Output = ()>,
) -> Result<usize, (Reason, String)> {
    let passwords = shared.access.borrow_mut().passwords();
    let login = match (&passwords, connect.username) {
        // A name that nothing checks is no login.
        (None, _) => None,
        (Some(_), None) if shared.access.borrow().allow_anonymous => None,
        (Some(_), None) => return Err((Reason::NOT_AUTHORISED, "it gave no login".to_owned())),
        (Some(passwords), Some(name)) => {
            let _turn = tokio::select! {
                biased;
                turn = shared.password_check.acquire() => turn,
                // Or clients that give up and try again would fill the queue, and `max_connections`.
                () = hung_up => {
                    let why = "it hung up before its password was checked";
                    return Err((Reason::BUSY, why.to_owned()));
                }
            };
            let (known, given) = (passwords.clone(), (name.to_owned(), connect.password.to_vec()));
            if !spawn_blocking(move || known.admit(&given.0, &given.1)).await.unwrap_or(false) {
                return Err((
                    Reason::BAD_LOGIN,
                    format!("a wrong password or name for `{name:.100}`"),
                ));
            }
            Some(name)
        }
    };
    if !shared.broker.borrow().recorder.takes_events() {
        shared.capture.room().await;
    }
    let now = Instant::now();
    shared.reload_access(now);
    let mut broker = shared.broker.borrow_mut();
    if login.zip(passwords).is_some_and(|(name, checked)| !broker.still_admits(name, &checked)) {
        return Err((Reason::BUSY, "its password changed while it was checked".to_owned()));
    }
    Ok(broker.connect(connect, login, peer, now))
}
