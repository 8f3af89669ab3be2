//! `thadam demo`: a real pipeline rides out an outage of its uplink.

mod screen;
mod simulation;

use std::path::Path;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use console::Color;
use screen::{Figures, Screen, Uplink};
use simulation::{Count, IN_FLIGHT, Network, Simulation};
use thadam_core::config::{Pipeline, Strictness};
use thadam_core::runtime::status::State;
use thadam_core::runtime::{Observer, Running};

use crate::figures::counted;
use crate::pipeline::{captured, plugins, total};
use crate::signals::{self, StopSignals};

const TICK: Duration = Duration::from_millis(50);
const EXAMPLES: usize = 2;

/// It ends just before a step of the sink's back-off, so the recovery is not long in coming.
const LONGEST_OUTAGE: Duration = Duration::from_millis(4500);

/// What has not moved for this long, which is more than the longest back-off, is not coming.
const STALL_TIMEOUT: Duration = Duration::from_secs(12);

#[derive(clap::Args)]
pub struct Args {
    /// How long the robots send
    #[arg(long, value_name = "N", default_value_t = 15, value_parser = clap::value_parser!(u32).range(1..=3600))]
    seconds: u32,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let length = Duration::from_secs(args.seconds.into());
    signals::catching(async |mut signals| {
        let folder = tempfile::TempDir::with_prefix("thadam-demo-")
            .context("cannot make a folder for the demo's data; check TMPDIR")?;
        let network = Network::new().context("cannot open the demo's ports on loopback")?;
        let far = start(folder.path(), &network.far_config())?;
        let far_observer = far.observer();
        let count = beside(far, async {
            wait_until_ready(&mut signals, &far_observer).await?;
            let running = start(folder.path(), &network.pipeline_config())?;
            let observer = running.observer();
            beside(running, async {
                wait_until_ready(&mut signals, &observer).await?;
                let (simulation, screen) = (Simulation::connect(network)?, Screen::new(length)?);
                Demo { simulation, screen, observer, signals, uplink: Uplink::Up }
                    .play(length)
                    .await
            })
            .await
        });
        Ok(if count.await?.missing() == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    })
}

fn start(folder: &Path, config: &str) -> anyhow::Result<Running> {
    // The demo needs the MQTT plugins, whichever ones the binary has registered.
    let registry = crate::plugins::plugins();
    let file = folder.join("thadam.yaml");
    let pipeline = Pipeline::parse(config, &file, &registry, Strictness::Run)?;
    let admin = crate::admin::Port::bind(&pipeline);
    let running = Running::start(pipeline)?;
    if let Some(port) = admin {
        port.serve(running.observer());
    }
    Ok(running)
}

/// Does `work` while a pipeline runs, and then stops the pipeline.
async fn beside<T>(
    running: Running,
    work: impl Future<Output = anyhow::Result<T>>,
) -> anyhow::Result<T> {
    let mut done = None;
    running.until(async { done = Some(work.await) }).await?;
    done.context("the pipeline stopped before the demo's end")?
}

struct Demo {
    simulation: Simulation,
    screen: Screen,
    observer: Observer,
    signals: StopSignals,
    uplink: Uplink,
}

impl Demo {
    async fn play(mut self, length: Duration) -> anyhow::Result<Count> {
        let Network { page, far, .. } = &self.simulation.network;
        self.screen.introduce(page.address(), far.address())?;
        for _ in 0..EXAMPLES {
            let reading = self.simulation.send_reading()?;
            let arrival = || self.simulation.collect().pop();
            let envelope = wait_for(&mut self.signals, &self.observer, arrival).await?;
            self.screen.example(&reading, &envelope)?;
        }
        self.send_through_outage(length).await?;
        self.drain().await?;
        self.screen.conclude(&self.simulation.count)?;
        Ok(self.simulation.count)
    }

