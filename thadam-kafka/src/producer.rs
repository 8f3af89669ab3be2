//! One librdkafka producer, made fit for async code: nothing here blocks for long, and every wait
//! ends when Kafka falls silent.

use std::collections::BTreeMap;
use std::thread;
use std::time::{Duration, Instant};

use rdkafka::ClientConfig;
use rdkafka::error::RDKafkaErrorCode as Code;
use rdkafka::producer::{Producer as _, PurgeConfig};
use thadam_plugin::event::EventKey;
use thadam_plugin::{Failure, Progress};
use tokio::sync::{oneshot, watch};
use tokio::time::timeout;

use crate::client::{self, Client, TICK, TopicMetadata};
use crate::record::Record;
use crate::reports::{Cause, Context, FailedRecord, is_about_topic};
use crate::security::Security;
use crate::topic_handle::TopicHandle;

/// The most that librdkafka allows a request.
pub const LONGEST_WAIT: Duration = Duration::from_secs(300);

/// The memory that unacknowledged records may take.
const WINDOW: usize = 4 << 20;

/// About what librdkafka allocates beside each record.
const RECORD_OVERHEAD: usize = 400;

/// librdkafka holds on to every topic that it was asked about, and keeps asking the cluster.
const MOST_UNUSABLE_TOPICS: usize = 1024;

pub struct Cluster {
    pub bootstrap: String,
    /// All but the brokers and `security`.
    pub settings: ClientConfig,
    pub security: Security,
    pub timeout: Duration,
    /// Each producer holds a receiver until its threads have ended.
    pub alive: watch::Sender<()>,
}

impl Cluster {
    /// Waits, within the second that a sink has to close, so that no producer runs as the process exits.
    pub async fn producers_gone(&self) {
        timeout(Duration::from_millis(800), self.alive.closed()).await.ok();
    }
}

pub struct Producer {
    client: Client,
    bootstrap: String,
    timeout: Duration,
    /// The topics that were found.
    topics: BTreeMap<String, TopicHandle>,
    unusable_topics: usize,
    round: Round,
}

/// The records since all were last acknowledged.
#[derive(Default)]
struct Round {
    number: u64,
    /// A report names its record by its place here.
    events: Vec<EventKey>,
    bytes: usize,
}

impl Producer {
    pub fn new(cluster: &Cluster, batch_size: usize) -> Result<Self, Failure> {
        let mut settings = cluster.settings.clone();
        settings.set("batch.size", batch_size.to_string());
        cluster.security.apply(&mut settings).map_err(|file| Failure::fatal(file.problem))?;
        let context = Context::new(Some(cluster.alive.subscribe()));
        let client = settings.create_with_context(context).map_err(|error| {
            Failure::fatal(cluster.security.blame(&client::why_not_made(error)).problem)
        })?;
        client::connect(&client, &settings, &cluster.bootstrap)
            .map_err(|_| Failure::fatal("the login holds a NUL"))?;
        Ok(Self {
            client,
            bootstrap: cluster.bootstrap.clone(),
            timeout: cluster.timeout,
            topics: BTreeMap::new(),
            unusable_topics: 0,
            round: Round::default(),
        })
    }

    /// Whether more records may go through it.
    pub fn is_reusable(&self) -> bool {
        self.round.events.is_empty() && self.unusable_topics < MOST_UNUSABLE_TOPICS
    }

