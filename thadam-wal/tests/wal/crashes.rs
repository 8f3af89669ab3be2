//! A crash at every operation of seeded workloads, and again during the recovery from it.

use std::sync::atomic::{AtomicU64, Ordering};

use fastrand::Rng;
use thadam_wal::OnFull;
use thadam_wal::sim::SimDisk;

use crate::model::{Pipeline, Promises};

/// Starts on what a crash left, checks the promises, and carries on a little.
fn recover(disk: &SimDisk, on_full: OnFull, promises: Promises) -> Pipeline {
    let mut pipeline = Pipeline::start(disk, on_full, promises);
    pipeline.check();
    pipeline.resume();
    pipeline
}

/// Returns how many crashes were recovered from.
fn crash_throughout(seed: u64) -> u64 {
    let mut rng = Rng::with_seed(seed);
    let on_full = if seed % 5 == 4 { OnFull::DropOldest } else { OnFull::Block };
    let disk = SimDisk::new(seed);
    let failing = seed % 3 == 1;
    match seed % 3 {
        1 => disk.fail_one_in(rng.u32(4..24)),
        2 => disk.set_capacity(rng.u64(2000..6000)),
        _ => {}
    }
    let mut pipeline = Pipeline::start(&disk, on_full, Promises::default());
    let starting = disk.operations();
    (0..rng.u32(20..80)).for_each(|_| pipeline.step(&mut rng));

    let mut crashes = 0;
    for operation in 0..=disk.operations() {
        let mut promises = pipeline.timeline.at(operation);
        let killed = disk.before(operation);
        let again = if operation < starting { 3 } else { 16 };
        let mut left = vec![(killed.power_cut(), promises.clone())];
        promises.haunted = failing;
        left.push((killed, promises));
        for (disk, promises) in left {
            let recovered = recover(&disk, on_full, promises);
            crashes += 1;
            if rng.u8(..again) == 0 {
                for operation in 0..=disk.operations() {
                    let promises = recovered.timeline.at(operation);
                    recover(&disk.before(operation).power_cut(), on_full, promises);
                    crashes += 1;
                }
            }
        }
    }
    crashes
}

fn simulate(first_seed: u64, at_least: u64, threads: usize) {
    let (seeds, crashes) = (AtomicU64::new(first_seed), AtomicU64::new(0));
    let work = || {
        while crashes.load(Ordering::Relaxed) < at_least {
            let seed = seeds.fetch_add(1, Ordering::Relaxed);
            let count = std::panic::catch_unwind(|| crash_throughout(seed));
            let count = count.unwrap_or_else(|_| panic!("the workload of seed {seed} failed"));
            crashes.fetch_add(count, Ordering::Relaxed);
        }
    };
    std::thread::scope(|scope| (0..threads).for_each(|_| drop(scope.spawn(work))));
    let workloads = seeds.into_inner() - first_seed;
    println!("recovered from {} crash points in {workloads} workloads", crashes.into_inner());
}

#[test]
fn no_crash_breaks_a_promise() {
    simulate(0, 15_000, 1);
}

#[test]
#[ignore = "takes many minutes"]
fn long_run_of_a_million_crashes() {
    simulate(1000, 1_000_000, std::thread::available_parallelism().map_or(1, usize::from));
}
