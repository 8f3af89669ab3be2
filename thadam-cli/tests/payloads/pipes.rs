//! `thadam run` on a recording, and in a shell pipe.

use std::fs::File;
use std::io::Write;
use std::process::Command;

use conformance::{Output, Process, Thadam, assert_has, wait_until};
use serde_json::Value;

use crate::{BINARY, RUN, pipeline};

fn numbered(count: u64) -> String {
    (0..count).map(|n| format!("{{\"n\":{n}}}\n")).collect()
}

fn numbers(envelopes: &[Value]) -> Vec<u64> {
    envelopes.iter().map(|envelope| envelope["n"].as_u64().unwrap()).collect()
}

/// Runs `script` in the pipeline's folder, where `thadam` runs the pipeline.
fn shell(thadam: &Thadam, script: &str) -> Command {
    let mut command = Command::new("sh");
    let script = format!("thadam() {{ exec \"$0\" {}; }}; {script}", RUN.join(" "));
    command.args(["-c", &script, BINARY]).current_dir(thadam.root());
    command
}

#[test]
fn a_flood_of_bad_messages_holds_up_nothing_and_fills_no_log() {
    let thadam = pipeline("in", "", "out");
    thadam.write("in", "not json\n".repeat(2000) + "{\"n\":7}\n");
    let log = thadam.exec(&RUN).expect_code(0).stderr;
    assert_eq!(numbers(&thadam.json_lines("out")), [7]);
    assert_has(&log, "captured=2001");
    assert_has(&log, "not JSON");
    assert!(log.lines().count() < 10, "{log}");
    let listed = thadam.exec(&["quarantine", "list", Thadam::CONFIG, "--json"]).json_lines();
    assert_eq!(listed.iter().filter(|entry| entry["payload"] == "not json").count(), 2000);
}

#[test]
fn it_sits_in_a_pipe() {
    let long = format!("{{\"n\":10000,\"s\":\"{}\"}}\r\n", "x".repeat(200_000));
    let input =
        format!("\u{feff}{}{long}{}\n\n{{\"n\":10001}}", numbered(10_000), "y".repeat(17 << 20));
    let output = pipeline("-", "", "-").exec_with_input(&RUN, input).expect_code(0);
    assert!(numbers(&output.json_lines()).into_iter().eq(0..10_002));
    assert_has(&output.stderr, "quarantined=1");
}

#[test]
fn a_silent_standard_input_does_not_hold_up_the_stop() {
    let thadam = pipeline("-", "", "-");
    let mut running = thadam.start();
    let mut input = running.stdin();
    input.write_all(b"{\"n\":1}\n{\"n\"").unwrap();
    wait_until("the first line is through", || running.stdout().ends_with("\"n\":1}\n"));
    assert!(running.terminate().success());
    assert!(!running.log().contains("stuck"), "{}", running.log());
}

/// A pipeline from a named pipe, and both ends of the pipe, which keep it alive between runs.
fn from_named_pipe(keys: &str, to: &str) -> (Thadam, File) {
    let thadam = pipeline("in", keys, to);
    assert!(Command::new("mkfifo").arg(thadam.path("in")).status().unwrap().success());
    let pipe = File::options().read(true).write(true).open(thadam.path("in")).unwrap();
    (thadam, pipe)
}

#[test]
fn a_stop_in_mid_line_leaves_its_start_in_quarantine() {
    let thadam = pipeline("-", "decode: text", "out");
    let mut running = thadam.start();
    let mut input = running.stdin();
    input.write_all(b"1012\n10").unwrap();
    wait_until("the first line is through", || thadam.json_lines("out").len() == 1);
    assert!(running.terminate().success());

    thadam.exec_with_input(&RUN, "1014\n").expect_code(0);
    let values: Vec<_> = thadam.json_lines("out").iter().map(|it| it["value"].clone()).collect();
    assert_eq!(values, ["1012", "1014"]);
    let listed = thadam.exec(&["quarantine", "list", Thadam::CONFIG, "--json"]).json_lines();
    assert_eq!(listed.iter().map(|entry| &entry["payload"]).collect::<Vec<_>>(), ["10"]);
}

