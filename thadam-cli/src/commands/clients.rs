//! `thadam clients`: the table that a `modbee_clients` sink keeps.

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use comfy_table::presets;
use serde::Serialize;
use thadam_core::config::StorageConfig;
use thadam_core::plugin::SinkConfig;
use thadam_mqtt::modbee::{Client, ModbeeClientsConfig, Table, read_table, reason_in_words};

use crate::Usage;
use crate::figures::counted;
use crate::terminal::{argument, printable, shortened, write_json};

/// One long name must not widen every row. `--json` has it whole.
const NAME_BYTES: usize = 128;

#[derive(clap::Args)]
pub struct Args {
    /// The config of a pipeline with a modbee_clients sink, running or not
    config: PathBuf,
    /// Print each table as one JSON object on a line
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct SinkTable<'a> {
    sink: &'a str,
    #[serde(flatten)]
    table: &'a Table,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let kind = ModbeeClientsConfig::KIND;
    let sinks = StorageConfig::sink_paths(&args.config, kind, "path")?;
    if sinks.is_empty() {
        let config = argument(&args.config);
        let advice = format!(
            "add one, such as `{{ id: clients, kind: {kind}, config: {{ path: clients.json }} }}`"
        );
        return Err(
            Usage(format!("{config} has no sink that keeps a table of clients; {advice}")).into()
        );
    }
    let mut out = BufWriter::new(io::stdout().lock());
    for (sink, path) in &sinks {
        let table = read_table(path).with_context(|| format!("cannot read {}", path.display()))?;
        let table = table.unwrap_or_default();
        if args.json {
            write_json(&mut out, &SinkTable { sink, table: &table })?;
        } else {
            show(&mut out, sink, &table)?;
        }
    }
    out.flush()?;
    Ok(ExitCode::SUCCESS)
}

fn show(out: &mut impl Write, sink: &str, table: &Table) -> io::Result<()> {
    let Some(since) = table.since else {
        return writeln!(out, "Sink {sink} has had no client event yet.");
    };
    if !table.clients.is_empty() {
        let mut grid = comfy_table::Table::new();
        grid.load_style(presets::NOTHING)
            .set_header(["CLIENT", "LOGIN", "STATE", "SINCE", "LISTENS ON"])
            .add_rows(table.clients.values().map(row));
        for column in grid.column_iter_mut() {
            column.set_padding((0, 2));
        }
        writeln!(out, "{}\n", grid.trim_fmt())?;
    }
    let known = counted(table.clients.len() as u64, "client", "clients");
    let connected = table.clients.values().filter(|client| client.connected).count();
    let connected = indicatif::HumanCount(connected as u64);
    writeln!(out, "Sink {sink} knows {known}, {connected} connected, since {since:.0}.")?;
    writeln!(out, "A client that is not listed is unknown, and may be connected.")
}

fn row(client: &Client) -> [String; 5] {
    let name = |text: &str| printable(&shortened(text, NAME_BYTES));
    let state = match client.reason.map(|reason| (reason, reason_in_words(reason))) {
        None => "connected".to_owned(),
        Some((_, Some(words))) => format!("disconnected: {words}"),
        Some((reason, None)) => format!("disconnected: reason {reason}"),
    };
    let filters =
        client.filters.iter().map(|(filter, qos)| format!("{} (QoS {qos})", name(filter)));
    let caveat = (!client.complete).then(|| "(earlier filters unknown)".to_owned());
    let filters = Vec::from_iter(filters.chain(caveat)).join("\n");
    [name(&client.clientid), name(&client.username), state, format!("{:.0}", client.since), filters]
}
