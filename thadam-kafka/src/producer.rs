//! One librdkafka producer, made fit for async code: nothing here blocks for long, and every wait
//! ends when Kafka falls silent.

use std::collections::BTreeMap;
use std::ffi::{CString, NulError};
use std::thread;
use std::time::{Duration, SystemTime};

use rdkafka::ClientConfig;
use rdkafka::bindings::{rd_kafka_brokers_add, rd_kafka_flush, rd_kafka_sasl_set_credentials};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::producer::{BaseProducer, Producer as _, PurgeConfig, ThreadedProducer};
use thadam_plugin::Failure;
use tokio::sync::{oneshot, watch};
use tokio::time::{Instant, timeout};

use crate::outlet::Outlet;
use crate::record::Record;
use crate::reports::{Context, Refusal, code_of};
use crate::security::Security;

/// The memory that unacknowledged records may take.
const WINDOW: usize = 4 << 20;

/// About what librdkafka allocates beside each record.
const RECORD_OVERHEAD: usize = 400;

/// librdkafka holds on to every topic that it was asked about, and keeps asking the cluster.
const MOST_MISSING_TOPICS: usize = 1024;

/// How often a wait looks for progress and errors.
const TICK: Duration = Duration::from_millis(100);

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
    client: ThreadedProducer<Context>,
    bootstrap: String,
    timeout: Duration,
    /// The topics that were found.
    outlets: BTreeMap<String, Outlet>,
    missing_topics: usize,
    round: Round,
}

/// The records since all were last acknowledged.
#[derive(Default)]
struct Round {
    number: u64,
    sent: usize,
    bytes: usize,
    time_ms: i64,
}

/// Makes a producer that has no broker to connect to, to learn whether the settings work.
pub fn try_out(settings: &ClientConfig) -> Result<(), String> {
    let context = Context::new(None);
    settings.create_with_context::<_, BaseProducer<_>>(context).map(drop).map_err(why_not_made)
}

/// Leaves out the rest of the error, which can hold a property's value.
fn why_not_made(error: KafkaError) -> String {
    match error {
        KafkaError::ClientCreation(why) => why,
        _ => "librdkafka does not take the settings".to_owned(),
    }
}

/// librdkafka trims white space from the start of a property, even a password. So the login is set
/// again as it is, and only then does the producer learn of its brokers.
fn connect(
    client: &ThreadedProducer<Context>,
    settings: &ClientConfig,
    bootstrap: &str,
) -> Result<(), NulError> {
    let producer = client.client().native_ptr();
    if let Some((username, password)) =
        settings.get("sasl.username").zip(settings.get("sasl.password"))
    {
        let (username, password) = (CString::new(username)?, CString::new(password)?);
        // SAFETY: the producer is live, and copies the C strings. Only null ones give an error.
        unsafe { rd_kafka_sasl_set_credentials(producer, username.as_ptr(), password.as_ptr()) };
    }
    let bootstrap = CString::new(bootstrap)?;
    // SAFETY: the producer is live, and copies the C string.
    unsafe { rd_kafka_brokers_add(producer, bootstrap.as_ptr()) };
    Ok(())
}

impl Producer {
    pub fn new(cluster: &Cluster, batch_size: usize) -> Result<Self, Failure> {
        let mut settings = cluster.settings.clone();
        settings.set("batch.size", batch_size.to_string());
        cluster.security.apply(&mut settings).map_err(|file| Failure::fatal(file.problem))?;
        let context = Context::new(Some(cluster.alive.subscribe()));
        let client = settings.create_with_context(context).map_err(|error| {
            Failure::fatal(cluster.security.blame(&why_not_made(error)).problem)
        })?;
        connect(&client, &settings, &cluster.bootstrap)
            .map_err(|_| Failure::fatal("the login holds a NUL"))?;
        let (bootstrap, timeout) = (cluster.bootstrap.clone(), cluster.timeout);
        let (outlets, missing_topics, round) = Default::default();
        Ok(Self { client, bootstrap, timeout, outlets, missing_topics, round })
    }

