//! Times `thadam` draining a backlog to Kafka, beside a bare librdkafka producer that sends the
//! same records with the same settings to the same mock cluster.
//!
//! ```text
//! cargo build --release
//! cargo run --release -p thadam-kafka --example throughput -- target/release/thadam [EVENTS]
//! ```
//!
//! Thadam is timed from its start to its exit. The bare producer has its records ready in memory,
//! and never waits for an acknowledgement until the end.

use std::error::Error;
use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;
use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};

use rdkafka::ClientConfig;
use rdkafka::error::RDKafkaErrorCode::QueueFull;
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::mocking::MockCluster;
use rdkafka::producer::{
    BaseProducer, BaseRecord, DefaultProducerContext, Producer, ThreadedProducer,
};
use serde_json::Value;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const TOPIC: &str = "readings";
const MQTT_TOPIC: &str = "robots/imu";
const PARTITIONS: i32 = 12;
const ROUNDS: usize = 3;

/// The sink's own, as `src/properties.rs` has them.
const SETTINGS: &[(&str, &str)] = &[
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

fn main() -> Result<()> {
    let mut args = std::env::args().skip(1);
    let thadam = fs::canonicalize(args.next().ok_or("usage: throughput THADAM [EVENTS]")?)?;
    let events: u32 = args.next().map_or(Ok(1_000_000), |count| count.parse())?;
    let folder = tempfile::tempdir()?;
    let folder = folder.path();

    // The WAL keeps what it has delivered, so each sink with a new id finds all of it waiting.
    write_readings(&folder.join("readings.jsonl"), events)?;
    run(&thadam, folder, "{ id: copy, kind: file, config: { path: envelopes.jsonl } }")?;
    let envelopes = fs::read_to_string(folder.join("envelopes.jsonl"))?;
    let records = envelopes.lines().map(record).collect::<Result<Vec<_>>>()?;

    let cluster = MockCluster::new(1)?;
    cluster.create_topic(TOPIC, PARTITIONS, 1)?;
    let bootstrap = cluster.bootstrap_servers();

    println!(
        "{events} events of {} bytes, {PARTITIONS} partitions",
        envelopes.len() / records.len().max(1)
    );
    println!("{:>6} {:>12} {:>12} {:>7}", "round", "thadam/s", "bare/s", "ratio");
    let mut ratios = Vec::new();
    for round in 1..=ROUNDS {
        let sink = format!(
            "{{ id: kafka-{round}, kind: kafka, config: \
             {{ bootstrap: '{bootstrap}', topic: {TOPIC}, key: '{{robot}}' }} }}"
        );
        let ours = rate(&bootstrap, events, || run(&thadam, folder, &sink))?;
        let bare = rate(&bootstrap, events, || send_bare(&bootstrap, &records))?;
        println!("{round:>6} {ours:>12.0} {bare:>12.0} {:>6.0}%", 100.0 * ours / bare);
        ratios.push(ours / bare);
    }
    ratios.sort_by(f64::total_cmp);
    println!("median: {:.0}% of the bare producer", 100.0 * ratios[ROUNDS / 2]);
    Ok(())
}

fn write_readings(path: &Path, events: u32) -> Result<()> {
    let mut file = BufWriter::new(File::create(path)?);
    for n in 0..events {
        let wave = |period: f64| (f64::from(n) / period).sin();
        writeln!(
            file,
            r#"{{"robot":"r{}","seq":{n},"ax":{:.3},"ay":{:.3},"az":{:.3},"gx":{:.3},"gy":{:.3},"gz":{:.3},"temp":{:.2},"state":"moving"}}"#,
            n % 100,
            wave(3.0),
            wave(5.0),
            9.8 + wave(7.0),
            wave(11.0),
            wave(13.0),
            wave(17.0),
            40.0 + wave(1000.0),
        )?;
    }
    Ok(file.flush()?)
}

fn record(value: &str) -> Result<Record<'_>> {
    let envelope: Value = serde_json::from_str(value)?;
    let text = |name| envelope[name].as_str().map(str::to_owned).ok_or("a member is missing");
    Ok(Record { id: text("_event_id")?, key: text("robot")?, value })
}

/// Runs the pipeline until its one sink has delivered everything.
fn run(thadam: &Path, folder: &Path, sink: &str) -> Result<()> {
    let config = format!(
        "version: 1
pipeline: {{ name: throughput, data_dir: data }}
sources: [{{ id: in, kind: file, config: {{ path: readings.jsonl, topic: {MQTT_TOPIC} }} }}]
datasets: [{{ id: imu, match: {{ source: in }}, identity: {{ robot: '{{/robot}}' }} }}]
sinks: [{sink}]
"
    );
    fs::write(folder.join("thadam.yaml"), config)?;
    let output = Command::new(thadam).args(["run", "thadam.yaml"]).current_dir(folder).output()?;
    if !output.status.success() {
        return Err(String::from_utf8_lossy(&output.stderr).into());
    }
    Ok(())
}

fn send_bare(bootstrap: &str, records: &[Record<'_>]) -> Result<()> {
    let mut settings = ClientConfig::new();
    for &(name, value) in SETTINGS.iter().chain(&[("bootstrap.servers", bootstrap)]) {
        settings.set(name, value);
    }
    let producer: ThreadedProducer<DefaultProducerContext> = settings.create()?;
    // As the sink does. librdkafka would otherwise start by waiting on its timers.
    for _ in 0..2 {
        producer.client().fetch_metadata(Some(TOPIC), Duration::from_secs(10))?;
    }
    for record in records {
        let headers = OwnedHeaders::new_with_capacity(2)
            .insert(Header { key: "thadam-event-id", value: Some(&record.id) })
            .insert(Header { key: "mqtt-topic", value: Some(MQTT_TOPIC) });
        let mut next =
            BaseRecord::to(TOPIC).key(&record.key).payload(record.value).headers(headers);
        while let Err((error, refused)) = producer.send(next) {
            if error.rdkafka_error_code() != Some(QueueFull) {
                return Err(error.into());
            }
            sleep(Duration::from_millis(1));
            next = refused;
        }
    }
    while producer.in_flight_count() > 0 {
        sleep(Duration::from_millis(1));
    }
    Ok(())
}

/// Events a second, once the cluster confirms that it has each of them once.
fn rate(bootstrap: &str, events: u32, send: impl FnOnce() -> Result<()>) -> Result<f64> {
    let before = stored(bootstrap)?;
    let began = Instant::now();
    send()?;
    let elapsed = began.elapsed();
    let arrived = stored(bootstrap)? - before;
    if arrived != i64::from(events) {
        return Err(format!("{arrived} records arrived, of {events}").into());
    }
    Ok(f64::from(events) / elapsed.as_secs_f64())
}

fn stored(bootstrap: &str) -> Result<i64> {
    let client: BaseProducer = ClientConfig::new().set("bootstrap.servers", bootstrap).create()?;
    let end =
        |partition| client.client().fetch_watermarks(TOPIC, partition, Duration::from_secs(10));
    (0..PARTITIONS).map(|partition| Ok(end(partition)?.1)).sum()
}
