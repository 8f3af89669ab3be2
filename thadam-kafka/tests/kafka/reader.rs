//! Reads a topic back.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use conformance::{PATIENCE, json};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::message::{BorrowedMessage, Headers};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};

#[derive(Clone, Debug)]
pub struct Record {
    pub partition: i32,
    pub key: Option<String>,
    pub value: Option<Vec<u8>>,
    pub headers: BTreeMap<String, String>,
    pub timestamp_ms: Option<i64>,
}

impl Record {
    pub fn json(&self) -> serde_json::Value {
        json(self.value.as_ref().unwrap())
    }

    /// The `n` of a reading.
    pub fn n(&self) -> usize {
        self.json()["n"].as_u64().unwrap() as usize
    }

    fn of(message: &BorrowedMessage<'_>) -> Self {
        let text = |bytes: &[u8]| String::from_utf8(bytes.to_vec()).unwrap();
        let headers = message.headers().into_iter().flat_map(Headers::iter);
        Self {
            partition: message.partition(),
            key: message.key().map(text),
            value: message.payload().map(<[u8]>::to_vec),
            headers: headers.map(|h| (h.key.to_owned(), text(h.value.unwrap()))).collect(),
            timestamp_ms: message.timestamp().to_millis(),
        }
    }
}

/// Every record of a topic, in order within each partition.
pub fn read(bootstrap: &str, topic: &str) -> Vec<Record> {
    let consumer: BaseConsumer = ClientConfig::new()
        .set("bootstrap.servers", bootstrap)
        .set("group.id", "thadam-test")
        .set("enable.auto.commit", "false")
        .set("enable.partition.eof", "true")
        .set("fetch.wait.max.ms", "10")
        .create()
        .unwrap();
    let metadata = consumer.fetch_metadata(Some(topic), PATIENCE).unwrap();
    let mut unfinished: Vec<i32> =
        metadata.topics()[0].partitions().iter().map(|p| p.id()).collect();
    let mut assignment = TopicPartitionList::new();
    for &partition in &unfinished {
        assignment.add_partition_offset(topic, partition, Offset::Offset(0)).unwrap();
    }
    consumer.assign(&assignment).unwrap();

    let (mut records, began) = (Vec::new(), Instant::now());
    while !unfinished.is_empty() {
        assert!(began.elapsed() < PATIENCE, "partitions {unfinished:?} of {topic} do not end");
        match consumer.poll(Duration::from_millis(100)) {
            Some(Ok(message)) => records.push(Record::of(&message)),
            Some(Err(KafkaError::PartitionEOF(ended))) => unfinished.retain(|&p| p != ended),
            Some(Err(_)) | None => {}
        }
    }
    records
}

pub fn numbers(records: &[Record]) -> Vec<usize> {
    records.iter().map(Record::n).collect()
}

/// As [`assert_all_in_order`], and that none was repeated.
#[track_caller]
pub fn assert_each_once(records: &[Record], count: usize) {
    assert_eq!(records.len(), count);
    assert_all_in_order(records, count);
}

/// Checks that readings `0..count` all arrived, and each key's for the first time in order.
#[track_caller]
pub fn assert_all_in_order(records: &[Record], count: usize) {
    let mut arrived = vec![false; count];
    let mut latest = BTreeMap::new();
    for record in records {
        let n = record.n();
        if !std::mem::replace(&mut arrived[n], true) {
            let earlier = latest.insert(&record.key, n);
            assert!(earlier < Some(n), "{n} came after {earlier:?} under {:?}", record.key);
        }
    }
    assert_eq!(arrived.iter().position(|arrived| !arrived), None, "a reading is missing");
}
