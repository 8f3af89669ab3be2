//! The real `thadam` binary, run as a user runs it.

use std::ffi::OsString;
use std::io::Write;
use std::ops::Deref;
use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;

use crate::json::json;
use crate::process::Process;
use crate::scratch::Scratch;
use crate::wait::wait_on;

/// The binary, and a [`Scratch`] folder that its commands run in.
///
/// ```no_run
/// # let (binary, yaml) = ("", "");
/// // In a test of thadam-cli, `binary` is `env!("CARGO_BIN_EXE_thadam")`.
/// let thadam = conformance::Thadam::new(binary).with_config(yaml);
/// thadam.exec(&["validate", "thadam.yaml"]).expect_code(0);
///
/// let mut running = thadam.start();
/// thadam.wait_ready();
/// running.kill();
///
/// let mut running = thadam.start();
/// thadam.wait_status(|status| status["sinks"][0]["waiting"] == 0);
/// assert!(running.terminate().success());
/// ```
pub struct Thadam {
    binary: PathBuf,
    environment: Vec<(OsString, OsString)>,
    scratch: Scratch,
}

/// What a command left behind.
#[derive(Clone, Debug)]
pub struct Output {
    /// `None` if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Thadam {
    /// The config that `start` and `status` use.
    pub const CONFIG: &str = "thadam.yaml";

    pub fn new(binary: impl Into<PathBuf>) -> Self {
        Self { binary: binary.into(), environment: Vec::new(), scratch: Scratch::default() }
    }

    /// Writes `thadam.yaml`. To change it later, `write` it again.
    pub fn with_config(self, yaml: impl AsRef<[u8]>) -> Self {
        self.write(Self::CONFIG, yaml);
        self
    }

    /// Sets a variable for every command.
    pub fn with_env(mut self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        self.environment.push((name.into(), value.into()));
        self
    }

    /// A command to adjust, and then hand to [`Process::spawn`] or [`Output::of`].
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(&self.binary);
        command.args(args).current_dir(self.root()).env_remove("NOTIFY_SOCKET");
        command.envs(self.environment.iter().cloned());
        command
    }

    /// Runs a command to its end, with no input.
    #[track_caller]
    pub fn exec(&self, args: &[&str]) -> Output {
        self.exec_with_input(args, "")
    }

    #[track_caller]
    pub fn exec_with_input(&self, args: &[&str], input: impl AsRef<[u8]>) -> Output {
        Output::of(&mut self.command(args), input)
    }

    /// Spawns `thadam run thadam.yaml`. For a restart, end that process and call this again.
    #[track_caller]
    pub fn start(&self) -> Process {
        Process::spawn(&mut self.command(&["run", Self::CONFIG]))
    }

    /// What `thadam status --json` prints, or null if it prints nothing, as before the first run.
    #[track_caller]
    pub fn status(&self) -> Value {
        let output = self.exec(&["status", Self::CONFIG, "--json"]);
        if output.stdout.is_empty() { Value::Null } else { output.json() }
    }

    #[track_caller]
    pub fn wait_status(&self, wanted: impl FnMut(&Value) -> bool) -> Value {
        wait_on("the status is as wanted", || self.status(), wanted)
    }

    /// Waits until every source and sink is running.
    #[track_caller]
    pub fn wait_ready(&self) -> Value {
        self.wait_status(|status| status["ready"] == true)
    }
}

impl Deref for Thadam {
    type Target = Scratch;

    fn deref(&self) -> &Scratch {
        &self.scratch
    }
}

impl Output {
    /// Runs any program to its end.
    #[track_caller]
    pub fn of(command: &mut Command, input: impl AsRef<[u8]>) -> Self {
        let mut process = Process::spawn(command);
        let (mut stdin, input) = (process.stdin(), input.as_ref().to_vec());
        // A program need not read all of its input.
        std::thread::spawn(move || stdin.write_all(&input).ok());
        Self { code: process.wait().code(), stdout: process.stdout(), stderr: process.log() }
    }

    /// Checks the exit code, and shows the output if it is another.
    #[track_caller]
    pub fn expect_code(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "\nstdout:\n{}\nstderr:\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        json(&self.stdout)
    }

    #[track_caller]
    pub fn json_lines(&self) -> Vec<Value> {
        self.stdout.lines().map(json).collect()
    }
}
