//! `thadam run`

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use indicatif::HumanCount;
use sd_notify::NotifyState;
use thadam_core::config::{Pipeline, Registry, StorageConfig, Strictness};
use thadam_core::runtime::{Observer, Reloader, Running};
use tokio::signal::unix::Signal;
use tracing::{error, info, warn};

use crate::pipeline::{self, captured, total};
use crate::signals::{self, StopSignals};
use crate::{admin, exit, logging, progress};

const LOOK_FOR_PROGRESS_EVERY: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct Args {
    /// The pipeline's config
    config: PathBuf,
    #[command(flatten)]
    log: logging::Options,
}

pub fn run(args: Args, registry: &Registry) -> anyhow::Result<ExitCode> {
    signals::catching(async |signals| {
        let hangups = signals::hangups()?;
        let pipeline = Pipeline::load(&args.config, registry, Strictness::Run)?;
        let _log = logging::start(args.log, registry.crates())?;
        let with_bar = args.log.log_format == logging::Format::Text && can_draw(&args.config);
        // From here on a failure goes to the log, in the log's format.
        let ending = serve(pipeline, signals, hangups, with_bar).await;
        Ok(ending.map(|()| ExitCode::SUCCESS).unwrap_or_else(|error| {
            error!("{error:#}");
            exit::code(&error)
        }))
    })
}

async fn serve(
    pipeline: Pipeline,
    mut signals: StopSignals,
    hangups: Signal,
    with_bar: bool,
) -> anyhow::Result<()> {
    let StorageConfig { name, data_dir, .. } = &pipeline.storage;
    let version = env!("CARGO_PKG_VERSION");
    info!("thadam {version} is starting {name}, with its data in {}", data_dir.display());
    for warning in &pipeline.warnings {
        // The level says that it is a warning.
        warn!("{}", warning.without_severity());
    }
    let admin = admin::Port::bind(&pipeline);
    let running = Running::start(pipeline)?;
    let (observer, reloader) = (running.observer(), running.reloader());
    if let Some(port) = admin {
        port.serve(observer.clone());
    }
    notify(NotifyState::Ready);

    let stop = async {
        let signal = tokio::select! {
            signal = signals.next() => signal,
            never = reload_on(hangups, &reloader) => never,
            never = show_progress(&observer), if with_bar => never,
        };
        info!("stopping on {signal}");
        notify(NotifyState::Stopping);
    };
    let ending = running.until(stop).await;

    let status = observer.status();
    info!(
        captured = captured(&status),
        delivered = pipeline::delivered(&status),
        waiting = total(&status, |sink| sink.waiting),
        quarantined = total(&status, |sink| sink.quarantined),
        "stopped"
    );
    Ok(ending?)
}

async fn reload_on<T>(mut hangups: Signal, reloader: &Reloader) -> T {
    while hangups.recv().await.is_some() {
        info!("reloading on SIGHUP");
        reloader.request();
    }
    std::future::pending().await
}

fn notify(state: NotifyState<'_>) {
    if let Err(error) = sd_notify::notify(&[state]) {
        warn!("cannot notify the service manager at NOTIFY_SOCKET: {error}");
    }
}

/// A bar needs a terminal that no sink prints its events on.
fn can_draw(config: &Path) -> bool {
    let prints_events = || {
        let files = StorageConfig::sink_paths(config, "file", "path").unwrap_or_default();
        files.iter().any(|(_, path)| path.ends_with("-"))
    };
    io::stderr().is_terminal() && !(io::stdout().is_terminal() && prints_events())
}

/// Draws a bar once a source knows how long its input is. It never returns.
async fn show_progress<T>(observer: &Observer) -> T {
    let bar = progress::bar("{bar:24.cyan} {percent:>3}% of {total_bytes}  {wide_msg}");
    loop {
        tokio::time::sleep(progress::REDRAW_EVERY).await;
        let status = observer.status();
        let inputs = status.sources.iter().filter_map(|source| source.plugin.report.progress);
        match inputs.reduce(|sum, input| (sum.0 + input.0, sum.1 + input.1)) {
            Some((read, length)) => {
                bar.update(|state| {
                    state.set_len(length);
                    state.set_pos(read);
                });
                bar.set_message(format!(
                    "{} delivered, {} waiting",
                    HumanCount(pipeline::delivered(&status)),
                    HumanCount(total(&status, |sink| sink.waiting)),
                ));
            }
            None => tokio::time::sleep(LOOK_FOR_PROGRESS_EVERY).await,
        }
    }
}
