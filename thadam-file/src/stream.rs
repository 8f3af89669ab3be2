//! Captures the lines of a pipe or a device, which cannot be read a second time.

use std::io;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use thadam_plugin::{Capture, Monitor};
use tokio::task::yield_now;
use tokio::time::{sleep, timeout};

use crate::csv::Header;
use crate::lines::{Lines, Place};
use crate::pipe::Pipe;
use crate::text::is_end;

/// What a pipe holds, by default.
const CHUNK_BYTES: usize = 64 << 10;

/// A writer that had filled the pipe gets this long to fill it again, so that both share a sync.
const REFILL_WITHIN: Duration = Duration::from_millis(1);

/// How long a stop waits for the end of a line, out of the second that it has.
const FINISH_LINE_WITHIN: Duration = Duration::from_millis(200);

/// Where a run left a pipe, which may outlive it.
#[derive(Serialize, Deserialize)]
pub struct PipeState {
    pipe: (u64, u64),
    place: Place,
    header: Option<Header>,
}

pub struct Stream {
    /// `None` is standard input.
    path: Option<PathBuf>,
    follow: bool,
    lines: Lines,
    monitor: Monitor,
    pipe: Pipe,
    chunk: Vec<u8>,
    /// Read, and not yet captured.
    held: Vec<u8>,
    /// How many bytes of this writer's came before those.
    offset: u64,
    has_ended: bool,
}

impl Stream {
    pub fn open(
        path: Option<PathBuf>,
        follow: bool,
        lines: Lines,
        monitor: Monitor,
    ) -> io::Result<Self> {
        let pipe = Pipe::open(path.as_deref())?;
        let (chunk, held) = (vec![0; CHUNK_BYTES], Vec::new());
        Ok(Self { path, follow, lines, monitor, pipe, chunk, held, offset: 0, has_ended: false })
    }

    /// Works out whether the input starts with a whole line.
    pub fn resume(&mut self, earlier: Option<PipeState>, capture: &Capture) {
        let is_unused = self.pipe.is_unused(&mut self.held);
        let earlier = earlier.filter(|earlier| earlier.pipe == self.identity() && !is_unused);
        let place = earlier.as_ref().map(|earlier| earlier.place);
        if let Some(header) = earlier.and_then(|earlier| earlier.header) {
            self.lines.resume_table(header);
        }
        let is_device = self.path.is_some() && self.pipe.metadata.file_type().is_char_device();
        self.lines.place = match place {
            // A serial port sends whether or not it is open.
            None | Some(Place::LineStart) if is_device => Place::Unknown,
            place => place.unwrap_or(Place::LineStart),
        };
        // This stays if the run is killed.
        self.remember(Place::Unknown, capture);
    }

    pub async fn run(&mut self, capture: &mut Capture) -> io::Result<()> {
        let mut was_full = false;
        loop {
            // Input that never makes it wait must not hold up a stop.
            yield_now().await;
            let due = capture.due();
            let due = async {
                // Yielding lets tokio look at the pipe first.
                if was_full {
                    sleep(REFILL_WITHIN).await
                } else {
                    yield_now().await
                }
                due.await;
            };
            let length = tokio::select! {
                biased;
                length = self.read(CHUNK_BYTES) => length?,
                () = due => {
                    self.lines.commit(capture).await;
                    continue;
                }
            };
            was_full = length == CHUNK_BYTES;
            self.has_ended = length == 0;
            // A long line that comes in pieces is searched once, not once for each piece.
            if self.has_ended
                || memchr::memchr2(
                    b'\n',
                    b'\r',
                    &self.held[self.held.len().saturating_sub(length + 1)..],
                )
                .is_some()
                || self.held.len() <= CHUNK_BYTES
                || self.held.len() > self.lines.most_to_hold()
            {
                while self.capture_held(capture) {
                    self.lines.commit(capture).await;
                }
                self.held.shrink_to(4 * CHUNK_BYTES);
            }
            if self.has_ended && !self.reopen()? {
                self.lines.commit(capture).await;
                return Ok(());
            }
        }
    }

