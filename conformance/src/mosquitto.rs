//! Mosquitto, as a local process.

use std::net::{SocketAddr, TcpStream};
use std::path::Path;
use std::process::Command;

use rustix::process::{Signal, getuid};

use crate::binary::Output;
use crate::process::Process;
use crate::scratch::Scratch;
use crate::wait::wait_until;
use thadam_loopback::Port;

/// The installed `mosquitto` on a loopback port, killed on drop. Mark a test that uses it
/// `#[ignore = "needs mosquitto"]`.
///
/// Its defaults are Mosquitto's, but that it admits anonymous clients and queues a million messages.
///
/// ```no_run
/// # use conformance::Mosquitto;
/// let mut broker = Mosquitto::setup().persistent().line("max_inflight_messages 5").start();
/// broker.save();
/// broker.kill();
/// broker.restart();
/// ```
pub struct Mosquitto {
    process: Process,
    folder: Scratch,
    port: Port,
}

#[derive(Default)]
pub struct MosquittoSetup {
    folder: Scratch,
    lines: Vec<String>,
    passwords: String,
}

impl MosquittoSetup {
    /// Adds a line to the end of `mosquitto.conf`, after the listener.
    pub fn line(mut self, line: impl Into<String>) -> Self {
        self.lines.push(line.into());
        self
    }

    /// Sets the `acl_file`. Rules above the first `user` line are those of anonymous clients.
    pub fn acl(self, rules: &str) -> Self {
        let file = self.folder.write("acl", format!("{rules}\n"));
        self.line(format!("acl_file {}", file.display()))
    }

    /// Adds a login. Anonymous clients are still admitted, and wrong logins are not.
    pub fn user(mut self, name: &str, password: &str) -> Self {
        self.passwords += &format!("{name}:{password}\n");
        self
    }

    /// Keeps sessions and messages across a restart, as of the last `save` or `stop`.
    pub fn persistent(self) -> Self {
        let location = format!("persistence_location {}/", self.folder.root().display());
        self.line("persistence true").line(location)
    }

    #[track_caller]
    pub fn start(self) -> Mosquitto {
        let Self { folder, mut lines, passwords } = self;
        if !passwords.is_empty() {
            let file = folder.write("passwords", passwords);
            Output::of(Command::new("mosquitto_passwd").arg("-U").arg(&file), "").expect_code(0);
            lines.push(format!("password_file {}", file.display()));
        }
        // Started by root, it would become a user who cannot read the folder.
        if getuid().is_root() {
            lines.push("user root".to_owned());
        }
        let port = Port::reserve().expect("a loopback port is free");
        let config = format!(
            "listener {} 127.0.0.1\nallow_anonymous true\nmax_queued_messages 1000000\n{}\n",
            port.address().port(),
            lines.join("\n")
        );
        folder.write("mosquitto.conf", config);
        Mosquitto { process: launch(&folder, &port), folder, port }
    }
}

impl Mosquitto {
    #[track_caller]
    pub fn start() -> Self {
        Self::setup().start()
    }

    pub fn setup() -> MosquittoSetup {
        MosquittoSetup::default()
    }

    pub fn address(&self) -> SocketAddr {
        self.port.address()
    }

    /// `mqtt://127.0.0.1:PORT`
    pub fn url(&self) -> String {
        self.port.url()
    }

    /// Its log since it last started.
    pub fn log(&self) -> String {
        self.process.log()
    }

    /// Has a persistent broker write its state to disk now.
    #[track_caller]
    pub fn save(&mut self) {
        let database = self.folder.path("mosquitto.db");
        // It writes another file and renames it, so one that is there again is whole.
        std::fs::remove_file(&database).ok();
        self.process.signal(Signal::USR1);
        wait_until("mosquitto has saved its state", || database.exists());
    }

    /// Ends it with SIGKILL. The port stays reserved.
    pub fn kill(&mut self) {
        self.process.kill();
    }

    /// Ends it with SIGTERM, on which a persistent broker saves its state.
    #[track_caller]
    pub fn stop(&mut self) {
        self.process.terminate();
    }

    /// Kills it if it is running, and starts it again on the same port.
    #[track_caller]
    pub fn restart(&mut self) {
        self.kill();
        self.process = launch(&self.folder, &self.port);
    }
}

#[track_caller]
fn launch(folder: &Scratch, port: &Port) -> Process {
    // Debian installs it outside an ordinary user's PATH.
    let debian = "/usr/sbin/mosquitto";
    let program = if Path::new(debian).exists() { debian } else { "mosquitto" };
    let mut process =
        Process::spawn(Command::new(program).arg("-c").arg(folder.path("mosquitto.conf")));
    wait_until("mosquitto listens", || {
        assert!(process.is_running(), "mosquitto did not start");
        process.log().contains(" running") && TcpStream::connect(port.address()).is_ok()
    });
    process
}
