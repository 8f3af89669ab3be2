//! Configs, and two ways to run them: a source inside a pipeline, and a sink by itself.

use std::fmt::Display;
use std::fs::File;
use std::io::Write;
use std::ops::Range;

use conformance::scripted::{Answer, Connection, Publish, ScriptedBroker, Settings};
use conformance::{InProcess, Scratch, json, wait_until};
use proptest::test_runner::{Config, RngSeed};
use thadam_core::batch::Batch;
use thadam_core::config::{Pipeline, Problems, Strictness};
use thadam_core::file::{FileSinkConfig, FileSourceConfig};
use thadam_core::message::Message;
use thadam_core::plugin::{Failure, Registry, Rejection, Sink};
use thadam_mqtt::{MqttForwardConfig, MqttPublishConfig, MqttSourceConfig};
use tokio::runtime::Runtime;

pub const PROTOCOLS: [&str; 2] = ["v5", "v311"];

/// The same cases on every run.
pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

pub fn registry() -> Registry {
    Registry::default()
        .source::<MqttSourceConfig>()
        .source::<FileSourceConfig>()
        .sink::<MqttPublishConfig>()
        .sink::<MqttForwardConfig>()
        .sink::<FileSinkConfig>()
}

pub fn validate(folder: &Scratch, yaml: &str) -> Result<Pipeline, Problems> {
    Pipeline::parse(yaml, &folder.path("thadam.yaml"), &registry(), Strictness::Validate)
}

/// A pipeline of one source, `fleet`, and one sink. Each is given as `kind: ..., config: {...}`.
pub fn pipeline(source: &str, sink: &str) -> String {
    format!(
        "version: 1
pipeline: {{ name: test, data_dir: data }}
sources:
  - {{ id: fleet, {source} }}
datasets:
  - {{ id: imu, match: {{ source: fleet }}, identity: {{ robot: '{{topic.1}}' }} }}
sinks:
  - {{ id: out, {sink} }}
"
    )
}

pub fn mqtt(keys: &str) -> String {
    format!("kind: mqtt, config: {{ {keys} }}")
}

pub fn mqtt_publish(keys: &str) -> String {
    format!("kind: mqtt_publish, config: {{ {keys} }}")
}

pub fn mqtt_forward(keys: &str) -> String {
    format!("kind: mqtt_forward, config: {{ {keys} }}")
}

/// A pipeline whose source `fleet` has these datasets, each a YAML mapping less its braces.
pub fn pipeline_of(source: &str, datasets: &[&str], sink: &str) -> String {
    let datasets: Vec<_> = datasets.iter().map(|keys| format!("{{ {keys} }}")).collect();
    format!(
        "version: 1
pipeline: {{ name: test, data_dir: data }}
sources: [{{ id: fleet, {source} }}]
datasets: [{}]
sinks: [{{ id: out, {sink} }}]
",
        datasets.join(", ")
    )
}

pub const IMU: &str = "id: imu, match: { source: fleet }, identity: { robot: '{topic.1}' }";
pub const BYTES: &str = "id: all, match: { source: fleet }, decode: raw";

pub const STDIN: &str = "kind: file, config: { path: '-' }";
pub const TO_FILE: &str = "kind: file, config: { path: out.jsonl }";

