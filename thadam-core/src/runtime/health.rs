//! One plugin's state, rate and last error. Every change of state is logged here.

use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard, PoisonError};

use tokio::time::Instant;

use super::status::{PluginStatus, State};
use crate::config::Label;
use thadam_plugin::{Failure, Monitor};

const RATE_SECONDS: u64 = 5;

pub struct Health {
    started: Instant,
    monitor: Monitor,
    inner: Mutex<Inner>,
}

#[derive(Default)]
struct Inner {
    state: State,
    last_error: Option<String>,
    failures: u64,
    troubled_since: Option<Instant>,
    total: u64,
    /// What moved in each of the last few seconds since the start.
    recent: VecDeque<(u64, u64)>,
}

impl Health {
    pub fn new(monitor: Monitor) -> Self {
        let inner = Inner { state: State::Retrying, ..Inner::default() };
        Self { started: Instant::now(), monitor, inner: Mutex::new(inner) }
    }

    /// Counts messages captured or events delivered.
    pub fn moved(&self, count: u64, now: Instant) {
        let second = (now - self.started).as_secs();
        let mut inner = self.lock();
        inner.total += count;
        match inner.recent.back_mut() {
            Some((newest, moved)) if *newest == second => *moved += count,
            _ => {
                inner.recent.retain(|(earlier, _)| earlier + RATE_SECONDS > second);
                inner.recent.push_back((second, count));
            }
        }
    }

    pub fn total(&self) -> u64 {
        self.lock().total
    }

    pub fn running(&self) {
        let mut inner = self.lock();
        let (before, troubled_since) = (inner.state, inner.troubled_since.take());
        inner.state = State::Running;
        drop(inner);
        if let Some(since) = troubled_since {
            tracing::info!("recovered after {:.1} s", since.elapsed().as_secs_f64());
        } else if before != State::Running {
            tracing::info!("running");
        }
    }

    pub fn failed(&self, failure: &Failure) {
        self.lock().failures += 1;
        if failure.is_fatal() {
            self.set(State::Failed, &failure.message);
            tracing::error!("{failure}; trying again in a minute");
        } else {
            self.set(State::Retrying, &failure.message);
            tracing::warn!("{failure}");
        }
    }

    /// Enters a state that is checked over and over, and so is logged only as it begins.
    pub fn held(&self, state: State, why: String) {
        if self.set(state, &why) != state {
            tracing::warn!("{why}");
        }
    }

    pub fn stopped(&self) {
        self.lock().state = State::Stopped;
    }

    pub fn status(&self, label: &Label) -> PluginStatus {
        let elapsed = self.started.elapsed();
        let from = elapsed.as_secs().saturating_sub(RATE_SECONDS - 1);
        let inner = self.lock();
        let recent = inner.recent.iter().filter(|(second, _)| *second >= from);
        let moved: u64 = recent.map(|(_, moved)| moved).sum();
        let seconds = (elapsed.as_secs_f64() - from as f64).max(1.0);
        PluginStatus {
            state: inner.state,
            rate: (moved as f64 / seconds * 10.0).round() / 10.0,
            last_error: inner.last_error.clone(),
            failures: inner.failures,
            report: self.monitor.report(),
            ..PluginStatus::stopped(label)
        }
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
