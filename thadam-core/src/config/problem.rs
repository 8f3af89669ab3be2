//! What is wrong with a config, and where.

use std::fmt;
use std::path::{Path, PathBuf};

/// A place in a config file. Both parts count from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Position {
    pub line: u32,
    pub column: u32,
}

impl Default for Position {
    fn default() -> Self {
        Self { line: 1, column: 1 }
    }
}

impl Position {
    /// The position that follows `text`.
    pub(super) fn after(text: &str) -> Self {
        let last_line = text.rsplit('\n').next().unwrap_or_default();
        Self::new(text.matches('\n').count() + 1, last_line.chars().count() + 1)
    }

    pub(super) fn new(line: usize, column: usize) -> Self {
        let narrow = |number| u32::try_from(number).unwrap_or(u32::MAX);
        Self { line: narrow(line), column: narrow(column) }
    }
}

/// Displays as `FILE:LINE:COLUMN: KEY: MESSAGE`, on one line.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct Problem {
    pub file: PathBuf,
    /// `None` for a problem that has no place, such as a file that cannot be read.
    pub position: Option<Position>,
    /// Such as `sinks.0.config.url`. Empty for the file as a whole.
    pub key: String,
    pub message: String,
    pub is_warning: bool,
}

impl Problem {
    /// As it displays, less the word "warning".
    pub fn without_severity(&self) -> String {
        Self { is_warning: false, ..self.clone() }.to_string()
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.file.display())?;
        if let Some(Position { line, column }) = self.position {
            write!(f, ":{line}:{column}")?;
        }
        let severity = if self.is_warning { "warning" } else { "" };
        for part in [severity, &self.key, &self.message].iter().filter(|part| !part.is_empty()) {
            write!(f, ": {}", part.replace('\n', "\\n"))?;
        }
        Ok(())
    }
}

/// The errors of a config that cannot be used, one a line, in the file's order.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{}", .0.iter().map(Problem::to_string).collect::<Vec<_>>().join("\n"))]
pub struct Problems(pub Vec<Problem>);

impl Problems {
    /// An error that leaves nothing else to check.
    pub(super) fn only(file: &Path, position: Option<Position>, message: String) -> Self {
        let file = file.to_owned();
        Self(vec![Problem { file, position, key: String::new(), message, is_warning: false }])
    }
}
