//! The `thadam` binary. This file only maps results to exit codes.

mod admin;
mod commands;
mod figures;
mod logging;
mod pipeline;
mod plugins;
mod progress;
mod signals;
mod terminal;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::Parser;
use thadam_core::{config, runtime};

/// A mistake on the command line. It exits with 2, and nothing was changed.
#[derive(Debug)]
pub struct Usage(pub String);

impl std::fmt::Display for Usage {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Usage {}

fn main() -> ExitCode {
    commands::Command::parse().run().unwrap_or_else(|error| {
        if error
            .downcast_ref::<io::Error>()
            .is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
        {
            return ExitCode::SUCCESS;
        }
        let in_config = error.is::<config::Problems>();
        let text = if in_config { error.to_string() } else { format!("error: {error:#}") };
        for line in text.lines() {
            writeln!(io::stderr(), "{}", terminal::printable(line)).ok();
        }
        let misused =
            error.is::<Usage>() || matches!(error.downcast_ref(), Some(runtime::Error::Usage(_)));
        ExitCode::from(if in_config || misused { 2 } else { 1 })
    })
}
