//! `thadam quarantine list`, which prints each entry as it is read.

use std::io::{self, BufWriter, Write};
use std::ops::ControlFlow;
use std::process::ExitCode;

use base64::prelude::{BASE64_STANDARD, Engine};
use console::style;
use serde::Serialize;
use thadam_core::runtime::{Entry, Selection};

use super::advice;
use crate::figures::{counted, entries};
use crate::pipeline::Target;
use crate::progress;
use crate::terminal::{printable, shortened, write_json};

/// How much of a topic or a payload is shown, unless one entry was asked for.
const EXCERPT_BYTES: usize = 200;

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

pub fn run(target: &Target, selection: &Selection, json: bool) -> anyhow::Result<ExitCode> {
    let mut out = BufWriter::new(io::stdout().lock());
    let most = if selection.id.is_some() { usize::MAX } else { EXCERPT_BYTES };
    // On a terminal, and in a pager, the entries themselves show the progress.
    let counter = is_file(io::stdout()).then(|| progress::bar("{spinner} Listed {human_pos}"));
    let (mut count, mut printed) = (0, Ok(()));
    let unread = target.operator.quarantined(selection, |entry| {
        count += 1;
        counter.iter().for_each(|counter| counter.inc(1));
        printed = if json { as_json(&mut out, entry) } else { as_text(&mut out, entry, most) };
        if printed.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    })?;
    printed?;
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

fn as_text(out: &mut impl Write, entry: Entry<'_>, most: usize) -> io::Result<()> {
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
        row(name, &format!("{text}({})", counted(entry.payload.len() as u64, "byte", "bytes")))?;
    } else {
        row(name, &text)?;
    }
    writeln!(out)
}
