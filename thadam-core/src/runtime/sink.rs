//! Keeps one sink delivering: does each step that `delivery` asks for, with the sink, the disk and
//! the clock.

mod retry;

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use thadam_plugin::{Batch, Class, Failure, Rejection, Severity, Sink, Throttle};
use thadam_wal::{Cursor, Numbers, numbers};
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::backoff::Backoff;
use super::caps::Caps;
use super::delivery::{Delivery, Step, Verdict};
use super::feed::{Feed, Filled};
use super::health::Health;
use super::layout::SinkShared;
use super::rejected::Rejected;
use super::shared::{CLOSE_WITHIN, Shared};
use super::status::State;
use super::written::Written;
use crate::config::BuiltSink;
use crate::lock::lock;
use crate::quarantine::AddError;

/// A power cut repeats at most this much of delivery.
const CURSOR_SYNC_AFTER: Duration = Duration::from_secs(1);

/// At a stop, a write that is under way gets this long, so that it need not be repeated.
const FINISH_WITHIN: Duration = Duration::from_secs(2);

/// How often a write to quarantine that failed is tried again.
const RECHECK: Duration = Duration::from_secs(1);

/// A full batch that is refused again and again is costly, so it waits this many times as long.
const REFUSED_PATIENCE: u32 = 6;

pub struct Driver<'a> {
    shared: &'a Shared,
    own: &'a SinkShared,
    id: &'a str,
    health: &'a Health,
    sink: Box<dyn Sink>,
    delivery: Delivery,
    feed: Feed<'a>,
    batch: Batch,
    retries: Batch,
    rejected: Rejected<'a>,
    caps: Caps,
    backoff: Backoff,
    /// Since the last failure, a write has come to its end.
    progressed: bool,
    /// The last widening found nothing to add to a full batch.
    widened_in_vain: bool,
    sync_due: Option<Instant>,
    /// When to ask the disk again for what it would not give.
    reread: (Instant, Backoff),
}

impl<'a> Driver<'a> {
    pub fn new(
        shared: &'a Shared,
        own: &'a SinkShared,
        BuiltSink { sink, delivery: config, .. }: BuiltSink,
        cursor: Cursor,
        mut batches: [Batch; 2],
    ) -> Self {
        let (id, health) = (&own.plugin.id, &*own.plugin.health);
        let (needs, throttle) = (sink.needs(), config.throttle());
        equip(&mut batches, health, throttle.clone());
        let [batch, retries] = batches;
        let caps = Caps::new(throttle, &needs);
        Self {
            shared,
            own,
            id,
            health,
            sink,
            delivery: Delivery::new(own.class, !needs.max_wait.is_zero(), caps.weight_per_second()),
            feed: Feed::new(shared, own, config, &needs, cursor),
            batch,
            retries,
            rejected: Rejected::new(shared, health, id),
            caps,
            backoff: Backoff::for_sink(),
            progressed: false,
            widened_in_vain: false,
            sync_due: None,
            reread: (Instant::now(), Backoff::for_disk()),
        }
    }

    /// Returns when it is stopped, or when the sources have ended and all is delivered.
    /// If they have ended and this sink has failed, it returns that failure.
    pub async fn drive(mut self) -> Result<(), Failure> {
        self.count_unconfirmed();
        let (stop, writing) = (&self.own.plugin.stop, AtomicBool::new(false));
        let interrupted = async {
            stop.cancelled().await;
            if writing.load(Relaxed) {
                sleep(FINISH_WITHIN).await;
            }
        };
        let ending = tokio::select! {
            ending = self.run_with_retries(&writing) => ending,
            () = interrupted => Ok(()),
        };
        if self.own.class == Class::AtMostOnce {
            // Its cursor is already past these, so the next start would not meet them again.
            if writing.load(Relaxed) && !self.batch.is_empty() {
                self.write_failed(Severity::Interrupted);
            }
            self.rejected.overdraw();
            if self.delivery.step() == Step::Store
                && let Err(error) = self.store()
            {
                tracing::error!(
                    "{error}; the last batch's rejected events are only in the WAL, for `thadam replay`"
                );
            }
        }
        self.close().await;
        self.rejected.log();
        self.health.stopped();
        ending
    }

