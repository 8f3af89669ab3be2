//! The `file` source: each line of a file, or of standard input, is a message.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use thadam_plugin::units::Size;
use thadam_plugin::{
    Capture, Failure, Monitor, Setup, Severity, Source, SourceConfig, async_trait,
};
use tokio::time::sleep;

use crate::bookmark::Bookmark;
use crate::failure::failure;
use crate::lines::Lines;
use crate::path::{self, is_stream};
use crate::stream::Stream;
use crate::tail::{Progress, Tail};

const LONGEST_LINE: Size = Size(16 << 20);

/// How often a followed file is looked at for more.
const POLL: Duration = Duration::from_millis(200);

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
    LONGEST_LINE
}

impl SourceConfig for FileSourceConfig {
    const KIND: &'static str = "file";

    fn build(self, setup: &mut Setup<'_>) -> Option<Box<dyn Source>> {
        let path = path::check(&self.path, setup);
        match &path {
            None => claim_standard_input(setup),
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
        let name = path.as_deref().and_then(Path::file_name).map(|name| name.to_string_lossy());
        let max_bytes = self.max_line_bytes.0 as usize;
        let lines = Lines::new(topic, name.as_deref(), max_bytes, setup.monitor());
        Some(Box::new(FileSource {
            path,
            follow: self.follow,
            lines,
            monitor: setup.monitor(),
            input: None,
            bookmark: Bookmark::default(),
        }))
    }
}

fn claim_standard_input(setup: &mut Setup<'_>) {
    // The shell may have put a sink's file there.
    match Path::new("/dev/stdin") {
        redirected if redirected.is_file() => path::claim(redirected, setup),
        _ => setup.claim("path", "standard input".to_owned()),
    }
}

struct FileSource {
    /// `None` is standard input.
    path: Option<PathBuf>,
    follow: bool,
    /// Has read nothing. Each `open` starts from a copy.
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
        let (lines, monitor) = (self.lines.clone(), self.monitor.clone());
        let input = match &self.path {
            Some(path) if !is_stream(path) => {
                let position = self.bookmark.recall(capture)?;
                Tail::open(path, position, self.follow, lines, monitor).map(Input::Tail)
            }
            path => {
                let earlier = capture.recall()?;
                Stream::open(path.clone(), self.follow, lines, monitor).map(|mut stream| {
                    stream.resume(earlier, capture);
                    Input::Stream(stream)
                })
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
            Some(Input::Tail(mut tail)) => {
                // First what is safe already, since a full WAL keeps the commit from ending.
                self.bookmark.remember(capture);
                self.bookmark.advance(tail.commit(capture).await, capture);
                self.bookmark.remember(capture);
            }
            Some(Input::Stream(stream)) => stream.close(capture).await,
            None => {}
        }
    }
}

impl FileSource {
    async fn read(&mut self, capture: &mut Capture) -> io::Result<()> {
        let tail = match &mut self.input {
            Some(Input::Tail(tail)) => tail,
            Some(Input::Stream(stream)) => return stream.run(capture).await,
            None => return Ok(()),
        };
        loop {
            let at_end = tail.read(capture)? == Progress::AtEnd;
            if at_end || capture.is_full() {
                self.bookmark.advance(tail.commit(capture).await, capture);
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
