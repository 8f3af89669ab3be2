//! Which topics may be written to. The sink asks before it sends, because librdkafka would hold
//! records for a missing topic for half a minute.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rdkafka::error::RDKafkaErrorCode as Code;
use thadam_plugin::Failure;
use thadam_plugin::dataset::Dataset;
use thadam_plugin::template::{Piece, Template};

use crate::producer::Producer;
use crate::record::check_topic_name;

/// How long what a topic has refused is not tried again.
const REMEMBER_FOR: Duration = Duration::from_secs(60);

/// Events can name any number of topics that do not exist, so beyond this many they are looked up
/// each time.
const MOST_REMEMBERED: usize = 4096;

#[derive(Default)]
pub struct Topics {
    /// Those that the config names. Empty if events name them.
    configured: BTreeSet<String>,
    /// A name that the template could give. librdkafka can ask about one topic or about all, so
    /// this is what it asks about until an event has named one.
    example: String,
    /// Those that the cluster had when it was last asked, and that have refused nothing since.
    usable: BTreeSet<String>,
    unusable: HashMap<String, Unusable>,
    /// When each called a record without a key invalid. To learn that of every such record would
    /// take a reconnection each, and hold up the rest.
    keyless_refused_at: HashMap<String, Instant>,
}

struct Unusable {
    code: Code,
    since: Instant,
}

impl Topics {
    /// The topics of a template, or why no event could make a valid one of it.
    pub fn named_by(template: &Template, datasets: &[Arc<Dataset>]) -> Result<Self, String> {
        let mut topics = Self::default();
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
            check_topic_name(&name)?;
            if from_events {
                topics.example = name;
            } else {
                topics.configured.insert(name);
            }
        }
        Ok(topics)
    }

    pub fn are_named_by_events(&self) -> bool {
        self.configured.is_empty()
    }

    /// Fails unless the cluster answers, and has one of the topics that the config names.
    pub async fn check_cluster(&self, producer: &mut Producer) -> Result<(), Failure> {
        let mut problem = None;
        for topic in &self.configured {
            match producer.look_up(topic).await? {
                Some(code) => problem = Some(describe(topic, code)),
                None => return Ok(()),
            }
        }
        match problem {
            Some(problem) => Err(Failure::transient(problem)),
            None => producer.ping(self.usable.first().unwrap_or(&self.example)).await,
        }
    }

    /// Why the topic takes no records. If there is no reason, the producer is ready for them.
    pub async fn problem_with(
        &mut self,
        topic: &str,
        producer: &mut Producer,
    ) -> Result<Option<Code>, Failure> {
        if let Some(unusable) = self.unusable.get(topic) {
            return Ok(Some(unusable.code));
        }
        if producer.has_found(topic) {
            return Ok(None);
        }
        self.look_up(topic, producer).await
    }

    /// Whether the cluster still offers any topic that the sink has a use for.
    pub async fn any_is_usable(&mut self, producer: &mut Producer) -> Result<bool, Failure> {
        let known = self.usable.union(&self.configured);
        let candidates: Vec<String> =
            known.filter(|topic| !self.unusable.contains_key(*topic)).cloned().collect();
        for topic in candidates {
            if self.look_up(&topic, producer).await?.is_none() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub fn note_unusable(&mut self, topic: &str, code: Code) {
        self.usable.remove(topic);
        self.unusable.insert(topic.to_owned(), Unusable { code, since: Instant::now() });
    }

    pub fn needs_key(&self, topic: &str) -> bool {
        self.keyless_refused_at.contains_key(topic)
    }

    pub fn note_needs_key(&mut self, topic: &str) {
        self.keyless_refused_at.insert(topic.to_owned(), Instant::now());
    }

    /// Call it only between writes, or a topic's later events could overtake its earlier ones.
    pub fn forget_old_problems(&mut self) {
        self.unusable.retain(|_, unusable| unusable.since.elapsed() < REMEMBER_FOR);
        self.keyless_refused_at.retain(|_, at| at.elapsed() < REMEMBER_FOR);
    }

    pub fn forget_problems(&mut self) {
        self.unusable.clear();
        self.keyless_refused_at.clear();
    }

    async fn look_up(
        &mut self,
        topic: &str,
        producer: &mut Producer,
    ) -> Result<Option<Code>, Failure> {
        let problem = producer.look_up(topic).await?;
        match problem {
            Some(code) if self.unusable.len() < MOST_REMEMBERED => self.note_unusable(topic, code),
            Some(_) => _ = self.usable.remove(topic),
            None => _ = self.usable.insert(topic.to_owned()),
        }
        Ok(problem)
    }
}

/// Says what is wrong with a topic, and what to do.
pub fn describe(topic: &str, code: Code) -> String {
    match code {
        Code::UnknownTopicOrPartition | Code::UnknownTopic => {
            format!("Kafka has no topic `{topic}`; create it")
        }
        // With ACLs, a login is not told whether a topic exists unless it may use it.
        Code::TopicAuthorizationFailed => format!(
            "Kafka denies access to topic `{topic}`; see that it exists, and grant this login \
             Write on it"
        ),
        _ => format!("Kafka takes no records for topic `{topic}`: {code}; choose another `topic`"),
    }
}

pub fn describe_invalid(topic: &str, has_key: bool) -> String {
    if has_key {
        return format!("Kafka found the record invalid for topic `{topic}`; its log says why");
    }
    format!(
        "Kafka found a record without a key invalid for topic `{topic}`, as it does if the topic \
         is compacted; set a `key` whose levels every event has"
    )
}
