//! The model's pipeline: its config, and a sink that can be taken down at any moment.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};

use serde_json::{Value, json};
use thadam_core::batch::Batch;
use thadam_core::plugin::*;
use tokio::sync::Notify;

use super::books::Matches;

#[derive(Clone, Debug)]
pub struct Config {
    pub sources: Vec<&'static str>,
    pub sinks: BTreeMap<&'static str, Matches>,
}

impl Config {
    pub fn text(&self) -> String {
        let (mut datasets, mut sinks) = (Vec::new(), Vec::new());
        for (sink, matches) in &self.sinks {
            let mut ids = Vec::new();
            for (source, level) in matches {
                let mut matched = json!({ "source": source });
                level.inspect(|level| matched["topic"] = format!("{level}/#").into());
                ids.push(format!("{sink}_{source}"));
                datasets.push(json!({ "id": ids.last(), "match": matched }));
            }
            sinks.push(json!({ "id": sink, "kind": "memory", "config": { "datasets": ids } }));
        }
        let source = |id| json!({ "id": id, "kind": "memory", "config": {} });
        let sources: Value = self.sources.iter().map(source).collect();
        let pipeline = json!({ "name": "model", "data_dir": "data" });
        json!({
            "version": 1, "pipeline": pipeline, "sources": sources, "datasets": datasets,
            "sinks": sinks,
        })
        .to_string()
    }
}

#[derive(Clone, Default)]
pub struct Switched(Arc<(Mutex<Switches>, Notify)>);

#[derive(Default)]
pub struct Switches {
    /// `open` waits, and `write` fails.
    pub is_down: bool,
    /// `open` succeeds once although it is down.
    pub opens_once: bool,
    pub takes_bad: bool,
    /// The number and id of each message that it took.
    pub taken: Vec<(u64, u128)>,
}

impl Switched {
    pub fn get(&self) -> MutexGuard<'_, Switches> {
        self.0.0.lock().unwrap()
    }

    pub fn set(&self, change: impl FnOnce(&mut Switches)) {
        change(&mut self.get());
        self.0.1.notify_one();
    }

    fn opens(&self) -> bool {
        let mut switches = self.get();
        std::mem::take(&mut switches.opens_once) || !switches.is_down
    }
}

#[async_trait]
impl Sink for Switched {
    fn class(&self) -> Class {
        Class::AtLeastOnce
    }

    fn needs(&self) -> Needs {
        let mut needs = Needs::default();
        needs.follows_dataset_edits = true;
        needs
    }

    async fn open(&mut self) -> Result<(), Failure> {
        while !self.opens() {
            self.0.1.notified().await;
        }
        Ok(())
    }

    async fn write(&mut self, batch: &mut Batch) -> Result<Vec<Rejection>, Failure> {
        let mut switches = self.get();
        if switches.is_down {
            return Err(Failure::transient("down"));
        }
        let (mut events, mut rejections) = (batch.events(), Vec::new());
        while let Some(event) = events.read() {
            let payload: Value = serde_json::from_slice(event.captured.message.payload).unwrap();
            if payload["bad"] == true && !switches.takes_bad {
                rejections.push(Rejection::new(event.key, "bad"));
            } else {
                switches.taken.push((payload["n"].as_u64().unwrap(), event.captured.id));
            }
        }
        Ok(rejections)
    }
}
