use std::io::{BufRead, BufReader};
use std::process::Stdio;

use conformance::{assert_has, json, wait_until};
use serde_json::json;

use crate::fixture::{CONFIG, Fixture, HOSTILE, assert_harmless, tail, wait_for_lines};

/// Text that does not compress.
fn noise(random: &mut fastrand::Rng, bytes: usize) -> String {
    (0..bytes).map(|_| random.alphanumeric()).collect()
}

#[test]
fn it_shows_the_new_messages_of_its_topics_as_harmless_text_or_as_json() {
    let fixture = Fixture::new();
    fixture.capture(0, [("a/old", "0")]);
    let [text, lines] =
        [&[][..], &["--json"]].map(|it| tail(&fixture, &[it, &["--topic", "a/#"]].concat()));
    let hostile = format!("a/{HOSTILE}");
    fixture.capture(0, [("b", &b"1"[..]), (&hostile, HOSTILE.as_bytes()), ("a/bytes", b"\xff\0")]);

    let text = wait_for_lines(&text, 2);
    assert!(text[1].ends_with(" a/bytes base64:/wA="), "{text:?}");
    let lines = wait_for_lines(&lines, 2);
    assert_harmless(&[text, lines.clone()].concat().concat());
    assert_eq!([&json(&lines[0])["topic"], &json(&lines[0])["payload"]], [&hostile, HOSTILE]);
    assert_eq!(json(&lines[1])["payload_base64"], "/wA=");
}

#[test]
fn it_misses_nothing_while_segments_come_and_go() {
    let (fixture, mut random) = (Fixture::with_wal_of(256 << 10), fastrand::Rng::with_seed(1));
    let tail = tail(&fixture, &["--json"]);
    for round in 1..=12 {
        (0..20).for_each(|_| fixture.capture(0, [("t", noise(&mut random, 4000))]));
        wait_for_lines(&tail, round * 20);
    }
    let numbers = wait_for_lines(&tail, 240).into_iter().map(|it| json(it)["sequence"].as_u64());
    assert_eq!(Vec::from_iter(numbers.flatten()), Vec::from_iter(0..240));
    assert!(fixture.ask("topics", &["--json"], 0).json()["count"].as_u64() < Some(100));
    assert!(!tail.log().contains("missed"), "{}", tail.log());
}

#[test]
fn unread_it_holds_nothing_back_and_then_counts_what_it_missed() {
    let (fixture, mut random) = (Fixture::with_wal_of(256 << 10), fastrand::Rng::with_seed(2));
    let mut command = fixture.command(&["tail", CONFIG, "--json"]);
    let notes = std::fs::File::create(fixture.path("notes")).unwrap();
    let mut tail = command.stdout(Stdio::piped()).stderr(notes).spawn().unwrap();
    wait_until("tail follows the WAL", || fixture.read("notes").contains("Waiting"));
    (0..400).for_each(|_| fixture.capture(0, [("t", noise(&mut random, 4000))]));

    let lines = BufReader::new(tail.stdout.take().unwrap()).lines();
    let before_last =
        lines.take_while(|line| json(line.as_ref().unwrap())["sequence"] != 399).count();
    // The pipe is closed now, and no further message comes to tell it so.
    wait_until("tail ends", || tail.try_wait().unwrap().is_some());
    assert!(tail.wait().unwrap().success());
    let notes = fixture.read("notes");
    let counts =
        notes.split("missed ").skip(1).map(|it| it.split(' ').next().unwrap().parse::<usize>());
    let missed: usize = counts.map(Result::unwrap).sum();
    assert!(missed > 0 && before_last + 1 + missed == 400, "{before_last} shown, and {notes}");
}

#[test]
fn a_dataset_gives_envelopes_and_reasons_and_follows_the_config() {
    let fixture = Fixture::new();
    let dataset = "datasets:
  - { id: imu, match: { source: fleet, topic: imu }, fields: [{ name: n, type: u8 }], where: n != 0 }";
    fixture.write(CONFIG, fixture.read(CONFIG) + dataset);
    assert_has(&fixture.ask("tail", &["--dataset", "imy"], 2).stderr, "`imu`");
    let tail = tail(&fixture, &["--dataset", "imu", "--json"]);
    let reading = |topic, n: i32| (topic, json!({ "n": n }).to_string());
    fixture
        .capture(0, [reading("gps", 1), reading("imu", 0), reading("imu", -1), reading("imu", 2)]);
    let envelope = json(&wait_for_lines(&tail, 1)[0]);
    assert_eq!([&envelope["n"], &envelope["_quality_status"]], [&json!(2), &json!("good")]);
    assert_has(&tail.log(), "For quarantine, on `imu`: field `n` is -1");

    fixture.write(CONFIG, fixture.read(CONFIG).replace("u8", "i8"));
    tail.wait_for_log("Events follow it");
    fixture.capture(0, [reading("imu", -1)]);
    assert_eq!(json(&wait_for_lines(&tail, 2)[1])["n"], -1);
}

#[test]
fn a_derived_dataset_gives_what_its_sink_gets_and_its_results_are_no_messages() {
    let thadam = conformance::Thadam::new(crate::fixture::BINARY).with_config(
        "version: 1
pipeline: { name: derived, data_dir: data }
sources: [{ id: lines, kind: file, config: { path: in.jsonl } }]
datasets: [{ id: all, match: { source: lines } }, { id: changes, from: all, on_change: {} }]
sinks: [{ id: out, kind: file, config: { path: out.jsonl, datasets: [changes] } }]",
    );
    let (changes, messages) =
        (tail(&thadam, &["--dataset", "changes", "--json"]), tail(&thadam, &[]));
    for lines in ["{\"n\":1}\n{\"n\":1}\n{\"n\":2}\n", "{\"n\":3}\n"] {
        let before = std::fs::read_to_string(thadam.path("in.jsonl")).unwrap_or_default();
        thadam.write("in.jsonl", before + lines);
        thadam.exec(&["run", CONFIG]).expect_code(0);
    }
    assert_eq!(wait_for_lines(&changes, 3), Vec::from_iter(thadam.read("out.jsonl").lines()));
    assert!(wait_for_lines(&messages, 4)[3].ends_with(r#"{"n":3}"#), "{}", messages.stdout());
    assert_eq!(thadam.exec(&["topics", CONFIG, "--json"]).json()["count"], 4);
}
