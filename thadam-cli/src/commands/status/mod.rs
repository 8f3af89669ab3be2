//! `thadam status`

mod plot;
mod report;
mod silence;

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use plot::Plot;
use silence::Silence;
use thadam_core::runtime::Error;

use crate::pipeline::Target;
use crate::terminal::{even_if_unread, printable, write_json};

const WATCH_EVERY: Duration = Duration::from_secs(1);

/// Reading the WAL for silent topics costs far more than a frame does.
const FRAMES_FOR_A_READING: u64 = 5;

#[derive(clap::Args)]
pub struct Args {
    /// The pipeline's config
    config: PathBuf,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    /// Show it again every second, with a plot of rate and backlog
    #[arg(long)]
    watch: bool,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let target = Target::open(&args.config)?;
    if args.watch {
        return watch(&target, args.json);
    }
    let status = target.operator.status()?;
    target.warn_of_another_pipeline();
    even_if_unread(if args.json {
        write_json(&mut io::stdout(), &status)
    } else {
        let silence = Silence::find(&status, &target);
        writeln!(io::stdout(), "{}", report::paragraphs(&status, silence, &target, None))
    })?;
    Ok(if status.ready { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Ends only on a signal or a closed pipe, so it leaves the terminal's modes alone.
fn watch(target: &Target, json: bool) -> anyhow::Result<ExitCode> {
    target.operator.require_data()?;
    target.warn_of_another_pipeline();
    let (mut out, mut plot) = (io::stdout(), Plot::default());
    let redraws = out.is_terminal() && !json;
    if redraws {
        write!(out, "\x1b[2J")?;
    }
    let (mut frames, mut silence) = (0, None);
    loop {
        let mut show = |frame: &str| match redraws {
            true => redraw(&mut out, frame),
            false => writeln!(out, "{frame}\n"),
        };
        match target.operator.status() {
            Ok(status) if json => write_json(&mut io::stdout(), &status)?,
            Ok(status) => {
                if frames % FRAMES_FOR_A_READING == 0 || !status.ready {
                    silence = Silence::find(&status, target);
                }
                frames += 1;
                show(&report::paragraphs(&status, silence, target, Some(plot.draw(&status))))?;
            }
            // A pipeline that stops just as it is asked gives no answer.
            Err(Error::Failed(cause)) if json => tracing::warn!("{cause}"),
            Err(Error::Failed(cause)) => show(&printable(&cause))?,
            Err(error) => return Err(error.into()),
        }
        std::thread::sleep(WATCH_EVERY);
    }
}

/// Writes over the last frame, since clearing the screen first would flicker.
fn redraw(out: &mut impl Write, frame: &str) -> io::Result<()> {
    let (rows, _) = console::Term::stdout().size();
    let lines = frame.lines().take(usize::from(rows).saturating_sub(1));
    let screen: String = lines.flat_map(|line| ["\x1b[K", line, "\n"]).collect();
    write!(out, "\x1b[H{screen}\x1b[J")?;
    out.flush()
}
