//! The `file` sink: each envelope is a line of a file, or of standard output.

use std::fs::File;
use std::io::{self, BufReader, Seek, SeekFrom, Write};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::IgnoredAny;
use thadam_plugin::dataset::ENVELOPE_START;
use thadam_plugin::{
    Batch, Class, Failure, Needs, Rejection, Setup, Sink, SinkConfig, async_trait,
};

use crate::failure::failure;
use crate::path::{self, folder_of, is_at, is_stream, unbuffered};

/// How much is written at a time.
const CHUNK_BYTES: usize = 64 << 10;

/// Appends each event's envelope to a file as one line, and syncs it.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FileSinkConfig {
    /// A file in a folder that exists, or `-` for standard output. It is reopened after a rotation.
    path: PathBuf,
}

impl SinkConfig for FileSinkConfig {
    const KIND: &'static str = "file";

    fn build(self, setup: &mut Setup<'_>) -> Option<Box<dyn Sink>> {
        for dataset in setup.datasets().to_vec().iter().filter(|dataset| !dataset.has_records()) {
            let id = dataset.id();
            setup.warn(
                "datasets",
                format!("dataset `{id}` has no envelopes, so its events will be rejected"),
            );
        }
        let path = path::check(&self.path, setup);
        Some(Box::new(FileSink { path, file: None, buffer: Vec::new() }))
    }
}

struct FileSink {
    /// `None` is standard output.
    path: Option<PathBuf>,
    file: Option<File>,
    buffer: Vec<u8>,
}

#[async_trait]
impl Sink for FileSink {
    fn class(&self) -> Class {
        Class::AtLeastOnce
    }

    fn needs(&self) -> Needs {
        let mut needs = Needs::default();
        needs.follows_dataset_edits = true;
        needs
    }

    async fn open(&mut self) -> Result<(), Failure> {
        self.file = Some(self.open_file().map_err(|error| self.failure(&error))?);
        Ok(())
    }

    async fn write(&mut self, batch: &mut Batch) -> Result<Vec<Rejection>, Failure> {
        self.append(batch).map_err(|error| self.failure(&error))
    }

    async fn close(&mut self) {
        self.file = None;
    }
}

impl FileSink {
    fn open_file(&self) -> io::Result<File> {
        match &self.path {
            None => unbuffered(io::stdout()),
            Some(path) if is_stream(path) => File::options().write(true).open(path),
            Some(path) => {
                let file = File::options().read(true).append(true).create(true).open(path)?;
                mend_last_line(&file)?;
                File::open(folder_of(path))?.sync_all()?;
                Ok(file)
            }
        }
    }

    /// After a failure the file stays closed: a sync that failed once may pass with nothing written.
    fn append(&mut self, batch: &mut Batch) -> io::Result<Vec<Rejection>> {
        let file = match (self.file.take(), &self.path) {
            (Some(file), None) => file,
            (Some(file), Some(path)) if is_at(&file, path) => file,
            _ => self.open_file()?,
        };
        let before = file.metadata()?;
        let written = self.write_lines(&file, batch).and_then(|rejections| {
            if before.is_file() { file.sync_data().map(|()| rejections) } else { Ok(rejections) }
        });
        if written.is_ok() {
            self.file = Some(file);
        } else if self.path.is_some() && file.metadata()?.len() > before.len() {
            // If this fails too, the next opening mends the last line.
            file.set_len(before.len()).ok();
        }
        written
    }

    fn write_lines(&mut self, mut file: &File, batch: &mut Batch) -> io::Result<Vec<Rejection>> {
        // Keeps the lines of two sinks on standard output apart.
        let _turn = self.path.is_none().then(|| io::stdout().lock());
        let mut rejections = Vec::new();
        let mut events = batch.events();
        self.buffer.clear();
        while let Some(event) = events.read() {
            match event.json() {
                Ok(envelope) => {
                    self.buffer.extend_from_slice(envelope);
                    self.buffer.push(b'\n');
                }
                Err(reason) => rejections.push(Rejection::new(event.key, reason)),
            }
            if self.buffer.len() >= CHUNK_BYTES {
                file.write_all(&self.buffer)?;
                self.buffer.clear();
            }
        }
        file.write_all(&self.buffer)?;
        self.buffer.clear();
        self.buffer.shrink_to(4 * CHUNK_BYTES);
        Ok(rejections)
    }

    fn failure(&self, error: &io::Error) -> Failure {
        match (&self.path, error.kind()) {
            (None, io::ErrorKind::BrokenPipe) => Failure::closed("standard output was closed"),
            (None, _) => failure("write to", "standard output", error),
            (Some(path), io::ErrorKind::NotFound) => {
                failure("write in the folder", folder_of(path).display(), error)
            }
            (Some(path), _) => failure("write to", path.display(), error),
        }
    }
}

/// Cuts off an envelope that a crash left unfinished: it was not delivered, so it comes again.
/// Any other last line, a whole envelope too, is somebody's data, and is given its newline.
fn mend_last_line(mut file: &File) -> io::Result<()> {
    let length = file.metadata()?.len();
    let start = start_of_last_line(file, length)?;
    let mut first = vec![0; (length - start).min(ENVELOPE_START.len() as u64) as usize];
    file.read_exact_at(&mut first, start)?;
    if first.is_empty() {
        return Ok(());
    }
    // A power cut can leave zeros in place of what was not synced.
    let is_ours =
        first.iter().zip(ENVELOPE_START).all(|(found, ours)| found == ours || *found == 0);
    if is_ours && !is_json_from(file, start)? {
        tracing::warn!("cut off half a line of {} bytes; its event is sent again", length - start);
        file.set_len(start)
    } else {
        file.write_all(b"\n")
    }
}

fn is_json_from(mut file: &File, start: u64) -> io::Result<bool> {
    file.seek(SeekFrom::Start(start))?;
    match serde_json::from_reader::<_, IgnoredAny>(BufReader::new(file)) {
        Err(error) if error.is_io() => Err(error.into()),
        parsed => Ok(parsed.is_ok()),
    }
}

fn start_of_last_line(file: &File, mut end: u64) -> io::Result<u64> {
    let mut buffer = [0; 4096];
    while end > 0 {
        let start = end.saturating_sub(buffer.len() as u64);
        let block = &mut buffer[..(end - start) as usize];
        file.read_exact_at(block, start)?;
        if let Some(newline) = memchr::memrchr(b'\n', block) {
            return Ok(start + newline as u64 + 1);
        }
        end = start;
    }
    Ok(0)
}
