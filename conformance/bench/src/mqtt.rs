//! Scenarios from an MQTT source to MQTT sinks.

use std::path::Path;
use std::sync::atomic::Ordering::SeqCst;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::json;

use crate::figures::{Figures, RATE};
use crate::fixture::Fixture;
use crate::load::{Load, Subject};
use crate::process::stored_bytes;
use crate::scale::Scale;
use crate::scenario::Scenario;

type Measure = fn(&Path, &Load) -> Result<Figures>;

pub fn scenarios(scale: Scale) -> Vec<Scenario> {
    let usual = Load::default;
    let until = |count| usual().until(count);
    let steady = Load { rate: Some(1000), ..until(5000) };
    let beside_bridge: [(&str, Measure, Load); 5] = [
        ("relay", flow, usual()),
        ("narrow", flow, Load { window: 20, ..usual() }),
        ("real-brokers", flow, Load { window: 20, real_brokers: true, ..until(200_000) }),
        ("steady", flow, steady.clone()),
        ("outage", outage, until(1_000_000)),
    ];
    let slow_disk = Load { sync_delay: Some(Duration::from_millis(10)), ..usual() };
    let alone: [(&str, Measure, Load); 19] = [
        ("far", flow, Load { round_trip: Some(Duration::from_millis(50)), ..until(20_000) }),
        ("steady-no-linger", flow, Load { wal: json!({ "linger": 0 }), ..steady }),
        ("tls", flow, Load { tls: true, ..usual() }),
        ("mqtt-3.1.1", flow, Load { protocol: "v311", ..usual() }),
        ("qos-0", flow, Load { qos: 0, ..usual() }),
        ("modbee-events", flow, Load { client_events: true, ..usual() }),
        ("window-1", flow, Load { window: 1, ..usual() }),
        ("window-100", flow, Load { window: 100, ..usual() }),
        ("size-20B", flow, Load { bytes: 20, ..usual() }),
        ("size-2KB", flow, Load { bytes: 2000, ..usual() }),
        ("size-200KB", flow, Load { bytes: 200_000, ..usual() }),
        ("size-1MB", flow, Load { bytes: 1_000_000, ..usual() }),
        ("sinks-20", flow, Load { sinks: 20, ..until(200_000) }),
        ("topics-100000", flow, Load { topics: 100_000, ..usual() }),
        ("slow-sync", flow, slow_disk.clone()),
        ("slow-sync-narrow", flow, Load { window: 20, ..slow_disk }),
        ("reload", reloads, Load { subject: Subject::Typed, rate: Some(10_000), ..usual() }),
        ("idle", idle, usual()),
        ("full-wal", full_wal, usual()),
    ];
    let subjects = [
        ("typed", Subject::Typed),
        ("passthrough", Subject::Passthrough),
        ("bridge", Subject::Bridge),
    ];
    let compared = beside_bridge.into_iter().flat_map(|(name, measure, load)| {
        subjects.map(|(label, subject)| {
            (format!("{name}/{label}"), measure, Load { subject, ..load.clone() })
        })
    });
    let alone = alone.into_iter().map(|(name, measure, load)| (name.to_owned(), measure, load));
    let scenario = |(name, measure, load): (String, Measure, Load)| {
        let load = load.scaled(scale);
        Scenario::new(name, move |thadam| measure(thadam, &load))
    };
    compared.chain(alone).map(scenario).collect()
}

fn flow(thadam: &Path, load: &Load) -> Result<Figures> {
    let fixture = Fixture::new(thadam, load, false)?;
    fixture.measure_flow(|| {
        fixture.feed();
        Ok(())
    })
}