    /// Takes a record for a topic that was found, unless it is time to [`settle`](Self::settle).
    pub fn offer(&mut self, event: EventKey, record: &Record<'_>, time_ms: i64) -> bool {
        let round = &mut self.round;
        let mut topic = self.topics.get_mut(record.topic);
        let keyed = topic.as_mut().zip(record.key);
        if round.bytes >= WINDOW
            || keyed.is_some_and(|(topic, key)| !topic.admits(key, round.number))
        {
            return false;
        }
        let place = round.events.len();
        round.events.push(event);
        round.bytes += record.size() + RECORD_OVERHEAD;
        let topic = topic.ok_or(Code::UnknownTopic);
        if let Err(code) = topic.and_then(|topic| topic.send(place, record, time_ms)) {
            // Nothing may follow it.
            self.end_round();
            let mut reports = self.context().reports();
            reports.count += 1;
            reports.failed.push(FailedRecord {
                place,
                code,
                topic: record.topic.to_owned(),
                partition: -1,
                size: record.size(),
                has_key: record.key.is_some(),
            });
        }
        true
    }

    /// No more is taken until the records so far are settled.
    pub fn end_round(&mut self) {
        if !self.round.events.is_empty() {
            self.round.bytes = WINDOW;
        }
    }

    /// Waits for a report on every queued record, through silences shorter than `longest_silence`.
    /// Those that Kafka has are accepted as their reports come, even if the wait then fails.
    /// Returns the others, after which the producer is spent.
    pub async fn settle(
        &mut self,
        progress: &mut Progress,
        longest_silence: Duration,
    ) -> Result<Vec<(EventKey, FailedRecord)>, Failure> {
        let queued = self.round.events.len();
        self.context().reports().awaited = queued;
        let all_reported = async {
            while self.accept_acknowledged(progress) < queued {
                client::stop_lingering(&self.client);
                let woken = timeout(TICK, self.context().changed.notified()).await;
                // A producer that has stopped empties its queue only once, and a request that was
                // under way then may still put records back for a retry that never comes.
                if woken.is_err() && self.client.client().fatal_error().is_some() {
                    self.client.purge(PurgeConfig::default().queue().non_blocking());
                }
            }
        };
        let outcome = self.watch(all_reported, longest_silence).await;
        self.accept_acknowledged(progress);
        outcome?;

        let mut reports = self.client.context().reports();
        reports.count = 0;
        reports.awaited = 0;
        let failed = reports.failed.drain(..);
        let failed: Vec<_> = failed.map(|it| (self.round.events[it.place], it)).collect();
        if failed.is_empty() {
            self.round.number += 1;
            self.round.events.clear();
            self.round.bytes = 0;
        }
        Ok(failed)
    }

    /// Returns how many of the round's records have been reported on.
    fn accept_acknowledged(&self, progress: &mut Progress) -> usize {
        let mut reports = self.context().reports();
        for place in reports.acknowledged.drain(..) {
            progress.accept(self.round.events[place]);
        }
        reports.count
    }

    /// What to say of records whose failure the sink can do nothing about.
    pub fn explain(&self, failed: &[(EventKey, FailedRecord)]) -> Failure {
        if let Some((_, record)) = failed.iter().find(|(_, it)| it.cause() != Cause::OtherRecord) {
            return topic_failure(&record.topic, record.code);
        }
        Failure::transient(match self.client.client().fatal_error() {
            Some((Code::ClusterAuthorizationFailed, _)) => {
                "Kafka does not let this login produce; grant it Write on the topic, and before \
                 Kafka 2.8 also IdempotentWrite on the cluster"
                    .to_owned()
            }
            Some((_, why)) => format!("the producer stopped: {why}"),
            None => "the producer dropped records that it had queued".to_owned(),
        })
    }

    /// Asks the cluster, and returns what it has against the topic. If that is nothing, records can
    /// be offered for it.
    pub async fn look_up(&mut self, topic: &str) -> Result<Option<Code>, Failure> {
        let metadata = self.describe(topic).await?;
        match metadata.error {
            // A topic without a leader exists, and librdkafka waits for one.
            None | Some(Code::LeaderNotAvailable) => {
                if !self.has_found(topic) {
                    let handle = TopicHandle::new(&self.client, topic, metadata.partitions)
                        .ok_or_else(|| topic_failure(topic, Code::InvalidArgument))?;
                    self.topics.insert(topic.to_owned(), handle);
                }
                Ok(None)
            }
            Some(code) if is_about_topic(code) => {
                self.topics.remove(topic);
                self.unusable_topics += 1;
                Ok(Some(code))
            }
            Some(code) => Err(topic_failure(topic, code)),
        }
    }