    /// Keeps all that was read, and what waits in the pipe, even if the WAL is full.
    pub async fn close(mut self, capture: &mut Capture) {
        if !self.has_ended {
            timeout(FINISH_LINE_WITHIN, self.read_to_end_of_line()).await.ok();
        }
        self.find_header(self.lines.text.through_last(&self.held, is_end), true, capture);
        while self.capture_held(capture) {
            self.lines.commit_beyond_budget(capture).await;
        }
        // Even if the input has ended by now: Ctrl-C stops a writer wherever it is.
        self.lines.capture_half(&std::mem::take(&mut self.held), capture);
        self.lines.commit_beyond_budget(capture).await;
        let place = match self.lines.place {
            _ if self.has_ended => Place::LineStart,
            // The next line may be a new writer's, so it is not skipped unseen.
            Place::InLongLine => Place::InBrokenLine,
            place => place,
        };
        self.remember(place, capture);
    }

    /// Reads up to `most` bytes, and returns how many. Cancel-safe.
    async fn read(&mut self, most: usize) -> io::Result<usize> {
        let length = self.pipe.read(&mut self.chunk[..most.min(CHUNK_BYTES)]).await?;
        self.held.extend_from_slice(&self.chunk[..length]);
        Ok(length)
    }

    /// Takes no byte of the next line, so that another run finds it whole.
    async fn read_to_end_of_line(&mut self) {
        let mut queued = self.pipe.queued();
        while queued > 0 || self.is_in_line() {
            let Ok(length @ 1..) = self.read(queued.max(1)).await else { return };
            queued = queued.saturating_sub(length);
            // A timeout cannot interrupt reads that never wait.
            yield_now().await;
        }
    }

    fn is_in_line(&self) -> bool {
        let last = self.lines.text.units(&self.held).next_back();
        !self.held.len().is_multiple_of(self.lines.text.width)
            || last.map_or(self.lines.place == Place::InLongLine, |last| !is_end(last))
    }

    /// Returns whether `capture` is full, so that there may be more after a commit.
    fn capture_held(&mut self, capture: &mut Capture) -> bool {
        if self.offset == 0 {
            self.lines.check_encoding(&self.held);
        }
        self.find_header(self.held.len(), self.has_ended, capture);
        let done = self.lines.capture(&self.held, self.offset, self.has_ended, capture);
        self.held.drain(..done);
        self.offset += done as u64;
        if self.pipe.metadata.is_file() {
            self.monitor.progress(self.offset, self.pipe.metadata.len().max(self.offset));
        }
        capture.is_full()
    }

    /// Looks in the first `length` bytes. A pipe cannot wait for a better config, so its rows go
    /// to quarantine if they are ambiguous.
    fn find_header(&mut self, length: usize, ended: bool, capture: &Capture) {
        if !self.lines.needs_header() {
            return;
        }
        match self.lines.find_header(&self.held[..length], ended) {
            Ok(()) if self.lines.needs_header() => {}
            Ok(()) => self.remember(Place::Unknown, capture),
            Err(doubt) => tracing::warn!("the rows go to quarantine: {doubt}"),
        }
    }

    /// A named pipe ends whenever its last writer leaves. Returns whether another is waited for.
    fn reopen(&mut self) -> io::Result<bool> {
        if !(self.follow && self.pipe.is_named()) {
            return Ok(false);
        }
        // The old end is closed only after this, since a pipe that nobody has open loses its data.
        self.pipe = Pipe::open(self.path.as_deref())?;
        self.lines.place = Place::LineStart;
        self.lines.start_input();
        self.held.clear();
        self.offset = 0;
        self.has_ended = false;
        Ok(true)
    }

    fn identity(&self) -> (u64, u64) {
        (self.pipe.metadata.dev(), self.pipe.metadata.ino())
    }

    fn remember(&self, place: Place, capture: &Capture) {
        let header = self.lines.table().filter(|_| !self.has_ended).map(|it| it.header.clone());
        // A file that is redirected to standard input is read from its start by each run.
        if !self.pipe.metadata.is_file()
            && let Err(error) =
                capture.remember(&PipeState { pipe: self.identity(), place, header })
        {
            tracing::warn!("{error}; a restart may misjudge whether its first line is whole");
        }
    }
}

/// The runtime drops a `close` that cannot commit in time, as when the disk fails.
impl Drop for Stream {
    fn drop(&mut self) {
        let units: Vec<_> = self.lines.text.units(&self.held).collect();
        let lines = units.split(|&unit| is_end(unit));
        let held = lines.filter(|line| line.iter().any(|&unit| unit > u16::from(b' '))).count();
        let lost = self.lines.uncommitted() + held as u64;
        if lost > 0 {
            tracing::warn!("{lost} lines are lost: they were read, and the WAL did not take them");
            self.monitor.count_loss("lines_not_stored", lost);
        }
    }
}
