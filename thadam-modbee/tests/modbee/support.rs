//! A `modbee_clients` sink to call by hand, and the events to give it.

use std::time::Duration;

use conformance::{Scratch, json};
use serde_json::{Value, json};
use thadam_core::batch::Batch;
use thadam_core::config::{Pipeline, Problems, Strictness};
use thadam_core::file::{FileSinkConfig, FileSourceConfig};
use thadam_core::message::{Captured, Message};
use thadam_core::plugin::{Failure, Registry, Rejection};
use thadam_modbee::{ModbeeClientsConfig, ModbeeEventsConfig, Table, TableFiles};
use tokio::runtime::{Builder, Runtime};

pub const START: i64 = 1_791_278_042_000;

pub const CONFIG: &str = "version: 1
pipeline: { name: test, data_dir: data }
sources: [{ id: in, kind: file, config: { path: in.jsonl } }]
datasets: [{ id: events, match: { source: in } }]
sinks: [{ id: table, kind: modbee_clients, config: { path: clients.json } }]
";

pub fn registry() -> Registry {
    Registry::default()
        .source::<FileSourceConfig>()
        .source::<ModbeeEventsConfig>()
        .sink::<FileSinkConfig>()
        .sink::<ModbeeClientsConfig>()
        .sink::<thadam_mqtt::MqttPublishConfig>()
}

pub fn load(folder: &Scratch, yaml: &str) -> Result<Pipeline, Problems> {
    Pipeline::parse(yaml, &folder.path("thadam.yaml"), &registry(), Strictness::Run)
}

/// An event about a client, `after` milliseconds past [`START`].
pub fn event(kind: &str, client: &str, after: i64, mut members: Value) -> Value {
    members["event"] = kind.into();
    members["clientid"] = client.into();
    members["username"] = format!("{client}-login").into();
    members["time"] = (START + after).into();
    members
}

pub fn connected(client: &str, after: i64, resumed: bool) -> Value {
    event("connected", client, after, json!({ "resumed": resumed }))
}

pub fn disconnected(client: &str, after: i64, reason: u8) -> Value {
    event("disconnected", client, after, json!({ "reason": reason }))
}

pub fn subscribed(client: &str, after: i64, filter: &str, qos: u8) -> Value {
    event("subscribed", client, after, json!({ "filter": filter, "qos": qos }))
}

/// The table as `thadam clients` reads it.
pub fn table(folder: &Scratch) -> Table {
    TableFiles::at(&folder.path("clients.json")).read().unwrap().unwrap()
}

/// The table as any other program reads it.
pub fn file(folder: &Scratch) -> Value {
    json(folder.read("clients.json"))
}

/// Dropping it is a kill: the sink is not closed.
pub struct TestSink {
    pipeline: Pipeline,
    runtime: Runtime,
}

impl TestSink {
    pub fn new(folder: &Scratch) -> Self {
        Self::with_config(folder, CONFIG)
    }

    pub fn with_config(folder: &Scratch, yaml: &str) -> Self {
        let runtime = Builder::new_current_thread().enable_all().build().unwrap();
        Self { pipeline: load(folder, yaml).unwrap(), runtime }
    }

    pub fn open(&mut self) -> Result<(), Failure> {
        self.runtime.block_on(self.pipeline.sinks[0].sink.open())
    }

    pub fn batch(&self, events: &[Value]) -> Batch {
        let payloads: Vec<String> = events.iter().map(Value::to_string).collect();
        let mut batch = self.pipeline.batch_for(0);
        batch.add("in", payloads.iter().map(|payload| Message::new("", payload.as_bytes())));
        batch
    }

    /// Batches whose messages are numbered on from one to the next, as a running source's are.
    pub fn batches_of_one_run(&self, batches: impl Iterator<Item = Vec<Value>>) -> Vec<Batch> {
        let mut sequence = 0;
        let batch_of = |events: Vec<Value>| {
            let mut batch = self.pipeline.batch_for(0);
            for payload in events.iter().map(Value::to_string) {
                sequence += 1;
                let (id, message) = (u128::from(sequence), Message::new("", payload.as_bytes()));
                batch.push(&Captured { id, sequence, source: "in", time_ns: 0, message }, None);
            }
            batch
        };
        batches.map(batch_of).collect()
    }

    pub fn write(&mut self, batch: &mut Batch) -> Result<Vec<Rejection>, Failure> {
        self.runtime.block_on(self.pipeline.sinks[0].sink.write(batch))
    }

    #[track_caller]
    pub fn send(&mut self, events: &[Value]) {
        assert_eq!(self.write(&mut self.batch(events)), Ok(vec![]));
    }

    /// Leaves the sink idle for a moment.
    pub fn idle(&mut self) {
        let idle = self.pipeline.sinks[0].sink.idle();
        let moment = async { tokio::time::timeout(Duration::from_millis(20), idle).await };
        self.runtime.block_on(moment).unwrap_err();
    }

    pub fn close(&mut self) {
        self.runtime.block_on(self.pipeline.sinks[0].sink.close());
    }
}
