//! The record that an event becomes.

use std::ffi::CStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use thadam_plugin::event::{Event, EventId};
use thadam_plugin::template::{Origin, Template};
use thadam_plugin::units::Size;

pub const ID_HEADER: &CStr = c"thadam-event-id";
pub const TOPIC_HEADER: &CStr = c"mqtt-topic";

/// More than the protocol puts around a record, and the least `message.max.bytes` may be.
pub const FRAMING: u64 = 1000;

/// Just under what a broker takes by default.
pub const USUAL_MAX_BYTES: u64 = 1_000_000;

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(rename = "KafkaPayload")]
pub enum Payload {
    /// The event's envelope.
    #[default]
    Json,
    /// The message's bytes as they were captured.
    Raw,
}

pub struct Record<'a> {
    pub topic: &'a str,
    pub key: Option<&'a str>,
    pub value: &'a [u8],
    pub id: EventId,
    pub mqtt_topic: &'a str,
}

impl Record<'_> {
    /// The bytes of its key, value and headers.
    pub fn size(&self) -> usize {
        let headers =
            ID_HEADER.count_bytes() + 32 + TOPIC_HEADER.count_bytes() + self.mqtt_topic.len();
        self.key.map_or(0, str::len) + self.value.len() + headers
    }
}

pub struct RecordBuilder {
    topic: Template,
    key: Option<Template>,
    payload: Payload,
    max_message_bytes: Size,
    topic_text: String,
    key_text: String,
}

impl RecordBuilder {
    pub fn new(
        topic: Template,
        key: Option<Template>,
        payload: Payload,
        max_message_bytes: Size,
    ) -> Self {
        let (topic_text, key_text) = Default::default();
        Self { topic, key, payload, max_message_bytes, topic_text, key_text }
    }

    pub fn has_key(&self) -> bool {
        self.key.is_some()
    }

    /// The event's record, or the reason to reject it.
    pub fn build<'a>(&'a mut self, event: &Event<'a>) -> Result<Record<'a>, String> {
        self.topic_text.clear();
        self.topic
            .render_spans(event, |origin, text| {
                self.topic_text.push_str(if origin == Origin::Separator { "." } else { text });
            })
            .map_err(|error| format!("cannot make the topic: {error}"))?;
        check_topic_name(&self.topic_text)?;

        self.key_text.clear();
        let has_key = (self.key.as_ref())
            .is_some_and(|key| key.render(event, &mut self.key_text, |_, _| Ok(())).is_ok());

        let record = Record {
            topic: &self.topic_text,
            key: has_key.then_some(&self.key_text),
            value: match self.payload {
                Payload::Json => event.json()?,
                Payload::Raw => event.captured.message.payload,
            },
            id: event.id,
            mqtt_topic: event.captured.message.topic,
        };
        if record.size() as u64 > self.max_message_bytes.0 {
            return Err(format!(
                "the record has {} bytes, and `max_message_bytes` is {}; raise that, and the \
                 topic's `max.message.bytes` with it",
                record.size(),
                self.max_message_bytes.0
            ));
        }
        Ok(record)
    }
}

pub fn check_topic_name(name: &str) -> Result<(), String> {
    let is_legal = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'.' | b'_' | b'-');
    if (1..=249).contains(&name.len()) && name.bytes().all(is_legal) && !matches!(name, "." | "..")
    {
        return Ok(());
    }
    Err(format!(
        "{:?} cannot be a Kafka topic, whose name has 1 to 249 ASCII letters, digits, `.`, `_` and `-`",
        &name[..name.floor_char_boundary(260)]
    ))
}
