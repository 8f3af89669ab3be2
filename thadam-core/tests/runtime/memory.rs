//! A source and sinks in memory, and a pipeline that runs on them.

use std::collections::VecDeque;
use std::ops::ControlFlow;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::TempDir;
use thadam_core::batch::{Batch, BatchId};
use thadam_core::capture::Capture;
use thadam_core::config::{Pipeline, StorageConfig, Strictness};
use thadam_core::message::Message;
use thadam_core::plugin::*;
use thadam_core::runtime::status::Status;
use thadam_core::runtime::{Error, Observer, Operator, Reloader, Running, Selection};
use thadam_plugin::attribute::AttributeWriter;
use thadam_wal::Dir;
use thadam_wal::sim::SimDisk;
use tokio::sync::{Notify, oneshot};

pub const ANY: &str = "[{ id: all, match: { source: in } }]";
pub const INTEGERS: &str = "[{ id: all, match: { source: in }, fields: [{ name: n, type: u32 }] }]";

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Memory {}

impl SourceConfig for Memory {
    const KIND: &'static str = "memory";

    fn build(self, _: &mut Setup<'_>) -> Option<Box<dyn Source>> {
        Some(Box::new(Input::default()))
    }
}

impl SinkConfig for Memory {
    const KIND: &'static str = "memory";

    fn build(self, _: &mut Setup<'_>) -> Option<Box<dyn Sink>> {
        Some(Box::new(Output::default()))
    }
}

/// Like a broker, it keeps each frame's worth of payloads until they are acknowledged.
#[derive(Clone, Default)]
pub struct Input(Arc<(Mutex<Queue>, Notify)>);

#[derive(Default)]
pub struct Queue {
    /// Each with its topic.
    frames: VecDeque<(String, Vec<Vec<u8>>)>,
    /// What every message comes with.
    pub attributes: AttributeWriter,
    /// Each payload, and how many operations the disk had seen by then.
    pub acknowledged: Vec<(String, u64)>,
    pub disk: Option<SimDisk>,
    pub ended: bool,
    pub opens: u64,
}

impl Input {
    pub fn queue(&self) -> MutexGuard<'_, Queue> {
        self.0.0.lock().unwrap()
    }

    pub fn send(&self, payloads: impl IntoIterator<Item = impl ToString>) {
        self.send_on("a/b", payloads);
    }

    pub fn send_on(&self, topic: &str, payloads: impl IntoIterator<Item = impl ToString>) {
        let payloads = payloads.into_iter().map(|payload| payload.to_string().into());
        self.send_bytes(topic, payloads.collect());
    }

    pub fn send_bytes(&self, topic: &str, payloads: Vec<Vec<u8>>) {
        self.queue().frames.push_back((topic.to_owned(), payloads));
        self.0.1.notify_one();
    }

    pub fn end(&self) {
        self.queue().ended = true;
        self.0.1.notify_one();
    }
}

#[async_trait]
impl Source for Input {
    async fn open(&mut self, _: &mut Capture) -> Result<(), Failure> {
        self.queue().opens += 1;
        Ok(())
    }

    async fn run(&mut self, capture: &mut Capture) -> Result<(), Failure> {
        loop {
            let (frame, ended) = {
                let queue = self.queue();
                (queue.frames.front().cloned(), queue.ended)
            };
            match frame {
                Some((topic, frame)) => {
                    let attributes = self.queue().attributes.clone();
                    for payload in &frame {
                        let message = Message::new(&topic, payload);
                        capture.push(message.with_attributes(attributes.attributes()));
                    }
                    capture.commit().await;
                    let mut queue = self.queue();
                    queue.frames.pop_front();
                    let now = operations(&queue.disk);
                    let texts = frame.iter().map(|payload| String::from_utf8_lossy(payload).into());
                    queue.acknowledged.extend(texts.map(|text| (text, now)));
                }
                None if ended => return Ok(()),
                None => self.0.1.notified().await,
            }
        }
    }
}

#[derive(Clone, Default)]
pub struct Output(Arc<Mutex<Destination>>);