/// The uplink is down while a backlog builds. The rate is that of the draining.
fn outage(thadam: &Path, load: &Load) -> Result<Figures> {
    let fixture = Fixture::new(thadam, load, true)?;
    let sent = fixture.feed();
    fixture.subject.wait_for("capture", sent, || fixture.feeder.acknowledged.load(SeqCst))?;
    let stored =
        if load.subject == Subject::Bridge { 0 } else { stored_bytes(&fixture.path("data"))? };
    fixture.set_uplink(true);
    let (events, ended) = fixture.drain_exactly_once()?;
    let began = fixture.collectors[0].arrivals().first.unwrap_or(ended);
    Ok(Figures::default()
        .with(RATE, events as f64 / (ended - began).as_secs_f64())
        .with("MiB peak", fixture.subject.peak_mib()?)
        .with("B stored/event", stored as f64 / events as f64))
}

/// Each reload changes the dataset while readings flow, and must repeat none of them.
fn reloads(thadam: &Path, load: &Load) -> Result<Figures> {
    let (fixture, mut times) = (Fixture::new(thadam, load, false)?, Vec::new());
    let figures = fixture.measure_flow(|| {
        let began = Instant::now();
        fixture.feeder.limit.store(load.count, SeqCst);
        while began.elapsed() < load.duration {
            let always = format!("rpm > {}", times.len() % 2);
            times.push(fixture.reload(|config| config["datasets"][0]["where"] = always.into())?);
        }
        fixture.stop_feeding();
        Ok(())
    })?;
    Ok(figures.with_percentiles(["ms p50 to reload", "ms p99 to reload"], &mut times))
}

fn idle(thadam: &Path, load: &Load) -> Result<Figures> {
    Fixture::new(thadam, load, false)?.measure_idling()
}

/// Fills most of the default 1 GiB, and times a restart and the commands on that backlog.
fn full_wal(thadam: &Path, load: &Load) -> Result<Figures> {
    let mut fixture = Fixture::new(thadam, load, true)?;
    let data = fixture.path("data");
    fixture.feeder.limit.store(u64::MAX, SeqCst);
    while stored_bytes(&data)? < 1000 << 20 && fixture.feeder.acknowledged.load(SeqCst) < load.count
    {
        let more = fixture.feeder.acknowledged.load(SeqCst) + 100_000;
        fixture.subject.wait_for("capture", more, || fixture.feeder.acknowledged.load(SeqCst))?;
    }
    fixture.subject.kill();
    // Acknowledgements from before the kill may still be on their way.
    sleep(Duration::from_millis(100));
    let (backlog, began) = (fixture.feeder.acknowledged.load(SeqCst), Instant::now());
    fixture.restart()?;
    fixture
        .subject
        .wait_for("capture", backlog + 1, || fixture.feeder.acknowledged.load(SeqCst))?;
    let figures = Figures::default()
        .with("million waiting", backlog as f64 / 1e6)
        .with_ms("ms to capture", began.elapsed());
    fixture.stop_feeding();

    let figures = figures
        .with_ms("ms status", fixture.time(&["status"], 1)?)
        .with_ms("ms quarantine list", fixture.time(&["quarantine", "list"], 0)?)
        .with_ms("ms topics", fixture.time(&["topics"], 0)?)
        .with_ms("ms draft", fixture.time(&["draft", "--topic", "plant/+/reading"], 0)?)
        .with_ms(
            "ms reload",
            fixture.reload(|config| config["datasets"][0]["where"] = "true".into())?,
        )
        .with_ms("ms wal verify", fixture.time(&["wal", "verify"], 0)?);
    fixture.set_uplink(true);
    let ((events, _), repeats) = (fixture.drain()?, fixture.duplicates());
    let began = Instant::now();
    let replay = fixture.time(&["replay", "--sink", "out-0", "--since", "1h"], 0)?;
    fixture.subject.wait_for("the replay", repeats + events, || fixture.duplicates())?;
    Ok(figures
        .with_ms("ms replay", replay)
        .with("replayed/s", events as f64 / began.elapsed().as_secs_f64())
        .with("MiB peak", fixture.subject.peak_mib()?))
}
