//! The log of a pipeline that is not running.

use std::time::SystemTime;

use crate::log::{Found, Log};
use crate::{Backlog, Dir, Result, Usage};

/// The log of a pipeline that is not running. Only `rewind` writes, and it needs the lock.
pub struct Survey(Log);

impl Survey {
    pub fn take(dir: &Dir) -> Result<Survey> {
        let found = Found::in_dir(dir)?;
        let mut log = Log::new(dir, found.index);
        for (name, record) in found.cursors {
            let record = record.ok();
            if !record.is_some_and(|record| record.retired) {
                log.add_cursor(&name, record, record.map_or(0, |record| record.position));
            }
        }
        Ok(Survey(log))
    }

    pub fn usage(&self) -> Usage {
        self.0.usage()
    }

    pub fn backlog(&self, cursor: &str) -> Backlog {
        self.0.backlog(cursor)
    }

    /// As [`Wal::rewind`](crate::Wal::rewind).
    pub fn rewind(&self, cursor: &str, since: SystemTime) -> Result<u64> {
        self.0.rewind(cursor, since)
    }
}