#[derive(Default)]
pub struct Destination {
    pub at_most_once: bool,
    pub needs: Needs,
    pub opens: u64,
    pub open_fails: Option<Failure>,
    /// Each write takes the events, and then fails with the first of these.
    pub write_fails: VecDeque<Failure>,
    /// A batch with fewer events than this is refused whole.
    pub needs_events: usize,
    /// Events whose payload holds this are refused.
    pub refuses: Option<&'static str>,
    /// A write does not return while somebody else holds this.
    pub turn: Arc<tokio::sync::Mutex<()>>,
    /// It rejects those itself, so they are to blame even if nothing else gets through.
    pub never_sends_them: bool,
    pub batches: Vec<BatchId>,
    /// The attributes of every event that it was handed.
    pub attributes: Vec<String>,
    pub envelopes: Vec<Value>,
    /// For each envelope, how many operations the disk had seen when it arrived.
    pub arrivals: Vec<u64>,
    pub disk: Option<SimDisk>,
}

impl Output {
    pub fn get(&self) -> MutexGuard<'_, Destination> {
        self.0.lock().unwrap()
    }

    pub fn numbers(&self) -> Vec<u64> {
        self.get().envelopes.iter().filter_map(|envelope| envelope["n"].as_u64()).collect()
    }
}

#[async_trait]
impl Sink for Output {
    fn class(&self) -> Class {
        if self.get().at_most_once { Class::AtMostOnce } else { Class::AtLeastOnce }
    }

    fn needs(&self) -> Needs {
        self.get().needs.clone()
    }

    async fn open(&mut self) -> Result<(), Failure> {
        self.get().opens += 1;
        self.get().open_fails.clone().map_or(Ok(()), Err)
    }

    async fn write(&mut self, batch: &mut Batch) -> Result<Vec<Rejection>, Failure> {
        self.get().batches.push(batch.id());
        let turn = Arc::clone(&self.get().turn);
        drop(turn.lock().await);
        let mut destination = self.get();
        let (mut events, mut taken, mut rejections) = (batch.events(), Vec::new(), Vec::new());
        while let Some(event) = events.read() {
            destination
                .attributes
                .extend(event.captured.message.attributes.map(|it| format!("{it:?}")));
            let payload = String::from_utf8_lossy(event.captured.message.payload);
            match destination.refuses.filter(|text| payload.contains(text)) {
                Some(_) if destination.never_sends_them => {
                    rejections.push(Rejection::new(event.key, "not allowed"));
                }
                Some(_) => rejections.push(Rejection::refused(event.key, "not authorised")),
                None => taken.push(serde_json::from_slice(event.json().unwrap()).unwrap()),
            }
        }
        if taken.len() < destination.needs_events {
            return Err(Failure::refused("too few to tell"));
        }
        let now = operations(&destination.disk);
        destination.arrivals.extend(taken.iter().map(|_| now));
        destination.envelopes.extend(taken);
        destination.write_fails.pop_front().map_or(Ok(rejections), Err)
    }
}

fn operations(disk: &Option<SimDisk>) -> u64 {
    disk.as_ref().map_or(0, SimDisk::operations)
}

/// A folder, an input and two outputs, which outlast the pipelines that run on them.
pub struct Fixture {
    pub folder: TempDir,
    pub input: Input,
    pub a: Output,
    pub b: Output,
    /// The keys of `pipeline`, but for `data_dir`.
    pub name: &'static str,
    pub source_id: &'static str,
    pub datasets: &'static str,
    pub settings: &'static str,
    /// The `delivery` block of sink `a`.
    pub delivery: &'static str,
}

pub struct Started {
    pub reloader: Reloader,
    observer: Observer,
    stop: oneshot::Sender<()>,
    thread: std::thread::JoinHandle<Result<(), Error>>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Quarantined {
    pub id: String,
    pub reason: String,
    pub payload: String,
}

impl Fixture {
    pub fn new(datasets: &'static str) -> Self {
        let (input, a, b) = Default::default();
        Self {
            folder: TempDir::new().unwrap(),
            input,
            a,
            b,
            name: "name: test",
            source_id: "in",
            datasets,
            settings: "",
            delivery: "{}",
        }
    }

    pub fn pipeline(&self) -> Pipeline {
        let Self { name, source_id, datasets, settings, delivery, .. } = self;
        let text = format!(
            "version: 1\npipeline: {{ {name}, data_dir: data }}\n\
             sources: [{{ id: {source_id}, kind: memory, config: {{}} }}]\ndatasets: {datasets}\n\
             sinks: [{{ id: a, kind: memory, delivery: {delivery} }}, {{ id: b, kind: memory, config: {{}} }}]\n{settings}"
        );
        let mut pipeline = parse(&text, &self.folder);
        pipeline.sources[0].source = Box::new(self.input.clone());
        pipeline.sinks[0].sink = Box::new(self.a.clone());
        pipeline.sinks[1].sink = Box::new(self.b.clone());
        pipeline
    }

