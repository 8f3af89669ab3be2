//! librdkafka's handle of one topic, which the crate does not offer.
//!
//! The crate's `send` allocates the topic's name for each record, and looks it up under the
//! producer's one write lock.

use std::ffi::{CString, c_int, c_void};
use std::ptr::{self, NonNull};

use rdkafka::bindings::rd_kafka_vtype_t::{
    RD_KAFKA_VTYPE_END as END, RD_KAFKA_VTYPE_HEADER as HEADER, RD_KAFKA_VTYPE_KEY as KEY,
    RD_KAFKA_VTYPE_MSGFLAGS as FLAGS, RD_KAFKA_VTYPE_OPAQUE as OPAQUE, RD_KAFKA_VTYPE_RKT as TOPIC,
    RD_KAFKA_VTYPE_TIMESTAMP as TIMESTAMP, RD_KAFKA_VTYPE_VALUE as VALUE,
};
use rdkafka::bindings::{
    RD_KAFKA_MSG_F_COPY, rd_kafka_msg_partitioner_murmur2, rd_kafka_producev,
    rd_kafka_topic_destroy, rd_kafka_topic_new, rd_kafka_topic_t,
};
use rdkafka::error::RDKafkaErrorCode as Code;
use rdkafka::producer::Producer as _;

use crate::client::Client;
use crate::record::{ID_HEADER, Record, TOPIC_HEADER};

pub struct TopicHandle {
    handle: NonNull<rd_kafka_topic_t>,
    /// The producer must outlive the handle.
    client: Client,
    /// For each partition, the round in which it was first given a record with a key.
    first_rounds: Vec<Option<u64>>,
}

// SAFETY: librdkafka's handles may be used from any thread, and it locks them itself.
unsafe impl Send for TopicHandle {}
// SAFETY: as for `Send`.
unsafe impl Sync for TopicHandle {}

impl TopicHandle {
    pub fn new(client: &Client, topic: &str, partitions: usize) -> Option<Self> {
        let (producer, name) = (client.client().native_ptr(), CString::new(topic).ok()?);
        // SAFETY: the producer is live, and copies the C string. Null asks for its own settings.
        let handle = unsafe { rd_kafka_topic_new(producer, name.as_ptr(), ptr::null_mut()) };
        let first_rounds = vec![None; partitions.max(1)];
        Some(Self { handle: NonNull::new(handle)?, client: client.clone(), first_rounds })
    }

    /// Whether a record with this key may go in `round`, all earlier rounds being acknowledged.
    ///
    /// A partition that has nothing from a producer takes any sequence number from it, so a second
    /// request could overtake a first that was refused. Hence the first record goes by itself.
    pub fn admits(&mut self, key: &str, round: u64) -> bool {
        let (bytes, count) = (key.as_ptr().cast(), self.first_rounds.len() as i32);
        let (handle, none) = (self.handle.as_ptr(), ptr::null_mut());
        // SAFETY: it only reads the key, and returns its hash modulo `count`, which is positive.
        let partition = unsafe {
            rd_kafka_msg_partitioner_murmur2(handle, bytes, key.len(), count, none, none)
        };
        let first_round = &mut self.first_rounds[partition as usize];
        let admitted = *first_round != Some(round);
        first_round.get_or_insert(round);
        admitted
    }

    /// Queues a copy of the record, whose report will carry `place`.
    pub fn send(&self, place: usize, record: &Record<'_>, time_ms: i64) -> Result<(), Code> {
        let id = record.id.hex();
        let (id, mqtt_topic) = (id.as_str(), record.mqtt_topic);
        // SAFETY: the producer and the handle are live. Each tag is followed by the types that
        // rdkafka.h gives it, and every buffer is copied before the call returns.
        #[rustfmt::skip]
        let outcome = unsafe {
            rd_kafka_producev(
                self.client.client().native_ptr(),
                TOPIC, self.handle.as_ptr(),
                FLAGS, RD_KAFKA_MSG_F_COPY as c_int,
                KEY, record.key.map_or(ptr::null(), str::as_ptr), record.key.map_or(0, str::len),
                VALUE, record.value.as_ptr(), record.value.len(),
                HEADER, ID_HEADER.as_ptr(), id.as_ptr(), id.len().cast_signed(),
                HEADER, TOPIC_HEADER.as_ptr(), mqtt_topic.as_ptr(), mqtt_topic.len().cast_signed(),
                TIMESTAMP, time_ms,
                OPAQUE, place as *mut c_void,
                END,
            )
        };
        match Code::from(outcome) {
            Code::NoError => Ok(()),
            code => Err(code),
        }
    }
}

impl Drop for TopicHandle {
    fn drop(&mut self) {
        // SAFETY: the handle is ours, and its producer is still live.
        unsafe { rd_kafka_topic_destroy(self.handle.as_ptr()) };
    }
}
