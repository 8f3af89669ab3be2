//! A `map`: from a value's text to what is meant by it.

use crate::json::value::{Kind, Value};

/// In the order of the texts.
#[derive(Debug)]
pub(crate) struct ValueMap<T>(Vec<(String, T)>);

impl<T> ValueMap<T> {
    pub fn new(mut entries: Vec<(String, T)>) -> Self {
        entries.sort_by(|(left, _), (right, _)| left.cmp(right));
        Self(entries)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// `buffer` is for undoing escapes.
    #[inline]
    pub fn get(&self, value: Value, json: &[u8], buffer: &mut Vec<u8>) -> Option<&T> {
        if self.is_empty() || value.is_absent() || matches!(value.kind, Kind::Array | Kind::Object)
        {
            return None;
        }
        let text = value.text_bytes(json, buffer);
        let index = self.0.binary_search_by(|(listed, _)| listed.as_bytes().cmp(text)).ok()?;
        Some(&self.0[index].1)
    }
}
