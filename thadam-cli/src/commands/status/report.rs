//! The status in 80 columns: a verdict, the figures, what explains them, and what to do next.

use bytesize::ByteSize;
use comfy_table::{CellAlignment, ColumnConstraint, ContentArrangement, Table, presets};
use console::style;
use indicatif::HumanCount;
use thadam_core::plugin::Class;
use thadam_core::runtime::status::{DiskStatus, PluginStatus, SinkStatus, State, Status};

use super::silence::Silence;
use crate::commands::quarantine::advice;
use crate::figures::{compact, counted, duration, entries, messages, rate};
use crate::pipeline::{Target, senders, state_name, troubles};
use crate::terminal::{printable, shortened};

const WIDTH: u16 = 80;
const NOTE_BYTES: usize = 600;

pub fn paragraphs(
    status: &Status,
    silence: Option<Silence>,
    target: &Target,
    plot: Option<String>,
) -> String {
    let paragraphs = [
        verdict(status, silence),
        figures(status),
        plot.unwrap_or_default(),
        notes(status),
        next_steps(status, silence, target),
    ];
    paragraphs.into_iter().filter(|text| !text.is_empty()).collect::<Vec<_>>().join("\n\n")
}

fn verdict(status: &Status, silence: Option<Silence>) -> String {
    let arriving = status.sources.iter().any(|source| source.plugin.rate > 0.0);
    let leaving = senders(status).any(|sink| sink.plugin.rate > 0.0);
    let colour = match (status.ready, silence) {
        (true, None) => console::Color::Green,
        (true, Some(_)) => console::Color::Yellow,
        (false, _) => console::Color::Red,
    };
    let silent = silence.map(|Silence { silent, topics }| {
        let verb = if silent == 1 { "is" } else { "are" };
        let topics = counted(topics, "topic", "topics");
        format!("is ready, but {} of {topics} {verb} silent", HumanCount(silent))
    });
    let verdict = match troubles(status).as_slice() {
        _ if status.uptime_seconds.is_none() => "is not running".to_owned(),
        [] if leaving => "is ready, and data is flowing".to_owned(),
        [] if arriving => "is ready and capturing, but has delivered nothing lately".to_owned(),
        [] if senders(status).any(|sink| sink.waiting > 0) => {
            "is ready, and waits for a destination to answer".to_owned()
        }
        [] => "is ready, and idle: no message has arrived lately".to_owned(),
        [trouble] => format!("is not ready: {trouble}"),
        [first, second] => format!("is not ready: {first}, and {second}"),
        [first, others @ ..] => format!("is not ready: {first}, and {} more", others.len()),
    };
    let verdict = silent.unwrap_or(verdict);
    let text = lay_out([vec![printable(&format!("{} {verdict}", status.name))]], |_| {});
    style(text).fg(colour).bold().to_string()
}

fn figures(status: &Status) -> String {
    let running = status.uptime_seconds.is_some();
    let live = |figure: String| if running { figure } else { "-".to_owned() };
    let start = |plugin: &PluginStatus, moved: u64| {
        let state = state_name(plugin.state).to_owned();
        vec![plugin.id.clone(), state, live(rate(plugin.rate)), live(compact(moved))]
    };
    let heading = |names: &str| names.split(' ').map(str::to_owned).collect();

    let mut rows = vec![heading("SOURCE STATE RATE CAPTURED")];
    rows.extend(status.sources.iter().map(|source| start(&source.plugin, source.captured)));
    let row = |sink: &SinkStatus| {
        let oldest = sink.oldest_seconds.map_or("-".to_owned(), |age| duration(age as u64));
        let at_most = if sink.counting { "≤" } else { "" };
        let waiting = format!("{at_most}{}", compact(sink.waiting));
        let backlog = vec![waiting, oldest, compact(sink.quarantined)];
        [start(&sink.plugin, sink.delivered), backlog].concat()
    };
    if status.sinks.iter().any(SinkStatus::is_stage) {
        rows.push(vec![String::new()]);
        rows.push(heading("STAGE STATE RATE TAKEN WAITING OLDEST QUARANTINED"));
        rows.extend(status.sinks.iter().filter(|sink| sink.is_stage()).map(row));
    }
    rows.push(vec![String::new()]);
    rows.push(heading("SINK STATE RATE DELIVERED WAITING OLDEST QUARANTINED"));
    rows.extend(senders(status).map(row));
    lay_out(rows, |table| {
        // Only a long id wraps.
        for column in table.column_iter_mut().skip(1) {
            column.set_constraint(ColumnConstraint::ContentWidth);
            if column.index > 1 {
                column.set_cell_alignment(CellAlignment::Right);
            }
        }
    })
}

