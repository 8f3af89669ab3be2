//! Every YAML block of the manual is a config, or some sections of one.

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

/// Each block as a whole config, with the name of its page. Its lines keep their numbers.
pub fn configs() -> Vec<(String, String)> {
    let mut configs = Vec::new();
    for page in pages() {
        let text = fs::read_to_string(&page).unwrap();
        let mut lines = text.lines().enumerate();
        while let Some((index, fence)) = lines.find(|(_, line)| line.trim() == "```yaml") {
            let indent = &fence[..fence.len() - fence.trim_start().len()];
            let block = lines.by_ref().map(|(_, line)| line.strip_prefix(indent).unwrap_or(line));
            let mut block: Vec<_> = block.take_while(|line| line.trim() != "```").collect();
            if !block.contains(&BASE[0]) {
                let lacks = |section: &&str| {
                    let key = section.split_inclusive(':').next().unwrap();
                    !block.iter().any(|line| line.starts_with(key))
                };
                let lacking: Vec<_> = BASE.into_iter().filter(lacks).collect();
                block.extend(lacking);
            }
            let name = page.file_name().unwrap().to_str().unwrap().to_owned();
            configs.push((name, "\n".repeat(index + 1) + &block.join("\n")));
        }
    }
    assert!(configs.len() >= 5, "the manual's examples were not found");
    configs
}

#[test]
fn every_yaml_block_of_the_manual_is_valid() {
    let thadam = thadam();
    let mut failures = String::new();
    for (page, config) in configs() {
        thadam.write(&page, config);
        // The examples name credential files and variables that only their readers have.
        let outcome = thadam.exec(&["validate", "--allow-unresolved", &page]);
        if outcome.code != Some(0) || outcome.stderr.contains("not fully checked") {
            failures += &outcome.stderr;
        }
    }
    assert!(failures.is_empty(), "\n{failures}");
}
