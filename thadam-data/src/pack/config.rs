//! A sink's `payload` and `pack`. The doc comments here are the configuration reference.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::compression::Compression;
use crate::dataset::Mistake;
use crate::event::Event;
use crate::units::{Size, Span};

/// What is sent for an event.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Payload {
    /// The captured bytes.
    Raw,
    /// The envelope.
    Json,
    /// The envelope less its four built-in members.
    Record,
}

impl Payload {
    /// Whether events must be read with their envelopes.
    pub fn needs_envelopes(self) -> bool {
        self == Self::Json
    }

    /// The bytes to send for `event`, which may be written in `buffer`; or the reason to reject it.
    #[inline]
    pub fn of<'a>(self, event: &Event<'a>, buffer: &'a mut Vec<u8>) -> Result<&'a [u8], String> {
        match self {
            Self::Raw => Ok(event.captured.message.payload),
            Self::Json => event.json(),
            Self::Record => {
                buffer.clear();
                event.write_levels_and_record(buffer)?;
                Ok(buffer)
            }
        }
    }
}

/// Many events of one dataset and destination in one message, of 16 MiB at most before compression.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct PackConfig {
    /// How long an event waits, in the WAL, for others to join it.
    pub max_wait: Span,
    /// The most that a pack takes as it is sent. Only a pack of one event can be larger.
    pub max_bytes: Size,
    /// How the events are laid out.
    pub format: PackFormat,
    /// How the pack is compressed.
    pub compression: Compression,
}

impl Default for PackConfig {
    fn default() -> Self {
        Self {
            max_wait: Span::seconds(5),
            // With its topic, that is within the 128 KB of AWS IoT Core.
            max_bytes: Size(120 << 10),
            format: PackFormat::default(),
            compression: Compression::default(),
        }
    }
}

impl PackConfig {
    /// Checks it beside the sink's `payload`. A mistake's key starts with `pack`.
    pub fn check(&self, payload: Payload) -> Result<(), Mistake> {
        let (key, message) = if payload == Payload::Raw {
            ("pack", "a pack holds JSON, not raw bytes; set `payload` to json or record")
        } else if self.max_bytes.0 == 0 {
            ("pack.max_bytes", "a pack needs room; set a size such as 120KiB")
        } else {
            return Ok(());
        };
        Err(Mistake { key: key.to_owned(), message: message.to_owned() })
    }
}

/// How a pack's events are laid out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum PackFormat {
    /// One event on each line.
    #[default]
    Lines,
    /// One JSON array.
    Array,
}

impl PackFormat {
    /// The media type of a pack, before its compression.
    pub fn content_type(self) -> &'static str {
        match self {
            Self::Lines => "application/x-ndjson",
            Self::Array => "application/json",
        }
    }

    /// The items of a pack that is not compressed, given their lengths.
    pub fn items<'a>(self, pack: &'a [u8], lengths: &[u32]) -> impl Iterator<Item = &'a [u8]> {
        let mut start = usize::from(self == Self::Array);
        lengths.iter().map_while(move |&length| {
            let item = pack.get(start..start + length as usize)?;
            start += item.len() + 1;
            Some(item)
        })
    }
}
