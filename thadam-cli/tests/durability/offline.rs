//! A pipeline from standard input, with no broker, whose data directory a test can tamper with.

use std::fs;
use std::io::Write;
use std::ops::Range;
use std::path::{Path, PathBuf};

use conformance::{Output, Port, Thadam};
use serde_json::Value;

use crate::fixture::files_under;
use crate::{BINARY, numbers_in};

/// A sink that prints.
pub const PRINTING: &str = r#"kind: file, config: { path: "-" }"#;

pub struct Offline {
    pub thadam: Thadam,
    closed: Port,
}

pub fn lines(numbers: Range<u64>) -> Vec<String> {
    numbers.map(|n| format!("{{\"n\":{n}}}\n")).collect()
}

pub fn printed(output: &Output) -> Vec<u64> {
    numbers_in(&output.json_lines())
}

impl Offline {
    pub fn new() -> Offline {
        let offline = Offline { thadam: Thadam::new(BINARY), closed: Port::reserve().unwrap() };
        offline.configure("in", &[("out", PRINTING)]);
        offline
    }

    /// The messages wait for the sink `out`, each in a frame of its own.
    pub fn with_backlog(numbers: Range<u64>) -> Offline {
        let offline = Offline::new();
        offline.capture(&lines(numbers));
        offline
    }

    pub fn configure(&self, source: &str, sinks: &[(&str, &str)]) {
        let sinks: Vec<_> =
            sinks.iter().map(|(id, rest)| format!("{{ id: {id}, {rest} }}")).collect();
        let config = format!(
            r#"version: 1
pipeline: {{ name: offline, data_dir: ./data }}
wal: {{ max_disk: 4MiB }}
sources: [{{ id: {source}, kind: file, config: {{ path: "-", topic: lines }} }}]
datasets: [{{ id: all, match: {{ source: {source} }} }}]
sinks: [{}]
"#,
            sinks.join(", ")
        );
        self.thadam.write(Thadam::CONFIG, config);
    }

    /// Captures each line as a frame while the sink is down, and stops cleanly.
    pub fn capture(&self, lines: &[impl AsRef<[u8]>]) {
        let url = self.closed.url();
        let down =
            format!("kind: mqtt_publish, config: {{ url: '{url}', client_id: out, topic: out }}");
        self.configure("in", &[("out", &down)]);
        let mut running = self.thadam.start();
        let mut input = running.stdin();
        for (line, count) in lines.iter().zip(1..) {
            input.write_all(line.as_ref()).unwrap();
            self.thadam.wait_status(|status| status["sources"][0]["captured"] == count);
        }
        assert!(running.terminate().success());
        self.configure("in", &[("out", PRINTING)]);
    }

    /// Runs until `input` and the backlog are delivered.
    pub fn run(&self, input: &str) -> Output {
        self.thadam.exec_with_input(&["run", Thadam::CONFIG], input).expect_code(0)
    }

    pub fn quarantine(&self) -> Vec<Value> {
        self.thadam
            .exec(&["quarantine", "list", Thadam::CONFIG, "--json"])
            .expect_code(0)
            .json_lines()
    }

    pub fn verify(&self) -> Output {
        self.thadam.exec(&["wal", "verify", Thadam::CONFIG, "--json"])
    }

    pub fn last_segment(&self) -> PathBuf {
        files_under(&self.thadam.path("data/wal")).pop().unwrap()
    }

    pub fn cursor(&self) -> PathBuf {
        self.thadam.path("data/cursors/out.cursor")
    }

    /// A new pipeline on a copy of a data directory.
    pub fn copy_of(data_dir: &Path) -> Offline {
        let copy = Offline::new();
        for file in files_under(data_dir) {
            let name = Path::new("data").join(file.strip_prefix(data_dir).unwrap());
            copy.thadam.write(name, fs::read(file).unwrap());
        }
        copy
    }
}

pub fn edit(file: &Path, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(file).unwrap();
    change(&mut bytes);
    fs::write(file, bytes).unwrap();
}

/// Flips a bit halfway through what a segment holds.
pub fn flip_the_middle(segment: &Path) {
    edit(segment, |bytes| {
        let middle = bytes.iter().rposition(|&byte| byte != 0).unwrap() / 2;
        bytes[middle] ^= 1;
    });
}