#[test]
fn after_a_kill_the_first_line_of_the_same_pipe_is_uncertain() {
    let (thadam, mut pipe) = from_named_pipe("decode: text", "out");
    let last_is = |value| thadam.json_lines("out").last().is_some_and(|it| it["value"] == value);
    let mut running = thadam.start();
    pipe.write_all(b"1012\n10").unwrap();
    wait_until("the first line is through", || last_is("1012"));
    running.kill();

    let _running = thadam.start();
    pipe.write_all(b"13.25\n1014\n").unwrap();
    wait_until("the last line is through", || last_is("1014"));
    let envelopes = thadam.json_lines("out");
    let [.., rest, whole] = envelopes.as_slice() else { panic!("{envelopes:?}") };
    assert_eq!([&rest["value"], &rest["_quality_status"]], ["13.25", "uncertain"]);
    assert_eq!(whole["_quality_status"], "good");
}

#[test]
fn a_stop_on_a_full_wal_loses_nothing_of_a_pipe() {
    const LINES: u64 = 8000;
    let (thadam, pipe) = from_named_pipe("", "missing/out");
    thadam.write(Thadam::CONFIG, thadam.read(Thadam::CONFIG) + "wal: { max_disk: 4MiB }\n");
    let mut end = pipe.try_clone().unwrap();
    std::thread::spawn(move || {
        let mut dice = fastrand::Rng::with_seed(1);
        for n in 0..LINES {
            let pad: String = std::iter::repeat_with(|| dice.alphanumeric()).take(1000).collect();
            end.write_all(format!("{{\"n\":{n},\"pad\":\"{pad}\"}}\n").as_bytes()).unwrap();
        }
    });
    let mut running = thadam.start();
    running.wait_for_log("the WAL is full");
    assert!(running.terminate().success());

    thadam.write("missing/out", "");
    let _running = thadam.start();
    let last = format!("\"n\":{},", LINES - 1);
    wait_until("the last line is through", || thadam.read("missing/out").contains(&last));
    let delivered = || numbers(&thadam.json_lines("missing/out"));
    wait_until("it is whole", || delivered().last() == Some(&(LINES - 1)));
    assert!(delivered().into_iter().eq(0..LINES));
}

#[test]
fn a_sink_may_not_write_the_file_that_is_standard_input() {
    let thadam = pipeline("-", "", "out");
    thadam.write("out", "{}\n");
    let output = Output::of(&mut shell(&thadam, "thadam < out"), "");
    assert_has(&output.stderr, "is already used");
    assert_eq!(thadam.read("out"), "{}\n");
}

#[test]
fn a_mistyped_input_path_ends_the_run_with_a_failure() {
    let output = pipeline("recordnig", "", "-").exec(&RUN).expect_code(1);
    assert!(output.stderr.contains("recordnig") && output.stderr.contains("correct `path`"));
}

#[test]
fn a_closed_standard_output_ends_the_run() {
    let thadam = pipeline("-", "", "-");
    let script = r#"yes '{"n":1}' | { (thadam); echo $? > code; } | head -n 1"#;
    let output = Output::of(&mut shell(&thadam, script), "");
    assert_eq!(numbers(&output.json_lines()), [1]);
    assert_eq!(thadam.read("code"), "0\n", "{}", output.stderr);
}

#[test]
fn a_write_that_breaks_off_leaves_no_half_line_and_loses_nothing() {
    // The level makes the output far larger than the WAL, so only the sink meets the size limit.
    let thadam = pipeline("in", &format!("identity: {{ pad: {} }}", "x".repeat(5000)), "out");
    thadam.write("in", numbered(2000));
    let mut limited = Process::spawn(&mut shell(&thadam, "trap '' XFSZ; ulimit -f 8192; thadam"));
    limited.wait_for_log("File too large");
    assert!(limited.terminate().success());
    let written = thadam.read("out");
    assert!(written.is_empty() || written.ends_with('\n'));

    thadam.exec(&RUN).expect_code(0);
    assert!(numbers(&thadam.json_lines("out")).into_iter().eq(0..2000));
}

#[test]
fn a_kill_in_mid_file_loses_no_line() {
    let thadam = pipeline("in", "", "out");
    thadam.write("in", numbered(60_000));
    for _ in 0..3 {
        let length = || std::fs::metadata(thadam.path("out")).map_or(0, |file| file.len());
        let (before, mut running) = (length(), thadam.start());
        wait_until("more is written", || length() > before || !running.is_running());
        running.kill();
    }
    thadam.exec(&RUN).expect_code(0);
    let mut next = 0;
    for number in numbers(&thadam.json_lines("out")) {
        assert!(number <= next, "{next} was skipped");
        next = next.max(number + 1);
    }
    assert_eq!(next, 60_000);
}
