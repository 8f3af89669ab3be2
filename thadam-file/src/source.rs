//! The `file` source: each line of a file, or of standard input, is a message.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use thadam_plugin::message::Message;
use thadam_plugin::units::Size;
use thadam_plugin::{
    Capture, Failure, Monitor, Setup, Severity, Source, SourceConfig, async_trait,
};
use tokio::time::sleep;

use crate::bookmark::{Bookmark, Stored};
use crate::csv::CsvConfig;
use crate::failure::failure;
use crate::files::{Files, Positions};
use crate::lines::Lines;
use crate::path::{self, is_stream};
use crate::pattern::Pattern;
use crate::stream::Stream;
use crate::tail::{Progress, Tail};
use crate::text::Text;

const LONGEST_LINE: Size = Size(16 << 20);

/// How often a followed file is looked at for more.
const POLL: Duration = Duration::from_millis(200);

/// Captures each line of a file as a message, and resumes where it stopped.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FileSourceConfig {
    /// A file, named pipe or device, or `-` for standard input. A file name may have `*` and `?`.
    path: PathBuf,
    /// Such as `utf-16le` or `windows-1252`. A BOM overrides it, and with neither it is UTF-8.
    encoding: Option<String>,
    /// What a message is.
    #[serde(default)]
    format: Format,
    /// For `format: csv`.
    csv: Option<CsvConfig>,
    /// Whether to wait for more at the end of the file, through rotations, rather than end.
    #[serde(default)]
    follow: bool,
    /// The topic that its messages have, for `match` and `{topic.N}`. They have none without it.
    topic: Option<String>,
    /// A longer line goes to quarantine, with its first bytes. At most 16 MiB.
    #[serde(default = "default_max_line_bytes")]
    max_line_bytes: Size,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, serde::Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Format {
    /// Each line, as it is.
    #[default]
    Lines,
    /// Each row, as an object keyed by the header.
    Csv,
}

fn default_max_line_bytes() -> Size {
    LONGEST_LINE
}

impl SourceConfig for FileSourceConfig {
    const KIND: &'static str = "file";

    fn build(self, setup: &mut Setup<'_>) -> Option<Box<dyn Source>> {
        let path = path::check(&self.path, setup);
        let pattern = path.as_deref().and_then(Pattern::of);
        match (&path, &pattern) {
            (None, _) => claim_standard_input(setup),
            (Some(path), Some(pattern)) => {
                pattern.claim(setup);
                if !self.follow && !pattern.list(|_| false).is_ok_and(|files| !files.is_empty()) {
                    setup.warn("path", format!("no file matches {}", path.display()));
                }
            }
            (Some(path), _) if !self.follow && matches!(path.try_exists(), Ok(false)) => {
                let path = path.display();
                setup.warn("path", format!("{path} does not exist; create it, or correct `path`"));
            }
            _ => {}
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
        if self.csv.is_some() && self.format != Format::Csv {
            setup.error("csv", "this needs `format: csv`");
        }
        let csv = (self.format == Format::Csv).then(|| self.csv.unwrap_or_default());
        if csv.is_some_and(|csv| !csv.has_usable_delimiter()) {
            setup.error("csv.delimiter", "must be a tab, a space, or ASCII punctuation but `\"`");
        }
        let text = setup
            .checked("encoding", self.encoding.as_deref().map_or(Ok(Text::UTF8), Text::named))?;
        let lines = Lines::new(topic, max_bytes, text, csv, setup.monitor());
        let lines = name.map_or(lines.clone(), |name| lines.named(&name));
        Some(Box::new(FileSource {
            path,
            pattern,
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
    pattern: Option<Pattern>,
    follow: bool,
    /// Has read nothing. Each `open` starts from a copy.
    lines: Lines,
    monitor: Monitor,
    input: Option<Input>,
    bookmark: Bookmark,
}

enum Input {
    Tail(Tail),
    Files(Files),
    Stream(Stream),
}

#[async_trait]
impl Source for FileSource {
    async fn open(&mut self, capture: &mut Capture) -> Result<(), Failure> {
        let (lines, monitor) = (self.lines.clone(), self.monitor.clone());
        let input = match (&self.path, &self.pattern) {
            (_, Some(pattern)) => {
                let positions = match self.bookmark.recall(capture)? {
                    Some(Stored::Pattern(positions)) => positions,
                    Some(Stored::File(position)) => Positions::of_one(position),
                    None => Positions::default(),
                };
                Files::open(pattern.clone(), positions, self.follow, lines, monitor)
                    .map(Input::Files)
            }
            (Some(path), _) if !is_stream(path) => {
                let position = self.bookmark.recall(capture)?.and_then(|stored| match stored {
                    Stored::File(position) => Some(position),
                    Stored::Pattern(positions) => positions.get(path),
                });
                Tail::open(path, position, self.follow, lines, monitor).map(Input::Tail)
            }
            (path, _) => {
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
        if let Some(Input::Stream(stream)) = self.input.take_if(|it| matches!(it, Input::Stream(_)))
        {
            return stream.close(capture).await;
        }
        // First what is safe already, since a full WAL keeps the commit from ending.
        self.bookmark.remember(capture);
        self.commit(capture).await;
        self.bookmark.remember(capture);
        self.input = None;
    }

    fn preview(&self, file: &[u8], mut each: &mut dyn FnMut(Message<'_>)) -> Result<bool, Failure> {
        let mut lines = self.lines.clone();
        lines.check_encoding(file);
        if !lines.needs_header() && lines.text == Text::UTF8 {
            return Ok(false);
        }
        lines.find_header(file, true).map_err(Failure::fatal)?;
        lines.capture(file, 0, true, &mut each);
        Ok(true)
    }
}

impl FileSource {
    async fn read(&mut self, capture: &mut Capture) -> io::Result<()> {
        loop {
            let progress = match &mut self.input {
                Some(Input::Tail(tail)) => tail.read(capture)?,
                Some(Input::Files(files)) => files.read(capture)?,
                Some(Input::Stream(stream)) => return stream.run(capture).await,
                None => return Ok(()),
            };
            if progress != Progress::More || capture.is_full() {
                self.commit(capture).await;
            }
            if progress != Progress::AtEnd {
                tokio::task::yield_now().await;
                continue;
            }
            if self.follow {
                sleep(POLL).await;
            }
            // A listing also forgets what is no longer needed.
            if let Some(Input::Files(files)) = &mut self.input {
                files.list()?;
            }
            if !self.follow {
                return Ok(());
            }
        }
    }

    async fn commit(&mut self, capture: &mut Capture) {
        match &mut self.input {
            Some(Input::Tail(tail)) => {
                self.bookmark.commit(Stored::File(tail.position), capture).await;
                tail.lines.committed();
            }
            Some(Input::Files(files)) => {
                self.bookmark.commit(Stored::Pattern(files.positions()), capture).await;
                files.committed();
            }
            Some(Input::Stream(_)) | None => {}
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
