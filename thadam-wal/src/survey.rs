//! The log of a pipeline that is not running.

use std::time::SystemTime;

use crate::log::{Found, Log};
use crate::{Backlog, Dir, Result, Usage};

/// The log of a pipeline that is not running. Only `rewind` writes, and it needs the lock.
pub struct Survey {
    log: Log,
    /// Only the next start knows where these cursors resume, so a rewind leaves them to it.
    unreadable: Vec<String>,
}

impl Survey {
    pub fn take(dir: &Dir) -> Result<Survey> {
        let found = Found::in_dir(dir)?;
        let mut log = Log::new(dir, found.index);
        let mut unreadable = Vec::new();
        for (name, record) in found.cursors {
            unreadable.extend(record.is_err().then(|| name.clone()));
            let record = record.ok();
            if !record.is_some_and(|record| record.retired) {
                log.add_cursor(&name, record, record.map_or(0, |record| record.position));
            }
        }
        Ok(Survey { log, unreadable })
    }

    pub fn usage(&self) -> Usage {
        self.log.usage()
    }

    pub fn backlog(&self, cursor: &str) -> Backlog {
        self.log.backlog(cursor)
    }

    /// As [`Wal::rewind`](crate::Wal::rewind).
    pub fn rewind(&self, cursor: &str, since: SystemTime) -> Result<u64> {
        if self.unreadable.iter().any(|name| name == cursor) {
            return Ok(0);
        }
        self.log.rewind(cursor, since)
    }
}
