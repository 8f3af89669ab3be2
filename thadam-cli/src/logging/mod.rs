//! The log, on standard error.
//!
//! A thread of its own does the writing, so a reader that stalls costs lines and never holds up
//! capture.

mod limiter;
mod line;

use std::collections::VecDeque;
use std::io::{self, Write};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError, mpsc};
use std::time::{Duration, Instant};

use anyhow::Context as _;
use limiter::Limiter;
pub use line::Format;
use line::{Fields, Line, Plugin};
use tracing::span::{Attributes, Id};
use tracing::{Event, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tracing_subscriber::registry::LookupSpan;

use crate::progress;

const QUEUED_LINES: usize = 256;

/// With the four seconds that a pipeline may take to stop, this keeps an exit within five.
const FLUSH_WITHIN: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, Default, clap::Args)]
#[group(skip)]
pub struct Options {
    /// How to write the log, which goes to standard error
    #[arg(long, value_enum, value_name = "FORMAT", default_value_t)]
    pub log_format: Format,
    /// The least severe lines to log
    #[arg(long, value_enum, value_name = "LEVEL", default_value_t)]
    log_level: Level,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Level {
    Error,
    Warn,
    #[default]
    Info,
    Debug,
}

/// Dropping it writes what is queued or held back.
pub struct Log {
    queue: Arc<Queue>,
    /// Closed as the writer ends.
    ended: mpsc::Receiver<()>,
}

/// Logs the lines of Thadam's crates and of `plugin_crates`. Those of other libraries are left out,
/// since they may hold secrets, and say nothing that an operator can act on.
pub fn start(options: Options, plugin_crates: &[&str]) -> anyhow::Result<Log> {
    let level = match options.log_level {
        Level::Error => tracing::Level::ERROR,
        Level::Warn => tracing::Level::WARN,
        Level::Info => tracing::Level::INFO,
        Level::Debug => tracing::Level::DEBUG,
    };
    let queue = Arc::new(Queue::default());
    let our_crates = plugin_crates.iter().chain(&["thadam"]).map(|name| (*name, level));
    let our_crates = Targets::new().with_targets(our_crates);
    let subscriber = tracing_subscriber::registry().with(LineMaker(Arc::clone(&queue)));
    tracing::subscriber::set_global_default(subscriber.with(our_crates))?;

    let (alive, ended) = mpsc::sync_channel(0);
    let for_writer = Arc::clone(&queue);
    let writer = std::thread::Builder::new().name("log".to_owned()).spawn(move || {
        while let Some(line) = for_writer.next() {
            let text = line.render(options.log_format);
            // There is nowhere left to say that standard error has failed.
            progress::above(|| io::stderr().write_all(&text)).ok();
        }
        drop(alive);
    });
    writer.context("cannot start the log's thread")?;
    Ok(Log { queue, ended })
}

impl Drop for Log {
    fn drop(&mut self) {
        self.queue.close();
        self.ended.recv_timeout(FLUSH_WITHIN).ok();
    }
}

#[derive(Default)]
struct Queue {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    limiter: Limiter,
    lines: VecDeque<Line>,
    lost: u64,
    closed: bool,
}

impl State {
    fn enqueue(&mut self, lines: Vec<Line>) {
        let room = QUEUED_LINES.saturating_sub(self.lines.len());
        self.lost += lines.len().saturating_sub(room) as u64;
        self.lines.extend(lines.into_iter().take(room));
    }
}

impl Queue {
    fn offer(&self, event: &Event<'_>, line: Line) {
        let mut state = self.lock();
        let shown = state.limiter.admit(event.metadata().callsite(), line, Instant::now());
        state.enqueue(shown);
        self.changed.notify_one();
    }

    fn close(&self) {
        let mut state = self.lock();
        let summaries = state.limiter.release_all();
        state.enqueue(summaries);
        state.closed = true;
        self.changed.notify_one();
    }

    /// Waits for a line to write. With none held back, it sets no timer.
    fn next(&self) -> Option<Line> {
        let mut state = self.lock();
        loop {
            let summaries = state.limiter.expire(Instant::now());
            state.enqueue(summaries);
            if let Some(line) = state.lines.pop_front() {
                return Some(line);
            } else if state.lost > 0 {
                return Some(Line::about_lost(std::mem::take(&mut state.lost)));
            } else if state.closed {
                return None;
            }
            let due = state.limiter.next_summary();
            let pause =
                due.map_or(Duration::MAX, |due| due.saturating_duration_since(Instant::now()));
            state =
                self.changed.wait_timeout(state, pause).unwrap_or_else(PoisonError::into_inner).0;
        }
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Turns tracing's events into lines, each with the plugin whose span it happened in.
struct LineMaker(Arc<Queue>);

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for LineMaker {
    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, context: Context<'_, S>) {
        let mut fields = Fields::default();
        attributes.record(&mut fields);
        if let role @ ("source" | "sink" | "stage") = attributes.metadata().name()
            && let Some(span) = context.span(id)
        {
            span.extensions_mut().insert(Plugin { role, id: fields.take("id") });
        }
    }

    fn on_event(&self, event: &Event<'_>, context: Context<'_, S>) {
        let mut spans = context.event_scope(event).into_iter().flatten();
        let plugin = spans.find_map(|span| span.extensions().get::<Plugin>().cloned());
        self.0.offer(event, Line::of(event, plugin));
    }
}
