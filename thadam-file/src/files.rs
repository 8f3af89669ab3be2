//! Reads the files that a pattern matches, one `tail` at a time, and remembers each one's position.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use thadam_plugin::{Capture, Monitor};
use tokio::time::Instant;

use crate::lines::Lines;
use crate::pattern::{Listed, Pattern, order};
use crate::position::{Position, Stat};
use crate::rotation::is_later_day;
use crate::tail::{Progress, Tail};

/// Beyond this, the files that were written longest ago are remembered only as `Forgotten`.
const MOST_POSITIONS: usize = 512;

/// So many positions are kept of files that are gone, since saving a file may first delete it.
const MOST_GONE: usize = 16;

/// The files that were read last stay open, and can be finished if they are deleted.
const MOST_OPEN: usize = 8;

/// When a file that failed, and has not changed, is tried again.
const RETRY_AFTER: Duration = Duration::from_secs(10);

/// What is stored for a pattern.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Positions {
    files: BTreeMap<String, Position>,
    /// Of files that were finished after a rename, which may have been to a name that matches.
    left: Vec<Position>,
    forgotten: Option<Forgotten>,
}

/// A file with no position has been read if neither its name nor its time is later than these.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Forgotten {
    name: String,
    written: i64,
}

/// What makes one [`Positions`] of another.
#[derive(Serialize, Deserialize)]
pub struct Changes {
    /// With only the files that are new or have moved.
    changed: Positions,
    removed: Vec<String>,
}

impl Positions {
    pub const NONE: Self = Self { files: BTreeMap::new(), left: Vec::new(), forgotten: None };

    pub fn since(&self, earlier: &Self) -> Changes {
        let moved = self.files.iter().filter(|&(name, now)| earlier.files.get(name) != Some(now));
        let files = moved.map(|(name, now)| (name.clone(), *now)).collect();
        let removed = earlier.files.keys().filter(|name| !self.files.contains_key(*name));
        Changes {
            changed: Self { files, left: self.left.clone(), forgotten: self.forgotten.clone() },
            removed: removed.cloned().collect(),
        }
    }

    pub fn with(&self, Changes { changed, removed }: Changes) -> Self {
        let mut files = self.files.clone();
        files.retain(|name, _| !removed.contains(name));
        files.extend(changed.files);
        Self { files, ..changed }
    }

    /// For a `path` that named one file, and is now a pattern.
    pub fn of_one(position: Position) -> Self {
        Self { left: vec![position], ..Self::default() }
    }

    /// For a `path` that was a pattern, and now names one file.
    pub fn get(&self, path: &Path) -> Option<Position> {
        self.files.get(path.file_name()?.to_str()?).copied()
    }
}

struct Visit {
    name: String,
    /// `None` if no file has the name now.
    stat: Option<Stat>,
    /// Where it starts, if it has no position.
    start: Option<Position>,
    /// Its writer has gone on to another day's file, so its last line is whole.
    is_finished: bool,
}

pub struct Files {
    pattern: Pattern,
    follow: bool,
    lines: Lines,
    monitor: Monitor,
    /// Every line before them has been pushed.
    positions: Positions,
    /// What is left to do of the last listing.
    queue: VecDeque<Visit>,
    /// The one that was opened last is last.
    open: VecDeque<(String, Tail)>,
    /// How each file was when it was last read to its end, or failed.
    visited: HashMap<String, (Option<Stat>, bool)>,
    failed: BTreeMap<String, (Instant, io::Error)>,
}

impl Files {
    pub fn open(
        pattern: Pattern,
        positions: Positions,
        follow: bool,
        lines: Lines,
        monitor: Monitor,
    ) -> io::Result<Self> {
        let (queue, open, visited, failed) = Default::default();
        let mut files =
            Self { pattern, follow, lines, monitor, positions, queue, open, visited, failed };
        if files.list()? == 0 && files.positions.files.is_empty() {
            return Err(io::Error::new(ErrorKind::NotFound, "no file matches"));
        }
        Ok(files)
    }

