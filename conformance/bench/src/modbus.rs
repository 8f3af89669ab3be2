//! Polls a Modbus TCP device as fast as it answers, into a file.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use tempfile::TempDir;
use thadam_loopback::modbus::Device;

use crate::figures::Figures;
use crate::job::to_file;
use crate::process::Process;
use crate::scenario::Scenario;

/// Each unit's floats, which take two requests. The first is the number of the poll.
const POINTS: u64 = 100;

/// The first two ask for 100,000 points a second.
pub fn scenarios(most: u64) -> Vec<Scenario> {
    let shapes = [
        ("modbus/10-units", 10, "10ms", 2_000_000),
        ("modbus/100-units", 100, "100ms", 2_000_000),
        ("modbus/flat-out", 10, "1ms", 10_000_000),
    ];
    let scenario = |(name, units, every, points): (_, u64, _, u64)| {
        let polls = points.min(most).div_ceil(POINTS).next_multiple_of(units);
        Scenario::new(name, move |thadam| poll(thadam, units, every, polls))
    };
    shapes.map(scenario).into()
}

fn value(poll: u64, point: u64) -> f32 {
    if point == 0 { poll as f32 } else { ((poll * 31 + point * 977) % 40_000) as f32 / 8.0 }
}

/// It answers `polls` polls, and then keeps the next request waiting.
fn device(polls: u64, asked: Arc<AtomicU64>) -> Result<Device> {
    let device = Device::tcp()?;
    device.script(move |request, reply| {
        let first = u64::from(request.address / 2);
        let poll = asked.fetch_add((first == 0).into(), SeqCst) - u64::from(first > 0);
        if poll < polls {
            let points = first..first + u64::from(request.count / 2);
            reply.body = vec![request.unit, request.function, 2 * request.count as u8];
            reply.body.extend(points.flat_map(|point| value(poll, point).to_be_bytes()));
        }
    });
    Ok(device)
}

fn poll(thadam: &Path, units: u64, every: &str, polls: u64) -> Result<Figures> {
    let (folder, asked) = (TempDir::new()?, Arc::new(AtomicU64::new(0)));
    let device = device(polls, Arc::clone(&asked))?;
    let path = |name| folder.path().join(name);
    let point = |n| json!({ "name": format!("p{n}"), "reference": 40001 + 2 * n, "type": "f32" });
    let points = Vec::from_iter((0..POINTS).map(point));
    let listed = Vec::from_iter((1..=units).map(|unit| json!({ "unit": unit, "points": points })));
    let source = json!({ "url": device.url(), "every": every, "timeout": "1m", "units": listed });
    let config = json!({
        "version": 1,
        "pipeline": { "name": "bench", "data_dir": "data" },
        "sources": [{ "id": "in", "kind": "modbus", "config": source }],
        "datasets": [{ "id": "all", "match": { "source": "in" }, "identity": { "unit": "{topic.1}" } }],
        "sinks": [to_file("file")],
    });
    fs::write(path("pipeline.yaml"), config.to_string())?;

    let subject =
        Process::start(Command::new(thadam).arg("run").arg(path("pipeline.yaml")), &path("log"))?;
    subject.wait_for("the first poll", 1, || asked.load(SeqCst))?;
    let (began, cpu) = (Instant::now(), subject.cpu()?);
    subject.wait_for("polling", polls + 1, || asked.load(SeqCst))?;
    subject.wait_for("delivery", polls, || lines_written(&path("out")))?;
    let (elapsed, cpu, peak_mib) = (began.elapsed(), subject.cpu()? - cpu, subject.peak_mib()?);
    check(&path("out"), units, polls)?;
    let points = (polls * POINTS) as f64;
    let per_point = |time: Duration| time.as_secs_f64() * 1e6 / points;
    Ok(Figures::default()
        .with("points/s", points / elapsed.as_secs_f64())
        .with("µs CPU/point", per_point(cpu))
        .with("MiB peak", peak_mib))
}

/// By the number of the poll in the last line, so that the file need not be read whole.
fn lines_written(out: &Path) -> u64 {
    let last = || {
        let (file, mut tail) = (File::open(out).ok()?, [0; 4096]);
        let start = file.metadata().ok()?.len().saturating_sub(tail.len() as u64);
        let count = file.read_at(&mut tail, start).ok()?;
        let line = tail[..count].rsplit(|byte| *byte == b'\n').nth(1)?;
        serde_json::from_slice::<Value>(line).ok()?["p0"].as_f64()
    };
    last().map_or(0, |poll| poll as u64 + 1)
}

fn check(out: &Path, units: u64, polls: u64) -> Result<()> {
    let names = Vec::from_iter((0..POINTS).map(|point| format!("p{point}")));
    let mut poll = 0;
    for line in BufReader::new(File::open(out)?).lines() {
        let event: Value = serde_json::from_str(&line?)?;
        let has = |(point, name): (u64, &String)| {
            event[name].as_f64().map(|it| it as f32) == Some(value(poll, point))
        };
        let is_right = event["_quality_status"] == "good"
            && event["unit"] == (poll % units + 1).to_string().as_str()
            && (0..).zip(&names).all(has);
        ensure!(is_right, "poll {poll} is wrong: {event}");
        poll += 1;
    }
    ensure!(poll == polls, "{poll} of {polls} polls were delivered");
    Ok(())
}
