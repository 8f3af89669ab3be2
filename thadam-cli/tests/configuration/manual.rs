//! Every YAML block of the manual is a config, or some sections of one.
//!
//! `release-0.1.0` holds the blocks, examples and starter of that release. They are never edited.

use std::fs;
use std::path::PathBuf;

use crate::{in_project, thadam};

/// The sections that a block is given unless it has its own.
const BASE: [&str; 5] = [
    "version: 1",
    "pipeline: { name: manual, data_dir: ./data }",
    "sources: [{ id: fleet, kind: mqtt, config: { url: 'mqtt://base', client_id: base, topics: [base] } }]",
    "datasets: [{ id: imu, match: { source: fleet }, identity: { robot: '{topic.1}' } }]",
    "sinks: [{ id: archive, kind: file, config: { path: events.jsonl } }]",
];

fn pages() -> Vec<PathBuf> {
    let docs = fs::read_dir(in_project("docs")).unwrap().map(|entry| entry.unwrap().path());
    let pages = docs.chain([in_project("README.md")]);
    pages
        .filter(|page| page.is_file() && page.extension().is_some_and(|kind| kind == "md"))
        .collect()
}

/// The lines of a block, and the sections that it lacks.
fn completed(mut lines: Vec<&str>) -> String {
    if !lines.contains(&BASE[0]) {
        for section in BASE {
            let key = section.split_inclusive(':').next().unwrap();
            if !lines.iter().any(|line| line.starts_with(key)) {
                lines.push(section);
            }
        }
    }
    lines.join("\n")
}

/// Each block as a whole config, with the name of its page. Its lines keep their numbers.
pub fn configs() -> Vec<(String, String)> {
    let mut configs = Vec::new();
    for page in pages() {
        let text = fs::read_to_string(&page).unwrap();
        let mut lines = text.lines().enumerate();
        while let Some((index, fence)) = lines.find(|(_, line)| line.trim() == "```yaml") {
            let indent = &fence[..fence.len() - fence.trim_start().len()];
            let block = lines.by_ref().map(|(_, line)| line.strip_prefix(indent).unwrap_or(line));
            let block = completed(block.take_while(|line| line.trim() != "```").collect());
            let name = page.file_name().unwrap().to_str().unwrap().to_owned();
            configs.push((name, "\n".repeat(index + 1) + &block));
        }
    }
    assert!(configs.len() >= 5, "the manual's examples were not found");
    configs
}

#[test]
fn every_yaml_block_of_the_manual_is_valid() {
    assert_valid(configs());
}

#[test]
fn every_config_of_the_first_release_is_still_valid() {
    let files = fs::read_dir(in_project("thadam-cli/tests/configuration/release-0.1.0")).unwrap();
    let configs = files.map(|file| {
        let file = file.unwrap();
        let text = fs::read_to_string(file.path()).unwrap();
        (file.file_name().into_string().unwrap(), completed(text.lines().collect()))
    });
    let configs: Vec<_> = configs.collect();
    assert_eq!(configs.len(), 23);
    assert_valid(configs);
}

#[track_caller]
fn assert_valid(configs: Vec<(String, String)>) {
    let thadam = thadam();
    let mut failures = String::new();
    for (page, config) in configs {
        thadam.write(&page, config);
        // The examples name credential files and variables that only their readers have.
        let outcome = thadam.exec(&["validate", "--allow-unresolved", &page]);
        if outcome.code != Some(0) || outcome.stderr.contains("not fully checked") {
            failures += &outcome.stderr;
        }
    }
    assert!(failures.is_empty(), "\n{failures}");
}
