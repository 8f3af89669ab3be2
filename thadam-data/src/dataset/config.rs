//! A dataset as it is written. The doc comments here are the configuration reference.

use std::collections::BTreeMap;
use std::fmt;

use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::value::MapAccessDeserializer;
use serde::de::{Deserializer, MapAccess, Visitor};

use super::csv::CsvConfig;
use crate::compression::Compression;
use crate::filter::TopicFilter;
use crate::units::Span;

/// The name under which a value that is text or a mapping asks to be deserialized. A deserializer
/// that knows it gives any scalar as the text that was written.
#[doc(hidden)]
pub const TEXT_OR_MAPPING: &str = "TextOrMapping";

/// Which messages become events, and what those events hold.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DatasetConfig {
    /// The name that sinks take it by, and that `{dataset}` stands for in their templates.
    pub id: String,
    /// The messages that it takes. A message goes to every dataset that it matches.
    #[serde(rename = "match")]
    pub(crate) matches: Match,
    /// How a payload is read; `json` if left out.
    #[serde(default)]
    pub(crate) decode: Decode,
    /// How a payload was compressed. It may inflate to 16 MiB at most.
    #[serde(default)]
    pub(crate) decompress: Compression,
    /// How the rows of `decode: csv` are written.
    pub(crate) csv: Option<CsvConfig>,
    /// The levels that say where an event is from, in order. Each is a template of text,
    /// `{topic.N}` (from 0), `{/json/pointer}` and `{meta.NAME}`. If one is missing, the event
    /// lacks the level. `{topic.N..}`, the rest of the topic, makes a path level, and so does
    /// `{ template: "{/id}", split: "." }`.
    #[serde(default)]
    #[schemars(with = "BTreeMap<String, LevelConfig>")]
    pub(crate) identity: Identity,
    /// The record's fields, in order. Without it the payload's members pass through, and any JSON
    /// value but an object becomes `{"value": ...}`.
    pub(crate) fields: Option<Vec<FieldConfig>>,
    /// Where `_event_time` is read.
    pub(crate) time: Option<TimeConfig>,
    /// Makes one event of each element of an array, or member of an object. Pointers then start at
    /// the element. `^/name` reads from the message, `../name` from the element that holds it, and
    /// `#` is its key or index.
    pub(crate) explode: Option<ExplodeConfig>,
    /// Where the device's own verdict on a reading is read.
    pub(crate) quality: Option<QualityConfig>,
    /// Makes `_event_id` of an event's values, so that a message sent twice keeps one id.
    pub(crate) event_id: Option<EventIdConfig>,
    /// An expression on an event's levels and fields. An event for which it is not true is counted
    /// as filtered, and not sent.
    #[serde(rename = "where")]
    pub(crate) filter: Option<String>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Match {
    /// The id of a source.
    pub source: String,
    /// An MQTT topic filter. Without it, every message of the source matches.
    pub topic: Option<TopicFilter>,
    /// An expression on the payload's members, `_topic` and `_payload`. A message for which it is
    /// not true is counted as filtered, and not sent.
    #[serde(rename = "where")]
    pub filter: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Decode {
    /// One JSON value.
    #[default]
    Json,
    /// One JSON value on each line, each of which is an event.
    JsonLines,
    /// Rows, each of which is an event with a member for each column.
    Csv,
    /// One CBOR value.
    Cbor,
    /// One MessagePack value.
    Msgpack,
    /// What another Thadam sent, alone or packed. Each event keeps its id, times and quality.
    Envelope,
    /// Sparkplug B. Each metric is an event, with the levels `group`, `node`, `device` and `metric`.
    Sparkplug,
    /// UTF-8 text, which becomes the record `{"value": "..."}`.
    Text,
    /// Bytes, left untouched. These events have no envelope.
    Raw,
    /// The URI of an object that is kept elsewhere. These events have no envelope.
    ObjectRef,
}

/// Names and templates, in the order written.
#[derive(Clone, Debug, Default)]
pub(crate) struct Identity(pub Vec<(String, LevelConfig)>);

#[derive(Clone, Debug, JsonSchema)]
#[schemars(untagged)]
pub(crate) enum LevelConfig {
    Template(String),
    Split(SplitLevel),
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct SplitLevel {
    /// Text and placeholders, as for any level.
    pub template: String,
    /// The text between its parts, such as `.`.
    pub split: String,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct FieldConfig {
    /// Its key in the record.
    pub name: String,
    /// One of `bool`, `i8` to `i64`, `u8` to `u64`, `f32`, `f64`, `str`, `bytes`, `ts`, `record`,
    /// `json`, or `list<T>` of any of these.
    #[serde(rename = "type")]
    #[schemars(pattern(
        r"^(list<)*(bool|[iu](8|16|32|64)|f32|f64|str|bytes|ts|record|json)>*$|\$\{"
    ))]
    pub type_name: String,
    /// A JSON pointer to its value; `/` and its name if left out. `""` is the whole value.
    pub from: Option<String>,
    /// In place of `from`: an expression on the levels and the earlier fields.
    pub expr: Option<String>,
    /// From a value's text to the value meant, as in `{ unknown: null }`. Others pass as they are.
    pub map: Option<BTreeMap<String, serde_json::Value>>,
    /// What a number is multiplied by, after `map`.
    #[schemars(with = "Option<f64>")]
    pub scale: Option<serde_json::Value>,
    /// What is added to a number, after `scale`.
    #[schemars(with = "Option<f64>")]
    pub offset: Option<serde_json::Value>,
    /// Whether an event in which it is missing, null or not finite goes to quarantine.
    #[serde(default)]
    pub required: bool,
    /// Stands in when it is missing, and is written as the device would send it.
    pub default: Option<serde_json::Value>,
    /// A number below this makes the event's quality `bad`.
    #[schemars(with = "Option<f64>")]
    pub min: Option<serde_json::Value>,
    /// A number above this makes the event's quality `bad`.
    #[schemars(with = "Option<f64>")]
    pub max: Option<serde_json::Value>,
    /// How `bytes` are written in the payload; `base64` if left out. The envelope has them as hex.
    pub encoding: Option<Encoding>,
    /// How a `ts` is written in the payload. A `ts` requires it, or `format`.
    pub unit: Option<Unit>,
    /// In place of `unit`: a strptime layout, such as `%d.%m.%Y %H:%M:%S`.
    pub format: Option<String>,
    /// The zone, such as `Europe/Berlin` or `+01:00`, of a `ts` whose text has no offset.
    pub timezone: Option<String>,
    /// The fields of a `record`. Their pointers start at the record.
    pub fields: Option<Vec<FieldConfig>>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Encoding {
    #[default]
    Base64,
    Hex,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(extend("oneOf" = [{ "required": ["unit"] }, { "required": ["format"] }]))]
pub(crate) struct TimeConfig {
    /// A JSON pointer, such as `/ts`. Where it is missing, `_event_time` is null.
    pub field: String,
    /// What a number counts since 1970, or `rfc3339` for text. It or `format` is required.
    pub unit: Option<Unit>,
    /// In place of `unit`: a strptime layout, such as `%d.%m.%Y %H:%M:%S`.
    pub format: Option<String>,
    /// The zone, such as `Europe/Berlin` or `+01:00`, of text that has no offset.
    pub timezone: Option<String>,
    /// An event whose time is further than this from its capture is `uncertain`.
    pub max_skew: Option<Span>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "TimeUnit")]
