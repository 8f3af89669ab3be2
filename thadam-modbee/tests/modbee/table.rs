//! The table's file, its journal, and what it refuses.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use conformance::{Scratch, wait_until};
use serde_json::{Value, json};

use crate::support::{
    CONFIG, START, TestSink, connected, disconnected, event, file, load, subscribed, table,
};

const DAY: i64 = 86_400_000;

fn ids(folder: &Scratch) -> Vec<String> {
    table(folder).clients.keys().map(ToString::to_string).collect()
}

/// A sink whose file is so large that over a second passes between rewrites.
fn with_large_file(folder: &Scratch) -> TestSink {
    let mut sink = TestSink::new(folder);
    let name = |n| format!("{n:01000}");
    sink.send(&Vec::from_iter((0..2000).map(|n| connected(&name(n), 0, false))));
    sink.close();
    sink.open().unwrap();
    sink
}

#[test]
fn the_file_is_plain_json() {
    let folder = Scratch::default();
    let mut sink = TestSink::new(&folder);
    sink.send(&[
        connected("gone", 0, false),
        json!({ "event": "started", "time": START + 1000 }),
        connected("pump \"7\"", 2000, false),
        subscribed("pump \"7\"", 2001, "plant/cmd", 2),
        subscribed("pump \"7\"", 2002, "plant/cmd", 1),
        connected("valve", 3000, true),
        disconnected("valve", 4500, 142),
    ]);
    sink.close();

    let file = file(&folder);
    assert_eq!(file["since"], "2026-10-06T09:14:03Z");
    let expected = json!([
        { "clientid": "pump \"7\"", "username": "pump \"7\"-login", "connected": true,
          "since": "2026-10-06T09:14:04Z", "reason": null, "filters": { "plant/cmd": 1 },
          "complete": true },
        { "clientid": "valve", "username": "valve-login", "connected": false,
          "since": "2026-10-06T09:14:06.5Z", "reason": 142, "filters": {}, "complete": false },
    ]);
    assert_eq!(file["clients"], expected);
}

#[test]
fn an_invalid_event_is_rejected_alone_and_an_unknown_kind_is_not() {
    let folder = Scratch::default();
    let mut sink = TestSink::new(&folder);
    let invalid = [
        (json!(["connected"]), "not a JSON object"),
        (json!({ "clientid": "a" }), "no `event`"),
        (json!({ "event": "started" }), "no `time`"),
        (json!({ "event": "started", "time": i64::MAX }), "`time` is 9223372036854775807"),
        (json!({ "event": "connected", "resumed": true, "time": START }), "no `clientid`"),
        (event("connected", "a", 0, json!({ "resumed": "yes" })), "`resumed` is \"yes\""),
        (subscribed("a", 0, "x", 3), "`qos` is 3"),
    ];
    let mut events: Vec<Value> = invalid.iter().map(|(event, _)| event.clone()).collect();
    events.push(event("connect-refused", "b", 0, json!({ "reason": "bad password" })));
    events.push(event("connected", "c", 0, json!({ "resumed": false, "address": "10.0.0.7" })));
    let rejections = sink.write(&mut sink.batch(&events)).unwrap();

    assert_eq!(rejections.len(), invalid.len());
    for (rejection, (_, expected)) in rejections.iter().zip(invalid) {
        assert!(rejection.reason.contains(expected), "{}", rejection.reason);
    }
    assert_eq!(ids(&folder), ["c"]);
}

#[test]
fn a_client_that_left_is_forgotten_by_the_brokers_clock() {
    let folder = Scratch::default();
    let mut sink = TestSink::new(&folder);
    sink.send(&[
        connected("stays", 0, false),
        disconnected("long-gone", 0, 0),
        disconnected("lately-gone", 2 * DAY, 0),
        connected("new", 8 * DAY, false),
    ]);
    sink.close();
    assert_eq!(ids(&folder), ["lately-gone", "new", "stays"]);
}

