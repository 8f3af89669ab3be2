//! A checked dataset: all that the decoder works from.

use std::sync::Arc;

use super::config::Decode;
use super::csv::CsvConfig;
use super::fields::RecordRule;
use super::identity::{IdKey, Level};
use super::map::ValueMap;
use super::schema::Schema;
use super::source_format::SourceFormat;
use super::time::EventTime;
use crate::compression::Compression;
use crate::expr::Expression;
use crate::filter::TopicFilter;
use crate::id::EventKey;
use crate::json::paths::{Node, Paths, Pointer};
use crate::message::Captured;
use crate::quality::Quality;

/// The members that every envelope starts with.
pub(crate) const BUILT_IN: [&str; 4] =
    ["_event_id", "_ingest_time", "_event_time", "_quality_status"];

/// The bytes that every envelope starts with.
pub const ENVELOPE_START: &[u8] = b"{\"_event_id\":\"";

/// What is wrong with a dataset.
#[derive(Debug)]
pub struct Mistake {
    /// A path within the dataset, such as `fields.2.type`.
    pub key: String,
    /// What is wrong there, and what to do.
    pub message: String,
}

/// A checked dataset, ready to decode with.
#[derive(Debug)]
pub struct Dataset {
    pub(super) id: String,
    pub(super) source: String,
    pub(super) topic: Option<TopicFilter>,
    /// The dataset that it is derived from, or that gives its stage Sparkplug's messages.
    pub(crate) input: Option<Arc<Dataset>>,
    pub(crate) has_windows: bool,
    pub(super) schema: Schema,
    pub(super) warnings: Vec<Mistake>,
    pub(super) layout: u32,
    pub(crate) decode: Decode,
    pub(crate) decompress: Compression,
    pub(crate) csv: CsvConfig,
    /// Reads the payloads in place of `decode`.
    pub(crate) source_format: Option<Arc<dyn SourceFormat>>,
    /// The message's built-in members, if its events keep them.
    pub(crate) kept: Option<[Node; 4]>,
    pub(crate) paths: Paths,
    /// What an event is made of: the message, or an element of it.
    pub(crate) root: Node,
    pub(crate) explode: Option<Explode>,
    pub(crate) levels: Vec<Level>,
    /// `None` lets the members pass through.
    pub(crate) record: Option<RecordRule>,
    pub(crate) time: Option<EventTime>,
    pub(crate) quality: Vec<QualityRule>,
    /// For when the value at `root` is itself an envelope.
    pub(crate) envelope: EnvelopeNodes,
    pub(crate) key: Option<IdKey>,
    pub(crate) message_filter: Option<Expression>,
    pub(crate) event_filter: Option<Expression>,
}

/// One of the expressions with which a dataset leaves data out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Filter {
    /// `match.where`.
    Message,
    /// `where`.
    Event,
}

impl Filter {
    /// Its key in a dataset's config.
    pub fn key(self) -> &'static str {
        match self {
            Self::Message => "match.where",
            Self::Event => "where",
        }
    }
}

/// A dataset's `quality`.
#[derive(Debug)]
pub(crate) struct QualityRule {
    pub field: Pointer,
    pub map: ValueMap<Quality>,
}

/// A dataset's `explode`.
#[derive(Debug)]
pub(crate) struct Explode {
    /// One, and one more for each `*`. The elements of the last become events.
    pub steps: Vec<ExplodeStep>,
    /// What `^` and `../` read, and so what each element's event repeats.
    pub repeated: Vec<Node>,
    /// For when the message that holds the array is itself an envelope.
    pub envelope: EnvelopeNodes,
}

/// An array or object that `explode` goes through.
#[derive(Debug)]
pub(crate) struct ExplodeStep {
    /// Leads to it from an element of the step before, or from the message.
    pub path: Pointer,
    /// Each element is scanned as the value here.
    pub element: Node,
    /// Where the element's key or index is put, if `#` reads it.
    pub key: Option<Node>,
}

/// Where an object has the built-in members, if it is another Thadam's envelope.
#[derive(Clone, Copy, Debug)]
pub(crate) struct EnvelopeNodes {
    pub id: Node,
    pub ingest_time: Node,
    pub quality: Node,
}

impl EnvelopeNodes {
    pub fn add(paths: &mut Paths, object: Node) -> Self {
        let [id, ingest_time, _, quality] = BUILT_IN;
        Self {
            id: paths.add_child(object, id),
            ingest_time: paths.add_child(object, ingest_time),
            quality: paths.add_child(object, quality),
        }
    }
}

impl Dataset {
    /// The dataset that made an event, among the `datasets` of its batch.
    pub fn of(event: EventKey, datasets: &[Arc<Self>]) -> Option<&Self> {
        datasets.get(event.part.dataset? as usize).map(Arc::as_ref)
    }

    /// The name that sinks take it by.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The id of the source that it takes messages from.
    pub fn source(&self) -> &str {
        &self.source
    }

    /// Whether the message is of its source, whose config no longer says how to read it.
    #[doc(hidden)]
    pub fn has_lost_format_of(&self, captured: &Captured<'_>) -> bool {
        self.source_format.as_ref().is_some_and(|format| {
            captured.source == self.source() && !format.knows(captured.message.topic)
        })
    }

    /// How many steps lie between the messages and its events. With any it is derived, and its
    /// events have no captured bytes of their own.
    pub fn steps(&self) -> usize {
        self.input.as_ref().map_or(0, |input| input.steps() + 1)
    }

    /// Whether its events come of an `aggregate`, so that their time is a window's start. A late
    /// window has the same levels and time as the one before it, and is not `good`.
    #[inline]
    pub fn has_windows(&self) -> bool {
        self.has_windows
    }

    /// The dataset that takes the messages behind its events: itself, unless it is derived.
    pub fn origin(&self) -> &Self {
        self.input.as_deref().map_or(self, Self::origin)
    }

    /// Whether its source decodes its payloads, which then mean nothing without that source's config.
    pub fn has_source_format(&self) -> bool {
        self.source_format.is_some()
    }

    /// Whether each of its messages is its event's envelope, as a step has stored it.
    #[inline]
    pub(crate) fn is_stored_whole(&self) -> bool {
        self.input.is_some() && self.decode == Decode::Envelope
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

    /// Whether it has a level of this name that is a path: one of any number of parts.
    #[inline]
    pub fn is_path_level(&self, name: &str) -> bool {
        // A path has no single origin, which is quicker to see than its name.
        let mut mixed = self.levels.iter().filter(|level| level.origin.is_none());
        mixed.any(|level| level.is_path() && level.name == name)
    }

    /// The names and types of its levels and fields.
    pub fn schema(&self) -> &Schema {
        &self.schema
    }

    /// The expression of one of its filters as it was written, if it has that one.
    pub fn filter(&self, filter: Filter) -> Option<&str> {
        let expression = match filter {
            Filter::Message => &self.message_filter,
            Filter::Event => &self.event_filter,
        };
        expression.as_ref().map(|expression| expression.text.as_str())
    }

    /// Differs between datasets that split a message into elements or records in different ways, so
    /// that the same number may stand for different events.
    pub fn layout(&self) -> u32 {
        self.layout
    }

    /// What is allowed, but is unlikely to be meant.
    pub fn warnings(&self) -> &[Mistake] {
        &self.warnings
    }

    /// Whether its events have a record, and so an envelope.
    #[inline]
    pub fn has_records(&self) -> bool {
        !matches!(self.decode, Decode::Raw | Decode::ObjectRef)
    }
}
