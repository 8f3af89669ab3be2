//! Commands reach a running pipeline whatever its filesystem does.

use std::fs;
use std::time::Duration;

use rustix::fs::{CWD, Mode, mkfifoat};
use thadam_core::runtime::status::State;
use thadam_wal::Dir;
use thadam_wal::sim::SimDisk;

use crate::memory::*;

#[test]
fn commands_work_where_the_directory_cannot_hold_a_socket() {
    let fixture = Fixture::new(ANY);
    fs::create_dir_all(fixture.storage().data_dir.join("control.sock")).unwrap();
    let pipeline = fixture.start();
    fixture.input.send(["x"]);
    pipeline.settled(1);
    assert!(fixture.operator().status().unwrap().uptime_seconds.is_some());
    assert_eq!(fixture.operator().purge(&of_sink("a")).unwrap(), 1);
    pipeline.stop();
    assert_eq!(fixture.operator().status().unwrap().uptime_seconds, None);
}

#[test]
fn a_command_says_so_when_the_directory_is_held_and_nothing_answers() {
    let fixture = Fixture::new(ANY);
    fixture.start().stop();
    let _held = Dir::at(&fixture.storage().data_dir).lock().unwrap();
    let error = fixture.operator().status().unwrap_err().to_string();
    assert!(error.contains("its socket for commands does not answer"), "{error}");
}

#[test]
fn status_answers_while_changes_wait_for_a_disk_that_hangs() {
    let fixture = Fixture::new(ANY);
    let pipeline = fixture.start();
    fixture.input.send(["x"]);
    pipeline.settled(1);

    // Opening a pipe that has no writer hangs. A purge comes to sink `b` straight after sink `a`.
    let folder = fixture.storage().data_dir.join("quarantine/b");
    let file = folder.read_dir().unwrap().next().unwrap().unwrap().path();
    fs::remove_file(&file).unwrap();
    mkfifoat(CWD, &file, Mode::RWXU).unwrap();
    let purges = [(); 6].map(|()| {
        let operator = fixture.operator();
        std::thread::spawn(move || operator.purge(&Default::default()))
    });
    pipeline.until(|status| status.sinks[0].quarantined == 0);

    fixture.input.send(numbered([1]));
    pipeline.until(|status| status.sinks.iter().all(|sink| sink.delivered == 1));
    assert_eq!(fixture.operator().status().unwrap().sinks[1].quarantined, 1);
    assert!(purges.iter().all(|purge| !purge.is_finished()));

    let _writer = fs::File::options().read(true).write(true).open(&file).unwrap();
    assert!(purges.into_iter().all(|purge| purge.join().unwrap().is_err()));
}

#[test]
fn a_sink_whose_cursor_file_hangs_is_shown_as_blocked() {
    let (fixture, disk) = (Fixture::new(ANY), SimDisk::new(1));
    let (pipeline, turn) = (fixture.start_on(disk.dir()), fixture.a.get().turn.clone());
    let held = turn.blocking_lock();
    fixture.input.send(numbered([1]));
    pipeline.until(|status| status.sinks[0].waiting == 1);
    disk.set_sync_time(Duration::from_secs(30));
    drop(held);
    let status = pipeline.until(|status| status.sinks[0].plugin.state == State::Blocked);
    let error = status.sinks[0].plugin.last_error.clone().unwrap();
    assert!(error.contains("a write to its cursor's file has taken"), "{error}");
}
