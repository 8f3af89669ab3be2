//! Parts of quarantine that cannot be read for a while.

use std::fs;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, RenameFlags, renameat_with};

use crate::memory::*;

/// A stopped pipeline, in which sink `a` has one entry that a retry would deliver.
fn with_one_entry() -> (Fixture, PathBuf) {
    let fixture = Fixture::new(ANY);
    fixture.a.get().refuses = Some("7");
    fixture.a.get().never_sends_them = true;
    let pipeline = fixture.start();
    fixture.input.send(numbered([7]));
    pipeline.settled(1);
    pipeline.stop();
    fixture.a.get().refuses = None;
    let data = fixture.storage().data_dir;
    (fixture, data)
}

fn only_file(folder: &Path) -> PathBuf {
    folder.read_dir().unwrap().next().unwrap().unwrap().path()
}

/// Puts what `make` makes at `path`. Returns what puts the original back, in one step.
fn swap(fixture: &Fixture, path: PathBuf, make: fn(&Path)) -> impl FnOnce() + use<> {
    let aside = fixture.folder.path().join("aside");
    fs::rename(&path, &aside).unwrap();
    make(&path);
    move || renameat_with(CWD, &aside, CWD, &path, RenameFlags::EXCHANGE).unwrap()
}

/// Opens, but fails every read.
fn directory(path: &Path) {
    fs::create_dir(path).unwrap();
}

/// Cannot be opened or listed.
fn link_to_itself(path: &Path) {
    std::os::unix::fs::symlink(path, path).unwrap();
}

#[test]
fn a_file_that_cannot_be_read_is_reported_kept_and_retried_once_it_can_be() {
    let (fixture, data) = with_one_entry();
    fixture.operator().retry(&of_sink("a")).unwrap();
    let file = only_file(&data.join("quarantine/a"));
    let restore = swap(&fixture, file.clone(), directory);

    let pipeline = fixture.start();
    fixture.input.send(["x"]);
    let status = pipeline.settled(1);
    assert_eq!(status.sinks[0].quarantined, 2);
    assert!(status.disk.quarantine_error.unwrap().contains(file.to_str().unwrap()));
    let unread =
        fixture.operator().quarantined(&of_sink("a"), |_| ControlFlow::Continue(())).unwrap();
    assert_eq!(unread.entries, 1);
    let refusal = fixture.operator().purge(&of_sink("a")).unwrap_err().to_string();
    assert!(refusal.starts_with("1 entries were purged, but"), "{refusal}");

    restore();
    let status = pipeline.until(|status| status.sinks[0].quarantined == 0);
    assert_eq!((fixture.a.numbers(), status.disk.quarantine_error), (vec![7], None));
}

#[test]
fn a_folder_that_cannot_be_listed_stops_no_start_and_is_not_taken_for_an_empty_one() {
    for folder in ["quarantine", "quarantine/a"] {
        let (fixture, data) = with_one_entry();
        let restore = swap(&fixture, data.join(folder), link_to_itself);
        let pipeline = fixture.start();
        fixture.input.send(numbered([1]));
        assert!(pipeline.settled(1).disk.quarantine_error.is_some());
        assert!(fixture.operator().retry(&of_sink("a")).is_err());

        restore();
        pipeline.until(|status| {
            status.sinks[0].quarantined == 1 && status.disk.quarantine_error.is_none()
        });
        assert_eq!(fixture.quarantined("a").len(), 1);
    }
}

#[test]
fn counts_that_cannot_be_read_are_added_to_once_they_can_be() {
    let (fixture, data) = with_one_entry();
    fixture.operator().purge(&of_sink("a")).unwrap();
    let restore = swap(&fixture, data.join("quarantine-counts/a.counts"), link_to_itself);
    let pipeline = fixture.start();
    fixture.input.send(["x"]);
    assert!(pipeline.settled(1).disk.quarantine_error.unwrap().contains("a.counts"));
    fixture.operator().purge(&of_sink("a")).unwrap();
    restore();
    pipeline.until(|status| status.disk.quarantine_error.is_none());
    pipeline.stop();
    assert_eq!(fixture.operator().status().unwrap().sinks[0].quarantine_purged, 2);
}

#[test]
fn a_stray_file_among_the_folders_is_no_error() {
    let (fixture, data) = with_one_entry();
    fs::write(data.join("quarantine/notes.txt"), "").unwrap();
    assert_eq!(fixture.operator().purge(&Default::default()).unwrap(), 1);
}

#[test]
fn entries_are_dropped_and_counted_while_their_folder_cannot_be_listed() {
    let (fixture, data) = with_one_entry();
    let restore = swap(&fixture, data.join("quarantine/a"), link_to_itself);
    let pipeline = fixture.start();
    fixture.input.send(["x", "y"]);
    fixture.input.send(numbered([1]));
    let sink = pipeline.settled(3).sinks.remove(0);
    assert_eq!((sink.quarantine_dropped, fixture.a.numbers()), (2, vec![1]));
    assert!(sink.quarantine_dropped_messages.is_some());

    restore();
    fixture.input.send(["z"]);
    let sink = pipeline.settled(4).sinks.remove(0);
    assert_eq!((sink.quarantine_dropped, sink.quarantined), (2, 2));
}

#[test]
fn a_file_that_cannot_be_examined_hides_no_other() {
    let (fixture, data) = with_one_entry();
    let _ = swap(&fixture, only_file(&data.join("quarantine/a")), link_to_itself);
    let pipeline = fixture.start();
    fixture.input.send(["x"]);
    let status = pipeline.settled(1);
    assert_eq!((status.sinks[0].quarantined, status.sinks[0].quarantine_dropped), (2, 0));
    assert!(status.disk.quarantine_error.is_some());
    assert_eq!(
        fixture.quarantined("a").into_iter().map(|it| it.payload).collect::<Vec<_>>(),
        ["x"]
    );
}
