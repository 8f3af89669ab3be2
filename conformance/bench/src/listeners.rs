//! Scenarios from devices, through a listener, to an MQTT sink.

use std::path::Path;
use std::sync::atomic::Ordering::SeqCst;

use anyhow::Result;

use crate::devices::Devices;
use crate::fields::USUAL_BYTES;
use crate::figures::Figures;
use crate::fixture::Fixture;
use crate::format::Format::{self, Cbor, Csv, Json, JsonLines, Msgpack};
use crate::load::{Listener, Load, Subject};
use crate::scale::{SIZES, Scale};
use crate::scenario::Scenario;

pub fn scenarios(scale: Scale) -> Vec<Scenario> {
    let mqtt = Load::from_devices;
    let http = || Load { listener: Some(Listener::Http), ..mqtt(100, 1) };
    let listeners = [
        ("mqtt-100x20", mqtt(100, 20)),
        ("mqtt-1000x1", mqtt(1000, 1)),
        ("mqtt-steady", Load { rate: Some(1000), ..mqtt(1000, 1).until(10_000) }),
        ("http", http()),
        ("http-1000-lines", Load { format: JsonLines, per_message: 1000, ..http() }),
    ];
    let listeners = listeners.map(|(name, load)| (format!("listen/{name}"), load));
    let sized = |format: Format| {
        SIZES.map(|(size, bytes)| (format!("format/{}{size}", format.name()), sized(format, bytes)))
    };
    let formats = [Json, JsonLines, Csv, Cbor, Msgpack].into_iter().flat_map(sized);
    let flows = listeners.into_iter().chain(formats).map(|(name, load)| {
        let load = load.scaled(scale);
        Scenario::new(name, move |thadam| flow(thadam, &load))
    });
    let devices = scale.at_most(10_000);
    let idling = mqtt(devices as usize, 1).until(devices);
    let idling = Scenario::new("listen/mqtt-10000-idle", move |thadam| idle(thadam, &idling));
    [idling].into_iter().chain(flows).collect()
}

/// A large message has many readings if the format has lines, and otherwise one of many members.
fn sized(format: Format, bytes: usize) -> Load {
    // Few enough in flight that the figure for memory is not merely theirs.
    let devices = ((2 << 20) / bytes).min(100);
    let window = ((2 << 20) / bytes / devices).min(20);
    let load = Load { format, ..Load::from_devices(devices, window as u64) };
    match format {
        JsonLines | Csv => Load { per_message: (bytes / USUAL_BYTES) as u64, ..load },
        _ if bytes > USUAL_BYTES => Load { bytes, subject: Subject::Passthrough, ..load },
        _ => load,
    }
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
    let fixture = Fixture::new(thadam, load, false)?;
    measure_flow(&fixture, fixture.devices()?)
}

/// Afterwards each device sends one reading, which shows that it was still connected.
fn idle(thadam: &Path, load: &Load) -> Result<Figures> {
    let fixture = Fixture::new(thadam, load, false)?;
    let devices = fixture.devices()?;
    let figures = fixture.measure_idling()?;
    measure_flow(&fixture, devices)?;
    Ok(figures.with("MiB once all send", fixture.subject.peak_mib()?))
}
