//! The config of `mqtt_publish`, and the keys that both sinks have.

use schemars::JsonSchema;
use serde::Serialize;
use serde::de::IgnoredAny;
use thadam_plugin::pack::Payload;
use thadam_plugin::template::Template;
use thadam_plugin::units::{Size, Span};
use thadam_plugin::{Setup, Sink, SinkConfig};

use super::connector::Connector;
use super::message::{MessageFormat, Retain};
use super::outbox::Outbox;
use super::session::Options;
use super::sink::Publisher;
use super::topic::{TopicRule, check_strict_template};
use crate::connection::config::{check_qos, client_config, message_limit, timeout};

client_config! {
    restricted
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
        #[schemars(with = "bool", default = "bool::default")]
        retain: Option<Retain>,
        /// The format of each message. `json`, the envelope, is the only one.
        #[schemars(with = "JsonOnly", default = "JsonOnly::default")]
        payload: Option<String>,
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
        // These two are read only to say which sink has them.
        #[schemars(skip)]
        pack: Option<IgnoredAny>,
        #[schemars(skip)]
        status_topic: Option<IgnoredAny>,
    }
}

// `payload` is read as text, so that its error can name the other sink.
#[derive(Default, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(rename = "MqttPayload")]
enum JsonOnly {
    #[default]
    Json,
}

pub(super) fn a_hundred() -> u64 {
    100
}

impl SinkConfig for MqttPublishConfig {
    const KIND: &'static str = "mqtt_publish";

    fn build(self, setup: &mut Setup<'_>) -> Option<Box<dyn Sink>> {
        let mut client = self.client(setup);
        let one_dataset = self.check_dataset(setup);
        let topic = setup.checked("topic", check_strict_template(&self.topic));
        setup.check_levels("topic", &self.topic);
        if let Some(client) = &mut client {
            client.guard_against_loops(setup.writes("topic", &client.endpoint(), &self.topic));
        }
        let retain = self.retain.unwrap_or(Retain::Never);
        let options = options(setup, self.qos, retain, self.max_in_flight, self.request_timeout);
        let longest_payload = message_limit(setup, self.max_message_bytes);
        self.refuse_what_only_forward_allows(setup);

        one_dataset.and(topic)?;
        let topics = TopicRule::Strict(self.topic);
        let format = MessageFormat::new(topics, Payload::Json, retain, longest_payload?);
        let connector = Connector::new(client?, options?, None);
        Some(Box::new(Publisher::new(connector, Outbox::new(format, None))))
    }
}

impl MqttPublishConfig {
    fn refuse_what_only_forward_allows(&self, setup: &mut Setup<'_>) {
        if self.payload.as_ref().is_some_and(|payload| payload != "json") {
            let mistake = "the only `payload` is `json`; `mqtt_forward` allows `raw` and `record`";
            setup.error("payload", mistake);
        }
        if self.retain == Some(Retain::Source) {
            setup.error("retain", "`retain` is true or false; `mqtt_forward` allows `source`");
        }
        for (key, value) in [("pack", self.pack), ("status_topic", self.status_topic)] {
            if value.is_some() {
                setup.error(key, format!("`mqtt_publish` takes no `{key}`; `mqtt_forward` does"));
            }
        }
    }

    fn check_dataset(&self, setup: &mut Setup<'_>) -> Option<()> {
        if setup.datasets().len() != 1 {
            let mistake = "an `mqtt_publish` sink publishes exactly one dataset: name it, as in \
                           `datasets: [imu]`; `mqtt_forward` takes any number";
            return setup.checked("datasets", Err(mistake));
        }
        warn_of_datasets_without_records(setup, "json");
        Some(())
    }
}

pub(super) fn warn_of_datasets_without_records(setup: &mut Setup<'_>, payload: &str) {
    for dataset in setup.datasets().to_vec().iter().filter(|dataset| !dataset.has_records()) {
        let warning = format!(
            "dataset `{}` does not decode to records, so `payload: {payload}` will reject every \
             event; set its `decode` to json or text, or send it with `mqtt_forward` as `raw`",
            dataset.id()
        );
        setup.warn("datasets", warning);
    }
}

pub(super) fn options(
    setup: &mut Setup<'_>,
    qos: u8,
    retain: Retain,
    max_in_flight: u64,
    request_timeout: Span,
) -> Option<Options> {
    let qos = check_qos(setup, "qos", qos);
    let max_in_flight = u16::try_from(max_in_flight).ok().filter(|most| *most > 0);
    let max_in_flight = max_in_flight.ok_or("`max_in_flight` is from 1 to 65535");
    let max_in_flight = setup.checked("max_in_flight", max_in_flight);
    let request_timeout = timeout(setup, "request_timeout", request_timeout);
    Some(Options {
        acknowledged: qos? == 1,
        retain,
        max_in_flight: max_in_flight?,
        request_timeout: request_timeout?,
    })
}
