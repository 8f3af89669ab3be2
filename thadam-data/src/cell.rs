//! How a cell of a CSV row becomes a JSON value, for `decode: csv` and for sources.

use crate::json::scalar;
use crate::json::value::{Kind, write_string};

/// A cell is a number if JSON would write it so, which `007` and `+31` are not.
#[inline]
pub fn write_cell(cell: &str, decimal_comma: bool, json: &mut Vec<u8>) {
    let (start, trimmed) = (json.len(), cell.trim_ascii().as_bytes());
    if trimmed.is_empty() {
        return json.extend_from_slice(b"null");
    }
    json.extend_from_slice(trimmed);
    if decimal_comma {
        // Beside decimal commas, a point separates thousands, and must not be read as a fraction.
        for byte in &mut json[start..] {
            *byte = match *byte {
                b',' => b'.',
                b'.' => b',',
                other => other,
            };
        }
    }
    if !is_number(&json[start..]) {
        json.truncate(start);
        write_string(cell, json);
    }
}

/// Whether it is a JSON number, and nothing more.
#[inline]
pub fn is_number(text: &[u8]) -> bool {
    use Kind::{Decimal, Natural, Negative, Scientific};
    matches!(
        scalar::scan(text, 0),
        Some((Natural | Negative | Decimal | Scientific, end)) if end == text.len()
    )
}
