//! System calls that fail or hang, as `strace` and `prlimit` make them.

use std::collections::BTreeSet;
use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::ops::Range;
use std::path::Path;
use std::process::Command;

use conformance::{Output, Port, Process, Thadam, json, wait_until};

use crate::fixture::{BULKY, Fixture, first_number};
use crate::{BINARY, numbers, numbers_in};

/// Tampers with a process's calls, or only with those on one `file`, until it is terminated.
fn inject(process: &Process, calls: &str, fault: &str, file: Option<&Path>) -> Process {
    let mut strace = Command::new("strace");
    strace.args(["-f", "-o", "/dev/null", "-p", &process.id().to_string()]);
    strace.args([format!("-etrace={calls}"), format!("-einject={calls}:{fault}")]);
    strace.args(file.into_iter().flat_map(|file| [Path::new("-P"), file]));
    let strace = Process::spawn(&mut strace);
    strace.wait_for_log("attached");
    strace
}

/// Starts the pipeline with a fault already in place. Returns the pipeline, and then the fault.
fn start_with(fixture: &Fixture, fault: impl FnOnce(&Process) -> Process) -> (Process, Process) {
    let mut shell = Command::new("sh");
    shell.args(["-c", r#"read -r go && exec "$0" run "$1""#, BINARY]);
    let mut running = Process::spawn(shell.arg(fixture.thadam.path(Thadam::CONFIG)));
    let fault = fault(&running);
    running.stdin().write_all(b"\n").unwrap();
    (running, fault)
}

/// Waits until the sink has sent all that it can read, and tells why it cannot read the rest.
fn expect_unreadable(fixture: &Fixture, cause: &str) {
    let status = fixture.thadam.wait_status(|status| status["sinks"][0]["state"] == "blocked");
    let sink = &status["sinks"][0];
    assert!(sink["unreadable"].as_str().unwrap().contains(cause), "{sink}");
    assert_eq!(sink["damaged"], 0);
    let text = fixture.thadam.exec(&["status", Thadam::CONFIG]).expect_code(1).stdout;
    assert!(text.contains(".seg") && text.contains("wal verify"), "{text}");
}

/// A fault that ends in the middle of a read lets the later frames through first.
fn expect_late_delivery(fixture: &Fixture, messages: Range<u64>) {
    let mut arrived = BTreeSet::new();
    wait_until("what could not be read arrives", || {
        let envelopes = fixture.subscriber.take().into_iter().map(|it| json(it.payload));
        arrived.extend(numbers_in(&Vec::from_iter(envelopes)));
        messages.clone().all(|number| arrived.contains(&number))
    });
    assert_eq!(Vec::from_iter(arrived), numbers(messages));
    fixture.wait_for_backlog(0);
    let sink = &fixture.thadam.wait_ready()["sinks"][0];
    assert!(sink["damaged"] == 0 && sink["unreadable"].is_null(), "{sink}");
    fixture.verify().expect_code(0);
}

#[test]
#[ignore = "needs strace"]
fn a_last_segment_that_cannot_be_read_at_a_start_is_kept_and_delivered_once_it_reads() {
    let fixture = Fixture::new("", "");
    fixture.leave_backlog(0..100);
    let segment = fixture.segments().pop().unwrap();
    let before = fs::read(&segment).unwrap();

    let (_running, mut fault) =
        start_with(&fixture, |it| inject(it, "pread64", "error=EIO", Some(&segment)));
    fixture.wait_for_source("running");
    fixture.publish(100..110, 0);
    assert_eq!(fixture.arrivals_through(109), numbers(100..110));
    expect_unreadable(&fixture, "Input/output error");
    assert!(fs::read(&segment).unwrap() == before, "the segment was changed");

    fault.terminate();
    expect_late_delivery(&fixture, 0..100);
}

#[test]
#[ignore = "needs strace"]
fn a_segment_whose_metadata_is_broken_holds_up_no_other() {
    let fixture = Fixture::new("max_disk: 4MiB", "");
    fixture.leave_backlog(0..300);
    let segments = fixture.segments();
    let broken = first_number(&segments[1])..first_number(&segments[2]);

    let (_running, mut fault) =
        start_with(&fixture, |it| inject(it, "%file", "error=EBADMSG", Some(&segments[1])));
    let others = Vec::from_iter((0..300).filter(|number| !broken.contains(number)));
    assert_eq!(fixture.arrivals_through(299), others);
    expect_unreadable(&fixture, "Bad message");

    fault.terminate();
    expect_late_delivery(&fixture, broken);
}

#[test]
#[ignore = "needs strace"]
fn commands_reach_a_pipeline_whose_filesystem_cannot_hold_a_socket() {
    let fixture = Fixture::new("", "");
    // That is what vfat answers.
    let (running, _fault) =
        start_with(&fixture, |it| inject(it, "bind", "error=EPERM:when=1", None));
    fixture.thadam.wait_ready();
    running.wait_for_log("control.sock: Operation not permitted");
    assert!(!fixture.thadam.path("data/control.sock").exists());

    fixture.publish(0..10, 0);
    fixture.arrivals_through(9);
    fixture.wait_for_backlog(0);
    assert_eq!(fixture.replay("1h"), 10);
    assert_eq!(fixture.arrivals_through(9), numbers(0..10));
}

fn limit_open_files(process: &Process, most: u32) {
    let limit = [format!("--pid={}", process.id()), format!("--nofile={most}:")];
    Output::of(Command::new("prlimit").args(limit), "").expect_code(0);
}

#[test]
#[ignore = "needs prlimit"]
fn a_lack_of_file_descriptors_costs_no_history() {
    let fixture = Fixture::new("max_disk: 4MiB", "");
    let running = fixture.start();
    fixture.publish(0..200, BULKY);
    fixture.arrivals_through(199);
    fixture.wait_for_backlog(0);

    limit_open_files(&running, 3);
    fixture.publish(200..400, BULKY);
    running.wait_for_log("raise the limit on open files. Nothing is acknowledged");
    limit_open_files(&running, 1024);
    assert_eq!(fixture.arrivals_through(399), numbers(200..400));
    fixture.wait_for_backlog(0);

    fixture.replay("1h");
    assert_eq!(fixture.arrivals_through(399), numbers(0..400));
}

#[test]
#[ignore = "needs strace"]
fn a_disk_that_hangs_is_shown_as_blocked_and_status_still_answers() {
    let (fixture, port) = (Fixture::new("", ""), Port::reserve().unwrap());
    let config = fixture.thadam.read(Thadam::CONFIG);
    let admin = format!("admin: {{ listen: '{}' }}\n", port.address());
    fixture.thadam.write(Thadam::CONFIG, config + &admin);
    let readiness = || {
        let (mut stream, mut answer) = (TcpStream::connect(port.address()).unwrap(), String::new());
        stream.write_all(b"GET /readyz HTTP/1.1\r\nHost: localhost\r\n\r\n").unwrap();
        stream.read_to_string(&mut answer).unwrap();
        answer
    };
    let running = fixture.start();
    fixture.thadam.wait_ready();
    assert!(readiness().starts_with("HTTP/1.1 200"));

    let on_the_disk = "pwrite64,fdatasync,fsync,statfs";
    let mut fault = inject(&running, on_the_disk, "delay_enter=35s", None);
    fixture.publish(0..10, 0);
    let source = &fixture.wait_for_source("blocked")["sources"][0];
    assert!(source["last_error"].as_str().unwrap().contains("check the disk"), "{source}");
    assert_eq!(source["captured"], 0);
    let answer = readiness();
    assert!(answer.starts_with("HTTP/1.1 503") && answer.contains("in is blocked"), "{answer}");

    fault.terminate();
    assert_eq!(fixture.arrivals_through(9), numbers(0..10));
    fixture.thadam.wait_ready();
}
