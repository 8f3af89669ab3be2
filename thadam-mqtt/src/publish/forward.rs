//! The config of `mqtt_forward`.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::value::MapAccessDeserializer;
use serde::de::{self, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use thadam_plugin::dataset::Dataset;
use thadam_plugin::pack::{PackConfig, Payload};
use thadam_plugin::template::{Piece, Template};
use thadam_plugin::units::{Size, Span};
use thadam_plugin::{LoopGuard, Setup, Sink, SinkConfig};

use super::config::{options, warn_of_datasets_without_records};
use super::connector::Connector;
use super::message::{MessageFormat, Retain};
use super::outbox::Outbox;
use super::sink::Publisher;
use super::topic::{TopicRule, check_template, check_topic};
use crate::connection::config::{client_config, message_limit};

const CAPTURED_TOPIC: &str = "{_topic}";

client_config! {
    /// Sends any number of datasets to an MQTT broker on one connection: as they were captured, as
    /// JSON, or packed. With only `url` and `client_id` it is a bridge.
    pub struct MqttForwardConfig {
        /// The topic of each message: one template, or a mapping that gives each dataset its own.
        /// A template may name `{dataset}`, identity levels, `{_topic}` and `{_event_id}`.
        #[serde(default)]
        #[schemars(extend("default" = CAPTURED_TOPIC))]
        topic: Topics,
        /// What is sent: each message once as it was captured, or JSON for each event.
        #[serde(default = "raw")]
        payload: Payload,
        /// Which messages are retained: with `source`, those that were captured with the flag.
        /// If left out, it is `source` for a raw payload, and `false` otherwise.
        retain: Option<Retain>,
        /// Sends many events in one message. Not with `payload: raw`.
        pack: Option<PackConfig>,
        /// A topic that holds a retained `online` while the sink is connected, and else `offline`.
        status_topic: Option<String>,
        /// 1 for at least once, or 0 for at most once.
        #[serde(default = "crate::connection::config::at_least_once")]
        #[schemars(range(max = 1))]
        qos: u8,
        /// The most messages that may await their acknowledgement, from 1 to 65535. A broker's
        /// lower Receive Maximum takes its place.
        #[serde(default = "super::config::a_hundred")]
        #[schemars(range(min = 1, max = 65535))]
        max_in_flight: u64,
        /// How long messages may wait while no byte and no acknowledgement moves, in whole seconds.
        #[serde(default = "crate::connection::config::seconds::<10>")]
        request_timeout: Span,
        /// An event whose payload is larger goes to quarantine.
        #[serde(default = "crate::connection::config::sixteen_mebibytes")]
        max_message_bytes: Size,
    }
}

fn raw() -> Payload {
    Payload::Raw
}

impl SinkConfig for MqttForwardConfig {
    const KIND: &'static str = "mqtt_forward";

    fn build(self, setup: &mut Setup<'_>) -> Option<Box<dyn Sink>> {
        let mut client = self.client(setup);
        let templates = self.topic.check(setup);
        if let (Some(client), Some(templates)) = (&mut client, &templates) {
            let guard = LoopGuard::default();
            for (dataset, template) in setup.datasets().to_vec().iter().zip(templates) {
                let key = self.topic.key_of(dataset.id());
                setup.writes_dataset(&key, &client.endpoint(), template, dataset, &guard);
            }
            client.guard_against_loops(guard);
        }
        let retain = match self.payload {
            Payload::Raw => self.retain.unwrap_or(Retain::Source),
            _ => self.retain.unwrap_or(Retain::Never),
        };
        self.check_payload(setup, retain, templates.as_deref().unwrap_or_default());
        if let Some(topic) = &self.status_topic {
            setup.checked("status_topic", check_topic(topic));
        }
        let options = options(setup, self.qos, retain, self.max_in_flight, self.request_timeout);
        let longest_payload = message_limit(setup, self.max_message_bytes);

        let topics = TopicRule::Encoding(templates?);
        let format = MessageFormat::new(topics, self.payload, retain, longest_payload?);
        let connector = Connector::new(client?, options?, self.status_topic);
        Some(Box::new(Publisher::new(connector, Outbox::new(format, self.pack))))
    }
}

impl MqttForwardConfig {
    fn check_payload(&self, setup: &mut Setup<'_>, retain: Retain, templates: &[Template]) {
        match self.payload {
            Payload::Raw => setup.check_raw("payload"),
            Payload::Json => warn_of_datasets_without_records(setup, "json"),
            Payload::Record => warn_of_datasets_without_records(setup, "record"),
        }
        let Some(pack) = &self.pack else { return };
        if let Err(mistake) = pack.check(self.payload) {
            setup.error(&mistake.key, mistake.message);
        } else if retain == Retain::Source {
            let mistake = "a pack has many messages' events, and so no one retain flag; set \
                           `retain` to true or false";
            setup.error("retain", mistake);
        }
        if templates.iter().any(|template| template.pieces().contains(&Piece::EventId)) {
            setup.warn("topic", "with `{_event_id}` in the topic, each pack holds one event");
        }
    }
}

#[derive(JsonSchema)]
#[serde(untagged)]
#[schemars(inline)]
enum Topics {
    One(Template),
    ByDataset(BTreeMap<String, Template>),
}

impl Default for Topics {
    fn default() -> Self {
        Self::One(CAPTURED_TOPIC.to_owned().try_into().expect("it is a template"))
    }
}

impl Topics {
    fn key_of(&self, dataset: &str) -> String {
        match self {
            Self::One(_) => "topic".to_owned(),
            Self::ByDataset(_) => format!("topic.{dataset}"),
        }
    }

    /// A template for each of the sink's datasets.
    fn check(&self, setup: &mut Setup<'_>) -> Option<Vec<Template>> {
        let datasets = setup.datasets().to_vec();
        let by_dataset = match self {
            Self::One(template) => {
                setup.check_levels("topic", template);
                setup.checked("topic", check_template(template))?;
                for dataset in &datasets {
                    if let Some(level) = missing_level(template, dataset)
                        && datasets.iter().any(|other| other.levels().any(|name| name == level))
                    {
                        let warning = format!(
                            "dataset `{}` has no level `{level}`, so all its events will go to \
                             quarantine; write `topic` as a mapping from dataset to template",
                            dataset.id()
                        );
                        setup.warn("topic", warning);
                    }
                }
                return Some(vec![template.clone(); datasets.len()]);
            }
            Self::ByDataset(by_dataset) => by_dataset,
        };
        for (id, template) in by_dataset {
            let checked = match datasets.iter().find(|dataset| dataset.id() == id) {
                None => Err(format!("this sink takes no dataset `{id}`")),
                Some(dataset) => match missing_level(template, dataset) {
                    Some(level) => Err(format!("dataset `{id}` has no level `{level}`")),
                    None => check_template(template),
                },
            };
            setup.checked(&self.key_of(id), checked);
        }
        let templates = datasets.iter().map(|dataset| {
            let id = dataset.id();
            by_dataset.get(id).cloned().ok_or_else(|| {
                format!(
                    "dataset `{id}` has no topic; add one, such as `{id}: \"{CAPTURED_TOPIC}\"`"
                )
            })
        });
        setup.checked("topic", templates.collect())
    }
}

fn missing_level<'a>(template: &'a Template, dataset: &Dataset) -> Option<&'a str> {
    template.pieces().iter().find_map(|piece| match piece {
        Piece::Level(name) if dataset.levels().all(|level| level != name) => Some(name.as_str()),
        _ => None,
    })
}

