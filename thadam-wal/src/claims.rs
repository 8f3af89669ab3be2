//! What the log must be told about the messages in a frame, since it cannot read them.

use std::ops::Range;

use crate::error::Result;
use crate::numbers::{Numbers, numbers};

/// Says which messages each cursor is to deliver.
pub trait Claims: Send + Sync {
    /// Must not wait for the disk.
    fn terms(&self, cursor: &str) -> Terms;

    /// Whether `body` can be read, and accounts for exactly `messages`. If not, it is damage.
    fn is_sound(&self, body: &[u8], messages: Range<u64>) -> bool;

    fn claimed(&self, cursor: &str, body: &[u8], messages: Range<u64>) -> Claimed;

    /// The first message captured at or after `since`, in a body whose numbers start at `first`.
    /// `None` if there is none, or if only the frame has a time.
    fn first_since(&self, _body: &[u8], _first: u64, _since: u64) -> Option<u64> {
        None
    }

    /// `None` if messages cannot be taken out of their frames.
    fn copier(&self) -> Option<Box<dyn Copier>>;

    /// Durably lets `cursor` claim the history in `messages`, ahead of a rewind. `pending` is what
    /// each cursor has yet to pass.
    fn add_history(
        &self,
        cursor: &str,
        messages: Range<u64>,
        pending: &[(String, Numbers)],
    ) -> Result<()>;
}

/// What is known of one cursor's claims without reading a frame.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Terms {
    /// Changes whenever the claims do, so that they are counted again.
    pub version: u64,
    /// No earlier message is owed.
    pub owed_from: u64,
    /// No message outside these is history.
    pub history_from: u64,
    pub history_end: u64,
    /// No message from this one on is claimed.
    pub end: Option<u64>,
}

/// The messages that one cursor is to deliver.
#[derive(Clone, Debug, Default)]
pub struct Claimed {
    /// These are kept until they are delivered.
    pub owed: Numbers,
    /// These give way to capture.
    pub history: Numbers,
    /// When the first was captured, if that is known better than from its frame.
    pub first_time: Option<u64>,
}

impl Claimed {
    /// All of `messages` are owed.
    pub fn owing(messages: Range<u64>) -> Claimed {
        Claimed { owed: numbers(messages), ..Claimed::default() }
    }

    pub fn all(&self) -> Numbers {
        &self.owed | &self.history
    }
}

/// Makes a body out of some of the messages of others. They keep their numbers.
pub trait Copier {
    /// Starts a body at the number `first`.
    fn start(&mut self, first: u64);

    /// Adds the `wanted` messages of a body whose numbers start at `first`. Returns the size so far.
    fn copy(&mut self, body: &[u8], first: u64, wanted: &Numbers) -> usize;

    /// The body, which accounts for every number up to `end`.
    fn finish(&mut self, end: u64) -> &[u8];
}

/// Every cursor is owed every message.
pub struct Everything;

impl Claims for Everything {
    fn terms(&self, _: &str) -> Terms {
        Terms::default()
    }

    fn is_sound(&self, _: &[u8], _: Range<u64>) -> bool {
        true
    }

    fn claimed(&self, _: &str, _: &[u8], messages: Range<u64>) -> Claimed {
        Claimed::owing(messages)
    }

    fn copier(&self) -> Option<Box<dyn Copier>> {
        None
    }

    fn add_history(&self, _: &str, _: Range<u64>, _: &[(String, Numbers)]) -> Result<()> {
        Ok(())
    }
}
