//! The table against random histories, through kills, retries, replays and a wiped WAL.

use std::time::SystemTime;

use conformance::{InProcess, Scratch};
use serde_json::Value;
use thadam_core::runtime::Selection;
use thadam_modbee::Table;

use crate::broker_model::BrokerModel;
use crate::support::{CONFIG, START, TestSink, connected, disconnected, registry, table};

#[track_caller]
fn assert_agrees(table: &Table, broker: &BrokerModel, seed: u64) {
    let known: Vec<_> = broker.sessions.iter().filter(|(_, session)| session.known).collect();
    let context = format!("seed {seed}: {table:#?}\n{known:#?}");
    assert_eq!(table.clients.len(), known.len(), "{context}");
    for (id, session) in known {
        let client = &table.clients[id.as_str()];
        assert_eq!(*client.username, format!("{id}-login"), "{context}");
        assert_eq!(
            (client.connected, client.reason),
            (session.online, session.reason),
            "{context}"
        );
        assert_eq!(client.complete, session.followed, "{context}");
        if client.complete {
            assert_eq!(client.filters, session.filters, "{context}");
            assert_eq!(client.since.as_millisecond(), START + session.since, "{context}");
        } else {
            let is_true = |(filter, qos)| session.filters.get(filter) == Some(qos);
            assert!(client.filters.iter().all(is_true), "{context}");
        }
    }
}

#[test]
fn the_table_agrees_with_the_broker_after_every_batch() {
    for seed in 0..20 {
        let (folder, mut random) = (Scratch::default(), fastrand::Rng::with_seed(seed));
        let (mut broker, mut sink) = (BrokerModel::new(seed), TestSink::new(&folder));
        sink.open().unwrap();
        for _ in 0..60 {
            let mut batch = sink.batch(&broker.steps(random.usize(1..12)));
            assert_eq!(sink.write(&mut batch), Ok(vec![]));
            assert_agrees(&table(&folder), &broker, seed);
            if random.u8(0..6) == 0 {
                // Killed before the cursor moved.
                sink = TestSink::new(&folder);
                sink.open().unwrap();
                sink.write(&mut batch).unwrap();
                assert_agrees(&table(&folder), &broker, seed);
            }
        }
    }
}

#[test]
fn events_that_the_broker_sends_again_change_nothing_that_matters() {
    for seed in 0..20 {
        let (folder, mut broker) = (Scratch::default(), BrokerModel::new(seed));
        let mut sink = TestSink::new(&folder);
        for _ in 0..20 {
            let mut events = broker.steps(30);
            events.extend_from_within(events.len().saturating_sub(seed as usize + 1)..);
            sink.send(&events);
            for (id, client) in table(&folder).clients {
                let session = &broker.sessions[&*id];
                assert_eq!(client.connected, session.online, "seed {seed}: {id}");
                assert!(!client.complete || client.filters == session.filters, "seed {seed}: {id}");
            }
        }
    }
}

/// Runs a pipeline to the end of `events`.
fn run(folder: &Scratch, events: &[Value]) -> InProcess {
    folder.write("in.jsonl", events.iter().map(|event| format!("{event}\n")).collect::<String>());
    let mut pipeline = InProcess::start(folder, CONFIG, &registry());
    pipeline.wait_for_end().unwrap();
    pipeline
}

#[test]
fn a_replay_across_restarts_is_ignored() {
    let (folder, mut broker) = (Scratch::default(), BrokerModel::new(7));
    let mut events = broker.steps(200);
    run(&folder, &events);
    events.extend(broker.steps(200));
    let stopped = run(&folder, &events);
    assert_agrees(&table(&folder), &broker, 7);
    let before = folder.read("clients.json");

    stopped.operator().replay("table", SystemTime::UNIX_EPOCH).unwrap();
    assert_eq!(run(&folder, &events).status().sinks[0].delivered, events.len() as u64);
    assert_eq!(folder.read("clients.json"), before);
}

#[test]
fn the_table_outlives_its_wal_and_goes_on_with_the_next() {
    let folder = Scratch::default();
    run(&folder, &["a", "b", "c"].map(|client| connected(client, 0, false)));
    std::fs::remove_dir_all(folder.path("data")).unwrap();
    run(&folder, &[disconnected("a", 1, 0)]);

    let connected: Vec<_> = table(&folder).clients.values().map(|c| c.connected).collect();
    assert_eq!(connected, [false, true, true]);
}

#[test]
fn an_old_event_retried_from_quarantine_does_not_undo_a_newer_one() {
    let folder = Scratch::default();
    let events = [connected("a", 0, false), disconnected("a", 1, 141)];
    let mistaken =
        CONFIG.replace("{ source: in }", "{ source: in }, fields: [{ name: clientid, type: u8 }]");
    folder.write("in.jsonl", format!("{}\n", events[0]));
    InProcess::start(&folder, &mistaken, &registry()).wait_for_end().unwrap();

    run(&folder, &events).operator().retry(&Selection::default()).unwrap();
    assert_eq!(run(&folder, &events).status().sinks[0].delivered, 1);
    assert!(!table(&folder).clients["a"].connected);
}
