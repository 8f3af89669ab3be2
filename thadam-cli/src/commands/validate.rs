//! `thadam validate`

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use thadam_core::config::{Pipeline, Problems, Registry, Strictness};

use crate::figures::counted;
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

pub fn run(args: Args, registry: &Registry) -> anyhow::Result<ExitCode> {
    let strictness =
        if args.allow_unresolved { Strictness::AllowUnresolved } else { Strictness::Validate };
    let mut errors = Vec::new();
    for file in &args.configs {
        match Pipeline::load(file, registry, strictness) {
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
    format!(
        "{}, {} and {}",
        counted(pipeline.sources.len() as u64, "source", "sources"),
        counted(pipeline.datasets.len() as u64, "dataset", "datasets"),
        counted(
            pipeline.sinks.iter().filter(|it| it.stage.is_none()).count() as u64,
            "sink",
            "sinks"
        ),
    )
}
