//! A kill or a power cut before each operation on a simulated disk.

use conformance::Scratch;
use thadam_core::config::{Pipeline, Strictness};
use thadam_core::runtime::Running;
use thadam_wal::Observer;
use thadam_wal::sim::SimDisk;

use crate::registry;

const LINES: usize = 72;

/// So long, and so hard to compress, that the lines fill several frames and segments.
fn line(n: usize) -> String {
    let mut rng = fastrand::Rng::with_seed(n as u64);
    format!("{n},{}\n", String::from_iter((0..8000).map(|_| rng.alphanumeric())))
}

/// Runs to the end of the input, and returns the numbers that were delivered.
fn run(folder: &Scratch, disk: &SimDisk, source: &str, dataset: &str) -> Vec<usize> {
    let yaml = format!(
        "version: 1
pipeline: {{ name: test, data_dir: data }}
wal: {{ max_disk: 4MiB }}
sources: [{{ id: lines, kind: file, config: {{ {source} }} }}]
datasets: [{{ id: all, match: {{ source: lines }}, {dataset} }}]
sinks: [{{ id: out, kind: file, config: {{ path: out }} }}]
"
    );
    folder.write("out", "");
    let pipeline = Pipeline::parse(&yaml, &folder.path("p.yaml"), &registry(), Strictness::Run);
    let running = Running::start_on(disk.dir(), pipeline.unwrap()).unwrap();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(running.until(std::future::pending())).unwrap();
    let number = |envelope: &serde_json::Value| match envelope["value"].as_str() {
        Some(line) => line.split(',').next().unwrap().parse().unwrap(),
        None => envelope["n"].as_u64().unwrap() as usize,
    };
    folder.json_lines("out").iter().map(number).collect()
}

fn crash_everywhere(folder: &Scratch, source: &str, dataset: &str) {
    std::fs::create_dir(folder.path("data")).unwrap();
    let (disk, all) = (SimDisk::new(0), Vec::from_iter(0..LINES));
    assert_eq!(run(folder, &disk, source, dataset), all);
    assert!(disk.dir().join("wal").names().unwrap().len() > 1);
    for operation in 0..=disk.operations() {
        for crashed in [disk.before(operation), disk.before(operation).power_cut()] {
            let delivered = run(folder, &crashed, source, dataset);
            assert!(all.ends_with(&delivered), "at {operation}: {delivered:?}");
            let captured = Observer::of(&crashed.dir()).unwrap().held().end;
            assert_eq!(captured, LINES as u64, "at {operation}");
        }
    }
}

#[test]
fn no_crash_repeats_or_loses_a_line() {
    let folder = Scratch::default();
    folder.write("in", String::from_iter((0..LINES).map(line)));
    crash_everywhere(&folder, "path: in", "decode: text");
}

#[test]
fn no_crash_repeats_or_loses_a_row_of_the_tables_that_a_pattern_matches() {
    let folder = Scratch::default();
    for file in 0..3 {
        let rows = String::from_iter((file * LINES / 3..(file + 1) * LINES / 3).map(line));
        folder.write(format!("in-{file}.csv"), format!("n,pad\n{rows}"));
    }
    crash_everywhere(&folder, "path: 'in-*.csv', format: csv", "fields: [{ name: n, type: i32 }]");
}
