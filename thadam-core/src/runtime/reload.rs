//! Puts another config in force while the pipeline runs, as `plan` says.
//!
//! 1. Everything that can refuse the config comes first, and changes nothing.
//! 2. The sources that change are closed, so that what they still hold is owed under the old config.
//! 3. Between two frames, and in memory, what is owed changes as a start would change it.
//! 4. New plugins open once the old ones have closed.
//!
//! The new rules are durable before the first frame under them, and a new cursor before its first
//! write. So a kill at any point leaves what a start with either config can go on from.

use std::fmt::Display;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::{Arc, PoisonError, RwLockWriteGuard};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use thadam_wal::{Options, Readers};

use super::error::Error;
use super::launch::{self, Launch, STOP_WITHIN};
use super::layout::{Layout, Plugin};
use super::plan::{Difference, Digest, Ended, Plan};
use super::prerequisites;
use super::shared::Shared;
use super::stages;
use super::status::State;
use super::threads::Threads;
use crate::config::{Pipeline, Problem};
use crate::lock::lock;
use crate::owed::Configured;

/// How long capture is held, at most, so that a sink which is removed can finish.
const DRAIN_WITHIN: Duration = Duration::from_secs(2);

/// How long the answer waits to tell whether the new plugins work.
const OPEN_WITHIN: Duration = Duration::from_secs(3);

const LOOK_EVERY: Duration = Duration::from_millis(2);

/// What a reload did.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Reloaded {
    /// Empty if the config says the same as before.
    pub differences: Vec<Difference>,
    /// Those of the config, and the plugins that were started and do not run yet.
    pub warnings: Vec<String>,
}

/// Holds capture back until it is dropped.
struct HeldCapture<'a>(&'a Shared);

pub fn refusal(reasons: impl Display) -> Error {
    Error::Usage(format!("nothing was reloaded, and the pipeline runs on as it was:\n{reasons}"))
}

/// Replaces the config that is `in_force`, and also returns the plugins that it started. The caller
/// keeps other reloads, and operators' changes, away meanwhile. The sinks `to_skip` are removed
/// whatever they are owed.
pub fn apply(
    shared: &Arc<Shared>,
    threads: &Threads,
    in_force: &mut Digest,
    pipeline: Pipeline,
    to_skip: &[String],
) -> Result<(Reloaded, Vec<Arc<Plugin>>), Error> {
    let (old, digest) = (shared.layout(), Digest::of(&pipeline));
    let plan = Plan::between(in_force, &digest, &ended(&old));
    if !plan.needs_restart.is_empty() {
        return Err(refusal(format_args!(
            "a change to `{}` needs a restart; restart the pipeline, or undo that and reload",
            plan.needs_restart.join("`, `")
        )));
    }
    if let Some(id) = to_skip.iter().find(|id| !plan.removes_sink(id)) {
        return Err(refusal(format_args!(
            "--skip is for a sink that this reload removes, and `{id}` is none; use `thadam skip`"
        )));
    }
    let unmet = prerequisites::unmet(&pipeline, &plan);
    if !unmet.is_empty() {
        return Err(refusal(unmet.join("\n")));
    }
    let readers = Readers::look_up(&shared.dir, &launch::cursors(&pipeline))?;
    let (configured, options) = (Configured::by(&pipeline), stages::wal_options(&pipeline));
    let mut warnings = Vec::from_iter(pipeline.warnings.iter().map(Problem::without_severity));
    let mut launch = Launch::prepare(shared, pipeline, &plan)?;

    let mut removed = Vec::from_iter(old.sinks.iter().map(|sink| &*sink.plugin));
    removed.retain(|sink| plan.removes_sink(&sink.id) && !to_skip.contains(&sink.id));
    let held = (!removed.is_empty()).then(|| HeldCapture::new(shared));
    let (mut routing, owed) = drain(shared, &removed);
    if !owed.is_empty() {
        let reasons = owed.iter().map(|(sink, owed)| owed.why_it_stays(sink));
        return Err(refusal(Vec::from_iter(reasons).join("\n")));
    }

    let closing = Vec::from_iter(old.sources.iter().filter(|it| !plan.keeps_source(&it.id)));
    if !closing.is_empty() {
        drop(routing);
        closing.iter().for_each(|source| source.stop.cancel());
        wait_until(STOP_WITHIN, || closing.iter().all(|source| source.ended.is_cancelled()));
        // One that still waits for room says so again.
        shared.wal_is_full.store(false, Relaxed);
        let owed;
        (routing, owed) = drain(shared, &removed);
        warnings.extend(owed.iter().map(|(sink, owed)| owed.what_it_leaves(sink)));
    }
    let stopped_sinks = old.sinks.iter().filter(|sink| !plan.keeps_sink(&sink.plugin.id));
    stopped_sinks.for_each(|sink| sink.plugin.stop.cancel());
    switch(shared, &mut launch, &readers, options, &configured);
    *routing += 1;
    drop((routing, held));
    *in_force = digest;

    let started = launch.plugins();
    // Capture does not wait for the cursors' files, or for quarantine.
    let spawned = launch.start_sources(shared, threads);
    warnings.extend(to_skip.iter().filter_map(|id| skip(shared, &old, id)));
    let saved = shared.wal.save_readers(&readers, &plan.changed_sinks());
    let saved = saved.and(shared.owed.save());
    warnings.extend(saved.err().map(|error| format!("{error}; that is tried again")));
    shared.quarantine.configure(&launch.layout.storage);
    shared.quarantine.maintain(shared.wal.log());
    shared.keep_plugin_losses();

    let spawned = spawned.and(launch.start_sinks(shared, threads));
    warnings.extend(spawned.err().map(|error| format!("{error}; reload again to start it")));
    shared.wake_sinks();
    shared.reloaded.notify_waiters();
    Ok((Reloaded { differences: plan.differences, warnings }, started))
}

