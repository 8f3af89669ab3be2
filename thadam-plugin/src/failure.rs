//! How a plugin tells the runtime that it cannot go on, and what to do about it.

use std::fmt::Display;

/// Why a plugin cannot go on. The message says what failed, where, and what to do, and holds no secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
#[non_exhaustive]
pub struct Failure {
    pub message: String,
    pub severity: Severity,
}

/// What the runtime does after a [`Failure`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Severity {
    /// Tried again soon: something got through before it failed, so the back-off starts over.
    Interrupted,
    /// Tried again after a growing pause.
    Transient,
    /// The destination takes nothing of this batch, and the fault may be its own or the events'. As
    /// `Transient`, but messages that wait behind the batch join it, under a new id. Its events keep
    /// their keys and their progress. A write whose every event is refused counts as this too.
    Refused,
    /// As `Transient`, and the WAL first gives up delivered messages, in case it shares the disk.
    DiskFull,
    /// Needs a person. The plugin is shown as `failed`, and reopened once a minute.
    Fatal,
    /// As `Fatal`, but a source is not reopened: it ends, and the run fails once it is over.
    Final,
    /// The other end wants no more, like a pipe whose reader has left. The pipeline stops with
    /// success, and what was not delivered stays owed.
    Closed,
}

impl Failure {
    pub fn new(severity: Severity, message: impl Display) -> Self {
        Self { message: message.to_string(), severity }
    }

    pub fn interrupted(message: impl Display) -> Self {
        Self::new(Severity::Interrupted, message)
    }

    pub fn transient(message: impl Display) -> Self {
        Self::new(Severity::Transient, message)
    }

    pub fn refused(message: impl Display) -> Self {
        Self::new(Severity::Refused, message)
    }

    pub fn fatal(message: impl Display) -> Self {
        Self::new(Severity::Fatal, message)
    }

    pub fn closed(message: impl Display) -> Self {
        Self::new(Severity::Closed, message)
    }

    pub fn is_fatal(&self) -> bool {
        matches!(self.severity, Severity::Fatal | Severity::Final)
    }
}
