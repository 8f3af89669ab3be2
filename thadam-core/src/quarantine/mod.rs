//! Quarantine: the events that a sink could not deliver, with their messages and the reasons.
//!
//! An *entry* is one such event of one sink. Each sink has its `files` under `quarantine/`, and its
//! `counts` of what it lost. The `store` holds them all within one budget, which `room` shares out.
//! A finished batch changes it through an `update`. A `retry` sends entries again, and `requests`
//! counts how that went for the command that asked.
//!
//! Invariants:
//! - An entry, or the count of its loss, is durable before the sink's cursor passes the message.
//! - What could not be read is reported, left as it is, and tried again.
//! - [`Quarantine::summary`] waits for no disk.

mod counts;
mod files;
mod message;
mod requests;
mod retry;
mod room;
mod sinks;
mod store;
mod update;

pub use counts::DroppedMessages;
pub use files::EditError;
pub use message::{RejectedMessage, StoredEntry};
pub use requests::{RetryCounts, RetryEnd};
pub use retry::Retry;
pub use sinks::{AddError, NoRoom};
pub use store::{Effects, Quarantine};
pub use update::Update;
