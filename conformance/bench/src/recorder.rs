//! A pipeline that keeps running, and writes the events of its last dataset to a file.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::config::{pipeline, to_file};
use crate::process::Process;

/// How far from the end of the file its last whole line is looked for, in turn.
const TAIL_BYTES: [u64; 2] = [4 << 10, 1 << 20];

pub struct Recorder {
    pub subject: Process,
    pub out: PathBuf,
    _folder: TempDir,
}

impl Recorder {
    pub fn start(thadam: &Path, source: Value, datasets: &[Value]) -> Result<Self> {
        let (folder, mut sink) = (TempDir::new()?, to_file("file"));
        let [config, out, log] = ["pipeline.yaml", "out", "log"].map(|it| folder.path().join(it));
        sink["config"]["datasets"] = json!([datasets.last().map(|dataset| &dataset["id"])]);
        fs::write(&config, pipeline(source, datasets, &[sink]).to_string())?;
        let subject = Process::start(Command::new(thadam).arg("run").arg(config), &log)?;
        Ok(Self { subject, out, _folder: folder })
    }

    /// Waits for the last of `count` events, which hold their numbers from 0 in `member`.
    pub fn wait_for(&self, count: u64, member: &str) -> Result<()> {
        let last = || TAIL_BYTES.into_iter().find_map(|bytes| self.last_event(bytes));
        let number = || last()?[member].as_f64();
        self.subject.wait_for("delivery", count, || number().map_or(0, |it| it as u64 + 1))
    }

    pub fn events(&self) -> Result<impl Iterator<Item = Result<Value>>> {
        Ok(BufReader::new(File::open(&self.out)?).lines().map(|line| Ok(line?.parse()?)))
    }

    fn last_event(&self, bytes: u64) -> Option<Value> {
        let file = File::open(&self.out).ok()?;
        let length = file.metadata().ok()?.len();
        let mut tail = vec![0; bytes.min(length) as usize];
        file.read_exact_at(&mut tail, length.saturating_sub(bytes)).ok()?;
        let end = memchr::memrchr(b'\n', &tail)?;
        let start = memchr::memrchr(b'\n', &tail[..end]).unwrap_or(0);
        serde_json::from_slice(&tail[start..end]).ok()
    }
}