    /// Ends early on a signal.
    async fn send_through_outage(&mut self, length: Duration) -> anyhow::Result<()> {
        let began = Instant::now();
        let mut cut_at = Some(length / 4);
        let mut restore_at = length;
        self.screen.begin();
        self.screen.event(Color::Green, "The robots are at work.", "Readings flow through.")?;
        while cut_at.is_some() || began.elapsed() < length {
            if tick(&mut self.signals).await {
                let detail = "Counting what was sent; Ctrl-C again to quit.";
                return Ok(self.screen.event(Color::Yellow, "Interrupted.", detail)?);
            }
            if cut_at.take_if(|cut_at| began.elapsed() >= *cut_at).is_some() {
                self.simulation.network.uplink.cut();
                self.uplink = Uplink::Down;
                restore_at = began.elapsed() + LONGEST_OUTAGE.min(length / 3);
                self.screen.event(Color::Red, "The uplink is cut.", "Capture goes on, to disk.")?;
            } else if began.elapsed() >= restore_at {
                self.restore_uplink()?;
            }
            self.simulation.send_due(began.elapsed().min(length))?;
            self.observe()?;
        }
        Ok(())
    }

    /// Waits until everything has arrived and the pipeline has caught up, for as long as either
    /// gets nearer. The subscriber may have the last reading before the pipeline knows that.
    async fn drain(&mut self) -> anyhow::Result<()> {
        self.restore_uplink()?;
        let (mut reached, mut last_change) = (None, Instant::now());
        loop {
            self.observe()?;
            let (missing, uplink) = (self.simulation.count.missing(), self.uplink);
            if reached != Some((missing, uplink)) {
                (reached, last_change) = (Some((missing, uplink)), Instant::now());
            }
            if (missing == 0 && uplink == Uplink::Up) || last_change.elapsed() >= STALL_TIMEOUT {
                return Ok(());
            }
            if tick(&mut self.signals).await {
                bail!("interrupted, with {} still on the way", readings(missing));
            }
        }
    }

    fn restore_uplink(&mut self) -> anyhow::Result<()> {
        if self.uplink == Uplink::Down {
            self.simulation.network.uplink.restore().context("cannot restore the uplink")?;
            self.uplink = Uplink::Reconnecting;
            let waiting = total(&self.observer.status(), |sink| sink.waiting);
            let detail = format!("The log holds {} to catch up on.", readings(waiting));
            self.screen.event(Color::Yellow, "The uplink is back.", detail)?;
        }
        Ok(())
    }

    fn observe(&mut self) -> anyhow::Result<()> {
        self.simulation.collect();
        let status = self.observer.status();
        let connected = status.sinks.iter().all(|sink| sink.plugin.state == State::Running);
        let waiting = total(&status, |sink| sink.waiting);
        if self.uplink == Uplink::Reconnecting && connected {
            self.uplink = Uplink::CatchingUp;
            let detail = "The backlog goes out, oldest first.";
            self.screen.event(Color::Yellow, "Reconnected.", detail)?;
        }
        if self.uplink == Uplink::CatchingUp && waiting < IN_FLIGHT {
            self.uplink = Uplink::Up;
            self.screen.event(Color::Green, "Caught up.", "Readings flow through again.")?;
        }
        Ok(self.screen.update(&Figures {
            uplink: self.uplink,
            captured: captured(&status),
            waiting,
            delivered: self.simulation.count.delivered,
        })?)
    }
}

async fn wait_until_ready(signals: &mut StopSignals, observer: &Observer) -> anyhow::Result<()> {
    wait_for(signals, observer, || observer.status().ready.then_some(())).await
}

async fn wait_for<T>(
    signals: &mut StopSignals,
    observer: &Observer,
    mut probe: impl FnMut() -> Option<T>,
) -> anyhow::Result<T> {
    let began = Instant::now();
    while began.elapsed() < STALL_TIMEOUT {
        if let Some(found) = probe() {
            return Ok(found);
        } else if tick(signals).await {
            bail!("interrupted before the robots started");
        }
    }
    let status = observer.status();
    let cause = plugins(&status).find_map(|(_, plugin)| plugin.last_error.as_deref());
    bail!("the pipeline delivers nothing: {}", cause.unwrap_or("no plugin reports an error"))
}

/// Returns whether a signal cut it short.
async fn tick(signals: &mut StopSignals) -> bool {
    tokio::time::timeout(TICK, signals.next()).await.is_ok()
}

fn readings(count: u64) -> String {
    counted(count, "reading", "readings")
}
