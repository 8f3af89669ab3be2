//! A data directory belongs to one pipeline while it owes anything.

use std::time::SystemTime;

use thadam_core::plugin::Failure;
use thadam_core::runtime::{Error, Running};
use thadam_wal::Dir;
use thadam_wal::sim::SimDisk;

use crate::memory::*;

/// Leaves sink `a` owed two messages.
fn leave_backlog(fixture: &Fixture, dir: Dir) {
    fixture.a.get().open_fails = Some(Failure::fatal("down"));
    let pipeline = fixture.start_on(dir);
    fixture.input.send(numbered(0..2));
    pipeline.until(|status| status.sources[0].captured == 2);
    pipeline.stop();
    fixture.a.get().open_fails = None;
}

fn with_backlog(name: &'static str) -> Fixture {
    let fixture = Fixture { name, ..Fixture::new(ANY) };
    leave_backlog(&fixture, Dir::at(&fixture.storage().data_dir));
    fixture
}

#[track_caller]
fn assert_refused<T>(result: Result<T, Error>) {
    let Err(Error::Usage(refusal)) = result else { panic!("it was not refused") };
    assert!(refusal.contains("pipeline.renamed_from"), "{refusal}");
}

#[test]
fn another_name_is_refused_a_backlog_unless_it_gives_the_old_one() {
    let mut fixture = with_backlog("name: old");
    for name in ["name: new", "name: new, renamed_from: other"] {
        fixture.name = name;
        assert_refused(Running::start(fixture.pipeline()));
        assert_refused(fixture.operator().purge(&of_sink("a")));
        assert_refused(fixture.operator().replay("a", SystemTime::UNIX_EPOCH));
    }

    fixture.name = "name: new, renamed_from: old";
    leave_backlog(&fixture, Dir::at(&fixture.storage().data_dir));
    fixture.name = "name: old";
    assert_refused(Running::start(fixture.pipeline()));
    fixture.name = "name: new";
    fixture.start().settled(0);
    assert_eq!(fixture.a.numbers(), [0, 1, 0, 1]);
}

#[test]
fn another_name_takes_a_directory_that_owes_nothing() {
    let mut fixture = with_backlog("name: old");
    let pipeline = fixture.start();
    pipeline.settled(0);
    pipeline.stop();
    fixture.name = "name: new";
    leave_backlog(&fixture, Dir::at(&fixture.storage().data_dir));
    fixture.name = "name: old";
    assert_refused(Running::start(fixture.pipeline()));
}

#[test]
fn an_entry_that_waits_for_its_retry_is_owed() {
    let mut fixture = Fixture::new(ANY);
    let pipeline = fixture.start();
    fixture.input.send(["x"]);
    pipeline.settled(1);
    pipeline.stop();
    fixture.operator().retry(&of_sink("a")).unwrap();
    fixture.name = "name: new";
    assert_refused(Running::start(fixture.pipeline()));
}

#[test]
fn a_directory_with_no_name_adopts_the_first_that_it_sees() {
    let mut fixture = with_backlog("name: old");
    std::fs::remove_file(fixture.storage().data_dir.join("pipeline.name")).unwrap();
    fixture.name = "name: first";
    leave_backlog(&fixture, Dir::at(&fixture.storage().data_dir));
    fixture.name = "name: old";
    assert_refused(Running::start(fixture.pipeline()));
}

#[test]
fn a_rename_on_a_full_disk_starts_and_is_not_refused_later() {
    let (mut fixture, disk) = (Fixture::new(ANY), SimDisk::new(0));
    leave_backlog(&fixture, disk.dir());
    disk.set_capacity(disk.bytes());
    fixture.b.get().open_fails = Some(Failure::fatal("down"));
    fixture.a.get().open_fails = Some(Failure::fatal("down"));
    fixture.name = "name: new, renamed_from: test";
    fixture.start_on(disk.dir()).stop();

    fixture.a.get().open_fails = None;
    fixture.name = "name: new";
    fixture.start_on(disk.dir()).until(|status| status.sinks[0].delivered == 2);
}
