//! The values that most of a payload is made of, and that need no more than their end found.

use super::value::Kind;

/// A longer string is left to jiter, which takes many bytes at a step.
const SHORT_STRING: usize = 16;

/// The kind and the end of the number, literal or short plain string at `start`, if one is there.
#[inline(always)]
pub(crate) fn scan(json: &[u8], start: usize) -> Option<(Kind, usize)> {
    match json.get(start..)? {
        [b'0', ..] => after_whole(json, Kind::Natural, start + 1),
        [b'1'..=b'9', ..] => after_whole(json, Kind::Natural, digits_end(json, start + 1)),
        // Only a float can hold minus zero.
        [b'-', b'0', ..] => after_whole(json, Kind::Decimal, start + 2),
        [b'-', b'1'..=b'9', ..] => after_whole(json, Kind::Negative, digits_end(json, start + 2)),
        [b'"', text @ ..] => {
            let special = |byte: &u8| matches!(byte, b'"' | b'\\' | ..b' ' | 0x80..);
            let length = text.iter().take(SHORT_STRING).position(special)?;
            (text[length] == b'"').then_some((Kind::String, start + length + 2))
        }
        rest if rest.starts_with(b"true") => Some((Kind::Bool, start + 4)),
        rest if rest.starts_with(b"false") => Some((Kind::Bool, start + 5)),
        rest if rest.starts_with(b"null") => Some((Kind::Null, start + 4)),
        _ => None,
    }
}

/// Takes a number's fraction and exponent.
#[inline(always)]
fn after_whole(json: &[u8], mut kind: Kind, mut at: usize) -> Option<(Kind, usize)> {
    let some_digits = |start| Some(digits_end(json, start)).filter(|&end| end > start);
    if json.get(at) == Some(&b'.') {
        (kind, at) = (Kind::Decimal, some_digits(at + 1)?);
    }
    if let Some(b'e' | b'E') = json.get(at) {
        let sign = usize::from(matches!(json.get(at + 1), Some(b'+' | b'-')));
        (kind, at) = (Kind::Scientific, some_digits(at + 1 + sign)?);
    }
    Some((kind, at))
}

/// Looks at eight bytes at a time.
#[inline(always)]
fn digits_end(json: &[u8], mut at: usize) -> usize {
    const EACH: u64 = u64::from_le_bytes([1; 8]);
    while let Some(word) = json.get(at..at + 8).and_then(<[u8]>::first_chunk) {
        // A digit becomes 0 to 9, and the sum sets the top bit of anything larger.
        let values = u64::from_le_bytes(*word) ^ (EACH * 0x30);
        let others = (values | values.wrapping_add(EACH * 0x76)) & (EACH * 0x80);
        if others != 0 {
            return at + others.trailing_zeros() as usize / 8;
        }
        at += 8;
    }
    while json.get(at).is_some_and(u8::is_ascii_digit) {
        at += 1;
    }
    at
}
