//! From a command's error to its message and the exit code.

use std::io::{self, Write};
use std::process::ExitCode;

use thadam_core::{config, runtime};

use crate::terminal::printable;

/// A mistake on the command line. It exits with 2, and nothing was changed.
#[derive(Debug)]
pub struct Usage(pub String);

impl std::fmt::Display for Usage {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Usage {}

pub fn report(error: &anyhow::Error) -> ExitCode {
    if error.downcast_ref().map(io::Error::kind) == Some(io::ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    let in_config = error.is::<config::Problems>();
    let text = if in_config { error.to_string() } else { format!("error: {error:#}") };
    for line in text.lines() {
        writeln!(io::stderr(), "{}", printable(line)).ok();
    }
    code(error)
}

/// 2 for a mistake that changed nothing, and 1 for any other error.
pub fn code(error: &anyhow::Error) -> ExitCode {
    let misused =
        error.is::<Usage>() || matches!(error.downcast_ref(), Some(runtime::Error::Usage(_)));
    ExitCode::from(if error.is::<config::Problems>() || misused { 2 } else { 1 })
}
