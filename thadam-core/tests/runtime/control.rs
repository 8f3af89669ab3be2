//! Commands reach a running pipeline whatever its filesystem does.

use std::fs;

use rustix::fs::{CWD, Mode, mkfifoat};
use thadam_wal::Dir;

use crate::memory::*;

#[test]
fn commands_work_where_the_directory_cannot_hold_a_socket() {
    let site = Site::new(ANY);
    fs::create_dir_all(site.storage().data_dir.join("control.sock")).unwrap();
    let pipeline = site.start();
    site.input.send(["x"]);
    pipeline.settled(1);
    assert!(site.operator().status().unwrap().uptime_seconds.is_some());
    assert_eq!(site.operator().purge(&of_sink("a")).unwrap(), 1);
    pipeline.stop();
    assert_eq!(site.operator().status().unwrap().uptime_seconds, None);
}

#[test]
fn a_command_says_so_when_the_directory_is_held_and_nothing_answers() {
    let site = Site::new(ANY);
    site.start().stop();
    let _held = Dir::at(&site.storage().data_dir).lock().unwrap();
    let error = site.operator().status().unwrap_err().to_string();
    assert!(error.contains("its socket for commands does not answer"), "{error}");
}

#[test]
fn status_answers_while_changes_wait_for_a_disk_that_hangs() {
    let site = Site::new(ANY);
    let pipeline = site.start();
    site.input.send(["x"]);
    pipeline.settled(1);

    // Opening a pipe that has no writer hangs. A purge comes to sink `b` straight after sink `a`.
    let folder = site.storage().data_dir.join("quarantine/b");
    let file = folder.read_dir().unwrap().next().unwrap().unwrap().path();
    fs::remove_file(&file).unwrap();
    mkfifoat(CWD, &file, Mode::RWXU).unwrap();
    let purges = [(); 6].map(|()| {
        let operator = site.operator();
        std::thread::spawn(move || operator.purge(&Default::default()))
    });
    pipeline.until(|status| status.sinks[0].quarantined == 0);

    site.input.send(numbered([1]));
    pipeline.until(|status| status.sinks.iter().all(|sink| sink.delivered == 1));
    assert_eq!(site.operator().status().unwrap().sinks[1].quarantined, 1);
    assert!(purges.iter().all(|purge| !purge.is_finished()));

    let _writer = fs::File::options().read(true).write(true).open(&file).unwrap();
    assert!(purges.into_iter().all(|purge| purge.join().unwrap().is_err()));
}
