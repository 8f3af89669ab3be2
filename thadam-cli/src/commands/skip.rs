//! `thadam skip`

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use jiff::Timestamp;
use serde_json::json;

use crate::figures::messages;
use crate::pipeline::Target;
use crate::progress;
use crate::question::{ask, require_terminal};
use crate::terminal::write_json;
use crate::times::parse_past;

#[derive(clap::Args)]
pub struct Args {
    /// The pipeline's config
    config: PathBuf,
    /// The sink that is to give them up
    #[arg(long, value_name = "ID")]
    sink: String,
    /// Only what was captured before a time such as 2026-10-10T06:00:00Z, or longer ago than 10m
    #[arg(long, value_name = "TIME", value_parser = parse_past, allow_hyphen_values = true)]
    before: Option<Timestamp>,
    /// Do not ask first
    #[arg(long)]
    yes: bool,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub fn run(Args { config, sink, before, yes, json }: Args) -> anyhow::Result<ExitCode> {
    let target = Target::open(&config)?;
    target.operator.check_name()?;
    let status = target.operator.status()?;
    let waiting = status.sinks.iter().find(|it| it.plugin.id == sink).map_or(0, |it| it.waiting);
    let which = before.map(|time| format!(" captured before {time:.0}")).unwrap_or_default();
    if !yes && waiting > 0 {
        let those = if before.is_some() { format!("those{which}, of ") } else { String::new() };
        let action = format!("skip {those}{} for sink {sink}", messages(waiting));
        require_terminal(&action)?;
        ask(&format!("Really {action}?"), "nothing was skipped")?;
    }
    let time = before.map(TryInto::try_into).transpose()?;
    let count = progress::during("Counting", || target.operator.skip(&sink, time))?;

    let mut out = io::stdout();
    if json {
        write_json(&mut out, &json!({ "sink": sink, "before": before, "skipped": count }))?;
    } else if count == 0 {
        writeln!(out, "Nothing{which} waits for sink {sink}.")?;
    } else {
        writeln!(out, "Sink {sink} has skipped {}{which}.", messages(count))?;
        let replay = target.command("replay");
        writeln!(
            out,
            "Until their space is needed, this fetches them: {replay} --sink {sink} --since TIME"
        )?;
    }
    Ok(ExitCode::SUCCESS)
}