/// `{"n": ...}` for each number.
pub fn readings(numbers: Range<u64>) -> impl Iterator<Item = String> {
    numbers.map(|n| format!(r#"{{"n":{n}}}"#))
}

/// A reading of about `size` bytes.
pub fn padded(n: u64, size: usize) -> String {
    format!(r#"{{"n":{n},"pad":"{}"}}"#, "x".repeat(size))
}

pub fn number(payload: &[u8]) -> u64 {
    json(payload)["n"].as_u64().expect("the payload is a reading")
}

pub fn reading(topic: &str, n: u64) -> Publish {
    Publish::new(topic, padded(n, 0))
}

/// As a broker sends it a second time.
pub fn again(publish: Publish) -> Publish {
    Publish { duplicate: true, ..publish }
}

/// The source's error, once it has one.
pub fn last_error(running: &InProcess) -> String {
    let mut status = running.wait_status(|status| status.sources[0].plugin.last_error.is_some());
    status.sources.remove(0).plugin.last_error.unwrap()
}

/// One of the source's own counters.
pub fn counter(running: &InProcess, name: &str) -> u64 {
    running.status().sources[0].plugin.report.counters.get(name).copied().unwrap_or(0)
}

/// One of the source's counters of lost data.
pub fn losses(running: &InProcess, name: &str) -> u64 {
    running.status().sources[0].plugin.report.losses.get(name).copied().unwrap_or(0)
}

/// Each number once, in the order in which they first came.
pub fn first_arrivals(numbers: impl IntoIterator<Item = u64>) -> Vec<u64> {
    let mut seen = std::collections::HashSet::new();
    numbers.into_iter().filter(|n| seen.insert(*n)).collect()
}

pub fn all(numbers: Range<u64>) -> Vec<u64> {
    numbers.collect()
}

#[track_caller]
pub fn assert_says(text: impl ToString, words: &str) {
    let text = text.to_string();
    assert!(text.contains(words), "expected `{words}` in: {text}");
}

/// A folder in which an `mqtt` source captures to a file, across restarts.
#[derive(Default)]
pub struct Capturing(pub Scratch);

impl Capturing {
    #[track_caller]
    pub fn start(&self, url: &str, keys: &str) -> InProcess {
        self.start_with(url, keys, "")
    }

    #[track_caller]
    pub fn start_with(&self, url: &str, keys: &str, sections: &str) -> InProcess {
        let source = mqtt(&format!("url: '{url}', client_id: {}, {keys}", self.client_id()));
        InProcess::start(&self.0, &(pipeline(&source, TO_FILE) + sections), &registry())
    }

    #[track_caller]
    pub fn start_ready(&self, url: &str, keys: &str) -> InProcess {
        let running = self.start(url, keys);
        running.wait_ready();
        running
    }

    pub fn client_id(&self) -> String {
        self.0.root().file_name().unwrap().display().to_string()
    }

    pub fn numbers(&self) -> Vec<u64> {
        self.0.json_lines("out.jsonl").iter().filter_map(|line| line["n"].as_u64()).collect()
    }

    /// Everything captured, once `last` is.
    #[track_caller]
    pub fn through(&self, last: u64) -> Vec<u64> {
        wait_until(&format!("reading {last} is captured"), || self.numbers().contains(&last));
        self.numbers()
    }
}

/// A sink, driven by hand.
pub struct Driven {
    pipeline: Pipeline,
    runtime: Runtime,
}

impl Driven {
    #[track_caller]
    pub fn new(url: &str, keys: &str) -> Self {
        Self::in_folder(&Scratch::default(), url, keys)
    }

    /// It publishes to `out/ROBOT`, unless `keys` has a `topic`.
    #[track_caller]
    pub fn in_folder(folder: &Scratch, url: &str, keys: &str) -> Self {
        let topic = if keys.contains("topic:") { "" } else { "topic: 'out/{robot}'," };
        let sink = mqtt_publish(&format!("url: '{url}', client_id: out, {topic} {keys}"));
        Self::of(folder, &pipeline(STDIN, &sink))
    }

    /// An `mqtt_forward` sink.
    #[track_caller]
    pub fn forward(url: &str, datasets: &[&str], keys: &str) -> Self {
        let sink = mqtt_forward(&format!("url: '{url}', client_id: out, {keys}"));
        Self::of(&Scratch::default(), &pipeline_of(STDIN, datasets, &sink))
    }

    #[track_caller]
    fn of(folder: &Scratch, yaml: &str) -> Self {
        let pipeline = validate(folder, yaml).unwrap_or_else(|all| panic!("{all}"));
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        Self { pipeline, runtime }
    }

    /// Of messages on `robots/ROBOT`, each given as a robot and a payload.
    pub fn batch(&self, messages: impl IntoIterator<Item = (impl Display, String)>) -> Batch {
        let messages: Vec<_> = messages
            .into_iter()
            .map(|(robot, payload)| (format!("robots/{robot}"), payload))
            .collect();
        self.batch_of(messages.iter().map(|(topic, body)| Message::new(topic, body.as_bytes())))
    }

    pub fn batch_of<'a>(&self, messages: impl IntoIterator<Item = Message<'a>>) -> Batch {
        let mut batch = self.pipeline.batch_for(0);
        batch.add("fleet", messages);
        batch
    }

    pub fn readings(&self, numbers: Range<u64>) -> Batch {
        self.batch(readings(numbers).map(|reading| ("r1", reading)))
    }

    pub fn sink(&mut self) -> &mut dyn Sink {
        &mut *self.pipeline.sinks[0].sink
    }

    pub fn protocol(&self) -> String {
        self.pipeline.sinks[0].monitor.report().details["protocol"].clone()
    }

    pub fn open(&mut self) -> Result<(), Failure> {
        self.runtime.block_on(self.pipeline.sinks[0].sink.open())
    }

    pub fn write(&mut self, batch: &mut Batch) -> Result<Vec<Rejection>, Failure> {
        self.runtime.block_on(self.pipeline.sinks[0].sink.write(batch))
    }

    pub fn close(&mut self) {
        self.runtime.block_on(self.pipeline.sinks[0].sink.close());
    }

    /// Returns the failure that ends the idling, if one comes within `limit`.
    pub fn idle(&mut self, limit: std::time::Duration) -> Option<Failure> {
        let idling = self.pipeline.sinks[0].sink.idle();
        self.runtime.block_on(async { tokio::time::timeout(limit, idling).await.ok() })
    }

    /// Retries as the runtime does, without its pauses. Returns the rejected events.
    #[track_caller]
    pub fn deliver(&mut self, batch: &mut Batch, attempts: usize) -> Vec<Rejected> {
        let mut failures = Vec::new();
        while failures.len() < attempts {
            match self.write(batch) {
                Ok(rejections) => return rejected(batch, rejections),
                Err(failure) => failures.push(failure),
            }
        }
        panic!("not delivered in {attempts} attempts: {failures:#?}");
    }
}

#[derive(Debug, PartialEq)]
pub struct Rejected {
    pub n: u64,
    pub reason: String,
    pub refused: bool,
}

pub fn numbers_of(rejected: &[Rejected]) -> Vec<u64> {
    rejected.iter().map(|rejected| rejected.n).collect()
}

fn rejected(batch: &mut Batch, rejections: Vec<Rejection>) -> Vec<Rejected> {
    let mut numbers = std::collections::HashMap::new();
    let mut events = batch.events();
    while let Some(event) = events.read().filter(|_| !rejections.is_empty()) {
        numbers.insert(event.key, number(event.captured.message.payload));
    }
    let named =
        |Rejection { event, reason, refused, .. }| Rejected { n: numbers[&event], reason, refused };
    rejections.into_iter().map(named).collect()
}

/// The number of each event that the broker took, once, in the order in which they first came.
pub fn accepted(broker: &ScriptedBroker) -> Vec<u64> {
    first_arrivals(broker.accepted().iter().map(|publish| number(&publish.payload)))
}

/// The numbers of the events that were sent on one connection.
pub fn sent_on(broker: &ScriptedBroker, connection: usize) -> Vec<u64> {
    broker.connection(connection).publishes().iter().map(|sent| number(&sent.payload)).collect()
}

/// A broker that answers each publish as `script` says.
pub fn answering(
    script: impl FnMut(&Connection, &Publish) -> Answer + Send + 'static,
) -> ScriptedBroker {
    let broker = ScriptedBroker::start(Settings::default());
    broker.on_publish(script);
    broker
}

/// A pipeline that publishes to `url` each line that is added to `in.jsonl`.
pub fn forwarding(folder: &Scratch, url: &str, keys: &str) -> InProcess {
    let source = "kind: file, config: { path: in.jsonl, follow: true }";
    let sink = mqtt_publish(&format!("url: '{url}', client_id: out, topic: out, {keys}"));
    InProcess::start(folder, &pipeline(source, &sink), &registry())
}

pub fn add_lines(folder: &Scratch, lines: impl IntoIterator<Item = String>) {
    let file = File::options().create(true).append(true).open(folder.path("in.jsonl"));
    let text: String = lines.into_iter().map(|line| line + "\n").collect();
    file.unwrap().write_all(text.as_bytes()).unwrap();
}