    pub fn positions(&self) -> Positions {
        self.positions.clone()
    }

    pub fn committed(&mut self) {
        self.open.iter_mut().for_each(|(_, tail)| tail.lines.committed());
        self.open.drain(..self.open.len().saturating_sub(MOST_OPEN));
    }

    /// Captures some lines. A file that fails does not hold up the others.
    pub fn read(&mut self, capture: &mut Capture) -> io::Result<Progress> {
        let Some(visit) = self.queue.pop_front() else {
            let trouble = self
                .failed
                .iter()
                .next()
                .map(|(name, (_, error))| (error.kind(), format!("{name}: {error}")));
            if !self.follow {
                return trouble
                    .map_or(Ok(Progress::AtEnd), |(kind, why)| Err(io::Error::new(kind, why)));
            }
            self.monitor.set_trouble(trouble.map(|(_, why)| format!("cannot read {why}")));
            return Ok(Progress::AtEnd);
        };
        let before = self.positions.files.get(&visit.name).copied();
        match self.read_file(&visit, capture) {
            Ok(Progress::AtEnd) => _ = self.failed.remove(&visit.name),
            Ok(progress) => {
                self.queue.push_front(visit);
                return Ok(progress);
            }
            Err(error) => self.fail(&visit, error),
        }
        let has_moved = before != self.positions.files.get(&visit.name).copied();
        self.visited.insert(visit.name, (visit.stat, visit.is_finished));
        Ok(if has_moved || self.open.len() > MOST_OPEN {
            Progress::CommitNow
        } else {
            Progress::More
        })
    }

    fn read_file(&mut self, visit: &Visit, capture: &mut Capture) -> io::Result<Progress> {
        let name = &visit.name;
        if let Some(start) = visit.start {
            self.positions.files.entry(name.clone()).or_insert(start);
        }
        let index = self.open.iter().position(|(open, _)| open == name).unwrap_or(self.open.len());
        if index == self.open.len() {
            let (path, position) =
                (self.pattern.path(name), self.positions.files.get(name).copied());
            let tail = Tail::open(
                &path,
                position,
                self.follow,
                self.lines.named(name),
                self.monitor.clone(),
            )?;
            self.open.push_back((name.clone(), tail));
        }
        let tail = &mut self.open[index].1;
        tail.is_finished = visit.is_finished;
        let progress = tail.read(capture);
        self.positions.files.insert(name.clone(), tail.position);
        self.positions.left.extend(tail.left.take());
        // An open file keeps its space on the disk.
        if progress.is_err()
            || (matches!(progress, Ok(Progress::AtEnd))
                && visit.stat.is_none()
                && tail.is_deleted())
        {
            tail.lines.committed();
            self.open.remove(index);
        }
        progress
    }

    fn fail(&mut self, visit: &Visit, error: io::Error) {
        let path = self.pattern.path(&visit.name);
        if error.kind() != ErrorKind::NotFound {
            if self
                .failed
                .get(&visit.name)
                .is_none_or(|(_, old)| old.to_string() != error.to_string())
            {
                tracing::warn!("cannot read {}: {error}", path.display());
            }
            self.failed.insert(visit.name.clone(), (Instant::now(), error));
            return;
        }
        self.failed.remove(&visit.name);
        if self.positions.files.get(&visit.name).is_some_and(Position::has_unread) {
            tracing::warn!(
                "lines of {} are lost: it was deleted before it was read to the end",
                path.display()
            );
            self.monitor.count_loss("files_missed", 1);
            self.positions.files.remove(&visit.name);
        }
    }

