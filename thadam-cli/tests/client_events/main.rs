//! A broker's client events through the binary, on the example config.

mod bad_input;
mod command;
#[cfg(feature = "kafka")]
mod to_kafka;

use conformance::Thadam;
use serde_json::{Value, json};

fn thadam(config: &str) -> Thadam {
    Thadam::new(env!("CARGO_BIN_EXE_thadam")).with_config(config)
}

/// An event as modbee writes it, `second`s after 09:14:00.
fn event(kind: &str, client: &str, second: u64, members: Value) -> Value {
    let mut event = json!({ "event": kind, "clientid": client, "username": "device" });
    event.as_object_mut().unwrap().extend(members.as_object().cloned().unwrap());
    event["time"] = (1_791_278_040_000 + second * 1000).into();
    event
}

fn topic(event: &Value) -> String {
    format!("$modbee/events/{}", event["event"].as_str().unwrap())
}

/// What `thadam clients --json` prints.
fn clients(thadam: &Thadam) -> Value {
    thadam.exec(&["clients", Thadam::CONFIG, "--json"]).expect_code(0).json()
}

/// Waits until the source or sink at `pointer` in the status reports an error with `text`.
#[track_caller]
fn wait_for_error(thadam: &Thadam, pointer: &str, text: &str) -> Value {
    thadam.wait_status(|status| {
        let error = status.pointer(&format!("{pointer}/last_error")).and_then(Value::as_str);
        status["ready"] == false && error.is_some_and(|error| error.contains(text))
    })
}
