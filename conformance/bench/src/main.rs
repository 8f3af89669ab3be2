//! Times the release binary as a user runs it. A scenario fails unless every delivery is right.

mod collector;
mod config;
mod derived;
mod devices;
mod feeder;
mod fields;
mod figures;
mod files;
mod fixture;
mod format;
mod forward;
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
mod recorder;
mod scale;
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
use scale::Scale;
use scenario::Scenario;

/// Times each of Thadam's sources, formats, steps and sinks, and checks what they deliver.
///
/// It needs a quiet machine, and Debian's mosquitto, strace, postgresql, influxdb, victoria-metrics
/// and curl. A scenario that fails does not stop the others.
#[derive(Parser)]
struct Args {
    /// Run only the scenarios whose names start with one of these
    scenarios: Vec<String>,
    /// Print the names of the scenarios, and run none
    #[arg(long)]
    list: bool,
    /// The binary to time, instead of building the release binary
    #[arg(long)]
    binary: Option<PathBuf>,
    /// Report the median of this many runs
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u8).range(1..))]
    runs: u8,
    #[command(flatten)]
    scale: Scale,
    /// Also draw the comparison with the bridge into this SVG file
    #[arg(long)]
    plot: Option<PathBuf>,
    /// Run the soak for this many minutes, three or more, and nothing else
    #[arg(long, value_name = "MINUTES", value_parser = clap::value_parser!(u64).range(3..))]
    #[arg(conflicts_with_all = ["scenarios", "times", "count", "plot"])]
    soak: Option<u64>,
}

fn main() -> Result<()> {
    let args = Args::parse();
    let groups = [
        mqtt::scenarios,
        listeners::scenarios,
        trickle::scenarios,
        files::scenarios,
        modbus::scenarios,
        sparkplug::scenarios,
        keys::scenarios,
        derived::scenarios,
        forward::scenarios,
        kafka::scenarios,
        postgres::scenarios,
        web::scenarios,
    ];
    let mut scenarios = match args.soak {
        Some(minutes) => vec![Scenario::new("soak", move |thadam| soak::soak(thadam, minutes))],
        None => groups.into_iter().flat_map(|group| group(args.scale)).collect(),
    };
    for start in &args.scenarios {
        let is_known = scenarios.iter().any(|scenario| scenario.name.starts_with(start));
        ensure!(is_known, "no scenario's name starts with `{start}`; see --list");
    }
    let wanted = |name: &str| args.scenarios.iter().any(|start| name.starts_with(start));
    scenarios.retain(|scenario| args.scenarios.is_empty() || wanted(&scenario.name));
    if args.list {
        scenarios.iter().for_each(|scenario| println!("{}", scenario.name));
        return Ok(());
    }

    let thadam = args.binary.map_or_else(build, Ok)?;
    let (mut results, mut failed) = (Vec::new(), Vec::new());
    for Scenario { name, run } in scenarios {
        match (0..args.runs).map(|_| run(&thadam)).collect::<Result<Vec<_>>>() {
            Ok(runs) => {
                let figures = Figures::median(&runs);
                println!("{name:26} {figures}");
                results.push((name, figures));
            }
            Err(error) => {
                eprintln!("{name:26} failed: {error:#}");
                failed.push(name);
            }
        }
    }
    ensure!(failed.is_empty(), "these scenarios failed: {}", failed.join(" "));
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
