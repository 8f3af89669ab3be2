//! One JSON value on each line.

use super::contract::{Record, Records};
use crate::json::scanner::{BOM, is_space};

pub(super) struct JsonLines;

impl Records for JsonLines {
    fn start(&mut self, payload: &[u8]) -> Result<usize, String> {
        Ok(if payload.starts_with(BOM) { BOM.len() } else { 0 })
    }

    fn next(&mut self, payload: &[u8], at: usize, json: &mut Vec<u8>) -> Option<Record> {
        let start = skip_blanks(payload, at)?;
        let end = memchr::memchr(b'\n', &payload[start..]).map_or(payload.len(), |n| start + n);
        json.extend_from_slice(&payload[start..end]);
        Some(Record { bytes: start..end, written: Ok(()) })
    }
}

/// The first byte from `at` on that is neither white space nor the NUL of a C string.
pub(super) fn skip_blanks(payload: &[u8], at: usize) -> Option<usize> {
    Some(at + payload.get(at..)?.iter().position(|&byte| byte != 0 && !is_space(byte))?)
}
