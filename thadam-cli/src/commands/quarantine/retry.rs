//! `thadam quarantine retry`, which stays to see how it comes out if the pipeline is running.

use std::io::{self, Write};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use serde::Serialize;
use thadam_core::runtime::status::{SinkStatus, State, Status};
use thadam_core::runtime::{Error, RetryCounts, RetryRequest, Selection};

use super::advice;
use crate::figures::entries;
use crate::pipeline::{Target, state_name};
use crate::progress;
use crate::terminal::{even_if_unread, printable, write_json};

/// How long a sink that seems well may deliver nothing.
const WAIT_FOR_PROGRESS: Duration = Duration::from_secs(10);

#[derive(Serialize)]
struct JsonReport<'a> {
    running: bool,
    /// The next five add up to this.
    retried: u64,
    delivered: u64,
    filtered: u64,
    rejected: u64,
    purged: u64,
    pending: u64,
    /// A part of `rejected`.
    unmatched: u64,
    last_reason: Option<&'a str>,
}

/// A request that has been made, and what is known of it so far.
struct Followed<'a> {
    target: &'a Target<'a>,
    /// The sink that sends the entries, if there is just one.
    sink: Option<&'a str>,
    request: RetryRequest,
    counts: RetryCounts,
    status: Status,
}

pub fn run(
    target: &Target,
    selection: &Selection,
    to: Option<&str>,
    json: bool,
) -> anyhow::Result<ExitCode> {
    let request =
        progress::during("Marking entries", || target.operator.request_retry(selection, to))?;
    let mut counts = RetryCounts::default();
    counts.pending = request.entries;
    let sink = to.or(selection.sink.as_deref());
    let mut followed = Followed { target, sink, request, counts, status: Status::default() };
    followed.follow()?;

    even_if_unread(if json {
        write_json(&mut io::stdout(), &followed.json())
    } else {
        followed.lines().iter().try_for_each(|line| writeln!(io::stdout(), "{}", printable(line)))
    })?;
    advice::require_read(&followed.request.unread)?;
    // A pending entry is no failure: it stays marked until its sink can send it.
    Ok(if followed.counts.rejected == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

impl Followed<'_> {
    /// Waits while a sink is working through the marked entries.
    fn follow(&mut self) -> Result<(), Error> {
        let bar = progress::bar("Retrying {bar:32.cyan} {human_pos} of {human_len}");
        bar.set_length(self.request.entries);
        let (mut last_seen, mut last_progress) = (None, Instant::now());
        loop {
            // In this order, the counts cover all that the status calls done.
            self.status = self.target.operator.status()?;
            let Some(counts) = self.target.operator.retry_counts(&self.request)? else {
                return Ok(());
            };
            self.counts = counts;
            let RetryCounts { delivered, rejected, purged, pending, sending, .. } = self.counts;

            // A sink that a full quarantine blocks still retries.
            let can_send =
                |sink: &SinkStatus| matches!(sink.plugin.state, State::Running | State::Blocked);
            let at_work = sending || (pending > 0 && self.unfinished().any(can_send));
            let seen = Some((pending, self.unfinished().map(|sink| sink.delivered).sum::<u64>()));
            if seen != last_seen {
                (last_seen, last_progress) = (seen, Instant::now());
            }
            if !at_work || last_progress.elapsed() > WAIT_FOR_PROGRESS {
                return Ok(());
            }
            bar.set_position(delivered + self.counts.filtered + rejected + purged);
            std::thread::sleep(progress::REDRAW_EVERY);
        }
    }

    fn unfinished(&self) -> impl Iterator<Item = &SinkStatus> {
        let selected = |sink: &SinkStatus| self.sink.is_none_or(|id| id == sink.plugin.id);
        self.status.sinks.iter().filter(move |sink| sink.retrying > 0 && selected(sink))
    }

    fn is_running(&self) -> bool {
        self.status.uptime_seconds.is_some()
    }

    fn json(&self) -> JsonReport<'_> {
        let RetryCounts { delivered, rejected, unmatched, purged, pending, .. } = self.counts;
        JsonReport {
            running: self.is_running(),
            retried: self.request.entries,
            delivered,
            filtered: self.counts.filtered,
            rejected,
            purged,
            pending,
            unmatched,
            last_reason: self.counts.last_reason.as_deref(),
        }
    }

    fn lines(&self) -> Vec<String> {
        let RetryCounts { delivered, rejected, purged, pending, .. } = self.counts;
        let mut lines = Vec::new();
        if self.request.entries == 0 && self.request.unread.error.is_none() {
            lines.push("No entries to retry.".to_owned());
        }
        if delivered > 0 {
            lines.push(format!("Delivered {}.", entries(delivered)));
        }
        if self.counts.filtered > 0 {
            lines.push(format!("Filtered out, and not sent: {}.", entries(self.counts.filtered)));
        }
        if rejected > 0 {
            lines.extend(self.lines_of_rejected());
        }
        if purged > 0 {
            lines.push(format!("Purged meanwhile, and not sent: {}.", entries(purged)));
        }
        if pending > 0 {
            lines.extend(self.lines_of_pending());
        }
        let removed = self.status.removed_sinks.iter().filter(|_| self.sink.is_none());
        lines.extend(removed.flat_map(|sink| advice::for_removed_sink(self.target, sink)));
        lines
    }

    fn lines_of_rejected(&self) -> Vec<String> {
        let RetryCounts { rejected, unmatched, ref last_reason, .. } = self.counts;
        let selection = Selection { sink: self.sink.map(str::to_owned), id: None };
        let list = advice::command(self.target, "list", &selection);
        let mut lines = vec![format!("Rejected {} again: {list}", entries(rejected))];
        if unmatched > 0 {
            lines.push(format!("  No dataset matches {} of those any more.", entries(unmatched)));
        }
        lines.extend(last_reason.iter().map(|reason| format!("  The last reason: {reason}")));
        if self.target.needs_reload(&self.status) {
            lines.push(format!(
                "The config has changed, so retry after: {}",
                self.target.command("reload")
            ));
        }
        lines
    }

    fn lines_of_pending(&self) -> Vec<String> {
        let pending = entries(self.counts.pending);
        if !self.is_running() {
            let start = self.target.command("run");
            return vec![format!("{pending} will be retried at the next start: {start}")];
        }
        let mut lines = vec![format!("{pending} will be retried as soon as the sink can.")];
        for SinkStatus { plugin, .. } in self.unfinished() {
            let why = plugin.last_error.as_deref().filter(|_| plugin.state != State::Running);
            let (state, why) = (state_name(plugin.state), why.unwrap_or("no answer yet"));
            lines.push(format!("  Sink {} ({state}): {why}", plugin.id));
        }
        lines
    }
}
