//! The command line. Each command has a file of its own.

mod completions;
#[cfg(feature = "demo")]
mod demo;
mod draft;
mod from_plugin;
mod init;
mod preview;
mod quarantine;
mod reload;
mod replay;
mod run;
mod schema;
mod skip;
mod status;
mod tail;
mod topics;
mod validate;
mod wal;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Subcommand};
use thadam_core::plugin::Registry;
use thadam_core::plugin::command::AnyCommand;

/// An edge data pipeline that loses nothing it acknowledged.
#[derive(clap::Parser)]
#[command(name = "thadam", version)]
enum Command {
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
    /// Apply an edited config to the running pipeline
    ///
    /// It applies all of the config or none of it, and says what changed. Sources and sinks that did
    /// not change keep their connections. One that did is restarted, and may repeat a batch.
    ///
    /// It refuses a config with an error, an address or a credential file that a new or changed
    /// plugin cannot use, a change to `pipeline`, `wal` or `admin`, which needs a restart, and the
    /// removal of a sink that has something left to send. The pipeline then runs on as it was, and
    /// the exit code is 2.
    ///
    /// The pipeline reads the file itself, with the environment that it was started in. SIGHUP does
    /// the same, and puts the outcome only in the log.
    Reload(reload::Args),
    /// Show whether data is flowing, and why not
    Status(status::Args),
    /// List the recent topics, and which of them have fallen silent
    Topics(topics::Args),
    /// Show messages, or a dataset's events, as they are captured
    Tail(tail::Args),
    /// Print a typed dataset, drawn from the captured messages
    Draft(draft::Args),
    /// List, retry or purge the events that could not be delivered
    Quarantine(quarantine::Args),
    /// Send retained events again
    Replay(replay::Args),
    /// Give up messages that wait for a sink
    Skip(skip::Args),
    /// Check or print the write-ahead log
    Wal(wal::Args),
    /// Print the JSON Schema of the config
    Schema(schema::Args),
    /// Print completions for a shell
    Completions(completions::Args),
}

/// Runs the command that the process's arguments name.
pub fn run(registry: &Registry) -> anyhow::Result<ExitCode> {
    let matches = command_line(registry).get_matches();
    if let Some((name, arguments)) = matches.subcommand()
        && let Some(command) = plugin_commands(registry).find(|command| command.name == name)
    {
        return from_plugin::run(command, arguments);
    }
    Command::from_arg_matches(&matches)?.run(registry)
}

fn command_line(registry: &Registry) -> clap::Command {
    let describe = |command: &AnyCommand| (command.describe)(clap::Command::new(command.name));
    Command::command().subcommands(plugin_commands(registry).map(describe))
}

fn plugin_commands(registry: &Registry) -> impl Iterator<Item = &AnyCommand> {
    let is_taken = |name| name == "help" || Command::has_subcommand(name);
    registry.commands().iter().filter(move |command| !is_taken(command.name))
}

impl Command {
    fn run(self, registry: &Registry) -> anyhow::Result<ExitCode> {
        match self {
            #[cfg(feature = "demo")]
            Self::Demo(args) => demo::run(args),
            Self::Init(args) => init::run(args),
            Self::Validate(args) => validate::run(args, registry),
            Self::Preview(args) => preview::run(args, registry),
            Self::Run(args) => run::run(args, registry),
            Self::Reload(args) => reload::run(args),
            Self::Status(args) => status::run(args),
            Self::Topics(args) => topics::run(args, registry),
            Self::Tail(args) => tail::run(args, registry),
            Self::Draft(args) => draft::run(args, registry),
            Self::Quarantine(args) => quarantine::run(args),
            Self::Replay(args) => replay::run(args),
            Self::Skip(args) => skip::run(args),
            Self::Wal(args) => wal::run(args),
            Self::Schema(args) => schema::run(args, registry),
            Self::Completions(args) => completions::run(args, command_line(registry)),
        }
    }
}
