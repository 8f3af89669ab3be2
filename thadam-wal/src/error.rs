//! What can go wrong, and what to do about it.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::io::Errno;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error("another process uses the data directory: stop it, or choose another `data_dir`")]
    Locked,
    /// `max_disk` is reached, and the cursor `holder` is the furthest behind.
    #[error("the WAL is full of messages that wait for `{holder}`: mend it, or raise `max_disk`")]
    Full { holder: String },
    #[error("{} is damaged: restore it from a backup, or remove it", path.display())]
    Damaged { path: PathBuf },
    #[error("{} was deleted while in use: let only Thadam change its data directory", path.display())]
    Deleted { path: PathBuf },
    #[error(
        "{} is in format {version}, which this program does not read: \
         use the release that wrote it, or choose another `data_dir`",
        path.display()
    )]
    UnknownVersion { path: PathBuf, version: u16 },
    /// Trying again cannot help.
    #[error("{bytes} bytes cannot be stored in one piece: the limit is {limit}")]
    TooLarge { bytes: usize, limit: usize },
    #[error("cannot {action} {}: {cause}{}", path.display(), advice(cause))]
    Io { action: &'static str, path: PathBuf, cause: Arc<io::Error> },
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    /// Whether the filesystem, or this user's share of it, has no room left.
    pub fn is_disk_full(&self) -> bool {
        matches!(self.kind(), Some(ErrorKind::StorageFull | ErrorKind::QuotaExceeded))
    }

    /// Whether the disk is full, failing or read-only, which can pass. A wrong path or permission
    /// cannot.
    pub fn is_disk_fault(&self) -> bool {
        self.is_disk_full()
            || self.is_media_error()
            || self.kind() == Some(ErrorKind::ReadOnlyFilesystem)
    }

    /// Whether the device failed, or the filesystem found its own structures broken.
    pub(crate) fn is_media_error(&self) -> bool {
        let Self::Io { cause, .. } = self else { return false };
        matches!(Errno::from_io_error(cause), Some(Errno::IO | Errno::BADMSG | Errno::UCLEAN))
    }

    fn kind(&self) -> Option<ErrorKind> {
        match self {
            Self::Io { cause, .. } => Some(cause.kind()),
            _ => None,
        }
    }
}

fn advice(cause: &io::Error) -> &'static str {
    match cause.kind() {
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded => "; free some space on its filesystem",
        ErrorKind::PermissionDenied => "; run as the user who owns the data directory",
        ErrorKind::ReadOnlyFilesystem => "; mount its filesystem for writing",
        ErrorKind::NotFound | ErrorKind::NotADirectory => "; check `data_dir`",
        _ if matches!(Errno::from_io_error(cause), Some(Errno::MFILE | Errno::NFILE)) => {
            "; raise the limit on open files"
        }
        _ => "; check the disk and the kernel's log",
    }
}

pub(crate) trait Context<T> {
    /// Says what was being done, and to which file.
    fn cannot(self, action: &'static str, path: &Path) -> Result<T>;
}

impl<T> Context<T> for io::Result<T> {
    fn cannot(self, action: &'static str, path: &Path) -> Result<T> {
        self.map_err(|cause| Error::Io { action, path: path.into(), cause: cause.into() })
    }
}

/// Turns a missing file into `None`.
pub(crate) fn if_found<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.kind() == Some(ErrorKind::NotFound) => Ok(None),
        result => result.map(Some),
    }
}
