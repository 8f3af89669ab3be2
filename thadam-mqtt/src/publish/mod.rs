//! The `mqtt_publish` sink.
//!
//! Each module uses only those above it. The first four have no socket and no clock.
//!
//! | Module | Job |
//! |---|---|
//! | `message` | Makes an event's topic, payload and retain flag |
//! | `window` | The publishes in flight, and their packet ids |
//! | `pace` | How fast to send to a broker that throttles |
//! | `blame` | When an event is to blame for a hang-up or a failure code |
//! | `session` | One connection, and its timeout |
//! | `connector` | Opens connections, and words their errors |
//! | `controls` | Chooses the message that shows that the broker takes others |
//! | `stream` | Sends many events at once |
//! | `sender` | Gets a batch through: streams it, and tests its suspects |
//! | `sink` | The `Sink` trait |

pub mod blame;
mod connector;
mod controls;
mod message;
pub mod pace;
mod sender;
mod session;
mod sink;
mod stream;
pub mod window;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use thadam_plugin::template::Template;
use thadam_plugin::units::{Size, Span};
use thadam_plugin::{Setup, Sink, SinkConfig};

use self::connector::Connector;
use self::message::MessageFormat;
use self::session::Options;
use self::sink::Publisher;
use crate::connection::config::{check_qos, client_config, message_limit, timeout};

client_config! {
    /// Publishes the events of one dataset to an MQTT broker, each as one JSON message.
    pub struct MqttPublishConfig {
        /// The topic of each message, such as `thadam/{dataset}/{robot}`. It may name `{dataset}`,
        /// the dataset's identity levels, `{_topic}` and `{_event_id}`.
        topic: Template,
        /// 1 for at least once, or 0 for at most once.
        #[serde(default = "crate::connection::config::at_least_once")]
        #[schemars(range(max = 1))]
        qos: u8,
        /// Sets the retain flag on every message.
        #[serde(default)]
        retain: bool,
        /// The format of each message. `json`, the envelope, is the only one.
        #[serde(default)]
        payload: Payload,
        /// The most messages that may await their acknowledgement, from 1 to 65535. A broker's
        /// lower Receive Maximum takes its place.
        #[serde(default = "a_hundred")]
        #[schemars(range(min = 1, max = 65535))]
        max_in_flight: u64,
        /// How long messages may wait while no byte and no acknowledgement moves, in whole seconds.
        #[serde(default = "crate::connection::config::seconds::<10>")]
        request_timeout: Span,
        /// An event whose envelope is larger goes to quarantine.
        #[serde(default = "crate::connection::config::one_mebibyte")]
        max_message_bytes: Size,
    }
}

#[derive(Clone, Copy, Default, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(rename = "MqttPayload")]
enum Payload {
    #[default]
    Json,
}

fn a_hundred() -> u64 {
    100
}

impl SinkConfig for MqttPublishConfig {
    const KIND: &'static str = "mqtt_publish";

    fn build(self, setup: &mut Setup<'_>) -> Option<Box<dyn Sink>> {
        let mut client = self.client(setup);
        let one_dataset = self.check_dataset(setup);
        let topic = setup.checked("topic", message::check_template(&self.topic));
        setup.check_levels("topic", &self.topic);
        if let Some(client) = &mut client {
            client.guard_against_loops(setup.writes("topic", &client.endpoint(), &self.topic));
        }
        let qos = check_qos(setup, "qos", self.qos);
        let max_in_flight = u16::try_from(self.max_in_flight).ok().filter(|most| *most > 0);
        let max_in_flight = max_in_flight.ok_or("`max_in_flight` is from 1 to 65535");
        let max_in_flight = setup.checked("max_in_flight", max_in_flight);
        let request_timeout = timeout(setup, "request_timeout", self.request_timeout);
        let longest_payload = message_limit(setup, self.max_message_bytes);

        one_dataset.and(topic)?;
        let options = Options {
            acknowledged: qos? == 1,
            retain: self.retain,
            max_in_flight: max_in_flight?,
            request_timeout: request_timeout?,
        };
        let format = MessageFormat::new(self.topic, longest_payload?, self.retain);
        Some(Box::new(Publisher::new(Connector::new(client?, options), format)))
    }
}

impl MqttPublishConfig {
    fn check_dataset(&self, setup: &mut Setup<'_>) -> Option<()> {
        let [dataset] = setup.datasets() else {
            let mistake = "an `mqtt_publish` sink publishes exactly one dataset: name it, as in \
                           `datasets: [imu]`, and add a sink for each other one";
            return setup.checked("datasets", Err(mistake));
        };
        let Payload::Json = self.payload;
        if !dataset.has_records() {
            let warning = format!(
                "dataset `{}` does not decode to records, so `payload: json` will reject every \
                 event; set its `decode` to json or text",
                dataset.id()
            );
            setup.warn("datasets", warning);
        }
        Some(())
    }
}
