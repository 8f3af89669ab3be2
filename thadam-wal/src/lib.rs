//! A write-ahead log of opaque frames, with one cursor for each reader.
//!
//! Messages are numbered in the order they were appended; a frame holds a run of them, and a
//! segment is a file of frames. `docs/storage.md` gives the byte layout.
//!
//! Invariants:
//! - A commit returns, and a cursor sees its frame, only after the frame and its file's name are
//!   synced.
//! - A segment holds the messages from the number in its name up to the number in the next one's.
//!   Whatever follows them in the file was never acknowledged; whatever is missing is damage.
//! - Only the last segment is ever written or cut, and never again once its sync has failed.
//! - A segment is removed from the front, or replaced by a copy: of what it still owes, or of all
//!   of it in fewer frames. The last one stays, so numbers only grow.
//! - A read that fails says nothing about the bytes: they are never cut off, passed or reclaimed.
//! - Locks are taken in the order merger, writer, reclaimer, cursor file, index. No I/O is done
//!   under the index's.

mod appender;
mod claims;
mod compaction;
mod cursor;
mod cursor_file;
mod dir;
mod disk;
mod error;
mod format;
mod found;
mod frame;
mod index;
mod inspect;
mod lock;
mod log;
mod merge;
mod merge_policy;
mod merger;
mod notes;
mod numbers;
mod observer;
mod options;
mod plain;
mod position;
mod reader;
mod readers;
mod reclaim;
mod recovery;
mod sector_file;
mod segment;
#[cfg(feature = "sim")]
pub mod sim;
mod wal;
mod walk;
mod window;
mod writer;

pub use appender::{Appender, NewFrame};
pub use claims::{Claimed, Claims, Copier, Everything, Terms};
pub use cursor::{Cursor, Read};
pub use cursor_file::Losses;
pub use dir::{Dir, Lock};
pub use error::{Error, Result};
pub use format::{MAX_BODY_BYTES, Magic, nanoseconds, recycle};
pub use found::Found;
pub use index::Usage;
pub use inspect::{Finding, Inspection};
pub use log::Log;
pub use notes::Note;
pub use numbers::{Numbers, numbers, within};
pub use observer::{Observed, Observer};
pub use options::{OnFull, Options, Resume};
pub use plain::PlainFile;
pub use position::{Backlog, Lane};
pub use readers::Readers;
pub use sector_file::SectorFile;
pub use wal::Wal;
