//! A capture that many connections share.

use std::cell::{Cell, RefCell};
use std::mem;
use std::rc::Rc;
use std::time::{Duration, SystemTime};

use thadam_data::body::BodyWriter;
use thadam_data::message::Message;
use tokio::sync::{Notify, mpsc, oneshot, watch};
use tokio::time::{Instant, timeout_at};

use super::pacing::{Pacing, Sender};
use crate::failure::Failure;
use crate::open_frame::{Arrival, OpenFrame};

/// Messages that arrive this close together share a time, which is then stored once.
const SAME_TIME: Duration = Duration::from_millis(1);

/// What the connections' thread asks of the source's.
pub enum Job {
    /// `done` gets the buffer back, and whether its messages were stored.
    Commit {
        body: BodyWriter,
        time: SystemTime,
        done: oneshot::Sender<(BodyWriter, bool)>,
    },
    Remember {
        state: Vec<u8>,
        done: oneshot::Sender<Result<(), Failure>>,
    },
}

/// Stands for all that had been pushed when it was taken. Later tickets are greater.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticket(u64);

/// The way into the WAL for all the connections of a [`Server`](super::Server). Clones share it.
///
/// A connection waits for [`room`](Self::room), pushes what it has read, takes a [`Ticket`], and
/// acknowledges once that is [`synced`](Self::synced). Every wait here is cancel-safe.
#[derive(Clone)]
pub struct SharedCapture(Rc<Inner>);

struct Inner {
    frame: RefCell<OpenFrame>,
    pacing: RefCell<Pacing>,
    arrival: Cell<Arrival>,
    /// Frames are numbered from 1. These are the last to be handed over, and the last to be synced.
    handed_over: Cell<u64>,
    synced: Cell<u64>,
    /// Is set once the frame that is open now has been stored.
    is_stored: RefCell<Rc<Cell<bool>>>,
    /// The open frame may be due sooner than it was.
    due: Notify,
    has_room: Notify,
    has_synced: Notify,
    jobs: mpsc::Sender<Job>,
    stopping: watch::Receiver<bool>,
}

impl SharedCapture {
    pub(super) fn new(
        frame: OpenFrame,
        linger: Duration,
        jobs: mpsc::Sender<Job>,
        stopping: watch::Receiver<bool>,
    ) -> Self {
        Self(Rc::new(Inner {
            frame: RefCell::new(frame),
            pacing: RefCell::new(Pacing::new(linger)),
            arrival: Cell::new(Arrival::now()),
            handed_over: Cell::new(0),
            synced: Cell::new(0),
            is_stored: RefCell::default(),
            due: Notify::new(),
            has_room: Notify::new(),
            has_synced: Notify::new(),
            jobs,
            stopping,
        }))
    }

    /// Whether more input may be read. It stays false while the WAL is full.
    #[inline]
    pub fn has_room(&self) -> bool {
        !self.0.frame.borrow().is_full()
    }

    /// Resolves when there is room. Push before the next `await`, or another connection may take it.
    pub async fn room(&self) {
        while !self.has_room() {
            self.0.has_room.notified().await;
        }
    }

    /// Copies a message into the open frame. It will be stored, even if its connection goes.
    #[inline]
    pub fn push(&self, now: Instant, message: Message<'_>) {
        let inner = &*self.0;
        if now >= inner.arrival.get().monotonic + SAME_TIME {
            inner.arrival.set(Arrival::now());
        }
        let mut frame = inner.frame.borrow_mut();
        let before = frame.body.bytes().len();
        frame.push(inner.arrival.get().wall_ns, message);
        let worth = crate::pacing::WORTH_A_SYNC;
        if before == 0 || (before < worth && frame.body.bytes().len() >= worth) || frame.is_full() {
            inner.due.notify_one();
        }
    }

    /// A ticket for which no sender waits, so that its sync may linger.
    #[inline]
    pub fn ticket(&self) -> Ticket {
        Ticket(self.0.handed_over.get() + u64::from(self.0.frame.borrow().body.count() > 0))
    }

