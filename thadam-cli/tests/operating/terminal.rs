//! What happens only on a terminal, which `script` from util-linux provides.

use std::io::Write;
use std::process::Command;

use conformance::{Process, Thadam, assert_has, wait_until};

use crate::fixture::{BINARY, CONFIG, files};

fn on_terminal(thadam: &Thadam, words: &str) -> Process {
    let line = format!("exec '{BINARY}' {words} {CONFIG}");
    let mut script = Command::new("script");
    script.args(["-qefc", &line, "/dev/null"]).current_dir(thadam.root());
    Process::spawn(script.env("TERM", "xterm").env_remove("NO_COLOR").env_remove("NOTIFY_SOCKET"))
}

fn wait_for_screen(terminal: &Process, text: &str) {
    wait_until(&format!("the terminal shows `{text}`"), || terminal.stdout().contains(text));
}

#[test]
#[ignore = "needs script"]
fn a_purge_asks_first() {
    let thadam = files("in.jsonl", "out.jsonl");
    thadam.write("in.jsonl", "not json\n");
    thadam.exec(&["run", CONFIG]).expect_code(0);
    for (answer, code, left) in [("\n", 1, 1), ("y\n", 0, 0)] {
        let mut terminal = on_terminal(&thadam, "quarantine purge");
        wait_for_screen(&terminal, "Delete 1 entry");
        let mut keyboard = terminal.stdin();
        keyboard.write_all(answer.as_bytes()).unwrap();
        assert_eq!(terminal.wait().code(), Some(code));
        assert_eq!(thadam.status()["sinks"][0]["quarantined"], left);
    }
}

#[test]
#[ignore = "needs script"]
fn loading_a_file_shows_a_bar_that_log_lines_do_not_run_into() {
    // A sink that cannot connect keeps the pipeline running.
    let thadam = files("in.jsonl", "out.jsonl");
    let nobody = conformance::Port::reserve().unwrap();
    let sink =
        format!("mqtt_publish, config: {{ url: '{}', client_id: out, topic: t", nobody.url());
    thadam.write(CONFIG, thadam.read(CONFIG).replace("file, config: { path: 'out.jsonl'", &sink));
    thadam.write("in.jsonl", "{\"n\":1}\n".repeat(1000));
    let mut terminal = on_terminal(&thadam, "run");
    wait_for_screen(&terminal, "100% of 7.81 KiB  0 delivered, 1,000 waiting");

    thadam.exec(&["quarantine", "purge", "--yes", CONFIG]).expect_code(0);
    wait_for_screen(&terminal, "an operator purged");
    let screen = terminal.stdout();
    let before_line = screen.split("an operator purged").next().unwrap();
    assert_has(before_line.rsplit("waiting").next().unwrap(), "\x1b[2K");

    let mut keyboard = terminal.stdin();
    keyboard.write_all(b"\x03").unwrap();
    assert!(terminal.wait().success());
}

#[test]
#[ignore = "needs script"]
fn passwd_hides_the_password_and_gives_the_echo_back_after_ctrl_c() {
    let thadam = Thadam::new(BINARY);
    let line = format!("trap : INT; '{BINARY}' passwd passwords ann; stty -a");
    let mut script = Command::new("script");
    script.args(["-qefc", &line, "/dev/null"]).env("SHELL", "/bin/sh").current_dir(thadam.root());
    let mut terminal = Process::spawn(&mut script);
    let mut keyboard = terminal.stdin();
    for (prompt, keys) in [("Password: ", "secret\n"), ("Again: ", "sec\x03")] {
        wait_for_screen(&terminal, prompt);
        keyboard.write_all(keys.as_bytes()).unwrap();
    }
    wait_for_screen(&terminal, "echoctl");
    let screen = terminal.stdout();
    assert!(screen.split_whitespace().any(|word| word == "echo"), "{screen}");
    assert!(!screen.contains("sec") && !thadam.path("passwords").exists(), "{screen}");
}
