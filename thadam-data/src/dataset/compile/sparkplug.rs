//! Compiles `decode: sparkplug` to two datasets: one gives its stage the messages, and the other reads
//! the records that the stage stores. All the keys that a user writes go to the second, so no edit
//! of them touches the stage.

use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::compiler::Compiler;
use crate::compression::Compression;
use crate::dataset::compiled::{Mistake, QualityRule};
use crate::dataset::config::{DatasetConfig, Decode, LevelConfig, QualityConfig, SplitLevel};
use crate::message::source_of;

const ALL_TOPICS: &str = "spBv1.0/#";

/// Leaves out commands, and a host's STATE as Sparkplug 3.0 and 2.2 name it.
const IS_OF_A_NODE: &str = "!(coalesce(kind, '') in ['NCMD', 'DCMD'] \
    || (coalesce(group, '') == 'STATE' && node == null) || _topic.startsWith('STATE/'))";

impl Compiler {
    /// Makes `config` read the stored records, and returns that of the stage's input.
    pub fn split_sparkplug(&mut self, config: &mut DatasetConfig) -> Option<DatasetConfig> {
        if config.decode != Decode::Sparkplug {
            return None;
        }
        if config.decompress != Compression::None {
            self.mistake("decompress", "Sparkplug says itself what is compressed; remove the key");
        }
        let source = std::mem::replace(&mut config.matches.source, source_of(&config.id));
        let topic = config.matches.topic.take();
        let topic = topic.as_ref().map_or(ALL_TOPICS, |filter| filter.as_str());
        if !topic.ends_with('#') || topic.split('/').nth(2).is_some_and(|it| !"+#".contains(it)) {
            let message = "this leaves out some of a node's messages, and so perhaps its births; \
                write `spBv1.0/GROUP/#` or `spBv1.0/GROUP/+/NODE/#`, and choose metrics with `where`";
            self.warnings.push(Mistake { key: "match.topic".to_owned(), message: message.into() });
        }

        let record = record_start(config);
        let level = |name: &str| match format!("{{{record}/{name}}}") {
            template if name == "metric" => {
                LevelConfig::Split(SplitLevel { template, split: "/".to_owned() })
            }
            template => LevelConfig::Template(template),
        };
        let own = &mut config.identity.0;
        let built_in = ["group", "node", "device", "metric"].map(|name| {
            let written = own.iter().position(|(written, _)| written == name);
            written.map_or_else(|| (name.to_owned(), level(name)), |at| own.remove(at))
        });
        own.splice(..0, built_in);
        if config.fields.is_none() {
            let from = if config.explode.is_some() { "" } else { "/value" };
            config.fields =
                self.built_in(json!([{ "name": "value", "type": "json", "from": from }]));
        }
        if config.time.is_none() {
            config.time =
                self.built_in(json!({ "field": format!("{record}/timestamp"), "unit": "ms" }));
        }
        self.built_in(json!({
            "id": config.id, "match": { "source": source, "topic": topic }, "decode": "raw",
            "identity": { "group": "{topic.1}", "kind": "{topic.2}", "node": "{topic.3}" },
            "where": IS_OF_A_NODE,
        }))
    }

    /// The quality that the stage found, which a dataset's own `quality` can only lower.
    pub fn sparkplug_quality(&mut self) -> Option<QualityRule> {
        let field = if self.steps.is_empty() { "/quality" } else { "^/quality" }.to_owned();
        (self.decode == Decode::Sparkplug).then(|| self.quality(QualityConfig { field, map: None }))
    }

    fn built_in<T: DeserializeOwned>(&mut self, config: Value) -> Option<T> {
        serde_json::from_value(config).map_err(|error| self.mistake("", error.to_string())).ok()
    }
}

/// What a pointer to a member of the stored record starts with.
fn record_start(config: &DatasetConfig) -> &'static str {
    if config.explode.is_some() { "^" } else { "" }
}
