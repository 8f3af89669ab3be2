//! Writes the numbers and bytes of a binary format as JSON.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

#[inline]
pub(crate) fn write_integer(integer: impl itoa::Integer, json: &mut Vec<u8>) {
    json.extend_from_slice(itoa::Buffer::new().format(integer).as_bytes());
}

/// The scanner takes the `NaN` and `inf` that this gives for what is not finite.
#[inline]
pub(crate) fn write_float(float: impl zmij::Float, json: &mut Vec<u8>) {
    json.extend_from_slice(zmij::Buffer::new().format(float).as_bytes());
}

/// As base64, which is what a field of the type `bytes` expects.
pub(crate) fn write_bytes(bytes: &[u8], json: &mut Vec<u8>) {
    json.push(b'"');
    let start = json.len();
    json.resize(start + bytes.len().div_ceil(3) * 4, 0);
    // That is exactly the room that it needs.
    let _ = STANDARD.encode_slice(bytes, &mut json[start..]);
    json.push(b'"');
}