    /// Whether another batch may go through it.
    pub fn is_reusable(&self) -> bool {
        self.round.sent == 0 && self.missing_topics < MOST_MISSING_TOPICS
    }

    /// Takes a record for a topic that was found, unless it is time to [`settle`](Self::settle).
    pub fn offer(&mut self, number: usize, record: &Record<'_>) -> bool {
        let (round, mut outlet) = (&mut self.round, self.outlets.get_mut(record.topic));
        let keyed = outlet.as_mut().zip(record.key);
        if round.bytes >= WINDOW
            || keyed.is_some_and(|(outlet, key)| !outlet.admits(key, round.number))
        {
            return false;
        }
        if round.sent == 0 {
            round.time_ms = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as i64;
        }
        round.sent += 1;
        round.bytes += record.size() + RECORD_OVERHEAD;
        let outlet = outlet.ok_or(Code::UnknownTopic);
        if let Err(code) = outlet.and_then(|outlet| outlet.send(number, record, round.time_ms)) {
            // Nothing may follow it.
            round.bytes = WINDOW;
            let (topic, size) = (record.topic.to_owned(), record.size());
            let refusal = Refusal { number, code, topic, partition: -1, size };
            self.context().reports().refused.push(refusal);
        }
        true
    }

    /// Waits for a report on every queued record, and gives `acknowledged` the numbers of those
    /// that Kafka has, even if the wait fails. After a refusal the producer is spent.
    pub async fn settle(
        &mut self,
        acknowledged: impl FnMut(usize),
    ) -> Result<Vec<Refusal>, Failure> {
        self.context().reports().awaited = self.round.sent;
        let all_reported = async {
            while self.context().reports().count() < self.round.sent {
                // SAFETY: the producer is live. The call ends lingering for as long as it lasts;
                // the crate's own `flush` would do so for an instant, and then sleep for 100 ms.
                unsafe { rd_kafka_flush(self.client.client().native_ptr(), 5) };
                let woken = timeout(TICK, self.context().changed.notified()).await;
                // A producer that has stopped empties its queue only once, and a request that was
                // under way then may still put records back for a retry that never comes.
                if woken.is_err() && self.client.client().fatal_error().is_some() {
                    self.client.purge(PurgeConfig::default().queue().non_blocking());
                }
            }
        };
        let outcome = self.watch(all_reported).await;
        let refused = {
            let mut reports = self.context().reports();
            reports.awaited = 0;
            reports.acknowledged.drain(..).for_each(acknowledged);
            std::mem::take(&mut reports.refused)
        };
        if outcome.is_ok() && refused.is_empty() {
            self.round = Round { number: self.round.number + 1, ..Round::default() };
        }
        outcome.map(|()| refused)
    }

    /// What to say of refusals that are no record's fault.
    pub fn explain(&self, refusals: &[Refusal]) -> Failure {
        match refusals.iter().find(|refusal| !refusal.is_bystander()) {
            Some(refusal) => topic_failure(&refusal.topic, refusal.code),
            None => match self.client.client().fatal_error() {
                Some((Code::ClusterAuthorizationFailed, _)) => Failure::transient(
                    "Kafka does not let this login produce; grant it Write on the topic, and before \
                     Kafka 2.8 also IdempotentWrite on the cluster",
                ),
                Some((_, why)) => Failure::transient(format!("the producer stopped: {why}")),
                None => Failure::transient("the producer dropped records that it had queued"),
            },
        }
    }

    /// Asks the cluster. Records can be offered for a topic that it has.
    pub async fn has_topic(&mut self, topic: &str) -> Result<bool, Failure> {
        match self.metadata(Some(topic.to_owned())).await? {
            // A topic without a leader exists, and librdkafka waits for one.
            (None | Some(Code::LeaderNotAvailable), partitions) => {
                let outlet = Outlet::new(&self.client, topic, partitions)
                    .ok_or_else(|| topic_failure(topic, Code::InvalidArgument))?;
                self.outlets.insert(topic.to_owned(), outlet);
                Ok(true)
            }
            (Some(Code::UnknownTopicOrPartition | Code::InvalidTopic), _) => {
                self.outlets.remove(topic);
                self.missing_topics += 1;
                Ok(false)
            }
            (Some(code), _) => Err(topic_failure(topic, code)),
        }
    }

