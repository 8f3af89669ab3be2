//! A broker whose queue for the source overflows, and says nothing.

use std::time::{Duration, Instant};

use conformance::scripted::{Publish, ScriptedBroker, Settings};
use conformance::{InProcess, Mosquitto, Publisher, Relay, Scratch, holds_for, wait_until};
use serde_json::{Value, json};
use thadam_core::runtime::status::State;

use crate::source::{config, envelopes};
use crate::support::{connected, disconnected, event, registry, table};

const TOPIC: &str = "$modbee/events/client";

fn arrivals(count: usize) -> Vec<Value> {
    (0..count).map(|n| connected(&format!("pump-{n}"), 0, false)).collect()
}

fn departures(count: usize) -> Vec<Value> {
    (0..count).map(|n| disconnected(&format!("pump-{n}"), 1, 0)).collect()
}

fn gaps(folder: &Scratch) -> usize {
    folder.json_lines("out.jsonl").iter().filter(|envelope| envelope["event"] == "gap").count()
}

fn wait_for_gap(folder: &Scratch, pipeline: &InProcess) {
    wait_until("a gap is delivered", || gaps(folder) > 0);
    pipeline.wait_status(|status| status.sinks.iter().all(|sink| sink.waiting == 0));
}

/// A broker that holds 64 messages for a client, and a pipeline that has subscribed to it once.
struct Fixture {
    broker: ScriptedBroker,
    folder: Scratch,
    config: String,
}

impl Fixture {
    fn new(keys: &str) -> Self {
        let broker =
            ScriptedBroker::start(Settings { window: 8, queue: 64, ..Settings::default() });
        let fixture =
            Self { config: config(&broker.url(), keys), broker, folder: Scratch::default() };
        fixture.start().wait_ready();
        fixture
    }

    /// The pipeline has acknowledged a full queue, and has stopped before the backlog was seen to end.
    fn stopped_before_its_gap() -> Self {
        let attempt = |_| {
            let fixture = Self::new("");
            fixture.publish(&arrivals(100));
            let pipeline = fixture.start();
            wait_until("the backlog is taken", || fixture.broker.owed("reader") == 0);
            pipeline.stop();
            (gaps(&fixture.folder) == 0).then_some(fixture)
        };
        (0..5).find_map(attempt).expect("one stop comes within a second")
    }

    fn start(&self) -> InProcess {
        InProcess::start(&self.folder, &self.config, &registry())
    }

    fn publish(&self, events: &[Value]) {
        events.iter().for_each(|event| self.broker.publish(Publish::new(TOPIC, event.to_string())));
    }

    /// Waits until the source has judged its backlog, and returns the overflows that it counted.
    fn wait_for_verdict(&self, pipeline: &InProcess, mut meanwhile: impl FnMut()) -> u64 {
        let status = pipeline.wait_status(|status| {
            meanwhile();
            status.sources[0].plugin.report.details.contains_key("last_backlog")
        });
        status.sources[0].plugin.report.losses["possible_overflows"]
    }
}

#[test]
#[ignore = "needs mosquitto"]
fn clients_that_left_beyond_the_brokers_queue_do_not_stay_connected() {
    let (broker, folder) =
        (Mosquitto::setup().line("max_queued_messages 64").start(), Scratch::default());
    let start = || InProcess::start(&folder, &config(&broker.url(), ""), &registry());
    let publisher = Publisher::connect(broker.address()).unwrap();
    let publish = |events: &[Value]| {
        publisher.publish_all(TOPIC, events.iter().map(Value::to_string)).unwrap();
    };
    let pipeline = start();
    pipeline.wait_ready();
    for (round, events) in arrivals(100).chunks(20).enumerate() {
        publish(events);
        envelopes(&folder, (round + 1) * 20);
    }
    pipeline.wait_status(|status| status.sinks.iter().all(|sink| sink.delivered == 100));
    pipeline.stop();
    assert_eq!(table(&folder).clients.len(), 100);

    publish(&departures(100));
    wait_for_gap(&folder, &start());
    assert_eq!(folder.json_lines("out.jsonl").len(), 100 + 64 + 1);
    assert_eq!(table(&folder).clients.len(), 0);
}

