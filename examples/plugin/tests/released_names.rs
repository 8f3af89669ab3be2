//! A source and a sink with every name that the manual of 0.1.0 shows and `lib.rs` does not use, each
//! from the path in `thadam_core` that it had then.

use std::sync::Mutex;

use conformance::{InProcess, Scratch};
use thadam_core::batch::{Batch, BatchId};
use thadam_core::capture::Capture;
use thadam_core::event::{Event, EventId};
use thadam_core::message::Message;
use thadam_core::plugin::{
    Class, Failure, Preview, Registry, Rejection, Setup, Sink, SinkConfig, Source, SourceConfig,
    async_trait,
};
use thadam_core::template::Template;

static SENT: Mutex<Vec<(BatchId, EventId, String)>> = Mutex::new(Vec::new());

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Greeter {}

impl SourceConfig for Greeter {
    const KIND: &'static str = "greeter";

    fn build(self, _: &mut Setup<'_>) -> Option<Box<dyn Source>> {
        Some(Box::new(self))
    }
}

#[async_trait]
impl Source for Greeter {
    async fn open(&mut self, _: &mut Capture) -> Result<(), Failure> {
        Ok(())
    }

    async fn run(&mut self, capture: &mut Capture) -> Result<(), Failure> {
        if capture.recall::<bool>()?.is_none() {
            capture.push(Message::new("rooms/hall", br#"{"says":"hello"}"#));
            if !capture.is_full() {
                capture.due().await;
            }
            capture.commit().await;
        }
        capture.remember(&true)
    }

    async fn close(&mut self, _: &mut Capture) {}
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Notes {
    key: Template,
}

impl SinkConfig for Notes {
    const KIND: &'static str = "notes";

    fn build(self, setup: &mut Setup<'_>) -> Option<Box<dyn Sink>> {
        if setup.datasets().len() > 1 {
            setup.error("datasets", "it takes one dataset");
        }
        Some(Box::new(self))
    }
}

#[async_trait]
impl Sink for Notes {
    fn class(&self) -> Class {
        Class::AtMostOnce
    }

    async fn open(&mut self) -> Result<(), Failure> {
        Ok(())
    }

    async fn write(&mut self, batch: &mut Batch) -> Result<Vec<Rejection>, Failure> {
        let (id, mut events) = (batch.id(), batch.events());
        while let Some(event) = events.read() {
            let note = self.preview(&event).map_err(Failure::interrupted)?;
            let note = String::from_utf8(note.body).map_err(Failure::fatal)?;
            SENT.lock().map_err(Failure::closed)?.push((id, event.id, note));
        }
        Ok(Vec::new())
    }

    async fn idle(&mut self) -> Failure {
        std::future::pending().await
    }

    async fn close(&mut self) {}

    fn preview(&mut self, event: &Event<'_>) -> Result<Preview, String> {
        let mut key = String::new();
        self.key.render(event, &mut key, |_, _| Ok(())).map_err(|error| error.to_string())?;
        let Message { topic, payload, .. } = event.captured.message;
        let note = format!("{key} {:?} {topic} {}", event.level("room"), payload.len());
        Ok(Preview { attributes: Vec::new(), body: note.into_bytes() })
    }
}

#[test]
fn a_plugin_that_follows_the_first_manual_compiles_and_runs() {
    let config = "version: 1
pipeline: { name: test, data_dir: data }
sources: [{ id: in, kind: greeter, config: {} }]
datasets: [{ id: talk, match: { source: in, topic: rooms/+ }, identity: { room: '{topic.1}' } }]
sinks: [{ id: out, kind: notes, config: { key: '{dataset}/{room}' } }]
";
    let (folder, registry) = (Scratch::default(), Registry::default());
    let registry = registry.source::<Greeter>().sink::<Notes>();
    for _ in 0..2 {
        InProcess::start(&folder, config, &registry).wait_for_end().unwrap();
    }
    let notes = Vec::from_iter(SENT.lock().unwrap().drain(..).map(|(.., note)| note));
    assert_eq!(notes, [r#"talk/hall Some("hall") rooms/hall 16"#]);
}
