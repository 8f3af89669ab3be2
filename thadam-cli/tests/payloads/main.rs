//! Payloads through the real binary: `preview`, the examples, and files and pipes.

mod derived;
mod examples;
#[cfg(feature = "modbus")]
mod modbus;
mod pipes;
mod preview;
mod records;
mod sparkplug;

use conformance::Thadam;

const BINARY: &str = env!("CARGO_BIN_EXE_thadam");
const RUN: [&str; 2] = ["run", Thadam::CONFIG];

/// A pipeline from the file `from` to the file `to`, whose dataset has the further `keys`.
fn pipeline(from: &str, keys: &str, to: &str) -> Thadam {
    Thadam::new(BINARY).with_config(format!(
        "version: 1
pipeline: {{ name: test, data_dir: data }}
sources: [{{ id: input, kind: file, config: {{ path: '{from}' }} }}]
datasets: [{{ id: all, match: {{ source: input }}, {keys} }}]
sinks: [{{ id: out, kind: file, config: {{ path: '{to}' }} }}]
"
    ))
}
