//! Scenarios that read 100,000 pumps' readings from a file, and deliver a dataset derived from them.

use std::collections::HashSet;
use std::path::Path;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::config::to_file;
use crate::figures::Figures;
use crate::job::Job;
use crate::recorder::Recorder;
use crate::scale::Scale;
use crate::scenario::Scenario;

const PUMPS: u64 = 100_000;

/// In each round every pump sends a reading, with an `rpm` that is one more than its last.
const ROUNDS: u64 = 12;
const ROUNDS_A_MINUTE: u64 = 4;

/// The start of a minute in the past, in seconds: 22:14 UTC.
const FIRST_TIME: u64 = 1_700_000_040;

type Measure = fn(&Path, u64) -> Result<Figures>;

pub fn scenarios(scale: Scale) -> Vec<Scenario> {
    let pumps = scale.of(PUMPS * ROUNDS) / ROUNDS;
    let steps: [(&str, Measure); 5] = [
        ("none", underived),
        ("on_change", on_change),
        ("sample", sample),
        ("aggregate", aggregate),
        ("silence", silence),
    ];
    let scenario = |(name, measure): (&str, Measure)| {
        Scenario::new(format!("derived/{name}"), move |thadam| measure(thadam, pumps))
    };
    steps.map(scenario).into()
}

fn underived(thadam: &Path, pumps: u64) -> Result<Figures> {
    let (job, figures) = run(thadam, pumps, None)?;
    job.expect_lines("out", readings(pumps, 1).map(ending))?;
    Ok(figures)
}

/// Every third reading is beyond the deadband.
fn on_change(thadam: &Path, pumps: u64) -> Result<Figures> {
    let derived = json!({ "from": "set-0", "on_change": { "fields": { "rpm": 2.5 } } });
    let (job, figures) = run(thadam, pumps, Some(derived))?;
    job.expect_lines("out", readings(pumps, 3).map(ending))?;
    Ok(figures)
}

fn sample(thadam: &Path, pumps: u64) -> Result<Figures> {
    let derived = json!({ "from": "set-0", "sample": { "every": "1m" } });
    let (job, figures) = run(thadam, pumps, Some(derived))?;
    job.expect_lines("out", readings(pumps, ROUNDS_A_MINUTE as usize).map(ending))?;
    Ok(figures)
}

/// The file is followed, since only a running source can be quiet. That wait leaves no rate to give.
fn silence(thadam: &Path, pumps: u64) -> Result<Figures> {
    let mut job = job(pumps, Some(json!({ "from": "set-0", "silence": { "after": "10s" } })))?;
    job.source["config"]["follow"] = true.into();
    let recorder = Recorder::start(thadam, job.source.clone(), &job.datasets)?;
    // Nothing comes out for as long as the input takes, so until then the WAL shows the progress.
    recorder.subject.wait_for("capture", u64::MAX, || match std::fs::metadata(&recorder.out) {
        Ok(out) if out.len() > 0 => u64::MAX,
        _ => recorder.subject.written_bytes().unwrap_or(0),
    })?;
    let lines = |text: Vec<u8>| memchr::memchr_iter(b'\n', &text).count() as u64;
    recorder
        .subject
        .wait_for("silence", pumps, || std::fs::read(&recorder.out).map_or(0, lines))?;
    let mut due: HashSet<_> = (0..pumps).map(|pump| format!("pump-{pump}")).collect();
    for event in recorder.events()? {
        let event = event?;
        let is_due = due.remove(event["pump"].as_str().unwrap_or_default());
        ensure!(is_due && event["silent"] == true, "this event is wrong, or a repeat: {event}");
    }
    Ok(Figures::default()
        .with_cpu(pumps * ROUNDS, recorder.subject.cpu()?)
        .with("MiB peak", recorder.subject.peak_mib()?))
}

/// Windows of different pumps may come in any order.
fn aggregate(thadam: &Path, pumps: u64) -> Result<Figures> {
    let step = json!({ "every": "1m", "fields": { "rpm": ["mean", "min", "max"] } });
    let (job, figures) = run(thadam, pumps, Some(json!({ "from": "set-0", "aggregate": step })))?;
    let window = |(round, pump)| {
        let (min, max) = (rpm(round, pump), rpm(round + ROUNDS_A_MINUTE - 1, pump));
        let (minute, mean) = (14 + round / ROUNDS_A_MINUTE, (min + max) as f64 / 2.0);
        format!("22:{minute}:00 good pump-{pump} {ROUNDS_A_MINUTE} {mean} {min} {max}")
    };
    let mut due: HashSet<_> = readings(pumps, ROUNDS_A_MINUTE as usize).map(window).collect();
    for line in job.read("out")?.lines() {
        let event: Value = serde_json::from_str(line)?;
        let [time, quality, pump] = ["_event_time", "_quality_status", "pump"]
            .map(|name| event[name].as_str().unwrap_or_default());
        let [count, mean, min, max] = ["count", "rpm_mean", "rpm_min", "rpm_max"]
            .map(|name| event[name].as_f64().unwrap_or(f64::NAN));
        let time = time.get(11..19).unwrap_or_default();
        let window = format!("{time} {quality} {pump} {count} {mean} {min} {max}");
        ensure!(due.remove(&window), "this window is wrong, or a repeat: {line}");
    }
    ensure!(due.is_empty(), "{} windows are missing", due.len());
    Ok(figures)
}

/// The rate is that of the readings, however few events come of them.
fn run(thadam: &Path, pumps: u64, derived: Option<Value>) -> Result<(Job, Figures)> {
    let mut sink = to_file("file");
    sink["config"]["datasets"] = json!([if derived.is_some() { "set-1" } else { "set-0" }]);
    let job = job(pumps, derived)?;
    let figures = job.run(thadam, sink, (pumps * ROUNDS) as usize)?;
    Ok((job, figures))
}

fn job(pumps: u64, mut derived: Option<Value>) -> Result<Job> {
    if let Some(derived) = &mut derived {
        derived["max_keys"] = pumps.max(PUMPS).into();
    }
    let line = |(round, pump)| {
        let (at, rpm) = (FIRST_TIME + round * 60 / ROUNDS_A_MINUTE, rpm(round, pump));
        format!(r#"{{"id":"pump-{pump}","at":{at},"rpm":{rpm}}}"#)
    };
    let typed = json!({
        "identity": { "pump": "{/id}" },
        "time": { "field": "/at", "unit": "s" },
        "fields": [{ "name": "rpm", "type": "u16" }],
    });
    Job::new(readings(pumps, 1).map(line), [typed].into_iter().chain(derived).collect())
}

/// The round and the pump of each reading, in every so many rounds.
fn readings(pumps: u64, every: usize) -> impl Iterator<Item = (u64, u64)> {
    (0..ROUNDS).step_by(every).flat_map(move |round| (0..pumps).map(move |pump| (round, pump)))
}

fn rpm(round: u64, pump: u64) -> u64 {
    1000 + pump % 997 + round
}

fn ending((round, pump): (u64, u64)) -> String {
    format!(r#""pump":"pump-{pump}","rpm":{}}}"#, rpm(round, pump))
}
