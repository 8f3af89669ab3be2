//! A pipeline from a broker back to that broker, over an uplink that can be cut.

use std::fs::File;
use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::ops::{Deref, Range};

use conformance::{Broker, Output, PATIENCE, Process, Publisher, Relay, Subscriber, Thadam, json};
use serde_json::Value;

pub const BINARY: &str = env!("CARGO_BIN_EXE_thadam");
pub const CONFIG: &str = Thadam::CONFIG;

/// Clears the screen by ESC and by C1's CSI, and has DEL and a right-to-left override.
pub const HOSTILE: &str = "\u{1b}[2J\u{9b}2J\u{7f}\u{202e}";

pub struct Fixture {
    thadam: Thadam,
    pub robots: Publisher,
    pub cloud: Subscriber,
    pub uplink: Relay,
    broker: Broker,
}

impl Fixture {
    pub fn new() -> Self {
        let broker = Broker::start().unwrap();
        let fixture = Self {
            thadam: Thadam::new(BINARY),
            robots: Publisher::connect(broker.address()).unwrap(),
            cloud: Subscriber::connect(broker.address(), "cloud/#").unwrap(),
            uplink: Relay::start(broker.address()).unwrap(),
            broker,
        };
        let (broker, uplink) = (fixture.broker.url(), fixture.uplink.url());
        let config = format!(
            "version: 1
pipeline: {{ name: line-3, data_dir: data }}
sources:
  - id: fleet
    kind: mqtt
    config: {{ url: '{broker}', client_id: in, topics: ['robots/#'] }}
datasets:
  - id: imu
    match: {{ source: fleet, topic: 'robots/+/imu' }}
    fields: [{{ name: n, type: i32 }}]
sinks:
  - id: uplink
    kind: mqtt_publish
    config: {{ url: '{uplink}', client_id: out, topic: 'cloud/{{dataset}}' }}
"
        );
        fixture.write(CONFIG, config);
        fixture
    }

    /// Adds lines to the config, after its one sink.
    pub fn with(self, lines: &str) -> Self {
        self.write(CONFIG, format!("{}{lines}\n", self.read(CONFIG)));
        self
    }

    pub fn edit(&self, old: &str, new: &str) {
        let config = self.read(CONFIG);
        assert!(config.contains(old), "{config}");
        self.write(CONFIG, config.replace(old, new));
    }

    pub fn start_ready(&self) -> Process {
        let running = self.start();
        self.wait_ready();
        running
    }

    pub fn send(&self, numbers: Range<i32>) {
        let payloads = numbers.map(|n| format!(r#"{{"n":{n}}}"#));
        self.robots.publish_all("robots/r7/imu", payloads).unwrap();
    }

    /// Sends a message whose `n` is not the integer that the dataset wants.
    pub fn send_bad(&self, n: &str) {
        self.robots.publish("robots/r7/imu", serde_json::json!({ "n": n }).to_string()).unwrap();
    }

    /// Waits until a member of the first sink's status has a value.
    pub fn wait_sink(&self, member: &str, value: impl Into<Value>) -> Value {
        let value = value.into();
        self.wait_status(|status| status["sinks"][0][member] == value)
    }

    pub fn envelopes(&self, count: usize) -> Vec<Value> {
        self.cloud.wait_for(count).unwrap().iter().map(|message| json(&message.payload)).collect()
    }

    /// Runs a command on the config, and checks its exit code.
    #[track_caller]
    pub fn ask(&self, words: &str, code: i32) -> Output {
        self.exec(&words.split(' ').chain([CONFIG]).collect::<Vec<_>>()).expect_code(code)
    }
}

impl Deref for Fixture {
    type Target = Thadam;

    fn deref(&self) -> &Thadam {
        &self.thadam
    }
}

/// A pipeline from one file to another. Either may be `-`.
pub fn files(from: &str, to: &str) -> Thadam {
    Thadam::new(BINARY).with_config(format!(
        "version: 1
pipeline: {{ name: files, data_dir: data }}
sources: [{{ id: lines, kind: file, config: {{ path: '{from}' }} }}]
datasets: [{{ id: all, match: {{ source: lines }}, fields: [{{ name: n, type: i32 }}] }}]
sinks: [{{ id: out, kind: file, config: {{ path: '{to}' }} }}]
"
    ))
}

#[track_caller]
pub fn assert_harmless(text: &str) {
    let raw = text.chars().find(|c| (c.is_control() && *c != '\n') || *c == '\u{202e}');
    assert_eq!(raw, None, "in {text:?}");
}

/// Sends one HTTP request, and returns the answer's code and body.
pub fn http(address: SocketAddr, request: &str, token: Option<&str>) -> (u16, String) {
    let login = token.map(|token| format!("Authorization: Bearer {token}\r\n")).unwrap_or_default();
    let (code, _, body) = http_with(address, request, &format!("Host: box\r\n{login}"));
    (code, body)
}

/// As [`http`], with these lines as the headers. Returns the answer's code, head and body.
pub fn http_with(address: SocketAddr, request: &str, headers: &str) -> (u16, String, String) {
    let mut stream = TcpStream::connect(address).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream.write_all(format!("{request} HTTP/1.1\r\n{headers}\r\n").as_bytes()).unwrap();
    let mut answer = String::new();
    stream.read_to_string(&mut answer).unwrap();
    let (head, body) = answer.split_once("\r\n\r\n").unwrap();
    (head.split(' ').nth(1).unwrap().parse().unwrap(), head.to_owned(), body.to_owned())
}

/// A pipe whose reader has gone.
pub fn closed_pipe() -> std::io::PipeWriter {
    std::io::pipe().unwrap().1
}

pub fn full_disk() -> File {
    File::options().write(true).open("/dev/full").unwrap()
}
