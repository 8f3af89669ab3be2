#![cfg(feature = "demo")]

use conformance::{Process, Subscriber, Thadam, assert_has, json, wait_for, wait_until};
use rustix::process::Signal;

use crate::fixture::{BINARY, assert_harmless, closed_pipe, http_with};

/// Checks the closing count, and returns how many readings were sent.
fn all_delivered(shown: &str) -> u64 {
    let verdict = shown.lines().find_map(|line| line.trim().strip_prefix("sent ")).expect(shown);
    let sent = verdict.split_once(", ").unwrap().0;
    assert_eq!(verdict, format!("{sent}, delivered {sent}, lost 0"));
    sent.replace(',', "").parse().unwrap()
}

fn assert_cleaned_up(thadam: &Thadam) {
    assert_eq!(thadam.root().read_dir().unwrap().count(), 0);
}

fn thadam() -> Thadam {
    let thadam = Thadam::new(BINARY);
    let folder = thadam.root().to_owned();
    thadam.with_env("TMPDIR", folder)
}

#[test]
fn it_rides_out_an_outage_and_ends_by_itself() {
    let thadam = thadam();
    let shown = thadam.exec(&["demo", "--seconds", "3"]).expect_code(0);
    assert_eq!(shown.stderr, "");
    assert_harmless(&shown.stdout);
    for part in [
        "\"_event_id\"",
        "The uplink is cut",
        "waiting",
        "Caught up",
        " 0 out of order",
        "thadam init",
    ] {
        assert_has(&shown.stdout, part);
    }
    assert!(all_delivered(&shown.stdout) > 2);
    assert_cleaned_up(&thadam);
}

#[test]
fn a_visitor_can_listen_in_and_ctrl_c_in_the_outage_still_counts_everything() {
    let thadam = thadam();
    let mut demo = Process::spawn(&mut thadam.command(&["demo", "--seconds", "10"]));
    let port: u16 = wait_for("the demo names its port", || {
        demo.stdout().split_once(" -p ")?.1.split_once(' ')?.0.parse().ok()
    });
    let visitor = Subscriber::connect(([127, 0, 0, 1], port).into(), "thadam/#").unwrap();
    let shown = demo.stdout();
    let page = shown.split_once("http://").unwrap().1.split_once('/').unwrap().0;
    let (_, _, live) = http_with(page.parse().unwrap(), "GET /page/live", "Host: localhost\r\n");
    assert_eq!(json(live)["status"]["name"], "demo");
    wait_until("the uplink is cut", || demo.stdout().contains("The uplink is cut"));
    demo.signal(Signal::INT);
    assert!(demo.wait().success());
    assert_has(&demo.stdout(), "Interrupted");
    assert!(all_delivered(&demo.stdout()) < 5000);
    assert_eq!(json(&visitor.wait_for(1).unwrap()[0].payload)["_quality_status"], "good");
    assert_cleaned_up(&thadam);
}

#[test]
fn a_closed_pipe_ends_it_quietly() {
    let thadam = thadam();
    let ended = thadam.command(&["demo"]).stdout(closed_pipe()).output().unwrap();
    assert_eq!((ended.status.code(), ended.stderr), (Some(0), vec![]));
    assert_cleaned_up(&thadam);
}
