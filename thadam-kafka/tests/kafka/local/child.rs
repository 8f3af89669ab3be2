//! Runs a test's part in a process of its own, to give it another environment, clock or network.

use std::process::Command;

use conformance::{Output, Scratch};

use crate::support::{TestSink, readings};

const INPUT: &str = "THADAM_TEST_CHILD_INPUT";

/// How many readings [`send_if_child`] sends.
pub const READINGS: usize = 60;

pub fn is_child() -> bool {
    std::env::var_os(INPUT).is_some()
}

/// Has `wrapper` run the test of this name again, which then finds [`is_child`] true.
pub fn run(test: &str, wrapper: &mut Command, input: &str) -> Output {
    wrapper.arg(std::env::current_exe().unwrap()).args(["--ignored", "--exact", test]);
    let output = Output::of(wrapper.env(INPUT, input), "");
    assert!(output.stdout.contains("running 1 test"), "{output:?}");
    output
}

/// As [`run`], for a test that starts with [`send_if_child`].
pub fn send(test: &str, wrapper: &mut Command, bootstrap: &str, keys: &str) -> Output {
    run(test, wrapper, &format!("{bootstrap} {keys}"))
}

/// A command that starts with an empty environment.
pub fn with_no_variables(program: &str) -> Command {
    let mut command = Command::new(program);
    command.env_clear();
    command
}

/// In the child, sends readings that must all be taken. Returns whether this is the child.
pub fn send_if_child() -> bool {
    let Ok(input) = std::env::var(INPUT) else { return false };
    let (bootstrap, keys) = input.split_once(' ').unwrap();
    let mut sink = TestSink::new(&Scratch::default(), bootstrap, keys);
    sink.open().unwrap();
    assert_eq!(sink.send(&readings(0..READINGS)), []);
    true
}
