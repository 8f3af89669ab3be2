//! Keeps one sink delivering.
//!
//! The order of a batch's steps is what keeps the promises. At least once: write, then quarantine
//! what failed, then advance the cursor. At most once: sync the advanced cursor, then write.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, SystemTime};

use thadam_wal::{Cursor, Read};
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::CLOSE_WITHIN;
use super::backoff::Backoff;
use super::shared::{Shared, SinkShared};
use super::status::State;
use super::tally::Tally;
use crate::quarantine::{AddError, NoRoom, Retry, Update};
use thadam_data::message::nanoseconds;
use thadam_plugin::Batch;
use thadam_plugin::{Class, Failure, Rejection, Severity, Sink};

/// A batch takes frames until it has passed one of these.
const BATCH_BYTES: usize = 384 << 10;
const BATCH_MESSAGES: u64 = 3000;

/// The bound on a batch that is refused whole.
const EXTENDED_BATCH_BYTES: usize = 8 << 20;

/// A power cut repeats at most this much of delivery.
const CURSOR_SYNC_AFTER: Duration = Duration::from_secs(1);

/// At a stop, a write that is under way gets this long, so that it need not be repeated.
const FINISH_WITHIN: Duration = Duration::from_secs(2);

/// How often a write to quarantine that failed is tried again.
const RECHECK: Duration = Duration::from_secs(1);

pub struct Driver<'a> {
    shared: &'a Shared,
    own: &'a SinkShared,
    id: &'a str,
    sink: Box<dyn Sink>,
    cursor: Cursor,
    /// Frames that were read and are not yet delivered. They stay together through every failure.
    batch: Batch,
    /// Damage that was read straight after them.
    damage: Option<Update>,
    /// What the last write left to be stored in quarantine, before the cursor may advance.
    unstored: Option<Update>,
    retries: Batch,
    wants_more: bool,
    tally: Tally,
    sync_due: Option<Instant>,
}

impl<'a> Driver<'a> {
    pub fn new(
        shared: &'a Shared,
        index: usize,
        sink: Box<dyn Sink>,
        cursor: Cursor,
        [batch, retries]: [Batch; 2],
    ) -> Self {
        Self {
            shared,
            own: &shared.sinks[index],
            id: &shared.storage.sinks[index].id,
            sink,
            cursor,
            batch,
            damage: None,
            unstored: None,
            retries,
            wants_more: false,
            tally: Tally::default(),
            sync_due: None,
        }
    }

    /// Returns when the pipeline stops, or when the sources have ended and all is delivered.
    /// If they have ended and this sink has failed, it returns that failure.
    pub async fn drive(mut self) -> Result<(), Failure> {
        self.count_unconfirmed();
        let (shared, writing) = (self.shared, AtomicBool::new(false));
        let interrupted = async {
            shared.stop.cancelled().await;
            if writing.load(Relaxed) {
                sleep(FINISH_WITHIN).await;
            }
        };
        let ending = tokio::select! {
            ending = self.persevere(&writing) => ending,
            () = interrupted => Ok(()),
        };
        if self.own.class == Class::AtMostOnce {
            // Its cursor is already past these, so the next start would not meet them again.
            if writing.load(Relaxed) && !self.batch.is_empty() {
                self.conclude(None);
            }
            if self.unstored.is_some()
                && let Err(error) = self.store(NoRoom::Overdraw)
            {
                tracing::error!(
                    "{error}; the last batch's rejected events are only in the WAL, for `thadam replay`"
                );
            }
        }
        self.close().await;
        self.tally.log_rejections();
        self.own.health.stopped();
        ending
    }

    /// Owns up to the at-most-once batch that a kill or a power cut interrupted.
    fn count_unconfirmed(&mut self) {
        let messages = self.cursor.unconfirmed();
        if messages > 0 {
            self.own.possibly_lost.fetch_add(messages, Relaxed);
            tracing::warn!(
                messages,
                "the last run may have ended during a write; its messages are possibly lost, as \
                 this sink sends at most once. `thadam replay` can send them again"
            );
            self.advance();
        }
    }

    async fn persevere(&mut self, writing: &AtomicBool) -> Result<(), Failure> {
        let mut backoff = Backoff::default();
        loop {
            let (began, writes_before) = (Instant::now(), self.tally.writes);
            let Err(failure) = self.session(writing).await else { return Ok(()) };
            if self.shared.stops_on(&failure) {
                return Ok(());
            }
            self.own.health.failed(&failure);
            self.close().await;
            let pause =
                backoff.pause(failure.severity, self.tally.writes > writes_before, began.elapsed());
            let mut pause = std::pin::pin!(sleep(pause));
            if self.shared.sources_ended.run_until_cancelled(&mut pause).await.is_none() {
                if failure.is_fatal() {
                    return Err(failure);
                }
                if self.shared.wal.backlog(self.id).waiting == 0 && !self.has_retries() {
                    return Ok(());
                }
                pause.await;
            }
        }
    }

