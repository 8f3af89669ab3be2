//! A file that is rotated, replaced or truncated, while the source runs and while it does not.

use std::fs::{self, File};
use std::time::{Duration, SystemTime};

use conformance::{Scratch, holds_for, wait_until};

use crate::{
    append, delivered, expect, follow, losses, qualities, quarantined, rename, run_to_end,
    with_input,
};

/// Shifts `in` to `in.1` and so on, and starts a new one.
fn rotate(folder: &Scratch, text: &str) {
    for (from, to) in [("in.2", "in.3"), ("in.1", "in.2"), ("in", "in.1")] {
        fs::rename(folder.path(from), folder.path(to)).ok();
    }
    folder.write("in", text);
}

/// As rsync does.
fn replace(folder: &Scratch, text: &str) {
    folder.write(".in.tmp", text);
    rename(folder, ".in.tmp", "in");
}

fn copy_and_truncate(folder: &Scratch) {
    fs::rename(folder.path("in.1"), folder.path("in.2")).ok();
    fs::copy(folder.path("in"), folder.path("in.1")).unwrap();
    folder.write("in", "");
}

/// File times are coarse, so one that must be the earlier is set.
fn backdate(folder: &Scratch, name: &str, seconds: u64) {
    let time = SystemTime::now() - Duration::from_secs(seconds);
    File::open(folder.path(name)).unwrap().set_modified(time).unwrap();
}

#[test]
fn a_rotated_file_is_read_to_its_end_before_the_new_one() {
    let folder = with_input("a\n");
    let _pipeline = follow(&folder);
    expect(&folder, &["a"]);
    rename(&folder, "in", "in.1");
    folder.write("in", "");
    append(&folder, "in.1", "b\n");
    expect(&folder, &["a", "b"]);
    append(&folder, "in.1", "c");
    append(&folder, "in", "a\n");
    expect(&folder, &["a", "b", "c", "a"]);
}

#[test]
fn a_rotation_while_stopped_loses_nothing() {
    let folder = with_input("a\n");
    run_to_end(&folder, "");
    append(&folder, "in", "b\n");
    rename(&folder, "in", "in.1");
    folder.write("in", "a\nc\n");
    run_to_end(&folder, "");
    assert_eq!(delivered(&folder), ["a", "b", "a", "c"]);
}

#[test]
fn a_followed_file_that_is_replaced_by_a_longer_copy_is_read_on() {
    let folder = with_input("1\n2\n3");
    let _pipeline = follow(&folder);
    expect(&folder, &["1", "2"]);
    replace(&folder, "1\n2\n30\n");
    expect(&folder, &["1", "2", "30"]);
    replace(&folder, "1\n2\n30\n");
    append(&folder, "in", "4\n");
    expect(&folder, &["1", "2", "30", "4"]);
    replace(&folder, "other\n");
    expect(&folder, &["1", "2", "30", "4", "other"]);
}

#[test]
fn a_copy_that_is_written_slowly_or_beside_a_backup_repeats_nothing() {
    let long = "x".repeat(5000);
    let folder = with_input(format!("{long}\n"));
    let _pipeline = follow(&folder);
    expect(&folder, &[&long]);
    folder.write("in", &long[..100]);
    holds_for(Duration::from_millis(300), "it waits", || delivered(&folder).len() == 1);
    append(&folder, "in", &format!("{}\na\n", &long[100..]));
    expect(&folder, &[&long, "a"]);
    rename(&folder, "in", "in~");
    replace(&folder, &format!("{long}\na\nb\n"));
    expect(&folder, &[&long, "a", "b"]);
}

#[test]
fn a_new_file_that_starts_like_the_rotated_one_is_read_whole() {
    let folder = with_input("ok\n");
    let _pipeline = follow(&folder);
    expect(&folder, &["ok"]);
    rotate(&folder, "ok\nlast\n");
    expect(&folder, &["ok", "ok", "last"]);
}

#[test]
fn a_file_that_was_empty_at_the_stop_is_found_after_its_rotation() {
    for rotate in [|folder: &Scratch| rotate(folder, ""), copy_and_truncate] {
        let folder = with_input("");
        backdate(&folder, "in", 10);
        run_to_end(&folder, "");
        append(&folder, "in", "a\n");
        rotate(&folder);
        append(&folder, "in", "b\n");
        assert_eq!(losses(&run_to_end(&folder, "")), [""; 0]);
        assert_eq!(delivered(&folder), ["a", "b"]);
    }
}

