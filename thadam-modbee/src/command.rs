//! `thadam clients`: the table that a `modbee_clients` sink keeps.

use std::path::PathBuf;

use serde::Serialize;
use thadam_plugin::SinkConfig;
use thadam_plugin::command::{Command, CommandError, Console};

use crate::files::TableFiles;
use crate::sink::ModbeeClientsConfig;
use crate::table::{Client, Table, reason_in_words};

const HEADER: [&str; 5] = ["CLIENT", "LOGIN", "STATE", "SINCE", "LISTENS ON"];

/// Show the clients of a modbee broker, and what they listen on
#[derive(clap::Args)]
pub struct ClientsCommand {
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

impl Command for ClientsCommand {
    const NAME: &'static str = "clients";

    fn run(self, console: &mut Console<'_>) -> Result<(), CommandError> {
        let kind = ModbeeClientsConfig::KIND;
        let sinks = console.sink_paths(&self.config, kind, "path")?;
        if sinks.is_empty() {
            return Err(CommandError::usage(format!(
                "{} has no sink that keeps a table of clients; add one, such as \
                 `{{ id: clients, kind: {kind}, config: {{ path: clients.json }} }}`",
                self.config.display()
            )));
        }
        // One table that cannot be read does not hide the others.
        let mut failures = Vec::new();
        for (sink, path) in &sinks {
            match TableFiles::at(path).read().map(Option::unwrap_or_default) {
                Ok(table) if self.json => console.json(&SinkTable { sink, table: &table })?,
                Ok(table) => show(console, sink, &table)?,
                Err(error) => failures.push(format!("cannot read {}: {error}", path.display())),
            }
        }
        if failures.is_empty() { Ok(()) } else { Err(CommandError::failed(failures.join("\n"))) }
    }
}

fn show(console: &mut Console<'_>, sink: &str, table: &Table) -> Result<(), CommandError> {
    let Some(since) = table.since else {
        return console.line(format!("Sink {sink} has had no client event yet."));
    };
    let known = table.clients.len();
    if known > 0 {
        console.table(HEADER, table.clients.values().flat_map(rows))?;
        console.line("")?;
    }
    let clients = if known == 1 { "client" } else { "clients" };
    let connected = table.clients.values().filter(|client| client.connected).count();
    console.line(format!(
        "Sink {sink} knows {known} {clients}, {connected} connected, since {since:.0}."
    ))?;
    console.line("A client that is not listed is unknown, and may be connected.")
}

/// One row, and a further one for each filter after the first.
fn rows(client: &Client) -> impl Iterator<Item = [String; 5]> {
    let state = match client.reason.map(|reason| (reason, reason_in_words(reason))) {
        None => "connected".to_owned(),
        Some((_, Some(words))) => format!("disconnected: {words}"),
        Some((reason, None)) => format!("disconnected: reason {reason}"),
    };
    let caveat = (!client.complete).then(|| "(earlier filters unknown)".to_owned());
    let filters = client.filters.iter().map(|(filter, qos)| format!("{filter} (QoS {qos})"));
    let mut filters = filters.chain(caveat);
    let first = [
        client.clientid.to_string(),
        client.username.to_string(),
        state,
        format!("{:.0}", client.since),
        filters.next().unwrap_or_default(),
    ];
    let further = filters.map(|filter| ["", "", "", "", &filter].map(str::to_owned));
    std::iter::once(first).chain(further)
}
