//! `thadam reload`

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use crate::pipeline::Target;
use crate::progress;
use crate::terminal::{printable, write_json};

#[derive(clap::Args)]
pub struct Args {
    /// The config that the pipeline was started with, as it has since been edited
    config: PathBuf,
    /// Give up what waits for this sink, which the config no longer has
    #[arg(long, value_name = "ID")]
    skip: Vec<String>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub fn run(Args { config, skip, json }: Args) -> anyhow::Result<ExitCode> {
    let target = Target::open(&config)?;
    let reloaded = progress::during("Reloading", || target.operator.reload(&config, &skip))?;

    let mut out = io::stdout();
    if json {
        write_json(&mut out, &reloaded)?;
        return Ok(ExitCode::SUCCESS);
    }
    if reloaded.differences.is_empty() {
        writeln!(out, "Reloaded. Nothing has changed.")?;
    } else {
        writeln!(out, "Reloaded:")?;
    }
    for difference in &reloaded.differences {
        writeln!(out, "  {difference}")?;
    }
    for warning in &reloaded.warnings {
        writeln!(io::stderr(), "warning: {}", printable(warning))?;
    }
    Ok(ExitCode::SUCCESS)
}
