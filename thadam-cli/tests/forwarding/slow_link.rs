//! A backlog meets a link that needs many seconds for it.

use std::collections::BTreeSet;
use std::io::Write;
use std::ops::Range;

use conformance::scripted::{Publish, ScriptedBroker, Settings};
use conformance::{Mosquitto, Relay, Subscriber, Thadam, json, wait_until};
use thadam_data::compression::Compression;

use crate::{BINARY, example, numbers, unpack};

const BACKLOG: u64 = 6000;

#[test]
fn the_lte_example_sends_an_alarm_and_a_fresh_reading_ahead_of_its_backlog() {
    let [near, far] = [(); 2].map(|()| ScriptedBroker::start(Settings::default()));
    let link = Relay::start(far.address()).unwrap();
    link.cut();
    let thadam = example("lte-fleet", &near.url(), ["mqtt://central.example", &link.url()]);
    let _running = thadam.start();
    thadam.wait_status(|status| status["sources"][0]["state"] == "running");
    // It does not compress, so the backlog takes over a minute at the cap.
    let mut random = fastrand::Rng::with_seed(1);
    for n in 0..BACKLOG {
        let noise: String = std::iter::repeat_with(|| random.alphanumeric()).take(200).collect();
        near.publish(Publish::new("telemetry/imu", format!(r#"{{"n":{n},"noise":"{noise}"}}"#)));
    }
    thadam.wait_status(|status| status["sinks"][1]["waiting"] == BACKLOG);
    link.restore().unwrap();
    let on = |end| far.accepted().into_iter().filter(move |sent| sent.topic.ends_with(end));
    let telemetry =
        || numbers(on("/telemetry").flat_map(|it| unpack(Compression::Zstd, &it.payload)));
    wait_until("the backlog has begun", || !telemetry().is_empty());

    near.publish(Publish::new("alarms/brakes", r#"{"hot":true}"#));
    near.publish(Publish::new("telemetry/imu", format!(r#"{{"n":{BACKLOG}}}"#)));
    wait_until("both arrive", || {
        on("/alarms/brakes").count() == 1 && telemetry().contains(&BACKLOG)
    });
    assert!(telemetry().len() < BACKLOG as usize / 2);
}

/// A Thadam with a backlog, behind a link of 100 KB a second to a Mosquitto.
struct Uplink {
    thadam: Thadam,
    subscriber: Subscriber,
    _link: Relay,
    _far: Mosquitto,
}

impl Uplink {
    fn new(qos: u8, padding: usize) -> Self {
        let far = Mosquitto::start();
        let link = Relay::start(far.address()).unwrap();
        link.cut();
        let thadam = Thadam::new(BINARY).with_config(format!(
            "version: 1
pipeline: {{ name: test, data_dir: data }}
sources: [{{ id: in, kind: file, config: {{ path: in.jsonl, follow: true }} }}]
datasets: [{{ id: imu, match: {{ source: in }} }}]
sinks:
  - id: out
    kind: mqtt_forward
    config: {{ url: '{}', client_id: out, topic: a, payload: json, qos: {qos} }}
    delivery: {{ order: live_first }}
",
            link.url()
        ));
        add(&thadam, 0..BACKLOG, padding);
        let mut running = thadam.start();
        thadam.wait_status(|status| status["sinks"][0]["waiting"] == BACKLOG);
        running.terminate();
        link.restore().unwrap();
        link.throttle(100_000);
        let subscriber = Subscriber::connect(far.address(), "a").unwrap();
        Self { thadam, subscriber, _link: link, _far: far }
    }

    fn arrived(&self) -> Vec<u64> {
        numbers(self.subscriber.received().iter().map(|message| json(&message.payload)))
    }
}

fn add(thadam: &Thadam, numbers: Range<u64>, padding: usize) {
    let pad = "x".repeat(padding);
    let lines: String = numbers.map(|n| format!("{{\"n\":{n},\"pad\":\"{pad}\"}}\n")).collect();
    let file = std::fs::File::options().create(true).append(true).open(thadam.path("in.jsonl"));
    file.unwrap().write_all(lines.as_bytes()).unwrap();
}

#[test]
#[ignore = "needs mosquitto"]
fn a_fresh_reading_passes_a_backlog_on_a_slow_link() {
    for qos in [1, 0] {
        let uplink = Uplink::new(qos, 500);
        let _running = uplink.thadam.start();
        uplink.subscriber.wait_for(300).unwrap();
        add(&uplink.thadam, BACKLOG..BACKLOG + 1, 0);
        wait_until("it arrives", || uplink.arrived().contains(&BACKLOG));
        let place = uplink.arrived().iter().position(|n| *n == BACKLOG).unwrap();
        assert!(place < BACKLOG as usize / 2, "at QoS {qos} it came after {place} others");
    }
}

#[test]
#[ignore = "needs mosquitto"]
fn kills_at_random_moments_lose_nothing_and_repeat_little() {
    const KILLS: u64 = 5;
    let (uplink, mut random) = (Uplink::new(1, 0), fastrand::Rng::with_seed(1));
    for kill in 0..KILLS {
        let mut running = uplink.thadam.start();
        uplink.subscriber.wait_for(uplink.subscriber.count() + 1).unwrap();
        add(&uplink.thadam, BACKLOG + kill * 10..BACKLOG + kill * 10 + 10, 0);
        uplink.subscriber.wait_for(uplink.subscriber.count() + random.usize(1..900)).unwrap();
        running.kill();
    }
    let (_running, all) = (uplink.thadam.start(), BACKLOG + KILLS * 10);
    wait_until("all arrive", || BTreeSet::from_iter(uplink.arrived()).into_iter().eq(0..all));
    let repeats = uplink.arrived().len() as u64 - all;
    assert!(repeats < BACKLOG / 2, "{repeats} repeats");
}
