//! The `modbee_events` source: the `mqtt` source, with what is known of modbee's events.

use jiff::Timestamp;
use serde_json::json;
use thadam_plugin::message::Message;
use thadam_plugin::{Setup, Source, SourceConfig};

use super::event::ClientEvent;
use crate::source::{Dialect, Retained, Topic, source_config};

source_config! {
    /// Captures the client events of a modbee broker, from `$modbee/events/#`.
    pub struct ModbeeEventsConfig {}
}

impl SourceConfig for ModbeeEventsConfig {
    const KIND: &'static str = "modbee_events";

    fn build(self, setup: &mut Setup<'_>) -> Option<Box<dyn Source>> {
        setup.dataset_defaults(json!({
            "identity": { "event": "{/event}", "clientid": "{/clientid}" },
            "time": { "field": "/time", "unit": "ms" },
        }));
        let topics = [Topic::new("$modbee/events/#")];
        // Modbee retains no event, so a retained message here would not be news.
        self.subscriber(setup, &topics, Retained::Skip, Modbee::default())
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
