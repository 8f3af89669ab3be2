//! From a built pipeline to its layout and its threads, at a start and at a reload alike.

use std::sync::Arc;
use std::sync::atomic::Ordering::Release;
use std::time::Duration;

use thadam_data::step::Tick;
use thadam_plugin::{Batch, Capture, Class, Failure, Monitor};
use thadam_wal::Resume;
use tokio::time::{Instant, timeout};

use super::error::Error;
use super::intake::Intake;
use super::layout::{Layout, Plugin, Role, SinkShared};
use super::plan::Plan;
use super::shared::Shared;
use super::stage::{Stage, Ticks};
use super::threads::Threads;
use super::{sink, source, stages};
use crate::config::{BuiltSink, BuiltSource, Pipeline};

/// A plugin that takes longer than this to stop is stuck.
pub const STOP_WITHIN: Duration = Duration::from_secs(4);

/// A config that is ready to be put in force. Making one changes nothing.
pub struct Launch {
    pub layout: Arc<Layout>,
    /// The sinks that go on, and need other batches.
    pub edits: Vec<(Arc<SinkShared>, [Batch; 2])>,
    sources: Vec<(Arc<Plugin>, BuiltSource, Capture)>,
    sinks: Vec<(Arc<SinkShared>, BuiltSink, [Batch; 2])>,
}

/// The id of each sink and stage, and where it resumes if its cursor is lost.
pub fn cursors(pipeline: &Pipeline) -> Vec<(&str, Resume)> {
    let resumes = pipeline.sinks.iter().map(|built| match built.sink.class() {
        Class::AtLeastOnce => Resume::Oldest,
        Class::AtMostOnce => Resume::Newest,
    });
    pipeline.storage.sinks.iter().map(|sink| sink.id.as_str()).zip(resumes).collect()
}

/// For each sink, one batch for its backlog and one for retries.
fn batches(pipeline: &Pipeline) -> Vec<[Batch; 2]> {
    let sinks = 0..pipeline.sinks.len();
    sinks.map(|index| [pipeline.batch_for(index), pipeline.batch_for(index)]).collect()
}

impl Launch {
    /// Where `plan` keeps a running plugin, the one that `pipeline` has built is dropped unopened.
    pub fn prepare(shared: &Arc<Shared>, pipeline: Pipeline, plan: &Plan) -> Result<Self, Error> {
        let (old, batches) = (shared.layout(), batches(&pipeline));
        let places = Vec::from_iter(
            pipeline.sinks.iter().map(|it| Some(stages::wiring(&pipeline, it.stage.as_ref()?))),
        );
        let storage = &pipeline.storage;
        let mut layout = Layout::empty(storage.clone());
        let (mut sources, mut sinks, mut edits) = (Vec::new(), Vec::new(), Vec::new());

        for (label, built) in storage.sources.iter().zip(pipeline.sources) {
            let id = &label.id;
            if let Some(kept) = old.source(id).filter(|_| plan.keeps_source(id)) {
                layout.sources.push(Arc::clone(kept));
                continue;
            }
            let plugin = shared.new_plugin(Role::Source, id);
            let log = Box::new(Intake::new(Arc::clone(shared), Arc::clone(&plugin)));
            let capture =
                Capture::new(log, id, built.monitor.clone(), storage.linger, random_id()?);
            layout.sources.push(Arc::clone(&plugin));
            sources.push((plugin, built, capture));
        }

        let built_sinks = pipeline.sinks.into_iter().zip(places).zip(batches);
        for (label, ((mut built, wiring), batches)) in storage.sinks.iter().zip(built_sinks) {
            let id = &label.id;
            layout.datasets.push(built.datasets.clone());
            layout.stages.extend(built.stage.clone());
            if let Some(kept) = old.sink(id).filter(|_| plan.keeps_sink(id)) {
                layout.sinks.push(Arc::clone(kept));
                edits.extend(plan.edits_sink(id).then(|| (Arc::clone(kept), batches)));
                continue;
            }
            let mut role = Role::Sink;
            if let Some((derived, wiring)) = built.stage.clone().zip(wiring) {
                role = Role::Stage(derived.dataset.steps());
                let monitor = built.monitor.clone();
                built.sink = Box::new(Stage::new(shared, derived, wiring, monitor, random_id()?));
            }
            let own = Arc::new(SinkShared {
                plugin: shared.new_plugin(role, id),
                class: built.sink.class(),
                wake: Default::default(),
                input_ended: Default::default(),
                edited: Default::default(),
            });
            layout.sinks.push(Arc::clone(&own));
            sinks.push((own, built, batches));
        }
        layout.loaded = Instant::now();
        Ok(Self { layout: Arc::new(layout), edits, sources, sinks })
    }

