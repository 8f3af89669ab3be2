//! Runs the step of a derived or Sparkplug dataset, as a sink that delivers into the WAL.
//!
//! A batch is done once its results are stored, and after them a checkpoint. A crash before the
//! checkpoint makes the same results again, under the same ids. A crash before the cursor moves
//! brings the batch again, and the step knows that it has had it.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, SystemTime};

use thadam_data::body::BodyWriter;
use thadam_data::message::{Captured, Message, nanoseconds};
use thadam_data::step::{Derived, Findings, Output, Stepper, TICKS, Tick, source_of};
use thadam_plugin::{Batch, Class, Failure, Monitor, Needs, Rejection, Sink, async_trait};
use thadam_wal::Error;
use tokio::time::{Instant, sleep_until, timeout};

use super::checkpoints::Checkpoints;
use super::frames::FrameWriter;
use super::shared::Shared;
use crate::config::Fingerprint;

/// A batch costs two syncs, so a trickle gathers for this long.
const GATHER_FOR: Duration = Duration::from_millis(100);
const FRAME_BYTES: usize = 192 << 10;
const LOOK_FOR_ROOM_EVERY: Duration = Duration::from_millis(250);

/// A birth that older messages lack may have come since, so it is not asked for.
const RECENT_NS: i64 = 60_000_000_000;

/// Stores ticks.
pub struct Ticks(FrameWriter);

impl Ticks {
    pub fn new(shared: &Arc<Shared>) -> Self {
        Self(FrameWriter::new(shared, TICKS))
    }

    /// Tells the stages with these ids. A tick is small and rare, so it needs no room.
    pub fn tick(&mut self, stages: &[String], tick: Tick) -> Result<(), Error> {
        if stages.is_empty() {
            return Ok(());
        }
        let (mut body, payload) = (BodyWriter::default(), tick.payload());
        body.start(TICKS, fastrand::u128(..));
        for stage in stages {
            body.push(nanoseconds(SystemTime::now()), Message::new(stage, payload.as_bytes()));
        }
        self.0.commit(&body, SystemTime::now(), u64::MAX).map(drop)
    }
}

/// What a stage reads, and who takes its events.
#[derive(Hash)]
pub struct Wiring {
    /// The id of the source that its events come from.
    pub source: String,
    /// What the dataset that it reads says.
    pub input: Fingerprint,
    /// The sinks and stages that take its events, and which of those are stages.
    pub takers: Vec<String>,
    pub followers: Vec<String>,
    /// How far it may take the WAL beyond what the sources may. With that it can work off its input,
    /// and so make room, when the WAL is full of that input.
    pub beyond_budget: u64,
}

pub struct Stage {
    shared: Arc<Shared>,
    derived: Derived,
    wiring: Wiring,
    monitor: Monitor,
    results: FrameWriter,
    ticks: Ticks,
    output: Output,
    /// Absent after a failure, since the step may then be ahead of what is stored.
    state: Option<(Stepper, Checkpoints)>,
    tick_due: Option<Instant>,
}

impl Stage {
    pub fn new(
        shared: &Arc<Shared>,
        derived: Derived,
        wiring: Wiring,
        monitor: Monitor,
        random: u128,
    ) -> Self {
        let id = derived.dataset.id();
        Self {
            shared: Arc::clone(shared),
            results: FrameWriter::new(shared, &source_of(id)),
            ticks: Ticks::new(shared),
            output: Output::new(id, random),
            derived,
            wiring,
            monitor,
            state: None,
            tick_due: None,
        }
    }

    async fn restore(&mut self) -> Result<(Stepper, Checkpoints), Failure> {
        let Derived { definition, max_keys, dataset, .. } = self.derived.clone();
        let shared = Arc::clone(&self.shared);
        let (mut checkpoints, restored) = Checkpoints::open(&shared.dir, dataset.id(), max_keys)?;
        self.output.clear();
        let now_ns = nanoseconds(SystemTime::now());
        let mut stepper = match restored.stepper {
            Some(stepper) if *stepper.definition() == definition => stepper,
            Some(old) => {
                let latest_ns = old.latest_ns();
                let mut new =
                    self.start_afresh(old, "the step has changed", now_ns, latest_ns).await;
                checkpoints.save(&mut new)?;
                new
            }
            None if restored.is_damaged => {
                tracing::warn!(
                    "the checkpoint is damaged, so the step starts afresh, and its open windows or births are lost"
                );
                self.monitor.count_loss("checkpoints_damaged", 1);
                let mut new = Stepper::afresh(&definition, max_keys, 0, now_ns);
                checkpoints.save(&mut new)?;
                new
            }
            None => Stepper::new(&definition, max_keys, 0),
        };
        if stepper.next_message() > shared.wal.log().end() {
            // The WAL was deleted, and its numbers have started again.
            stepper.set_next_message(0);
            checkpoints.save(&mut stepper)?;
        }
        self.monitor.detail("keys", stepper.keys().to_string());
        if let Some(findings) = stepper.take_findings() {
            // A counter that starts at 0 shows its first rise to Prometheus.
            self.count(&findings);
        }
        Ok((stepper, checkpoints))
    }

