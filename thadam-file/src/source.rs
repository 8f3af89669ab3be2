//! The `file` source: each line of a file, or of standard input, is a message.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use tokio::time::{Instant, sleep};

use crate::lines::Lines;
use crate::stream::Stream;
use crate::tail::{Position, Progress, Tail};
use crate::{claim_path, failure, is_stream};
use thadam_plugin::Capture;
use thadam_plugin::units::Size;
use thadam_plugin::{Failure, Monitor, Setup, Severity, Source, SourceConfig, async_trait};

const LONGEST_LINE: Size = Size(16 << 20);

/// How often a followed file is looked at for more.
const POLL: Duration = Duration::from_millis(200);

/// Keeping the position costs several syncs. A crash repeats the lines of at most this long.
const REMEMBER_EVERY: Duration = Duration::from_secs(1);

/// Captures each line of a file as a message, and resumes where it stopped.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FileSourceConfig {
    /// A file, named pipe or device, or `-` for standard input.
    path: PathBuf,
    /// Whether to wait for more at the end of the file, through rotations, rather than end.
    #[serde(default)]
    follow: bool,
    /// The topic that its messages have, for `match` and `{topic.N}`. They have none without it.
    topic: Option<String>,
    /// A longer line goes to quarantine, with its first bytes. At most 16 MiB.
    #[serde(default = "default_max_line_bytes")]
    max_line_bytes: Size,
}

fn default_max_line_bytes() -> Size {
    Size(1 << 20)
}

impl SourceConfig for FileSourceConfig {
    const KIND: &'static str = "file";

    fn build(self, setup: &mut Setup<'_>) -> Option<Box<dyn Source>> {
        let path = claim_path(&self.path, setup);
        match &path {
            None => setup.claim("path", "standard input".to_owned()),
            Some(path) if !self.follow && matches!(path.try_exists(), Ok(false)) => {
                let path = path.display();
                setup.warn("path", format!("{path} does not exist; create it, or correct `path`"));
            }
            Some(_) => {}
        }
        if !(Size(1)..=LONGEST_LINE).contains(&self.max_line_bytes) {
            setup.error("max_line_bytes", format!("must be from 1 byte to {LONGEST_LINE}"));
        }
        let topic = self.topic.unwrap_or_default();
        if topic.contains(['+', '#']) || topic.len() > u16::MAX.into() {
            setup.error("topic", "a topic has no `+` or `#`, and at most 65535 bytes");
        }
        Some(Box::new(FileSource {
            path,
            follow: self.follow,
            lines: Lines { topic, max_bytes: self.max_line_bytes.0 as usize },
            monitor: setup.monitor(),
            input: None,
            bookmark: Bookmark::default(),
        }))
    }
}

struct FileSource {
    /// `None` is standard input.
    path: Option<PathBuf>,
    follow: bool,
    lines: Lines,
    monitor: Monitor,
    input: Option<Input>,
    bookmark: Bookmark,
}

enum Input {
    Tail(Tail),
    Stream(Stream),
}

#[async_trait]
impl Source for FileSource {
    async fn open(&mut self, capture: &mut Capture) -> Result<(), Failure> {
        let input = match &self.path {
            Some(path) if !is_stream(path) => {
                Tail::open(path, self.bookmark.recall(capture)?).map(Input::Tail)
            }
            path => {
                Stream::start(path.clone(), self.follow, self.monitor.clone()).map(Input::Stream)
            }
        };
        self.input = Some(input.map_err(|error| self.failure(&error))?);
        Ok(())
    }

    async fn run(&mut self, capture: &mut Capture) -> Result<(), Failure> {
        self.read(capture).await.map_err(|error| self.failure(&error))
    }

    async fn close(&mut self, capture: &mut Capture) {
        match self.input.take() {
            Some(Input::Tail(tail)) => {
                // First what is safe already, since a full WAL keeps the commit from ending.
                self.bookmark.remember(capture);
                self.bookmark.commit(tail.position, capture).await;
                self.bookmark.remember(capture);
            }
            Some(Input::Stream(stream)) => stream.close(&self.lines, capture).await,
            None => {}
        }
    }
}

impl FileSource {
    async fn read(&mut self, capture: &mut Capture) -> io::Result<()> {
        let tail = match &mut self.input {
            Some(Input::Tail(tail)) => tail,
            Some(Input::Stream(stream)) => return stream.run(&self.lines, capture).await,
            None => return Ok(()),
        };
        loop {
            let at_end = tail.read(&self.lines, self.follow, capture)? == Progress::AtEnd;
            if at_end || capture.is_full() {
                self.bookmark.commit(tail.position, capture).await;
            }
            if !self.follow {
                let done = tail.position.offset;
                self.monitor.progress(done, tail.length()?.max(done));
            }
            match (at_end, self.follow) {
                (true, false) => return Ok(()),
                (true, true) => sleep(POLL).await,
                (false, _) => tokio::task::yield_now().await,
            }
        }
    }

    fn failure(&self, error: &io::Error) -> Failure {
        let mut failure = match &self.path {
            Some(path) => failure("read", path.display(), error),
            None => failure("read", "standard input", error),
        };
        // Whoever loads a recording is waiting for the run to end.
        if !self.follow && (failure.is_fatal() || error.kind() == io::ErrorKind::NotFound) {
            failure.severity = Severity::Final;
        }
        failure
    }
}

/// How far the file is safe in the WAL. It is never ahead of a commit, so no crash skips a line.
#[derive(Default)]
struct Bookmark {
    committed: Option<Position>,
    remembered: Option<Position>,
    remembered_at: Option<Instant>,
}

impl Bookmark {
    fn recall(&mut self, capture: &Capture) -> Result<Option<Position>, Failure> {
        if self.committed.is_none() {
            self.remembered = capture.recall()?;
            self.committed = self.remembered;
        }
        Ok(self.committed)
    }

    async fn commit(&mut self, position: Position, capture: &mut Capture) {
        capture.commit().await;
        self.committed = Some(position);
        if self.remembered_at.is_none_or(|at| at.elapsed() >= REMEMBER_EVERY) {
            self.remember(capture);
        }
    }

    fn remember(&mut self, capture: &Capture) {
        if self.committed == self.remembered {
            return;
        }
        self.remembered_at = Some(Instant::now());
        match capture.remember(&self.committed) {
            Ok(()) => self.remembered = self.committed,
            Err(error) => tracing::warn!("{error}; a restart may capture some lines twice"),
        }
    }
}
