//! Reads a regular file from a position, through rotation and overwriting.
//!
//! Each read starts a little before the position, and so proves that the bytes before it are still
//! the ones that were captured. Half a line is never held: it is read again.

use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use thadam_plugin::{Capture, Monitor};

use crate::lines::{Lines, Place, SAMPLE_BYTES};
use crate::path::is_at;
use crate::position::{PROOF_BYTES, Position, Rows, Stat, fingerprint, read_at, read_head};
use crate::rotation::{self, Next};

/// How much is read at a time, unless a line is longer.
const CHUNK_BYTES: usize = SAMPLE_BYTES;

/// A copy that has not grown for this long is finished.
const COPY_PAUSE: Duration = Duration::from_secs(2);

#[derive(PartialEq, Eq)]
pub enum Progress {
    More,
    /// There may be more, after a commit.
    CommitNow,
    /// There is no whole line left to read, for now.
    AtEnd,
}

pub struct Tail {
    path: PathBuf,
    /// Whether the last line waits for its end.
    follow: bool,
    /// Nothing more will be written, so it does not.
    pub is_finished: bool,
    pub lines: Lines,
    monitor: Monitor,
    file: File,
    /// The file is a copy that was made while its writer wrote, so it may end in mid-line.
    is_copy: bool,
    /// Every line before it has been pushed.
    pub position: Position,
    /// Where it left another file for this one.
    pub left: Option<Position>,
    /// What comes after the file, which is read to its end once more first.
    next: Option<Next>,
    head: Vec<u8>,
    /// The bytes before the position that prove it, and then new ones.
    window: Vec<u8>,
    /// How many new bytes to read: more than a line.
    wanted: usize,
}

impl Tail {
    /// Resumes at `position` if the file, or the one that it was rotated to, still has what was read.
    pub fn open(
        path: &Path,
        position: Option<Position>,
        follow: bool,
        lines: Lines,
        monitor: Monitor,
    ) -> io::Result<Self> {
        let next = match &position {
            Some(position) => rotation::find(path, position)?,
            None => Next::Later { file: File::open(path)?, missed: 0 },
        };
        let file = next.file().try_clone()?;
        let mut tail = Self {
            path: path.to_owned(),
            follow,
            lines,
            monitor,
            position: position.unwrap_or(Position::at_start(path, &file.metadata()?)),
            file,
            is_finished: false,
            left: None,
            is_copy: false,
            next: None,
            head: Vec::new(),
            window: Vec::new(),
            wanted: CHUNK_BYTES,
        };
        tail.move_to(next)?;
        Ok(tail)
    }

    pub fn is_deleted(&self) -> bool {
        self.file.metadata().is_ok_and(|file| file.nlink() == 0)
    }

    /// Captures some lines.
    pub fn read(&mut self, capture: &mut Capture) -> io::Result<Progress> {
        let stat = Stat::of(&self.file.metadata()?);
        if let Some(copy) = self.find_unread_copy(stat)? {
            self.move_to(copy)?;
            return Ok(Progress::More);
        }
        let Some(new) = self.fill()? else { return self.recover() };
        let at_end = self.window.len() - new < self.wanted;
        let is_last_read = at_end && (self.next.is_some() || !self.follow || self.is_finished);
        if self.lines.needs_header()
            && let Some(progress) = self.find_header(is_last_read, stat)?
        {
            return Ok(progress);
        }
        let (input, offset) = (&self.window[new..], self.position.offset);
        let mut done = self.lines.capture(input, offset, is_last_read && !self.is_copy, capture);
        if is_last_read && self.is_copy && !capture.is_full() {
            self.lines.capture_half(&input[done..], capture);
            done = input.len();
        }
        self.advance(new, done, stat);

        if !at_end || capture.is_full() {
            let next = 2 * if done == 0 { self.wanted } else { done };
            self.wanted = next.min(self.lines.most_to_hold() + 2).max(CHUNK_BYTES);
            return Ok(Progress::More);
        }
        self.wanted = CHUNK_BYTES;
        self.follow_rotation()
    }

    /// Looks for a CSV's header. Returns what to do instead of capturing the window, if anything.
    fn find_header(&mut self, ended: bool, stat: Stat) -> io::Result<Option<Progress>> {
        let mut sample = Vec::new();
        read_at(&self.file, 0, SAMPLE_BYTES as u64, &mut sample)?;
        if !sample.starts_with(&self.head) || Stat::of(&self.file.metadata()?).length < stat.length
        {
            return Ok(Some(Progress::More));
        }
        self.lines
            .find_header(&sample, ended)
            .map_err(|doubt| io::Error::new(io::ErrorKind::InvalidData, doubt))?;
        let earlier = self.position.rows.filter(|_| self.position.offset == 0);
        let Some((table, rows)) = self.lines.table().zip(earlier) else { return Ok(None) };
        if table.first_row != rows.first {
            return Ok(None);
        }
        // The table was saved again. Its title may have changed, and so moved its rows.
        let end = Position { offset: table.start + rows.length, ..self.position };
        let metadata = self.file.metadata()?;
        if metadata.len() < end.offset {
            let is_being_saved = self.follow && is_growing(&metadata)?;
            if is_being_saved {
                self.lines.start_input();
            }
            return Ok(is_being_saved.then_some(Progress::AtEnd));
        }
        end.read_around(&self.file, 0, &mut sample)?;
        if Rows::new(rows.first, rows.length, &sample) != rows {
            return Ok(None);
        }
        self.lines.place = self.lines.place_after(&sample);
        self.position =
            Position { fingerprint: fingerprint(end.offset, &self.head, &sample), ..end };
        Ok(Some(Progress::More))
    }

