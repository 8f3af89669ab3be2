//! `thadam schema`

use std::io::{self, Write};
use std::process::ExitCode;

use crate::plugins;

#[derive(clap::Args)]
pub struct Args {}

pub fn run(_: Args) -> anyhow::Result<ExitCode> {
    writeln!(io::stdout(), "{:#}", thadam_core::config::schema(&plugins::registry()))?;
    Ok(ExitCode::SUCCESS)
}
