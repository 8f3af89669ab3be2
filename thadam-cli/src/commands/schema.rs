//! `thadam schema`

use std::io::{self, Write};
use std::process::ExitCode;

use thadam_core::config::{Registry, schema};

#[derive(clap::Args)]
pub struct Args {}

pub fn run(_: Args, registry: &Registry) -> anyhow::Result<ExitCode> {
    writeln!(io::stdout(), "{:#}", schema(registry))?;
    Ok(ExitCode::SUCCESS)
}
