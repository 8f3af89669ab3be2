//! `mqtt_publish` behind a relay, read back by an independent subscriber.

use conformance::suite::{Flaw, Outage, Result, Target};
use conformance::{Direction, Relay, Scratch, Subscriber, json};
use thadam_core::plugin::{Class, Registry};
use thadam_mqtt::MqttPublishConfig;

use crate::server::{Server, unique_name};

pub struct MqttTarget {
    /// The client id, and the first level of the topics.
    pub name: String,
    pub relay: Relay,
    pub subscriber: Subscriber,
    pub folder: Scratch,
    /// More keys of the sink's config, each with a comma after it.
    pub keys: String,
    qos: u8,
    logs_in: bool,
}

impl MqttTarget {
    pub fn new(server: &dyn Server, qos: u8) -> Self {
        let name = unique_name();
        Self {
            relay: Relay::start(server.address()).unwrap(),
            subscriber: Subscriber::connect(server.address(), &format!("{name}/#")).unwrap(),
            name,
            folder: Scratch::default(),
            keys: String::new(),
            qos,
            logs_in: false,
        }
    }

    /// A sink of that kind, whose `topic` comes after the target's name.
    pub fn sink_of(&self, kind: &str, topic: &str) -> String {
        let Self { name, keys, qos, .. } = self;
        let password_file = self.folder.path("password");
        let login = match self.logs_in {
            true => format!("username: edge, password_file: {password_file:?},"),
            false => String::new(),
        };
        format!(
            "kind: {kind}, config: {{ {keys} {login} url: '{}', client_id: {name}, \
             topic: '{name}/{topic}', qos: {qos}, request_timeout: 60s }}",
            self.relay.url()
        )
    }
}

impl Target for MqttTarget {
    fn registry(&self) -> Registry {
        Registry::default().sink::<MqttPublishConfig>()
    }

    fn sink(&self) -> String {
        self.sink_of("mqtt_publish", "{dataset}/{robot}")
    }

    fn class(&self) -> Class {
        if self.qos == 0 { Class::AtMostOnce } else { Class::AtLeastOnce }
    }

    fn read_back(&mut self) -> Vec<Vec<u8>> {
        let received = self.subscriber.received();
        for message in &received {
            let robot = json(&message.payload)["robot"].as_str().unwrap().to_owned();
            assert_eq!(message.topic, format!("{}/imu/{robot}", self.name));
        }
        received.into_iter().map(|message| message.payload).collect()
    }

    fn flaw(&self) -> Flaw {
        Flaw::Robot("r+7")
    }

    fn cause(&mut self, outage: Outage) -> Result<()> {
        match outage {
            Outage::Down => self.relay.cut(),
            Outage::Silent => self.relay.withhold(Direction::ToClient),
            Outage::CutAfter(bytes) => self.relay.cut_after(bytes),
            // These brokers take any login, so it fails on our side: its file is not there yet.
            Outage::Fatal => self.logs_in = true,
        }
        Ok(())
    }

    fn restore(&mut self) -> Result<()> {
        self.folder.write("password", "edge");
        Ok(self.relay.restore()?)
    }

    /// With their defaults, Mosquitto and EMQX queue no more for a subscriber that falls behind.
    fn large_batch(&self) -> usize {
        1000
    }
}
