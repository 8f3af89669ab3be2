//! Credentials that are read again when their files change.

use std::os::unix::fs::MetadataExt;
use std::sync::Arc;

use crate::failure::Failure;
use crate::secret::CredentialFile;

/// A file's inode, size and time of change, or `None` if it cannot be seen.
type Stamp = Option<(u64, u64, i64, i64)>;

/// What some files hold. While they are unusable, as between the writes of a certificate and of
/// its key, it stays what they last held.
pub struct Reloaded<T> {
    files: Vec<CredentialFile>,
    stamps: Vec<Stamp>,
    load: Box<dyn Fn() -> Result<T, String> + Send>,
    value: Arc<T>,
    problem: Option<String>,
}

fn stamp(file: &CredentialFile) -> Stamp {
    let found = file.path().metadata().ok()?;
    Some((found.ino(), found.size(), found.ctime(), found.ctime_nsec()))
}

impl<T> Reloaded<T> {
    /// Calls `load`, which reads `files`. A failure now is fatal.
    pub fn new(
        files: Vec<CredentialFile>,
        load: impl Fn() -> Result<T, String> + Send + 'static,
    ) -> Result<Self, Failure> {
        let stamps = files.iter().map(stamp).collect();
        let value = Arc::new(load().map_err(Failure::fatal)?);
        Ok(Self { files, stamps, load: Box::new(load), value, problem: None })
    }

    /// Costs a `stat` of each file. It is the same `Arc` until they have been read again.
    pub fn current(&mut self) -> Arc<T> {
        let stamps: Vec<_> = self.files.iter().map(stamp).collect();
        if stamps != self.stamps || self.problem.is_some() {
            self.stamps = stamps;
            let problem = (self.load)().map(|value| self.value = Arc::new(value)).err();
            if let Some(problem) = problem.as_ref().filter(|_| problem != self.problem) {
                tracing::warn!("{problem}; what was read before stays in force");
            }
            self.problem = problem;
        }
        Arc::clone(&self.value)
    }
}
