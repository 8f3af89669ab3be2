//! Writes an event as one JSON object: the four built-in members, its levels, and its record.

use super::decoded::Decoded;
use crate::buffer::free_if_large;
use crate::dataset::compiled::BUILT_IN;
use crate::dataset::{Dataset, ENVELOPE_START};
use crate::json::value::write_string;
use crate::time::TimeWriter;

#[derive(Default)]
pub(crate) struct EnvelopeWriter {
    bytes: Vec<u8>,
    ingest_times: TimeWriter,
    event_times: TimeWriter,
}

impl EnvelopeWriter {
    pub fn write(&mut self, dataset: &Dataset, decoded: &Decoded, captured_ns: i64) -> &[u8] {
        let out = &mut self.bytes;
        out.clear();
        out.extend_from_slice(ENVELOPE_START);
        out.extend_from_slice(decoded.id.hex().as_str().as_bytes());
        out.extend_from_slice(b"\",\"_ingest_time\":");
        out.extend_from_slice(self.ingest_times.quoted(decoded.ingest_time(captured_ns)));
        out.extend_from_slice(b",\"_event_time\":");
        match decoded.time {
            Some(time) => out.extend_from_slice(self.event_times.quoted(time)),
            None => out.extend_from_slice(b"null"),
        }
        out.extend_from_slice(b",\"_quality_status\":\"");
        out.extend_from_slice(decoded.quality.name().as_bytes());
        out.push(b'"');
        write_members(dataset, decoded, out);
        out.push(b'}');
        out
    }

    #[inline]
    pub fn free_if_large(&mut self) {
        free_if_large(&mut self.bytes);
    }
}

/// What [`write_members`] wrote of an envelope. No built-in member has a comma in it.
pub(super) fn members_of(envelope: &[u8]) -> &[u8] {
    let members = envelope.strip_suffix(b"}").unwrap_or_default();
    let mut commas = (0..members.len()).filter(|&at| members[at] == b',');
    commas.nth(BUILT_IN.len() - 1).map_or(&[], |at| &members[at..])
}

/// Appends the levels and the record's members, each after a comma.
#[inline]
pub(super) fn write_members(dataset: &Dataset, decoded: &Decoded, out: &mut Vec<u8>) {
    for (index, level) in dataset.levels.iter().enumerate() {
        if let Some(value) = decoded.levels.get(index) {
            level.prefix.write(out);
            write_string(value, out);
        }
    }
    if let [b'{', members @ .., b'}'] = decoded.record.as_slice()
        && !members.is_empty()
    {
        // With room for the closing brace, which would otherwise double a large buffer.
        out.reserve(members.len() + 2);
        out.push(b',');
        out.extend_from_slice(members);
    }
}
