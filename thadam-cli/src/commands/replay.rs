//! `thadam replay`

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use jiff::Timestamp;
use serde_json::json;

use crate::figures::messages;
use crate::pipeline::Target;
use crate::progress;
use crate::terminal::write_json;
use crate::times::parse_past;

#[derive(clap::Args)]
pub struct Args {
    /// The pipeline's config
    config: PathBuf,
    /// The sink that is to send them
    #[arg(long, value_name = "ID")]
    sink: String,
    /// From when: a time such as 2026-10-10T06:00:00Z, or how long ago, such as 10m
    #[arg(long, value_name = "TIME", value_parser = parse_past, allow_hyphen_values = true)]
    since: Timestamp,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub fn run(Args { config, sink, since, json }: Args) -> anyhow::Result<ExitCode> {
    let target = Target::open(&config)?;
    let status = target.operator.status()?;
    let running = status.uptime_seconds.is_some();
    let from = since.try_into()?;
    let count = progress::during("Searching the WAL", || target.operator.replay(&sink, from))?;

    let mut out = io::stdout();
    if json {
        let report = json!({ "sink": sink, "since": since, "messages": count, "running": running });
        write_json(&mut out, &report)?;
        return Ok(ExitCode::SUCCESS);
    }
    let (count_again, period) = (messages(count) + " again", format!("captured since {since:.0}"));
    if running {
        if count == 0 {
            writeln!(out, "Nothing to replay: the WAL holds nothing {period}")?;
            writeln!(out, "that sink {sink} takes and has already sent.")?;
        } else {
            writeln!(out, "Sink {sink} will send {count_again}, {period}.")?;
            writeln!(out, "Follow it: {} --watch", target.command("status"))?;
        }
        if target.needs_reload(&status) {
            writeln!(out, "The config has changed: this replay uses the old one until a reload.")?;
            writeln!(
                out,
                "To send what only the new one takes, replay again after: {}",
                target.command("reload")
            )?;
        }
    } else if count == 0 && !target.operator.holds_since(from)? {
        writeln!(out, "Nothing to replay: the WAL holds nothing {period}.")?;
    } else {
        // Only a start reads the datasets, which may have been mended since the last run.
        writeln!(out, "Sink {sink} will send all that it takes of what was {period}.")?;
        writeln!(out, "Under the datasets of the last run, that is {count_again}.")?;
        writeln!(out, "That happens at the next start: {}", target.command("run"))?;
    }
    Ok(ExitCode::SUCCESS)
}
