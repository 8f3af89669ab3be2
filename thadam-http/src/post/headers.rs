//! The headers that every request of the sink has.

use std::collections::BTreeMap;

use hyper::header::{CONTENT_ENCODING, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use thadam_plugin::Setup;
use thadam_plugin::pack::{Compression, PackConfig, Payload};

/// Those that a fixed value would make wrong.
const OWN_HEADERS: [&str; 7] = [
    "connection",
    "content-length",
    "expect",
    "idempotency-key",
    "trailer",
    "transfer-encoding",
    "upgrade",
];

/// Checks the config's `headers`, and adds those that describe the body. No error quotes a value.
pub fn check(
    written: &BTreeMap<String, String>,
    payload: Payload,
    pack: Option<&PackConfig>,
    has_login: bool,
    setup: &mut Setup<'_>,
) -> HeaderMap {
    let mut headers = HeaderMap::new();
    if let Some(pack) = pack.filter(|pack| pack.compression != Compression::None) {
        headers.insert(CONTENT_ENCODING, HeaderValue::from_static(pack.compression.name()));
    }
    for (name, value) in written {
        setup.checked(&format!("headers.{name}"), add(name, value, has_login, &mut headers));
    }
    let content_type = match (pack, payload) {
        (Some(pack), _) => pack.format.content_type(),
        (None, Payload::Raw) => "application/octet-stream",
        (None, _) => "application/json",
    };
    headers.entry(CONTENT_TYPE).or_insert(HeaderValue::from_static(content_type));
    headers
}

fn add(name: &str, value: &str, has_login: bool, headers: &mut HeaderMap) -> Result<(), String> {
    const MOST_HEADERS: usize = 64;
    let name = HeaderName::try_from(name)
        .map_err(|_| "a header's name has only letters, digits and signs such as `-`")?;
    let mut value = HeaderValue::try_from(value)
        .map_err(|_| "a header's value cannot have a line break or another control character")?;
    if OWN_HEADERS.contains(&name.as_str()) {
        return Err(format!("`{name}` is for the sink to set; remove it"));
    }
    if has_login && name == "authorization" {
        return Err("`token_file` or `username` sets this header; keep only one of them".into());
    }
    if headers.contains_key(&name) {
        return Err(format!("`{name}` is set already, in another spelling or by `pack`"));
    }
    if headers.len() == MOST_HEADERS {
        return Err(format!("a request has at most {MOST_HEADERS} headers"));
    }
    value.set_sensitive(name != CONTENT_TYPE && name != CONTENT_ENCODING);
    headers.insert(name, value);
    Ok(())
}

/// For `preview`, which is often pasted somewhere: a value that may be a secret is left out.
pub fn show(headers: &HeaderMap) -> String {
    let shown = headers.iter().map(|(name, value)| match value.to_str() {
        Ok(text) if !value.is_sensitive() => format!("{name}: {text}"),
        _ => format!("{name}: ***"),
    });
    shown.collect::<Vec<_>>().join(", ")
}
