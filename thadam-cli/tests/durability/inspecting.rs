//! `thadam wal verify` and `thadam wal dump`.

use std::fs;

use conformance::{Output, Thadam};

use crate::fixture::{BULKY, Fixture, files_under};
use crate::offline::{Offline, flip_the_middle};

fn wal(thadam: &Thadam, action: &str, flags: &[&str]) -> Output {
    thadam.exec(&[&["wal", action, Thadam::CONFIG], flags].concat())
}

#[test]
fn both_read_sealed_segments_and_the_last_while_the_pipeline_runs() {
    let fixture = Fixture::new("max_disk: 4MiB", "");
    fixture.uplink.cut();
    let _running = fixture.start();
    fixture.publish(0..200, BULKY);
    fixture.wait_for_backlog(200);

    let report = wal(&fixture.thadam, "verify", &["--json"]).expect_code(0).json();
    assert!(report["segments"].as_u64() > Some(1) && report["messages"] == 200, "{report}");
    assert_eq!(report["cursors"][0]["next_message"], 0);
    let dumped =
        wal(&fixture.thadam, "dump", &["--json", "--from", "150"]).expect_code(0).json_lines();
    assert_eq!(dumped.len(), 50);
    for (line, n) in dumped.iter().zip(150..) {
        assert!(line["sequence"] == n && line["source"] == "in" && line["topic"] == "in");
        assert_eq!(conformance::json(line["payload"].as_str().unwrap())["n"], n);
    }
}

#[test]
fn both_name_the_damage_and_change_nothing() {
    let offline = Offline::with_backlog(0..5);
    flip_the_middle(&offline.last_segment());
    let contents = || files_under(&offline.thadam.path("data")).iter().flat_map(fs::read).collect();
    let before: Vec<_> = contents();

    let verified = wal(&offline.thadam, "verify", &[]).expect_code(1);
    let dumped = wal(&offline.thadam, "dump", &[]).expect_code(0);
    for text in [verified.stdout, dumped.stderr] {
        assert!(text.contains(".seg") && text.contains("message 2 is lost"), "{text}");
    }
    assert_eq!(dumped.stdout.lines().count(), 4);
    assert_eq!(contents(), before);
}

#[test]
fn dump_shows_any_payload_without_driving_the_terminal() {
    let offline = Offline::new();
    offline.capture(&[&b"\x1b[2J\xc2\x9bwiped\n"[..], b"\xff\xfe\xfd\n"]);
    for flags in [&[][..], &["--json"]] {
        let text = wal(&offline.thadam, "dump", flags).expect_code(0).stdout;
        assert!(text.contains("wiped") && text.contains("//79"), "{text}");
        assert!(text.chars().all(|it| it == '\n' || !it.is_control()), "{text:?}");
    }
    let lines = wal(&offline.thadam, "dump", &["--json"]).json_lines();
    assert_eq!(lines[0]["payload"], "\x1b[2J\u{9b}wiped");
}

#[test]
fn a_data_directory_that_is_not_there_is_a_mistake() {
    let offline = Offline::new();
    assert!(offline.verify().expect_code(2).stderr.contains("data_dir"));
    assert!(!offline.thadam.path("data").exists());
}
