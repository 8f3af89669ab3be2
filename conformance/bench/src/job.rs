//! A pipeline that reads a file to its end, and delivers it to one sink.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, BufWriter, Write};
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::config::{pipeline, plugin, to_file};
use crate::figures::Figures;
use crate::process::Process;
use crate::readings;

/// The topic of every line. Only the first dataset matches it.
pub const TOPIC: &str = "plant/0/reading";

pub struct Job {
    folder: TempDir,
    pub source: Value,
    pub datasets: Vec<Value>,
}

/// A dataset for [`readings::of_pumps`], which declares no fields.
pub fn by_pump() -> Value {
    json!({ "identity": { "pump": "{/pump}" } })
}

impl Job {
    pub fn new(
        lines: impl Iterator<Item = impl AsRef<[u8]>>,
        mut datasets: Vec<Value>,
    ) -> Result<Self> {
        let folder = TempDir::new()?;
        let mut input = BufWriter::new(File::create(folder.path().join("in"))?);
        for line in lines {
            input.write_all(line.as_ref())?;
            input.write_all(b"\n")?;
        }
        // Otherwise the pipeline's first sync would pay for writing its input.
        input.into_inner()?.sync_all()?;
        for (index, dataset) in datasets.iter_mut().enumerate() {
            dataset["id"] = format!("set-{index}").into();
            if dataset.get("from").is_none() {
                dataset["match"] = json!({ "source": "in", "topic": format!("plant/{index}/#") });
            }
        }
        let config = json!({ "path": folder.path().join("in"), "topic": TOPIC });
        Ok(Self { folder, source: plugin("in", "file", config), datasets })
    }

    /// Its WAL holds `count` readings of 100 pumps, and its file `out` their envelopes.
    pub fn backlog(thadam: &Path, count: usize, bytes: usize, dataset: Value) -> Result<Self> {
        let job = Self::new(readings::of_pumps(count, bytes), vec![dataset])?;
        job.run(thadam, to_file("file"), count)?;
        Ok(job)
    }

    /// In a second run, a sink with a new id finds the whole input waiting in the WAL.
    pub fn run(&self, thadam: &Path, sink: Value, events: usize) -> Result<Figures> {
        let config = pipeline(self.source.clone(), &self.datasets, &[sink]);
        fs::write(self.folder.path().join("pipeline.yaml"), config.to_string())?;
        self.time(thadam, &["run"], "log", events)
    }

    /// Runs a command to its end, with its output in the file `log`.
    pub fn time(&self, thadam: &Path, words: &[&str], log: &str, events: usize) -> Result<Figures> {
        let mut command = Command::new(thadam);
        command.args(words).arg(self.folder.path().join("pipeline.yaml"));
        let cost = Process::run(&mut command, &self.folder.path().join(log), &[0])?;
        Ok(Figures::of_flow(events as u64, cost.elapsed, cost.cpu, cost.peak_mib))
    }

    pub fn read(&self, name: &str) -> Result<String> {
        Ok(fs::read_to_string(self.folder.path().join(name))?)
    }

    /// Checks that a file has a line of JSON for each of `endings`, which ends with it.
    pub fn expect_lines(
        &self,
        name: &str,
        endings: impl Iterator<Item = impl AsRef<str>>,
    ) -> Result<()> {
        let mut lines = BufReader::new(File::open(self.folder.path().join(name))?).lines();
        for (number, ending) in (1..).zip(endings) {
            let line = lines.next().with_context(|| format!("{name} has no line {number}"))??;
            serde_json::from_str::<&RawValue>(&line)?;
            ensure!(
                line.ends_with(ending.as_ref()),
                "line {number} of {name} is wrong: {line:.300}"
            );
        }
        ensure!(lines.next().is_none(), "{name} has too many lines");
        Ok(())
    }
}

/// How a line of JSON ends if its last member is `name`, with this text.
pub fn ending_with(name: &str, text: &str) -> String {
    format!(r#""{name}":{}}}"#, Value::from(text))
}
