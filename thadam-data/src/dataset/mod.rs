//! Datasets: which messages become which events.
//!
//! A [`DatasetConfig`] is compiled once, into a [`Dataset`] whose JSON pointers share one trie
//! (`paths`). For each message the `router` finds its datasets, and the `scanner` walks the payload,
//! noting where the wanted values are. `fields`, `time` and `identity` convert those in place, and
//! `envelope` writes the event. The `decoder` drives these steps, and owns their buffers.

mod compile;
mod config;
mod decoder;
mod envelope;
mod fields;
mod identity;
mod malformed;
mod members;
mod number;
mod order;
mod paths;
mod scalar;
mod scanner;
mod time;
mod value;

use std::sync::Arc;

pub use config::DatasetConfig;
#[doc(hidden)]
pub use decoder::Decoder;
pub use envelope::ENVELOPE_START;
pub use scanner::MAX_DEPTH;

use self::config::Decode;
use self::fields::Record;
use self::identity::{Key, Level};
use self::paths::{Node, Paths, Pointer};
use self::time::EventTime;
use crate::event::EventKey;
use crate::filter::TopicFilter;

/// The byte order mark that some editors and devices put before UTF-8.
pub const BOM: &[u8] = b"\xef\xbb\xbf";

/// What is wrong with a dataset. `key` is a path within it, such as `fields.2.type`.
#[derive(Debug)]
pub struct Mistake {
    pub key: String,
    pub message: String,
}

/// A checked dataset, ready to decode with.
#[derive(Debug)]
pub struct Dataset {
    id: String,
    source: String,
    topic: Option<TopicFilter>,
    decode: Decode,
    paths: Paths,
    /// What an event is made of: the message, or an element of it.
    root: Node,
    explode: Option<Pointer>,
    /// What `^` reads, and so what each element's event repeats.
    repeated: Vec<Node>,
    levels: Vec<Level>,
    /// `None` lets the members pass through.
    record: Option<Record>,
    time: Option<EventTime>,
    quality: Option<Pointer>,
    key: Option<Key>,
    warnings: Vec<Mistake>,
}

impl Dataset {
    pub fn compile(config: DatasetConfig) -> Result<Self, Vec<Mistake>> {
        compile::dataset(config)
    }

    /// The dataset that made an event, among the `datasets` of its batch.
    pub fn of(event: EventKey, datasets: &[Arc<Self>]) -> Option<&Self> {
        datasets.get(event.part.dataset? as usize).map(Arc::as_ref)
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    /// The id of the source that it takes messages from.
    pub fn source(&self) -> &str {
        &self.source
    }

    /// The topics that it takes, unless it takes all.
    pub fn topic(&self) -> Option<&TopicFilter> {
        self.topic.as_ref()
    }

    /// The names of its identity levels, in order.
    #[inline]
    pub fn levels(&self) -> impl Iterator<Item = &str> {
        self.levels.iter().map(|level| level.name.as_str())
    }

    /// What is allowed, but is unlikely to be meant.
    pub fn warnings(&self) -> &[Mistake] {
        &self.warnings
    }

    /// Whether its events have an envelope.
    pub fn has_records(&self) -> bool {
        matches!(self.decode, Decode::Json | Decode::Text)
    }
}
