//! A backlog that was captured one message at a time.

use std::fs;
use std::ops::Range;
use std::os::unix::fs::MetadataExt;

use conformance::{Port, Publisher, Thadam, wait_until};

use crate::fixture::Fixture;
use crate::{numbers, numbers_in};

const READINGS: u64 = 3000;

/// About 135 bytes, in ten fields.
fn reading(n: u64) -> String {
    let mut rng = fastrand::Rng::with_seed(n);
    let at = 1_800_000_000_000 + n * 1000 + rng.u64(..20);
    let rpm = rng.u32(1400..1500);
    let [bar, flow, amps, volts, degc] =
        [12, 300, 40, 240, 90].map(|most| f64::from(rng.u32(..most * 100)) / 100.0);
    format!(
        r#"{{"n":{n},"at":{at},"bar":{bar},"flow":{flow},"amps":{amps},"volts":{volts},"degc":{degc},"rpm":{rpm},"state":"run","alarm":false}}"#
    )
}

#[test]
fn a_backlog_of_single_readings_takes_under_60_bytes_each_and_all_arrive_unchanged() {
    let (fixture, port) = (Fixture::new("linger: 0", ""), Port::reserve().unwrap());
    fixture.listen_for_devices(port.address());
    fixture.uplink.cut();
    let mut running = fixture.start();
    // It waits for each acknowledgement, so each reading has a frame of its own.
    let device = Publisher::connect(port.address()).unwrap();
    let send = |mut numbers: Range<u64>| numbers.try_for_each(|n| device.publish("in", reading(n)));
    let dump = || {
        fixture.thadam.exec(&["wal", "dump", Thadam::CONFIG, "--json"]).expect_code(0).json_lines()
    };
    let stored_bytes = || -> u64 {
        fixture.segments().iter().flat_map(fs::metadata).map(|file| file.blocks() * 512).sum()
    };

    send(0..100).unwrap();
    let before_merging = dump();
    send(100..READINGS).unwrap();
    wait_until("the backlog takes 60 bytes a reading", || stored_bytes() <= 60 * READINGS);
    let held = dump();
    assert_eq!(held[..100], before_merging);
    let payloads: Vec<_> = held.iter().map(|it| it["payload"].as_str().unwrap()).collect();
    assert_eq!(payloads, (0..READINGS).map(reading).collect::<Vec<_>>());
    fixture.verify().expect_code(0);

    running.kill();
    fixture.uplink.restore().unwrap();
    let _running = fixture.start();
    assert_eq!(numbers_in(&fixture.envelopes_through(READINGS - 1)), numbers(0..READINGS));
    fixture.wait_for_backlog(0);

    let since = held[1234]["time"].as_str().unwrap();
    // Messages that arrive close together share a time.
    let first = held.iter().position(|it| it["time"] == since).unwrap() as u64;
    assert_eq!(fixture.replay(since), READINGS - first);
}
