//! Polls a Modbus TCP device as fast as it answers, into a file.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::json;
use thadam_loopback::modbus::Device;

use crate::config::plugin;
use crate::figures::Figures;
use crate::recorder::Recorder;
use crate::scale::Scale;
use crate::scenario::Scenario;

/// Each unit's floats, which take two requests. The first is the number of the poll.
const POINTS: u64 = 100;

/// The first two ask for 100,000 points a second.
pub fn scenarios(scale: Scale) -> Vec<Scenario> {
    let shapes = [
        ("modbus/10-units", 10, "10ms", 2_000_000),
        ("modbus/100-units", 100, "100ms", 2_000_000),
        ("modbus/flat-out", 10, "1ms", 10_000_000),
    ];
    let scenario = |(name, units, every, points): (_, u64, _, u64)| {
        let polls = scale.of(points).div_ceil(POINTS).next_multiple_of(units);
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
    let asked = Arc::new(AtomicU64::new(0));
    let device = device(polls, Arc::clone(&asked))?;
    let point = |n| json!({ "name": format!("p{n}"), "reference": 40001 + 2 * n, "type": "f32" });
    let points = Vec::from_iter((0..POINTS).map(point));
    let listed = Vec::from_iter((1..=units).map(|unit| json!({ "unit": unit, "points": points })));
    let source = json!({ "url": device.url(), "every": every, "timeout": "1m", "units": listed });
    let dataset =
        json!({ "id": "all", "match": { "source": "in" }, "identity": { "unit": "{topic.1}" } });
    let recorder = Recorder::start(thadam, plugin("in", "modbus", source), &[dataset])?;

    let subject = &recorder.subject;
    subject.wait_for("the first poll", 1, || asked.load(SeqCst))?;
    let (began, cpu) = (Instant::now(), subject.cpu()?);
    subject.wait_for("polling", polls + 1, || asked.load(SeqCst))?;
    recorder.wait_for(polls, "p0")?;
    let (elapsed, cpu, peak_mib) = (began.elapsed(), subject.cpu()? - cpu, subject.peak_mib()?);
    check(&recorder, units, polls)?;
    let points = (polls * POINTS) as f64;
    let per_point = |time: Duration| time.as_secs_f64() * 1e6 / points;
    Ok(Figures::default()
        .with("points/s", points / elapsed.as_secs_f64())
        .with("µs CPU/point", per_point(cpu))
        .with("MiB peak", peak_mib))
}

fn check(recorder: &Recorder, units: u64, polls: u64) -> Result<()> {
    let names = Vec::from_iter((0..POINTS).map(|point| format!("p{point}")));
    let mut poll = 0;
    for event in recorder.events()? {
        let event = event?;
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
