//! A sink to call by hand, or a whole pipeline around one.

use std::fs::File;
use std::io::Write;
use std::ops::Range;

use conformance::{InProcess, Scratch};
use thadam_core::batch::Batch;
use thadam_core::config::{Pipeline, Problems, Strictness};
use thadam_core::file::FileSourceConfig;
use thadam_core::message::Message;
use thadam_core::plugin::{Failure, Registry, Rejection};
use thadam_core::runtime::status::State;
use thadam_kafka::KafkaConfig;
use tokio::runtime::{Builder, Runtime};

pub const KEYED: &str = "topic: readings, key: '{robot}'";

pub fn registry() -> Registry {
    Registry::default().source::<FileSourceConfig>().sink::<KafkaConfig>()
}

/// A config whose sink has these keys beside `bootstrap`.
pub fn config(bootstrap: &str, keys: &str) -> String {
    format!(
        "version: 1
pipeline: {{ name: test, data_dir: data }}
sources: [{{ id: in, kind: file, config: {{ path: in.jsonl, topic: robots/imu, follow: true }} }}]
datasets: [{{ id: imu, match: {{ source: in }}, identity: {{ robot: '{{/robot}}' }} }}]
sinks:
  - id: out
    kind: kafka
    config: {{ bootstrap: '{bootstrap}', {keys} }}
"
    )
}

pub fn load(folder: &Scratch, yaml: &str, strictness: Strictness) -> Result<Pipeline, Problems> {
    Pipeline::parse(yaml, &folder.path("thadam.yaml"), &registry(), strictness)
}

/// Readings of twenty robots, numbered by `n`.
pub fn readings(numbers: Range<usize>) -> Vec<String> {
    numbers.map(|n| format!(r#"{{"robot":"r{}","n":{n}}}"#, n % 20)).collect()
}

/// Readings whose robots are these names in turn, for `topic: '{robot}'`.
pub fn addressed_to(topics: &[&str], numbers: Range<usize>) -> Vec<String> {
    numbers.map(|n| format!(r#"{{"robot":"{}","n":{n}}}"#, topics[n % topics.len()])).collect()
}

pub fn sized_reading(n: usize, bytes: usize) -> String {
    format!(r#"{{"robot":"r1","n":{n},"text":"{}"}}"#, "x".repeat(bytes))
}

/// A pipeline that has `lines` to deliver.
pub fn start(folder: &Scratch, bootstrap: &str, keys: &str, lines: &[String]) -> InProcess {
    append(folder, lines);
    InProcess::start(folder, &config(bootstrap, keys), &registry())
}

/// Gives the pipeline in `folder` more to deliver.
pub fn append(folder: &Scratch, lines: &[String]) {
    let text: String = lines.iter().flat_map(|line| [line, "\n"]).collect();
    let file = File::options().append(true).create(true).open(folder.path("in.jsonl"));
    file.unwrap().write_all(text.as_bytes()).unwrap();
}

#[track_caller]
pub fn wait_for_error(pipeline: &InProcess, text: &str) {
    pipeline.wait_status(|status| {
        let sink = &status.sinks[0].plugin;
        sink.state == State::Retrying && sink.last_error.as_ref().is_some_and(|e| e.contains(text))
    });
}

#[track_caller]
pub fn wait_for_delivery(pipeline: &InProcess, count: u64) {
    pipeline.wait_status(|status| status.ready && status.sinks[0].delivered == count);
}

pub struct TestSink {
    pub pipeline: Pipeline,
    runtime: Runtime,
}

impl TestSink {
    pub fn new(folder: &Scratch, bootstrap: &str, keys: &str) -> Self {
        let pipeline = load(folder, &config(bootstrap, keys), Strictness::Run).unwrap();
        Self { pipeline, runtime: Builder::new_current_thread().enable_all().build().unwrap() }
    }

    pub fn opened(bootstrap: &str, keys: &str) -> Self {
        let mut sink = Self::new(&Scratch::default(), bootstrap, keys);
        sink.open().unwrap();
        sink
    }

    pub fn open(&mut self) -> Result<(), Failure> {
        self.runtime.block_on(self.pipeline.sinks[0].sink.open())
    }

    pub fn batch(&self, payloads: &[impl AsRef<[u8]>]) -> Batch {
        let mut batch = self.pipeline.batch_for(0);
        batch
            .add("in", payloads.iter().map(|payload| Message::new("robots/imu", payload.as_ref())));
        batch
    }

    pub fn write(&mut self, batch: &mut Batch) -> Result<Vec<Rejection>, Failure> {
        self.runtime.block_on(self.pipeline.sinks[0].sink.write(batch))
    }

    /// Writes one batch, which must not fail.
    pub fn send(&mut self, payloads: &[impl AsRef<[u8]>]) -> Vec<Rejection> {
        self.write(&mut self.batch(payloads)).unwrap()
    }
}

impl Drop for TestSink {
    fn drop(&mut self) {
        self.runtime.block_on(self.pipeline.sinks[0].sink.close());
    }
}
