use conformance::{Port, assert_has};
use serde_json::Value;

use crate::fixture::{Fixture, HOSTILE, assert_harmless};

#[test]
fn sensors_that_fell_silent_come_first_and_those_that_are_only_slow_are_not_among_them() {
    let fixture = Fixture::new();
    for ago in (0..600).rev().step_by(2) {
        let sensors = (1..=7).filter(|&n| n == 1 || ago > 300).map(|n| format!("sensors/{n}"));
        let slow = (ago % 200 == 151).then(|| "slow".to_owned());
        let bursts = (ago % 60 >= 50).then(|| "bursts".to_owned());
        fixture.capture(ago, sensors.chain(slow).chain(bursts).map(|topic| (topic, "1")));
    }
    let rows = fixture.ask("topics", &["--json"], 0).json_lines();
    let topics = Vec::from_iter(rows.iter().map(|row| row["topic"].as_str().unwrap()));
    assert_eq!(topics[6..], ["bursts", "sensors/1", "slow"]);
    assert!(rows[..6].iter().all(|row| row["silent"] == true && row["rate"] == 0.0));
    assert!(rows[6..].iter().all(|row| row["silent"] == false));
    assert_eq!(rows[7]["count"], 300);
    assert!((0.45..=0.5).contains(&rows[7]["rate"].as_f64().unwrap()), "{}", rows[7]);

    let table = fixture.ask("topics", &[], 0).stdout;
    assert_has(table.lines().nth(1).unwrap(), "silent");
    assert_has(&table, "6 are silent.");
    assert_has(&table, "--topic 'sensors/+'");
}

#[test]
fn of_a_million_topics_it_keeps_the_newest_and_says_what_it_left_out() {
    let fixture = Fixture::with_wal_of(16 << 20);
    for first in (0..1_000_000).step_by(5000) {
        fixture.capture(0, (first..first + 5000).map(|n| (format!("t/{n}"), "")));
    }
    let listed = fixture.ask("topics", &["--json"], 0);
    let number = |row: &Value| row["topic"].as_str().unwrap()[2..].parse::<u32>().unwrap();
    let numbers = Vec::from_iter(listed.json_lines().iter().map(number));
    // Under load, its time may run out after the first frame.
    assert!(numbers.len() <= 10_000 && numbers.contains(&999_999));
    assert!(numbers.iter().all(|&number| number >= 990_000));
    let count = |word: &str| word.replace(',', "").parse::<usize>().ok();
    let left_out: usize = listed.stderr.split_whitespace().filter_map(count).sum();
    assert_eq!(numbers.len() + left_out, 1_000_000, "{}", listed.stderr);

    let table = fixture.ask("topics", &[], 0).stdout;
    assert!(table.lines().count() < 110);
    assert_has(&table, "Left out");
    assert_eq!(fixture.ask("topics", &["--topic", "t/999999", "--json"], 0).json()["count"], 1);
}

#[test]
fn a_topic_cannot_drive_the_terminal_or_fill_it() {
    let fixture = Fixture::new();
    fixture.capture(0, [(HOSTILE, ""), (&"x".repeat(60_000), ""), ("", "")]);
    let table = fixture.ask("topics", &[], 0).stdout;
    assert_harmless(&table);
    assert!(table.len() < 1000, "{table}");
    let listed = fixture.ask("topics", &["--json"], 0);
    assert_harmless(&listed.stdout);
    assert_eq!(listed.json_lines()[1]["topic"], HOSTILE);
}

#[test]
fn damage_costs_its_own_frame_and_is_told() {
    let fixture = Fixture::new();
    ["before", "damaged", "after"].iter().for_each(|topic| fixture.capture(0, [(topic, "")]));
    let segment = fixture.path("data/wal").read_dir().unwrap().next().unwrap().unwrap().path();
    let mut bytes = std::fs::read(&segment).unwrap();
    let at = bytes.windows(4).position(|it| it == b"dama").unwrap();
    bytes[at] ^= 1;
    std::fs::write(segment, bytes).unwrap();
    let table = fixture.ask("topics", &[], 0).stdout;
    assert_has(&table, "before");
    assert_has(&table, "that cannot be read");
}

#[test]
fn status_says_that_topics_are_silent_and_the_pipeline_is_still_ready() {
    let mut fixture = Fixture::new();
    for ago in (0..3600).rev().step_by(60) {
        let sensors = (1..=7).filter(|&n| n == 1 || ago > 600).map(|n| format!("sensors/{n}"));
        let events = (ago > 600).then(|| "$thadam/events/connected".to_owned());
        fixture.capture(ago, sensors.chain(events).map(|topic| (topic, "1")));
    }
    let port = Port::reserve().unwrap();
    let _running = fixture.listen(&port);
    // On a busy machine, a reading's time may run out.
    let said = conformance::wait_for("status tells of the silence", || {
        Some(fixture.ask("status", &[], 0).stdout)
            .filter(|said| said.starts_with("looking is ready, but 6 of 8 topics are silent\n"))
    });
    assert_has(&said, "thadam topics thadam.yaml");
    assert!(!fixture.ask("status", &["--json"], 0).stdout.contains("silent"));
}
