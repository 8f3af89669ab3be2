//! The cases of the `mqtt` source, in a pipeline that ends in a file.

use std::collections::BTreeSet;
use std::ops::Range;

use conformance::{
    Direction, InProcess, PATIENCE, Publisher, QoS, Relay, Scratch, wait_until, wait_within,
};
use thadam_core::file::FileSinkConfig;
use thadam_core::plugin::Registry;
use thadam_mqtt::MqttSourceConfig;

use crate::server::{Server, unique_name};

/// Marks the end of what a case publishes, so that the case can tell that nothing else came.
const LAST: u64 = 1_000_000;

const PROTOCOLS: [&str; 2] = ["protocol: v5,", "protocol: v311,"];

pub fn the_source_captures_in_order_under_either_protocol(server: Box<dyn Server>) {
    let mut fixture = Fixture::new(server);
    for (protocol, in_use) in [("auto", "v5"), ("v311", "v311")] {
        fixture.start_over();
        let pipeline = fixture.start(&["a/+"], &format!("protocol: {protocol},"));
        assert_eq!(pipeline.status().sources[0].plugin.report.details["protocol"], in_use);
        fixture.publish("a/1", 0..400, QoS::AtLeastOnce);
        fixture.assert_delivered(0..400);
        fixture.publish("a/2", 400..500, QoS::AtMostOnce);
        fixture.assert_delivered(0..500);
    }
}

pub fn the_source_gets_what_was_queued_while_it_was_stopped(server: Box<dyn Server>) {
    let mut fixture = Fixture::new(server);
    for keys in PROTOCOLS {
        fixture.start_over();
        let connections = fixture.relay.connections();
        fixture.start(&["a/#", "quiet"], keys).stop();
        fixture.publish("a/1", 0..500, QoS::AtLeastOnce);
        let pipeline = fixture.start(&["a/#", "quiet"], keys);
        fixture.assert_delivered(0..500);
        assert_eq!((sessions_lost(&pipeline), fixture.relay.connections()), (0, connections + 2));
    }
}

pub fn the_source_loses_nothing_when_its_acknowledgements_are_lost(server: Box<dyn Server>) {
    let fixture = Fixture::new(server);
    let pipeline = fixture.start(&["a/#"], "");
    fixture.relay.withhold(Direction::ToServer);
    fixture.publish("a/1", 0..200, QoS::AtLeastOnce);
    pipeline.wait_status(|status| status.sources[0].captured > 0);
    fixture.relay.cut();
    fixture.publish("a/1", 200..400, QoS::AtLeastOnce);
    fixture.relay.restore().unwrap();
    let missing = || {
        let delivered = BTreeSet::from_iter(fixture.delivered());
        Vec::from_iter((0..400).filter(|n| !delivered.contains(n)))
    };
    wait_within(PATIENCE, || missing().is_empty().then_some(()));
    assert_eq!(missing(), [0; 0], "these were lost");
}

pub fn the_source_reports_a_lost_session_and_subscribes_again(server: Box<dyn Server>) {
    let mut fixture = Fixture::new(server);
    let pipeline = fixture.start(&["a/#"], "");
    // A starting EMQX answers "not authorised", after which a source waits a minute.
    fixture.relay.cut();
    fixture.server.restart(&fixture.name);
    fixture.relay.restore().unwrap();
    wait_until("the lost session is counted", || sessions_lost(&pipeline) == 1);
    pipeline.wait_ready();
    fixture.publish("a/1", 0..10, QoS::AtLeastOnce);
    fixture.assert_delivered(0..10);
}

pub fn the_source_drops_a_filter_that_left_its_config(server: Box<dyn Server>) {
    let fixture = Fixture::new(server);
    fixture.start(&["a/#"], "").stop();
    let pipeline = fixture.start(&["b/#"], "");
    fixture.publish("a/1", 0..1, QoS::AtLeastOnce);
    fixture.publish_last("b/1");
    fixture.assert_delivered([LAST]);
    assert_eq!(pipeline.status().unmatched.count, 0);
}

pub fn the_source_skips_an_oversized_message_on_the_same_connection(server: Box<dyn Server>) {
    let fixture = Fixture::new(server);
    let pipeline = fixture.start(&["a"], "max_message_bytes: 64KiB,");
    let payloads = [numbered(0), " ".repeat(500_000), numbered(1)];
    fixture.publisher().publish_all(&fixture.topic("a"), payloads).unwrap();
    fixture.assert_delivered(0..2);
    pipeline.wait_status(|status| status.sinks[0].quarantined == 1);
    assert_eq!(fixture.relay.connections(), 1);
}

