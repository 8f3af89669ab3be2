//! The `modbee_events` source: the `mqtt` source, with what is known of modbee's events.

use std::borrow::Cow;

use jiff::Timestamp;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::Deserialize;
use serde_json::json;
use thadam_mqtt::{Dialect, FeedConfig};
use thadam_plugin::message::Message;
use thadam_plugin::{Setup, Source, SourceConfig};

use crate::event::ClientEvent;

/// The `config` block of a `modbee_events` source.
#[derive(Deserialize)]
#[serde(transparent)]
pub struct ModbeeEventsConfig(FeedConfig);

/// By hand, since a derived schema would only refer to the keys, and not list them.
impl JsonSchema for ModbeeEventsConfig {
    fn schema_name() -> Cow<'static, str> {
        "ModbeeEventsConfig".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let about = "Captures the client events of a modbee broker, from `$modbee/events/#`.";
        let mut schema = FeedConfig::json_schema(generator);
        schema.insert("description".to_owned(), about.into());
        schema
    }
}

impl SourceConfig for ModbeeEventsConfig {
    const KIND: &'static str = "modbee_events";

    fn build(self, setup: &mut Setup<'_>) -> Option<Box<dyn Source>> {
        setup.dataset_defaults(json!({
            "identity": { "event": "{/event}", "clientid": "{/clientid}" },
            "time": { "field": "/time", "unit": "ms" },
        }));
        self.0.build(setup, "$modbee/events/#", Modbee::default())
    }
}

#[derive(Default)]
struct Modbee {
    fault: Option<String>,
    gap: String,
}

impl Dialect for Modbee {
    const REFUSAL_ADVICE: &'static str = "reading modbee's events takes an admin login, so set `username` and `password_file` to one";

    fn inspect<'a>(&'a mut self, mut message: Message<'a>) -> Message<'a> {
        self.fault = ClientEvent::parse(message.payload).err();
        message.fault = message.fault.or(self.fault.as_deref());
        message
    }

    fn gap(&mut self) -> Option<Message<'_>> {
        self.gap = json!({ "event": "gap", "time": Timestamp::now().as_millisecond() }).to_string();
        Some(Message::new("$modbee/events/gap", self.gap.as_bytes()).as_uncertain())
    }
}
