//! A backlog drained to librdkafka's mock cluster, beside a bare producer of the same records.
//!
//! Thadam is timed from its start to its exit. The bare producer has its records ready in memory,
//! and waits for no acknowledgement until the end.

use std::collections::HashSet;
use std::path::Path;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::RDKafkaErrorCode::QueueFull;
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::mocking::MockCluster;
use rdkafka::producer::{BaseRecord, DefaultProducerContext, Producer, ThreadedProducer};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};
use serde_json::{Value, json};

use crate::config::plugin;
use crate::fields::USUAL_BYTES;
use crate::figures::Figures;
use crate::job::{self, Job, by_pump};
use crate::readings::of_pumps;
use crate::scale::{SIZES, Scale};
use crate::scenario::Scenario;

const EVENTS: u64 = 1_000_000;
const TOPIC: &str = "readings";
const PARTITIONS: i32 = 12;
const PATIENCE: Duration = Duration::from_secs(10);

/// Those of the sink's settings that bear on speed.
const SETTINGS: [(&str, &str); 7] = [
    ("acks", "all"),
    ("enable.idempotence", "true"),
    ("enable.gapless.guarantee", "true"),
    ("message.timeout.ms", "0"),
    ("partitioner", "murmur2_random"),
    ("linger.ms", "1"),
    ("batch.size", "262144"),
];

struct Record<'a> {
    id: String,
    key: String,
    value: &'a str,
}

pub fn scenarios(scale: Scale) -> Vec<Scenario> {
    let count = scale.of(EVENTS) as usize;
    let uri = |number| format!("s3://plant/camera-{}/{number:012}.jpg", number % 16);
    let sized = SIZES.map(|(size, bytes)| {
        Scenario::new(format!("kafka/json{size}"), move |thadam| {
            envelopes(thadam, scale.of_size(EVENTS, bytes), bytes)
        })
    });
    let others = [
        Scenario::new("kafka/raw", move |thadam| {
            untouched(thadam, "raw", of_pumps(count, USUAL_BYTES))
        }),
        Scenario::new("kafka/object-ref", move |thadam| {
            untouched(thadam, "object_ref", (0..count).map(uri))
        }),
    ];
    sized.into_iter().chain(others).collect()
}

fn envelopes(thadam: &Path, count: usize, bytes: usize) -> Result<Figures> {
    let job = Job::backlog(thadam, count, bytes, by_pump())?;
    let envelopes = job.read("out")?;
    let records = envelopes.lines().map(record).collect::<Result<Vec<_>>>()?;

    let values = envelopes.lines().collect();
    let ours = on_cluster(&values, |bootstrap| {
        job.run(thadam, sink(bootstrap, json!({ "key": "{pump}" })), count)
    })?;
    let took = on_cluster(&values, |bootstrap| send_bare(bootstrap, &records))?;
    Ok(ours.beside_bare(count, took))
}

/// Captured and delivered in one run, with the payload as it came.
fn untouched(thadam: &Path, decode: &str, lines: impl Iterator<Item = String>) -> Result<Figures> {
    let lines: Vec<_> = lines.collect();
    let job = Job::new(lines.iter(), vec![json!({ "decode": decode })])?;
    on_cluster(&lines.iter().map(String::as_str).collect(), |bootstrap| {
        job.run(thadam, sink(bootstrap, json!({ "payload": "raw" })), lines.len())
    })
}

fn sink(bootstrap: &str, mut config: Value) -> Value {
    (config["bootstrap"], config["topic"]) = (bootstrap.into(), TOPIC.into());
    plugin("kafka", "kafka", config)
}

fn record(value: &str) -> Result<Record<'_>> {
    let envelope: Value = serde_json::from_str(value)?;
    let text =
        |name| envelope[name].as_str().map(str::to_owned).context("an envelope lacks a member");
    Ok(Record { id: text("_event_id")?, key: text("pump")?, value })
}

/// Runs `send` on a new cluster, which must then have had a record for each of `values`. It keeps
/// only the newest, so those are the ones that are read back.
fn on_cluster<T>(values: &HashSet<&str>, send: impl FnOnce(&str) -> Result<T>) -> Result<T> {
    let cluster = MockCluster::new(1)?;
    cluster.create_topic(TOPIC, PARTITIONS, 1)?;
    let bootstrap = cluster.bootstrap_servers();
    let outcome = send(&bootstrap)?;

    let reader: BaseConsumer = ClientConfig::new()
        .set("bootstrap.servers", &bootstrap)
        .set("group.id", "bench")
        .create()?;
    let (mut kept, mut arrived, mut places) = (0, 0, TopicPartitionList::new());
    for partition in 0..PARTITIONS {
        let (start, end) = reader.fetch_watermarks(TOPIC, partition, PATIENCE)?;
        places.add_partition_offset(TOPIC, partition, Offset::Offset(start))?;
        (kept, arrived) = (kept + end - start, arrived + end);
    }
    ensure!(arrived == values.len() as i64, "{arrived} records arrived, of {}", values.len());
    reader.assign(&places)?;
    let mut unread = values.clone();
    for _ in 0..kept {
        let record = reader.poll(PATIENCE).context("a record cannot be read back")??;
        let value = str::from_utf8(record.payload().unwrap_or_default())?;
        ensure!(unread.remove(value), "a record was altered or repeated: {value}");
    }
    Ok(outcome)
}

fn send_bare(bootstrap: &str, records: &[Record<'_>]) -> Result<Duration> {
    let began = Instant::now();
    let settings = SETTINGS.into_iter().chain([("bootstrap.servers", bootstrap)]);
    let settings: ClientConfig =
        settings.map(|(name, value)| (name.into(), value.into())).collect();
    let producer: ThreadedProducer<DefaultProducerContext> = settings.create()?;
    // As the sink does. librdkafka would otherwise start by waiting on its timers.
    for _ in 0..2 {
        producer.client().fetch_metadata(Some(TOPIC), PATIENCE)?;
    }
    for record in records {
        let headers = OwnedHeaders::new_with_capacity(2)
            .insert(Header { key: "thadam-event-id", value: Some(&record.id) })
            .insert(Header { key: "mqtt-topic", value: Some(job::TOPIC) });
        let mut next =
            BaseRecord::to(TOPIC).key(&record.key).payload(record.value).headers(headers);
        while let Err((error, refused)) = producer.send(next) {
            ensure!(error.rdkafka_error_code() == Some(QueueFull), error);
            sleep(Duration::from_millis(1));
            next = refused;
        }
    }
    while producer.in_flight_count() > 0 {
        sleep(Duration::from_millis(1));
    }
    Ok(began.elapsed())
}
