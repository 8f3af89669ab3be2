//! What librdkafka's threads report about records and connections.

use std::sync::{Mutex, MutexGuard, PoisonError};

use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::message::Headers;
use rdkafka::producer::{DeliveryResult, ProducerContext};
use rdkafka::{ClientContext, Message};
use tokio::sync::{Notify, watch};

/// A record that Kafka did not acknowledge.
pub struct Refusal {
    pub number: usize,
    pub code: Code,
    pub topic: String,
    pub partition: i32,
    pub size: usize,
}

impl Refusal {
    pub fn is_for_size(&self) -> bool {
        matches!(self.code, Code::MessageSizeTooLarge | Code::MessageBatchTooLarge)
    }

    /// Whether it was held back only because another record failed.
    pub fn is_bystander(&self) -> bool {
        matches!(
            self.code,
            Code::InvalidDifferentRecord | Code::PurgeQueue | Code::PurgeInflight | Code::Fatal
        )
    }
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

#[derive(Default)]
pub struct Reports {
    pub acknowledged: Vec<usize>,
    pub refused: Vec<Refusal>,
    /// The count at which to wake the sink.
    pub awaited: usize,
    /// How often every broker was found down since the cluster last answered.
    pub outages: u32,
    pub last_error: Option<String>,
    pub login_error: Option<String>,
}

impl Reports {
    pub fn count(&self) -> usize {
        self.acknowledged.len() + self.refused.len()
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

    fn delivery(&self, result: &DeliveryResult<'_>, number: usize) {
        let mut reports = self.reports();
        match result {
            Ok(_) => reports.acknowledged.push(number),
            Err((error, message)) => {
                let headers = message.headers().into_iter().flat_map(Headers::iter);
                let header_bytes: usize = headers
                    .map(|header| header.key.len() + header.value.map_or(0, <[u8]>::len))
                    .sum();
                reports.refused.push(Refusal {
                    number,
                    code: code_of(error),
                    topic: message.topic().to_owned(),
                    partition: message.partition(),
                    size: message.key_len() + message.payload_len() + header_bytes,
                });
            }
        }
        if reports.count() == reports.awaited {
            self.changed.notify_one();
        }
    }
}
