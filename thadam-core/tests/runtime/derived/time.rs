//! Ticks: when they are written, and when not. To show that nothing happens, these have to sleep.

use std::thread::sleep;
use std::time::Duration;

use thadam_core::capture::Capture;
use thadam_core::plugin::{Source, async_trait};
use thadam_wal::sim::SimDisk;

use super::*;

const QUIET: &str = "{ id: quiet, from: raw, silence: { after: 500ms } }";
const LONGER_THAN_QUIET: Duration = Duration::from_millis(1200);

struct Unreachable;

#[async_trait]
impl Source for Unreachable {
    async fn open(&mut self, _: &mut Capture) -> Result<(), Failure> {
        Err(Failure::transient("no route"))
    }

    async fn run(&mut self, _: &mut Capture) -> Result<(), Failure> {
        Ok(())
    }
}

fn results(status: &Status) -> u64 {
    row(status, "quiet").plugin.report.counters.get("results").copied().unwrap_or(0)
}

#[test]
fn quiet_closes_windows_and_is_reported_and_then_nothing_is_written() {
    let windows = "{ id: windows, from: raw, aggregate: { every: 100ms, grace: 0s } }";
    let (plant, disk) = (Plant::new(&[RAW, QUIET, windows], "quiet, windows"), SimDisk::new(0));
    let pipeline = start(plant.pipeline(), disk.dir());
    for (sent, delivered) in [(1, 2), (2, 5)] {
        plant.input.send(readings(sent..sent + 1, 1));
        pipeline.until(|status| row(status, "a").delivered == delivered);
    }
    assert_eq!(plant.members("silent"), json!([true, false, true]));
    assert_eq!(plant.members("count"), json!([1, 1]));
    pipeline.until(|_| {
        let before = disk.operations();
        sleep(LONGER_THAN_QUIET);
        disk.operations() == before
    });
    pipeline.stop();
}

#[test]
fn time_does_not_count_while_the_source_is_stopped_or_retrying() {
    let mut plant = Plant::new(&[RAW], "raw");
    plant.input.send(readings(0..1, 1));
    let pipeline = plant.start();
    pipeline.settled(1);
    pipeline.stop();

    (plant.datasets, plant.taken) = (vec![RAW, QUIET], "quiet");
    // The second run also follows a stop that is longer than the step waits.
    for stopped_for in [Duration::ZERO, LONGER_THAN_QUIET] {
        sleep(stopped_for);
        let mut retrying = plant.pipeline();
        retrying.sources[0].source = Box::new(Unreachable);
        let pipeline = start(retrying, Dir::at(&plant.pipeline().storage.data_dir));
        pipeline.settled(0);
        sleep(LONGER_THAN_QUIET);
        assert_eq!(results(&pipeline.settled(0)), 0);
        pipeline.stop();
    }
    let pipeline = plant.start();
    pipeline.until(|status| row(status, "a").delivered == 1);
    pipeline.stop();
    assert_eq!(plant.members("silent"), json!([true]));
}

#[test]
fn time_does_not_count_while_the_wal_is_full() {
    let mut plant = Plant::new(&[RAW], "raw");
    plant.output.get().open_fails = Some(Failure::transient("down"));
    send_padded(&plant.input, 0..2000);
    let pipeline = plant.start();
    pipeline.until(|status| status.sources[0].plugin.state == State::Blocked);
    pipeline.stop();

    (plant.datasets, plant.taken) = (vec![RAW, QUIET], "raw, quiet");
    let pipeline = plant.start();
    pipeline
        .until(|status| row(status, "quiet").delivered > 0 && row(status, "quiet").waiting == 0);
    sleep(LONGER_THAN_QUIET);
    assert_eq!(results(&pipeline.until(|_| true)), 0);
    pipeline.stop();
}
