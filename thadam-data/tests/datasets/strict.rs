//! Reads JSON as serde_json does, but refuses a key that an object repeats.

use std::collections::HashSet;
use std::fmt;

use serde::de::{Deserialize, Deserializer, Error, MapAccess, Visitor};
use serde_json::value::RawValue;

/// Panics unless `envelope` is one line of JSON, with each key once at every depth.
pub fn check_envelope(envelope: &[u8]) {
    let text = std::str::from_utf8(envelope).unwrap();
    assert!(text.starts_with('{') && !text.contains(['\n', '\r']), "{text}");
    if let Err(error) = serde_json::from_str::<EachKeyOnce>(text) {
        panic!("{error}: {text}");
    }
}

struct EachKeyOnce;

impl<'de> Deserialize<'de> for EachKeyOnce {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // Going by way of the text spares numbers, which may be too large for an `f64`.
        let text = <&RawValue>::deserialize(deserializer)?.get();
        let mut inner = serde_json::Deserializer::from_str(text);
        let checked = match text.as_bytes()[0] {
            b'{' => inner.deserialize_map(Self).map(drop),
            b'[' => Vec::<Self>::deserialize(&mut inner).map(drop),
            b'"' => String::deserialize(&mut inner).map(drop),
            _ => Ok(()),
        };
        checked.map(|()| Self).map_err(D::Error::custom)
    }
}

impl<'de> Visitor<'de> for EachKeyOnce {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self, A::Error> {
        let mut keys = HashSet::new();
        while let Some((key, Self)) = map.next_entry::<String, Self>()? {
            if let Some(key) = keys.replace(key) {
                return Err(A::Error::custom(format!("the key `{key}` comes twice")));
            }
        }
        Ok(self)
    }
}
