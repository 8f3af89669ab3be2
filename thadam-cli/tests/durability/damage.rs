//! Files that were cut, altered or restored while the pipeline was stopped.

use std::fs;

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::fixture::message;
use crate::numbers;
use crate::offline::{Offline, edit, flip_the_middle, lines, printed};

#[test]
fn a_cut_at_each_of_the_last_64_bytes_costs_only_the_last_frame_and_is_reported() {
    let whole = Offline::with_backlog(0..3);
    let size = whole.verify().json()["bytes"].as_u64().unwrap() as usize;
    for cut in 1..=64 {
        let offline = Offline::copy_of(&whole.thadam.path("data"));
        edit(&offline.last_segment(), |bytes| bytes.truncate(size - cut));
        let output = offline.run(&lines(3..4).concat());
        assert_eq!(printed(&output), [0, 1, 3]);
        assert!(output.stderr.contains("the WAL is damaged"), "{}", output.stderr);
    }
}

#[test]
fn a_torn_write_is_cut_off_with_a_warning() {
    let offline = Offline::with_backlog(0..3);
    let size = offline.verify().json()["bytes"].as_u64().unwrap() as usize;
    edit(&offline.last_segment(), |bytes| drop(bytes.splice(size.., *b"half a header")));
    assert_eq!(offline.verify().expect_code(0).json()["unfinished_bytes"], 13);

    let output = offline.run(&lines(3..4).concat());
    assert_eq!(printed(&output), numbers(0..4));
    assert!(output.stderr.contains("torn write"), "{}", output.stderr);
    assert!(offline.quarantine().is_empty());
}

#[test]
fn appended_zeros_change_nothing() {
    let offline = Offline::with_backlog(0..3);
    edit(&offline.last_segment(), |bytes| bytes.extend([0; 5000]));
    assert_eq!(printed(&offline.run(&lines(3..4).concat())), numbers(0..4));
    offline.verify().expect_code(0);
}

#[test]
fn a_flipped_bit_sends_its_frame_to_quarantine_and_the_rest_to_the_sink() {
    let offline = Offline::with_backlog(0..5);
    flip_the_middle(&offline.last_segment());
    let report = offline.verify().expect_code(1).json();
    let place = ["offset", "bytes"].map(|key| report["damage"][0][key].as_u64().unwrap() as usize);
    let damaged = fs::read(offline.last_segment()).unwrap()[place[0]..][..place[1]].to_vec();

    assert_eq!(printed(&offline.run("")), [0, 1, 3, 4]);
    let [entry] = &offline.quarantine()[..] else { panic!("there is not one entry") };
    assert!(entry["reason"].as_str().unwrap().contains(".seg"), "{entry}");
    assert_eq!(entry["payload_base64"], BASE64_STANDARD.encode(damaged));
}

#[test]
fn a_zeroed_or_empty_cursor_resumes_at_the_oldest_frame_with_a_warning() {
    let offline = Offline::new();
    offline.run(&lines(0..3).concat());
    for spoil in [|bytes: &mut Vec<u8>| bytes.fill(0), Vec::clear] {
        edit(&offline.cursor(), spoil);
        offline.verify().expect_code(1);
        let output = offline.run("");
        assert_eq!(printed(&output), numbers(0..3));
        assert!(output.stderr.contains("the cursor is unreadable"), "{}", output.stderr);
    }
}

#[test]
fn a_restored_cursor_whose_segments_are_gone_resumes_at_the_oldest_frame() {
    let offline = Offline::new();
    offline.run(&lines(0..1).concat());
    let old = fs::read(offline.cursor()).unwrap();
    let bulky = |n| message(n, 30_000) + "\n";
    offline.run(&(1..400).map(bulky).collect::<String>());
    let held = offline.verify().json()["messages"].as_u64().unwrap();
    assert!((100..399).contains(&held));

    fs::write(offline.cursor(), old).unwrap();
    let output = offline.run("");
    assert_eq!(printed(&output), numbers(400 - held..400));
    assert!(output.stderr.contains("deleted before their delivery"), "{}", output.stderr);
}

#[test]
fn an_unknown_format_is_refused_and_left_untouched() {
    let offline = Offline::with_backlog(0..1);
    edit(&offline.last_segment(), |bytes| bytes[6] = 9);
    let before = fs::read(offline.last_segment()).unwrap();
    let output = offline.thadam.exec(&["run", "thadam.yaml"]).expect_code(1);
    assert!(output.stderr.contains(".seg is in format 9"), "{}", output.stderr);
    assert_eq!(fs::read(offline.last_segment()).unwrap(), before);
}
