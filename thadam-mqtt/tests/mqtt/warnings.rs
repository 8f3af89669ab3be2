//! What the log tells an operator about a broker.

use std::io::{self, Write};
use std::sync::{Mutex, Once};
use std::time::Duration;

use conformance::scripted::{Answer, ScriptedBroker, Settings};
use conformance::{Scratch, wait_until};

use crate::support::*;

/// Plugins log from threads of their own, so all tests share one log.
static LINES: Mutex<Vec<String>> = Mutex::new(Vec::new());

struct ToLines;

impl Write for ToLines {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        LINES.lock().unwrap().push(String::from_utf8_lossy(line).into_owned());
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// A broker, and the lines that have named it since it started.
struct Watched {
    broker: ScriptedBroker,
    first_line: usize,
}

impl Watched {
    fn start(settings: Settings) -> Self {
        static SUBSCRIBED: Once = Once::new();
        SUBSCRIBED.call_once(|| tracing_subscriber::fmt().with_writer(|| ToLines).init());
        Self { broker: ScriptedBroker::start(settings), first_line: LINES.lock().unwrap().len() }
    }

    fn warnings(&self, words: &str) -> usize {
        let parts = ["WARN", &self.broker.address().to_string(), words];
        let lines = &LINES.lock().unwrap()[self.first_line..];
        lines.iter().filter(|line| parts.iter().all(|part| line.contains(part))).count()
    }
}

#[test]
fn a_sink_warns_once_that_3_1_1_hides_denials() {
    for (protocol, times) in [("v5", 0), ("v311", 1)] {
        let watched = Watched::start(Settings::default());
        let mut driven = Driven::new(&watched.broker.url(), &format!("protocol: {protocol}"));
        (0..3).for_each(|_| driven.open().unwrap());
        assert_eq!(watched.warnings("hides denials"), times);
    }
}

#[test]
fn a_source_that_is_thrown_out_suggests_a_duplicate_client_id() {
    let closes_after = Some(Duration::from_millis(100));
    let watched = Watched::start(Settings { closes_after, ..Settings::default() });
    let capturing = Capturing::default();
    let _running = capturing.start(&watched.broker.url(), "topics: [a]");
    wait_until("it is logged", || watched.warnings("duplicate client id") > 0);
}

#[test]
fn a_sink_that_is_thrown_out_in_a_write_suggests_the_causes() {
    let (watched, folder) = (Watched::start(Settings::default()), Scratch::default());
    watched.broker.on_publish(|_, _| Answer::Close);
    add_lines(&folder, readings(0..1));
    let _running = forwarding(&folder, &watched.broker.url(), "");
    wait_until("it is logged", || watched.warnings("duplicate client id `out`") > 0);
    assert!(watched.warnings("access rules") > 0);
}

#[test]
fn a_lost_session_is_logged_with_its_remedy() {
    let (watched, capturing) = (Watched::start(Settings::default()), Capturing::default());
    let start = || capturing.start_ready(&watched.broker.url(), "topics: [a]").stop();
    start();
    start();
    assert_eq!(watched.warnings("lost this source's session"), 0);
    watched.broker.restart();
    start();
    assert_eq!(watched.warnings("lost this source's session"), 1);
    assert_eq!(watched.warnings("turn on the broker's persistence"), 1);
}

#[test]
fn a_source_warns_once_of_what_its_broker_cannot_do() {
    let watched = Watched::start(Settings { maximum_qos: 0, ..Settings::default() });
    let (broker, capturing) = (&watched.broker, Capturing::default());
    let running = capturing.start_ready(&broker.url(), "topics: [a, '+'], protocol: v311");
    broker.restart();
    broker.connection(1);
    running.wait_ready();
    assert_eq!(watched.warnings("grants `a` only QoS 0"), 1);
    assert_eq!(watched.warnings("may be captured twice"), 1);
}
