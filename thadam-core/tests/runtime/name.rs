//! A data directory belongs to one pipeline while it owes anything.

use std::time::SystemTime;

use thadam_core::plugin::Failure;
use thadam_core::runtime::{Error, Running};
use thadam_wal::Dir;
use thadam_wal::sim::SimDisk;

use crate::memory::*;

/// Leaves sink `a` owed two messages.
fn leave_backlog(site: &Site, dir: Dir) {
    site.a.get().open_fails = Some(Failure::fatal("down"));
    let pipeline = site.start_on(dir);
    site.input.send(numbered(0..2));
    pipeline.until(|status| status.sources[0].captured == 2);
    pipeline.stop();
    site.a.get().open_fails = None;
}

fn with_backlog(name: &'static str) -> Site {
    let site = Site { name, ..Site::new(ANY) };
    leave_backlog(&site, Dir::at(&site.storage().data_dir));
    site
}

#[track_caller]
fn assert_refused<T>(result: Result<T, Error>) {
    let Err(Error::Usage(refusal)) = result else { panic!("it was not refused") };
    assert!(refusal.contains("pipeline.renamed_from"), "{refusal}");
}

#[test]
fn another_name_is_refused_a_backlog_unless_it_gives_the_old_one() {
    let mut site = with_backlog("name: old");
    for name in ["name: new", "name: new, renamed_from: other"] {
        site.name = name;
        assert_refused(Running::start(site.pipeline()));
        assert_refused(site.operator().purge(&of_sink("a")));
        assert_refused(site.operator().replay("a", SystemTime::UNIX_EPOCH));
    }

    site.name = "name: new, renamed_from: old";
    leave_backlog(&site, Dir::at(&site.storage().data_dir));
    site.name = "name: old";
    assert_refused(Running::start(site.pipeline()));
    site.name = "name: new";
    site.start().settled(0);
    assert_eq!(site.a.numbers(), [0, 1, 0, 1]);
}

#[test]
fn another_name_takes_a_directory_that_owes_nothing() {
    let mut site = with_backlog("name: old");
    let pipeline = site.start();
    pipeline.settled(0);
    pipeline.stop();
    site.name = "name: new";
    leave_backlog(&site, Dir::at(&site.storage().data_dir));
    site.name = "name: old";
    assert_refused(Running::start(site.pipeline()));
}

#[test]
fn an_entry_that_waits_for_its_retry_is_owed() {
    let mut site = Site::new(ANY);
    let pipeline = site.start();
    site.input.send(["x"]);
    pipeline.settled(1);
    pipeline.stop();
    site.operator().retry(&of_sink("a")).unwrap();
    site.name = "name: new";
    assert_refused(Running::start(site.pipeline()));
}

#[test]
fn a_directory_with_no_name_adopts_the_first_that_it_sees() {
    let mut site = with_backlog("name: old");
    std::fs::remove_file(site.storage().data_dir.join("pipeline.name")).unwrap();
    site.name = "name: first";
    leave_backlog(&site, Dir::at(&site.storage().data_dir));
    site.name = "name: old";
    assert_refused(Running::start(site.pipeline()));
}

#[test]
fn a_rename_on_a_full_disk_starts_and_is_not_refused_later() {
    let (mut site, disk) = (Site::new(ANY), SimDisk::new(0));
    leave_backlog(&site, disk.dir());
    disk.set_capacity(disk.bytes());
    site.b.get().open_fails = Some(Failure::fatal("down"));
    site.a.get().open_fails = Some(Failure::fatal("down"));
    site.name = "name: new, renamed_from: test";
    site.start_on(disk.dir()).stop();

    site.a.get().open_fails = None;
    site.name = "name: new";
    site.start_on(disk.dir()).until(|status| status.sinks[0].delivered == 2);
}
