//! Loading configs, with plugins of the tests' own.

mod files;
mod fitting;
mod interpolation;
mod limits;
mod mistakes;
mod plugins;
mod sections;

use std::path::Path;

use thadam_core::config::{Pipeline, Problem, Problems, Strictness};

const GOOD: &str = r#"version: 1
pipeline: { name: line-3, data_dir: ./data }
sources:
  - id: fleet
    kind: tap
    config: { broker: near, topics: ["robots/+/imu"] }
datasets:
  - id: imu
    match: { source: fleet }
    identity: { robot: "{topic.1}" }
sinks:
  - id: out
    kind: drain_pipe
    config:
      broker: far
      topic: "thadam/{dataset}/{robot}"
"#;

/// The good config, with more keys in its sink's `config`.
fn with_sink_keys(keys: &[&str]) -> String {
    keys.iter().fold(GOOD.to_owned(), |text, key| format!("{text}      {key}\n"))
}

/// The good config, with each text replaced by another.
fn edited(edits: &[(&str, &str)]) -> String {
    edits.iter().fold(GOOD.to_owned(), |text, (from, to)| {
        assert!(text.contains(from), "{from} is not in {text}");
        text.replacen(from, to, 1)
    })
}

fn parse(text: &str, strictness: Strictness) -> Result<Pipeline, Problems> {
    Pipeline::parse(text, Path::new("/tmp/plant/line.yaml"), &plugins::registry(), strictness)
}

#[track_caller]
fn valid(text: &str) -> Pipeline {
    parse(text, Strictness::Validate).unwrap_or_else(|problems| panic!("{problems}"))
}

#[track_caller]
fn errors(text: &str) -> Problems {
    parse(text, Strictness::Validate).err().expect("the config is accepted")
}

/// What the first sink's plugin was given for `key`.
fn setting(pipeline: &Pipeline, key: &str) -> String {
    pipeline.sinks[0].monitor.report().details[key].clone()
}

/// There are just these errors. Each is given as the text that it points at, and a part of its message.
#[track_caller]
fn assert_errors(text: &str, expected: &[(&str, &str)]) {
    assert_problems(text, &errors(text).0, expected);
}

#[track_caller]
fn assert_problems(text: &str, found: &[Problem], expected: &[(&str, &str)]) {
    let all = Problems(found.to_vec());
    assert_eq!(found.len(), expected.len(), "\n{all}");
    for (problem, (place, words)) in found.iter().zip(expected) {
        let position = problem.position.expect("it has a position");
        let line = text.lines().nth(position.line as usize - 1).unwrap_or_default();
        let there: String = line.chars().skip(position.column as usize - 1).collect();
        assert!(there.starts_with(place), "{problem}\npoints at {there:?}, not at {place:?}");
        assert!(problem.message.contains(words), "{problem}\nlacks {words:?}");
    }
}
