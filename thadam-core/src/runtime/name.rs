//! Keeps one pipeline from taking another's backlog: a data directory remembers `pipeline.name`.

use thadam_wal::{Dir, Magic};

use super::error::Error;
use crate::config::StorageConfig;

const FILE: &str = "pipeline.name";
const MAGIC: Magic = Magic::new(*b"THDNAM", 1);

/// A name that may use the directory, and that the directory does not know yet.
pub struct NewName {
    dir: Dir,
    name: String,
}

/// Refuses a config with another name than the directory's, while anything `is_owed`. Changes
/// nothing, so that a start which fails for another reason leaves the directory as it was.
pub fn check(
    dir: &Dir,
    storage: &StorageConfig,
    is_owed: impl FnOnce() -> Result<bool, Error>,
) -> Result<Option<NewName>, Error> {
    let name = &storage.written_name;
    let new_name = || Some(NewName { dir: dir.clone(), name: name.clone() });
    let known = match dir.load(FILE, MAGIC) {
        Ok(Some(known)) => String::from_utf8_lossy(&known).into_owned(),
        Ok(None) => return Ok(new_name()),
        Err(error @ thadam_wal::Error::UnknownVersion { .. }) => return Err(error.into()),
        Err(error) => {
            // One bad block must not stop capture.
            tracing::warn!("pipeline.name is not checked: {error}");
            return Ok(None);
        }
    };
    if known == *name {
        Ok(None)
    } else if storage.renamed_from.as_ref() == Some(&known) || !is_owed()? {
        Ok(new_name())
    } else {
        Err(Error::Usage(format!(
            "{} holds undelivered data of the pipeline `{known}`, and this one is `{name}`: give \
             it a pipeline.data_dir of its own, or, if it was renamed, set pipeline.renamed_from \
             to `{known}`",
            storage.data_dir.display()
        )))
    }
}

/// Refuses a config that is not of the pipeline which is `running` in its directory.
pub fn check_running(running: &str, storage: &StorageConfig) -> Result<(), Error> {
    let name = &storage.written_name;
    if running == name || storage.renamed_from.as_deref() == Some(running) {
        return Ok(());
    }
    Err(Error::Usage(format!(
        "the pipeline that runs in {} is `{running}`, and this one is `{name}`: use the config of \
         `{running}`, or correct pipeline.data_dir, or, if it is being renamed, set \
         pipeline.renamed_from to `{running}`",
        storage.data_dir.display()
    )))
}

impl NewName {
    /// A disk that cannot take it stops nothing, and the next start tries again.
    pub fn remember(self) {
        if let Err(error) = self.dir.store(FILE, MAGIC, self.name.as_bytes()) {
            tracing::warn!("the data directory cannot remember pipeline.name yet: {error}");
            // Or the old name would refuse this pipeline its own backlog.
            self.dir.remove(FILE).ok();
        }
    }
}
