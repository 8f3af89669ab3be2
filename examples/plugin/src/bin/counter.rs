//! The rest of the plugin API in one binary: a source, its log, its attributes and a command.

use std::path::PathBuf;
use std::process::ExitCode;

use thadam_plugin::attribute::{Attribute, AttributeWriter};
use thadam_plugin::command::{Command, CommandError, Console};
use thadam_plugin::message::Message;
use thadam_plugin::{Capture, Failure, Setup, Source, SourceConfig, async_trait};

/// Counts from 1, and goes on after a restart from where it was.
#[derive(serde::Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
struct Counter {
    /// The last number.
    up_to: u32,
}

impl SourceConfig for Counter {
    const KIND: &'static str = "counter";

    fn build(self, _: &mut Setup<'_>) -> Option<Box<dyn Source>> {
        Some(Box::new(self))
    }
}

#[async_trait]
impl Source for Counter {
    async fn open(&mut self, _: &mut Capture) -> Result<(), Failure> {
        tracing::info!("counting up to {}", self.up_to);
        Ok(())
    }

    async fn run(&mut self, capture: &mut Capture) -> Result<(), Failure> {
        let mut attributes = AttributeWriter::default();
        attributes.push(Attribute::ClientId("counter"));
        let mut number: u32 = capture.recall()?.unwrap_or(0);
        while number < self.up_to {
            number += 1;
            let payload = format!(r#"{{"n":{number}}}"#);
            let message = Message::new("numbers", payload.as_bytes());
            capture.push(message.with_attributes(attributes.attributes()));
            if capture.is_full() || number == self.up_to {
                capture.commit().await;
                capture.remember(&number)?;
            }
        }
        Ok(())
    }
}

/// Show the folder of each spool sink
#[derive(clap::Args)]
struct Folders {
    /// The pipeline's config
    config: PathBuf,
}

impl Command for Folders {
    const NAME: &'static str = "folders";

    fn run(self, console: &mut Console<'_>) -> Result<(), CommandError> {
        let sinks = console.sink_paths(&self.config, "spool", "folder")?;
        let rows = sinks.into_iter().map(|(sink, folder)| [sink, folder.display().to_string()]);
        console.table(["SINK", "FOLDER"], rows)
    }
}

fn main() -> ExitCode {
    let registry = thadam_cli::Registry::default().source::<Counter>();
    thadam_cli::main(registry.sink::<spool_plugin::Spool>().command::<Folders>())
}
