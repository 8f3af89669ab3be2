//! One plugin's state, rate and last error. Every change of state is logged here.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use thadam_plugin::{Failure, Monitor, Rebirths, Severity};
use tokio::time::Instant;

use super::plugin_losses::Counts;
use super::status::{PluginStatus, State};
use crate::config::Label;

/// A rate is taken over at least this long, from samples that are at least a second apart.
const RATE_OVER: Duration = Duration::from_secs(4);

/// A write to the WAL that takes this long means that the disk hangs.
const HUNG_AFTER: Duration = Duration::from_secs(5);

const TRIES_AGAIN_WITHIN: Duration = Duration::from_secs(1);

pub struct Health {
    monitor: Monitor,
    /// Messages captured or events delivered.
    total: Arc<AtomicU64>,
    inner: Mutex<Inner>,
}

#[derive(Default)]
struct Inner {
    state: State,
    last_error: Option<String>,
    failures: u64,
    troubled_since: Option<Instant>,
    running_since: Option<Instant>,
    /// When it last said that it is held.
    held_at: Option<Instant>,
    writing_since: Option<Instant>,
    samples: VecDeque<(Instant, u64)>,
    /// What the plugin had counted as lost before this run.
    earlier_losses: Counts,
}

impl Health {
    pub fn new(monitor: Monitor) -> Self {
        let samples = [(Instant::now(), 0)].into();
        let inner = Inner { state: State::Retrying, samples, ..Inner::default() };
        Self { monitor, total: Arc::default(), inner: Mutex::new(inner) }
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
        self.monitor.rebirths()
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
        let is_idle = inner.writing_since.is_none()
            && inner.held_at.is_some_and(|at| at.elapsed() > TRIES_AGAIN_WITHIN);
        inner.state == State::Blocked && is_idle
    }

    pub fn stopped(&self) {
        self.lock().state = State::Stopped;
    }

    /// Does `write`, and shows the plugin as blocked if that hangs.
    pub fn while_writing<T>(&self, write: impl FnOnce() -> T) -> T {
        self.lock().writing_since = Some(Instant::now());
        let result = write();
        self.lock().writing_since = None;
        result
    }

    pub fn set_earlier_losses(&self, losses: Counts) {
        self.lock().earlier_losses = losses;
    }

    /// What the plugin has counted as lost, in this run and before it.
    pub fn losses(&self) -> Counts {
        let mut losses = self.lock().earlier_losses.clone();
        for (name, count) in self.monitor.report().losses {
            let total = losses.entry(name).or_default();
            *total = total.saturating_add(count);
        }
        losses
    }

    pub fn status(&self, label: &Label) -> PluginStatus {
        let mut report = self.monitor.report();
        report.losses = self.losses();
        report.counters.extend(report.losses.clone());
        let mut inner = self.lock();
        let hung = inner.writing_since.map(|since| since.elapsed()).filter(|it| *it > HUNG_AFTER);
        let hung = hung.map(|took| {
            format!(
                "a write to the WAL has taken {} s so far: check the disk and the kernel's log. \
                 Nothing is acknowledged meanwhile",
                took.as_secs()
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
        self.inner.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Inner {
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