    /// Owns up to the at-most-once batch that a kill or a power cut interrupted.
    fn count_unconfirmed(&mut self) {
        let messages = self.feed.cursor.unconfirmed();
        if messages > 0 {
            tracing::warn!(
                messages,
                "the last run may have ended during a write; its messages are possibly lost, as \
                 this sink sends at most once. `thadam replay` can send them again"
            );
            self.feed.cursor.count_possibly_lost(messages);
            self.advance_except(self.feed.untaken());
        }
    }

    async fn run_with_retries(&mut self, writing: &AtomicBool) -> Result<(), Failure> {
        loop {
            let began = Instant::now();
            let Err(failure) = self.run_connected(writing).await else { return Ok(()) };
            if self.shared.stops_on(&failure) {
                return Ok(());
            }
            self.health.failed(&failure);
            self.close().await;
            self.delivery.disconnected();
            self.shared.make_room_for(&failure);
            self.put_back_if_outdated(false);
            self.pass_expired().await;

            let progressed = std::mem::take(&mut self.progressed);
            let mut pause = self.backoff.pause(failure.severity, progressed, began.elapsed());
            if std::mem::take(&mut self.widened_in_vain) && failure.severity == Severity::Refused {
                pause *= REFUSED_PATIENCE;
            }
            let mut pause = std::pin::pin!(self.shared.pause(pause));
            if self.own.input_ended.run_until_cancelled(&mut pause).await.is_none() {
                if failure.is_fatal() {
                    return Err(failure);
                }
                if self.waiting() == 0 && !self.has_retries() {
                    return Ok(());
                }
                pause.await;
            }
        }
    }

    /// While the sink is down, what is too old to send need not hold the WAL's space.
    async fn pass_expired(&mut self) {
        while self.feed.has_max_age() {
            self.put_back_if_outdated(true);
            if !self.delivery.is_idle() {
                return;
            }
            let filled = self.feed.fill_with_oldest(&mut self.batch);
            let goes_on = self.filled(filled).is_ok() && self.delivery.step() == Step::Store;
            if !goes_on || self.store().is_err() {
                return;
            }
            tokio::task::yield_now().await;
        }
    }

    /// Forgets a batch that a replay or a skip has taken, that was decoded by datasets which a
    /// reload has edited, or that has grown too old while it waited.
    fn put_back_if_outdated(&mut self, has_waited: bool) -> bool {
        let is_passed = self.own.class == Class::AtMostOnce && self.delivery.step() == Step::Store;
        let edited = lock(&self.own.edited).take();
        let is_outdated = !is_passed
            && (self.feed.cursor.was_moved()
                || edited.is_some()
                || has_waited && self.feed.holds_expired(&self.batch));
        if is_outdated {
            self.feed.put_back(&mut self.batch);
            self.rejected.discard();
            self.delivery.emptied();
        }
        if let Some(mut edited) = edited {
            equip(&mut edited, self.health, self.batch.throttle());
            [self.batch, self.retries] = edited;
        }
        is_outdated
    }

