//! How a test describes its source to the suite.

use anyhow::Result;
use thadam_core::plugin::Registry;

/// A source, and an input that is empty at first and does not end.
pub trait Target {
    /// Knows the source's kind.
    fn registry(&self) -> Registry;

    /// The source's `kind` and `config` on one line: `kind: file, config: { path: /tmp/in }`.
    fn source(&self) -> String;

    /// Adds messages to the input, in order, without waiting for the source to take them. Each is
    /// one line of JSON. The source has been opened once before, but may be stopped now.
    fn send(&mut self, payloads: &[String]) -> Result<()>;

    /// What a payload is captured as, if the input cannot carry JSON as it is.
    fn captured_as(&self, payload: &str) -> String {
        payload.to_owned()
    }

    /// How many of all that were sent the sender knows to be safe, and so would not send again.
    /// `None` if the input has no acknowledgements, as a file has none.
    fn acknowledged(&mut self) -> Option<usize>;
}
