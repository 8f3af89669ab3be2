//! Finds the records that are too large for their topic.
//!
//! Kafka refuses a whole request for its size, and does not say which record is too large. So a
//! record is blamed only if it travelled alone, and otherwise requests are made smaller.

use std::collections::BTreeMap;

use thadam_plugin::event::EventKey;
use thadam_plugin::{Progress, Rejection};

use crate::record::USUAL_MAX_BYTES;
use crate::reports::{Cause, FailedRecord};

/// Rejects the records that are to blame, and lowers `batch_size` where none is known to be.
/// Returns whether there is now something different to try.
pub fn narrow_down(
    failed: &[(EventKey, FailedRecord)],
    batch_size: &mut usize,
    progress: &mut Progress,
) -> bool {
    let (size_used, settled_before) = (*batch_size, progress.settled());
    let mut partitions: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (event, record) in failed.iter().filter(|(_, record)| record.cause() == Cause::Size) {
        partitions.entry((&record.topic, record.partition)).or_default().push((*event, record));
    }
    for records in partitions.values() {
        let went_alone = |record: &FailedRecord| records.len() == 1 || record.size >= size_used;
        for (event, record) in records.iter().filter(|(_, record)| went_alone(record)) {
            progress.reject(rejection(*event, record));
        }
        if !records.iter().any(|(_, record)| went_alone(record)) {
            let together: usize = records.iter().map(|(_, record)| record.size).sum();
            *batch_size = (together.min(size_used) / 2).clamp(1, *batch_size);
        }
    }
    *batch_size != size_used || progress.settled() != settled_before
}

fn rejection(event: EventKey, record: &FailedRecord) -> Rejection {
    let reason = format!(
        "the record has {} bytes, too many for topic `{}`; raise the topic's `max.message.bytes`, \
         or lower the sink's `max_message_bytes` to match it",
        record.size, record.topic
    );
    // That a record is beyond what any broker takes by default is its own fault, whatever becomes
    // of others. As a mere refusal, it would be uploaded again until Kafka had taken one of those.
    if record.size as u64 > USUAL_MAX_BYTES {
        Rejection::new(event, reason)
    } else {
        Rejection::refused(event, reason)
    }
}
