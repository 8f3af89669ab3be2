//! A `map`: from a value's text to what is meant by it.

use crate::cell::is_number;
use crate::json::number::Number;
use crate::json::value::{Kind, Value};

#[derive(Debug)]
pub(crate) struct ValueMap<T> {
    /// In the order of the texts.
    entries: Vec<(String, T)>,
    /// The texts that are numbers, each with its place among the entries.
    numbers: Vec<(Number, usize)>,
    /// Whether any of those is not written as an integer. If none is, its text finds an integer.
    has_float: bool,
}

impl<T> ValueMap<T> {
    /// A number matches however it is written: `-999` lists `-999.0` too.
    pub fn new(entries: Vec<(String, T)>) -> Self {
        let mut map = Self::of_texts(entries);
        for (index, (text, _)) in map.entries.iter().enumerate() {
            if is_number(text.as_bytes()) {
                map.numbers.extend(Number::parse(text).map(|number| (number, index)));
            }
        }
        map.has_float = map.numbers.iter().any(|(number, _)| matches!(number, Number::Float(_)));
        map
    }

    /// Only the exact text matches, as it must where `1.10` is not `1.1`.
    pub fn of_texts(mut entries: Vec<(String, T)>) -> Self {
        entries.sort_by(|(left, _), (right, _)| left.cmp(right));
        Self { entries, numbers: Vec::new(), has_float: false }
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// `buffer` is for undoing escapes.
    #[inline]
    pub fn get(&self, value: Value, json: &[u8], buffer: &mut Vec<u8>) -> Option<&T> {
        if self.is_empty() || value.is_absent() || matches!(value.kind, Kind::Array | Kind::Object)
        {
            return None;
        }
        let text = value.text_bytes(json, buffer);
        self.of_text(text).or_else(|| Some(&self.entries[self.find_number(value.kind, text)?].1))
    }

    #[inline]
    pub fn of_text(&self, text: &[u8]) -> Option<&T> {
        let index = self.entries.binary_search_by(|(listed, _)| listed.as_bytes().cmp(text));
        Some(&self.entries[index.ok()?].1)
    }

    #[inline]
    fn find_number(&self, kind: Kind, text: &[u8]) -> Option<usize> {
        let is_integer = matches!(kind, Kind::Natural | Kind::Negative);
        if self.numbers.is_empty() || (is_integer && !self.has_float) {
            return None;
        }
        let sent = Number::parse(str::from_utf8(text.trim_ascii()).ok()?)?;
        let is_same = |listed: Number| !listed.is_below(sent) && !sent.is_below(listed);
        self.numbers.iter().find(|(listed, _)| is_same(*listed)).map(|&(_, index)| index)
    }
}
