//! A long run through outages and kills, in which nothing may be lost and nothing may grow.

use std::path::Path;
use std::sync::atomic::Ordering::SeqCst;
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::json;

use crate::figures::Figures;
use crate::load::{Load, Subject};
use crate::stand::Stand;

const OUTAGES_A_MINUTE: u64 = 2;
const OUTAGES_BETWEEN_KILLS: u64 = 8;

/// Each process has met outages by then, so its buffers have their full size.
const WARM_AFTER_OUTAGES: u64 = 2;

pub fn soak(thadam: &Path, minutes: u64) -> Result<Figures> {
    // A small WAL, so that segments are reclaimed throughout.
    let load = Load {
        subject: Subject::Typed,
        rate: Some(5000),
        wal: json!({ "max_disk": "16MiB" }),
        ..Load::default()
    };
    let mut stand = Stand::new(thadam, &load, false)?;
    stand.feeder.limit.store(u64::MAX, SeqCst);
    let (mut random, period) =
        (fastrand::Rng::with_seed(4), Duration::from_secs(60 / OUTAGES_A_MINUTE));
    let (mut kills, mut warm, mut peak, mut growth, mut more_files) = (0, None, 0.0f64, 0.0f64, 0);
    for outage in 1..=minutes * OUTAGES_A_MINUTE {
        let down = Duration::from_millis(random.u64(1000..12_000));
        stand.set_uplink(false);
        sleep(down);
        if outage % OUTAGES_BETWEEN_KILLS == 0 {
            // In turn while the uplink is down, and while the backlog drains.
            stand.set_uplink(kills % 2 == 1);
            sleep(Duration::from_millis(random.u64(..5000)));
            stand.restart()?;
            (kills, warm) = (kills + 1, None);
        }
        stand.set_uplink(true);
        sleep(period - down);
        stand.collectors[0].ledger().latencies.clear();

        let (highest, files) = (stand.subject.peak_mib()?, stand.subject.open_files()?);
        eprintln!("outage {outage}: {highest:.1} MiB at most, {files} open files");
        peak = peak.max(highest);
        if outage % OUTAGES_BETWEEN_KILLS >= WARM_AFTER_OUTAGES {
            let (warm_highest, warm_files) = *warm.get_or_insert((highest, files));
            growth = growth.max(highest - warm_highest);
            more_files = more_files.max(files.saturating_sub(warm_files));
        }
    }
    stand.stop_feeding();
    let (events, _) = stand.drain()?;
    ensure!(
        growth < 1.0 && more_files <= 2,
        "it grew by {growth:.1} MiB and {more_files} open files"
    );
    let duplicates = stand.collectors[0].ledger().duplicates;
    Ok(Figures::default()
        .with("sent and delivered", events as f64)
        .with("duplicates", duplicates as f64)
        .with("kills", f64::from(kills))
        .with("MiB peak", peak)
        .with("MiB growth", growth))
}
