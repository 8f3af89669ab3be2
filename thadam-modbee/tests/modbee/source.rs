//! The source, on the embedded broker.

use conformance::{Broker, InProcess, Publisher, Scratch, wait_for};
use serde_json::{Value, json};

use crate::support::{START, connected, event, registry, table};

/// `keys` are further ones for the source, each after a comma.
pub fn config(url: &str, keys: &str) -> String {
    format!(
        "version: 1
pipeline: {{ name: test, data_dir: data }}
sources: [{{ id: broker, kind: modbee-events, config: {{ url: '{url}', client_id: reader{keys} }} }}]
datasets: [{{ id: events, match: {{ source: broker }} }}]
sinks:
  - {{ id: out, kind: file, config: {{ path: out.jsonl }} }}
  - {{ id: table, kind: modbee_clients, config: {{ path: clients.json }} }}
"
    )
}

fn start(folder: &Scratch, url: &str) -> InProcess {
    InProcess::start(folder, &config(url, ""), &registry())
}

fn publish(broker: &Broker, events: &[Value]) {
    let publisher = Publisher::connect(broker.address()).unwrap();
    for event in events {
        let topic = format!("$modbee/events/{}", event["event"].as_str().unwrap());
        publisher.publish(&topic, event.to_string()).unwrap();
    }
}

pub fn envelopes(folder: &Scratch, count: usize) -> Vec<Value> {
    wait_for("the events arrive", || {
        Some(folder.json_lines("out.jsonl")).filter(|l| l.len() >= count)
    })
}

#[test]
fn a_bare_dataset_gets_the_levels_the_time_and_every_member() {
    let (broker, folder) = (Broker::start().unwrap(), Scratch::default());
    let pipeline = start(&folder, &broker.url());
    pipeline.wait_ready();
    publish(
        &broker,
        &[
            event("connected", "pump-07", 0, json!({ "resumed": false, "address": "10.0.0.7:5" })),
            json!({ "event": "started", "time": START }),
            event("handshake-failed", "", 0, json!({ "reason": "bad certificate" })),
        ],
    );

    let mut envelopes = envelopes(&folder, 3);
    let first = envelopes[0].as_object_mut().unwrap();
    first.retain(|name, _| name != "_event_id" && name != "_ingest_time");
    let expected = json!({
        "_event_time": "2026-10-06T09:14:02.000000000Z", "_quality_status": "good",
        "event": "connected", "clientid": "pump-07", "resumed": false, "address": "10.0.0.7:5",
        "username": "pump-07-login", "time": START,
    });
    assert_eq!(envelopes[0], expected);
    assert_eq!(envelopes[1].get("clientid"), None);
    assert_eq!(envelopes[2]["reason"], "bad certificate");
    assert_eq!(pipeline.quarantined(), []);
}

#[test]
fn an_invalid_event_goes_to_quarantine_for_every_sink() {
    let (broker, folder) = (Broker::start().unwrap(), Scratch::default());
    let pipeline = start(&folder, &broker.url());
    pipeline.wait_ready();
    publish(&broker, &[event("subscribed", "a", 0, json!({ "qos": 1 })), connected("b", 0, false)]);

    pipeline
        .wait_status(|s| s.sinks.iter().all(|sink| (sink.delivered, sink.quarantined) == (1, 1)));
    for entry in pipeline.quarantined() {
        assert!(entry.reason.contains("not a valid client event: it has no `filter`"), "{entry:?}");
    }
}

#[test]
fn a_lost_session_is_a_gap_and_a_restart_of_our_own_is_not() {
    let (mut broker, folder) = (Broker::start().unwrap(), Scratch::default());
    start(&folder, &broker.url()).wait_ready();
    publish(&broker, &[connected("before", 0, false)]);
    let pipeline = start(&folder, &broker.url());
    pipeline.wait_status(|status| status.sinks.iter().all(|sink| sink.delivered == 1));

    broker.restart().unwrap();
    envelopes(&folder, 2);
    pipeline.wait_ready();
    publish(&broker, &[connected("after", 1, false)]);
    pipeline.wait_status(|status| status.sinks.iter().all(|sink| sink.delivered == 3));

    let envelopes = envelopes(&folder, 3);
    let told: Vec<_> =
        envelopes.iter().map(|e| json!([e["event"], e["_quality_status"]])).collect();
    assert_eq!(
        json!(told),
        json!([["connected", "good"], ["gap", "uncertain"], ["connected", "good"]])
    );
    let table = table(&folder);
    assert_eq!(table.since.unwrap().as_millisecond(), envelopes[1]["time"]);
    assert_eq!(Vec::from_iter(table.clients.keys().map(|id| &**id)), ["after"]);
}
