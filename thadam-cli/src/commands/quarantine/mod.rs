//! `thadam quarantine`

pub mod advice;
mod list;
mod purge;
mod retry;
mod summary;

use std::path::PathBuf;
use std::process::ExitCode;

use thadam_core::runtime::Selection;

use crate::pipeline::Target;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Sum up the entries by sink and cause, with an example of each
    #[command(after_help = "\
Examples:
  thadam quarantine list thadam.yaml
  thadam quarantine list thadam.yaml --id 5f3c9a1e
  thadam quarantine list thadam.yaml --sink uplink --all")]
    List {
        #[command(flatten)]
        scope: Scope,
        /// Show every entry after the summary, as --json always does
        #[arg(long)]
        all: bool,
    },
    /// Send entries again, through today's config; exits 1 if any is rejected again
    Retry {
        #[command(flatten)]
        scope: Scope,
        /// Send them through this sink, which is the one that --sink was renamed to
        #[arg(long, value_name = "ID", requires = "sink")]
        to: Option<String>,
    },
    /// Delete entries for good
    Purge {
        #[command(flatten)]
        scope: Scope,
        /// Do not ask first
        #[arg(short, long)]
        yes: bool,
    },
}

#[derive(clap::Args)]
struct Scope {
    /// The pipeline's config
    config: PathBuf,
    /// Only this sink's entries
    #[arg(long, value_name = "ID")]
    sink: Option<String>,
    /// Only this entry; the first eight digits of its id will do
    #[arg(long, value_name = "ID")]
    id: Option<String>,
    /// Print JSON, one object a line
    #[arg(long)]
    json: bool,
}

pub fn run(Args { action }: Args) -> anyhow::Result<ExitCode> {
    let (Action::List { scope, .. } | Action::Retry { scope, .. } | Action::Purge { scope, .. }) =
        &action;
    let target = Target::open(&scope.config)?;
    let selection = Selection { sink: scope.sink.clone(), id: scope.id.clone() };
    match &action {
        Action::List { all, .. } => {
            target.warn_of_another_pipeline();
            list::run(&target, &selection, scope.json, *all)
        }
        Action::Retry { to, .. } => retry::run(&target, &selection, to.as_deref(), scope.json),
        Action::Purge { yes, .. } => purge::run(&target, &selection, scope.json, *yes),
    }
}
