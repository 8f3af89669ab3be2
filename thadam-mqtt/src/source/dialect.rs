//! What a source for one particular broker adds to the `mqtt` source.

use std::time::Duration;

use thadam_plugin::message::Message;
use tokio::time::Instant;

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

    /// A message to record when the broker has lost this source's session, or after
    /// [`Review::Gap`]. It is durable before anything further is captured.
    fn gap(&mut self) -> Option<Message<'_>> {
        None
    }

    /// The broker has accepted a connection, and `took` that long to.
    fn connected(&mut self, _session: SessionStart, _took: Duration) {}

    /// Whether what has come so far may call for a gap. That is saved before it is acknowledged, so
    /// that the next start records the gap if this run does not.
    #[inline]
    fn suspects_gap(&self) -> bool {
        false
    }

    /// Called whenever all that has come is acknowledged.
    #[inline]
    fn review(&mut self) -> Review {
        Review::Complete
    }
}

/// How the session of a new connection begins.
#[derive(Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum SessionStart {
    New,
    Resumed,
    /// A gap that an earlier connection owed has just been recorded, and the broker may still hold
    /// messages from before it.
    ResumedAfterGap,
}

/// Whether the broker may have dropped some of a source's messages.
#[non_exhaustive]
pub enum Review {
    Complete,
    /// It is too soon to say.
    AskAgainAt(Instant),
    Gap,
}