    /// A ticket for a sender that waits for its acknowledgement. Take one for each read.
    pub fn ticket_for(&self, sender: &mut Sender, now: Instant) -> Ticket {
        let (ticket, mut pacing) = (self.ticket(), self.0.pacing.borrow_mut());
        if ticket.0 > self.0.handed_over.get() {
            pacing.arrived(sender, ticket.0, now);
            if pacing.deadline(0).is_none() {
                self.0.due.notify_one();
            }
        }
        ticket
    }

    #[inline]
    pub fn is_synced(&self, ticket: Ticket) -> bool {
        ticket.0 <= self.0.synced.get()
    }

    /// Resolves when what the ticket stands for is on disk. It waits while the WAL is full.
    pub async fn synced(&self, ticket: Ticket) {
        while !self.is_synced(ticket) {
            self.next_sync().await;
        }
    }

    /// Takes the place of [`ticket_for`](Self::ticket_for) and [`synced`](Self::synced) on a server
    /// that [gives up](super::Server::giving_up_after). Call it right after a push. It resolves to
    /// `true` when that message is on disk, and to `false` if it never will be.
    pub fn is_stored<'a>(
        &'a self,
        sender: &mut Sender,
        now: Instant,
    ) -> impl Future<Output = bool> + use<'a> {
        let ticket = self.ticket_for(sender, now);
        let is_stored = Rc::clone(&self.0.is_stored.borrow());
        async move {
            self.synced(ticket).await;
            is_stored.get()
        }
    }

    /// Resolves when another frame has been synced.
    pub async fn next_sync(&self) {
        self.0.has_synced.notified().await;
    }

    /// Durably keeps `state` for [`Capture::recall_bytes`](crate::Capture::recall_bytes).
    pub async fn remember(&self, state: Vec<u8>) -> Result<(), Failure> {
        let (done, stored) = oneshot::channel();
        self.0.jobs.send(Job::Remember { state, done }).await.ok();
        stored.await.unwrap_or_else(|_| Err(Failure::transient("the source has stopped")))
    }

    /// The result of `work`, or `None` once the source is being closed. There is then a second in
    /// which to acknowledge what was pushed, and a full WAL takes it all the same.
    pub async fn until_stopping<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let mut stopping = self.0.stopping.clone();
        tokio::select! {
            biased;
            _ = stopping.wait_for(|stopping| *stopping) => None,
            result = work => Some(result),
        }
    }

    /// Hands each frame over when it is due. Returns only if the source is gone.
    pub(super) async fn commit_frames(&self) -> Option<()> {
        let inner = &*self.0;
        let mut spare = BodyWriter::default();
        loop {
            self.frame_due().await;
            if self.has_room() {
                // Connections whose input has already come share this sync.
                tokio::task::yield_now().await;
            }
            let body = mem::replace(&mut inner.frame.borrow_mut().body, spare);
            let is_stored = inner.is_stored.take();
            let number = inner.handed_over.get() + 1;
            inner.handed_over.set(number);
            inner.pacing.borrow_mut().began_commit();
            inner.has_room.notify_waiters();

            let (done, synced) = oneshot::channel();
            inner
                .jobs
                .send(Job::Commit { body, time: inner.arrival.get().wall, done })
                .await
                .ok()?;
            let (body, stored) = synced.await.ok()?;
            is_stored.set(stored);
            spare = body;
            spare.clear();
            inner.synced.set(number);
            inner.pacing.borrow_mut().committed(number, Instant::now());
            inner.has_synced.notify_waiters();
        }
    }

    async fn frame_due(&self) {
        let inner = &*self.0;
        loop {
            let bytes = inner.frame.borrow().body.bytes().len();
            if bytes == 0 {
                inner.due.notified().await;
                continue;
            }
            let deadline = inner.pacing.borrow().deadline(bytes);
            let Some(deadline) = deadline.filter(|at| self.has_room() && Instant::now() < *at)
            else {
                return;
            };
            if self.until_stopping(timeout_at(deadline, inner.due.notified())).await.is_none() {
                return;
            }
        }
    }
}
