//! One plugin's state, rate and last error. Every change of state is logged here.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use thadam_plugin::{Failure, Monitor, Rebirths, Report, Severity};
use tokio::time::Instant;

use super::plugin_losses::Counts;
use super::status::{PluginStatus, State};
use crate::config::Label;
use crate::lock::lock;

/// A rate is taken over at least this long, from samples that are at least a second apart.
const RATE_OVER: Duration = Duration::from_secs(4);

/// A write that takes this long means that the disk hangs.
const HUNG_AFTER: Duration = Duration::from_secs(5);

const TRIES_AGAIN_WITHIN: Duration = Duration::from_secs(1);

/// It goes on through reloads, for each plugin that has the same id.
pub struct Health {
    /// A sink's events for quarantine, and those that its datasets leave out.
    pub rejected: AtomicU64,
    pub filtered: AtomicU64,
    /// Messages captured or events delivered.
    total: Arc<AtomicU64>,
    inner: Mutex<Inner>,
}

#[derive(Default)]
struct Inner {
    monitor: Monitor,
    /// What the plugins before this one counted, in this run.
    replaced: Report,
    state: State,
    last_error: Option<String>,
    failures: u64,
    troubled_since: Option<Instant>,
    running_since: Option<Instant>,
    /// When it last said that it is held.
    held_at: Option<Instant>,
    /// To what, and since when.
    writing: Option<(&'static str, Instant)>,
    samples: VecDeque<(Instant, u64)>,
    /// What the plugin had counted as lost before this run, once that is known.
    earlier_losses: Option<Counts>,
}

impl Default for Health {
    fn default() -> Self {
        let samples = [(Instant::now(), 0)].into();
        let inner = Inner { state: State::Retrying, samples, ..Inner::default() };
        let (rejected, filtered, total) = Default::default();
        Self { rejected, filtered, total, inner: Mutex::new(inner) }
    }
}

impl Health {
    /// From now on it tells of the plugin with this `monitor`, which has yet to open.
    pub fn begin(&self, monitor: Monitor) {
        let mut inner = self.lock();
        inner.replaced = inner.report();
        inner.monitor = monitor;
        inner.state = State::Retrying;
        inner.last_error = None;
        inner.troubled_since = None;
    }

    /// Counts messages captured or events delivered.
    pub fn moved(&self, count: u64) {
        self.total.fetch_add(count, Relaxed);
    }

    /// The same count, for a batch to add to as its events are accepted.
    pub fn counter(&self) -> Arc<AtomicU64> {
        Arc::clone(&self.total)
    }

    pub fn rebirths(&self) -> Rebirths {
        self.lock().monitor.rebirths()
    }

    pub fn total(&self) -> u64 {
        self.total.load(Relaxed)
    }

    pub fn running(&self) {
        let mut inner = self.lock();
        let (before, troubled_since) = (inner.state, inner.troubled_since.take());
        inner.state = State::Running;
        if before != State::Running {
            inner.running_since = Some(Instant::now());
        }
        drop(inner);
        if let Some(since) = troubled_since {
            tracing::info!("recovered after {:.1} s", since.elapsed().as_secs_f64());
        } else if before != State::Running {
            tracing::info!("running");
        }
    }

    /// Whether it has been neither stopped, retrying nor blocked for this long.
    pub fn has_run_for(&self, time: Duration) -> bool {
        let inner = self.lock();
        inner.state == State::Running && inner.running_since.is_some_and(|it| it.elapsed() >= time)
    }

    /// With the last error.
    pub fn state(&self) -> (State, Option<String>) {
        let inner = self.lock();
        (inner.state, inner.last_error.clone())
    }

    /// Whether it has failed or been held, and has not recovered.
    pub fn is_troubled(&self) -> bool {
        self.lock().troubled_since.is_some()
    }

    pub fn failed(&self, failure: &Failure) {
        self.lock().failures += 1;
        if failure.is_fatal() {
            self.set(State::Failed, &failure.message);
            tracing::error!("{failure}; trying again in a minute");
        } else {
            let refused = failure.severity == Severity::Refused;
            self.set(if refused { State::Blocked } else { State::Retrying }, &failure.message);
            tracing::warn!("{failure}");
        }
    }

