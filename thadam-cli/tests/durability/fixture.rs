//! A pipeline from a broker and back to it, over links that can be cut.

use std::collections::HashSet;
use std::fs;
use std::net::SocketAddr;
use std::ops::Range;
use std::path::{Path, PathBuf};

use conformance::scripted::{ScriptedBroker, Settings};
use conformance::{
    Mosquitto, Output, Process, Publisher, Relay, Subscriber, Thadam, json, wait_until,
};
use serde_json::Value;

use crate::{BINARY, numbers_in};

/// Pads a message to about 5 KB after compression.
pub const BULKY: usize = 10_000;

pub struct Fixture {
    pub thadam: Thadam,
    pub downlink: Relay,
    pub uplink: Relay,
    pub publisher: Publisher,
    pub subscriber: Subscriber,
    pub broker: SocketAddr,
    _server: Box<dyn Send + Sync>,
}

impl Fixture {
    /// `wal` holds the members of that section, and `sink` further members of the sink's config.
    pub fn new(wal: &str, sink: &str) -> Fixture {
        // Not the embedded broker: when a subscriber dies, it loses the message that it was sending
        // and sends the unacknowledged ones again in reverse.
        let broker = ScriptedBroker::start(Settings::default());
        Fixture::on(broker.address(), Box::new(broker), wal, sink)
    }

    pub fn on_mosquitto(wal: &str) -> Fixture {
        let broker = Mosquitto::setup().line("max_queued_messages 0").start();
        Fixture::on(broker.address(), Box::new(broker), wal, "")
    }

    fn on(broker: SocketAddr, server: Box<dyn Send + Sync>, wal: &str, sink: &str) -> Fixture {
        let fixture = Fixture {
            thadam: Thadam::new(BINARY),
            downlink: Relay::start(broker).unwrap(),
            uplink: Relay::start(broker).unwrap(),
            publisher: Publisher::connect(broker).unwrap(),
            subscriber: Subscriber::connect(broker, "out/#").unwrap(),
            broker,
            _server: server,
        };
        fixture.configure(wal, sink);
        fixture
    }

    pub fn configure(&self, wal: &str, sink: &str) {
        let (downlink, uplink) = (self.downlink.url(), self.uplink.url());
        let config = format!(
            r#"version: 1
pipeline: {{ name: fixture, data_dir: data }}
wal: {{ {wal} }}
sources:
  - id: in
    kind: mqtt
    config: {{ url: "{downlink}", client_id: in, topics: [in], keep_alive: 2 }}
datasets:
  - {{ id: all, match: {{ source: in }} }}
sinks:
  - id: out
    kind: mqtt_publish
    config: {{ url: "{uplink}", client_id: out, topic: out/all, {sink} }}
"#
        );
        self.thadam.write(Thadam::CONFIG, config);
    }

    /// Makes the source a listener, in place of the broker's subscriber.
    pub fn listen_for_devices(&self, address: SocketAddr) {
        let config = fs::read_to_string(self.thadam.path(Thadam::CONFIG)).unwrap();
        let (before, source) = config.split_once("kind: mqtt\n").unwrap();
        let after = source.split_once('\n').unwrap().1;
        let listener = format!("kind: mqtt_listen\n    config: {{ listen: '{address}' }}");
        self.thadam.write(Thadam::CONFIG, format!("{before}{listener}\n{after}"));
    }

    /// Returns once the source has subscribed.
    pub fn start(&self) -> Process {
        let running = self.thadam.start();
        self.wait_for_source("running");
        running
    }

    pub fn wait_for_source(&self, state: &str) -> Value {
        self.thadam.wait_status(|status| status["sources"][0]["state"] == state)
    }

    pub fn wait_for_backlog(&self, messages: u64) -> Value {
        self.thadam.wait_status(|status| status["sinks"][0]["waiting"] == messages)
    }

    pub fn publish(&self, numbers: Range<u64>, padding: usize) {
        let payload = |n| message(n, padding);
        self.publisher.publish_all("in", numbers.map(payload)).unwrap();
    }

    /// Captures bulky messages while the uplink is cut, stops cleanly, and restores the uplink.
    pub fn leave_backlog(&self, numbers: Range<u64>) {
        self.uplink.cut();
        let mut running = self.start();
        self.publish(numbers.clone(), BULKY);
        self.wait_for_backlog(numbers.end - numbers.start);
        assert!(running.terminate().success());
        self.uplink.restore().unwrap();
    }

    pub fn segments(&self) -> Vec<PathBuf> {
        files_under(&self.thadam.path("data/wal"))
    }

    pub fn verify(&self) -> Output {
        self.thadam.exec(&["wal", "verify", Thadam::CONFIG, "--json"])
    }

    /// Returns how many messages the sink is to send again.
    pub fn replay(&self, since: &str) -> u64 {
        let args = ["replay", Thadam::CONFIG, "--sink", "out", "--since", since, "--json"];
        self.thadam.exec(&args).expect_code(0).json()["messages"].as_u64().unwrap()
    }

    /// Takes what has arrived, once the message `last` is among it.
    pub fn envelopes_through(&self, last: u64) -> Vec<Value> {
        let mut envelopes: Vec<Value> = Vec::new();
        wait_until(&format!("message {last} arrives"), || {
            envelopes.extend(self.subscriber.take().iter().map(|message| json(&message.payload)));
            envelopes.iter().rev().any(|envelope| envelope["n"] == last)
        });
        envelopes
    }

    /// The messages in the order of their first arrival, up to `last`.
    pub fn arrivals_through(&self, last: u64) -> Vec<u64> {
        without_repeats(numbers_in(&self.envelopes_through(last)))
    }
}

/// The padding is random hex, which compresses to half.
pub fn message(n: u64, padding: usize) -> String {
    let mut rng = fastrand::Rng::with_seed(n);
    let pad: String = (0..padding / 32).map(|_| format!("{:032x}", rng.u128(..))).collect();
    format!(r#"{{"n":{n},"pad":"{pad}"}}"#)
}

pub fn without_repeats(mut numbers: Vec<u64>) -> Vec<u64> {
    let mut seen = HashSet::new();
    numbers.retain(|&number| seen.insert(number));
    numbers
}

/// Every regular file under a directory, in order.
pub fn files_under(dir: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for path in fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_dir() {
            files.extend(files_under(&path));
        } else if path.is_file() {
            files.push(path);
        }
    }
    files.sort();
    files
}

/// The number of a segment's first message, which its name starts with.
pub fn first_number(segment: &Path) -> u64 {
    let name = segment.file_name().unwrap().to_str().unwrap();
    name.split_once('-').unwrap().0.parse().unwrap()
}
