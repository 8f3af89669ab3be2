//! `thadam draft`

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::bail;
use thadam_core::config::{Pipeline, Registry, Strictness};
use thadam_data::filter::TopicFilter;
use thadam_data::suggest;

use crate::draft::{self, Context, Samples};
use crate::exit::Usage;
use crate::pipeline::Target;
use crate::progress;
use crate::terminal::argument;

#[derive(clap::Args)]
#[command(after_help = "\
It reads the newest messages in the WAL, whether or not the pipeline runs, and
prints an item for the config's `datasets`. The item has been checked against
those messages, and each guess in it is marked in a comment.

Example:
  thadam draft thadam.yaml --topic 'robots/+/imu'")]
pub struct Args {
    /// The pipeline's config file
    config: PathBuf,
    /// The MQTT filter to match, in which each + becomes a level; all messages if left out
    #[arg(long, value_name = "FILTER")]
    topic: Option<TopicFilter>,
    /// The source to match; needed when several have captured such messages
    #[arg(long, value_name = "ID")]
    source: Option<String>,
}

pub fn run(args: Args, registry: &Registry) -> anyhow::Result<ExitCode> {
    let target = Target::open(&args.config)?;
    let pipeline = Pipeline::load(&args.config, registry, Strictness::AllowUnresolved)?;
    target.operator.require_data()?;
    let mut sources = Vec::from_iter(pipeline.storage.sources.iter().map(|it| it.id.as_str()));
    if let Some(id) = args.source.as_deref() {
        if !sources.contains(&id) {
            return Err(Usage(suggest::unknown("source", id, &sources)).into());
        }
        sources = vec![id];
    }
    let filter = args.topic.clone().map(draft::with_births);
    let filter = filter.as_ref();
    let found = progress::during("Reading the WAL", || {
        Samples::of_each(&pipeline.storage.data_dir, &sources, filter)
    })?;
    let samples = match <[Samples; 1]>::try_from(found) {
        Ok([samples]) => samples,
        Err(found) if found.is_empty() => {
            let on = filter.map_or(String::new(), |filter| format!(" on `{filter}`"));
            bail!("there is no recent message{on}; see what there is: {}", target.command("topics"))
        }
        Err(found) => {
            let listed = Vec::from_iter(found.iter().map(Samples::source)).join(", ");
            return Err(Usage(format!("say which source is meant, with --source: {listed}")).into());
        }
    };

    let datasets = pipeline.datasets.iter().map(|dataset| dataset.id());
    let sinks = pipeline.storage.sinks.iter().map(|sink| sink.id.as_str());
    let load = |item: &str| Pipeline::datasets_instead(&args.config, registry, item);
    let context = Context { filter, taken_ids: datasets.chain(sinks).collect(), load: &load };
    let item = progress::during("Drafting", || draft::draft(samples, &context))?;
    io::stdout().write_all(item.as_bytes())?;
    let (config, reload) = (argument(&args.config), target.command("reload"));
    let advice = format!("Check its guesses, put it under `datasets:` in {config}, and run:");
    // As a comment, so that it does no harm if it is pasted along.
    writeln!(io::stderr(), "\n# {advice}\n#   {reload}").ok();
    Ok(ExitCode::SUCCESS)
}