    pub fn has_found(&self, topic: &str) -> bool {
        self.outlets.contains_key(topic)
    }

    /// One of the topics that were found.
    pub fn any_topic(&self) -> Option<String> {
        self.outlets.keys().next().cloned()
    }

    /// Fails unless the cluster answers.
    pub async fn ping(&self) -> Result<(), Failure> {
        self.metadata(None).await.map(drop)
    }

    /// Resolves when it is time to see whether the cluster is still there.
    pub async fn doubt(&self) {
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

    /// Asks the cluster about one topic or all, and returns that topic's error and partitions.
    async fn metadata(&self, topic: Option<String>) -> Result<(Option<Code>, usize), Failure> {
        let (client, (answer, answered)) = (self.client.clone(), oneshot::channel());
        // The call blocks and cannot be cancelled, so it is given more time only when it needs it.
        let ask = move || {
            let mut patience = Duration::from_millis(500);
            while !answer.is_closed() {
                match client.client().fetch_metadata(topic.as_deref(), patience) {
                    Ok(metadata) => {
                        let topic = metadata.topics().first();
                        let error = topic.and_then(|topic| topic.error()).map(Code::from);
                        answer.send((error, topic.map_or(0, |it| it.partitions().len()))).ok();
                        return;
                    }
                    Err(error) if code_of(&error) == Code::OperationTimedOut => patience *= 2,
                    Err(_) => thread::sleep(TICK),
                }
            }
        };
        let no_thread = |error: &dyn std::fmt::Display| {
            Failure::transient(format!("cannot run a thread to ask Kafka for metadata: {error}"))
        };
        thread::Builder::new().spawn(ask).map_err(|error| no_thread(&error))?;
        self.watch(answered).await?.map_err(|error| no_thread(&error))
    }

    /// Runs `work` unless the login is refused, the brokers stay down, or reports stop coming.
    async fn watch<T>(&self, work: impl Future<Output = T>) -> Result<T, Failure> {
        let mut work = std::pin::pin!(work);
        let (mut reported, mut deadline) = (0, Instant::now() + self.timeout);
        loop {
            let outcome = timeout(TICK, &mut work).await;
            let mut reports = self.context().reports();
            if outcome.is_ok() || reports.count() > reported {
                (reported, deadline) = (reports.count(), Instant::now() + self.timeout);
                (reports.outages, reports.last_error, reports.login_error) = (0, None, None);
            }
            if let Ok(value) = outcome {
                return Ok(value);
            }
            if let Some(why) = &reports.login_error {
                return Err(Failure::fatal(format!(
                    "Kafka refused the login: {why}; check `sasl.mechanism`, `sasl.username` and \
                     `sasl.password_file`"
                )));
            }
            // One outage may be one dropped connection, which librdkafka mends without duplicates.
            if reports.outages > 1 || Instant::now() >= deadline {
                return Err(self.unreachable(reports.last_error.as_deref()));
            }
        }
    }

    fn unreachable(&self, last_error: Option<&str>) -> Failure {
        let bootstrap = &self.bootstrap;
        Failure::transient(match last_error {
            Some(why) => format!(
                "cannot reach Kafka through {bootstrap}: {why}; check the link, the addresses that \
                 the brokers advertise, and whether they expect `tls` or `sasl`"
            ),
            None => format!(
                "Kafka at {bootstrap} acknowledged nothing for {:?}; check the link, and that each \
                 partition has a leader and enough replicas, or raise `request_timeout`",
                self.timeout
            ),
        })
    }

    fn context(&self) -> &Context {
        self.client.context()
    }
}

fn topic_failure(topic: &str, code: Code) -> Failure {
    Failure::transient(match code {
        Code::TopicAuthorizationFailed => {
            format!("Kafka denies access to topic `{topic}`; grant this login Write on it")
        }
        Code::InvalidTimestamp => {
            format!(
                "Kafka refuses the time of the records for topic `{topic}`; set this box's clock"
            )
        }
        _ => format!("Kafka did not take records for topic `{topic}`: {code}"),
    })
}
