//! The syncs that the simulated disk stands in for really reach the kernel.

use std::fs;
use std::process::Command;

use conformance::{Output, Thadam};

use crate::BINARY;

#[test]
#[ignore = "needs strace"]
fn the_log_is_synced_and_then_the_output_and_then_the_cursor() {
    let thadam = Thadam::new(BINARY).with_config(
        "version: 1
pipeline: { name: test, data_dir: data }
sources: [{ id: input, kind: file, config: { path: '-' } }]
datasets: [{ id: all, match: { source: input } }]
sinks: [{ id: copy, kind: file, config: { path: out/events } }]
",
    );
    fs::create_dir(thadam.path("out")).unwrap();
    let mut strace = Command::new("strace");
    strace.args(["-f", "-y", "-etrace=fsync,fdatasync", "-o"]).arg(thadam.path("trace"));
    strace.args([BINARY, "run"]).arg(thadam.path(Thadam::CONFIG));
    Output::of(&mut strace, "{}\n").expect_code(0);

    let trace = fs::read_to_string(thadam.path("trace")).unwrap();
    for order in [&["/wal>", ".seg>", "/events>", "/copy.cursor>"][..], &["/out>", "/events>"]] {
        let mut syncs = trace.lines();
        for file in order {
            assert!(syncs.any(|sync| sync.contains(file)), "{file} is missing or early:\n{trace}");
        }
    }
}
