//! A command that a plugin adds to the command line, as modbee adds `clients`.

use std::error::Error;
use std::fmt::Display;
use std::io;
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};

/// The arguments of a command. The struct's doc comment is the command's line in `--help`.
pub trait Command: clap::Args + 'static {
    const NAME: &'static str;

    fn run(self, console: &mut Console<'_>) -> Result<(), CommandError>;
}

/// Why a command ended without doing its job. The message says what failed, where, and what to do.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum CommandError {
    /// A mistake on the command line. The program exits with 2.
    #[error("{0}")]
    Usage(String),
    /// The program exits with 1.
    #[error("{0}")]
    Failed(String),
    /// The config has mistakes, each of which is printed with its place. The program exits with 2.
    #[error(transparent)]
    Config(Box<dyn Error + Send + Sync>),
    /// The output could not be written. If its reader has left, the program exits with 0.
    #[error(transparent)]
    Output(io::Error),
}

impl CommandError {
    pub fn usage(message: impl Display) -> Self {
        Self::Usage(message.to_string())
    }

    pub fn failed(message: impl Display) -> Self {
        Self::Failed(message.to_string())
    }
}

/// A command's way to the config and to standard output. Whatever it prints is escaped, so that
/// text from a device cannot drive the terminal.
pub struct Console<'a>(&'a mut dyn Program);

impl Console<'_> {
    /// The id of each sink of `kind` in a config file, with the path that its `key` holds. No plugin
    /// is built, and no other key is resolved, so the command needs none of the pipeline's secrets.
    pub fn sink_paths(
        &self,
        config: &Path,
        kind: &str,
        key: &str,
    ) -> Result<Vec<(String, PathBuf)>, CommandError> {
        self.0.sink_paths(config, kind, key).map_err(CommandError::Config)
    }

    /// Prints one line.
    pub fn line(&mut self, text: impl Display) -> Result<(), CommandError> {
        self.0.line(&text.to_string()).map_err(CommandError::Output)
    }

    /// Prints a value as one line of JSON.
    pub fn json(&mut self, value: &impl Serialize) -> Result<(), CommandError> {
        let json = to_raw_value(value).map_err(CommandError::failed)?;
        self.0.json(&json).map_err(CommandError::Output)
    }

    /// Prints aligned columns. A very long cell is cut short.
    pub fn table<const COLUMNS: usize>(
        &mut self,
        header: [&str; COLUMNS],
        rows: impl IntoIterator<Item = [String; COLUMNS]>,
    ) -> Result<(), CommandError> {
        let mut rows = rows.into_iter().map(Vec::from);
        self.0.table(&header, &mut rows).map_err(CommandError::Output)
    }
}

/// What the program that runs a command puts behind its [`Console`].
#[doc(hidden)]
pub trait Program {
    fn sink_paths(
        &self,
        config: &Path,
        kind: &str,
        key: &str,
    ) -> Result<Vec<(String, PathBuf)>, Box<dyn Error + Send + Sync>>;

    fn line(&mut self, text: &str) -> io::Result<()>;

    fn json(&mut self, json: &RawValue) -> io::Result<()>;

    fn table(
        &mut self,
        header: &[&str],
        rows: &mut dyn Iterator<Item = Vec<String>>,
    ) -> io::Result<()>;
}

/// A [`Command`] whose type is erased, so that a registry can list it.
#[doc(hidden)]
#[derive(Clone, Copy)]
pub struct AnyCommand {
    pub name: &'static str,
    /// Adds the command's arguments and help.
    pub describe: fn(clap::Command) -> clap::Command,
    pub run: fn(&clap::ArgMatches, &mut dyn Program) -> Result<(), CommandError>,
}

impl AnyCommand {
    pub fn of<C: Command>() -> Self {
        Self {
            name: C::NAME,
            describe: C::augment_args,
            run: |arguments, program| {
                let command = C::from_arg_matches(arguments).map_err(CommandError::usage)?;
                command.run(&mut Console(program))
            },
        }
    }
}