    /// Enters a state that is checked over and over, and so is logged only as it begins.
    pub fn held(&self, state: State, why: String) {
        self.lock().held_at = Some(Instant::now());
        if self.set(state, &why) != state {
            tracing::warn!("{why}");
        }
    }

    /// Whether it is shown as blocked, but has not tried again for a while.
    pub fn has_stopped_trying(&self) -> bool {
        let inner = self.lock();
        let is_idle = inner.writing.is_none()
            && inner.held_at.is_some_and(|at| at.elapsed() > TRIES_AGAIN_WITHIN);
        inner.state == State::Blocked && is_idle
    }

    pub fn stopped(&self) {
        self.lock().state = State::Stopped;
    }

    /// Does `write`, and shows the plugin as blocked if that hangs.
    pub fn while_writing<T>(&self, to: &'static str, write: impl FnOnce() -> T) -> T {
        self.lock().writing = Some((to, Instant::now()));
        let result = write();
        self.lock().writing = None;
        result
    }

    /// Asks for `losses` only the first time.
    pub fn know_earlier_losses(&self, losses: impl FnOnce() -> Counts) {
        self.lock().earlier_losses.get_or_insert_with(losses);
    }

    /// What the plugin has counted as lost, in this run and before it.
    pub fn losses(&self) -> Counts {
        self.lock().losses()
    }

    pub fn status(&self, label: &Label) -> PluginStatus {
        let mut inner = self.lock();
        let mut report = inner.report();
        report.losses = inner.losses();
        report.counters.extend(report.losses.clone());
        let hung = inner.writing.filter(|(_, since)| since.elapsed() > HUNG_AFTER);
        let hung = hung.map(|(to, since)| {
            format!(
                "a write to {to} has taken {} s so far, and all waits for it: check the disk and \
                 the kernel's log",
                since.elapsed().as_secs()
            )
        });
        let trouble = hung.or(report.trouble.clone());
        let mut status = PluginStatus {
            state: inner.state,
            rate: inner.rate(Instant::now(), self.total()),
            last_error: inner.last_error.clone(),
            failures: inner.failures,
            report,
            ..PluginStatus::stopped(label)
        };
        status.show_trouble(trouble);
        status
    }

    /// Returns the state before.
    fn set(&self, state: State, error: &str) -> State {
        let mut inner = self.lock();
        inner.last_error = Some(error.to_owned());
        inner.troubled_since.get_or_insert_with(Instant::now);
        std::mem::replace(&mut inner.state, state)
    }

    fn lock(&self) -> MutexGuard<'_, Inner> {
        lock(&self.inner)
    }
}

fn add(sums: &mut Counts, more: &Counts) {
    for (name, count) in more {
        let sum = sums.entry(name.clone()).or_default();
        *sum = sum.saturating_add(*count);
    }
}

impl Inner {
    /// With the counts of this whole run.
    fn report(&self) -> Report {
        let mut report = self.monitor.report();
        add(&mut report.counters, &self.replaced.counters);
        add(&mut report.losses, &self.replaced.losses);
        report
    }

    fn losses(&self) -> Counts {
        let mut losses = self.earlier_losses.clone().unwrap_or_default();
        add(&mut losses, &self.report().losses);
        losses
    }

    fn rate(&mut self, now: Instant, total: u64) -> f64 {
        if self.samples.back().is_none_or(|(at, _)| now - *at >= Duration::from_secs(1)) {
            self.samples.push_back((now, total));
        }
        while self.samples.get(1).is_some_and(|(at, _)| now - *at >= RATE_OVER) {
            self.samples.pop_front();
        }
        let (since, before) = self.samples.front().copied().unwrap_or((now, total));
        let seconds = (now - since).as_secs_f64().max(1.0);
        (total.saturating_sub(before) as f64 / seconds * 10.0).round() / 10.0
    }
}