pub fn the_source_takes_one_copy_of_a_message_that_matches_two_filters(server: Box<dyn Server>) {
    let fixture = Fixture::new(server);
    let _pipeline = fixture.start(&["a/+", "+/b"], "");
    fixture.publisher().publish_all(&fixture.topic("a/b"), [numbered(7), numbered(7)]).unwrap();
    fixture.publish_last("a/last");
    fixture.assert_delivered([7, 7, LAST]);
}

pub fn the_source_takes_a_retained_message_once(server: Box<dyn Server>) {
    let mut fixture = Fixture::new(server);
    for keys in PROTOCOLS {
        fixture.start_over();
        fixture.retain("a/1", numbered(0));
        for restarts in 0..=3 {
            let _pipeline = fixture.start(&["a/#"], keys);
            fixture.assert_delivered(0..=restarts);
            fixture.publish("a/2", restarts + 1..restarts + 2, QoS::AtLeastOnce);
            fixture.assert_delivered(0..=restarts + 1);
        }
        fixture.retain("a/1", String::new());
    }
}

pub fn the_source_skips_a_stored_retained_message_and_takes_a_live_one(server: Box<dyn Server>) {
    let mut fixture = Fixture::new(server);
    for keys in PROTOCOLS {
        fixture.start_over();
        fixture.retain("a/1", numbered(0));
        let _pipeline = fixture.start(&["a/#"], &format!("{keys} retained: skip,"));
        fixture.retain("a/2", numbered(1));
        fixture.assert_delivered([1]);
        ["a/1", "a/2"].into_iter().for_each(|topic| fixture.retain(topic, String::new()));
    }
}

struct Fixture {
    /// The client id, and the first level of the topics.
    name: String,
    folder: Scratch,
    relay: Relay,
    server: Box<dyn Server>,
}

impl Fixture {
    fn new(server: Box<dyn Server>) -> Self {
        let relay = Relay::start(server.address()).unwrap();
        Self { name: unique_name(), folder: Scratch::default(), relay, server }
    }

    fn start_over(&mut self) {
        self.server.forget(&self.name);
        (self.name, self.folder) = (unique_name(), Scratch::default());
    }

    /// `keys` are more of the source's config, each with a comma after it.
    fn start(&self, filters: &[&str], keys: &str) -> InProcess {
        let topics: Vec<String> = filters.iter().map(|filter| self.topic(filter)).collect();
        let (url, name) = (self.relay.url(), &self.name);
        let yaml = format!(
            "version: 1
pipeline: {{ name: test, data_dir: data }}
sources:
  - {{ id: in, kind: mqtt, config: {{ {keys} url: '{url}', client_id: {name}, topics: {topics:?} }} }}
datasets:
  - {{ id: all, match: {{ source: in }} }}
sinks:
  - {{ id: out, kind: file, config: {{ path: out.jsonl }} }}
"
        );
        let registry = Registry::default().source::<MqttSourceConfig>().sink::<FileSinkConfig>();
        let pipeline = InProcess::start(&self.folder, &yaml, &registry);
        pipeline.wait_ready();
        pipeline
    }

    fn topic(&self, rest: &str) -> String {
        format!("{}/{rest}", self.name)
    }

    fn publisher(&self) -> Publisher {
        Publisher::connect(self.server.address()).unwrap()
    }

    fn publish(&self, topic: &str, numbers: Range<u64>, qos: QoS) {
        let publisher = self.publisher();
        numbers.for_each(|n| publisher.send(&self.topic(topic), numbered(n), qos, false).unwrap());
        // An acknowledgement shows that the broker has read everything before it, QoS 0 included.
        publisher.publish(&format!("{}-unheard", self.name), "").unwrap();
    }

    fn retain(&self, topic: &str, payload: String) {
        let publisher = self.publisher();
        publisher.send(&self.topic(topic), payload, QoS::AtLeastOnce, true).unwrap();
        publisher.flush().unwrap();
    }

    fn publish_last(&self, topic: &str) {
        self.publish(topic, LAST..LAST + 1, QoS::AtLeastOnce);
    }

    fn delivered(&self) -> Vec<u64> {
        let envelopes = self.folder.json_lines("out.jsonl");
        envelopes.iter().map(|envelope| envelope["n"].as_u64().unwrap()).collect()
    }

    #[track_caller]
    fn assert_delivered(&self, expected: impl IntoIterator<Item = u64>) {
        let expected = Vec::from_iter(expected);
        wait_until("enough is delivered", || self.delivered().len() >= expected.len());
        assert_eq!(self.delivered(), expected);
    }
}

impl Drop for Fixture {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.server.forget(&self.name);
            assert_eq!(self.server.violations(), [""; 0]);
        }
    }
}

fn numbered(n: u64) -> String {
    format!(r#"{{"n":{n}}}"#)
}

fn sessions_lost(pipeline: &InProcess) -> u64 {
    pipeline.status().sources[0].plugin.report.counters["sessions_lost"]
}
