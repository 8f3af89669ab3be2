//! `thadam completions`, which also writes the man pages for the package.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use clap_complete::Shell;

use crate::terminal::program;

#[derive(clap::Args)]
pub struct Args {
    /// The shell to complete for
    #[arg(required_unless_present = "man_pages")]
    shell: Option<Shell>,
    /// Write a man page for each command into this directory
    #[arg(long, hide = true, value_name = "DIR")]
    man_pages: Option<PathBuf>,
}

pub fn run(args: Args, mut command_line: clap::Command) -> anyhow::Result<ExitCode> {
    if let Some(directory) = args.man_pages {
        clap_mangen::generate_to(command_line.clone(), &directory)
            .with_context(|| format!("cannot write man pages to {}", directory.display()))?;
    }
    if let Some(shell) = args.shell {
        // `generate` panics if its writer fails, as a closed pipe does.
        let mut script = Vec::new();
        clap_complete::generate(shell, &mut command_line, program(), &mut script);
        io::stdout().write_all(&script)?;
    }
    Ok(ExitCode::SUCCESS)
}
