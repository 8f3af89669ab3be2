//! Which topics may be written to. The sink asks before it sends, because librdkafka would hold
//! records for a missing topic for half a minute.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use thadam_plugin::Failure;
use thadam_plugin::dataset::Dataset;
use thadam_plugin::template::{Piece, Template};
use tokio::time::Instant;

use crate::producer::Producer;

const MISSING_FOR: Duration = Duration::from_secs(300);

/// Events can name any number of missing topics, so only this many are remembered.
const MOST_MISSING: usize = 4096;

#[derive(Default)]
pub struct Topics {
    /// Those that the config names. Empty if events name them.
    configured: BTreeSet<String>,
    missing_until: HashMap<String, Instant>,
}

/// The topics of a template, or why no event could make a valid one of it.
pub fn named_by(template: &Template, datasets: &[Arc<Dataset>]) -> Result<Topics, String> {
    let mut topics = Topics::default();
    for dataset in datasets {
        let (mut name, mut from_events) = (String::new(), false);
        for piece in template.pieces() {
            match piece {
                Piece::Text(text) => name.push_str(text),
                Piece::Dataset => name.push_str(dataset.id()),
                Piece::Level(_) | Piece::Topic | Piece::EventId => {
                    name.push('x');
                    from_events = true;
                }
            }
        }
        check_name(&name)?;
        if !from_events {
            topics.configured.insert(name);
        }
    }
    Ok(topics)
}

pub fn check_name(name: &str) -> Result<(), String> {
    let is_legal = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'.' | b'_' | b'-');
    if (1..=249).contains(&name.len()) && name.bytes().all(is_legal) && !matches!(name, "." | "..")
    {
        return Ok(());
    }
    Err(format!(
        "{:?} cannot be a Kafka topic, whose name has 1 to 249 ASCII letters, digits, `.`, `_` and `-`",
        &name[..name.floor_char_boundary(260)]
    ))
}

impl Topics {
    /// Readies a new producer. Fails unless the cluster answers, and has every topic that the
    /// config names.
    pub async fn verify(&self, producer: &mut Producer) -> Result<(), Failure> {
        for topic in &self.configured {
            require(producer, topic).await?;
        }
        if self.configured.is_empty() {
            producer.ping().await?;
        }
        // librdkafka asks for its producer id after an answer from a broker that it means to keep,
        // which the first is not, or else half a second later.
        self.probe(producer).await
    }

    /// Fails unless the cluster still answers, as cheaply as can be.
    pub async fn probe(&self, producer: &mut Producer) -> Result<(), Failure> {
        match (self.configured.first(), producer.any_topic()) {
            (Some(topic), _) => require(producer, topic).await,
            (None, Some(topic)) => producer.has_topic(&topic).await.map(drop),
            (None, None) => producer.ping().await,
        }
    }

    pub async fn exists(&mut self, producer: &mut Producer, topic: &str) -> Result<bool, Failure> {
        if !self.configured.is_empty() || producer.has_found(topic) {
            return Ok(true);
        }
        if self.missing_until.get(topic).is_some_and(|until| Instant::now() < *until) {
            return Ok(false);
        }
        let exists = producer.has_topic(topic).await?;
        if !exists {
            if self.missing_until.len() >= MOST_MISSING {
                self.missing_until.clear();
            }
            self.missing_until.insert(topic.to_owned(), Instant::now() + MISSING_FOR);
        }
        Ok(exists)
    }
}

async fn require(producer: &mut Producer, topic: &str) -> Result<(), Failure> {
    if producer.has_topic(topic).await? {
        return Ok(());
    }
    Err(Failure::transient(format!(
        "Kafka has no topic `{topic}`; create it, and the events that wait for it will follow"
    )))
}
