//! InfluxDB and VictoriaMetrics, as local processes.

use std::fs::{self, File};
use std::net::SocketAddr;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use tempfile::TempDir;

use crate::background::PATIENCE;
use crate::port::Port;

/// The installed InfluxDB 1 or VictoriaMetrics, with every port on loopback, no usage reports, and
/// its data in a temporary folder. It is killed on drop. It demands the login [`Self::USERNAME`]
/// and [`Self::PASSWORD`], and is asked through `curl`.
///
/// Its methods panic with the cause when they cannot do their job.
pub struct TimeSeriesServer {
    command: Command,
    server: Option<Child>,
    port: Port,
    /// InfluxDB's port for backups.
    _rpc: Option<Port>,
    folder: TempDir,
}

impl TimeSeriesServer {
    pub const USERNAME: &str = "writer";
    pub const PASSWORD: &str = "correct-horse";

    /// `settings` are more lines of its `[http]` section. It has no database yet.
    #[track_caller]
    pub fn influxdb(settings: &str) -> Self {
        let (folder, port, rpc) = (folder(), port(), port());
        // Debian's build has the first key, and InfluxData's the second.
        let config = format!(
            "reporting-enabled = false\nreporting-disabled = true\nbind-address = '{}'\n\
             [meta]\ndir = 'meta'\n[data]\ndir = 'data'\nwal-dir = 'wal'\n\
             query-log-enabled = false\n[monitor]\nstore-enabled = false\n\
             [http]\nbind-address = '{}'\nlog-enabled = false\nauth-enabled = true\n{settings}\n",
            rpc.address(),
            port.address(),
        );
        fs::write(folder.path().join("influxdb.conf"), config).expect("a config can be written");
        let mut command = Command::new("influxd");
        command.args(["run", "-config", "influxdb.conf"]);
        let mut server = Self { command, server: None, port, _rpc: Some(rpc), folder };
        server.restart();
        let (name, password) = (Self::USERNAME, Self::PASSWORD);
        server.query(
            "",
            &format!("CREATE USER {name} WITH PASSWORD '{password}' WITH ALL PRIVILEGES"),
        );
        server
    }

    /// It sends no usage reports, and has no other port.
    #[track_caller]
    pub fn victoria_metrics() -> Self {
        let port = port();
        let mut command = Command::new("victoria-metrics");
        command.arg(format!("-httpListenAddr={}", port.address())).arg("-loggerLevel=WARN");
        command.arg(format!("-httpAuth.username={}", Self::USERNAME));
        command.arg(format!("-httpAuth.password={}", Self::PASSWORD));
        let mut server = Self { command, server: None, port, _rpc: None, folder: folder() };
        server.restart();
        server
    }

    pub fn address(&self) -> SocketAddr {
        self.port.address()
    }

    /// `http://127.0.0.1:PORT`
    pub fn url(&self) -> String {
        format!("http://{}", self.address())
    }

    /// Kills it if it is running, and starts it again on the same port, with one more argument.
    #[track_caller]
    pub fn restart_with(&mut self, argument: &str) {
        self.command.arg(argument);
        self.restart();
    }

    /// InfluxDB's answer to InfluxQL, as JSON with times in nanoseconds.
    #[track_caller]
    pub fn query(&self, database: &str, query: &str) -> String {
        let form = [&format!("db={database}"), "epoch=ns", &format!("q={query}")];
        self.ask("/query", &form).unwrap_or_else(|| panic!("`{query}` failed"))
    }

    /// What VictoriaMetrics can find by now of the series with those `labels`, such as `db="a"`:
    /// a line of JSON for each. A new series takes a second or so to show.
    #[track_caller]
    pub fn export(&self, labels: &str) -> String {
        // It would answer a repeated selector from a cache.
        static ASKED: AtomicU64 = AtomicU64::new(0);
        let selector = format!("match[]={{{labels},asked!=\"{}\"}}", ASKED.fetch_add(1, Relaxed));
        self.ask("/internal/force_flush", &[]);
        self.ask("/api/v1/export", &[&selector, "start=1", "end=4102444800"])
            .expect("an export succeeds")
    }

    #[track_caller]
    fn restart(&mut self) {
        self.kill();
        let log = self.folder.path().join("log");
        let file = File::create(&log).expect("a log can be made");
        self.command.current_dir(self.folder.path()).stdin(Stdio::null()).stdout(Stdio::null());
        let server = self.command.stderr(file).spawn();
        self.server = Some(server.expect("`influxdb` and `victoria-metrics` are installed"));
        let began = Instant::now();
        while self.ask("/ping", &[]).is_none() {
            let log = fs::read_to_string(&log).unwrap_or_default();
            assert!(began.elapsed() < PATIENCE, "the server did not start:\n{log}");
            std::thread::sleep(Duration::from_millis(50));
        }
    }

    fn kill(&mut self) {
        if let Some(mut server) = self.server.take() {
            server.kill().ok();
            server.wait().ok();
        }
    }

    /// A GET, or a POST if there is a `form`.
    fn ask(&self, path: &str, form: &[&str]) -> Option<String> {
        let mut curl = Command::new("curl");
        curl.args(["--silent", "--fail", "--noproxy", "*", "--max-time", "60", "--user"]);
        curl.arg(format!("{}:{}", Self::USERNAME, Self::PASSWORD)).arg(self.url() + path);
        curl.args(form.iter().flat_map(|field| ["--data-urlencode", field]));
        let output = curl.output().expect("`curl` is installed");
        output.status.success().then(|| String::from_utf8_lossy(&output.stdout).into_owned())
    }
}

impl Drop for TimeSeriesServer {
    fn drop(&mut self) {
        self.kill();
    }
}

fn folder() -> TempDir {
    TempDir::with_prefix("thadam-").expect("a temporary folder can be made")
}

fn port() -> Port {
    Port::reserve().expect("a loopback port is free")
}
