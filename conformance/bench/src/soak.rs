//! A long run through outages and kills, in which nothing may be lost and nothing may grow.

use std::path::Path;
use std::sync::atomic::Ordering::SeqCst;
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::json;

use crate::figures::Figures;
use crate::fixture::Fixture;
use crate::load::{Load, Subject};

const OUTAGES_A_MINUTE: u64 = 2;

/// The last process has met this many outages when its buffers are taken to have their full size.
const WARM_AFTER_OUTAGES: u64 = 2;

/// The kills fall in the first third, so that a slow leak has the rest of the time to show.
pub fn soak(thadam: &Path, minutes: u64) -> Result<Figures> {
    // A small WAL, so that segments are reclaimed throughout.
    let load = Load {
        subject: Subject::Typed,
        rate: Some(5000),
        wal: json!({ "max_disk": "16MiB" }),
        ..Load::default()
    };
    let mut fixture = Fixture::new(thadam, &load, false)?;
    fixture.feeder.limit.store(u64::MAX, SeqCst);
    let (mut random, period) =
        (fastrand::Rng::with_seed(4), Duration::from_secs(60 / OUTAGES_A_MINUTE));
    let (mut warm, mut peak, mut growth, mut more_files) = (None, 0.0f64, 0.0f64, 0);
    let outages = minutes * OUTAGES_A_MINUTE;
    let last_kill = outages / 3;
    for outage in 1..=outages {
        let down = Duration::from_millis(random.u64(1000..12_000));
        fixture.set_uplink(false);
        sleep(down);
        if outage <= last_kill {
            // In turn while the uplink is down, and while the backlog drains.
            if outage % 2 == 0 {
                let delivered = || fixture.collectors[0].arrivals().delivered;
                let before = delivered();
                fixture.set_uplink(true);
                fixture.subject.wait_for("the drain", before + 1, delivered)?;
            }
            fixture.restart()?;
        }
        fixture.set_uplink(true);
        sleep(period - down);
        fixture.collectors[0].arrivals().latencies.clear();

        let (highest, files) = (fixture.subject.peak_mib()?, fixture.subject.open_files()?);
        eprintln!("outage {outage}: {highest:.1} MiB at most, {files} open files");
        peak = peak.max(highest);
        if outage >= last_kill + WARM_AFTER_OUTAGES {
            let (warm_highest, warm_files) = *warm.get_or_insert((highest, files));
            growth = growth.max(highest - warm_highest);
            more_files = more_files.max(files.saturating_sub(warm_files));
        }
    }
    fixture.stop_feeding();
    let (events, _) = fixture.drain()?;
    ensure!(
        growth < 1.0 && more_files <= 2,
        "it grew by {growth:.1} MiB and {more_files} open files"
    );
    Ok(Figures::default()
        .with("sent and delivered", events as f64)
        .with("duplicates", fixture.duplicates() as f64)
        .with("kills", last_kill as f64)
        .with("MiB peak", peak)
        .with("MiB growth", growth))
}
