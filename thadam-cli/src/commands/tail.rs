//! `thadam tail`. It only reads the WAL's files, so the pipeline never waits for it.

use std::fmt::Display;
use std::io::{self, BufWriter, IsTerminal, StdoutLock, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant, SystemTime};

use console::style;
use jiff::tz::TimeZone;
use serde_json::value::RawValue;
use thadam_core::config::{Pipeline, Registry, Strictness};
use thadam_core::runtime;
use thadam_data::body::BodyReader;
use thadam_data::dataset::Dataset;
use thadam_data::filter::TopicFilter;
use thadam_data::message::Captured;
use thadam_data::suggest;
use thadam_wal::{Dir, Observed, Observer};

use crate::decoding::Decoding;
use crate::exit::Usage;
use crate::figures::{counted, messages};
use crate::message_line;
use crate::pipeline::Target;
use crate::recent::is_from_source;
use crate::terminal::{printable, shortened, write_json};
use crate::times::of_capture;

const LOOK_EVERY_MS: i32 = 50;
const CHECK_PIPELINE_EVERY: Duration = Duration::from_secs(1);

/// It says that it is behind once it has not reached the end of the WAL for this long.
const BEHIND_AFTER: Duration = Duration::from_secs(5);

/// How much of a payload a terminal is shown.
const SCREENFUL_BYTES: usize = 2000;

#[derive(clap::Args)]
#[command(after_help = "\
It starts with the next message, and goes on through stops and restarts until
Ctrl-C. It never slows the pipeline: if it is read too slowly it misses
messages, and says so. Notes go to standard error.

Examples:
  thadam tail thadam.yaml --topic 'robots/+/imu'
  thadam tail thadam.yaml --dataset imu --json | jq .temp")]
pub struct Args {
    /// The pipeline's config file
    config: PathBuf,
    /// Only the topics that match this MQTT filter
    #[arg(long, value_name = "FILTER")]
    topic: Option<TopicFilter>,
    /// Show this dataset's events, as its sinks get them
    #[arg(long, value_name = "ID")]
    dataset: Option<String>,
    /// Print one JSON object a line
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args, registry: &Registry) -> anyhow::Result<ExitCode> {
    let target = Target::open(&args.config)?;
    let load = |id| Followed::load(&args.config, registry, id);
    let mut dataset = args.dataset.as_deref().map(load).transpose()?;
    match target.operator.require_data() {
        Err(runtime::Error::Usage(why)) => note(why),
        other => other?,
    }
    let mut observer = Observer::of(&Dir::at(&target.operator.storage().data_dir))?;
    let mut screen = Screen::new(&args, &target);
    let mut is_running = target.operator.is_running();
    note(match is_running {
        true => "Waiting for messages. Ctrl-C ends this.",
        false => "Waiting for the pipeline to start. Ctrl-C ends this.",
    });

    let (mut checked_at, mut caught_up_at) = (Instant::now(), Some(Instant::now()));
    loop {
        match observer.follow()? {
            Some(Observed::Frame { first, messages, body }) => {
                let mut new = BodyReader::new(body, first);
                let mut next = messages.start;
                while let Some(captured) = new.find(|it| it.sequence >= next) {
                    // A segment that was reclaimed in part keeps only what some sink is owed.
                    screen.missed += captured.sequence - next;
                    next = captured.sequence + 1;
                    screen.show(&captured, dataset.as_mut().map(|it| &mut it.decoding))?;
                }
                screen.missed += messages.end.saturating_sub(next);
            }
            Some(Observed::Reclaimed(numbers)) => screen.missed += numbers.end - numbers.start,
            Some(Observed::Unreadable(numbers)) => {
                let count = messages(numbers.end - numbers.start);
                screen.note(format!("{count} cannot be read: {}", target.command("wal verify")))?;
            }
            None => {
                screen.tell_of_missed()?;
                if caught_up_at.replace(Instant::now()).is_none() {
                    screen.note("Caught up.")?;
                }
                screen.out.flush()?;
                if wait_unless_closed() {
                    return Ok(ExitCode::SUCCESS);
                }
            }
        }
        if caught_up_at.take_if(|at| at.elapsed() > BEHIND_AFTER).is_some() {
            screen.note("Fell behind: messages come faster than they are shown.")?;
        }
        if checked_at.elapsed() >= CHECK_PIPELINE_EVERY {
            checked_at = Instant::now();
            screen.out.flush()?;
            dataset.iter_mut().for_each(|dataset| dataset.follow_edits(&args.config, registry));
            if is_running != target.operator.is_running() {
                is_running = !is_running;
                note(if is_running {
                    "The pipeline has started."
                } else {
                    "The pipeline has stopped."
                });
            }
        }
    }
}

fn note(text: impl Display) {
    writeln!(io::stderr(), "{}", style(printable(&text.to_string())).for_stderr().yellow()).ok();
}

