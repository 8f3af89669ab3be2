//! Drives one source as the runtime does, on a thread of its own.

use std::sync::mpsc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use thadam_core::config::BuiltSource;
use thadam_core::file::FileSinkConfig;
use thadam_core::plugin::{Capture, Failure, Source};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::time::timeout;

use super::log::MemoryLog;
use super::target::Target;
use crate::Scratch;
use crate::in_process::{parse, runtime};
use crate::suite::runner::CLOSE_WITHIN;

const SOURCE: &str = "input";
const LINGER: Duration = Duration::from_millis(20);

/// What the runtime gives a `close` before it drops it.
const CLOSE_CUT_OFF: Duration = Duration::from_secs(1);

/// Each drops the `run` future. So does dropping the sender, which is a crash.
enum Command {
    Close { within: Duration },
    CloseAndOpen,
}

enum Event {
    Opened,
    Closed {
        in_time: bool,
    },
    /// `open` or `run` returned by itself.
    Ended(Result<(), Failure>),
}

/// A target's source while it runs. Dropping it is a crash: the source is not closed.
pub struct Driver {
    commands: Option<UnboundedSender<Command>>,
    events: mpsc::Receiver<Event>,
    thread: Option<JoinHandle<()>>,
    patience: Duration,
    _folder: Scratch,
}

impl Driver {
    /// Builds the source anew, and returns once it is open.
    pub fn start(target: &impl Target, log: &MemoryLog, patience: Duration) -> Result<Self> {
        let config = format!(
            "version: 1
pipeline: {{ name: conformance, data_dir: data }}
sources: [{{ id: {SOURCE}, {} }}]
datasets: [{{ id: all, match: {{ source: {SOURCE} }} }}]
sinks: [{{ id: out, kind: file, config: {{ path: never-written }} }}]
",
            target.source()
        );
        let folder = Scratch::default();
        let mut pipeline = parse(&folder, &config, &target.registry().sink::<FileSinkConfig>());
        let BuiltSource { source, monitor, .. } = pipeline.sources.remove(0);
        let first_id = fastrand::u128(..);
        let capture = Capture::new(Box::new(log.clone()), SOURCE, monitor, LINGER, first_id);

        let (commands, commanded) = unbounded_channel();
        let (report, events) = mpsc::channel();
        let thread = thread::spawn(move || {
            let runtime = runtime();
            runtime.block_on(drive(source, capture, commanded, report));
            runtime.shutdown_background();
        });
        let (commands, thread) = (Some(commands), Some(thread));
        let driver = Self { commands, events, thread, patience, _folder: folder };
        driver.wait_until_open()?;
        Ok(driver)
    }

    /// Fails if the source has ended or failed, which nothing that the suite does gives it cause to.
    pub fn check_running(&self) -> Result<()> {
        match self.events.try_recv() {
            Ok(Event::Ended(ending)) => Err(unexpected(ending)),
            Err(mpsc::TryRecvError::Disconnected) => bail!("the source panicked"),
            _ => Ok(()),
        }
    }

    /// Stops it as SIGTERM does.
    pub fn stop(self) -> Result<()> {
        self.command(Command::Close { within: CLOSE_WITHIN });
        self.wait_until_closed()
    }

    /// As `stop`, for a `close` that may wait for a commit, and is then dropped.
    pub fn cut_off(self) -> Result<()> {
        self.command(Command::Close { within: CLOSE_CUT_OFF });
        self.next_event().map(drop)
    }

    /// Closes and opens the same source, as the runtime does after a failure.
    pub fn reopen(&self) -> Result<()> {
        self.command(Command::CloseAndOpen);
        self.wait_until_closed()?;
        self.wait_until_open()
    }

    fn command(&self, command: Command) {
        if let Some(commands) = &self.commands {
            commands.send(command).ok();
        }
    }

    fn wait_until_open(&self) -> Result<()> {
        self.next_event().map(drop).context("while it was opened")
    }

    fn wait_until_closed(&self) -> Result<()> {
        let in_time = matches!(self.next_event()?, Event::Closed { in_time: true });
        ensure!(in_time, "`close` did not end within {CLOSE_WITHIN:?}");
        Ok(())
    }

    fn next_event(&self) -> Result<Event> {
        match self.events.recv_timeout(CLOSE_WITHIN + self.patience) {
            Ok(Event::Ended(ending)) => Err(unexpected(ending)),
            Ok(event) => Ok(event),
            Err(_) => bail!("the source hangs, blocks its thread, or has panicked"),
        }
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        self.commands = None;
        // A source that blocks its thread is left behind, since it cannot be waited for.
        if let Some(thread) = self.thread.take() {
            crate::wait_within(self.patience, || thread.is_finished().then_some(()));
        }
    }
}

async fn drive(
    mut source: Box<dyn Source>,
    mut capture: Capture,
    mut commands: UnboundedReceiver<Command>,
    events: mpsc::Sender<Event>,
) {
    loop {
        let attempt = async {
            source.open(&mut capture).await?;
            events.send(Event::Opened).ok();
            source.run(&mut capture).await
        };
        let command = tokio::select! {
            biased;
            command = commands.recv() => command,
            ending = attempt => return drop(events.send(Event::Ended(ending))),
        };
        let within = match command {
            Some(Command::Close { within }) => within,
            Some(Command::CloseAndOpen) => CLOSE_WITHIN,
            None => return,
        };
        let began = Instant::now();
        let closed = timeout(within, source.close(&mut capture)).await;
        capture.reset();
        // No timeout interrupts a call that blocks its thread.
        events.send(Event::Closed { in_time: closed.is_ok() && began.elapsed() <= within }).ok();
        if !matches!(command, Some(Command::CloseAndOpen)) {
            return;
        }
    }
}

fn unexpected(ending: Result<(), Failure>) -> anyhow::Error {
    match ending {
        Ok(()) => anyhow!("`run` returned, though the input has not ended"),
        Err(failure) => anyhow!("the source failed: {failure}"),
    }
}
