//! Why a start or a command failed.

use serde::{Deserialize, Serialize};

#[derive(Debug, thiserror::Error, Serialize, Deserialize)]
pub enum Error {
    /// The request names something that does not exist, and nothing was changed.
    #[error("{0}")]
    Usage(String),
    #[error("{0}")]
    Failed(String),
}

impl From<thadam_wal::Error> for Error {
    fn from(error: thadam_wal::Error) -> Self {
        Self::Failed(error.to_string())
    }
}