    /// Opens the sink, and delivers until it fails or there is no more to do.
    async fn run_connected(&mut self, writing: &AtomicBool) -> Result<(), Failure> {
        self.sink.open().await?;
        self.put_back_if_outdated(true);
        self.feed.go_live();
        if self.delivery.is_idle() {
            // Otherwise the sink has recovered only once that batch is through.
            self.health.running();
        }
        while !self.own.plugin.stop.is_cancelled() {
            let sources_had_ended = self.own.input_ended.is_cancelled();
            self.sync_if_due();
            if self.put_back_if_outdated(false) {
                self.health.running();
            }
            if let Some(ready) = self.caps.hold_until()
                && self.delivery.step() != Step::Store
            {
                self.wait(Some(ready)).await?;
                continue;
            }
            // A retry or a purge is how an operator makes room for what waits to be stored.
            if self.batch.is_empty() && self.retry(writing).await? {
                continue;
            }
            if self.delivery.is_idle()
                && let Some(due) = self.feed.gathers_until()
            {
                self.wait(Some(due)).await?;
                continue;
            }
            match self.delivery.step() {
                Step::Fill(_) if self.awaits_room() => {
                    self.hold(&AddError::Full).await?;
                    if !self.awaits_room() {
                        self.health.running();
                    }
                }
                Step::Fill(weight) => match self.fill(weight)? {
                    Filled::Some => {}
                    Filled::Paused => self.wait(Some(Instant::now())).await?,
                    Filled::Nothing if sources_had_ended => break,
                    Filled::Nothing => self.wait(None).await?,
                },
                Step::Widen => {
                    let widened = self.feed.widen(&mut self.batch);
                    self.widened_in_vain = widened.map_err(Failure::transient)?;
                    self.delivery.filled(self.feed.contents.weight);
                }
                Step::Write { pass_first } => {
                    if self.feed.cursor.start_sending() {
                        let delivered = self.deliver(pass_first, writing).await;
                        self.feed.cursor.end_sending();
                        delivered?;
                    }
                }
                Step::Store => match self.store() {
                    Ok(()) => self.health.running(),
                    Err(error) => self.hold(&error).await?,
                },
            }
        }
        Ok(())
    }

    fn fill(&mut self, weight: Option<usize>) -> Result<Filled, Failure> {
        let (due, backoff) = &mut self.reread;
        if *due <= Instant::now() {
            let reads_well = self.shared.wal.log().backlog(self.id).unreadable.is_none();
            *due = Instant::now() + backoff.pause(Severity::Transient, reads_well, Duration::ZERO);
            self.feed.cursor.retry_unreadable();
        }
        let filled = self.feed.fill(&mut self.batch, weight);
        self.filled(filled)
    }

    fn filled(&mut self, filled: thadam_wal::Result<Filled>) -> Result<Filled, Failure> {
        // What was read before an error is delivered all the same.
        if !matches!(filled, Ok(Filled::Nothing)) {
            self.delivery.filled(self.feed.contents.weight);
        }
        if self.delivery.step() == Step::Store {
            self.conclude(Vec::new());
        }
        filled.map_err(Failure::transient)
    }

    async fn deliver(&mut self, pass_first: bool, writing: &AtomicBool) -> Result<(), Failure> {
        if pass_first {
            let untaken = self.feed.untaken();
            self.with_cursor(|it| it.advance_durably(&untaken)).map_err(Failure::transient)?;
        }
        let began = Instant::now();
        self.batch.set_clock_steps(self.shared.look_at_clock().1);
        self.caps.spend(&mut self.batch, began);
        let ending = match write(&mut *self.sink, &mut self.batch, writing).await {
            Ok(rejections) => self.write_ended(rejections, began),
            Err(failure) => {
                self.write_failed(failure.severity);
                Err(failure)
            }
        };
        if self.delivery.step() == Step::Store {
            // Tried at once, so that a stop or a failure leaves nothing to be repeated.
            if self.store().is_ok() && ending.is_ok() {
                self.health.running();
            }
        }
        ending
    }

    fn write_ended(&mut self, rejections: Vec<Rejection>, began: Instant) -> Result<(), Failure> {
        let time = self.caps.time(&self.batch, began);
        let written = Written::of(&mut self.batch, rejections);
        let answer = written.answer(&mut self.batch, time, self.delivery.tracks_topics());
        let ending = match (self.delivery.answered(answer), written.first_refusal()) {
            (Verdict::AllRefused, Some(Rejection { reason, .. })) => {
                Err(Failure::refused(format!("the destination refuses every event: {reason}")))
            }
            _ => Ok(()),
        };
        self.progressed |= ending.is_ok();
        if self.delivery.step() == Step::Store {
            self.health.moved(written.uncounted);
            self.conclude(written.rejections);
        }
        ending
    }

