//! The `file` source and sink, in a running pipeline.

mod capture;
mod crashes;
mod csv;
mod encoding;
mod pattern;
mod pipe;
mod rotation;
mod sink;
mod source;
mod source_conformance;

use std::fs::File;
use std::io::Write;
use std::process::Command;

use conformance::{InProcess, Scratch};
use thadam_core::file::{FileSinkConfig, FileSourceConfig};
use thadam_core::plugin::Registry;

fn registry() -> Registry {
    Registry::default().source::<FileSourceConfig>().sink::<FileSinkConfig>()
}

/// From the file `in` to the file `out`, as text. `keys` go to the source.
fn config(keys: &str) -> String {
    format!(
        "version: 1
pipeline: {{ name: test, data_dir: data }}
sources: [{{ id: lines, kind: file, config: {{ path: in, {keys} }} }}]
datasets: [{{ id: all, match: {{ source: lines }}, decode: text, identity: {{ at: '{{topic.1}}' }} }}]
sinks: [{{ id: out, kind: file, config: {{ path: out }} }}]
"
    )
}

fn follow(folder: &Scratch) -> InProcess {
    InProcess::start(folder, &config("follow: true"), &registry())
}

fn run_to_end(folder: &Scratch, keys: &str) -> InProcess {
    let mut pipeline = InProcess::start(folder, &config(keys), &registry());
    pipeline.wait_for_end().unwrap();
    pipeline
}

fn append(folder: &Scratch, name: &str, text: &(impl AsRef<[u8]> + ?Sized)) {
    let mut file = File::options().append(true).create(true).open(folder.path(name)).unwrap();
    file.write_all(text.as_ref()).unwrap();
}

fn utf16(text: &str, to_bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(to_bytes).collect()
}

fn rename(folder: &Scratch, from: &str, to: &str) {
    std::fs::rename(folder.path(from), folder.path(to)).unwrap();
}

/// The lines that have come through.
fn delivered(folder: &Scratch) -> Vec<String> {
    let envelopes = folder.json_lines("out");
    envelopes.iter().map(|envelope| envelope["value"].as_str().unwrap().to_owned()).collect()
}

#[track_caller]
fn expect(folder: &Scratch, lines: &[&str]) {
    conformance::wait_until("the lines are delivered", || delivered(folder).len() >= lines.len());
    assert_eq!(delivered(folder), lines);
}

fn with_input(contents: impl AsRef<[u8]>) -> Scratch {
    let folder = Scratch::default();
    folder.write("in", contents);
    folder
}

fn make_pipe(folder: &Scratch, name: &str) {
    assert!(Command::new("mkfifo").arg(folder.path(name)).status().unwrap().success());
}

/// Both ends of a new named pipe `in`, which keep it alive between runs.
fn hold_pipe(folder: &Scratch) -> File {
    make_pipe(folder, "in");
    File::options().read(true).write(true).open(folder.path("in")).unwrap()
}

/// The payloads in quarantine.
fn quarantined(pipeline: &InProcess) -> Vec<String> {
    let entries = pipeline.quarantined();
    entries.iter().map(|entry| String::from_utf8_lossy(&entry.payload).into_owned()).collect()
}

fn qualities(folder: &Scratch) -> Vec<String> {
    let envelopes = folder.json_lines("out");
    envelopes.iter().map(|it| it["_quality_status"].as_str().unwrap().to_owned()).collect()
}

/// The source's counts of loss, as `name=count`.
fn losses(pipeline: &InProcess) -> Vec<String> {
    let status = pipeline.status();
    let losses = status.sources[0].plugin.report.losses.iter().filter(|(_, count)| **count > 0);
    losses.map(|(name, count)| format!("{name}={count}")).collect()
}