#[test]
fn every_file_of_several_rotations_is_read_in_order_and_no_other() {
    let folder = with_input("history\n");
    rotate(&folder, "a\n");
    run_to_end(&folder, "");
    append(&folder, "in", "b\n");
    rotate(&folder, "c\n");
    folder.write("in-2", "another log\n");
    folder.write("in.bak", "a backup\n");
    rotate(&folder, "");
    run_to_end(&folder, "");
    assert_eq!(delivered(&folder), ["a", "b", "c"]);
    append(&folder, "in", "d\n");
    rotate(&folder, "e\n");
    run_to_end(&folder, "");
    assert_eq!(delivered(&folder), ["a", "b", "c", "d", "e"]);
}

#[test]
fn rotated_files_are_known_by_the_name_that_the_first_was_given() {
    let folder = with_input("a\n");
    run_to_end(&folder, "");
    for (name, next) in [("in-2024-01-30.old", "b\n"), ("in-2024-01-31.old", "c\n")] {
        rename(&folder, "in", name);
        folder.write("in", next);
    }
    run_to_end(&folder, "");
    assert_eq!(delivered(&folder), ["a", "b", "c"]);
}

#[test]
fn what_was_copied_away_before_a_truncation_is_read_from_the_copy() {
    let folder = with_input("a\n");
    run_to_end(&folder, "");
    for text in ["b\n", "c\n"] {
        append(&folder, "in", text);
        copy_and_truncate(&folder);
    }
    // A writer without O_APPEND leaves a hole.
    append(&folder, "in", "\0\0\0\0\0\0d\n");
    assert_eq!(losses(&run_to_end(&folder, "")), [""; 0]);
    assert_eq!(delivered(&folder), ["a", "b", "c", "d"]);
}

#[test]
fn an_empty_file_that_is_written_and_truncated_between_two_looks_is_read_from_its_copy() {
    let folder = with_input("");
    backdate(&folder, "in", 10);
    let pipeline = follow(&folder);
    pipeline.wait_ready();
    // All that a look finds afterwards: the copy, and a file that was changed.
    folder.write("in.1", "a\n");
    append(&folder, "in", "b\n");
    expect(&folder, &["a", "b"]);
}

#[test]
fn no_part_of_a_line_that_a_truncation_splits_is_good() {
    let folder = with_input("1\n10");
    let pipeline = follow(&folder);
    expect(&folder, &["1"]);
    copy_and_truncate(&folder);
    append(&folder, "in", "13.25\n2\n");
    expect(&folder, &["1", "13.25", "2"]);
    assert_eq!(qualities(&folder), ["good", "uncertain", "good"]);
    wait_until("the start is in quarantine", || quarantined(&pipeline) == ["10"]);
}

#[test]
fn unread_bytes_that_are_truncated_away_are_counted() {
    let folder = with_input("1\n10");
    let pipeline = follow(&folder);
    expect(&folder, &["1"]);
    folder.write("in", "13.25\n2\n");
    expect(&folder, &["1", "13.25", "2"]);
    assert_eq!(qualities(&folder), ["good", "uncertain", "good"]);
    assert_eq!(losses(&pipeline), ["files_missed=1"]);
}

#[test]
fn a_file_that_was_compressed_before_it_was_read_is_counted_and_the_later_ones_are_read() {
    let folder = with_input("a\n");
    backdate(&folder, "in", 30);
    run_to_end(&folder, "");
    // Of the two, only the second was written to after the stop.
    for (name, age) in [("in.3.gz", 40), ("in.2.gz", 20)] {
        folder.write(name, b"\x1f\x8b");
        backdate(&folder, name, age);
    }
    replace(&folder, "b\n");
    rename(&folder, "in", "in.1");
    folder.write("in", "c\n");
    assert_eq!(losses(&run_to_end(&folder, "")), ["files_missed=1"]);
    assert_eq!(delivered(&folder), ["a", "b", "c"]);
}
