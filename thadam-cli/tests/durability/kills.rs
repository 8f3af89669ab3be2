//! SIGKILL, again and again, under load.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use conformance::{Process, Thadam, wait_until};

use crate::fixture::{Fixture, without_repeats};
use crate::{BINARY, numbers, numbers_in};

const KILLS: u32 = 20;

/// Ends the load, also when the test fails.
struct Stop<'a>(&'a AtomicBool);

impl Drop for Stop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

/// Publishes without a pause while the pipeline is killed, some times as it starts and some times
/// as it delivers. Returns how many messages were sent, and the last process.
fn kill_under_load(fixture: &Fixture) -> (u64, Process) {
    let (mut running, stopped) = (fixture.start(), AtomicBool::new(false));
    let mut rng = fastrand::Rng::with_seed(0);
    let sent = thread::scope(|scope| {
        let load = scope.spawn(|| {
            let mut sent = 0;
            while !stopped.load(Relaxed) {
                fixture.publish(sent..sent + 50, 200);
                sent += 50;
                thread::sleep(Duration::from_millis(5));
            }
            sent
        });
        let stop = Stop(&stopped);
        for kill in 0..KILLS {
            let before = fixture.subscriber.count();
            wait_until("it delivers", || kill % 4 == 3 || fixture.subscriber.count() > before);
            thread::sleep(Duration::from_millis(rng.u64(..100)));
            assert!(running.is_running());
            running.kill();
            running = fixture.thadam.start();
        }
        drop(stop);
        load.join().unwrap()
    });
    (sent, running)
}

fn account_for_every_message(fixture: &Fixture) {
    let (sent, _running) = kill_under_load(fixture);
    let envelopes = fixture.envelopes_through(sent - 1);
    println!("{sent} sent and {} received through {KILLS} kills", envelopes.len());
    assert_eq!(without_repeats(numbers_in(&envelopes)), numbers(0..sent));

    let mut by_id = HashMap::new();
    for envelope in &envelopes {
        let first = by_id.entry(envelope["_event_id"].as_str().unwrap()).or_insert(envelope);
        assert_eq!(*first, envelope, "two events share an id");
    }
    assert_eq!(fixture.thadam.status()["sinks"][0]["quarantined"], 0);
    fixture.thadam.exec(&["wal", "verify", Thadam::CONFIG]).expect_code(0);
}

#[test]
fn every_message_arrives_in_order_through_repeated_kills() {
    account_for_every_message(&Fixture::new("max_disk: 4MiB", ""));
}

#[test]
#[ignore = "needs mosquitto"]
fn every_message_arrives_in_order_through_repeated_kills_on_mosquitto() {
    account_for_every_message(&Fixture::on_mosquitto("max_disk: 4MiB"));
}

#[test]
fn each_line_of_a_growing_file_is_one_event_through_repeated_kills() {
    let thadam = Thadam::new(BINARY).with_config(
        "version: 1
pipeline: { name: test, data_dir: data }
sources: [{ id: input, kind: file, config: { path: in, follow: true } }]
datasets: [{ id: all, match: { source: input } }]
sinks: [{ id: copy, kind: file, config: { path: out } }]
",
    );
    let mut input = fs::File::create(thadam.path("in")).unwrap();
    let mut sent = 0;
    for _ in 0..10 {
        let mut running = thadam.start();
        // The first commit of a run also saves the position, and the second does not.
        for _ in 0..2 {
            let lines = String::from_iter((sent..sent + 50).map(|n| format!("{{\"n\":{n}}}\n")));
            input.write_all(lines.as_bytes()).unwrap();
            sent += 50;
            let last = || numbers_in(&thadam.json_lines("out")).last().copied();
            wait_until("the lines are delivered", || last() == Some(sent - 1));
        }
        running.kill();
    }
    let mut seen = HashSet::new();
    let mut events = thadam.json_lines("out");
    events.retain(|envelope| seen.insert(envelope["_event_id"].to_string()));
    assert_eq!(numbers_in(&events), numbers(0..sent));
}

#[test]
fn an_at_most_once_sink_sends_no_event_twice_through_repeated_kills() {
    let fixture = Fixture::new("", "qos: 0");
    let (sent, _running) = kill_under_load(&fixture);
    fixture.publish(sent..sent + 1, 0);
    let envelopes = fixture.envelopes_through(sent);
    let mut ids: Vec<_> = envelopes.iter().map(|it| it["_event_id"].as_str().unwrap()).collect();
    ids.sort_unstable();
    ids.dedup();
    assert_eq!(ids.len(), envelopes.len());
}

#[test]
fn an_at_most_once_sink_sends_what_waited_unless_its_cursor_is_lost() {
    for (lose_cursor, expected) in [(false, numbers(0..6)), (true, vec![5])] {
        let fixture = Fixture::new("", "qos: 0");
        fixture.uplink.cut();
        let mut running = fixture.start();
        fixture.publish(0..5, 0);
        fixture.wait_for_backlog(5);
        assert!(running.terminate().success());
        if lose_cursor {
            fs::write(fixture.thadam.path("data/cursors/out.cursor"), "").unwrap();
        }
        fixture.uplink.restore().unwrap();
        let _running = fixture.start();
        fixture.publish(5..6, 0);
        assert_eq!(fixture.arrivals_through(5), expected);
    }
}
