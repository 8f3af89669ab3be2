//! The `topics` of a source.

use std::borrow::Cow;
use std::collections::HashSet;
use std::fmt;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;
use serde::de::value::MapAccessDeserializer;
use serde::de::{Deserializer, Error, MapAccess, Visitor};
use thadam_plugin::Setup;
use thadam_plugin::filter::TopicFilter;
use thadam_plugin::router::Router;

use crate::connection::config::{at_least_once, check_qos};

/// Each filter takes a packet id, and so does each that an earlier config had.
const MOST_TOPICS: usize = 10_000;

/// Like `$share/GROUP/`, these tell EMQX how to deliver, and are no part of a message's topic.
const PREFIXES: [&str; 2] = ["$queue/", "$exclusive/"];

const LARGEST_ID: u64 = (1 << 28) - 1;

/// A filter alone, or a filter with its QoS.
pub(crate) struct Topic(Entry);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(inline)]
struct Entry {
    /// An MQTT topic filter, which may start with `$share/GROUP/`.
    filter: String,
    /// 1 to acknowledge each message once it is on disk, or 0 for at most once.
    #[serde(default = "at_least_once")]
    #[schemars(range(max = 1))]
    qos: u8,
}

/// The checked `topics`.
pub(super) struct Topics {
    pub subscriptions: Vec<Subscription>,
    /// Whether some topic matches two of them.
    pub overlap: bool,
    router: Router,
}

/// A checked [`Topic`].
pub(super) struct Subscription {
    /// As the broker is told it.
    pub filter: String,
    /// What topics are matched against: the filter less any prefix, such as `$share/GROUP/`.
    pub pattern: TopicFilter,
    pub qos: u8,
}

impl Subscription {
    /// Made of the filter, so that it means the same in messages that an earlier config queued.
    pub fn id(&self) -> usize {
        let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one(&self.filter);
        (hash % LARGEST_ID) as usize + 1
    }
}

impl Topic {
    /// At QoS 1.
    pub fn new(filter: &str) -> Self {
        Self(Entry { filter: filter.to_owned(), qos: at_least_once() })
    }
}

impl Topics {
    pub fn check(topics: &[Topic], setup: &mut Setup<'_>) -> Option<Self> {
        let subscriptions = check(topics, setup)?;
        let patterns = subscriptions.iter().map(|subscription| Some(&subscription.pattern));
        let router = Router::new((0..).zip(patterns));
        Some(Self { overlap: overlap(&subscriptions), subscriptions, router })
    }

    #[inline]
    pub fn matches(&self, topic: &str) -> bool {
        self.router.matches_any(topic)
    }

    /// The places in `subscriptions` of those that match.
    pub fn matching(&self, topic: &str) -> Vec<u32> {
        let mut found = Vec::new();
        self.router.find(topic, &mut found);
        found
    }
}

fn check(topics: &[Topic], setup: &mut Setup<'_>) -> Option<Vec<Subscription>> {
    if !(1..=MOST_TOPICS).contains(&topics.len()) {
        setup.error("topics", format!("`topics` lists from 1 to {MOST_TOPICS} filters"));
        return None;
    }
    let mut seen = HashSet::new();
    let mut checked = Vec::new();
    for (index, Topic(Entry { filter, qos })) in topics.iter().enumerate() {
        let key = format!("topics.{index}");
        let pattern = match seen.insert(filter) {
            true => pattern(filter),
            false => Err("this filter is listed twice".to_owned()),
        };
        let pattern = setup.checked(&key, pattern);
        let qos = check_qos(setup, &format!("{key}.qos"), *qos);
        if let (Some(pattern), Some(qos)) = (pattern, qos) {
            checked.push(Subscription { filter: filter.clone(), pattern, qos });
        }
    }
    (checked.len() == topics.len()).then_some(checked)
}

fn pattern(filter: &str) -> Result<TopicFilter, String> {
    let whole = TopicFilter::try_from(filter.to_owned())?;
    if let Some(rest) = PREFIXES.iter().find_map(|prefix| filter.strip_prefix(prefix)) {
        return rest.to_owned().try_into();
    }
    let Some(shared) = filter.strip_prefix("$share/") else { return Ok(whole) };
    match shared.split_once('/') {
        Some((group, rest)) if !matches!(group, "" | "+") && !rest.is_empty() => {
            rest.to_owned().try_into()
        }
        _ => Err("a shared subscription is written `$share/GROUP/FILTER`".to_owned()),
    }
}

fn overlap(subscriptions: &[Subscription]) -> bool {
    subscriptions.iter().enumerate().any(|(index, one)| {
        let shares_a_topic =
            |other: &Subscription| meet(one.pattern.as_str(), other.pattern.as_str());
        subscriptions[..index].iter().any(shares_a_topic)
    })
}

fn meet(one: &str, other: &str) -> bool {
    // No wildcard stands for the first level of a `$` topic.
    if one.starts_with('$') != other.starts_with('$') {
        return false;
    }
    let (mut one, mut other) = (one.split('/'), other.split('/'));
    loop {
        match (one.next(), other.next()) {
            (None, None) | (Some("#"), _) | (_, Some("#")) => return true,
            (Some(one), Some(other)) if one == other || one == "+" || other == "+" => {}
            _ => return false,
        }
    }
}

/// By hand, since an untagged enum would not say what is wrong inside a mapping.
impl<'de> Deserialize<'de> for Topic {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct TextOrMapping;

        impl<'de> Visitor<'de> for TextOrMapping {
            type Value = Topic;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a topic filter, or a mapping with `filter` and `qos`")
            }

            fn visit_str<E: Error>(self, filter: &str) -> Result<Topic, E> {
                Ok(Topic::new(filter))
            }

            fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Topic, A::Error> {
                Entry::deserialize(MapAccessDeserializer::new(map)).map(Topic)
            }
        }

        deserializer.deserialize_any(TextOrMapping)
    }
}

impl JsonSchema for Topic {
    fn schema_name() -> Cow<'static, str> {
        "MqttTopic".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        json_schema!({ "anyOf": [{ "type": "string" }, generator.subschema_for::<Entry>()] })
    }
}
