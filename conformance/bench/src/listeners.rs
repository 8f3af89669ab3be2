//! Scenarios from devices, through a listener, to an MQTT sink.

use std::path::Path;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use anyhow::Result;

use crate::devices::Devices;
use crate::figures::Figures;
use crate::fixture::Fixture;
use crate::format::Format::{Cbor, Csv, Json, JsonLines, Msgpack};
use crate::load::{Listener, Load, Subject};
use crate::scenario::Scenario;

pub fn scenarios(most: u64) -> Vec<Scenario> {
    let mqtt = |devices, window| Load {
        listener: Some(Listener::Mqtt),
        subject: Subject::Typed,
        topics: devices,
        window,
        count: most,
        ..Load::default()
    };
    let http = || Load { listener: Some(Listener::Http), ..mqtt(100, 1) };
    let until = |count: u64, devices| Load {
        count: count.min(most),
        duration: Duration::from_secs(60),
        ..mqtt(devices, 1)
    };
    let listeners = [
        ("mqtt-100x20", mqtt(100, 20)),
        ("mqtt-1000x1", mqtt(1000, 1)),
        ("mqtt-steady", Load { rate: Some(1000), ..until(10_000, 1000) }),
        ("http", http()),
        ("http-1000-lines", Load { format: JsonLines, per_message: 1000, ..http() }),
    ];
    let listeners = listeners.map(|(name, load)| (format!("listen/{name}"), load));
    let single = [Json, JsonLines, Csv, Cbor, Msgpack]
        .map(|format| (format!("format/{}", format.name()), Load { format, ..mqtt(100, 20) }));
    let several = [JsonLines, Csv].map(|format| {
        (format!("format/{}-100", format.name()), Load { format, per_message: 100, ..mqtt(100, 1) })
    });

    let idling = until(10_000, 10_000);
    let idling = Scenario::new("listen/mqtt-10000-idle", move |thadam| idle(thadam, &idling));
    let flows = listeners.into_iter().chain(single).chain(several);
    let flows = flows.map(|(name, load)| Scenario::new(name, move |thadam| flow(thadam, &load)));
    [idling].into_iter().chain(flows).collect()
}

fn connect(thadam: &Path, load: &Load) -> Result<(Fixture, Devices)> {
    let fixture = Fixture::new(thadam, load, false)?;
    let devices = Devices::connect(fixture.listening.address(), load, &fixture.readings)?;
    Ok((fixture, devices))
}

fn measure_flow(fixture: &Fixture, devices: Devices) -> Result<Figures> {
    let mut waits = Vec::new();
    let figures = fixture.measure_flow(|| {
        let sent = devices.send()?;
        fixture.feeder.sent.store(sent.readings, SeqCst);
        waits = sent.waits;
        Ok(())
    })?;
    Ok(figures.with_percentiles(["ms p50 to ack", "ms p99 to ack"], &mut waits))
}

fn flow(thadam: &Path, load: &Load) -> Result<Figures> {
    let (fixture, devices) = connect(thadam, load)?;
    measure_flow(&fixture, devices)
}

/// Afterwards each device sends one reading, which shows that it was still connected.
fn idle(thadam: &Path, load: &Load) -> Result<Figures> {
    let (fixture, devices) = connect(thadam, load)?;
    let figures = fixture.measure_idling()?;
    measure_flow(&fixture, devices)?;
    Ok(figures.with("MiB once all send", fixture.subject.peak_mib()?))
}