    /// Queues the files that may have more: first those that were begun. Returns how many match.
    pub fn list(&mut self) -> io::Result<usize> {
        let listed = self.pattern.list(|name| self.positions.files.contains_key(name))?;
        self.follow_renames(&listed);
        let names: HashSet<_> = listed.iter().map(|file| &file.name).collect();
        let gone = self.positions.files.keys().filter(|name| !names.contains(name));
        let mut visits: Vec<_> = gone
            .map(|name| Visit { name: name.clone(), stat: None, start: None, is_finished: false })
            .collect();
        for (index, file) in listed.iter().enumerate() {
            let stat = Stat::of(&file.metadata);
            let is_finished = listed.get(index + 1).is_some_and(|next| {
                let began = Stat::of(&next.metadata).began();
                next.metadata.len() > 0
                    && began >= stat.modified
                    && is_later_day(&file.name, &next.name)
            });
            let first = file.rotated.as_ref().unwrap_or(&file.metadata);
            let start = Some(Position::at_start(file.name.as_ref(), first));
            visits.push(Visit { name: file.name.clone(), stat: Some(stat), start, is_finished });
        }
        let (mut due, idle): (Vec<_>, _) = visits.into_iter().partition(|visit| self.is_due(visit));
        // A file that is forgotten must not stand for one that is still to be read.
        if due.iter().all(|visit| self.positions.files.contains_key(&visit.name)) {
            self.forget(idle);
        }
        due.sort_by_key(|visit| !self.positions.files.contains_key(&visit.name));
        self.queue = due.into();
        Ok(listed.len())
    }

    fn is_due(&self, visit: &Visit) -> bool {
        let Some(position) = self.positions.files.get(&visit.name) else {
            let forgotten = self.positions.forgotten.as_ref().zip(visit.stat);
            return !forgotten.is_some_and(|(it, stat)| {
                stat.written() <= it.written && order(&visit.name) <= order(&it.name)
            });
        };
        let is_read = visit.stat.is_some() && position.seen == visit.stat && !position.has_unread();
        let is_unchanged = self.visited.get(&visit.name) == Some(&(visit.stat, visit.is_finished));
        self.open.iter().any(|(name, _)| *name == visit.name)
            || self.failed.get(&visit.name).is_some_and(|(at, _)| at.elapsed() >= RETRY_AFTER)
            || !(is_read || is_unchanged)
    }

    /// A position goes with its file, to another name that matches.
    fn follow_renames(&mut self, listed: &[Listed]) {
        let by_identity: HashMap<_, _> = listed
            .iter()
            .map(|file| ((file.metadata.ino(), Stat::of(&file.metadata).created), &file.name))
            .collect();
        let name_of = |position: &Position| {
            by_identity.get(&(position.inode, position.seen.and_then(|seen| seen.created))).copied()
        };
        let mut renamed = std::mem::take(&mut self.positions.left);
        renamed.retain(|left| {
            name_of(left).is_some_and(|name| !self.positions.files.contains_key(name))
        });
        self.positions.files.retain(|name, position| {
            let stays = name_of(position).is_none_or(|now| now == name);
            if !stays {
                renamed.push(*position);
                self.open.retain(|(open, _)| open != name);
            }
            stays
        });
        for position in renamed {
            let Some(name) = name_of(&position) else { continue };
            self.open.retain(|(open, _)| open != name);
            self.positions.files.insert(name.clone(), position.renamed(name.as_ref()));
        }
    }

    fn forget(&mut self, mut idle: Vec<Visit>) {
        let Positions { files, forgotten, .. } = &mut self.positions;
        idle.retain(|visit| {
            files.contains_key(&visit.name) && !self.failed.contains_key(&visit.name)
        });
        idle.sort_by_key(|visit| {
            (visit.stat.is_some(), files[&visit.name].seen.map(|seen| seen.written()))
        });
        let gone = idle.iter().filter(|visit| visit.stat.is_none()).count();
        let excess = files.len().saturating_sub(MOST_POSITIONS).max(gone.saturating_sub(MOST_GONE));
        for Visit { name, stat, .. } in idle.into_iter().take(excess) {
            files.remove(&name);
            let Some(stat) = stat else { continue };
            let last =
                forgotten.get_or_insert(Forgotten { name: String::new(), written: i64::MIN });
            last.written = last.written.max(stat.written());
            if order(&name) > order(&last.name) {
                last.name = name;
            }
        }
        self.visited.retain(|name, _| files.contains_key(name));
        self.failed.retain(|name, _| files.contains_key(name));
    }
}
