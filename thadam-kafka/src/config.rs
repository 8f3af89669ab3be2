//! The sink's `config` block, and the librdkafka settings that follow from it.

use std::collections::BTreeMap;
use std::time::Duration;

use rdkafka::ClientConfig;
use rdkafka::config::RDKafkaLogLevel;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use thadam_plugin::net::deserialize_tls;
use thadam_plugin::template::Template;
use thadam_plugin::units::{Size, Span};
use thadam_plugin::{Setup, Sink, SinkConfig};

use crate::producer::{Cluster, LONGEST_WAIT};
use crate::properties::{self, Property};
use crate::record::{self, Payload, RecordBuilder};
use crate::security::{Sasl, Security, Tls};
use crate::sink::KafkaSink;
use crate::timestamps::Timestamps;
use crate::topics::Topics;

/// Writes one Kafka record for each event, in order within a key.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct KafkaConfig {
    /// Brokers to find the cluster through, as `host:port`: a list, or text with commas.
    bootstrap: Bootstrap,
    /// A template for the topic, which must exist.
    topic: Template,
    /// A template for the key. Without it, or if the event lacks a level that it names, the record
    /// has no key.
    key: Option<Template>,
    /// What a record's value is.
    #[serde(default)]
    payload: Payload,
    /// How records are compressed on their way to Kafka.
    #[serde(default)]
    compression: Compression,
    /// Turns TLS on. `tls: {}` trusts the platform's roots.
    #[serde(default, deserialize_with = "deserialize_tls")]
    tls: Option<Tls>,
    /// A login.
    sasl: Option<Sasl>,
    /// An event whose key, value and headers come to more than this goes to quarantine.
    #[serde(default = "default_max_message_bytes")]
    max_message_bytes: Size,
    /// How long Kafka may stay silent before the sink connects afresh, from 1s to 5m.
    #[serde(default = "default_request_timeout")]
    request_timeout: Span,
    /// librdkafka properties, such as `client.id`. Those that delivery depends on are refused.
    #[serde(default)]
    properties: BTreeMap<String, Property>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected `host:port`, or a list of them")]
enum Bootstrap {
    Text(String),
    List(Vec<String>),
}

#[derive(Clone, Copy, Default, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(rename = "KafkaCompression")]
enum Compression {
    #[default]
    None,
    Gzip,
    Snappy,
    Lz4,
    Zstd,
}

fn default_max_message_bytes() -> Size {
    Size(record::USUAL_MAX_BYTES)
}

fn default_request_timeout() -> Span {
    Span::seconds(30)
}

impl SinkConfig for KafkaConfig {
    const KIND: &'static str = "kafka";

    fn build(self, setup: &mut Setup<'_>) -> Option<Box<dyn Sink>> {
        let bootstrap = self.bootstrap.check(setup);
        let topics = self.check_records(setup);
        let limits_hold = self.check_limits(setup);

        let mut settings = ClientConfig::new();
        properties::apply(&self.properties, self.tls.is_some(), &mut settings, setup);
        let security = Security::new(self.tls, self.sasl, setup);
        if !limits_hold {
            return None;
        }
        let timeout = self.request_timeout.0;
        let debugging = settings.get("debug").is_some();
        settings
            .set("compression.codec", self.compression.name())
            .set("message.max.bytes", (self.max_message_bytes.0 + record::FRAMING).to_string())
            .set("request.timeout.ms", timeout.as_millis().to_string())
            // librdkafka times a request from start to end, however well it is moving. So the sink
            // does the timing, and learns from the statistics what moves.
            .set("socket.timeout.ms", LONGEST_WAIT.as_millis().to_string())
            .set("statistics.interval.ms", (timeout / 4).as_millis().to_string())
            .set_log_level(if debugging {
                RDKafkaLogLevel::Debug
            } else {
                RDKafkaLogLevel::Warning
            });
        // Each check makes a producer, which is not worth its time for settings that are all ours.
        if self.properties.is_empty() || properties::check_together(&settings, setup) {
            security.check(&settings, setup);
        }

        let cluster = Cluster { bootstrap, settings, security, timeout, alive: Default::default() };
        let records =
            RecordBuilder::new(self.topic, self.key, self.payload, self.max_message_bytes);
        Some(Box::new(KafkaSink::new(cluster, records, topics, Timestamps::new(setup.monitor()))))
    }
}

impl KafkaConfig {
    fn check_records(&self, setup: &mut Setup<'_>) -> Topics {
        setup.check_levels("topic", &self.topic);
        if let Some(key) = &self.key {
            setup.check_levels("key", key);
        }
        if self.payload == Payload::Raw {
            setup.check_raw("payload");
        }
        let datasets = setup.datasets().to_vec();
        for dataset in &datasets {
            if self.payload == Payload::Json && !dataset.has_records() {
                let message = format!(
                    "dataset `{}` does not decode to records, so all its events would go to \
                     quarantine; set `payload: raw`",
                    dataset.id()
                );
                setup.warn("payload", message);
            }
        }
        Topics::named_by(&self.topic, &datasets).unwrap_or_else(|problem| {
            setup.error("topic", problem);
            Topics::default()
        })
    }

    fn check_limits(&self, setup: &mut Setup<'_>) -> bool {
        let size_holds = (1..=256 << 20).contains(&self.max_message_bytes.0);
        if !size_holds {
            setup.error("max_message_bytes", "must be from 1 byte to 256MiB");
        }
        let timeout_holds =
            (Duration::from_secs(1)..=LONGEST_WAIT).contains(&self.request_timeout.0);
        if !timeout_holds {
            setup.error("request_timeout", "must be from 1s to 5m");
        }
        size_holds && timeout_holds
    }
}

impl Bootstrap {
    /// The brokers as librdkafka takes them.
    fn check(&self, setup: &mut Setup<'_>) -> String {
        let brokers: Vec<&str> = match self {
            Self::Text(text) => text.split(',').map(str::trim).collect(),
            Self::List(list) => list.iter().map(|broker| broker.trim()).collect(),
        };
        if brokers.is_empty() || !brokers.iter().all(|broker| is_address(broker)) {
            // The text is not repeated, since a URL may hold a password.
            setup.error(
                "bootstrap",
                "each broker is written `host:port`, as in `kafka:9092`, with no scheme or login; \
                 `tls` and `sasl` set those",
            );
        }
        brokers.join(",")
    }
}

fn is_address(broker: &str) -> bool {
    let is_name = |host: &str| {
        !host.is_empty() && host.chars().all(|c| c.is_ascii_alphanumeric() || ".-_".contains(c))
    };
    broker.parse::<std::net::SocketAddrV6>().is_ok()
        || match broker.split_once(':') {
            Some((host, port)) => is_name(host) && port.parse::<std::num::NonZeroU16>().is_ok(),
            None => is_name(broker),
        }
}

impl Compression {
    fn name(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::Gzip => "gzip",
            Self::Snappy => "snappy",
            Self::Lz4 => "lz4",
            Self::Zstd => "zstd",
        }
    }
}
