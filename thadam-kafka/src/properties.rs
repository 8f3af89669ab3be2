//! librdkafka's properties: those that the sink depends on, and those that a config may set.

use std::collections::BTreeMap;

use rdkafka::ClientConfig;
use rdkafka::error::KafkaError;
use schemars::JsonSchema;
use serde::Deserialize;
use thadam_plugin::Setup;

use crate::client;

/// Each with its value, and what rests on it.
const FIXED: &[(&str, &str, &str)] = &[
    ("acks", "all", "an acknowledged record must be safe"),
    ("enable.idempotence", "true", "retries must keep the order"),
    ("enable.gapless.guarantee", "true", "no record may overtake one that failed"),
    ("message.timeout.ms", "0", "no record may expire; see `request_timeout`"),
    ("retries", "2147483647", "no record may be given up on; see `request_timeout`"),
    ("queuing.strategy", "fifo", "records must keep their order"),
    ("partitioner", "murmur2_random", "a key must go to the partition that Java's client picks"),
    ("allow.auto.create.topics", "false", "the sink never creates a topic"),
    ("delivery.report.only.error", "false", "the sink waits for every acknowledgement"),
];

const DEFAULTS: &[(&str, &str)] = &[
    ("client.id", "thadam"),
    ("linger.ms", "1"),
    // On a slow uplink, acknowledgements come often, and a lost connection repeats little.
    ("batch.size", "262144"),
    // Also how often librdkafka repeats that every broker is down.
    ("reconnect.backoff.max.ms", "1000"),
    ("socket.keepalive.enable", "true"),
    ("enable.metrics.push", "false"),
];

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected text, a number, or true or false")]
#[schemars(rename = "KafkaProperty")]
pub enum Property {
    Text(String),
    Integer(i64),
    Number(f64),
    Flag(bool),
}

impl Property {
    fn text(&self) -> String {
        match self {
            Self::Text(text) => text.clone(),
            Self::Integer(integer) => integer.to_string(),
            Self::Number(number) => number.to_string(),
            Self::Flag(flag) => flag.to_string(),
        }
    }
}

/// Sets our own properties and the config's, and reports those of the config that cannot be set.
pub fn apply(
    properties: &BTreeMap<String, Property>,
    has_tls: bool,
    settings: &mut ClientConfig,
    setup: &mut Setup<'_>,
) {
    let fixed = FIXED.iter().map(|&(name, value, _)| (name, value));
    for (name, value) in fixed.chain(DEFAULTS.iter().copied()) {
        settings.set(name, value);
    }
    for (written, value) in properties {
        let (name, value) = (canonical(written), value.text());
        match check(name, &value, has_tls) {
            Ok(()) => _ = settings.set(name, value),
            Err(problem) => {
                setup.error(&format!("properties.{written}"), format!("`{written}` {problem}"));
            }
        }
    }
}

/// librdkafka finds properties that contradict each other only when it makes a producer.
pub fn check_together(settings: &ClientConfig, setup: &mut Setup<'_>) -> bool {
    client::check_settings(settings).map_err(|problem| setup.error("properties", problem)).is_ok()
}

/// One name for each property, whichever of librdkafka's spellings was used.
fn canonical(name: &str) -> &str {
    match name {
        "request.required.acks" => "acks",
        "delivery.timeout.ms" => "message.timeout.ms",
        "message.send.max.retries" => "retries",
        "queue.buffering.max.ms" => "linger.ms",
        "metadata.broker.list" => "bootstrap.servers",
        "compression.type" => "compression.codec",
        "sasl.mechanisms" => "sasl.mechanism",
        _ if name.starts_with("topic.metadata.") || name == "topic.blacklist" => name,
        _ => name.strip_prefix("topic.").map_or(name, canonical),
    }
}

/// The problem never repeats the value, which may be a secret.
fn check(name: &str, value: &str, has_tls: bool) -> Result<(), String> {
    if let Some((_, fixed, why)) = FIXED.iter().find(|(fixed, ..)| *fixed == name) {
        let agrees = value == *fixed || (name, value) == ("acks", "-1");
        return if agrees { Ok(()) } else { Err(format!("is fixed at `{fixed}`: {why}")) };
    }
    let set_by = |keys: &str| Err(format!("cannot be set here; use the sink's {keys}"));
    match name {
        "bootstrap.servers" => set_by("`bootstrap`"),
        "compression.codec" => set_by("`compression`"),
        "message.max.bytes" => set_by("`max_message_bytes`"),
        "request.timeout.ms" | "socket.timeout.ms" => set_by("`request_timeout`"),
        "security.protocol" => set_by("`tls` and `sasl`"),
        "ssl.ca.location" | "ssl.certificate.location" | "ssl.key.location" => set_by("`tls`"),
        _ if name.starts_with("sasl.") => set_by("`sasl`"),
        _ if name.starts_with("ssl.") && !has_tls => {
            Err("has no effect without `tls`; add `tls: {}`".to_owned())
        }
        "queue.buffering.max.messages" | "queue.buffering.max.kbytes" => {
            Err("cannot be set: the sink bounds its own queue".to_owned())
        }
        "api.version.request" if value != "true" => {
            Err("must be `true`: without it librdkafka finds no broker that keeps order".to_owned())
        }
        _ if name.starts_with("test.")
            || matches!(name, "transactional.id" | "topic.blacklist" | "plugin.library.paths") =>
        {
            Err("cannot be set: records might never reach their readers".to_owned())
        }
        _ => match ClientConfig::new().set(name, value).create_native_config() {
            Ok(_) => Ok(()),
            Err(KafkaError::ClientConfig(_, why, ..)) if why.starts_with("No such") => {
                Err("is not a property of librdkafka; see its CONFIGURATION.md".to_owned())
            }
            Err(_) => Err("cannot have this value; see librdkafka's CONFIGURATION.md".to_owned()),
        },
    }
}
