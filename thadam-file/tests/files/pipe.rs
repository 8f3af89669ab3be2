//! A named pipe as the source, through stops.

use std::fs::{self, File};
use std::io::Write;

use conformance::{Scratch, wait_until};

use crate::{delivered, expect, follow, hold_pipe, losses, make_pipe, qualities, quarantined};

#[test]
fn a_followed_pipe_outlives_its_writers() {
    let folder = Scratch::default();
    make_pipe(&folder, "in");
    let _pipeline = follow(&folder);
    fs::write(folder.path("in"), "a\n").unwrap();
    expect(&folder, &["a"]);
    fs::write(folder.path("in"), "b").unwrap();
    expect(&folder, &["a", "b"]);
    fs::write(folder.path("in"), "c\r").unwrap();
    expect(&folder, &["a", "b", "c"]);
}

#[test]
fn both_parts_of_a_line_that_a_stop_splits_go_to_quarantine() {
    let folder = Scratch::default();
    let mut pipe = hold_pipe(&folder);
    pipe.write_all(b"1012.5\n10").unwrap();
    let pipeline = follow(&folder);
    expect(&folder, &["1012.5"]);
    pipeline.stop();
    // A run that reads nothing does not forget it.
    let pipeline = follow(&folder);
    pipeline.wait_ready();
    pipeline.stop();

    pipe.write_all(b"13.25\n1014\n").unwrap();
    let pipeline = follow(&folder);
    expect(&folder, &["1012.5", "1014"]);
    wait_until("both are in quarantine", || quarantined(&pipeline) == ["10", "13.25"]);
    assert_eq!(qualities(&folder), ["good"; 2]);
}

#[test]
fn a_new_writer_after_such_a_stop_starts_a_new_line() {
    let folder = Scratch::default();
    let mut pipe = hold_pipe(&folder);
    pipe.write_all(b"1\n10").unwrap();
    let pipeline = follow(&folder);
    expect(&folder, &["1"]);
    pipeline.stop();
    drop(pipe);

    let pipeline = follow(&folder);
    pipeline.wait_ready();
    fs::write(folder.path("in"), "2\n").unwrap();
    expect(&folder, &["1", "2"]);
    assert_eq!(qualities(&folder), ["good"; 2]);
}

#[test]
fn stops_amid_a_busy_writer_deliver_no_part_of_a_line_and_lose_none() {
    let folder = Scratch::default();
    let pipe = hold_pipe(&folder);
    let lines: Vec<_> = (0..3000).map(|n| format!("<{n}:{}>", "x".repeat(n % 700))).collect();
    let text = lines.join("\n") + "\n";
    let mut end = File::try_clone(&pipe).unwrap();
    std::thread::spawn(move || text.as_bytes().chunks(97).try_for_each(|it| end.write_all(it)));
    for _ in 0..4 {
        let pipeline = follow(&folder);
        pipeline.wait_ready();
    }

    let pipeline = follow(&folder);
    // On a loaded machine the writer may be too late for a stop, which then splits its line.
    let pieces = || [delivered(&folder), quarantined(&pipeline)].concat().concat();
    wait_until("every byte is through", || pieces().len() == lines.concat().len());
    let mut written = lines.iter();
    assert!(delivered(&folder).iter().all(|line| written.any(|whole| whole == line)));
}

#[test]
fn a_writer_of_utf16_does_not_spoil_the_next() {
    let folder = Scratch::default();
    make_pipe(&folder, "in");
    let pipeline = follow(&folder);
    fs::write(folder.path("in"), b"\xfe\xff\0a\0\nNN").unwrap();
    expect(&folder, &["a", "乎"]);
    fs::write(folder.path("in"), "b\n").unwrap();
    expect(&folder, &["a", "乎", "b"]);
    assert_eq!(losses(&pipeline), [""; 0]);
}
