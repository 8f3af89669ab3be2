//! The whole jobs of `examples/`, run from their own files.
//!
//! `THADAM_TEST_BINARY` gives the absolute path of another binary to run, such as an installed one.

mod bridge;
mod fleet;
mod line;
mod who_is_connected;

use std::{env, fs};

use conformance::Thadam;

fn example_file(name: &str) -> String {
    fs::read_to_string(format!("{}/../examples/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

/// An example's config, with each of these texts replaced by the other.
fn example(name: &str, replacements: &[(&str, &str)]) -> Thadam {
    let mut yaml = example_file(name);
    for (written, instead) in replacements {
        assert!(yaml.contains(written), "{name} has no `{written}`");
        yaml = yaml.replace(written, instead);
    }
    for url in yaml.split("://").skip(1) {
        assert!(
            url.trim_start_matches("thadam@").starts_with("127.0.0.1:"),
            "not on loopback: {url}"
        );
    }
    let binary = env::var_os("THADAM_TEST_BINARY");
    Thadam::new(binary.unwrap_or(env!("CARGO_BIN_EXE_thadam").into())).with_config(yaml)
}

#[track_caller]
fn assert_nothing_in_quarantine(thadam: &Thadam) {
    let list = thadam.exec(&["quarantine", "list", Thadam::CONFIG, "--json"]);
    assert_eq!(list.expect_code(0).stdout, "");
}
