//! PostgreSQL, as a local process.

use std::fs::{self, File};
use std::net::SocketAddr;
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, getuid, kill_process};
use tempfile::TempDir;

use crate::background::PATIENCE;
use crate::port::Port;

/// The installed PostgreSQL on a loopback port, with its data in a temporary folder. It is stopped
/// on drop. Mark a test that uses it `#[ignore = "needs postgresql"]`.
///
/// It has the database `thadam`, owned by the role `thadam`, which is no superuser and needs no
/// password. Its methods panic with the cause when they cannot do their job.
///
/// ```no_run
/// # use thadam_loopback::Postgres;
/// let mut server = Postgres::start();
/// let sink = format!("kind: postgres, config: {{ url: '{}' }}", server.url());
/// server.crash();
/// server.restart();
/// assert_eq!(server.query("SELECT 1, 'a' UNION SELECT 2, null ORDER BY 1"), "1|a\n2|");
/// ```
pub struct Postgres {
    /// `None` while it is stopped.
    server: Option<Child>,
    port: Port,
    folder: TempDir,
}

impl Postgres {
    #[track_caller]
    pub fn start() -> Self {
        let folder = TempDir::with_prefix("thadam-").expect("a temporary folder can be made");
        hand_over(folder.path());
        let port = Port::reserve().expect("a loopback port is free");
        let mut postgres = Self { server: None, port, folder };
        let mut initdb = postgres.as_server("initdb");
        initdb.args(["--no-sync", "--auth=trust", "--username=postgres"]);
        output(initdb.args(["--encoding=UTF8", "--locale=C", "data"])).expect("initdb succeeds");
        postgres.restart();
        for sql in ["CREATE ROLE thadam LOGIN", "CREATE DATABASE thadam OWNER thadam"] {
            output(postgres.psql_in("postgres", "postgres").args(["-c", sql])).expect(sql);
        }
        postgres
    }

    pub fn address(&self) -> SocketAddr {
        self.port.address()
    }

    /// `postgres://thadam@127.0.0.1:PORT/thadam`
    pub fn url(&self) -> String {
        format!("postgres://thadam@{}/thadam", self.address())
    }

    /// Runs SQL as `thadam`, and gives a line for each row, with `|` between its values.
    #[track_caller]
    pub fn query(&self, sql: &str) -> String {
        self.try_query(sql).unwrap_or_else(|error| panic!("`{sql}` failed: {error}"))
    }

    /// As [`query`](Self::query), for one that may fail, as when its table is not there yet.
    pub fn try_query(&self, sql: &str) -> Result<String, String> {
        output(self.psql().args(["-c", sql]))
    }

    /// As [`query`](Self::query), as the superuser.
    #[track_caller]
    pub fn administer(&self, sql: &str) -> String {
        output(self.psql_in("thadam", "postgres").args(["-c", sql]))
            .unwrap_or_else(|error| panic!("`{sql}` failed: {error}"))
    }

    /// How many rows a table has: none, if it cannot be read.
    pub fn count(&self, table: &str) -> u64 {
        let count = self.try_query(&format!("SELECT count(*) FROM {table}"));
        count.map_or(0, |count| count.parse().expect("a count is a number"))
    }

    /// A `psql` that logs in as `thadam`, over a local socket that never asks for a password.
    pub fn psql(&self) -> Command {
        self.psql_in("thadam", "thadam")
    }

    /// Writes a file in its data directory, such as `pg_hba.conf` or `server.key`, for its next start.
    #[track_caller]
    pub fn write(&self, name: &str, contents: &str) {
        let path = self.folder.path().join("data").join(name);
        fs::write(&path, contents).expect("the file can be written");
        hand_over(&path);
    }

    /// Makes an empty folder a tablespace of this name, which `thadam` may use.
    #[track_caller]
    pub fn add_tablespace(&self, name: &str, folder: &Path) {
        hand_over(folder);
        let folder = folder.display();
        self.administer(&format!("CREATE TABLESPACE {name} OWNER thadam LOCATION '{folder}'"));
    }

