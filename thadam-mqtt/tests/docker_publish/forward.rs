//! `mqtt_forward` in the conformance suite, in each of its forms.

use conformance::suite::{Flaw, Outage, Result, Suite, Target};
use thadam_core::plugin::Registry;
use thadam_mqtt::MqttForwardConfig;

use crate::server::Server;
use crate::target::MqttTarget;

pub fn the_forwarder_conforms_raw(server: Box<dyn Server>) {
    assert_conforms(&*server, Form::Raw);
}

pub fn the_forwarder_conforms_as_json(server: Box<dyn Server>) {
    assert_conforms(&*server, Form::Json);
}

pub fn the_forwarder_conforms_packed(server: Box<dyn Server>) {
    assert_conforms(&*server, Form::Packed);
}

fn assert_conforms(server: &dyn Server, form: Form) {
    let new_target = || {
        let mut mqtt = MqttTarget::new(server, 1);
        let payload = match form {
            Form::Raw => "raw",
            Form::Json => "json",
            Form::Packed => "json, pack: { max_bytes: 8KiB }",
        };
        mqtt.keys = format!("payload: {payload},");
        ForwardTarget { mqtt, form }
    };
    Suite::new(new_target).run();
    assert_eq!(server.violations(), [""; 0]);
}

#[derive(Clone, Copy, PartialEq)]
enum Form {
    Raw,
    Json,
    Packed,
}

struct ForwardTarget {
    mqtt: MqttTarget,
    form: Form,
}

impl Target for ForwardTarget {
    fn registry(&self) -> Registry {
        Registry::default().sink::<MqttForwardConfig>()
    }

    fn sink(&self) -> String {
        let topic = if self.form == Form::Raw { "{robot}/{_event_id}" } else { "{robot}" };
        self.mqtt.sink_of("mqtt_forward", topic)
    }

    fn read_back(&mut self) -> Vec<Vec<u8>> {
        let mut arrived = Vec::new();
        for message in self.mqtt.subscriber.received() {
            match self.form {
                Form::Json => arrived.push(message.payload),
                Form::Raw => {
                    let id = message.topic.rsplit('/').next().unwrap();
                    arrived.push([id.as_bytes(), &message.payload].concat());
                }
                Form::Packed => {
                    let lines = message.payload.split_inclusive(|byte| *byte == b'\n');
                    arrived.extend(lines.map(Vec::from));
                }
            }
        }
        arrived
    }

    fn sends_raw(&self) -> bool {
        self.form == Form::Raw
    }

    fn flaw(&self) -> Flaw {
        Flaw::Robot("")
    }

    fn cause(&mut self, outage: Outage) -> Result<()> {
        self.mqtt.cause(outage)
    }

    fn restore(&mut self) -> Result<()> {
        self.mqtt.restore()
    }

    fn has_one_order(&self) -> bool {
        self.form != Form::Packed
    }

    fn large_batch(&self) -> usize {
        self.mqtt.large_batch()
    }
}
