//! A child process that does not outlive its test.

use std::fs::File;
use std::process::{Child, ChildStdin, Command, ExitStatus, Stdio};

use rustix::process::{Pid, Signal, kill_process};

use crate::scratch::Scratch;
use crate::wait::{wait_for, wait_until};

const LOG_LINES_SHOWN: usize = 60;

/// A running program, with its output kept in files. It is killed on drop, and a test that is
/// failing then prints the end of its log.
pub struct Process {
    child: Child,
    name: String,
    output: Scratch,
}

impl Process {
    #[track_caller]
    pub fn spawn(command: &mut Command) -> Self {
        let name = command.get_program().display().to_string();
        let output = Scratch::default();
        let file = |name| File::create(output.path(name)).expect("a log file can be made");
        match command.stdin(Stdio::piped()).stdout(file("stdout")).stderr(file("stderr")).spawn() {
            Ok(child) => Self { child, name, output },
            Err(error) => panic!("cannot start {name}: {error}; is it installed?"),
        }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Its resident memory, less what files back.
    pub fn heap_kibibytes(&self) -> u64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.id())).unwrap();
        let line = status.lines().find(|line| line.starts_with("RssAnon:")).unwrap();
        line.split_whitespace().nth(1).unwrap().parse().unwrap()
    }

    /// Its standard input, which ends when this is dropped.
    #[track_caller]
    pub fn stdin(&mut self) -> ChildStdin {
        self.child.stdin.take().expect("standard input is taken once")
    }

    /// Its standard output so far.
    pub fn stdout(&self) -> String {
        self.output.read("stdout")
    }

    /// Its standard error so far.
    pub fn log(&self) -> String {
        self.output.read("stderr")
    }

    #[track_caller]
    pub fn wait_for_log(&self, text: &str) {
        wait_until(&format!("{} logs `{text}`", self.name), || self.log().contains(text));
    }

    pub fn is_running(&mut self) -> bool {
        self.exit_status().is_none()
    }

    /// Waits for it to end by itself.
    #[track_caller]
    pub fn wait(&mut self) -> ExitStatus {
        wait_for(&format!("{} ends", self.name), || self.exit_status())
    }

    /// Sends SIGKILL, and waits until it is gone.
    pub fn kill(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }

    /// Sends SIGTERM, and waits for it to end.
    #[track_caller]
    pub fn terminate(&mut self) -> ExitStatus {
        self.signal(Signal::TERM);
        self.wait()
    }

    #[track_caller]
    pub fn signal(&mut self, signal: Signal) {
        // Once it has been waited for, its id may be another process's.
        assert!(self.is_running(), "{} has already ended", self.name);
        kill_process(Pid::from_child(&self.child), signal).expect("a child can be signalled");
    }

    fn exit_status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().expect("a child can be waited for")
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            show_log(&self.name, &self.log());
        }
    }
}

pub(crate) fn show_log(name: &str, log: &str) {
    let lines: Vec<&str> = log.lines().collect();
    let last = &lines[lines.len().saturating_sub(LOG_LINES_SHOWN)..];
    eprintln!("--- the log of {name} ends:\n{}", last.join("\n"));
}
