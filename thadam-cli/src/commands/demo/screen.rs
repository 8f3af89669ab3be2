//! What the demo shows. On a terminal the figures are redrawn in place; in a pipe they are a line
//! each second.

use std::fmt::Display;
use std::io::{self, Write};
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use console::{Color, style};
use indicatif::{HumanCount, ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};
use thadam_loopback::Received;

use super::simulation::{Count, IN_FLIGHT, READINGS_A_SECOND, ROBOTS};
use crate::figures::{compact, sparkline};
use crate::terminal::printable;

const PLOT_COLUMNS: u32 = 56;

#[derive(Clone, Copy, PartialEq)]
pub enum Uplink {
    Up,
    Down,
    /// Restored, with the sink still in its back-off.
    Reconnecting,
    CatchingUp,
}

pub struct Figures {
    pub uplink: Uplink,
    pub captured: u64,
    pub waiting: u64,
    pub delivered: u64,
}

pub struct Screen {
    live: ProgressBar,
    began: Instant,
    /// The highest backlog in each column of the plot.
    backlog: Vec<u64>,
    column_time: Duration,
    seconds_printed: u64,
}

impl Screen {
    pub fn new(length: Duration) -> anyhow::Result<Self> {
        let live = ProgressBar::with_draw_target(None, ProgressDrawTarget::stdout())
            .with_style(ProgressStyle::with_template("{msg}")?)
            .with_finish(ProgressFinish::AndClear);
        let column_time = length / PLOT_COLUMNS;
        Ok(Self {
            live,
            began: Instant::now(),
            backlog: Vec::new(),
            column_time,
            seconds_printed: 0,
        })
    }

    pub fn introduce(&self, page: SocketAddr, broker: SocketAddr) -> io::Result<()> {
        let (host, port, rate) = (broker.ip(), broker.port(), HumanCount(READINGS_A_SECOND));
        self.say(format!(
            "{title}: {ROBOTS} simulated robots, {rate} readings a second, a real pipeline.

  robots ──▶ {thadam} ── uplink ──▶ far broker ──▶ subscriber
               │
          log on disk

Watch it in a browser:           {page}
Listen in from another terminal: {listen}
",
            title = style("Thadam demo").bold(),
            thadam = style("Thadam").cyan().bold(),
            page = style(format!("http://{page}/")).cyan(),
            listen = style(format!("mosquitto_sub -h {host} -p {port} -t '#' -v")).cyan(),
        ))
    }

    pub fn example(&self, (topic, reading): &(String, String), got: &Received) -> io::Result<()> {
        let envelope = printable(&String::from_utf8_lossy(&got.payload));
        // Breaks between its members keep an envelope within 80 columns.
        let envelope = envelope.replace(r#","_ingest"#, ",\n      \"_ingest");
        let envelope = envelope.replace(r#","_event_time"#, ",\n      \"_event_time");
        let envelope = envelope.replace(r#","robot"#, ",\n      \"robot");
        self.say(format!(
            "{} {}  {reading}\n{} {}\n     {envelope}\n",
            style(" in ").dim(),
            style(topic).bold(),
            style("out ").dim(),
            style(printable(&got.topic)).bold(),
        ))
    }

    /// Starts the clock of the events and the plot.
    pub fn begin(&mut self) {
        self.began = Instant::now();
    }

    pub fn event(&self, colour: Color, headline: &str, detail: impl Display) -> io::Result<()> {
        self.say(format!("{}  {} {detail}", self.clock(), style(headline).fg(colour).bold()))
    }

    pub fn update(&mut self, figures: &Figures) -> io::Result<()> {
        let elapsed = self.began.elapsed();
        let column =
            (elapsed.div_duration_f64(self.column_time) as usize).min(PLOT_COLUMNS as usize);
        self.backlog.resize(column + 1, figures.waiting);
        self.backlog[column] = self.backlog[column].max(figures.waiting);

        let (state, colour) = match figures.uplink {
            Uplink::Up => ("uplink up", Color::Green),
            Uplink::Down => ("uplink DOWN", Color::Red),
            Uplink::CatchingUp => ("catching up", Color::Yellow),
            Uplink::Reconnecting => ("reconnecting", Color::Yellow),
        };
        let [captured, waiting, delivered] = [figures.captured, figures.waiting, figures.delivered]
            .map(|count| style(format!("{:>6}", compact(count))).bold());
        let line = format!(
            "{}  {:12}  captured {captured}   waiting {waiting}   delivered {delivered}",
            self.clock(),
            style(state).fg(colour),
        );
        if !self.live.is_hidden() {
            self.live.set_message(format!("\n{line}\n{}", self.plot()));
        } else if elapsed.as_secs() > self.seconds_printed {
            self.seconds_printed = elapsed.as_secs();
            self.say(line)?;
        }
        Ok(())
    }

    pub fn conclude(&self, count: &Count) -> io::Result<()> {
        self.live.finish_and_clear();
        let colour = if count.missing() == 0 { Color::Green } else { Color::Red };
        let [sent, delivered, lost, duplicates, out_of_order] =
            [count.sent(), count.delivered, count.missing(), count.duplicates, count.out_of_order]
                .map(HumanCount);
        self.say(format!(
            "
{plot}

Counted by the robots and the subscriber, not by the pipeline:

  {verdict}
  {out_of_order} out of order; {duplicates} arrived twice, as QoS 1 allows when a link is cut

Go on to a pipeline of your own:

  {init}               writes a short config, thadam.yaml
  {run}    runs it",
            plot = self.plot(),
            verdict =
                style(format!("sent {sent}, delivered {delivered}, lost {lost}")).fg(colour).bold(),
            init = style("thadam init").cyan(),
            run = style("thadam run thadam.yaml").cyan(),
        ))
    }

    fn plot(&self) -> String {
        let peak = self.backlog.iter().copied().max().unwrap_or(0);
        let levels = self.backlog.iter().map(|waiting| (waiting / IN_FLIGHT) as f64);
        format!("backlog  {}  peak {}", style(sparkline(levels)).yellow(), compact(peak))
    }

    fn clock(&self) -> impl Display {
        style(format!("{:5.1} s", self.began.elapsed().as_secs_f64())).dim()
    }

    fn say(&self, text: impl Display) -> io::Result<()> {
        self.live.suspend(|| writeln!(io::stdout(), "{text}"))
    }
}
