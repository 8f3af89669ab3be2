//! A folder for one test.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

/// A temporary folder, removed on drop. Names are relative to it.
#[derive(Debug)]
pub struct Scratch(TempDir);

impl Default for Scratch {
    fn default() -> Self {
        Self(TempDir::with_prefix("thadam-").expect("a temporary folder can be made"))
    }
}

impl Scratch {
    pub fn root(&self) -> &Path {
        self.0.path()
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.root().join(name)
    }

    /// Writes a file, with the folders above it, and returns its path.
    #[track_caller]
    pub fn write(&self, name: impl AsRef<Path>, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap_or(self.root())).expect("the folder can be made");
        fs::write(&path, contents).expect("the file can be written");
        path
    }

    /// A file's text, which is empty if the file is not there yet.
    #[track_caller]
    pub fn read(&self, name: impl AsRef<Path>) -> String {
        let path = self.path(name);
        match fs::read(&path) {
            Ok(bytes) => String::from_utf8_lossy(&bytes).into_owned(),
            Err(error) if error.kind() == ErrorKind::NotFound => String::new(),
            Err(error) => panic!("cannot read {}: {error}", path.display()),
        }
    }

    /// The whole lines of a file that may still be growing, each parsed as JSON.
    #[track_caller]
    pub fn json_lines(&self, name: impl AsRef<Path>) -> Vec<serde_json::Value> {
        let text = self.read(name);
        text.split_inclusive('\n')
            .filter(|line| line.ends_with('\n'))
            .map(crate::json::json)
            .collect()
    }
}
