//! A captured message as one line, for `tail` and `wal dump`.

use std::io::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Map, Value, json};
use thadam_data::attribute::Attribute;
use thadam_data::message::{Captured, Message};

use crate::terminal;
use crate::times::of_capture;

pub fn write_json(out: &mut impl Write, captured: &Captured<'_>) -> std::io::Result<()> {
    let Captured { sequence, source, message, .. } = captured;
    let (key, payload) = match str::from_utf8(message.payload) {
        Ok(text) => ("payload", text.into()),
        Err(_) => ("payload_base64", BASE64_STANDARD.encode(message.payload)),
    };
    let line = json!({
        "sequence": sequence,
        "time": of_capture(captured.time_ns),
        "source": source,
        "topic": message.topic,
        "uncertain": message.uncertain,
        "fault": message.fault,
        "attributes": Map::from_iter(message.attributes.filter_map(as_member)),
        key: payload,
    });
    terminal::write_json(out, &line)
}

/// The payload, and the fault if there is one. It is not yet safe for a terminal.
pub fn content(message: &Message<'_>) -> String {
    let fault = message.fault.map(|fault| format!(" ({fault})")).unwrap_or_default();
    match str::from_utf8(message.payload) {
        Ok(text) => format!("{text}{fault}"),
        Err(_) => format!("base64:{}{fault}", BASE64_STANDARD.encode(message.payload)),
    }
}

fn as_member(attribute: Attribute<'_>) -> Option<(String, Value)> {
    let (name, value) = match attribute {
        Attribute::Retain => ("retain", true.into()),
        Attribute::Qos(qos) => ("qos", qos.into()),
        Attribute::Properties(bytes) => ("properties_base64", BASE64_STANDARD.encode(bytes).into()),
        Attribute::ClientId(id) => ("client_id", id.into()),
        Attribute::Login(login) => ("login", login.into()),
        Attribute::File(file) => ("file", file.into()),
        Attribute::EventId(id) => ("event_id", format!("{id:032x}").into()),
        _ => return None,
    };
    Some((name.to_owned(), value))
}
