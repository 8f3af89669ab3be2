//! A pipeline with only a source, whose WAL a test writes itself, at the times that it chooses.

use std::ops::Deref;
use std::sync::Arc;
use std::time::SystemTime;

use conformance::{Output, Port, Process, Thadam, wait_until};
use thadam_data::body::BodyWriter;
use thadam_data::message::{Message, nanoseconds};
use thadam_wal::{Dir, Everything, Found, NewFrame, OnFull, Options, Wal};

pub const BINARY: &str = env!("CARGO_BIN_EXE_thadam");
pub const CONFIG: &str = Thadam::CONFIG;

/// Clears the screen by ESC and by C1's CSI, and has a right-to-left override.
pub const HOSTILE: &str = "\u{1b}[2J\u{9b}2J\u{202e}";

const SOURCE_ONLY: &str = "version: 1
pipeline: { name: looking, data_dir: data }
sources: [{ id: fleet, kind: file, config: { path: empty } }]
";

pub struct Fixture {
    thadam: Thadam,
    wal: Option<Wal>,
}

impl Fixture {
    pub fn new() -> Self {
        Self::with_wal_of(1 << 30)
    }

    pub fn with_wal_of(max_disk: u64) -> Self {
        let thadam = Thadam::new(BINARY).with_config(SOURCE_ONLY);
        thadam.write("empty", "");
        let dir = Dir::at(&thadam.path("data"));
        dir.join("wal").create().unwrap();
        let options = Options { max_disk, on_full: OnFull::Block, retain_for: None };
        let opened = Wal::open(Found::in_dir(&dir).unwrap(), options, &[], Arc::new(Everything));
        Self { thadam, wal: Some(opened.unwrap().0) }
    }

    /// Appends one frame of topics and payloads, captured this many seconds ago.
    pub fn capture<T: AsRef<str>, P: AsRef<[u8]>>(
        &self,
        seconds_ago: i64,
        messages: impl IntoIterator<Item = (T, P)>,
    ) {
        let (mut body, now) = (BodyWriter::default(), SystemTime::now());
        body.start("fleet", fastrand::u128(..));
        for (topic, payload) in messages {
            let time_ns = nanoseconds(now) - seconds_ago * 1_000_000_000;
            body.push(time_ns, Message::new(topic.as_ref(), payload.as_ref()));
        }
        let frame = NewFrame::new(body.bytes(), body.count(), now);
        self.wal.as_ref().unwrap().appender().commit(frame).unwrap();
    }

    /// Starts a pipeline that keeps running on what was captured so far.
    pub fn listen(&mut self, port: &Port) -> Process {
        self.wal = None;
        let listener = format!("mqtt_listen, config: {{ listen: '{}' }}", port.address());
        self.write(CONFIG, SOURCE_ONLY.replace("file, config: { path: empty }", &listener));
        let running = self.start();
        self.wait_ready();
        running
    }

    /// Runs a command on the config, and checks its exit code.
    #[track_caller]
    pub fn ask(&self, command: &str, flags: &[&str], code: i32) -> Output {
        self.exec(&[&[command, CONFIG], flags].concat()).expect_code(code)
    }

    /// Puts `item` in the config, checks that it is valid with no warning, and delivers the WAL
    /// through it. Gives how many events are in `out.jsonl`, and how many in quarantine.
    #[track_caller]
    pub fn deliver(&mut self, item: &str) -> (usize, u64) {
        self.wal = None;
        let sink = "sinks: [{ id: out, kind: file, config: { path: out.jsonl } }]";
        self.write(CONFIG, format!("{SOURCE_ONLY}{sink}\ndatasets:\n{item}"));
        let validated = self.exec(&["validate", CONFIG]);
        assert_eq!((validated.code, validated.stderr.as_str()), (Some(0), ""), "{item}");
        self.ask("run", &[], 0);
        let quarantined = self.status()["sinks"][0]["quarantined"].as_u64().unwrap();
        (self.read("out.jsonl").lines().count(), quarantined)
    }
}

impl Deref for Fixture {
    type Target = Thadam;

    fn deref(&self) -> &Thadam {
        &self.thadam
    }
}

/// Starts `tail`, and waits until it follows the WAL.
pub fn tail(thadam: &Thadam, flags: &[&str]) -> Process {
    let tail = Process::spawn(&mut thadam.command(&[&["tail", CONFIG], flags].concat()));
    tail.wait_for_log("Waiting for");
    tail
}

pub fn wait_for_lines(tail: &Process, count: usize) -> Vec<String> {
    wait_until("tail has printed them", || tail.stdout().matches('\n').count() >= count);
    tail.stdout().lines().map(str::to_owned).collect()
}

#[track_caller]
pub fn assert_harmless(text: &str) {
    assert!(
        !text.contains(|it: char| (it.is_control() && it != '\n') || it == '\u{202e}'),
        "{text:?}"
    );
}