    /// Closes what `old` has open, for a step that may lack events with times up to `lacks_ns`.
    async fn start_afresh(
        &mut self,
        mut old: Stepper,
        why: &str,
        now_ns: i64,
        lacks_ns: i64,
    ) -> Stepper {
        tracing::warn!(
            keys = old.keys(),
            "{why}, so it starts afresh; its open windows close as `uncertain`"
        );
        old.cut_short(now_ns);
        self.close_due(&mut old).await;
        self.store().await;
        let Derived { definition, max_keys, .. } = &self.derived;
        Stepper::afresh(definition, *max_keys, old.next_message(), lacks_ns)
    }

    /// Keeps a window from being `good` with input missing, or with values from both sides of an edit.
    async fn check_input(&mut self, mut stepper: Stepper, batch: &Batch) -> Stepper {
        let lost = self.shared.wal.log().backlog(self.derived.dataset.id()).losses;
        let mark = self.wiring.input.and((lost.dropped, lost.damaged, lost.skipped)).into();
        if let Some(first) = batch.messages().next()
            && stepper.note_input(mark)
        {
            let why = "the step's input has a gap, or its dataset was edited";
            let lacks_ns = stepper.latest_ns().max(first.time_ns);
            stepper = self.start_afresh(stepper, why, first.time_ns, lacks_ns).await;
            stepper.note_input(mark);
        }
        stepper
    }

    async fn close_due(&mut self, stepper: &mut Stepper) {
        loop {
            if self.output.body().bytes().len() >= FRAME_BYTES {
                self.store().await;
            }
            if !stepper.close_one(&mut self.output) {
                return;
            }
        }
    }

    /// Waits until the results so far are synced.
    async fn store(&mut self) {
        let shared = Arc::clone(&self.shared);
        while self.output.body().count() > 0 {
            let delivery = shared.delivery.notified();
            // With none of its results waiting, one more frame is the way out of any full WAL.
            let is_awaited =
                self.wiring.takers.iter().all(|it| shared.wal.log().backlog(it).waiting == 0);
            let beyond_budget = if is_awaited { u64::MAX } else { self.wiring.beyond_budget };
            let Err(error) =
                self.results.commit(self.output.body(), SystemTime::now(), beyond_budget)
            else {
                self.monitor.set_trouble(None);
                self.monitor.count("results", self.output.body().count().into());
                return self.output.clear();
            };
            self.monitor.set_trouble(Some(error.to_string()));
            timeout(LOOK_FOR_ROOM_EVERY, delivery).await.ok();
        }
    }

    fn count(&self, findings: &Findings) {
        // Gaps are routine at QoS 0, and as a count of loss would keep its alert firing.
        self.monitor.count("sequence_gaps", findings.sequence_gaps);
        self.monitor.count("values_in_doubt", findings.values_in_doubt);
        self.monitor.count("stale_deaths", findings.stale_deaths);
    }

    fn report(&self, findings: Findings, batch: &Batch) {
        self.count(&findings);
        if let Some(gap) = findings.last_gap {
            tracing::warn!("a node's messages were lost or came out of order; `status` names it");
            self.monitor.detail("last_gap", gap);
        }
        if let Some(doubt) = findings.new_doubt {
            tracing::warn!(
                "{doubt}, so a birth may have been lost; values that rest on the old one are \
                 `uncertain` until the next, which `rebirth: true` on the source asks for"
            );
        }
        if let Some(node) = findings.node_in_doubt {
            self.monitor.detail("last_in_doubt", node);
        }
        let now_ns = nanoseconds(SystemTime::now());
        let is_recent = |it: Captured<'_>| now_ns.saturating_sub(it.time_ns) < RECENT_NS;
        if !findings.missing_births.is_empty()
            && batch.messages().any(is_recent)
            && let Some(source) = self.shared.layout().source(&self.wiring.source)
        {
            let rebirths = source.health.rebirths();
            findings.missing_births.iter().for_each(|node| rebirths.ask(node));
        }
    }

