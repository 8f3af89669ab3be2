//! Mistakes that a person must mend, each with a message that says how.

use conformance::Thadam;
use conformance::scripted::{Publish, ScriptedBroker, Settings};
use serde_json::json;

use crate::command::FROM_FILE;
use crate::{clients, event, thadam, topic, wait_for_error};

#[test]
fn a_refused_subscription_asks_for_an_admin_login() {
    let refused_filters = vec!["$modbee/events/#".to_owned()];
    let broker = ScriptedBroker::start(Settings { refused_filters, ..Settings::default() });
    let source = format!("modbee_events, config: {{ url: '{}', client_id: reader }}", broker.url());
    let thadam = thadam(&FROM_FILE.replace("file, config: { path: in.jsonl }", &source));
    let mut running = thadam.start();
    wait_for_error(&thadam, "/sources/0", "takes an admin login");
    assert!(running.terminate().success());

    broker.set(|settings| settings.refused_filters.clear());
    let _running = thadam.start();
    thadam.wait_ready();
    let event = event("connected", "pump-07", 0, json!({ "resumed": false }));
    broker.publish(Publish::new(&topic(&event), event.to_string()));
    thadam.wait_status(|status| status["sinks"][0]["delivered"] == 1);
    assert_eq!(clients(&thadam)["clients"][0]["connected"], true);
}

#[test]
fn a_config_without_a_table_is_a_usage_error() {
    let thadam = thadam(&FROM_FILE.replace("modbee_clients", "file"));
    let output = thadam.exec(&["clients", Thadam::CONFIG]).expect_code(2);
    assert!(output.stderr.contains("kind: modbee_clients"), "{}", output.stderr);
}

#[test]
fn a_file_that_is_not_a_table_is_named_and_hides_no_other_table() {
    let other = "  - { id: other, kind: modbee_clients, config: { path: other.json } }\n";
    let thadam = thadam(&format!("{FROM_FILE}{other}"));
    thadam.write("clients.json", "junk");
    let output = thadam.exec(&["clients", Thadam::CONFIG]).expect_code(1);
    assert!(output.stderr.contains("clients.json: it is not a table"), "{}", output.stderr);
    assert_eq!(output.stdout, "Sink other has had no client event yet.\n");
}
