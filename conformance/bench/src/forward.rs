//! A backlog sent by `mqtt_forward` to a second Thadam, which unpacks it into a file.
//!
//! The first is timed from its start to its exit, and the second's figures follow.

use std::path::Path;

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use thadam_loopback::Port;

use crate::config::{mqtt_listen, plugin};
use crate::figures::Figures;
use crate::job::{Job, by_pump};
use crate::recorder::Recorder;
use crate::scale::{SIZES, Scale};
use crate::scenario::Scenario;

pub fn scenarios(scale: Scale) -> Vec<Scenario> {
    let packed = |compression| json!({ "payload": "json", "pack": { "compression": compression } });
    let inflated = |compression| json!({ "decode": "envelope", "decompress": compression });
    let ways = [
        ("raw", json!({}), json!({})),
        ("packs", packed("none"), json!({ "decode": "envelope" })),
        ("gzip", packed("gzip"), inflated("gzip")),
        ("zstd", packed("zstd"), inflated("zstd")),
    ];
    let sized = |(name, sink, dataset): (&'static str, Value, Value)| {
        SIZES.map(|(size, bytes)| {
            let (sink, dataset) = (sink.clone(), dataset.clone());
            let count = scale.of_size(500_000, bytes);
            Scenario::new(format!("forward/{name}{size}"), move |thadam| {
                let job = Job::backlog(thadam, count, bytes, by_pump())?;
                forward(thadam, &job, count, sink.clone(), dataset.clone())
            })
        })
    };
    ways.into_iter().flat_map(sized).collect()
}

fn forward(
    thadam: &Path,
    job: &Job,
    count: usize,
    mut sink: Value,
    mut dataset: Value,
) -> Result<Figures> {
    let (port, is_raw) = (Port::reserve()?, sink.get("pack").is_none());
    (dataset["id"], dataset["match"]) = ("far".into(), json!({ "source": "in" }));
    dataset["identity"] = by_pump()["identity"].take();
    let far = Recorder::start(thadam, mqtt_listen(&port), &[dataset])?;
    far.subject.wait_to_listen(port.address())?;

    (sink["url"], sink["client_id"]) = (format!("mqtt://{}", port.address()).into(), "near".into());
    let figures = job.run(thadam, plugin("uplink", "mqtt_forward", sink), count)?;
    far.wait_for(count as u64, "n")?;
    // A raw message is a new event at the far end, with an id and times of its own.
    let kept = |line| if is_raw { from_pump(line) } else { line };
    let (sent, arrived) = (job.read("out")?, std::fs::read_to_string(&far.out)?);
    let is_intact = arrived.lines().map(kept).eq(sent.lines().map(kept));
    ensure!(is_intact, "an event is missing, altered or repeated");
    Ok(figures
        .with("far µs CPU/event", far.subject.cpu()?.as_secs_f64() * 1e6 / count as f64)
        .with("far MiB peak", far.subject.peak_mib()?))
}

fn from_pump(envelope: &str) -> &str {
    &envelope[envelope.find(r#""pump":"#).unwrap_or(0)..]
}
