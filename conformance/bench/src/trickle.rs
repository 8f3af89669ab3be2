//! The size of a backlog that was captured one reading at a time.

use std::path::Path;
use std::sync::atomic::Ordering::SeqCst;
use std::thread::sleep;
use std::time::Duration;

use anyhow::Result;
use serde_json::json;

use crate::figures::Figures;
use crate::fixture::Fixture;
use crate::load::Load;
use crate::process::stored_bytes;
use crate::scale::Scale;
use crate::scenario::Scenario;

/// Small frames are merged within two of the pipeline's rounds of chores.
const MERGING: Duration = Duration::from_secs(5);

/// A device that waits for each acknowledgement gets a frame for each reading, as it would at one
/// reading a second. Without `linger` that takes less time.
/// Each is a span of time, which `--scale` does not stretch.
pub fn scenarios(scale: Scale) -> Vec<Scenario> {
    let load = |count, wal| Load { wal, ..Load::from_devices(1, 1).until(scale.at_most(count)) };
    let loads = [
        ("trickle/hour", load(3600, json!({ "linger": 0 }))),
        ("trickle/day", load(86_400, json!({ "linger": 0 }))),
        ("trickle/day-in-4MiB", load(86_400, json!({ "linger": 0, "max_disk": "4MiB" }))),
    ];
    loads.map(|(name, load)| Scenario::new(name, move |thadam| outage(thadam, &load))).into()
}

fn outage(thadam: &Path, load: &Load) -> Result<Figures> {
    let fixture = Fixture::new(thadam, load, true)?;
    let sent = fixture.devices()?.send()?;
    fixture.feeder.sent.store(sent.readings, SeqCst);
    sleep(MERGING);
    let stored = stored_bytes(&fixture.path("data/wal"))?;
    let written = fixture.subject.written_bytes()?;
    fixture.set_uplink(true);
    let (events, _) = fixture.drain_exactly_once()?;
    Ok(Figures::default()
        .with("B stored/event", stored as f64 / events as f64)
        .with("B written/event", written as f64 / events as f64)
        .with("MiB peak", fixture.subject.peak_mib()?))
}