    /// Returns where the new bytes start in the window, or `None` if the old ones have changed.
    fn fill(&mut self) -> io::Result<Option<usize>> {
        self.window.clear();
        self.window.shrink_to(4 * self.wanted);
        let new = self.position.read_around(&self.file, self.wanted, &mut self.window)?;
        // Near the start one read gives both, so that no write comes between them.
        let head = if self.position.offset == new as u64 {
            self.window[..self.window.len().min(PROOF_BYTES as usize)].to_vec()
        } else {
            read_head(&self.file)?
        };
        if !self.position.is_proved_by(&head, &self.window[..new]) {
            return Ok(None);
        }
        self.lines.check_encoding(&head);
        self.head = head;
        Ok(Some(new))
    }

    /// Moves the position past `done` bytes of the window, from `new` on.
    fn advance(&mut self, new: usize, done: usize, stat: Stat) {
        let offset = self.position.offset + done as u64;
        self.position.offset = offset;
        self.position.fingerprint = fingerprint(offset, &self.head, &self.window[..new + done]);
        self.position.skipping = self.lines.place == Place::InLongLine;
        self.position.seen = Some(stat);
        if let Some(table) = self.lines.table().filter(|table| offset > table.start) {
            self.position.rows =
                Some(Rows::new(table.first_row, offset - table.start, &self.window[..new + done]));
        }
        if !self.follow {
            self.monitor.progress(offset, stat.length.max(offset));
        }
    }

    /// While nothing has been read, no proof shows that the file was copied and truncated.
    fn find_unread_copy(&self, now: Stat) -> io::Result<Option<Next>> {
        let is_untouched = self.position.seen == Some(now);
        if self.position.offset > 0 || is_untouched || !is_at(&self.file, &self.path) {
            return Ok(None);
        }
        let next = rotation::find(&self.path, &self.position)?;
        Ok((next.file().metadata()?.ino() != self.position.inode).then_some(next))
    }

    /// The file no longer has what was read.
    fn recover(&mut self) -> io::Result<Progress> {
        if self.may_become_a_copy(&self.file)? {
            return Ok(Progress::AtEnd);
        }
        tracing::warn!("{} was truncated or overwritten", self.path.display());
        self.move_to(rotation::find(&self.path, &self.position)?)?;
        Ok(Progress::More)
    }

    /// At the end of the file, moves on if there is another.
    fn follow_rotation(&mut self) -> io::Result<Progress> {
        if let Some(next) = self.next.take() {
            tracing::info!("{} was rotated; reading the next file", self.path.display());
            self.move_to(next)?;
            return Ok(Progress::More);
        }
        match rotation::after(&self.path, &self.file, &self.position)? {
            None => return Ok(Progress::AtEnd),
            Some(next @ Next::Later { .. }) => {
                if self.file.metadata()?.nlink() == 0 && self.may_become_a_copy(next.file())? {
                    return Ok(Progress::AtEnd);
                }
                self.next = Some(next);
            }
            Some(copy) => self.move_to(copy)?,
        }
        Ok(Progress::More)
    }

    /// Whether `file` starts as ours did and is still growing towards the position, as under `scp`.
    fn may_become_a_copy(&self, file: &File) -> io::Result<bool> {
        let metadata = file.metadata()?;
        Ok(self.follow
            && self.position.is_distinctive()
            && metadata.len() < self.position.offset
            && is_growing(&metadata)?
            && self.head.starts_with(&read_head(file)?))
    }

    fn move_to(&mut self, next: Next) -> io::Result<()> {
        let metadata = next.file().metadata()?;
        let mut position = Position::at_start(&self.path, &metadata);
        position.rows = self.position.rows;
        self.lines.start_input();
        self.lines.check_encoding(&read_head(next.file())?);
        self.lines.place = if let Next::Later { missed, .. } = next {
            self.count_missed(missed);
            self.left = Some(self.position).filter(|left| left.inode != position.inode);
            // It may have been copied and truncated since it was chosen, so the next read looks.
            if let (Some(new), Some(old)) = (&mut position.seen, self.position.seen)
                && self.position.is_for(&self.path)
            {
                new.modified = new.modified.min(old.modified);
            }
            // The writer goes on with its line, whatever became of the start of it.
            let lost_a_start = (missed > 0 && position.inode == self.position.inode)
                || (self.is_copy && self.lines.place == Place::InBrokenLine);
            if lost_a_start { Place::Unknown } else { Place::LineStart }
        } else {
            position.offset = self.position.offset;
            position.fingerprint = self.position.fingerprint;
            position.skipping = self.position.skipping;
            position.read_around(next.file(), 0, &mut self.window)?;
            if position.skipping { Place::InLongLine } else { self.lines.place_after(&self.window) }
        };
        self.is_copy = matches!(next, Next::Copy(_));
        let (Next::Same(file) | Next::Copy(file) | Next::Later { file, .. }) = next;
        self.file = file;
        self.position = position;
        self.next = None;
        Ok(())
    }

    fn count_missed(&self, files: u64) {
        if files > 0 {
            tracing::warn!(
                "lines of {} are lost: {files} of its files were truncated, deleted or compressed \
                 before they were read to the end. Keep rotated files, uncompressed, for longer",
                self.path.display()
            );
            self.monitor.count_loss("files_missed", files);
        }
    }
}

fn is_growing(file: &Metadata) -> io::Result<bool> {
    Ok(file.modified()?.elapsed().is_ok_and(|idle| idle < COPY_PAUSE))
}