/// Waits until the next look. Returns whether the reader of standard output has gone, which no
/// write would tell while no message comes.
fn wait_unless_closed() -> bool {
    // With no event asked for, only an error or a hang-up ends the wait.
    let mut output = libc::pollfd { fd: libc::STDOUT_FILENO, events: 0, revents: 0 };
    // SAFETY: the pointer is to one `pollfd`, which outlives the call.
    unsafe { libc::poll(&mut output, 1, LOOK_EVERY_MS) > 0 }
}

/// The dataset of `--dataset`, as the config file has it now.
struct Followed<'a> {
    id: &'a str,
    decoding: Decoding,
    saved: Option<SystemTime>,
}

impl<'a> Followed<'a> {
    fn load(config: &Path, registry: &Registry, id: &'a str) -> anyhow::Result<Self> {
        let saved = saved_at(config);
        let datasets = Pipeline::load(config, registry, Strictness::AllowUnresolved)?.datasets;
        let Some(dataset) = datasets.iter().find(|dataset| dataset.id() == id) else {
            let known = Vec::from_iter(datasets.iter().map(|dataset| Dataset::id(dataset)));
            return Err(Usage(suggest::unknown("dataset", id, &known)).into());
        };
        Ok(Self { id, decoding: Decoding::new(dataset), saved })
    }

    fn follow_edits(&mut self, config: &Path, registry: &Registry) {
        let saved = saved_at(config);
        if std::mem::replace(&mut self.saved, saved) == saved {
            return;
        }
        match Self::load(config, registry, self.id) {
            Ok(edited) => {
                *self = edited;
                note(
                    "The config has changed. Events follow it from here, and sinks once it is reloaded.",
                );
            }
            Err(_) => note(
                "The config has changed, and has no valid dataset of this id. Events stay as they were.",
            ),
        }
    }
}

fn saved_at(config: &Path) -> Option<SystemTime> {
    config.metadata().and_then(|file| file.modified()).ok()
}

struct Screen<'a> {
    out: BufWriter<StdoutLock<'static>>,
    args: &'a Args,
    with_source: bool,
    most_bytes: usize,
    zone: TimeZone,
    /// How many messages were reclaimed before they were read, and have yet to be told of.
    missed: u64,
}

impl<'a> Screen<'a> {
    fn new(args: &'a Args, target: &Target) -> Self {
        Self {
            out: BufWriter::new(io::stdout().lock()),
            args,
            with_source: args.dataset.is_none() && target.operator.storage().sources.len() > 1,
            most_bytes: if io::stdout().is_terminal() { SCREENFUL_BYTES } else { usize::MAX },
            zone: TimeZone::system(),
            missed: 0,
        }
    }

    fn note(&mut self, text: impl Display) -> io::Result<()> {
        self.out.flush().map(|()| note(text))
    }

    fn tell_of_missed(&mut self) -> io::Result<()> {
        match std::mem::take(&mut self.missed) {
            0 => Ok(()),
            missed => self.note(format!(
                "Fell behind, and missed {}, whose space the WAL has reclaimed.",
                messages(missed)
            )),
        }
    }

    fn show(&mut self, captured: &Captured<'_>, dataset: Option<&mut Decoding>) -> io::Result<()> {
        if self.args.topic.as_ref().is_some_and(|it| !it.matches(captured.message.topic)) {
            return Ok(());
        }
        self.tell_of_missed()?;
        match dataset {
            None if is_from_source(captured) => self.message(captured),
            None => Ok(()),
            Some(decoding) => decoding.each(captured, |event| match event.map(|it| it.envelope) {
                Ok(Some(envelope)) => self.envelope(captured, envelope),
                Ok(None) => self.message(captured),
                Err(reason) => {
                    let topic = shortened(captured.message.topic, SCREENFUL_BYTES);
                    self.note(format!("For quarantine, on `{topic}`: {reason}"))
                }
            }),
        }
    }

    fn message(&mut self, captured: &Captured<'_>) -> io::Result<()> {
        match self.args.json {
            true => message_line::write_json(&mut self.out, captured),
            false => self.line(captured, &message_line::content(&captured.message)),
        }
    }

    fn envelope(&mut self, captured: &Captured<'_>, envelope: &[u8]) -> io::Result<()> {
        match self.args.json {
            true => write_json(&mut self.out, &serde_json::from_slice::<&RawValue>(envelope)?),
            false => self.line(captured, &String::from_utf8_lossy(envelope)),
        }
    }

    fn line(&mut self, captured: &Captured<'_>, content: &str) -> io::Result<()> {
        let time = self.zone.to_datetime(of_capture(captured.time_ns)).time();
        write!(self.out, "{} ", style(format!("{time:.3}")).dim())?;
        if self.with_source {
            write!(self.out, "{} ", printable(captured.source))?;
        }
        if !captured.message.topic.is_empty() {
            let topic = printable(&shortened(captured.message.topic, self.most_bytes));
            write!(self.out, "{} ", style(topic).cyan())?;
        }
        write!(self.out, "{}", printable(&shortened(content, self.most_bytes)))?;
        if content.is_empty() || content.len() > self.most_bytes {
            let size = counted(captured.message.payload.len() as u64, "byte", "bytes");
            write!(self.out, "{}", style(format!("({size})")).dim())?;
        }
        writeln!(self.out)
    }
}
