//! A pattern as `path`.

use std::fs;
use std::os::unix::fs::symlink;

use conformance::{InProcess, Scratch};
use thadam_core::config::{Pipeline, Strictness};

use crate::{append, config, delivered, expect, registry, rename};

fn yaml(path: &str, keys: &str) -> String {
    config(keys).replace("path: in", &format!("path: '{path}'"))
}

fn start(folder: &Scratch, path: &str) -> InProcess {
    InProcess::start(folder, &yaml(path, "follow: true"), &registry())
}

fn run(folder: &Scratch, path: &str) {
    InProcess::start(folder, &yaml(path, ""), &registry()).wait_for_end().unwrap();
}

#[test]
fn each_days_file_is_read_once_and_in_order() {
    let folder = Scratch::default();
    folder.write("logs/meter-2027-01-02.jsonl", "b\n");
    folder.write("logs/meter-2027-01-01.jsonl", "a\n");
    folder.write("logs/other.jsonl", "x\n");
    symlink("meter-2027-01-02.jsonl", folder.path("logs/meter-0.jsonl")).unwrap();
    let pipeline = start(&folder, "logs/meter-*.jsonl");
    expect(&folder, &["a", "b"]);
    append(&folder, "logs/meter-2027-01-02.jsonl", "c");
    folder.write("logs/meter-2027-01-03.jsonl", "d\n");
    expect(&folder, &["a", "b", "c", "d"]);
    drop(pipeline);

    append(&folder, "logs/meter-2027-01-03.jsonl", "e\n");
    fs::remove_file(folder.path("logs/meter-2027-01-01.jsonl")).unwrap();
    folder.write("logs/meter-2027-01-04.jsonl", "f\n");
    let _pipeline = start(&folder, "logs/meter-*.jsonl");
    expect(&folder, &["a", "b", "c", "d", "e", "f"]);
}

#[test]
fn a_rotated_file_is_not_read_again_whether_or_not_its_name_matches() {
    for (path, rotated) in [("m*.log", "m.log.1"), ("m*", "m.log.1"), ("m*.log", "m-1.log")] {
        let folder = Scratch::default();
        folder.write("m.log", "a\n");
        run(&folder, path);
        append(&folder, "m.log", "b\n");
        rename(&folder, "m.log", rotated);
        folder.write("m.log", "c\n");
        run(&folder, path);
        run(&folder, path);
        assert_eq!(delivered(&folder), ["a", "b", "c"], "{path} {rotated}");
    }
}

#[test]
fn what_is_remembered_of_many_files_is_bounded_and_none_is_read_twice() {
    let folder = Scratch::default();
    let mut lines: Vec<_> = (0..700).map(|n| n.to_string()).collect();
    for n in &lines {
        folder.write(format!("logs/run-{n}"), format!("{n}\n"));
    }
    let stored = crate::capture::state_after(&folder, &yaml("logs/run-*", ""));
    assert_eq!(stored["files"].as_object().unwrap().len(), 512);
    run(&folder, "logs/run-*");
    folder.write("logs/run-00", "late\n");
    run(&folder, "logs/run-*");
    lines.push("late".to_owned());
    assert_eq!(delivered(&folder), lines);
}

#[test]
fn a_plain_name_with_a_bracket_or_a_star_names_only_itself() {
    for name in ["a[1]", "a*"] {
        let folder = Scratch::default();
        folder.write(name, "own\n");
        folder.write("a1", "other\n");
        run(&folder, name);
        assert_eq!(delivered(&folder), ["own"]);
    }
}

#[test]
fn a_sink_that_writes_into_the_pattern_is_refused() {
    let folder = Scratch::default();
    symlink("out", folder.path("link")).unwrap();
    for (path, is_refused) in [("o*", true), ("./ou?", true), ("l*", true), ("x*", false)] {
        let file = folder.path("p.yaml");
        let parsed = Pipeline::parse(&yaml(path, ""), &file, &registry(), Strictness::Validate);
        let problems = parsed.err().map(|it| it.to_string()).unwrap_or_default();
        assert_eq!(
            problems.contains("/out is already used on line 3"),
            is_refused,
            "{path}: {problems}"
        );
    }
}
