//! Sends a batch, decides whose fault each failed record is, and sends again what was held back.

use std::time::{Duration, Instant};

use thadam_plugin::event::{Event, EventKey};
use thadam_plugin::{
    Batch, Class, Failure, Needs, Preview, Progress, Rejection, Severity, Sink, async_trait,
};

use crate::producer::{Cluster, LONGEST_WAIT, Producer};
use crate::record::{ID_HEADER, RecordBuilder, TOPIC_HEADER};
use crate::reports::{Cause, FailedRecord};
use crate::size_limit;
use crate::timestamps::Timestamps;
use crate::topics::{self, Topics};

/// librdkafka's default.
const DEFAULT_BATCH_SIZE: usize = 1_000_000;

pub struct KafkaSink {
    cluster: Cluster,
    records: RecordBuilder,
    topics: Topics,
    timestamps: Timestamps,
    /// librdkafka's `batch.size`, which shrinks to what the topics take.
    batch_size: usize,
    /// How long a write waits while nothing is seen to move. Behind a proxy that takes a request
    /// at once, a slow link looks like a dead one, so this doubles until a write succeeds.
    longest_silence: Duration,
    /// An event of this write that travels alone, so that Kafka says exactly what is wrong with it.
    sent_alone: Option<EventKey>,
    producer: Option<Producer>,
}

/// What a pass over the batch does with an event whose topic is missing or denied.
#[derive(Clone, Copy, PartialEq, Eq)]
enum UnusableTopics {
    Skip,
    Reject,
}

/// How a pass over the batch ended.
enum Pass {
    Done,
    /// Kafka did not take these, and the producer is spent.
    Failed(Vec<(EventKey, FailedRecord)>),
    /// All is settled but the events that were skipped, the first of them for this reason.
    Skipped(String),
}

impl KafkaSink {
    pub fn new(
        cluster: Cluster,
        records: RecordBuilder,
        topics: Topics,
        timestamps: Timestamps,
    ) -> Self {
        let batch_size = cluster.settings.get("batch.size").and_then(|size| size.parse().ok());
        Self {
            batch_size: batch_size.unwrap_or(DEFAULT_BATCH_SIZE),
            longest_silence: cluster.timeout,
            sent_alone: None,
            producer: None,
            cluster,
            records,
            topics,
            timestamps,
        }
    }

    fn discard_producer(&mut self) {
        if let Some(producer) = self.producer.take() {
            producer.close();
        }
    }

    async fn connect(&mut self) -> Result<(), Failure> {
        self.discard_producer();
        let producer = self.producer.insert(Producer::new(&self.cluster, self.batch_size)?);
        self.topics.check_cluster(producer).await?;
        // librdkafka asks for its producer id after an answer from a broker that it means to keep,
        // which the first is not, or else half a second later.
        self.topics.check_cluster(producer).await
    }

    async fn deliver(&mut self, batch: &mut Batch) -> Result<(), Failure> {
        let mut unusable = UnusableTopics::Skip;
        self.sent_alone = None;
        loop {
            if !self.producer.as_ref().is_some_and(Producer::is_reusable) {
                self.connect().await?;
            }
            match self.send(batch, unusable).await? {
                Pass::Done => return Ok(()),
                Pass::Failed(failed) => {
                    if !self.react(&failed, batch.progress()) {
                        return Err(opened(&mut self.producer)?.explain(&failed));
                    }
                }
                Pass::Skipped(reason) => {
                    self.require_usable_topic(reason).await?;
                    unusable = UnusableTopics::Reject;
                }
            }
        }
    }

    /// Sends the events that are still open, and stops early if some fail.
    async fn send(&mut self, batch: &mut Batch, unusable: UnusableTopics) -> Result<Pass, Failure> {
        let producer = opened(&mut self.producer)?;
        let (mut events, progress) = batch.events_and_progress();
        let mut time_ms = self.timestamps.now();
        let mut skipped = None;
        while let Some(event) = events.read() {
            if !progress.is_open(event.key) {
                continue;
            }
            let record = match self.records.build(&event) {
                Ok(record) => record,
                Err(reason) => {
                    progress.reject(Rejection::new(event.key, reason));
                    continue;
                }
            };
            if let Some(code) = self.topics.problem_with(record.topic, producer).await? {
                let reason = || topics::describe(record.topic, code);
                match unusable {
                    UnusableTopics::Skip => _ = skipped.get_or_insert_with(reason),
                    UnusableTopics::Reject => {
                        progress.reject(Rejection::refused(event.key, reason()));
                    }
                }
                continue;
            }
            if record.key.is_none() && self.topics.needs_key(record.topic) {
                let reason = topics::describe_invalid(record.topic, false);
                progress.reject(Rejection::refused(event.key, reason));
                continue;
            }
            let goes_alone = self.sent_alone == Some(event.key);
            if goes_alone {
                producer.end_round();
            }
            while !producer.offer(event.key, &record, time_ms) {
                let failed = producer.settle(progress, self.longest_silence).await?;
                if !failed.is_empty() {
                    return Ok(Pass::Failed(failed));
                }
                time_ms = self.timestamps.now();
            }
            if goes_alone {
                producer.end_round();
            }
        }
        let failed = producer.settle(progress, self.longest_silence).await?;
        if !failed.is_empty() {
            return Ok(Pass::Failed(failed));
        }
        Ok(skipped.map_or(Pass::Done, Pass::Skipped))
    }

