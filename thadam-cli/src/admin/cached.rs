//! An answer that takes disk reads to make. A request gets the last one at once, and never waits.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use serde::Serialize;
use serde_json::{Value, json};

/// After a reading, the next waits this many times as long as it took, so that however many pages
/// are open, they take a twentieth of a core.
const REST_FACTOR: u32 = 19;
const LEAST_REST: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Cached(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    last: Option<Reading>,
    is_reading: bool,
}

struct Reading {
    began: Instant,
    next_due: Instant,
    found: Result<Value, String>,
}

impl Cached {
    /// The last reading and its age, or null before the first. If another is due, `read` makes it
    /// on a thread of its own, and there is only ever one: a disk that hangs holds up nothing else.
    pub fn get<T: Serialize>(
        &self,
        read: impl FnOnce() -> anyhow::Result<T> + Send + 'static,
    ) -> String {
        let mut state = lock(&self.0);
        let is_due = state.last.as_ref().is_none_or(|last| last.next_due <= Instant::now());
        if is_due && !state.is_reading {
            let shared = Arc::clone(&self.0);
            let thread = std::thread::Builder::new().name("admin-reading".to_owned());
            let started = thread.spawn(move || {
                let last = Some(Reading::of(read));
                *lock(&shared) = State { last, is_reading: false };
            });
            state.is_reading = started.is_ok();
        }
        let answer = state.last.as_ref().map(|Reading { began, found, .. }| {
            json!({
                "age_seconds": began.elapsed().as_secs_f64(),
                "found": found.as_ref().ok(),
                "error": found.as_ref().err(),
            })
        });
        Value::from(answer).to_string()
    }
}

impl Reading {
    fn of<T: Serialize>(read: impl FnOnce() -> anyhow::Result<T>) -> Self {
        let began = Instant::now();
        let found = read().and_then(|found| Ok(serde_json::to_value(found)?));
        let next_due = Instant::now() + LEAST_REST.max(began.elapsed() * REST_FACTOR);
        Self { began, next_due, found: found.map_err(|error| format!("{error:#}")) }
    }
}

fn lock(state: &Mutex<State>) -> MutexGuard<'_, State> {
    state.lock().unwrap_or_else(PoisonError::into_inner)
}
