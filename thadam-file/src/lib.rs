//! The `file` source and sink.

mod lines;
mod sink;
mod source;
mod stream;
mod tail;

use std::fs::{self, File, Metadata};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

pub use sink::FileSinkConfig;
pub use source::FileSourceConfig;

use thadam_plugin::{Failure, Setup};

/// How much is read or written at a time.
const CHUNK_BYTES: usize = 64 << 10;

/// The file that a config's `path` names, or `None` for `-`.
fn claim_path(path: &Path, setup: &mut Setup<'_>) -> Option<PathBuf> {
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
    // This also keeps a sink from feeding a source.
    if !is_stream(&path) {
        setup.claim("path", format!("the file {}", path.display()));
    }
    Some(path)
}

/// Whether it is a pipe or a device, which has no positions and cannot be synced.
fn is_stream(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|metadata| !metadata.is_file() && !metadata.is_dir())
}

fn is_same_file(one: &Metadata, other: &Metadata) -> bool {
    (one.dev(), one.ino()) == (other.dev(), other.ino())
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// A standard stream, without the buffer that `std` puts before it.
fn unbuffered(stream: impl AsFd) -> io::Result<File> {
    stream.as_fd().try_clone_to_owned().map(File::from)
}

fn failure(action: &str, place: impl std::fmt::Display, error: &io::Error) -> Failure {
    use io::ErrorKind::{IsADirectory, NotADirectory, NotFound, PermissionDenied};
    let message = format!("cannot {action} {place}: {error}");
    match error.kind() {
        PermissionDenied => Failure::fatal(format!("{message}; give this user access to it")),
        IsADirectory | NotADirectory => Failure::fatal(format!("{message}; correct `path`")),
        NotFound => Failure::transient(format!("{message}; create it, or correct `path`")),
        _ => Failure::transient(message),
    }
}