#[test]
fn a_backlog_that_fills_the_queue_is_followed_by_one_gap() {
    let fixture = Fixture::new("");
    fixture.publish(&arrivals(100));
    let pipeline = fixture.start();
    assert_eq!(fixture.wait_for_verdict(&pipeline, || {}), 1);
    wait_for_gap(&fixture.folder, &pipeline);
    assert_eq!(table(&fixture.folder).clients.len(), 0);
    pipeline.stop();

    fixture.publish(&[connected("after", 2, false)]);
    let pipeline = fixture.start();
    wait_until("the table goes on", || table(&fixture.folder).clients.contains_key("after"));
    pipeline.stop();
    assert_eq!(gaps(&fixture.folder), 1);
}

#[test]
fn a_backlog_that_had_room_is_no_gap() {
    for (keys, queued) in [("", 63), (", broker_queue: 1000", 999)] {
        let fixture = Fixture::new(keys);
        fixture.broker.set(|settings| (settings.window, settings.queue) = (100, queued + 1));
        fixture.publish(&arrivals(queued));
        let pipeline = fixture.start();
        assert_eq!(fixture.wait_for_verdict(&pipeline, || {}), 0);
        wait_until("the table has them all", || table(&fixture.folder).clients.len() == queued);
        assert_eq!(gaps(&fixture.folder), 0);
    }
}

#[test]
fn live_events_end_a_backlog_and_do_not_count_towards_it() {
    for (queued, overflows) in [(3, 0), (64, 1)] {
        let fixture = Fixture::new("");
        fixture.publish(&arrivals(queued));
        let pipeline = fixture.start();
        wait_until("the backlog is taken", || fixture.broker.owed("reader") == 0);
        // The broker's clock is a day ahead of the backlog, and is nothing like ours.
        let began = Instant::now();
        let send_live = || {
            let now = 86_400_000 + began.elapsed().as_millis() as i64;
            fixture.publish(&[connected("busy", now, false), disconnected("busy", now, 0)]);
        };
        assert_eq!(fixture.wait_for_verdict(&pipeline, send_live), overflows);
    }
}

#[test]
fn a_stop_between_the_backlog_and_its_gap_does_not_lose_the_gap() {
    let fixture = Fixture::stopped_before_its_gap();
    wait_for_gap(&fixture.folder, &fixture.start());
    assert_eq!(table(&fixture.folder).clients.len(), 0);
}

#[test]
fn the_rest_of_an_interrupted_backlog_is_followed_by_a_gap_too() {
    let fixture = Fixture::stopped_before_its_gap();
    fixture.publish(&arrivals(2));
    let pipeline = fixture.start();
    assert_eq!(fixture.wait_for_verdict(&pipeline, || {}), 1);
}

#[test]
fn a_queue_that_overflows_while_the_wal_is_full_is_followed_by_a_gap() {
    let mut fixture = Fixture::new("");
    let uplink = Relay::start(fixture.broker.address()).unwrap();
    uplink.cut();
    fixture.config += &format!(
        "  - {{ id: up, kind: mqtt_publish, config: {{ url: '{}', client_id: up, topic: up }} }}
wal: {{ max_disk: 4MiB }}",
        uplink.url()
    );
    let pipeline = fixture.start();
    assert_eq!(fixture.wait_for_verdict(&pipeline, || {}), 0);

    let mut random = fastrand::Rng::with_seed(1);
    let is_blocked = || pipeline.status().sources[0].plugin.state == State::Blocked;
    while !is_blocked() {
        let padding = String::from_iter((0..300_000).map(|_| random.alphanumeric()));
        fixture.publish(&[event("noise", "", 0, json!({ "padding": padding }))]);
        wait_until("it is taken or held", || fixture.broker.owed("reader") == 0 || is_blocked());
    }
    fixture.publish(&arrivals(100));
    holds_for(Duration::from_secs(1), "the source is held up", is_blocked);
    uplink.restore().unwrap();
    pipeline
        .wait_status(|status| status.sources[0].plugin.report.losses["possible_overflows"] == 1);
    wait_for_gap(&fixture.folder, &pipeline);
    assert_eq!(table(&fixture.folder).clients.len(), 0);
}
