//! JSON for assertions.

/// Parses a payload or a line of output.
#[track_caller]
pub fn json(bytes: impl AsRef<[u8]>) -> serde_json::Value {
    match serde_json::from_slice(bytes.as_ref()) {
        Ok(value) => value,
        Err(error) => panic!("not JSON ({error}): {}", String::from_utf8_lossy(bytes.as_ref())),
    }
}