fn ended(layout: &Layout) -> Ended {
    let sources = layout.sources.iter().filter(|source| source.ended.is_cancelled());
    let sinks = layout.sinks.iter();
    let sinks = sinks.filter(|it| it.input_ended.is_cancelled() || it.plugin.ended.is_cancelled());
    Ended {
        sources: sources.map(|source| source.id.clone()).collect(),
        sinks: sinks.map(|sink| sink.plugin.id.clone()).collect(),
    }
}

/// Changes what is owed, and how it is decoded, together. No frame may be committed meanwhile.
fn switch(
    shared: &Shared,
    launch: &mut Launch,
    readers: &Readers,
    options: Options,
    configured: &Configured,
) {
    let (sinks, batches): (Vec<_>, Vec<_>) = launch.edits.drain(..).unzip();
    let mut edited = Vec::from_iter(sinks.iter().map(|sink| lock(&sink.edited)));
    shared.wal.set_readers(readers, options, |cursors, end| {
        shared.owed.reconfigure(configured, cursors, end);
    });
    shared.set_layout(Arc::clone(&launch.layout));
    edited.iter_mut().zip(batches).for_each(|(edited, batches)| **edited = Some(batches));
}

/// Gives up the backlog of a sink that was in the `old` layout, and tells of any.
fn skip(shared: &Shared, old: &Layout, id: &str) -> Option<String> {
    let sink = old.name_of_sink(id);
    match shared.wal.log().skip(id, None) {
        Ok(0) => None,
        Ok(count) => Some(format!("{sink} has skipped {}", counted(count, "message", "messages"))),
        Err(error) => Some(format!("{error}; what {sink} has skipped is not all counted")),
    }
}

/// What a sink has yet to send.
struct Unsent {
    messages: u64,
    retries: u64,
}

/// Gives the `removed` sinks a moment to finish, unless one of them is down. Returns what they have
/// yet to send, and the lock that keeps that from growing.
fn drain<'a>(
    shared: &'a Shared,
    removed: &[&'a Plugin],
) -> (RwLockWriteGuard<'a, u64>, Vec<(&'a Plugin, Unsent)>) {
    let began = Instant::now();
    loop {
        let routing = shared.routing.write().unwrap_or_else(PoisonError::into_inner);
        let unsent = removed.iter().map(|&sink| (sink, Unsent::of(shared, &sink.id)));
        let unsent = Vec::from_iter(unsent.filter(|(_, it)| it.messages + it.retries > 0));
        let is_down = unsent.iter().any(|(sink, _)| sink.health.is_troubled());
        if unsent.is_empty() || is_down || began.elapsed() >= DRAIN_WITHIN {
            return (routing, unsent);
        }
        drop(routing);
        std::thread::sleep(LOOK_EVERY);
    }
}

impl Unsent {
    fn of(shared: &Shared, sink: &str) -> Self {
        Self {
            messages: shared.wal.log().backlog(sink).waiting,
            retries: shared.quarantine.summary().sink(sink).totals.retrying,
        }
    }

    fn why_it_stays(&self, sink: &Plugin) -> String {
        let (role, id) = (sink.role.name(), &sink.id);
        let (what, command) = match self.messages {
            0 => (
                format!("{} to retry", counted(self.retries, "entry", "entries")),
                "quarantine purge",
            ),
            messages => (format!("{} waiting", counted(messages, "message", "messages")), "skip"),
        };
        format!(
            "{role} `{id}` cannot be removed, since it has {what}: let it finish, or give that up \
             with `thadam {command} CONFIG --sink {id}`, and reload again. While more keeps coming, \
             add `--skip {id}` to the reload. If it was renamed, restart the pipeline, which keeps \
             its backlog"
        )
    }

    fn what_it_leaves(&self, sink: &Plugin) -> String {
        format!(
            "{} `{}` was removed before it could send {} that a closing source still held; to \
             send that, put it back before the WAL needs the space",
            sink.role.name(),
            sink.id,
            counted(self.messages, "message", "messages"),
        )
    }
}

fn counted(count: u64, one: &str, several: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { several })
}

impl<'a> HeldCapture<'a> {
    fn new(shared: &'a Shared) -> Self {
        shared.capture_is_held.store(true, Relaxed);
        shared.wake_sinks();
        Self(shared)
    }
}

impl Drop for HeldCapture<'_> {
    fn drop(&mut self) {
        self.0.capture_is_held.store(false, Relaxed);
        self.0.delivery.notify_waiters();
    }
}

/// Waits a moment for the plugins that were `started`, and tells of each that does not run.
pub fn troubles(started: &[Arc<Plugin>]) -> Vec<String> {
    let state = |plugin: &Plugin| match plugin.has_begun.load(Acquire) {
        true => plugin.health.state(),
        false => (State::Retrying, None),
    };
    let current = || started.iter().filter(|plugin| !plugin.stop.is_cancelled());
    wait_until(OPEN_WITHIN, || current().all(|it| state(it) != (State::Retrying, None)));
    let trouble = |plugin: &Arc<Plugin>| {
        let what = match state(plugin) {
            (State::Running | State::Stopped, _) => return None,
            (_, None) => "has yet to open".to_owned(),
            (_, Some(error)) => format!("does not run: {error}"),
        };
        Some(format!("{} `{}` {what}", plugin.role.name(), plugin.id))
    };
    current().filter_map(trouble).collect()
}

fn wait_until(limit: Duration, condition: impl Fn() -> bool) {
    let began = Instant::now();
    while !condition() && began.elapsed() < limit {
        std::thread::sleep(LOOK_EVERY);
    }
}
