//! Scenarios that read a file: each way of decoding, a flood of rejects, and the clients table.

use std::path::Path;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::fields::measurement_fields;
use crate::figures::{Figures, RATE};
use crate::job::{Job, ending_with, to_file};
use crate::readings::measurements;
use crate::scenario::Scenario;

const INPUT_BYTES: usize = 100 << 20;

/// The size of one sample's measurements, with its braces and comma.
const SAMPLE_BYTES: usize = 100;

#[derive(Clone, Copy)]
enum Shape {
    Passthrough,
    Typed,
    Nested,
    Exploded,
    Text,
}

pub fn scenarios() -> Vec<Scenario> {
    let shapes = [
        ("passthrough", Shape::Passthrough),
        ("typed", Shape::Typed),
        ("nested", Shape::Nested),
        ("exploded", Shape::Exploded),
        ("text", Shape::Text),
    ];
    let sized = |(name, shape): (&'static str, Shape)| {
        [("100B", 100), ("2KB", 2000), ("200KB", 200_000)].map(|(size, bytes)| {
            Scenario::new(format!("file/{name}-{size}"), move |thadam| {
                decode(thadam, shape, bytes, 0)
            })
        })
    };
    let others = [
        Scenario::new("file/1000-other-datasets", |thadam| {
            decode(thadam, Shape::Passthrough, 100, 1000)
        }),
        Scenario::new("file/rejects", rejects),
        Scenario::new("file/modbee-clients", clients),
    ];
    shapes.into_iter().flat_map(sized).chain(others).collect()
}

impl Shape {
    /// A message of about `bytes`, and how the envelope of each of its events must end.
    fn message(self, random: &mut fastrand::Rng, bytes: usize) -> (String, Vec<String>) {
        let mut object = |bytes| format!("{{{}}}", measurements(random, bytes));
        let (samples, message) = match self {
            Self::Nested | Self::Exploded => {
                let samples: Vec<_> = (0..bytes / SAMPLE_BYTES).map(|_| object(0)).collect();
                let message = format!(r#"{{"samples":[{}]}}"#, samples.join(","));
                (samples, message)
            }
            _ => (Vec::new(), object(bytes)),
        };
        let members = |object: &String| object[1..].to_owned();
        let endings = match self {
            Self::Exploded => samples.iter().map(members).collect(),
            Self::Text => vec![ending_with("value", &message)],
            _ => vec![members(&message)],
        };
        (message, endings)
    }

    fn dataset(self, sample: &str) -> Result<Value> {
        Ok(match self {
            Self::Passthrough => json!({}),
            Self::Text => json!({ "decode": "text" }),
            Self::Nested => {
                json!({ "fields": [{ "name": "samples", "type": "list<record>", "fields": measurement_fields() }] })
            }
            Self::Exploded => {
                json!({ "explode": { "path": "/samples" }, "fields": measurement_fields() })
            }
            Self::Typed => {
                let members: serde_json::Map<String, Value> = serde_json::from_str(sample)?;
                let field = |(name, value): (&String, &Value)| {
                    let kind = match value {
                        Value::String(_) => "str",
                        Value::Bool(_) => "bool",
                        _ if value.is_u64() => "u64",
                        _ => "f64",
                    };
                    json!({ "name": name, "type": kind })
                };
                json!({ "fields": members.iter().map(field).collect::<Vec<_>>() })
            }
        })
    }
}

fn decode(thadam: &Path, shape: Shape, bytes: usize, other_datasets: usize) -> Result<Figures> {
    let mut random = fastrand::Rng::with_seed(2);
    let pool: Vec<_> = (0..(2 << 20) / bytes).map(|_| shape.message(&mut random, bytes)).collect();
    let (sample, events_each, messages) = (&pool[0].0, pool[0].1.len(), INPUT_BYTES / bytes);
    let datasets = [vec![shape.dataset(sample)?], vec![json!({}); other_datasets]].concat();
    let job = Job::new(pool.iter().map(|(line, _)| line).cycle().take(messages), datasets)?;
    let events = messages * events_each;
    let figures = job.run(thadam, to_file("file"), events)?;
    job.expect_lines("out", pool.iter().flat_map(|(_, endings)| endings).cycle().take(events))?;
    let bytes_each = sample.len() as f64 / events_each as f64;
    let rate = figures.get(RATE).unwrap_or_default();
    Ok(figures.with("MB/s in", rate * bytes_each / 1e6))
}

fn rejects(thadam: &Path) -> Result<Figures> {
    const LINES: usize = 1_000_000;
    let mut random = fastrand::Rng::with_seed(3);
    let lines: Vec<_> = (0..LINES).map(|_| measurements(&mut random, 0)).collect();
    let job = Job::new(lines.iter(), vec![json!({})])?;
    let figures = job.run(thadam, to_file("file"), LINES)?;
    let listing = job.time(thadam, &["quarantine", "list", "--json"], "listed", LINES)?;
    job.expect_lines("listed", lines.iter().map(|line| ending_with("payload", line)))?;
    Ok(figures.with("entries listed/s", listing.get(RATE).unwrap_or_default()))
}

/// 100,000 clients connect and subscribe, lose their links, and all come back.
fn clients(thadam: &Path) -> Result<Figures> {
    const CLIENTS: usize = 100_000;
    let connected = r#""event":"connected","resumed":false"#;
    let subscribed = r#""event":"subscribed","filter":"plant/cmd/#","qos":1"#;
    let waves =
        [connected, subscribed, r#""event":"disconnected","reason":141"#, connected, subscribed];
    let now = std::time::UNIX_EPOCH.elapsed()?.as_millis();
    let wave = |members| {
        (0..CLIENTS).map(move |pump| {
            format!(r#"{{{members},"clientid":"pump-{pump}","username":"plant","time":{now}}}"#)
        })
    };
    let job = Job::new(waves.into_iter().flat_map(wave), vec![json!({})])?;
    let figures = job.run(thadam, to_file("modbee_clients"), waves.len() * CLIENTS)?;
    let table = job.read("out")?.replace(' ', "");
    let back = table.matches(r#""connected":true"#).count();
    ensure!(back == CLIENTS, "the table has {back} connected clients, not {CLIENTS}");
    Ok(figures)
}