    /// Stops it as `systemctl stop` does: it ends its sessions, and writes a checkpoint.
    pub fn stop(&mut self) {
        self.end(Signal::INT);
    }

    /// Stops it at once. It loses what it had not written, and recovers at its next start.
    pub fn crash(&mut self) {
        self.end(Signal::QUIT);
    }

    /// Stops it if it is running, starts it on the same port and data, and waits until it answers.
    #[track_caller]
    pub fn restart(&mut self) {
        self.stop();
        let log = File::options().create(true).append(true).open(self.folder.path().join("log"));
        let mut command = self.as_server("postgres");
        command.args(["-D", "data", "-h", "127.0.0.1", "-p", &self.address().port().to_string()]);
        command.arg("-k").arg(self.folder.path()).stderr(log.expect("a log file can be made"));
        self.server = Some(command.spawn().expect("postgres starts"));
        let began = Instant::now();
        while let Err(error) = output(self.psql_in("postgres", "postgres").args(["-c", ""])) {
            assert!(began.elapsed() < PATIENCE, "PostgreSQL did not start: {error}");
            std::thread::sleep(Duration::from_millis(30));
        }
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.folder.path().join("log")).unwrap_or_default()
    }

    fn end(&mut self, signal: Signal) {
        if let Some(mut server) = self.server.take() {
            kill_process(Pid::from_child(&server), signal).ok();
            server.wait().ok();
        }
    }

    fn psql_in(&self, database: &str, role: &str) -> Command {
        let mut psql = Command::new(program("psql"));
        psql.args(["-XAtq", "-v", "ON_ERROR_STOP=1", "-d", database, "-U", role]);
        psql.args(["-p", &self.address().port().to_string(), "-h"]).arg(self.folder.path());
        psql.env("PGTZ", "UTC").env("PGCLIENTENCODING", "UTF8");
        psql
    }

    fn as_server(&self, name: &str) -> Command {
        let mut command = Command::new(program(name));
        command.current_dir(self.folder.path()).stdin(Stdio::null());
        if let Some((user, group)) = account() {
            command.uid(user).gid(group);
        }
        command
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.crash();
        if std::thread::panicking() {
            let log = self.log();
            let end = &log[log.floor_char_boundary(log.len().saturating_sub(3000))..];
            eprintln!("--- the log of PostgreSQL ends:\n{end}");
        }
    }
}

/// Debian keeps the server's programs off the path, in a folder for each version.
fn program(name: &str) -> PathBuf {
    let versions = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    let found = versions.map(|version| version.path().join("bin").join(name));
    found.filter(|path| path.exists()).max().unwrap_or_else(|| name.into())
}

/// The server refuses to run as root, and then runs as this user and group.
fn account() -> Option<(u32, u32)> {
    let id = |which| {
        let id = output(Command::new("id").args([which, "postgres"]));
        id.ok().and_then(|id| id.parse().ok()).expect("the package has made the user `postgres`")
    };
    getuid().is_root().then(|| (id("-u"), id("-g")))
}

/// Makes a file or folder the server's alone, as it demands.
#[track_caller]
fn hand_over(path: &Path) {
    let (user, group) = account().unzip();
    let private = fs::Permissions::from_mode(if path.is_dir() { 0o700 } else { 0o600 });
    let handed = fs::set_permissions(path, private).and_then(|()| chown(path, user, group));
    handed.expect("the server can be given a file");
}

fn output(command: &mut Command) -> Result<String, String> {
    let ended = command.output().map_err(|error| {
        format!("cannot start {}: {error}; is it installed?", command.get_program().display())
    })?;
    let text = |bytes: &[u8]| {
        String::from_utf8_lossy(bytes.strip_suffix(b"\n").unwrap_or(bytes)).into_owned()
    };
    if ended.status.success() { Ok(text(&ended.stdout)) } else { Err(text(&ended.stderr)) }
}