    pub fn storage(&self) -> StorageConfig {
        self.pipeline().storage
    }

    pub fn start(&self) -> Started {
        self.start_on(Dir::at(&self.storage().data_dir))
    }

    pub fn start_on(&self, dir: Dir) -> Started {
        start(self.pipeline(), dir)
    }

    pub fn operator(&self) -> Operator {
        Operator::new(self.storage())
    }

    pub fn quarantined(&self, sink: &str) -> Vec<Quarantined> {
        quarantined(&self.operator(), sink)
    }
}

/// Its plugins are of the kind `memory`.
pub fn parse(text: &str, folder: &TempDir) -> Pipeline {
    let registry = Registry::default().source::<Memory>().sink::<Memory>();
    let file = folder.path().join("pipeline.yaml");
    Pipeline::parse(text, &file, &registry, Strictness::Run).unwrap()
}

pub fn start(pipeline: Pipeline, dir: Dir) -> Started {
    let running = Running::start_on(dir, pipeline).unwrap();
    let reloader = running.reloader();
    let (observer, (stop, stopped)) = (running.observer(), oneshot::channel());
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    let thread = std::thread::spawn(move || {
        runtime.block_on(running.until(async { stopped.await.unwrap_or(()) }))
    });
    Started { reloader, observer, stop, thread }
}

pub fn quarantined(operator: &Operator, sink: &str) -> Vec<Quarantined> {
    let mut quarantined = Vec::new();
    let visit = |entry: thadam_core::runtime::Entry<'_>| {
        let payload = String::from_utf8_lossy(entry.payload).into_owned();
        quarantined.push(Quarantined {
            id: entry.id.to_string(),
            reason: entry.reason.to_owned(),
            payload,
        });
        ControlFlow::Continue(())
    };
    operator.quarantined(&of_sink(sink), visit).unwrap();
    quarantined
}

impl Started {
    #[track_caller]
    pub fn until(&self, condition: impl Fn(&Status) -> bool) -> Status {
        let began = Instant::now();
        loop {
            let status = self.observer.status();
            if condition(&status) {
                return status;
            }
            assert!(began.elapsed() < Duration::from_secs(60), "gave up waiting: {status:#?}");
            std::thread::sleep(Duration::from_millis(1));
        }
    }

    /// Waits until this run has captured that many messages, and the sinks have nothing left to do.
    #[track_caller]
    pub fn settled(&self, captured: u64) -> Status {
        let done =
            |status: &Status| status.sinks.iter().all(|sink| sink.waiting + sink.retrying == 0);
        self.until(|status| status.sources[0].captured == captured);
        self.until(done);
        self.observer.status()
    }

    pub fn stop(self) {
        drop(self.stop);
        self.thread.join().unwrap().unwrap();
    }

    pub fn ended(self) -> Result<(), Error> {
        self.thread.join().unwrap()
    }
}

pub fn of_sink(sink: &str) -> Selection {
    Selection { sink: Some(sink.to_owned()), id: None }
}

pub fn with_id(id: &str) -> Selection {
    Selection { sink: None, id: Some(id.to_owned()) }
}

/// Payloads that are not JSON, and do not compress.
pub fn noise(count: usize) -> Vec<String> {
    let mut random = fastrand::Rng::with_seed(count as u64);
    (0..count).map(|_| (0..1000).map(|_| random.alphabetic()).collect()).collect()
}

pub fn numbered(numbers: impl IntoIterator<Item = u64>) -> Vec<String> {
    numbers.into_iter().map(|number| format!(r#"{{"n":{number}}}"#)).collect()
}

/// As [`numbered`], but each takes about 750 bytes of the WAL.
pub fn padded(numbers: std::ops::Range<u64>) -> Vec<String> {
    let mut random = fastrand::Rng::with_seed(numbers.start);
    let mut pad = || String::from_iter((0..1000).map(|_| random.alphanumeric()));
    numbers.map(|n| format!(r#"{{"n":{n},"pad":"{}"}}"#, pad())).collect()
}
