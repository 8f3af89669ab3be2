//! `thadam quarantine list`

use std::cmp::Reverse;
use std::io::{self, BufWriter, Write};
use std::ops::ControlFlow;
use std::process::ExitCode;

use base64::prelude::{BASE64_STANDARD, Engine};
use console::style;
use serde::Serialize;
use thadam_core::runtime::{Entry, Selection, Unread};

use super::{advice, summary};
use crate::causes::{self, Cause, Causes, EXCERPT_BYTES, Example};
use crate::figures::{counted, entries};
use crate::pipeline::Target;
use crate::progress;
use crate::terminal::{printable, shortened, write_json};

const MOST_EXAMPLES: usize = 3;

#[derive(Serialize)]
struct JsonEntry<'a> {
    id: &'a str,
    sink: &'a str,
    dataset: Option<&'a str>,
    topic: &'a str,
    time: jiff::Timestamp,
    reason: &'a str,
    retrying: bool,
    #[serde(flatten)]
    payload: Payload<'a>,
}

#[derive(Serialize)]
enum Payload<'a> {
    #[serde(rename = "payload")]
    Text(&'a str),
    #[serde(rename = "payload_base64")]
    Base64(String),
}

impl<'a> Payload<'a> {
    fn of(bytes: &'a [u8]) -> Self {
        str::from_utf8(bytes)
            .map_or_else(|_| Self::Base64(BASE64_STANDARD.encode(bytes)), Self::Text)
    }
}

pub fn run(
    target: &Target,
    selection: &Selection,
    json: bool,
    all: bool,
) -> anyhow::Result<ExitCode> {
    let mut out = BufWriter::new(io::stdout().lock());
    let (count, unread) = if json || selection.id.is_some() {
        write_entries(&mut out, target, selection, json)?
    } else {
        let summarize = || causes::summarize(&target.operator, selection, u64::MAX);
        let Causes { causes, unread, .. } = progress::during("Reading quarantine", summarize)?;
        summary::write(&mut out, &causes)?;
        let count = causes.iter().map(|cause| cause.entries).sum();
        if all {
            write_entries(&mut out, target, selection, false)?
        } else {
            write_examples(&mut out, &causes)?;
            if count > causes.len().min(MOST_EXAMPLES) as u64 {
                writeln!(
                    out,
                    "See every entry: {} --all",
                    advice::command(target, "list", selection)
                )?;
            }
            (count, unread)
        }
    };
    match count {
        _ if json => {}
        0 if unread.error.is_some() => {}
        0 => writeln!(out, "No entries.")?,
        _ => {
            let retry = advice::command(target, "retry", selection);
            writeln!(out, "{}. Once the cause is mended: {retry}", entries(count))?;
        }
    }
    out.flush()?;
    advice::require_read(&unread)?;
    Ok(ExitCode::SUCCESS)
}

/// Prints each entry as it is read, and returns how many there were.
fn write_entries(
    out: &mut impl Write,
    target: &Target,
    selection: &Selection,
    json: bool,
) -> anyhow::Result<(u64, Unread)> {
    let most = if selection.id.is_some() { usize::MAX } else { EXCERPT_BYTES };
    // On a terminal, and in a pager, the entries themselves show the progress.
    let counter = is_file(io::stdout()).then(|| progress::bar("{spinner} Listed {human_pos}"));
    let (mut count, mut printed) = (0, Ok(()));
    let unread = target.operator.quarantined(selection, |entry| {
        count += 1;
        counter.iter().for_each(|counter| counter.inc(1));
        let size = entry.payload.len();
        printed = if json { as_json(out, entry) } else { as_text(out, entry, size, most) };
        if printed.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    })?;
    printed?;
    Ok((count, unread))
}

/// One entry for each of the most frequent causes.
fn write_examples(out: &mut impl Write, causes: &[Cause]) -> io::Result<()> {
    let mut causes = Vec::from_iter(causes);
    causes.sort_by_key(|cause| Reverse(cause.entries));
    for Cause { sink, example, .. } in causes.into_iter().take(MOST_EXAMPLES) {
        let Example { id, time, retrying, payload_bytes, .. } = *example;
        let Example { dataset, topic, reason, payload, .. } = example;
        let dataset = dataset.as_deref();
        let entry = Entry { id, sink, dataset, topic, time, reason, payload, retrying };
        as_text(out, entry, payload_bytes, EXCERPT_BYTES)?;
    }
    Ok(())
}

fn is_file(out: io::Stdout) -> bool {
    let kind =
        rustix::fs::fstat(&out).map(|stat| rustix::fs::FileType::from_raw_mode(stat.st_mode));
    kind.is_ok_and(|kind| kind.is_file())
}

fn as_json(out: &mut impl Write, entry: Entry<'_>) -> io::Result<()> {
    let Entry { id, sink, dataset, topic, time, reason, payload, retrying } = entry;
    let (id, payload) = (id.hex(), Payload::of(payload));
    let id = id.as_str();
    write_json(out, &JsonEntry { id, sink, dataset, topic, time, reason, retrying, payload })
}

/// The entry may have only the start of its payload, which has `size` bytes.
fn as_text(out: &mut impl Write, entry: Entry<'_>, size: usize, most: usize) -> io::Result<()> {
    let mark = if entry.retrying { "  (to be retried)" } else { "" };
    writeln!(out, "{}  {:.3}{mark}", style(entry.id).bold(), entry.time)?;
    let mut row = |name: &str, text: &str| writeln!(out, "  {name:9}{}", printable(text));
    row("sink", entry.sink)?;
    entry.dataset.map_or(Ok(()), |dataset| row("dataset", dataset))?;
    row("topic", &shortened(entry.topic, most))?;
    row("reason", entry.reason)?;
    let (name, text) = match Payload::of(entry.payload) {
        Payload::Text(text) => ("payload", shortened(text, most)),
        Payload::Base64(text) => ("base64", shortened(&text, most)),
    };
    if entry.payload.is_empty() || text.len() > most {
        row(name, &format!("{text}({})", counted(size as u64, "byte", "bytes")))?;
    } else {
        row(name, &text)?;
    }
    writeln!(out)
}
