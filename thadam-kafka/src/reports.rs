//! What librdkafka's threads report about records and connections.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::message::{BorrowedMessage, Headers};
use rdkafka::producer::{DeliveryResult, ProducerContext};
use rdkafka::{ClientContext, Message, Statistics};
use tokio::sync::{Notify, watch};

use crate::traffic::Traffic;

/// A record that Kafka did not acknowledge.
pub struct FailedRecord {
    /// Its place in its round.
    pub place: usize,
    pub code: Code,
    pub topic: String,
    pub partition: i32,
    pub size: usize,
    pub has_key: bool,
}

/// What a record failed for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Cause {
    /// Only because another record failed.
    OtherRecord,
    /// To be believed only of a record that travelled alone. librdkafka also says it of a bad
    /// timestamp that several records share, and of every record in a request with one invalid one.
    Content,
    Size,
    Timestamp,
    /// Its topic takes no record from this sink.
    Topic,
    Cluster,
}

impl FailedRecord {
    pub fn cause(&self) -> Cause {
        match self.code {
            Code::InvalidDifferentRecord | Code::PurgeQueue | Code::PurgeInflight | Code::Fatal => {
                Cause::OtherRecord
            }
            Code::MessageSizeTooLarge | Code::MessageBatchTooLarge => Cause::Size,
            Code::InvalidTimestamp => Cause::Timestamp,
            Code::InvalidRecord => Cause::Content,
            code if is_about_topic(code) => Cause::Topic,
            _ => Cause::Cluster,
        }
    }
}

/// Whether an error is of one topic, and lasts until a person mends it.
pub fn is_about_topic(code: Code) -> bool {
    matches!(
        code,
        Code::TopicAuthorizationFailed
            | Code::UnknownTopicOrPartition
            | Code::UnknownTopic
            | Code::InvalidTopic
            | Code::PolicyViolation
    )
}

pub fn code_of(error: &KafkaError) -> Code {
    error.rdkafka_error_code().unwrap_or(Code::Unknown)
}

/// Where librdkafka's threads leave what they learn.
pub struct Context {
    reports: Mutex<Reports>,
    pub changed: Notify,
    _alive: Option<watch::Receiver<()>>,
}

/// On the records of one round, and on the connections.
#[derive(Default)]
pub struct Reports {
    /// By their places in the round. The sink takes them out as they come.
    pub acknowledged: Vec<usize>,
    pub failed: Vec<FailedRecord>,
    /// How many records have been reported on.
    pub count: usize,
    /// The count at which to wake the sink.
    pub awaited: usize,
    /// How often every broker was found down since the cluster last answered.
    pub outages: u32,
    pub last_error: Option<String>,
    pub login_error: Option<String>,
    pub traffic: Traffic,
}

impl Reports {
    /// The cluster has answered, so the errors before that are past.
    pub fn clear_errors(&mut self) {
        self.outages = 0;
        self.last_error = None;
        self.login_error = None;
    }
}

impl Context {
    pub fn new(alive: Option<watch::Receiver<()>>) -> Self {
        Self { reports: Mutex::default(), changed: Notify::new(), _alive: alive }
    }

    pub fn reports(&self) -> MutexGuard<'_, Reports> {
        self.reports.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl ClientContext for Context {
    /// What matters also comes to `error`, and reaches the log as the sink's failure.
    fn log(&self, _: RDKafkaLogLevel, facility: &str, message: &str) {
        tracing::debug!("librdkafka: {facility}: {message}");
    }

    fn stats(&self, statistics: Statistics) {
        self.reports().traffic.observe(statistics, Instant::now());
    }

    fn error(&self, error: KafkaError, why: &str) {
        let mut reports = self.reports();
        match code_of(&error) {
            Code::AllBrokersDown => {
                reports.outages += 1;
                reports.last_error.get_or_insert_with(|| why.to_owned());
                self.changed.notify_one();
            }
            // A link that fails during the handshake is reported under the same code.
            Code::Authentication
                if !why.contains("Local: Broker transport")
                    && !why.contains("Local: Timed out") =>
            {
                reports.login_error = Some(why.to_owned());
            }
            _ => reports.last_error = Some(why.to_owned()),
        }
    }
}

impl ProducerContext for Context {
    type DeliveryOpaque = usize;

    fn delivery(&self, result: &DeliveryResult<'_>, place: usize) {
        let mut reports = self.reports();
        match result {
            Ok(_) => reports.acknowledged.push(place),
            Err((error, message)) => reports.failed.push(failed_record(place, error, message)),
        }
        reports.count += 1;
        if reports.count == reports.awaited {
            self.changed.notify_one();
        }
    }
}

fn failed_record(place: usize, error: &KafkaError, message: &BorrowedMessage<'_>) -> FailedRecord {
    let headers = message.headers().into_iter().flat_map(Headers::iter);
    let header_bytes: usize =
        headers.map(|header| header.key.len() + header.value.map_or(0, <[u8]>::len)).sum();
    FailedRecord {
        place,
        code: code_of(error),
        topic: message.topic().to_owned(),
        partition: message.partition(),
        size: message.key_len() + message.payload_len() + header_bytes,
        has_key: message.key().is_some(),
    }
}
