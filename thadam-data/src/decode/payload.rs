//! The payloads that are not JSON.

use crate::dataset::size::SizeLimit;
use crate::json::value::{excerpt, write_string};

/// Writes the record of a text payload.
pub(super) fn text_record<'a>(payload: &[u8], record: &'a mut Vec<u8>) -> Result<&'a [u8], String> {
    let text = std::str::from_utf8(payload).map_err(|error| {
        let at = error.valid_up_to();
        format!("the payload is not UTF-8 text at byte {at}; for bytes, set `decode: raw`")
    })?;
    // A control character takes up to six bytes in JSON.
    let controls = payload.iter().filter(|&&byte| byte < b' ').count();
    let checked = SizeLimit::for_payload(payload.len()).check(payload.len() + 5 * controls);
    checked.map_err(|problem| format!("the text {problem}"))?;
    record.clear();
    record.extend_from_slice(b"{\"value\":");
    write_string(text, record);
    record.push(b'}');
    Ok(record)
}

/// A scheme as RFC 3986 has it, a colon, and text with no space in it.
pub(super) fn check_uri(payload: &[u8]) -> Result<(), String> {
    let parts = std::str::from_utf8(payload).ok().and_then(|text| text.trim_end().split_once(':'));
    let is_uri = parts.is_some_and(|(scheme, rest)| {
        scheme.starts_with(|c: char| c.is_ascii_alphabetic())
            && scheme.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c))
            && !rest.is_empty()
            && !rest.contains(|c: char| c.is_whitespace() || c.is_control())
    });
    if is_uri {
        return Ok(());
    }
    Err(format!("the payload `{}` is not a URI such as s3://bucket/key", excerpt(payload)))
}
