//! A format that a source lends its datasets.

use std::fmt::Debug;

use super::schema::FieldSchema;
use crate::filter::TopicFilter;
use crate::message::Message;
use crate::quality::Quality;

/// Reads the payloads of a source whose own config says what they mean, as `modbus` has its points.
///
/// It is made from today's config, and reads messages of any age. It must depend on nothing but that
/// config and the message, since retry, replay and `preview` call it again.
pub trait SourceFormat: Debug + Send + Sync {
    /// Every member that the records of these topics may have; `None` stands for all topics. They
    /// are the fields of a dataset that declares none, and all that a dataset may name.
    fn fields(&self, topics: Option<&TopicFilter>) -> Vec<FieldSchema>;

    /// Whether the config still says how to read this topic. If not, an edit has orphaned its
    /// messages, and their sink waits for room in a full quarantine.
    fn knows(&self, _topic: &str) -> bool {
        true
    }

    /// Appends the message's record as one JSON object, with each value as an envelope has it. Its
    /// events are no better than the quality that this gives. An error sends the message to
    /// quarantine, and is the reason.
    fn write_record(&self, message: &Message<'_>, json: &mut Vec<u8>) -> Result<Quality, String>;
}
