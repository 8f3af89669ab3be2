//! Where a pipeline's config came from, so that it can be loaded again.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::file;
use super::registry::Registry;

#[derive(Clone)]
pub(crate) struct Origin {
    pub file: PathBuf,
    pub registry: Registry,
}

/// A config file as one process sees it.
#[derive(Serialize, Deserialize)]
pub(crate) struct FileIdentity {
    path: Option<String>,
    content: Option<u64>,
}

impl FileIdentity {
    pub fn of(file: &Path) -> Self {
        Self {
            path: file.canonicalize().ok().map(|path| path.to_string_lossy().into_owned()),
            content: file::read_bytes(file).ok().map(|it| xxhash_rust::xxh3::xxh3_64(&it)),
        }
    }

    /// A container knows a file by another path, and a file may be saved between two looks.
    pub fn is_same(&self, other: &Self) -> bool {
        self.path.is_some() && self.path == other.path || self.content == other.content
    }
}