    /// Opens the sink, and delivers until it fails or there is no more to do.
    async fn session(&mut self, writing: &AtomicBool) -> Result<(), Failure> {
        self.sink.open().await?;
        if self.batch.is_empty() && self.unstored.is_none() {
            // Otherwise the sink has recovered only once that batch is through.
            self.report_flow();
        }
        while !self.shared.stop.is_cancelled() {
            let sources_had_ended = self.shared.sources_ended.is_cancelled();
            if self.sync_due.is_some_and(|due| due <= Instant::now()) {
                self.sync();
            }
            if self.batch.is_empty() && self.retry(writing).await? {
                continue;
            }
            if self.unstored.is_some() {
                self.settle().await?;
                continue;
            }
            if self.awaits_room() {
                self.hold(&AddError::Full).await?;
                if !self.awaits_room() {
                    self.report_flow();
                }
                continue;
            }
            self.fill()?;
            if !self.batch.is_empty() {
                self.deliver(writing).await?;
            } else if self.damage.is_some() {
                self.unstored = self.damage.take();
            } else if sources_had_ended {
                break;
            } else {
                self.wait(self.sync_due).await?;
            }
        }
        Ok(())
    }

    /// Reads frames into an empty batch, or into one whose sink asked for more.
    fn fill(&mut self) -> Result<(), Failure> {
        let (batch, mut count) = (&mut self.batch, 0);
        let room = match std::mem::take(&mut self.wants_more) {
            _ if self.damage.is_some() => 0,
            true => EXTENDED_BATCH_BYTES,
            false if batch.is_empty() => BATCH_BYTES,
            false => 0,
        };
        let mut bodies = Vec::new();
        while bodies.len() < room && count < BATCH_MESSAGES {
            let (start, bodies) = (bodies.len(), &mut bodies);
            match self.cursor.read(bodies).map_err(Failure::transient)? {
                Read::Frame { messages } => {
                    count += messages.end - messages.start;
                    let reader =
                        thadam_data::body::BodyReader::new(&bodies[start..], messages.start);
                    reader.for_each(|captured| batch.push(&captured, None));
                }
                Read::Damage { messages, place } => {
                    let lost = messages.end - messages.start;
                    self.own.damaged.fetch_add(lost, Relaxed);
                    let reason =
                        format!("damaged bytes in the WAL at {place}: {lost} messages are lost");
                    let earlier = self
                        .shared
                        .quarantine
                        .overlapping(self.id, &(messages.start..=messages.end));
                    let now = nanoseconds(SystemTime::now());
                    self.damage = Some(Update::of_damage(
                        &bodies[start..],
                        messages.start,
                        reason,
                        now,
                        earlier,
                    ));
                    bodies.truncate(start);
                    break;
                }
                Read::End => break,
            }
        }
        Ok(())
    }

    async fn deliver(&mut self, writing: &AtomicBool) -> Result<(), Failure> {
        let at_most_once = self.own.class == Class::AtMostOnce;
        if at_most_once {
            self.cursor.advance_durably().map_err(Failure::transient)?;
        }
        let (answer, ending) = match write(&mut *self.sink, &mut self.batch, writing).await {
            Ok(rejections) => (Some(rejections), Ok(())),
            Err(failure) if at_most_once => (None, Err(failure)),
            Err(failure) => {
                self.wants_more = failure.severity == Severity::Refused;
                return Err(failure);
            }
        };
        self.conclude(answer);
        // Tried at once, so that a stop or a failure leaves nothing to be repeated.
        self.store(NoRoom::AsConfigured).ok();
        ending
    }

    /// Counts the batch, and turns it into its outcome. A write that was cut short has no `answer`.
    fn conclude(&mut self, answer: Option<Vec<Rejection>>) {
        let rejections = match answer {
            Some(rejections) => self.tally.written(self.own, &mut self.batch, rejections),
            None => {
                count_possibly_lost(self.own, &mut self.batch);
                self.tally.rejected(self.own, &mut self.batch, Vec::new())
            }
        };
        let sequences = || self.batch.messages().map(|captured| captured.sequence);
        let sequences = sequences().min().unwrap_or(0)..=sequences().max().unwrap_or(0);
        let earlier = self.shared.quarantine.overlapping(self.id, &sequences);
        self.unstored = Some(Update::of(&mut self.batch, rejections, earlier));
        self.batch.clear();
    }

    /// Stores what is left for quarantine, or waits a while for room.
    async fn settle(&mut self) -> Result<(), Failure> {
        let Err(error) = self.store(NoRoom::AsConfigured) else { return Ok(()) };
        self.hold(&error).await
    }

    async fn hold(&mut self, error: &AddError) -> Result<(), Failure> {
        self.own.health.held(State::Blocked, error.to_string());
        self.wait(Some(Instant::now() + RECHECK)).await
    }

