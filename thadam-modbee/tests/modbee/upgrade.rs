//! `format-1/` holds a table and its journal as a kill left them, in the format of 0.1.0, and what
//! `thadam clients --json` printed of them.

use conformance::{Scratch, json};
use serde_json::{Value, json};

use crate::support::{CONFIG, TestSink, connected, file, table};

fn folder() -> Scratch {
    let folder = Scratch::default();
    folder.write("clients.json", include_str!("format-1/clients.json"));
    folder.write("clients.json.journal", include_str!("format-1/clients.json.journal"));
    folder
}

fn printed() -> Value {
    json(include_str!("format-1/printed.json"))
}

#[test]
fn a_table_and_a_journal_of_the_first_release_are_read_whole() {
    let table = json!(table(&folder()));
    assert_eq!((&table["since"], &table["clients"]), (&printed()["since"], &printed()["clients"]));
    // The last of these is only in the journal.
    assert_eq!(table["clients"][39]["took_over"], true);
    assert_eq!(table["clients"][40]["filters"], json!({ "plant/#": 2 }));
}

#[test]
fn the_sink_goes_on_from_a_table_and_a_journal_of_the_first_release() {
    let folder = folder();
    let for_ever = CONFIG.replace("clients.json", "clients.json, forget_after: 36500d");
    let mut sink = TestSink::with_config(&folder, &for_ever);
    sink.open().unwrap();
    assert_eq!(file(&folder)["clients"], printed()["clients"]);

    sink.send(&[connected("zone-1", 7000, false)]);
    let clients = json!(table(&folder))["clients"].take();
    let (new, old) = clients.as_array().unwrap().split_last().unwrap();
    assert_eq!((&new["clientid"], &json!(old)), (&json!("zone-1"), &printed()["clients"]));
}
