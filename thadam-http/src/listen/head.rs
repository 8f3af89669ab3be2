//! What a request's line and headers say about its message.

use std::borrow::Cow;

use hyper::Method;
use hyper::header::{CONTENT_ENCODING, HeaderMap, HeaderName};
use hyper::http::request::Parts;
use percent_encoding::percent_decode_str;
use sha2::{Digest, Sha256};
use thadam_data::compression::Compression;

use super::refusal::Refusal;

static IDEMPOTENCY_KEY: HeaderName = HeaderName::from_static("idempotency-key");

const RESERVED_TOPICS: &str = "$thadam/";

pub struct Head<'a> {
    pub topic: Cow<'a, str>,
    pub compression: Compression,
    idempotency_key: Option<&'a [u8]>,
}

impl<'a> Head<'a> {
    pub fn read(request: &'a Parts) -> Result<Self, Refusal> {
        if !matches!(request.method, Method::POST | Method::PUT) {
            return Err(Refusal::WrongMethod);
        }
        let key = request.headers.get(&IDEMPOTENCY_KEY);
        Ok(Self {
            topic: topic(request.uri.path())?,
            compression: compression(&request.headers)?,
            idempotency_key: key.map(|key| key.as_bytes()).filter(|key| !key.is_empty()),
        })
    }

    /// The same each time that a request with a key is sent. The topic and the payload count too,
    /// so that a key that is used twice cannot make two readings pass for one.
    pub fn message_id(&self, payload: &[u8]) -> Option<u128> {
        let key = self.idempotency_key?;
        let mut hash = Sha256::new();
        for part in [key, self.topic.as_bytes(), payload] {
            hash.update((part.len() as u64).to_be_bytes());
            hash.update(part);
        }
        hash.finalize().first_chunk().copied().map(u128::from_be_bytes)
    }
}

fn topic(path: &str) -> Result<Cow<'_, str>, Refusal> {
    let encoded = path.strip_prefix('/').ok_or(Refusal::BadPath)?;
    match percent_decode_str(encoded).decode_utf8() {
        Ok(topic) if topic.starts_with(RESERVED_TOPICS) => Err(Refusal::ReservedTopic),
        Ok(topic) if !topic.contains(char::is_control) => Ok(topic),
        _ => Err(Refusal::BadPath),
    }
}

fn compression(headers: &HeaderMap) -> Result<Compression, Refusal> {
    const NAMES: [(&str, Compression); 5] = [
        ("", Compression::None),
        ("identity", Compression::None),
        ("gzip", Compression::Gzip),
        ("x-gzip", Compression::Gzip),
        ("zstd", Compression::Zstd),
    ];
    let mut encodings = headers.get_all(CONTENT_ENCODING).iter();
    let Some(encoding) = encodings.next() else { return Ok(Compression::None) };
    let known =
        NAMES.iter().find(|(name, _)| name.as_bytes().eq_ignore_ascii_case(encoding.as_ref()));
    match (known, encodings.next()) {
        (Some((_, compression)), None) => Ok(*compression),
        _ => Err(Refusal::UnknownEncoding),
    }
}