pub(crate) enum Unit {
    S,
    Ms,
    Us,
    Ns,
    Rfc3339,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ExplodeConfig {
    /// A JSON pointer to the array or object, or `""` if the whole message is that. A `*` steps
    /// through each element of an array on the way.
    pub path: String,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct QualityConfig {
    /// A JSON pointer to `good`, `uncertain` or `bad`, in any letter case.
    pub field: String,
    /// From the value's text to one of those, as in `{ "true": good, "false": bad }`.
    pub map: Option<BTreeMap<String, String>>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct EventIdConfig {
    /// Names of levels and fields. An event in which one is missing or null gets the default id.
    pub key: Vec<String>,
}

impl<'de> Deserialize<'de> for Identity {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Identity {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("levels and their templates, as in `robot: \"{topic.1}\"`")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(level) = map.next_entry()? {
            self.0.push(level);
        }
        Ok(self)
    }
}

impl<'de> Deserialize<'de> for LevelConfig {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_newtype_struct(TEXT_OR_MAPPING, LevelVisitor)
    }
}

struct LevelVisitor;

impl<'de> Visitor<'de> for LevelVisitor {
    type Value = LevelConfig;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("text, or a mapping of `template` and `split`")
    }

    fn visit_newtype_struct<D: Deserializer<'de>>(self, inner: D) -> Result<LevelConfig, D::Error> {
        inner.deserialize_any(self)
    }

    fn visit_str<E>(self, template: &str) -> Result<LevelConfig, E> {
        Ok(LevelConfig::Template(template.to_owned()))
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<LevelConfig, A::Error> {
        SplitLevel::deserialize(MapAccessDeserializer::new(map)).map(LevelConfig::Split)
    }
}