    /// Writes a tick if one is due. Returns when the next is, while something waits for one.
    fn keep_time(&mut self) -> Option<Instant> {
        let now = Instant::now();
        let every = self.state.as_ref().and_then(|(stepper, _)| stepper.tick_every());
        let Some(every) = every else {
            self.tick_due = None;
            return None;
        };
        let due = *self.tick_due.get_or_insert(now + every);
        if due <= now {
            // Ticks that were missed are not made up for, or they would follow newer events.
            self.tick_due = Some(now + every);
            let (shared, layout) = (&self.shared, self.shared.layout());
            let source = layout.source(&self.wiring.source);
            // A source shows as blocked only once the WAL has been full for a while.
            if source.is_some_and(|it| it.health.has_run_for(every))
                && !shared.wal_is_full.load(Relaxed)
            {
                let own = [self.derived.dataset.id().to_owned()];
                // Without it, time only passes more slowly.
                self.ticks.tick(&own, Tick::Passed(every)).ok();
            }
        }
        self.tick_due
    }
}

/// What a new stage would store for `batch` if its input then ended, and the events that it would
/// reject.
pub fn preview_stage(derived: &Derived, batch: &mut Batch) -> (BodyWriter, Vec<Rejection>) {
    let mut stepper = Stepper::new(&derived.definition, derived.max_keys, 0);
    let (mut output, mut rejections) = (Output::new(derived.dataset.id(), 0), Vec::new());
    let mut events = batch.events();
    while let Some(event) = events.read() {
        let pushed = stepper.push(&event, false, &mut output);
        rejections.extend(pushed.err().map(|reason| Rejection::new(event.key, reason)));
        while stepper.close_one(&mut output) {}
    }
    stepper.end_input();
    while stepper.close_one(&mut output) {}
    (output.into_body(), rejections)
}

#[async_trait]
impl Sink for Stage {
    fn class(&self) -> Class {
        Class::AtLeastOnce
    }

    fn needs(&self) -> Needs {
        let mut needs = Needs::default();
        needs.max_wait = GATHER_FOR;
        needs
    }

    async fn open(&mut self) -> Result<(), Failure> {
        self.state = None;
        self.state = Some(self.restore().await?);
        Ok(())
    }

    async fn write(&mut self, batch: &mut Batch) -> Result<Vec<Rejection>, Failure> {
        let Some((mut stepper, mut checkpoints)) = self.state.take() else {
            return Err(Failure::transient("the stage is not open"));
        };
        let is_late = batch.is_late();
        stepper = self.check_input(stepper, batch).await;
        let end = batch.messages().map(|captured| captured.sequence + 1).max().unwrap_or(0);
        let needs_envelopes = stepper.needs_envelopes();
        let (mut events, progress) = batch.events_and_progress();
        if !needs_envelopes {
            events = events.without_envelopes();
        }
        while let Some(event) = events.read() {
            if let Err(reason) = stepper.push(&event, is_late, &mut self.output) {
                progress.reject(Rejection::new(event.key, reason));
            }
            let tick = Tick::of(&event);
            if tick.is_some() {
                progress.leave_uncounted(event.key);
            }
            self.close_due(&mut stepper).await;
            if tick == Some(Tick::Ended) && event.captured.sequence >= stepper.next_message() {
                self.store().await;
                self.ticks.tick(&self.wiring.followers, Tick::Ended).map_err(Failure::transient)?;
            }
        }
        self.store().await;
        stepper.set_next_message(stepper.next_message().max(end));
        checkpoints.save(&mut stepper)?;

        self.monitor.detail("keys", stepper.keys().to_string());
        let evictions = stepper.take_evictions();
        if evictions > 0 {
            self.monitor.count("evictions", evictions);
            tracing::warn!(
                evictions,
                "there are more keys than `max_keys`, or more births than fit, so some give way"
            );
        }
        if let Some(findings) = stepper.take_findings() {
            self.report(findings, batch);
        }
        self.state = Some((stepper, checkpoints));
        self.keep_time();
        Ok(batch.progress().finish())
    }

    async fn idle(&mut self) -> Failure {
        while let Some(due) = self.keep_time() {
            sleep_until(due).await;
        }
        std::future::pending().await
    }
}