#[test]
fn a_client_is_forgotten_with_no_further_event() {
    let folder = Scratch::default();
    let yaml = CONFIG.replace("clients.json", "clients.json, forget_after: 300ms");
    let mut sink = TestSink::with_config(&folder, &yaml);
    sink.send(&[connected("stays", 0, false), disconnected("gone", 0, 0)]);
    wait_until("it is forgotten", || {
        sink.idle();
        ids(&folder) == ["stays"]
    });
}

#[test]
fn a_large_file_is_not_rewritten_for_each_batch_but_catches_up() {
    let folder = Scratch::default();
    let mut sink = with_large_file(&folder);
    sink.send(&[connected("late", 1, false)]);
    assert!(!folder.read("clients.json").contains("late"));
    assert!(table(&folder).clients.contains_key("late"));

    wait_until("the file has caught up", || {
        sink.idle();
        folder.read("clients.json.journal").is_empty()
    });
    assert_eq!(file(&folder)["clients"][2000]["clientid"], "late");
}

#[test]
fn a_torn_or_stale_journal_does_no_harm() {
    let folder = Scratch::default();
    let mut sink = with_large_file(&folder);
    sink.send(&[connected("synced", 1, false)]);
    let stale = folder.read("clients.json.journal");
    let mut torn_batch = sink.batch(&[disconnected("synced", 2, 141)]);
    sink.write(&mut torn_batch).unwrap();
    let journal = folder.read("clients.json.journal");
    folder.write("clients.json.journal", &journal[..journal.len() - 10]);

    let mut sink = TestSink::new(&folder);
    sink.open().unwrap();
    assert!(table(&folder).clients["synced"].connected);
    sink.write(&mut torn_batch).unwrap();
    sink.close();

    // As after a power cut that undid the emptying of the journal.
    folder.write("clients.json.journal", stale);
    assert!(!table(&folder).clients["synced"].connected);
}

#[test]
fn a_batch_that_could_not_be_saved_is_applied_on_its_retry() {
    let folder = Scratch::default();
    let mut sink = TestSink::new(&folder);
    sink.open().unwrap();
    sink.idle();
    fs::create_dir(folder.path("clients.json.new")).unwrap();
    let mut batch = sink.batch(&[connected("a", 0, false)]);
    assert!(sink.write(&mut batch).unwrap_err().message.contains("clients.json"));

    fs::remove_dir(folder.path("clients.json.new")).unwrap();
    sink.write(&mut batch).unwrap();
    assert_eq!(ids(&folder), ["a"]);
}

#[test]
fn a_file_that_is_not_a_table_is_left_untouched() {
    let folder = Scratch::default();
    folder.write("clients.json", r#"{"precious":true}"#);
    let failure = TestSink::new(&folder).open().unwrap_err();
    assert!(failure.is_fatal() && failure.message.contains("move it away"), "{failure}");
    assert_eq!(folder.read("clients.json"), r#"{"precious":true}"#);
}

#[test]
fn other_users_may_read_the_table_as_far_as_the_umask_allows() {
    let folder = Scratch::default();
    TestSink::with_config(&folder, &CONFIG.replace("clients.json", "new/clients.json"))
        .open()
        .unwrap();
    fs::create_dir(folder.path("usual")).unwrap();
    folder.write("usual/file", "");
    let mode = |path| fs::metadata(folder.path(path)).unwrap().permissions().mode();
    assert_eq!(["new", "new/clients.json"].map(mode), ["usual", "usual/file"].map(mode));
}

#[test]
fn a_table_takes_one_source_and_a_file_of_its_own() {
    let other_source = CONFIG
        .replace("sources: [", "sources: [{ id: b, kind: file, config: { path: b.jsonl } }, ")
        .replace("datasets: [", "datasets: [{ id: b, match: { source: b } }, ");
    let other_sink = "sinks: [{ id: b, kind: modbee_clients, config: { path: clients.json } }, ";
    for (yaml, expected) in [
        (other_source, "of one source"),
        (CONFIG.replace("sinks: [", other_sink), "clients.json"),
        (CONFIG.replace("clients.json", "."), "must name a file"),
    ] {
        let problems = load(&Scratch::default(), &yaml).err().unwrap().to_string();
        assert!(problems.contains(expected), "{problems}");
    }
}
