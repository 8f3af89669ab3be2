//! Directories, their lock, and stored files.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};

use thadam_wal::sim::SimDisk;
use thadam_wal::{Error, Magic};

use crate::support::*;

const MAGIC: Magic = Magic::new(*b"A TEST", 1);

#[test]
fn a_stored_file_is_compressed_listed_loaded_and_removed() {
    let scratch = Scratch::new();
    let dir = scratch.dir.join("deep").join("down");
    assert_eq!((dir.names().unwrap(), dir.load("b", MAGIC).unwrap()), (vec![], None));
    dir.create().unwrap();
    let large: Vec<u8> = (0..100).flat_map(|id| body(id).repeat(10)).collect();
    let sizes = [dir.store("b", MAGIC, &large).unwrap(), dir.store("a", MAGIC, b"").unwrap()];
    assert!(sizes[0] < large.len() as u64 / 5);
    assert_eq!(dir.names().unwrap(), ["a", "b"]);
    assert_eq!(["b", "a"].map(|name| dir.size(name).unwrap().unwrap()), sizes);
    assert_eq!(dir.load("a", MAGIC).unwrap(), Some(vec![]));
    assert!(dir.load("b", MAGIC).unwrap() == Some(large));
    dir.remove("b").and_then(|()| dir.remove("b")).unwrap();
    assert_eq!(dir.load("b", MAGIC).unwrap(), None);
}

#[test]
#[ignore = "needs root"]
fn what_root_makes_belongs_to_the_owner_of_the_directory() {
    let scratch = Scratch::new();
    scratch.dir.create().unwrap();
    chown(scratch.dir.path(), Some(1234), Some(5678)).unwrap();
    let inner = scratch.dir.join("inner");
    inner.create().and_then(|()| inner.store("file", MAGIC, b"")).unwrap();
    for path in [inner.path(), &inner.path().join("file")] {
        let made = path.metadata().unwrap();
        assert_eq!((made.uid(), made.gid()), (1234, 5678));
    }
}

#[test]
fn any_change_to_a_stored_file_is_noticed() {
    let scratch = Scratch::new();
    scratch.dir.create().unwrap();
    scratch.dir.store("file", MAGIC, b"a few words").unwrap();
    let path = scratch.dir.path().join("file");
    let whole = fs::read(&path).unwrap();
    for offset in 0..whole.len() {
        fs::write(&path, &whole[..offset]).unwrap();
        assert!(matches!(scratch.dir.load("file", MAGIC), Err(Error::Damaged { .. })));
        fs::write(&path, &whole).unwrap();
        edit(&path, |bytes| bytes[offset] ^= 2);
        let error = scratch.dir.load("file", MAGIC).unwrap_err();
        assert_eq!(matches!(error, Error::UnknownVersion { .. }), (6..8).contains(&offset));
        assert!(error.to_string().contains(path.to_str().unwrap()));
    }
}

#[test]
fn an_interrupted_store_is_not_listed_and_is_cleared_with_the_lock() {
    let disk = SimDisk::new(0);
    disk.dir().join("notes").create().unwrap();
    disk.crash_at(disk.operations() + 2);
    disk.dir().join("notes").store("file", MAGIC, b"half done").unwrap_err();
    let disk = disk.before(disk.operations());
    assert!(disk.bytes() > 0);
    assert!(disk.dir().join("notes").names().unwrap().is_empty());
    disk.dir().lock().unwrap();
    assert_eq!(disk.bytes(), 0);
}

#[test]
fn one_holder_at_a_time_has_the_lock() {
    let scratch = Scratch::new();
    scratch.dir.create().unwrap();
    let held = scratch.dir.lock().unwrap();
    assert!(matches!(scratch.dir.lock(), Err(Error::Locked)));
    drop(held);
    scratch.dir.lock().unwrap();
}

#[test]
fn everything_is_private_to_the_user() {
    let scratch = Scratch::new();
    commit(&open(&scratch.dir, options(SMALL)).0, 0).unwrap();
    for (file, _) in scratch.snapshot() {
        for path in file.ancestors().take(3) {
            assert_eq!(fs::metadata(path).unwrap().permissions().mode() & 0o077, 0, "{path:?}");
        }
    }
}

#[test]
fn a_stopped_log_of_nothing_is_empty_and_makes_nothing() {
    let scratch = Scratch::new();
    assert_eq!(stopped(&scratch.dir).unwrap().backlog("out").waiting, 0);
    assert!(!scratch.dir.path().exists());
}

#[test]
fn a_stored_file_outlasts_a_power_cut_whoever_made_the_directories_around_it() {
    for seed in 0..8 {
        let disk = SimDisk::new(seed);
        disk.dir().join("outer").create().unwrap();
        for operation in 0..=disk.operations() {
            let killed = disk.before(operation);
            let inner = |disk: &SimDisk| disk.dir().join("outer").join("inner");
            inner(&killed).create().unwrap();
            inner(&killed).store("note", MAGIC, b"kept").unwrap();
            let found = inner(&killed.power_cut()).load("note", MAGIC).unwrap();
            assert_eq!(found.as_deref(), Some(&b"kept"[..]), "killed at {operation}");
        }
    }
}
