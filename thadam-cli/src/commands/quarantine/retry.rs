//! `thadam quarantine retry`, which stays to see how it comes out if the pipeline is running.

use std::io::{self, Write};
use std::ops::ControlFlow;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde::Serialize;
use thadam_core::runtime::status::{SinkStatus, State, Status};
use thadam_core::runtime::{Error, Selection};

use crate::figures::entries;
use crate::pipeline::{Target, state_name};
use crate::progress;
use crate::terminal::{even_if_unread, printable, write_json};

/// How long a sink that seems well may take over its next entries.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Default, Serialize)]
struct Outcome {
    running: bool,
    /// The next three add up to this.
    retried: u64,
    delivered: u64,
    rejected: u64,
    pending: u64,
    last_reason: Option<String>,
}

pub fn run(target: &Target, selection: &Selection, json: bool) -> anyhow::Result<ExitCode> {
    let began = Timestamp::now();
    let before = Census::take(target, selection, began)?;
    let retried = progress::during("Marking entries", || target.operator.retry(selection))?;
    let status = follow(target, selection, retried)?;

    let running = status.uptime_seconds.is_some();
    let mut outcome = Outcome { running, retried, pending: retried, ..Outcome::default() };
    if running && retried > 0 {
        // A retried entry may come back under another id, so entries are counted, not looked up.
        let after = Census::take(target, selection, began)?;
        outcome.delivered = before.entries.saturating_sub(after.entries).min(retried);
        outcome.pending = after.pending.min(retried - outcome.delivered);
        outcome.rejected = retried - outcome.delivered - outcome.pending;
        outcome.last_reason = after.last_reason.filter(|_| outcome.rejected > 0);
    }
    even_if_unread(if json {
        write_json(&mut io::stdout(), &outcome)
    } else {
        let lines = tell(&outcome, &status, target, selection);
        lines.iter().try_for_each(|line| writeln!(io::stdout(), "{}", printable(line)))
    })?;
    // A pending entry is no failure: it stays marked until its sink can send it.
    Ok(if outcome.rejected == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// What quarantine holds for the selected sinks, short of messages that have just arrived.
#[derive(Default)]
struct Census {
    entries: u64,
    /// These two are of the selected entries alone.
    pending: u64,
    last_reason: Option<String>,
}

impl Census {
    fn take(target: &Target, selection: &Selection, began: Timestamp) -> Result<Self, Error> {
        let id = selection.id.as_deref().unwrap_or_default().to_ascii_lowercase();
        let (sinks, mut census) = (Selection { id: None, ..selection.clone() }, Self::default());
        // A clock that was set back leaves old entries with times in the future.
        let just_now = began..=Timestamp::now();
        progress::during("Reading quarantine", || {
            target.operator.quarantined(&sinks, |entry| {
                if !just_now.contains(&entry.time) {
                    census.entries += 1;
                    match entry.id.hex().as_str().starts_with(&id) {
                        true if entry.retrying => census.pending += 1,
                        true => entry.reason.clone_into(census.last_reason.get_or_insert_default()),
                        false => {}
                    }
                }
                ControlFlow::Continue(())
            })
        })?;
        Ok(census)
    }
}

/// Waits while a sink is working through its marked entries.
fn follow(target: &Target, selection: &Selection, retried: u64) -> Result<Status, Error> {
    let bar = progress::bar("Retrying {bar:32.cyan} {human_pos} of {human_len}");
    bar.set_length(retried);
    let (mut least_left, mut last_progress) = (u64::MAX, Instant::now());
    loop {
        let status = target.operator.status()?;
        // A sink that a full quarantine blocks still retries.
        let at_work = unfinished(&status, selection)
            .any(|sink| matches!(sink.plugin.state, State::Running | State::Blocked));
        let left = unfinished(&status, selection).map(|sink| sink.retrying).sum();
        if left < least_left {
            (least_left, last_progress) = (left, Instant::now());
        }
        if !at_work || last_progress.elapsed() > PATIENCE {
            return Ok(status);
        }
        bar.set_position(retried.saturating_sub(left));
        std::thread::sleep(progress::REDRAW_EVERY);
    }
}

fn unfinished<'a>(status: &'a Status, of: &Selection) -> impl Iterator<Item = &'a SinkStatus> {
    let selected = |sink: &SinkStatus| of.sink.as_ref().is_none_or(|id| *id == sink.plugin.id);
    status.sinks.iter().filter(move |sink| sink.retrying > 0 && selected(sink))
}

fn tell(outcome: &Outcome, status: &Status, target: &Target, selection: &Selection) -> Vec<String> {
    let &Outcome { running, retried, delivered, rejected, pending, ref last_reason } = outcome;
    if retried == 0 {
        return vec!["No entries to retry.".to_owned()];
    } else if !running {
        let start = target.command("run");
        return vec![format!("{} will be retried at the next start: {start}", entries(retried))];
    }
    let mut lines = Vec::new();
    if delivered > 0 {
        lines.push(format!("Delivered {}.", entries(delivered)));
    }
    if rejected > 0 {
        let list = super::command(target, "list", &Selection { id: None, ..selection.clone() });
        lines.push(format!("Rejected {} again: {list}", entries(rejected)));
        lines.extend(last_reason.iter().map(|reason| format!("  The last reason: {reason}")));
        if target.needs_restart(status) {
            lines.push("The config has changed: restart the pipeline, then retry.".to_owned());
        }
    }
    if pending > 0 {
        lines.push(format!("{} will be retried as soon as the sink can.", entries(pending)));
        for SinkStatus { plugin, .. } in unfinished(status, selection) {
            let why = plugin.last_error.as_deref().filter(|_| plugin.state != State::Running);
            let (state, why) = (state_name(plugin.state), why.unwrap_or("no answer yet"));
            lines.push(format!("  Sink {} ({state}): {why}", plugin.id));
        }
    }
    lines
}
