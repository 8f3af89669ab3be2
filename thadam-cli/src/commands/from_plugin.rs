//! Runs a command that a plugin brings.

use std::error::Error;
use std::io::{self, BufWriter, Stdout, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use comfy_table::presets;
use serde_json::value::RawValue;
use thadam_core::config::{Problems, StorageConfig};
use thadam_core::plugin::command::{AnyCommand, CommandError, Program};

use crate::exit::Usage;
use crate::terminal::{printable, shortened, write_json};

/// One long name must not widen every row.
const CELL_BYTES: usize = 136;

pub fn run(command: &AnyCommand, arguments: &clap::ArgMatches) -> anyhow::Result<ExitCode> {
    let mut terminal = Terminal(BufWriter::new(io::stdout()));
    (command.run)(arguments, &mut terminal).map_err(as_our_error)?;
    terminal.0.flush()?;
    Ok(ExitCode::SUCCESS)
}

/// Gives the error the type by which its exit code is chosen.
fn as_our_error(error: CommandError) -> anyhow::Error {
    match error {
        CommandError::Usage(message) => Usage(message).into(),
        CommandError::Output(error) => error.into(),
        CommandError::Config(error) => match error.downcast::<Problems>() {
            Ok(problems) => (*problems).into(),
            Err(other) => Usage(other.to_string()).into(),
        },
        other => other.into(),
    }
}

struct Terminal(BufWriter<Stdout>);

impl Program for Terminal {
    fn sink_paths(
        &self,
        config: &Path,
        kind: &str,
        key: &str,
    ) -> Result<Vec<(String, PathBuf)>, Box<dyn Error + Send + Sync>> {
        Ok(StorageConfig::sink_paths(config, kind, key)?)
    }

    fn line(&mut self, text: &str) -> io::Result<()> {
        writeln!(self.0, "{}", printable(text))
    }

    fn json(&mut self, json: &RawValue) -> io::Result<()> {
        write_json(&mut self.0, &json)
    }

    fn table(
        &mut self,
        header: &[&str],
        rows: &mut dyn Iterator<Item = Vec<String>>,
    ) -> io::Result<()> {
        let cell = |text: &str| printable(&shortened(text, CELL_BYTES));
        let mut grid = comfy_table::Table::new();
        grid.load_style(presets::NOTHING).set_header(header.iter().map(|name| cell(name)));
        for row in rows {
            grid.add_row(row.iter().map(|text| cell(text)));
        }
        for column in grid.column_iter_mut() {
            column.set_padding((0, 2));
        }
        writeln!(self.0, "{}", grid.trim_fmt())
    }
}
