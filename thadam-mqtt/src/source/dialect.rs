//! What a source for one particular broker adds to the `mqtt` source.

use thadam_plugin::message::Message;

/// What a source knows of its broker's messages, beyond MQTT.
pub trait Dialect: Send + 'static {
    /// What to do about a refused subscription.
    const REFUSAL_ADVICE: &'static str =
        "allow this client to read it in the broker's access rules, or change `topics`";

    /// Sees each whole message before it is captured, and may set its `fault` or `uncertain`.
    #[inline]
    fn inspect<'a>(&'a mut self, message: Message<'a>) -> Message<'a> {
        message
    }

    /// A message to record when the broker has lost this source's session. It is durable before
    /// anything of the new session is captured.
    fn gap(&mut self) -> Option<Message<'_>> {
        None
    }
}
