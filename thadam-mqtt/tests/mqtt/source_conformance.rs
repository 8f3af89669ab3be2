//! The `mqtt` source passes the conformance suite.

use conformance::scripted::{Publish, ScriptedBroker, Settings};
use conformance::suite::Result;
use conformance::suite::source::{Suite, Target};
use thadam_core::plugin::Registry;
use thadam_mqtt::MqttSourceConfig;

const CLIENT_ID: &str = "edge";

struct Subscription {
    broker: ScriptedBroker,
    protocol: &'static str,
    sent: usize,
}

impl Target for Subscription {
    fn registry(&self) -> Registry {
        Registry::default().source::<MqttSourceConfig>()
    }

    fn source(&self) -> String {
        let (url, protocol) = (self.broker.url(), self.protocol);
        let keys = format!("client_id: {CLIENT_ID}, topics: ['a/+'], protocol: {protocol}");
        format!("kind: mqtt, config: {{ url: '{url}', {keys} }}")
    }

    fn send(&mut self, payloads: &[String]) -> Result<()> {
        for payload in payloads {
            self.broker.publish(Publish::new("a/1", payload.as_str()));
        }
        self.sent += payloads.len();
        Ok(())
    }

    fn acknowledged(&mut self) -> Option<usize> {
        Some(self.sent - self.broker.owed(CLIENT_ID))
    }
}

fn conforms(protocol: &'static str, settings: &Settings) {
    let start = || ScriptedBroker::start(settings.clone());
    Suite::new(|| Subscription { broker: start(), protocol, sent: 0 }).run();
}

#[test]
fn it_conforms_under_mqtt_5() {
    conforms("v5", &Settings::default());
}

#[test]
fn it_conforms_under_mqtt_311_with_a_small_window() {
    conforms("v311", &Settings { window: 20, ..Settings::default() });
}
