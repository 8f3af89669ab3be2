//! Making a librdkafka client, and the calls on it that block or that the crate does not offer.

use std::ffi::{CString, NulError};
use std::thread;
use std::time::Duration;

use rdkafka::ClientConfig;
use rdkafka::bindings::{rd_kafka_brokers_add, rd_kafka_flush, rd_kafka_sasl_set_credentials};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::producer::{BaseProducer, Producer as _, ThreadedProducer};

use crate::reports::{Context, code_of};

pub type Client = ThreadedProducer<Context>;

/// How often a wait looks for progress and errors.
pub const TICK: Duration = Duration::from_millis(100);

/// What the cluster says of a topic.
pub struct TopicMetadata {
    pub error: Option<Code>,
    pub partitions: usize,
}

/// Makes a client that has no broker to connect to, to learn whether the settings work.
pub fn check_settings(settings: &ClientConfig) -> Result<(), String> {
    let context = Context::new(None);
    settings.create_with_context::<_, BaseProducer<_>>(context).map(drop).map_err(why_not_made)
}

/// Leaves out the rest of the error, which can hold a property's value.
pub fn why_not_made(error: KafkaError) -> String {
    match error {
        KafkaError::ClientCreation(why) => why,
        _ => "librdkafka does not take the settings".to_owned(),
    }
}

/// librdkafka trims white space from the start of a property, even a password. So the login is set
/// again as it is, and only then does the client learn of its brokers.
pub fn connect(client: &Client, settings: &ClientConfig, bootstrap: &str) -> Result<(), NulError> {
    let native = client.client().native_ptr();
    if let Some((username, password)) =
        settings.get("sasl.username").zip(settings.get("sasl.password"))
    {
        let (username, password) = (CString::new(username)?, CString::new(password)?);
        // SAFETY: the client is live, and copies the C strings. Only null ones give an error.
        unsafe { rd_kafka_sasl_set_credentials(native, username.as_ptr(), password.as_ptr()) };
    }
    let bootstrap = CString::new(bootstrap)?;
    // SAFETY: the client is live, and copies the C string.
    unsafe { rd_kafka_brokers_add(native, bootstrap.as_ptr()) };
    Ok(())
}

/// Sends what is queued without waiting for more, and blocks for 5 ms at most. The crate's own
/// `flush` would end the lingering for an instant, and then sleep for 100 ms.
pub fn stop_lingering(client: &Client) {
    // SAFETY: the client is live.
    unsafe { rd_kafka_flush(client.client().native_ptr(), 5) };
}

/// Blocks until the cluster answers, or the answer is no longer wanted.
pub fn describe_topic(
    client: &Client,
    topic: &str,
    is_wanted: impl Fn() -> bool,
) -> Option<TopicMetadata> {
    // The call cannot be cancelled, so it is given more time only when it needs it.
    let mut limit = Duration::from_millis(500);
    while is_wanted() {
        match client.client().fetch_metadata(Some(topic), limit) {
            Ok(metadata) => {
                let topic = metadata.topics().first();
                return Some(TopicMetadata {
                    error: topic.and_then(|topic| topic.error()).map(Code::from),
                    partitions: topic.map_or(0, |topic| topic.partitions().len()),
                });
            }
            Err(error) if code_of(&error) == Code::OperationTimedOut => limit *= 2,
            Err(_) => thread::sleep(TICK),
        }
    }
    None
}
