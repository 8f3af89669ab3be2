//! Times the release binary as a user runs it. A scenario fails unless every delivery is right.

mod collector;
mod derived;
mod devices;
mod feeder;
mod fields;
mod figures;
mod files;
mod fixture;
mod format;
mod job;
mod kafka;
mod keys;
mod link;
mod listeners;
mod load;
mod modbus;
mod mqtt;
mod plot;
mod postgres;
mod process;
mod readings;
mod scenario;
mod soak;
mod sparkplug;
mod trickle;
mod web;

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use figures::Figures;
use scenario::Scenario;

/// Times Thadam beside a Mosquitto bridge. Needs Debian's mosquitto and strace, and a quiet machine.
#[derive(Parser)]
struct Args {
    /// Run only the scenarios whose names start with one of these
    scenarios: Vec<String>,
    /// The binary to time, instead of building the release binary
    #[arg(long)]
    binary: Option<PathBuf>,
    /// Report the median of this many runs
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u8).range(1..))]
    runs: u8,
    /// Send about this many readings at most in the scenarios that can be made smaller
    #[arg(long, value_parser = clap::value_parser!(u64).range(100..))]
    count: Option<u64>,
    /// Also draw the comparison with the bridge into this SVG file
    #[arg(long)]
    plot: Option<PathBuf>,
    /// Run the soak for this many minutes, and nothing else
    #[arg(long, value_name = "MINUTES")]
    soak: Option<u64>,
}

fn main() -> Result<()> {
    let args = Args::parse();
    let most = args.count.unwrap_or(u64::MAX);
    let mut scenarios = match args.soak {
        Some(minutes) => vec![Scenario::new("soak", move |thadam| soak::soak(thadam, minutes))],
        None => [
            mqtt::scenarios(),
            files::scenarios(),
            kafka::scenarios(),
            modbus::scenarios(most),
            postgres::scenarios(most),
            listeners::scenarios(most),
            keys::scenarios(most),
            derived::scenarios(most),
            sparkplug::scenarios(most),
            trickle::scenarios(most),
            web::scenarios(most),
        ]
        .into_iter()
        .flatten()
        .collect(),
    };
    let names =
        scenarios.iter().map(|scenario| scenario.name.as_str()).collect::<Vec<_>>().join(" ");
    let wanted = |name: &str| args.scenarios.iter().any(|start| name.starts_with(start));
    scenarios.retain(|scenario| args.scenarios.is_empty() || wanted(&scenario.name));
    ensure!(!scenarios.is_empty(), "no such scenario; there are: {names}");

    let thadam = args.binary.map_or_else(build, Ok)?;
    let mut results = Vec::new();
    for Scenario { name, run } in scenarios {
        let runs: Result<Vec<_>> = (0..args.runs).map(|_| run(&thadam)).collect();
        let figures = Figures::median(&runs.with_context(|| format!("scenario {name} failed"))?);
        println!("{name:26} {figures}");
        results.push((name, figures));
    }
    if let Some(path) = args.plot {
        std::fs::write(&path, plot::svg(&results))
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(())
}

/// Builds the release binary, which lands beside this one.
fn build() -> Result<PathBuf> {
    ensure!(!cfg!(debug_assertions), "run the benchmark with --release, or it would time itself");
    let mut cargo = Command::new(env!("CARGO"));
    cargo
        .args(["build", "--release", "--locked", "--package", "thadam-cli"])
        .current_dir(env!("CARGO_MANIFEST_DIR"));
    ensure!(cargo.status()?.success(), "cannot build thadam");
    Ok(std::env::current_exe()?.with_file_name("thadam"))
}