    /// Stores the last outcome and any damage after it, and then lets the cursor pass them.
    fn store(&mut self, no_room: NoRoom) -> Result<(), AddError> {
        while let Some(outcome) = &mut self.unstored {
            let quarantine = &self.shared.quarantine;
            let mut stored = outcome.store(quarantine, self.id, no_room);
            if let Err(AddError::Disk(error)) = &stored {
                self.shared.make_room_after(error);
                stored = outcome.store(quarantine, self.id, no_room);
            }
            if matches!(&stored, Err(AddError::Disk(error)) if error.is_disk_full())
                && outcome.drop_unstored(quarantine, self.id)
            {
                stored = Ok(());
            }
            stored?;
            self.unstored = self.damage.take();
        }
        self.advance();
        if no_room == NoRoom::AsConfigured {
            self.report_flow();
        }
        Ok(())
    }

    fn advance(&mut self) {
        if let Err(error) = self.cursor.advance() {
            tracing::warn!("{error}; delivery goes on, but a restart may repeat some of it");
        }
        self.sync_due.get_or_insert_with(|| Instant::now() + CURSOR_SYNC_AFTER);
        self.shared.delivery.notify_waiters();
    }

    /// Sends one file's worth of the entries that are marked for a retry, if there are any.
    async fn retry(&mut self, writing: &AtomicBool) -> Result<bool, Failure> {
        let quarantine = &self.shared.quarantine;
        let Some(retry) = Retry::load(quarantine, self.id, &mut self.retries) else {
            return Ok(false);
        };
        if self.own.class == Class::AtMostOnce {
            retry.unmark(quarantine, self.id).map_err(Failure::transient)?;
        }
        let written = write(&mut *self.sink, &mut self.retries, writing).await;
        if let Err(failure) = &written
            && (failure.severity == Severity::Refused || self.own.class == Class::AtMostOnce)
        {
            // Nothing waits behind a retry, so its entries stay as they were and the flow goes on.
            retry.fail(failure.to_string(), quarantine, self.id).map_err(Failure::transient)?;
        }
        let rejections = written?;
        let rejections = self.tally.written(self.own, &mut self.retries, rejections);
        let update = retry.update(&mut self.retries, rejections);
        self.retries.clear();
        while let Err(error) = retry.settle(&update, quarantine, self.id) {
            self.shared.make_room_after(&error);
            if error.is_disk_full() {
                if retry.settle(&update, quarantine, self.id).is_err() {
                    retry.postpone(quarantine, self.id);
                }
                break;
            }
            self.hold(&error.into()).await?;
        }
        self.shared.wake_sinks();
        if self.unstored.is_none() {
            self.report_flow();
        }
        Ok(true)
    }

    /// Keeps the sink's connection alive until there may be work, or until `deadline`.
    async fn wait(&mut self, deadline: Option<Instant>) -> Result<(), Failure> {
        let timer = async {
            match deadline {
                Some(deadline) => sleep_until(deadline).await,
                None => std::future::pending().await,
            }
        };
        tokio::select! {
            // A lost connection comes first: an at-most-once batch must not be spent on it.
            biased;
            failure = self.sink.idle() => Err(failure),
            () = self.own.wake.notified() => Ok(()),
            () = timer => Ok(()),
        }
    }

    fn report_flow(&self) {
        match self.tally.refusal() {
            Some(reason) => {
                let why = format!("the destination refuses every event: {reason}");
                self.own.health.held(State::Blocked, why);
            }
            None => self.own.health.running(),
        }
    }

    /// A stop lets an at-most-once sink overdraw quarantine. That must not add up over restarts.
    fn awaits_room(&self) -> bool {
        self.own.class == Class::AtMostOnce
            && self.shared.quarantine.is_overdrawn()
            && self.shared.wal.backlog(self.id).waiting > 0
    }

    fn has_retries(&self) -> bool {
        self.shared.quarantine.summary().sink(self.id).totals.retrying > 0
    }

    fn sync(&mut self) {
        if let Err(error) = self.cursor.sync() {
            tracing::warn!("{error}; delivery goes on, but a power cut may repeat some of it");
        }
        // The same timer brings us back for rejections that are too recent to log.
        self.sync_due =
            self.tally.log_rejections_if_due().then(|| Instant::now() + CURSOR_SYNC_AFTER);
    }

    async fn close(&mut self) {
        self.sync();
        timeout(CLOSE_WITHIN, self.sink.close()).await.ok();
    }
}

async fn write(
    sink: &mut dyn Sink,
    batch: &mut Batch,
    writing: &AtomicBool,
) -> Result<Vec<Rejection>, Failure> {
    writing.store(true, Relaxed);
    let result = sink.write(batch).await;
    writing.store(false, Relaxed);
    result
}

fn count_possibly_lost(own: &SinkShared, batch: &mut Batch) {
    let events = batch.event_count();
    own.possibly_lost.fetch_add(events, Relaxed);
    tracing::warn!(
        events,
        "a write was cut short; its events are possibly lost, as this sink sends at most once"
    );
}
