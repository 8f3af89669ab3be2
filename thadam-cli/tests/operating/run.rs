use std::io::Write;
use std::os::unix::net::UnixDatagram;
use std::process::Stdio;

use conformance::{PATIENCE, Process, assert_has, wait_for};
use rustix::fs::{OFlags, fcntl_setfl};
use rustix::process::Signal;

use crate::fixture::{CONFIG, Fixture, closed_pipe, files, full_disk};

#[test]
fn either_signal_stops_it_with_success_and_a_count() {
    let fixture = Fixture::new();
    for (signal, name) in [(Signal::TERM, "SIGTERM"), (Signal::INT, "SIGINT")] {
        let mut running = fixture.start_ready();
        fixture.send(0..3);
        fixture.wait_sink("delivered", 3);
        running.signal(signal);
        assert!(running.wait().success());
        assert_has(&running.log(), &format!("stopping on {name}"));
        assert_has(&running.log(), "stopped [captured=3 delivered=3 waiting=0");
        assert_eq!(running.stdout(), "");
    }
}

#[test]
fn it_stops_while_a_source_is_blocked_on_its_input() {
    let thadam = files("-", "out.jsonl");
    let mut running = thadam.start();
    thadam.wait_ready();
    assert!(running.terminate().success());
}

#[test]
fn the_service_manager_hears_of_readiness_with_the_uplink_down_and_of_the_stop() {
    let fixture = Fixture::new();
    fixture.uplink.cut();
    let manager = UnixDatagram::bind(fixture.path("notify")).unwrap();
    manager.set_read_timeout(Some(PATIENCE)).unwrap();
    let heard = || {
        let mut buffer = [0; 64];
        let length = manager.recv(&mut buffer).unwrap();
        String::from_utf8_lossy(&buffer[..length]).trim().to_owned()
    };
    let mut running = Process::spawn(
        fixture.command(&["run", CONFIG]).env("NOTIFY_SOCKET", fixture.path("notify")),
    );
    assert_eq!(heard(), "READY=1");
    assert!(running.terminate().success());
    assert_eq!(heard(), "STOPPING=1");
}

#[test]
fn a_wrong_config_exits_2_and_makes_no_data_directory() {
    let fixture = Fixture::new();
    fixture.edit("client_id: in", "client: in");
    assert_has(&fixture.ask("run", 2).stderr, "thadam.yaml:6:");
    assert!(!fixture.path("data").exists());
}

#[test]
fn a_second_pipeline_on_the_same_data_fails_in_the_logs_format() {
    let fixture = Fixture::new();
    let _running = fixture.start_ready();
    let log = fixture.ask("run --log-format json --log-level error", 1).stderr;
    assert_eq!(conformance::json(&log)["level"], "error");
    assert_eq!(fixture.status()["ready"], true);
}

#[test]
fn a_standard_error_that_is_closed_full_or_never_read_holds_nothing_up() {
    let (_never_read, mut stalled) = std::io::pipe().unwrap();
    fcntl_setfl(&stalled, OFlags::NONBLOCK).unwrap();
    while stalled.write(&[0; 4096]).is_ok() {}
    fcntl_setfl(&stalled, OFlags::empty()).unwrap();

    for stderr in [Stdio::from(closed_pipe()), full_disk().into(), stalled.into()] {
        let thadam = files("in.jsonl", "out.jsonl");
        thadam.write("in.jsonl", "not json\n{\"n\":1}\n");
        let mut child = thadam.command(&["run", CONFIG]).stderr(stderr).spawn().unwrap();
        assert!(wait_for("the pipeline ends", || child.try_wait().unwrap()).success());
        assert_eq!(thadam.json_lines("out.jsonl").len(), 1);
    }
}

#[test]
fn no_command_panics_on_a_standard_output_that_is_closed_or_full() {
    let thadam = files("in.jsonl", "out.jsonl");
    thadam.write("in.jsonl", "not json\n");
    thadam.exec(&["run", CONFIG]).expect_code(0);
    for (words, code_if_closed) in [
        ("status", 1),
        ("status --watch", 0),
        ("quarantine list --json", 0),
        ("quarantine retry", 0),
        ("quarantine purge --yes", 0),
        ("replay --sink out --since 1h", 0),
    ] {
        let args: Vec<&str> = words.split(' ').chain([CONFIG]).collect();
        let closed = thadam.command(&args).stdout(closed_pipe()).output().unwrap();
        assert_eq!(
            (closed.status.code(), closed.stderr),
            (Some(code_if_closed), vec![]),
            "{words}"
        );
    }
    let full = thadam.command(&["status", CONFIG]).stdout(full_disk()).output().unwrap();
    assert_eq!(full.status.code(), Some(1));
    assert_has(&String::from_utf8_lossy(&full.stderr), "No space left");
}