fn notes(status: &Status) -> String {
    let sources = status.sources.iter().map(|source| (&source.plugin, Vec::new(), &None));
    let sinks = status.sinks.iter().map(|sink| (&sink.plugin, sink_facts(sink), &sink.unreadable));
    let mut notes: Vec<(&str, String)> = Vec::new();
    for (plugin, facts, unreadable) in sources.chain(sinks) {
        if status.uptime_seconds.is_none() && facts.is_empty() && plugin.report.losses.is_empty() {
            continue;
        }
        let error = match (&plugin.last_error, plugin.state) {
            (Some(error), State::Running | State::Stopped) => Some(format!("earlier: {error}")),
            (None, State::Retrying) => Some("connecting".to_owned()),
            (error, _) => error.clone(),
        };
        notes.push((&plugin.id, about(plugin, facts)));
        // These are the error only while there is no other.
        let lasting = [&plugin.report.trouble, unreadable].into_iter().filter(|it| **it != error);
        let causes = error.iter().chain(lasting.flatten());
        notes.extend(causes.map(|cause| ("", cause.clone())));
    }
    if let Some(topic) = &status.unmatched.last_topic {
        let count = messages(status.unmatched.count);
        notes.push(("Unmatched", format!("no sink takes {count}; the last was on {topic}")));
    }
    notes.push(("WAL", wal_use(&status.disk)));
    notes.push(("Quarantine", quarantine_use(&status.disk)));
    notes.extend(status.disk.quarantine_error.clone().map(|error| ("", error)));
    notes.extend(status.uptime_seconds.map(|seconds| ("Up", duration(seconds))));

    let rows = notes
        .iter()
        .map(|(label, note)| vec![(*label).to_owned(), printable(&shortened(note, NOTE_BYTES))]);
    lay_out(rows, |_| {})
}

fn about(plugin: &PluginStatus, more_facts: Vec<String>) -> String {
    let details = plugin.report.details.iter().map(|(name, value)| format!("{name} {value}"));
    let counters = plugin.report.counters.iter().filter(|(_, count)| **count > 0);
    let counters =
        counters.map(|(name, count)| format!("{} {}", name.replace('_', " "), HumanCount(*count)));
    let progress = plugin
        .report
        .progress
        .map(|(read, length)| format!("read {} of {}", ByteSize(read), ByteSize(length)));
    let facts = [plugin.kind.clone()].into_iter().chain(details).chain(counters).chain(progress);
    facts.chain(more_facts).collect::<Vec<_>>().join(", ")
}

fn sink_facts(sink: &SinkStatus) -> Vec<String> {
    let class = sink.class.filter(|_| !sink.is_stage()).map(|class| match class {
        Class::AtLeastOnce => "at least once".to_owned(),
        Class::AtMostOnce => "at most once".to_owned(),
    });
    let counts = [
        (sink.counting.into(), "what waits is not all counted yet".to_owned()),
        (sink.filtered, events(sink.filtered) + " filtered"),
        (sink.retrying, format!("{} to retry", entries(sink.retrying))),
        (
            sink.quarantine_dropped,
            events(sink.quarantine_dropped) + " dropped from a full quarantine",
        ),
        (sink.quarantine_purged, events(sink.quarantine_purged) + " purged"),
        (sink.dropped, format!("{} dropped from a full WAL", messages(sink.dropped))),
        (sink.damaged, format!("{} damaged on disk", messages(sink.damaged))),
        (sink.expired, format!("{} expired", messages(sink.expired))),
        (sink.skipped, format!("{} skipped", messages(sink.skipped))),
        (sink.possibly_lost, events(sink.possibly_lost) + " possibly lost"),
    ];
    let counts = counts.into_iter().filter(|(count, _)| *count > 0).map(|(_, fact)| fact);
    class.into_iter().chain(counts).collect()
}

fn events(count: u64) -> String {
    counted(count, "event", "events")
}

fn wal_use(disk: &DiskStatus) -> String {
    let [used, budget, owed] =
        [disk.wal_bytes, disk.wal_max_bytes, disk.wal_owed_bytes].map(ByteSize);
    let forecast = disk.seconds_left.map(|left| format!("; full in {}", duration(left)));
    format!("{used} of {budget}, {owed} undelivered{}", forecast.unwrap_or_default())
}

fn quarantine_use(disk: &DiskStatus) -> String {
    let [used, budget] = [disk.quarantine_bytes, disk.quarantine_max_bytes].map(ByteSize);
    match disk.quarantine_dropped {
        0 => format!("{used} of {budget}"),
        dropped => format!("{used} of {budget}, {} dropped", events(dropped)),
    }
}

/// Commands are never wrapped, so that they can be copied.
fn next_steps(status: &Status, silence: Option<Silence>, target: &Target) -> String {
    let steps = [
        (status.uptime_seconds.is_none(), format!("Start it: {}", target.command("run"))),
        (
            target.needs_reload(status),
            format!("The config has changed. Apply it: {}", target.command("reload")),
        ),
        (
            status.sinks.iter().any(|sink| sink.quarantined > sink.retrying),
            format!("See what was rejected: {}", target.command("quarantine list")),
        ),
        (
            silence.is_some() || status.unmatched.count > 0,
            format!("See the topics: {}", target.command("topics")),
        ),
        (
            status.unmatched.count > 0,
            format!("See why no sink takes it: {} --topic TOPIC", target.command("preview")),
        ),
        (
            status.sinks.iter().any(|sink| sink.damaged > 0 || sink.unreadable.is_some()),
            format!("Find the damage: {}", target.command("wal verify")),
        ),
    ];
    let due = steps.into_iter().filter(|(due, _)| *due).map(|(_, step)| step);
    let replays = status.sinks.iter().filter_map(|sink| advice::for_dropped(target, sink));
    let removed =
        status.removed_sinks.iter().flat_map(|sink| advice::for_removed_sink(target, sink));
    due.chain(replays).chain(removed.map(|line| printable(&line))).collect::<Vec<_>>().join("\n")
}

fn lay_out(rows: impl IntoIterator<Item = Vec<String>>, adjust: impl FnOnce(&mut Table)) -> String {
    let mut table = Table::new();
    // The last column's padding is trimmed off.
    table.load_style(presets::NOTHING).set_width(WIDTH + 2).add_rows(rows);
    table.set_content_arrangement(ContentArrangement::Dynamic);
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    adjust(&mut table);
    table.trim_fmt()
}
