//! `thadam clients`.

use conformance::Thadam;
use serde_json::{Value, json};

use crate::{clients, event, thadam};

pub const FROM_FILE: &str = "version: 1
pipeline: { name: test, data_dir: data }
sources: [{ id: in, kind: file, config: { path: in.jsonl } }]
datasets: [{ id: events, match: { source: in } }]
sinks:
  - { id: table, kind: modbee_clients, config: { path: clients.json } }
";

fn after(events: &[Value]) -> Thadam {
    let thadam = thadam(FROM_FILE);
    thadam.write("in.jsonl", events.iter().map(|event| format!("{event}\n")).collect::<String>());
    thadam.exec(&["run", Thadam::CONFIG]).expect_code(0);
    thadam
}

fn shown(thadam: &Thadam) -> String {
    thadam.exec(&["clients", Thadam::CONFIG]).expect_code(0).stdout
}

#[test]
fn it_shows_each_client_with_its_reason_in_words() {
    let mut events = vec![
        event("connected", "pump-07", 1, json!({ "resumed": false })),
        event("subscribed", "pump-07", 2, json!({ "filter": "plant/pump-07/cmd", "qos": 1 })),
        event("subscribed", "pump-07", 2, json!({ "filter": "plant/all", "qos": 0 })),
        event("connected", "meter", 3, json!({ "resumed": true })),
    ];
    for reason in [0, 139, 141, 142, 151] {
        let id = format!("r{reason}");
        events.push(event("connected", &id, 4, json!({ "resumed": false })));
        events.push(event("disconnected", &id, 5, json!({ "reason": reason })));
    }
    let expected = "\
CLIENT   LOGIN   STATE                             SINCE                 LISTENS ON
meter    device  connected                         2026-10-06T09:14:03Z  (earlier filters unknown)
pump-07  device  connected                         2026-10-06T09:14:01Z  plant/all (QoS 0)
                                                                         plant/pump-07/cmd (QoS 1)
r0       device  disconnected: left or vanished    2026-10-06T09:14:05Z
r139     device  disconnected: server shut down    2026-10-06T09:14:05Z
r141     device  disconnected: keep-alive ran out  2026-10-06T09:14:05Z
r142     device  disconnected: session taken over  2026-10-06T09:14:05Z
r151     device  disconnected: reason 151          2026-10-06T09:14:05Z

Sink table knows 7 clients, 2 connected, since 2026-10-06T09:14:01Z.
A client that is not listed is unknown, and may be connected.
";
    assert_eq!(shown(&after(&events)), expected);
}

#[test]
fn a_clients_text_cannot_drive_the_terminal() {
    let nasty = "a\u{1b}[2J\n\u{9b}b";
    let thadam = after(&[event(
        "subscribed",
        nasty,
        0,
        json!({ "filter": nasty, "qos": 1, "username": nasty }),
    )]);
    assert_eq!(shown(&thadam).matches(r"a\u{1b}[2J\n\u{9b}b").count(), 3);

    let output = thadam.exec(&["clients", Thadam::CONFIG, "--json"]);
    assert!(!output.stdout.trim_end().contains(char::is_control));
    assert_eq!(output.json()["clients"][0]["clientid"], nasty);
}

#[test]
fn it_needs_no_earlier_run_and_no_secret_of_another_plugin() {
    let other = "  - { id: other, kind: file, config: { path: '${file:absent-secret}' } }\n";
    let thadam = thadam(&format!("{FROM_FILE}{other}"));
    assert_eq!(shown(&thadam), "Sink table has had no client event yet.\n");
    assert_eq!(clients(&thadam), json!({ "sink": "table", "since": null, "clients": [] }));
    assert!(!thadam.path("data").exists() && !thadam.path("clients.json").exists());
}