    pub fn has_found(&self, topic: &str) -> bool {
        self.topics.contains_key(topic)
    }

    /// Fails unless the cluster answers a question about this topic, whatever it says.
    pub async fn ping(&self, topic: &str) -> Result<(), Failure> {
        self.describe(topic).await.map(drop)
    }

    /// Resolves when it is time to see whether the cluster is still there.
    pub async fn until_check_is_due(&self) {
        let all_down = async {
            while self.context().reports().outages == 0 {
                self.context().changed.notified().await;
            }
        };
        timeout(self.timeout, all_down).await.ok();
    }

    /// Drops what is queued. That blocks, so it is left to a thread, if one can be started.
    pub fn close(self) {
        thread::Builder::new().spawn(move || drop(self)).ok();
    }

    async fn describe(&self, topic: &str) -> Result<TopicMetadata, Failure> {
        let (client, topic) = (self.client.clone(), topic.to_owned());
        let (sender, receiver) = oneshot::channel();
        let work = move || {
            if let Some(metadata) = client::describe_topic(&client, &topic, || !sender.is_closed())
            {
                sender.send(metadata).ok();
            }
        };
        let no_thread = |error: &dyn std::fmt::Display| {
            Failure::transient(format!("cannot run a thread to ask Kafka for metadata: {error}"))
        };
        thread::Builder::new().spawn(work).map_err(|error| no_thread(&error))?;
        self.watch(receiver, self.timeout).await?.map_err(|error| no_thread(&error))
    }

    /// Runs `work` unless the login is refused, the brokers stay down, or nothing moves.
    async fn watch<T>(
        &self,
        work: impl Future<Output = T>,
        longest_silence: Duration,
    ) -> Result<T, Failure> {
        let mut work = std::pin::pin!(work);
        let (mut reported, mut reported_at) = (0, Instant::now());
        loop {
            let outcome = timeout(TICK, &mut work).await;
            let mut reports = self.context().reports();
            if let Ok(value) = outcome {
                reports.clear_errors();
                return Ok(value);
            }
            if reports.count > reported {
                reported = reports.count;
                reported_at = Instant::now();
                reports.clear_errors();
            }
            if let Some(why) = &reports.login_error {
                return Err(Failure::fatal(format!(
                    "Kafka refused the login: {why}; check `sasl.mechanism`, `sasl.username` and \
                     `sasl.password_file`"
                )));
            }
            // After the longest wait librdkafka starts a request over, and that is no progress.
            let busy_until = reports.traffic.busy_until().unwrap_or(reported_at);
            let silent_since = busy_until.clamp(reported_at, reported_at + LONGEST_WAIT);
            // One outage may be one dropped connection, which librdkafka mends without duplicates.
            if reports.outages > 1 || silent_since.elapsed() >= longest_silence {
                return Err(self.unreachable(reports.last_error.as_deref(), longest_silence));
            }
        }
    }

    fn unreachable(&self, last_error: Option<&str>, silence: Duration) -> Failure {
        let bootstrap = &self.bootstrap;
        Failure::transient(match last_error {
            Some(why) => format!(
                "cannot reach Kafka through {bootstrap}: {why}; check the link, the addresses that \
                 the brokers advertise, and whether they expect `tls` or `sasl`"
            ),
            None => format!(
                "Kafka at {bootstrap} acknowledged nothing for {silence:?}; check the link, and \
                 that each partition has a leader and enough replicas"
            ),
        })
    }

    fn context(&self) -> &Context {
        self.client.context()
    }
}

fn topic_failure(topic: &str, code: Code) -> Failure {
    Failure::transient(format!("Kafka did not take records for topic `{topic}`: {code}"))
}
