//! `thadam demo`: a real pipeline rides out an outage of its uplink.

mod screen;
mod simulation;

use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use console::Color;
use screen::{Figures, Screen, Uplink};
use simulation::{IN_FLIGHT, Simulation};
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
    signals::catching(async |signals| {
        let folder = tempfile::TempDir::with_prefix("thadam-demo-")
            .context("cannot make a folder for the demo's data; check TMPDIR")?;
        let (simulation, screen) = (Simulation::start()?, Screen::new(length)?);
        let file = folder.path().join("thadam.yaml");
        // The demo needs the MQTT plugins, whichever ones the binary has registered.
        let registry = crate::plugins::plugins();
        let running = Running::start(Pipeline::parse(
            &simulation.config(),
            &file,
            &registry,
            Strictness::Run,
        )?)?;

        let observer = running.observer();
        let mut demo = Demo { simulation, screen, observer, signals, uplink: Uplink::Up };
        let mut played = Ok(());
        running.until(async { played = demo.play(length).await }).await?;
        played?;
        demo.screen.conclude(&demo.simulation.count)?;
        Ok(if demo.simulation.count.missing() == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    })
}

struct Demo {
    simulation: Simulation,
    screen: Screen,
    observer: Observer,
    signals: StopSignals,
    uplink: Uplink,
}

impl Demo {
    async fn play(&mut self, length: Duration) -> anyhow::Result<()> {
        self.screen.introduce(self.simulation.broker.address())?;
        self.wait_for(|demo| demo.observer.status().ready.then_some(())).await?;
        for _ in 0..EXAMPLES {
            let reading = self.simulation.send_reading()?;
            let envelope = self.wait_for(|demo| demo.simulation.collect().pop()).await?;
            self.screen.example(&reading, &envelope)?;
        }
        self.send_through_outage(length).await?;
        self.drain().await
    }

    /// Ends early on a signal.
    async fn send_through_outage(&mut self, length: Duration) -> anyhow::Result<()> {
        let began = Instant::now();
        let mut cut_at = Some(length / 4);
        let mut restore_at = length;
        self.screen.begin();
        self.screen.event(Color::Green, "The robots are at work.", "Readings flow through.")?;
        while began.elapsed() < length {
            if self.tick().await {
                let detail = "Counting what was sent; Ctrl-C again to quit.";
                return Ok(self.screen.event(Color::Yellow, "Interrupted.", detail)?);
            }
            if cut_at.take_if(|cut_at| began.elapsed() >= *cut_at).is_some() {
                self.simulation.uplink.cut();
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

    /// Waits for what is still missing, for as long as any of it keeps coming.
    async fn drain(&mut self) -> anyhow::Result<()> {
        self.restore_uplink()?;
        let (mut missing, mut last_arrival) = (self.simulation.count.missing(), Instant::now());
        while missing > 0 && last_arrival.elapsed() < STALL_TIMEOUT {
            if self.tick().await {
                bail!("interrupted, with {} still on the way", readings(missing));
            }
            self.observe()?;
            if self.simulation.count.missing() < missing {
                (missing, last_arrival) = (self.simulation.count.missing(), Instant::now());
            }
        }
        Ok(())
    }

    fn restore_uplink(&mut self) -> anyhow::Result<()> {
        if self.uplink == Uplink::Down {
            self.simulation.uplink.restore().context("cannot restore the uplink")?;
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

    async fn wait_for<T>(&mut self, probe: impl Fn(&mut Self) -> Option<T>) -> anyhow::Result<T> {
        let began = Instant::now();
        while began.elapsed() < STALL_TIMEOUT {
            if let Some(found) = probe(self) {
                return Ok(found);
            } else if self.tick().await {
                bail!("interrupted before the robots started");
            }
        }
        let status = self.observer.status();
        let cause = plugins(&status).find_map(|(_, plugin)| plugin.last_error.as_deref());
        bail!("the pipeline delivers nothing: {}", cause.unwrap_or("no plugin reports an error"))
    }

    /// Returns whether a signal cut it short.
    async fn tick(&mut self) -> bool {
        tokio::time::timeout(TICK, self.signals.next()).await.is_ok()
    }
}

fn readings(count: u64) -> String {
    counted(count, "reading", "readings")
}
