//! A source's way into the WAL.
#![allow(unused_variables)]

use crate::message::Message;
use crate::plugin::Failure;

/// Gathers a source's messages into a frame, and syncs it.
///
/// A source pushes what it has read, waits for more input or for [`due`](Self::due), calls
/// [`commit`](Self::commit), and only then acknowledges.
pub struct Capture;

impl Capture {
    /// Copies a message into the pending frame. It is not safe until the next commit.
    pub fn push(&mut self, message: Message<'_>) {
        todo!()
    }

    /// Whether the pending frame is at its bound: commit before reading more input.
    pub fn is_full(&self) -> bool {
        todo!()
    }

    /// Resolves when the pending messages should be committed, and never while there are none.
    /// Cancel-safe.
    pub async fn due(&mut self) {
        todo!()
    }

    /// Resolves when every pushed message is synced. While the WAL is full or the disk fails it
    /// waits, with the source shown as `blocked`, so keep the connection alive beside it.
    /// Cancel-safe: a commit that was dropped has stored nothing, and the messages stay pending.
    pub async fn commit(&mut self) {
        todo!()
    }

    /// What this source last passed to [`remember`](Self::remember), in this run or an earlier one.
    pub fn recall<T: serde::de::DeserializeOwned>(&self) -> Result<Option<T>, Failure> {
        todo!()
    }

    /// Durably keeps a small value, such as a position in a file. It costs two syncs.
    pub fn remember<T: serde::Serialize>(&self, state: &T) -> Result<(), Failure> {
        todo!()
    }
}
