//! Which file a config's `path` names.

use std::fs::{self, File, Metadata};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use thadam_plugin::Setup;

/// Linux follows as many in one path.
const MOST_LINKS: usize = 40;

/// The file that a config's `path` names, or `None` for `-`.
pub fn check(path: &Path, setup: &mut Setup<'_>) -> Option<PathBuf> {
    if path == "-" {
        return None;
    }
    if path.as_os_str().is_empty() {
        setup.error("path", "the path is empty; name a file, or `-` for the standard stream");
        return None;
    }
    let path: PathBuf = setup.path(path).components().collect();
    if path.is_dir() {
        setup.error("path", format!("{} is a folder; name a file in it", path.display()));
    }
    claim(&path, setup);
    Some(path)
}

/// Keeps other plugins off the file under any of its names, so that no sink feeds a source.
/// A device may be shared, since what is written to it is not what is read from it.
pub fn claim(path: &Path, setup: &mut Setup<'_>) {
    if let Some(thing) = thing(path) {
        setup.claim("path", thing);
    }
}

/// What the file is claimed as.
pub fn thing(path: &Path) -> Option<String> {
    match fs::metadata(path) {
        Ok(file) if !file.is_file() && !file.file_type().is_fifo() => None,
        // Of several hard links, none is the file's real name.
        Ok(file) if file.nlink() > 1 => Some(format!(
            "the file that this links to (inode {} of device {})",
            file.ino(),
            file.dev()
        )),
        _ => Some(named(&resolve(path))),
    }
}

pub fn named(resolved: &Path) -> String {
    format!("the file {}", resolved.display())
}

/// The path without links and `..`. Unlike `canonicalize`, it does not need the file to exist.
pub fn resolve(path: &Path) -> PathBuf {
    let mut links_left = MOST_LINKS;
    resolve_within(&std::path::absolute(path).unwrap_or_else(|_| path.to_owned()), &mut links_left)
}

fn resolve_within(absolute: &Path, links_left: &mut usize) -> PathBuf {
    let mut resolved = PathBuf::new();
    for part in absolute {
        if part == ".." {
            resolved.pop();
            continue;
        }
        resolved.push(part);
        if *links_left > 0
            && let Ok(target) = fs::read_link(&resolved)
        {
            *links_left -= 1;
            resolved = resolve_within(&resolved.with_file_name(target), links_left);
        }
    }
    resolved
}

/// Whether it is a pipe or a device, which has no positions and cannot be synced.
pub fn is_stream(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|metadata| !metadata.is_file() && !metadata.is_dir())
}

pub fn is_same_file(one: &Metadata, other: &Metadata) -> bool {
    (one.dev(), one.ino()) == (other.dev(), other.ino())
}

/// Whether the file has not been rotated or deleted.
pub fn is_at(file: &File, path: &Path) -> bool {
    let both = file.metadata().ok().zip(fs::metadata(path).ok());
    both.is_some_and(|(open, named)| is_same_file(&open, &named))
}

pub fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// A standard stream, without the buffer that `std` puts before it.
pub fn unbuffered(stream: impl AsFd) -> io::Result<File> {
    stream.as_fd().try_clone_to_owned().map(File::from)
}
