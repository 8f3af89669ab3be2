//! Writes the path and the query of a request.

use hyper::Uri;
use hyper::http::uri::PathAndQuery;
use percent_encoding::{AsciiSet, CONTROLS, NON_ALPHANUMERIC, utf8_percent_encode};

/// All but what means nothing in any part of a URL.
const IN_VALUES: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

const IN_PATHS: &AsciiSet = &IN_VALUES.remove(b'/');

/// What no URL can hold.
const IN_CONFIG: &AsciiSet = &CONTROLS
    .add(b' ')
    .add(b'"')
    .add(b'#')
    .add(b'<')
    .add(b'>')
    .add(b'\\')
    .add(b'^')
    .add(b'`')
    .add(b'{')
    .add(b'|')
    .add(b'}');

/// Appends text that may give the URL its structure.
#[inline]
pub fn push_config(text: &str, target: &mut String) {
    target.extend(utf8_percent_encode(text, IN_CONFIG));
}

/// Appends text that stays one value.
#[inline]
pub fn push_value(text: &str, target: &mut String) {
    target.extend(utf8_percent_encode(text, IN_VALUES));
}

/// Appends text whose slashes part the segments of a path.
#[inline]
pub fn push_path(text: &str, target: &mut String) {
    target.extend(utf8_percent_encode(text, IN_PATHS));
}

/// Checks the config's own text after the host.
pub fn check_config_text(text: &str) -> Result<(), &'static str> {
    if text.contains('#') {
        return Err("the URL cannot have a fragment; write a `#` as %23");
    }
    if text.contains(char::is_control) {
        return Err("the URL has a control character, such as a line break");
    }
    Ok(())
}

pub fn uri(target: &str) -> Result<Uri, String> {
    let target = PathAndQuery::try_from(target);
    target.map(Uri::from).map_err(|error| format!("the URL cannot be sent: {error}"))
}
