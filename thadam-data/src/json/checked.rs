//! Steps through JSON that is known to be valid.

use super::scalar;
use super::scanner::{is_space, next_element};
use super::value::{Kind, Value};

/// The value that starts at `start`.
#[inline]
pub(crate) fn value_at(json: &[u8], start: usize) -> Value {
    let (kind, end) = scalar::scan(json, start).unwrap_or_else(|| {
        let rest = &json[start..];
        let (kind, length) = match rest.first() {
            Some(b'"') => (Kind::String, enclosed_length(rest)),
            Some(b'[') => (Kind::Array, enclosed_length(rest)),
            Some(b'{') => (Kind::Object, enclosed_length(rest)),
            _ => (Kind::NotFinite, rest.iter().take_while(|byte| !b",]}".contains(byte)).count()),
        };
        (kind, start + length)
    });
    Value { kind, start, end }
}

/// Where the next value of an array or object starts, with its key if it has one. `at` is just after
/// the opening bracket, or a value.
#[inline]
pub(crate) fn next_child(
    json: &[u8],
    at: usize,
    is_object: bool,
) -> Option<(Option<Value>, usize)> {
    let start = next_element(json, at).filter(|&start| json[start] != b'}')?;
    if !is_object {
        return Some((None, start));
    }
    let key = value_at(json, start);
    let gap = json[key.end..].iter().position(|&byte| byte != b':' && !is_space(byte))?;
    Some((Some(key), key.end + gap))
}

/// The length of the string, array or object that `json` starts with.
fn enclosed_length(json: &[u8]) -> usize {
    let (mut length, mut depth, mut in_string) = (0, 0, false);
    while let Some(byte) = json.get(length) {
        length += 1;
        match byte {
            b'\\' => length += 1,
            b'"' => in_string = !in_string,
            b'{' | b'[' if !in_string => depth += 1,
            b'}' | b']' if !in_string => depth -= 1,
            _ => {}
        }
        if depth == 0 && !in_string {
            break;
        }
    }
    length
}
