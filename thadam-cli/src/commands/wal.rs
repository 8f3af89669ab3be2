//! `thadam wal verify` and `thadam wal dump`. Neither changes anything, or needs the lock.

use std::collections::BTreeMap;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use bytesize::ByteSize;
use indicatif::ProgressBar;
use serde::Serialize;
use thadam_core::config::StorageConfig;
use thadam_data::body::{BodyReader, is_sound};
use thadam_data::message::Captured;
use thadam_wal::{Dir, Finding, Inspection, Losses};

use crate::exit::Usage;
use crate::terminal::{printable, write_json};
use crate::times::of_capture;
use crate::{message_line, progress};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Check every frame and cursor, and exit with 1 if any is damaged
    Verify {
        /// The pipeline's config file
        config: PathBuf,
        /// Print one JSON object
        #[arg(long)]
        json: bool,
    },
    /// Print every message that the log holds, delivered or not
    Dump {
        /// The pipeline's config file
        config: PathBuf,
        /// Start at the message with this number
        #[arg(long, value_name = "NUMBER", default_value_t = 0)]
        from: u64,
        /// Print one JSON object a line
        #[arg(long)]
        json: bool,
    },
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let mut out = BufWriter::new(io::stdout().lock());
    let mut sound = true;
    match args.action {
        Action::Verify { config, json } => {
            let report = Report::of(&inspect(&config)?)?;
            sound = report.sound;
            if json { write_json(&mut out, &report)? } else { report.write(&mut out)? }
        }
        Action::Dump { config, from, json } => dump(&inspect(&config)?, from, json, &mut out)?,
    }
    out.flush()?;
    Ok(if sound { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn inspect(config: &Path) -> anyhow::Result<Inspection> {
    let data_dir = StorageConfig::load(config)?.data_dir;
    if !data_dir.join("wal").try_exists().unwrap_or(true) {
        let place = data_dir.display();
        let why =
            format!("there is no WAL in {place}: check `data_dir`, or run the pipeline first");
        return Err(Usage(why).into());
    }
    Ok(Inspection::of(&Dir::at(&data_dir))?)
}

/// As [`Inspection::scan`], but a frame whose messages cannot all be read is damage too.
fn scan(
    inspection: &Inspection,
    from: u64,
    mut visit: impl FnMut(Finding<'_>) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    inspection.scan(from, |finding| match finding {
        Finding::Frame { file, bytes, messages, body, .. } if !is_sound(body, messages.clone()) => {
            visit(Finding::Damage { file, bytes, messages })
        }
        finding => visit(finding),
    })
}

fn progress_bar(inspection: &Inspection) -> ProgressBar {
    let bar = progress::bar("{wide_bar} {bytes} of {total_bytes}");
    bar.set_length(inspection.bytes());
    bar
}

#[derive(Default, Serialize)]
struct Report {
    sound: bool,
    segments: usize,
    bytes: u64,
    frames: u64,
    messages: u64,
    damage: Vec<Damage>,
    /// What the disk would not give, which may be intact.
    unreadable: Vec<Unreadable>,
    /// A write at the end of the log that is in progress, or that a crash interrupted.
    unfinished_bytes: u64,
    cursors: Vec<Cursor>,
}

#[derive(Serialize)]
struct Damage {
    file: String,
    offset: u64,
    bytes: u64,
    first_message: u64,
    messages: u64,
}

#[derive(Serialize)]
struct Cursor {
    sink: String,
    next_message: Option<u64>,
    /// The messages that it has counted as lost, also in segments that are gone by now.
    lost: BTreeMap<&'static str, u64>,
    error: Option<String>,
}

#[derive(Serialize)]
struct Unreadable {
    file: String,
    offset: u64,
    bytes: u64,
    error: String,
}

impl Cursor {
    fn new(sink: &str, found: Result<(u64, Losses), &thadam_wal::Error>) -> Cursor {
        let Losses { dropped, damaged, skipped, possibly_lost, expired } =
            found.unwrap_or_default().1;
        let lost = [
            ("dropped", dropped),
            ("damaged", damaged),
            ("skipped", skipped),
            ("possibly_lost", possibly_lost),
            ("expired", expired),
        ];
        Cursor {
            sink: sink.into(),
            next_message: found.ok().map(|(next, _)| next),
            lost: lost.into(),
            error: found.err().map(ToString::to_string),
        }
    }

    fn describe(&self) -> String {
        let position = self.next_message.map(|next| format!("at message {next}"));
        let lost = self.lost.iter().filter(|(_, count)| **count > 0);
        let lost = lost.map(|(how, count)| format!("{count} {}", how.replace('_', " ")));
        let parts = Vec::from_iter(position.into_iter().chain(self.error.clone()).chain(lost));
        printable(&format!("cursor {}: {}", self.sink, parts.join(", ")))
    }
}

impl Unreadable {
    fn new(file: &Path, bytes: Range<u64>, error: thadam_wal::Error) -> Unreadable {
        let (file, error) = (file.display().to_string(), error.to_string());
        Unreadable { file, offset: bytes.start, bytes: bytes.end - bytes.start, error }
    }

    fn describe(&self) -> String {
        let Unreadable { offset, bytes, error, .. } = self;
        printable(&format!("unreadable: {bytes} bytes at offset {offset}: {error}"))
    }
}

impl Damage {
    fn new(file: &Path, bytes: Range<u64>, messages: Range<u64>) -> Damage {
        Damage {
            file: file.display().to_string(),
            offset: bytes.start,
            bytes: bytes.end - bytes.start,
            first_message: messages.start,
            messages: messages.end - messages.start,
        }
    }

    fn describe(&self) -> String {
        let Damage { file, offset, bytes, first_message, messages } = self;
        let lost = match messages {
            0 => "no message is lost".into(),
            1 => format!("message {first_message} is lost"),
            _ => format!("messages {first_message} to {} are lost", first_message + messages - 1),
        };
        printable(&match bytes {
            0 => format!("damaged: {file} ends early, or the next file is missing; {lost}"),
            _ => format!("damaged: {file}, {bytes} bytes at offset {offset}; {lost}"),
        })
    }
}

impl Report {
    fn of(inspection: &Inspection) -> anyhow::Result<Report> {
        let (segments, bytes) = (inspection.segments(), inspection.bytes());
        let mut report = Report { segments, bytes, ..Report::default() };
        let bar = progress_bar(inspection);
        scan(inspection, 0, |finding| {
            match finding {
                Finding::Unreadable { file, bytes, error } => {
                    report.unreadable.push(Unreadable::new(file, bytes, error));
                }
                Finding::Frame { bytes, messages, body, .. } => {
                    bar.inc(bytes.end - bytes.start);
                    report.frames += 1;
                    report.messages += BodyReader::new(body, messages.start).count() as u64;
                }
                Finding::Damage { file, bytes, messages } => {
                    report.damage.push(Damage::new(file, bytes, messages));
                }
                Finding::Unfinished { bytes, .. } => {
                    report.unfinished_bytes = bytes.end - bytes.start
                }
            }
            anyhow::Ok(())
        })?;
        report.cursors.extend(inspection.cursors().map(|(sink, found)| Cursor::new(sink, found)));
        report.sound = report.damage.is_empty()
            && report.unreadable.is_empty()
            && report.cursors.iter().all(|it| it.error.is_none());
        Ok(report)
    }

    fn write(&self, out: &mut impl Write) -> io::Result<()> {
        let Report { segments, frames, messages, unfinished_bytes, .. } = self;
        writeln!(out, "segments: {segments} ({})", ByteSize(self.bytes))?;
        writeln!(out, "intact frames: {frames}\nintact messages: {messages}")?;
        for cursor in &self.cursors {
            writeln!(out, "{}", cursor.describe())?;
        }
        if *unfinished_bytes > 0 {
            writeln!(out, "unfinished write: {unfinished_bytes} bytes at the end of the log")?;
        }
        for damage in &self.damage {
            writeln!(out, "{}", damage.describe())?;
        }
        for unreadable in &self.unreadable {
            writeln!(out, "{}", unreadable.describe())?;
        }
        let verdict = if self.sound {
            "No damage found."
        } else if self.damage.is_empty() && !self.unreadable.is_empty() {
            "Part of the WAL cannot be read. It may be intact, and is delivered once it reads."
        } else {
            "Damage found. The pipeline still runs, and delivers every intact frame."
        };
        writeln!(out, "{verdict}")
    }
}

fn dump(
    inspection: &Inspection,
    from: u64,
    json: bool,
    out: &mut impl Write,
) -> anyhow::Result<()> {
    // On a terminal the messages are the progress.
    let to_terminal = io::stdout().is_terminal();
    let bar = if to_terminal { ProgressBar::hidden() } else { progress_bar(inspection) };
    scan(inspection, from, |finding| {
        match finding {
            Finding::Frame { bytes, messages, body, .. } => {
                bar.inc(bytes.end - bytes.start);
                for captured in
                    BodyReader::new(body, messages.start).filter(|it| it.sequence >= from)
                {
                    write_message(out, &captured, json)?;
                }
            }
            Finding::Damage { file, bytes, messages } => {
                out.flush()?;
                let text = Damage::new(file, bytes, messages).describe();
                progress::above(|| writeln!(io::stderr(), "{text}"))?;
            }
            Finding::Unreadable { file, bytes, error } => {
                out.flush()?;
                let text = Unreadable::new(file, bytes, error).describe();
                progress::above(|| writeln!(io::stderr(), "{text}"))?;
            }
            Finding::Unfinished { .. } => {}
        }
        Ok(())
    })
}

fn write_message(out: &mut impl Write, captured: &Captured<'_>, json: bool) -> io::Result<()> {
    if json {
        return message_line::write_json(out, captured);
    }
    let Captured { sequence, source, message, .. } = captured;
    let (time, content) = (of_capture(captured.time_ns), message_line::content(message));
    let line = format!("{sequence} {time:.3} {source} {} {content}", message.topic);
    writeln!(out, "{}", printable(&line))
}
