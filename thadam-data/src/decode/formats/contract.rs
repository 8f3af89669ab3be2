//! What a format implements if its payloads hold several records.

use std::ops::Range;

/// A text format whose payload holds any number of records.
pub(crate) trait Records: Send + Sync {
    /// Begins a payload, and says where to look for its first record. An error is the whole
    /// message's.
    fn start(&mut self, payload: &[u8]) -> Result<usize, String>;

    /// Appends to `json` the first record at or after `at`, if there is one.
    fn next(&mut self, payload: &[u8], at: usize, json: &mut Vec<u8>) -> Option<Record>;
}

pub(crate) struct Record {
    /// Where it is in the payload. It must take more bytes than it has values.
    pub bytes: Range<usize>,
    /// Why it did not become JSON, if it did not.
    pub written: Result<(), String>,
}
