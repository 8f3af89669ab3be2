use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;
use std::time::UNIX_EPOCH;

use thadam_core::batch::Batch;
use thadam_core::plugin::{Class, Failure, Rejection, Setup, Sink, SinkConfig, async_trait};

/// Leaves each batch in a folder as one file of envelopes, for another program to pick up.
#[derive(serde::Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Spool {
    /// A folder that exists.
    folder: PathBuf,
}

impl SinkConfig for Spool {
    const KIND: &'static str = "spool";

    fn build(self, setup: &mut Setup<'_>) -> Option<Box<dyn Sink>> {
        Some(Box::new(Self { folder: setup.path(&self.folder) }))
    }
}

#[async_trait]
impl Sink for Spool {
    fn class(&self) -> Class {
        Class::AtLeastOnce
    }

    async fn open(&mut self) -> Result<(), Failure> {
        fs::read_dir(&self.folder).map(drop).map_err(|error| self.failure(&error))
    }

    async fn write(&mut self, batch: &mut Batch) -> Result<Vec<Rejection>, Failure> {
        let (mut events, mut lines, mut rejections) = (batch.events(), Vec::new(), Vec::new());
        while let Some(event) = events.read() {
            match event.json() {
                Ok(envelope) => lines.extend(envelope.iter().chain(b"\n")),
                Err(reason) => rejections.push(Rejection::new(event.key, reason)),
            }
        }
        self.store(&lines).map(|()| rejections).map_err(|error| self.failure(&error))
    }
}

impl Spool {
    fn store(&self, lines: &[u8]) -> io::Result<()> {
        let now = UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
        let mut file = File::create(self.folder.join(".draft"))?;
        file.write_all(lines).and_then(|()| file.sync_all())?;
        fs::rename(self.folder.join(".draft"), self.folder.join(format!("{now}.jsonl")))?;
        File::open(&self.folder)?.sync_all()
    }

    fn failure(&self, error: &io::Error) -> Failure {
        let message = format!("cannot write in {}: {error}", self.folder.display());
        let needs_a_person = error.kind() == io::ErrorKind::NotADirectory;
        if needs_a_person { Failure::fatal(message) } else { Failure::transient(message) }
    }
}
