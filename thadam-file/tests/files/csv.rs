//! `format: csv`.

use std::io::Write;

use conformance::{InProcess, Scratch};

use crate::{
    append, config, delivered, expect, hold_pipe, quarantined, registry, run_to_end, utf16,
    with_input,
};

const ROWS: [&str; 2] =
    [r#"{"id":"007","volts":1234.5,"note":"ok"}"#, r#"{"id":8,"volts":1.250,"note":null}"#];

fn follow(folder: &Scratch) -> InProcess {
    InProcess::start(folder, &config("format: csv, follow: true"), &registry())
}

#[test]
fn how_a_table_was_saved_changes_nothing() {
    for text in [
        "id,volts,note\n007,1234.5,ok\n8,1.250,\n",
        "sep=;\r\nBench 4, hall B;;\r\nLot;12\r\n;;\r\nid;volts;note\r\n007;1.234,5;ok\r\n\r\n8;1,250;\r\n;;\r\n",
        "id\tvolts\tnote\r007\t1\u{a0}234,5\tok\r8\t1,250\t",
        "\"id\",\"volts\",\"note\"\n\"007\",\"1,234.5\",\"ok\"\n\"8\",\"1.250\",\"\"",
        "id, volts, note,\n007, +1234.5, ok,\nid, volts, note,\n8, 1.250, ,\n",
    ] {
        for bytes in [text.into(), utf16(&format!("\u{feff}{text}"), u16::to_le_bytes)] {
            let folder = with_input(bytes);
            assert_eq!(quarantined(&run_to_end(&folder, "format: csv")), [""; 0]);
            assert_eq!(delivered(&folder), ROWS, "{text:?}");
        }
    }
}

#[test]
fn a_bench_that_saves_its_file_again_gives_only_the_new_rows() {
    let saved = |title: &str, rows: usize| {
        let rows: String = (1..=rows).map(|n| format!("{n};{n},5\r\n")).collect();
        format!("{title}\r\n\r\nrun;volts\r\n{rows}")
    };
    let rows = [1, 2, 3, 4].map(|n| format!(r#"{{"run":{n},"volts":{n}.5}}"#));
    let rows = rows.each_ref().map(String::as_str);
    let folder = with_input(saved("Bench", 2));
    let pipeline = follow(&folder);
    expect(&folder, &rows[..2]);
    folder.write("in", saved("Bench", 3));
    expect(&folder, &rows[..3]);
    drop(pipeline);
    // Caught in the middle of a save, and then with another title.
    folder.write("in", "");
    run_to_end(&folder, "format: csv");
    folder.write("in", saved("Bench, saved at noon", 4));
    run_to_end(&folder, "format: csv");
    assert_eq!(delivered(&folder), rows);
}

#[test]
fn a_quoted_line_break_waits_for_the_rest_of_its_row() {
    let folder = with_input("n,note\n1,5\" pipe\n2,\"a\n");
    let pipeline = follow(&folder);
    expect(&folder, &[r#"{"n":1,"note":"5\" pipe"}"#]);
    drop(pipeline);
    append(&folder, "in", "\"\"b\"\"\"\n");
    let _pipeline = follow(&folder);
    expect(&folder, &[r#"{"n":1,"note":"5\" pipe"}"#, r#"{"n":2,"note":"a\n\"b\""}"#]);
}

#[test]
fn a_row_that_does_not_fit_costs_only_itself() {
    let folder = with_input("n,a,b\n,V,\n1,2,3\n4,5\n6,7,8,9\nTotal,1,1\n1,\"2,3\n4,5,6\n");
    let kept = quarantined(&run_to_end(&folder, "format: csv"));
    assert_eq!(kept, [",V,", "4,5", "6,7,8,9", "Total,1,1", "1,\"2,3"]);
    assert_eq!(delivered(&folder), [r#"{"n":1,"a":2,"b":3}"#, r#"{"n":4,"a":5,"b":6}"#]);
}

#[test]
fn an_ambiguous_file_names_the_key_that_settles_it_and_loses_nothing() {
    for (text, key, value, row) in [
        ("a;b\n1;1,250\n", "decimal", "','", r#"{"a":1,"b":1.250}"#),
        ("a;b,c\n1;2,5\n", "delimiter", "';'", r#"{"a":1,"b,c":2.5}"#),
        ("By;Ann\na;b\n1;2\n", "header_row", "2", r#"{"a":1,"b":2}"#),
        ("a,400\n1,2\n", "header_row", "1", r#"{"a":1,"400":2}"#),
    ] {
        let folder = with_input(text);
        let pipeline = InProcess::start(&folder, &config("format: csv"), &registry());
        let status = pipeline.wait_status(|it| it.sources[0].plugin.last_error.is_some());
        let error = status.sources[0].plugin.last_error.clone().unwrap();
        assert!(error.contains(&format!("`csv.{key}`")), "{error}");
        drop(pipeline);
        run_to_end(&folder, &format!("format: csv, csv: {{ {key}: {value} }}"));
        assert_eq!(delivered(&folder), [row]);
    }
}

#[test]
fn a_pipes_header_outlives_a_restart() {
    let folder = Scratch::default();
    let mut pipe = hold_pipe(&folder);
    pipe.write_all(b"id,volts,note\n007,1234.5,ok\n").unwrap();
    let pipeline = follow(&folder);
    expect(&folder, &ROWS[..1]);
    drop(pipeline);
    pipe.write_all(b"8,1.250,\n").unwrap();
    let _pipeline = follow(&folder);
    expect(&folder, &ROWS);
}
