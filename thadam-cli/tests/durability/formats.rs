//! A stored data directory of each format opens whole. The stored files never change.

use std::path::Path;

use conformance::Thadam;
use serde_json::json;

use crate::numbers;
use crate::offline::{Offline, lines, printed};

fn copy_of(format: &str) -> Offline {
    Offline::copy_of(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/durability").join(format))
}

/// In both directories the source `log` has read the lines 100 to 102 of this file.
fn add_grown_log(offline: &Offline) {
    offline.thadam.write("log.jsonl", lines(100..104).concat());
    let config = offline.thadam.read(Thadam::CONFIG);
    let source = "sources: [{ id: log, kind: file, config: { path: log.jsonl } }, ";
    let dataset = "datasets: [{ id: logged, match: { source: log } }, ";
    let config = config.replace("sources: [", source).replace("datasets: [", dataset);
    offline.thadam.write(Thadam::CONFIG, config);
}

fn expect_one_entry(offline: &Offline) {
    let [entry] = &offline.quarantine()[..] else { panic!("there is not one entry") };
    assert_eq!(entry["payload"], "not json");
}

/// Version 0.1.0 wrote it.
#[test]
fn format_1_keeps_its_backlog_its_quarantine_and_its_source_state() {
    let offline = copy_of("format-1");
    offline.verify().expect_code(0);
    expect_one_entry(&offline);

    let output = offline.run(&lines(8..9).concat());
    assert_eq!(printed(&output), numbers(3..9));
    assert_eq!(output.json_lines()[0]["_event_id"], "d0c036711f8891397d1267381af45e25");
    add_grown_log(&offline);
    assert_eq!(printed(&offline.run("")), [103]);
    offline.verify().expect_code(0);
    expect_one_entry(&offline);
}

/// Its first segment is compacted, and has lost the messages that no sink took.
#[test]
fn format_2_keeps_those_too_and_its_attributes_and_its_counts_of_loss() {
    let offline = copy_of("format-2");
    offline.verify().expect_code(0);
    expect_one_entry(&offline);
    let held = offline.thadam.exec(&["wal", "dump", Thadam::CONFIG, "--json"]).json_lines();
    assert_eq!(Vec::from_iter(held.iter().map(|it| it["sequence"].clone())), [8, 10, 12, 13, 14]);
    let content_type = "AwAQYXBwbGljYXRpb24vanNvbg==";
    let attributes = json!({ "qos": 1, "retain": true, "properties_base64": content_type });
    assert_eq!(held[0]["attributes"], attributes);
    assert_eq!(held[1]["attributes"], json!({ "qos": 1 }));
    let expect_books = |waiting| {
        let status = offline.thadam.status();
        let counts = ["waiting", "skipped", "expired", "quarantine_purged", "damaged"];
        assert_eq!(counts.map(|count| status["sinks"][0][count].clone()), [waiting, 2, 1, 1, 0]);
        assert_eq!(status["sources"][0]["losses"]["cut_short"], 1);
    };
    expect_books(5);

    let output = offline.run(&lines(8..9).concat());
    assert_eq!(printed(&output), numbers(3..9));
    assert_eq!(output.json_lines()[0]["_event_id"], "bb71b73917497d81fc5af6749aa58b6c");
    expect_books(0);
    add_grown_log(&offline);
    assert_eq!(printed(&offline.run("")), [103]);
}