    /// The plugins that it starts.
    pub fn plugins(&self) -> Vec<Arc<Plugin>> {
        let sources = self.sources.iter().map(|(plugin, ..)| plugin);
        sources.chain(self.sinks.iter().map(|(own, ..)| &own.plugin)).cloned().collect()
    }

    /// Call it once its layout is in force. It starts all that it can, and returns the first error.
    pub fn start_sources(&mut self, shared: &Arc<Shared>, threads: &Threads) -> Result<(), Error> {
        let (stopping, mut result) = (threads.stopping(), Ok(()));
        for (plugin, built, capture) in self.sources.drain(..) {
            let (shared, own, stopping) =
                (Arc::clone(shared), Arc::clone(&plugin), stopping.clone());
            result = result.and(threads.spawn_plugin(&plugin, async move || {
                if !begin(&own, stopping, &built.monitor).await {
                    return Ok(());
                }
                let ending = source::drive(built.source, capture, &shared, &own).await;
                if ending.is_ok() && !own.stop.is_cancelled() {
                    end_stages_of(&own.id, &shared);
                }
                shared.keep_plugin_losses();
                ending
            }));
        }
        result
    }

    /// Likewise, once their cursors are saved.
    pub fn start_sinks(self, shared: &Arc<Shared>, threads: &Threads) -> Result<(), Error> {
        let (stopping, mut result) = (threads.stopping(), Ok(()));
        for (own, built, batches) in self.sinks {
            let (shared, plugin, stopping) =
                (Arc::clone(shared), Arc::clone(&own.plugin), stopping.clone());
            result = result.and(threads.spawn_plugin(&plugin, async move || {
                if !begin(&own.plugin, stopping, &built.monitor).await {
                    return Ok(());
                }
                let cursor = shared.wal.cursor(&own.plugin.id);
                let cursor = cursor.ok_or_else(|| Failure::fatal("it has no cursor in the WAL"))?;
                let ending = sink::Driver::new(&shared, &own, built, cursor, batches).drive().await;
                shared.keep_plugin_losses();
                ending
            }));
        }
        result
    }
}

/// Waits for the plugins that a reload is `stopping`. Returns `false` if this one is stopped first.
async fn begin(own: &Plugin, stopping: Vec<Arc<Plugin>>, monitor: &Monitor) -> bool {
    let wait = async {
        for other in stopping {
            if own.shares_files_with(&other) {
                other.ended.cancelled().await;
            } else if own.role == Role::Sink && other.role == Role::Sink {
                // It may be taking over the other's client id, or its file.
                timeout(STOP_WITHIN, other.ended.cancelled()).await.ok();
            }
        }
    };
    let may_begin = own.stop.run_until_cancelled(wait).await.is_some();
    if may_begin {
        own.health.begin(monitor.clone());
        own.has_begun.store(true, Release);
    }
    may_begin
}

fn end_stages_of(source: &str, shared: &Arc<Shared>) {
    let own_stages = stages::stages_of(source, &shared.layout().stages);
    if let Err(error) = Ticks::new(shared).tick(&own_stages, Tick::Ended) {
        tracing::warn!("{error}; the last windows stay open until the next run");
    }
}

fn random_id() -> Result<u128, Error> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).map_err(|error| {
        Error::Failed(format!("the kernel gave no randomness for event ids: {error}"))
    })?;
    Ok(u128::from_le_bytes(bytes))
}
