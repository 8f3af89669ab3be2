//! `thadam init`

use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;

use crate::exit::Usage;
use crate::terminal::{argument, printable, program};

const DEFAULT_NAME: &str = "thadam.yaml";
const STARTER: &str = include_str!("../../../packaging/starter.yaml");
/// The file that the starter's sink writes, beside the config.
const EVENTS: &str = "events.jsonl";

#[derive(clap::Args)]
pub struct Args {
    /// The file to write, or a directory to write it in
    #[arg(default_value = DEFAULT_NAME)]
    path: PathBuf,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let path = if args.path.is_dir() { args.path.join(DEFAULT_NAME) } else { args.path };
    let shown = printable(&path.display().to_string());
    let mut file = File::create_new(&path).map_err(|error| {
        Usage(match error.kind() {
            io::ErrorKind::AlreadyExists => {
                format!("{shown} already exists, and is left as it is; name another file")
            }
            io::ErrorKind::NotFound => format!("cannot create {shown}; make its directory first"),
            _ => format!("cannot create {shown}: {error}"),
        })
    })?;
    file.write_all(STARTER.as_bytes()).with_context(|| format!("cannot write {shown}"))?;

    let events = argument(&path.with_file_name(EVENTS));
    let argument = argument(&path);
    let program = program();
    writeln!(
        io::stdout(),
        r#"Wrote {shown}. It listens for MQTT on 127.0.0.1:1883, so it needs no broker.

Start the pipeline:     {program} run {argument}
Give it a message:      mosquitto_pub -q 1 -t robots/r7/imu -m '{{"temp": 43.25}}'
See what it wrote:      cat {events}
See how it is doing:    {program} status {argument}
See what devices send:  {program} topics {argument}

Then put in your own topics and sinks, and check them with `{program} validate {argument}`."#
    )?;
    Ok(ExitCode::SUCCESS)
}