    /// Deals with the cause of each failure. Returns whether there is something different to try.
    fn react(&mut self, failed: &[(EventKey, FailedRecord)], progress: &mut Progress) -> bool {
        let mut changed = size_limit::narrow_down(failed, &mut self.batch_size, progress);
        changed |= self.find_invalid(failed, progress);
        for (_, record) in failed {
            match record.cause() {
                Cause::Topic => {
                    self.topics.note_unusable(&record.topic, record.code);
                    changed = true;
                }
                Cause::Timestamp => changed |= self.timestamps.note_refusal(),
                Cause::Content | Cause::Size | Cause::OtherRecord | Cause::Cluster => {}
            }
        }
        changed
    }

    /// Rejects the one invalid record, or picks one of several to send alone: the likeliest, or else
    /// the one that halves them. Returns whether there were any.
    fn find_invalid(
        &mut self,
        failed: &[(EventKey, FailedRecord)],
        progress: &mut Progress,
    ) -> bool {
        let mut invalid: Vec<_> =
            failed.iter().filter(|(_, record)| record.cause() == Cause::Content).collect();
        invalid.sort_by_key(|(event, _)| *event);
        match invalid[..] {
            [] => return false,
            [(event, record)] => {
                if !record.has_key {
                    self.topics.note_needs_key(&record.topic);
                }
                let reason = topics::describe_invalid(&record.topic, record.has_key);
                progress.reject(Rejection::refused(*event, reason));
            }
            _ => {
                let keyless = invalid.iter().find(|(_, record)| !record.has_key);
                self.sent_alone = Some(keyless.unwrap_or(&invalid[invalid.len() / 2]).0);
            }
        }
        true
    }

    /// Events are to blame for their topic only while another topic works. Otherwise they wait.
    async fn require_usable_topic(&mut self, reason: String) -> Result<(), Failure> {
        if self.topics.any_is_usable(opened(&mut self.producer)?).await? {
            return Ok(());
        }
        if !self.topics.are_named_by_events() {
            return Err(Failure::transient(reason));
        }
        // The events behind these may name a topic that works.
        Err(Failure::refused(reason))
    }
}

fn opened(producer: &mut Option<Producer>) -> Result<&mut Producer, Failure> {
    producer.as_mut().ok_or_else(|| Failure::transient("the sink is not open"))
}

#[async_trait]
impl Sink for KafkaSink {
    fn class(&self) -> Class {
        Class::AtLeastOnce
    }

    fn needs(&self) -> Needs {
        let mut needs = match self.records.has_key() {
            true => Needs::in_order("consumers rely on the order of each `key`; leave that out"),
            false => Needs::default(),
        };
        needs.follows_dataset_edits = true;
        needs
    }

    async fn open(&mut self) -> Result<(), Failure> {
        self.topics.forget_problems();
        self.connect().await
    }

    async fn write(&mut self, batch: &mut Batch) -> Result<Vec<Rejection>, Failure> {
        // A retry from quarantine follows a mend.
        if batch.is_late() {
            self.topics.forget_problems();
        }
        self.topics.forget_old_problems();

        let settled_before = batch.progress().settled();
        let began = Instant::now();
        let Err(mut failure) = self.deliver(batch).await else {
            self.longest_silence = self.cluster.timeout;
            return Ok(batch.progress().finish());
        };
        self.discard_producer();
        if failure.severity == Severity::Transient {
            if batch.progress().settled() > settled_before {
                failure.severity = Severity::Interrupted;
            } else if began.elapsed() >= self.longest_silence {
                self.longest_silence = LONGEST_WAIT.min(self.longest_silence * 2);
            }
        }
        Err(failure)
    }

    async fn idle(&mut self) -> Failure {
        let producer = match opened(&mut self.producer) {
            Ok(producer) => producer,
            Err(failure) => return failure,
        };
        loop {
            producer.until_check_is_due().await;
            if let Err(failure) = self.topics.check_cluster(producer).await {
                return failure;
            }
        }
    }

    async fn close(&mut self) {
        self.discard_producer();
        self.cluster.producers_gone().await;
    }

    fn preview(&mut self, event: &Event<'_>) -> Result<Preview, String> {
        let record = self.records.build(event)?;
        let mut attributes = vec![("topic", record.topic.to_owned())];
        attributes.extend(record.key.map(|key| ("key", key.to_owned())));
        let headers =
            [(ID_HEADER, record.id.to_string()), (TOPIC_HEADER, record.mqtt_topic.into())];
        attributes.extend(headers.map(|(name, value)| (name.to_str().unwrap_or_default(), value)));
        Ok(Preview { attributes, body: record.value.to_vec() })
    }
}
