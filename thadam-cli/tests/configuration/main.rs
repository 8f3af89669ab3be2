//! `validate`, `init`, `schema` and `completions`, and the files that are made from the schema.

mod commands;
mod credentials;
#[cfg(feature = "kafka")]
mod manual;
mod package;
#[cfg(feature = "kafka")]
mod reference;
#[cfg(feature = "kafka")]
mod schema;

use std::fs;
use std::path::{Path, PathBuf};

use conformance::Thadam;

fn thadam() -> Thadam {
    Thadam::new(env!("CARGO_BIN_EXE_thadam"))
}

fn in_project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

/// The starter of the first release: a config between two brokers, which is never edited.
fn starter() -> String {
    fs::read_to_string(in_project("thadam-cli/tests/configuration/release-0.1.0/starter.yaml"))
        .unwrap()
}