// By hand, since an untagged enum would hide what is wrong with a template, and where.
impl<'de> Deserialize<'de> for Topics {
    fn deserialize<D: Deserializer<'de>>(value: D) -> Result<Self, D::Error> {
        struct Either;
        impl<'de> Visitor<'de> for Either {
            type Value = Topics;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a template, or a mapping from dataset to template")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Topics, E> {
                text.to_owned().try_into().map(Topics::One).map_err(E::custom)
            }

            fn visit_map<M: MapAccess<'de>>(self, map: M) -> Result<Topics, M::Error> {
                Deserialize::deserialize(MapAccessDeserializer::new(map)).map(Topics::ByDataset)
            }
        }
        value.deserialize_any(Either)
    }
}

impl<'de> Deserialize<'de> for Retain {
    fn deserialize<D: Deserializer<'de>>(value: D) -> Result<Self, D::Error> {
        struct Choice;
        impl Visitor<'_> for Choice {
            type Value = Retain;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("`source`, `true` or `false`")
            }

            fn visit_bool<E>(self, is_retained: bool) -> Result<Retain, E> {
                Ok(if is_retained { Retain::Always } else { Retain::Never })
            }

            // A reference gives a flag as text.
            fn visit_str<E: de::Error>(self, text: &str) -> Result<Retain, E> {
                match text.trim().parse() {
                    Ok(flag) => self.visit_bool(flag),
                    Err(_) if text.trim() == "source" => Ok(Retain::Source),
                    Err(_) => Err(E::invalid_value(de::Unexpected::Str(text), &self)),
                }
            }
        }
        value.deserialize_any(Choice)
    }
}

impl JsonSchema for Retain {
    fn schema_name() -> Cow<'static, str> {
        "MqttRetain".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "enum": ["source", true, false] })
    }
}
