//! Scenarios that read a file: each way of decoding, a flood of rejects, and the clients table.

use std::path::Path;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::config::to_file;
use crate::fields::{USUAL_BYTES, measurement_fields};
use crate::figures::{Figures, RATE};
use crate::format::Format;
use crate::job::{Job, ending_with};
use crate::readings::measurements;
use crate::scale::{SIZES, Scale};
use crate::scenario::Scenario;

/// About 100 MB, at every size.
const READINGS: u64 = 750_000;

/// The size of one sample's measurements, with its braces and comma.
const SAMPLE_BYTES: usize = 100;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Shape {
    Passthrough,
    Typed,
    Nested,
    Exploded,
    Text,
    /// The source's `format: csv`.
    Csv,
}

pub fn scenarios(scale: Scale) -> Vec<Scenario> {
    let shapes = [
        ("passthrough", Shape::Passthrough),
        ("typed", Shape::Typed),
        ("nested", Shape::Nested),
        ("exploded", Shape::Exploded),
        ("text", Shape::Text),
        ("csv", Shape::Csv),
    ];
    let sized = |(name, shape): (&'static str, Shape)| {
        // The source looks for a header in the first 64 KiB, which the widest would not fit.
        let sizes =
            SIZES.into_iter().filter(move |(_, bytes)| shape != Shape::Csv || *bytes < 64 << 10);
        sizes.map(move |(size, bytes)| {
            Scenario::new(format!("file/{name}{size}"), move |thadam| {
                decode(thadam, scale, shape, bytes, 0)
            })
        })
    };
    let others = [
        Scenario::new("file/1000-other-datasets", move |thadam| {
            decode(thadam, scale, Shape::Passthrough, USUAL_BYTES, 1000)
        }),
        Scenario::new("file/rejects", move |thadam| {
            rejects(thadam, scale.at_most(1_000_000) as usize)
        }),
        Scenario::new("file/modbee-clients", move |thadam| {
            clients(thadam, scale.at_most(100_000) as usize)
        }),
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
            Self::Csv => vec![members(&message).replace("false", r#""false""#)],
            _ => vec![members(&message)],
        };
        (message, endings)
    }

    fn dataset(self, sample: &str) -> Result<Value> {
        Ok(match self {
            Self::Passthrough | Self::Csv => json!({}),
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

fn decode(
    thadam: &Path,
    scale: Scale,
    shape: Shape,
    bytes: usize,
    other_datasets: usize,
) -> Result<Figures> {
    let mut random = fastrand::Rng::with_seed(2);
    let pool: Vec<_> = (0..(2 << 20) / bytes).map(|_| shape.message(&mut random, bytes)).collect();
    let (sample, events_each, messages) =
        (&pool[0].0, pool[0].1.len(), scale.of_size(READINGS, bytes));
    let datasets = [vec![shape.dataset(sample)?], vec![json!({}); other_datasets]].concat();
    let job = match shape {
        Shape::Csv => csv_job(pool.iter().map(|(line, _)| line), messages, datasets)?,
        _ => Job::new(pool.iter().map(|(line, _)| line).cycle().take(messages), datasets)?,
    };
    let events = messages * events_each;
    let figures = job.run(thadam, to_file("file"), events)?;
    job.expect_lines("out", pool.iter().flat_map(|(_, endings)| endings).cycle().take(events))?;
    let bytes_each = sample.len() as f64 / events_each as f64;
    let rate = figures.get(RATE).unwrap_or_default();
    Ok(figures.with("MB/s in", rate * bytes_each / 1e6))
}

/// Its file has a header, and a row for each of so many objects, which it takes in turn.
fn csv_job<'a>(
    objects: impl Iterator<Item = &'a String>,
    count: usize,
    datasets: Vec<Value>,
) -> Result<Job> {
    let objects: Vec<serde_json::Map<_, _>> =
        objects.map(|object| object.parse()).collect::<Result<_, _>>()?;
    let header = Vec::from_iter(objects[0].keys().map(String::as_str)).join(",");
    let rows = Vec::from_iter(objects.iter().map(Format::row));
    let mut job = Job::new([&header].into_iter().chain(rows.iter().cycle().take(count)), datasets)?;
    job.source["config"]["format"] = "csv".into();
    Ok(job)
}

fn rejects(thadam: &Path, count: usize) -> Result<Figures> {
    let mut random = fastrand::Rng::with_seed(3);
    let lines: Vec<_> = (0..count).map(|_| measurements(&mut random, 0)).collect();
    let job = Job::new(lines.iter(), vec![json!({})])?;
    let figures = job.run(thadam, to_file("file"), count)?;
    let listing = job.time(thadam, &["quarantine", "list", "--json"], "listed", count)?;
    job.expect_lines("listed", lines.iter().map(|line| ending_with("payload", line)))?;
    Ok(figures.with("entries listed/s", listing.get(RATE).unwrap_or_default()))
}

/// The clients connect and subscribe, lose their links, and all come back.
fn clients(thadam: &Path, count: usize) -> Result<Figures> {
    let connected = r#""event":"connected","resumed":false"#;
    let subscribed = r#""event":"subscribed","filter":"plant/cmd/#","qos":1"#;
    let waves =
        [connected, subscribed, r#""event":"disconnected","reason":141"#, connected, subscribed];
    let now = std::time::UNIX_EPOCH.elapsed()?.as_millis();
    let wave = |members| {
        (0..count).map(move |pump| {
            format!(r#"{{{members},"clientid":"pump-{pump}","username":"plant","time":{now}}}"#)
        })
    };
    let job = Job::new(waves.into_iter().flat_map(wave), vec![json!({})])?;
    let figures = job.run(thadam, to_file("modbee_clients"), waves.len() * count)?;
    let table = job.read("out")?.replace(' ', "");
    let back = table.matches(r#""connected":true"#).count();
    ensure!(back == count, "the table has {back} connected clients, not {count}");
    Ok(figures)
}