    fn write_failed(&mut self, severity: Severity) {
        self.delivery.failed(severity);
        if self.delivery.step() == Step::Store {
            let rejections = self.batch.progress().finish();
            let Written { rejections, uncounted: events, .. } =
                Written::of(&mut self.batch, rejections);
            self.feed.cursor.count_possibly_lost(events);
            tracing::warn!(
                events,
                "a write was cut short; its events are possibly lost, as this sink sends at most once"
            );
            self.conclude(rejections);
        }
    }

    /// Empties the batch, and leaves what it has for quarantine to be stored.
    fn conclude(&mut self, mut rejections: Vec<Rejection>) {
        rejections.retain(|rejection| self.batch.progress().is_in_turn(rejection.event));
        self.feed.cursor.expire(self.batch.expired());
        self.health.filtered.fetch_add(self.batch.filtered_in_turn(), Relaxed);
        self.rejected.add(&mut self.batch, std::mem::take(&mut self.feed.contents), rejections);
        self.batch.clear();
    }

    /// Stores what is for quarantine, and then lets the cursor pass.
    fn store(&mut self) -> Result<(), AddError> {
        let stored = self.rejected.store();
        if matches!(stored, Err(AddError::Full))
            && self.own.class == Class::AtLeastOnce
            && let Some(first) = self.rejected.stored_before()
        {
            // What is in quarantine must not also wait, or be skipped, for as long as this lasts.
            self.advance_except(&self.feed.untaken() | &numbers(first..u64::MAX));
        }
        stored?;
        self.advance_except(self.feed.untaken());
        self.delivery.emptied();
        Ok(())
    }

    fn advance_except(&mut self, kept: Numbers) {
        if let Err(error) = self.with_cursor(|cursor| cursor.advance_except(&kept)) {
            tracing::warn!("{error}; delivery goes on, but a restart may repeat some of it");
        }
        self.sync_due.get_or_insert_with(|| Instant::now() + CURSOR_SYNC_AFTER);
        self.shared.delivery.notify_waiters();
    }

    fn with_cursor<T>(&mut self, write: impl FnOnce(&mut Cursor) -> T) -> T {
        self.health.while_writing("its cursor's file", || write(&mut self.feed.cursor))
    }

    async fn hold(&mut self, error: &AddError) -> Result<(), Failure> {
        self.health.held(State::Blocked, error.to_string());
        self.wait(Some(Instant::now() + RECHECK)).await
    }

    /// Keeps the sink's connection alive until there may be work, or until `deadline`.
    async fn wait(&mut self, deadline: Option<Instant>) -> Result<(), Failure> {
        self.sync_if_due();
        let deadline = deadline.into_iter().chain(self.sync_due).min();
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

    /// A stop lets an at-most-once sink overdraw quarantine. That must not add up over restarts.
    fn awaits_room(&self) -> bool {
        self.own.class == Class::AtMostOnce
            && self.shared.quarantine.is_overdrawn()
            && self.waiting() > 0
    }

    fn waiting(&self) -> u64 {
        self.shared.wal.log().backlog(self.id).waiting
    }

    fn has_retries(&self) -> bool {
        self.shared.quarantine.summary().sink(self.id).totals.retrying > 0
    }

    fn sync_if_due(&mut self) {
        if self.sync_due.is_some_and(|due| due <= Instant::now()) {
            self.sync();
        }
    }

    fn sync(&mut self) {
        if let Err(error) = self.with_cursor(Cursor::sync) {
            tracing::warn!("{error}; delivery goes on, but a power cut may repeat some of it");
        }
        // The same timer brings us back for rejections that are too recent to log.
        self.sync_due = self.rejected.log_if_due().then(|| Instant::now() + CURSOR_SYNC_AFTER);
    }

    async fn close(&mut self) {
        self.sync();
        timeout(CLOSE_WITHIN, self.sink.close()).await.ok();
    }
}

fn equip(batches: &mut [Batch; 2], health: &Health, throttle: Option<Throttle>) {
    for batch in batches {
        batch.count_into(health.counter());
        batch.set_throttle(throttle.clone());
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
