//! `thadam run` on a recording, and in a shell pipe.

use std::io::Write;
use std::process::Command;

use conformance::{Output, Process, Thadam, wait_until};
use serde_json::Value;

use crate::{BINARY, RUN, assert_has, pipeline};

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
        format!("\u{feff}{}{long}{}\n\n{{\"n\":10001}}", numbered(10_000), "y".repeat(3 << 20));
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
