//! The command line. Each command has a file of its own.

mod clients;
mod completions;
#[cfg(feature = "demo")]
mod demo;
mod init;
mod preview;
mod quarantine;
mod replay;
mod run;
mod schema;
mod status;
mod validate;
mod wal;

use std::process::ExitCode;

/// An edge data pipeline that loses nothing it acknowledged.
#[derive(clap::Parser)]
#[command(name = "thadam", version)]
pub enum Command {
    /// Watch a pipeline ride out an uplink outage, with nothing to set up
    #[cfg(feature = "demo")]
    Demo(demo::Args),
    /// Write a starter config
    Init(init::Args),
    /// Find every error in a config, without connecting
    Validate(validate::Args),
    /// Show what each sink would send for a message
    Preview(preview::Args),
    /// Run a pipeline
    Run(run::Args),
    /// Show whether data is flowing, and why not
    Status(status::Args),
    /// List, retry or purge the events that could not be delivered
    Quarantine(quarantine::Args),
    /// Send retained events again
    Replay(replay::Args),
    /// Check or print the write-ahead log
    Wal(wal::Args),
    /// Show the clients of a modbee broker, and what they listen on
    Clients(clients::Args),
    /// Print the JSON Schema of the config
    Schema(schema::Args),
    /// Print completions for a shell
    Completions(completions::Args),
}

impl Command {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            #[cfg(feature = "demo")]
            Self::Demo(args) => demo::run(args),
            Self::Init(args) => init::run(args),
            Self::Validate(args) => validate::run(args),
            Self::Preview(args) => preview::run(args),
            Self::Run(args) => run::run(args),
            Self::Status(args) => status::run(args),
            Self::Quarantine(args) => quarantine::run(args),
            Self::Replay(args) => replay::run(args),
            Self::Wal(args) => wal::run(args),
            Self::Clients(args) => clients::run(args),
            Self::Schema(args) => schema::run(args),
            Self::Completions(args) => completions::run(args),
        }
    }
}
