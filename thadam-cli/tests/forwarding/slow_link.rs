//! A backlog meets a link that needs many seconds for it.

use std::collections::BTreeSet;
use std::io::Write;
use std::ops::Range;

use conformance::{Mosquitto, Relay, Subscriber, Thadam, json, wait_until};

use crate::{BINARY, numbers};

const BACKLOG: u64 = 6000;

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
