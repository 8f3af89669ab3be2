//! `thadam validate`

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use thadam_core::config::{Pipeline, Problems, Strictness};

use crate::plugins;
use crate::terminal::printable;

#[derive(clap::Args)]
pub struct Args {
    /// The config files to check
    #[arg(required = true, value_name = "CONFIG")]
    configs: Vec<PathBuf>,
    /// Only warn of variables and credential files that this machine lacks
    #[arg(long)]
    allow_unresolved: bool,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let strictness =
        if args.allow_unresolved { Strictness::AllowUnresolved } else { Strictness::Validate };
    let registry = plugins::registry();
    let mut errors = Vec::new();
    for file in &args.configs {
        match Pipeline::load(file, &registry, strictness) {
            Ok(pipeline) => {
                // The exit code is the answer, so a closed pipe must not cut the checking short.
                for warning in &pipeline.warnings {
                    writeln!(io::stderr(), "{}", printable(&warning.to_string())).ok();
                }
                let verdict = format!("{}: valid, with {}", file.display(), contents(&pipeline));
                writeln!(io::stdout(), "{}", printable(&verdict)).ok();
            }
            Err(Problems(found)) => errors.extend(found),
        }
    }
    if errors.is_empty() { Ok(ExitCode::SUCCESS) } else { Err(Problems(errors).into()) }
}

fn contents(pipeline: &Pipeline) -> String {
    let count = |count, what| format!("{count} {what}{}", if count == 1 { "" } else { "s" });
    format!(
        "{}, {} and {}",
        count(pipeline.sources.len(), "source"),
        count(pipeline.datasets.len(), "dataset"),
        count(pipeline.sinks.len(), "sink"),
    )
}
