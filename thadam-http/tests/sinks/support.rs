//! A sink with no WAL around it, and servers for it.

use std::sync::Arc;

use conformance::{PATIENCE, Scratch, TimeSeriesServer, WebReply, WebRequest, WebServer, json};
use serde_json::Value;
use thadam_core::config::{Pipeline, Strictness};
use thadam_core::file::{FileSinkConfig, FileSourceConfig};
use thadam_core::message::Message;
use thadam_core::plugin::{Batch, Failure, Preview, Registry, Rejection};
use thadam_http::{HttpConfig, HttpListenConfig, InfluxDbConfig};
use tokio::runtime::Runtime;

/// The dataset of most tests. A payload's `robot` is its level.
pub const IMU: &str = "{ id: imu, match: { source: in }, identity: { robot: '{/robot}' } }";

pub fn registry() -> Registry {
    let registry = Registry::default().source::<FileSourceConfig>().source::<HttpListenConfig>();
    registry.sink::<FileSinkConfig>().sink::<HttpConfig>().sink::<InfluxDbConfig>()
}

/// The source `in` reads the file `in`.
pub fn pipeline(datasets: &str, kind: &str, keys: &str) -> String {
    format!(
        "version: 1
pipeline: {{ name: test, data_dir: data }}
sources: [{{ id: in, kind: file, config: {{ path: in, topic: plant/a }} }}]
datasets: [{datasets}]
sinks: [{{ id: out, kind: {kind}, config: {{ {keys} }} }}]
"
    )
}

/// It has the files `password`, which the real servers take, and `token`.
pub fn folder() -> Scratch {
    let folder = Scratch::default();
    folder.write("password", TimeSeriesServer::PASSWORD);
    folder.write("token", "s3cr3t-t0ken\n");
    folder
}

pub fn parse(folder: &Scratch, config: &str) -> Result<Pipeline, String> {
    let parsed =
        Pipeline::parse(config, &folder.path("thadam.yaml"), &registry(), Strictness::Validate);
    parsed.map_err(|problems| problems.to_string())
}

/// The keys of an `influxdb` sink that writes to a real server's database `plant`.
pub fn keys_for(server: &TimeSeriesServer) -> String {
    let (url, name) = (server.url(), TimeSeriesServer::USERNAME);
    format!("url: '{url}', database: plant, username: {name}, password_file: password")
}

pub fn web_server(script: impl FnMut(&WebRequest) -> WebReply + Send + 'static) -> WebServer {
    WebServer::start(script).unwrap()
}

pub fn always(status: u16) -> impl FnMut(&WebRequest) -> WebReply + Send + 'static {
    move |_| WebReply::status(status)
}

/// Gives each reply once, and then 204.
pub fn in_turn<const N: usize>(
    replies: [WebReply; N],
) -> impl FnMut(&WebRequest) -> WebReply + Send + 'static {
    let mut replies = replies.into_iter();
    move |_| replies.next().unwrap_or(WebReply::status(204))
}

pub fn readings(numbers: impl IntoIterator<Item = usize>) -> Vec<String> {
    numbers.into_iter().map(|n| format!(r#"{{"robot":"r1","n":{n}}}"#)).collect()
}

/// The `n` of each event that a server has accepted as a line of JSON.
pub fn numbers(server: &WebServer) -> Vec<usize> {
    let text: String = server.accepted().iter().map(|request| request.text() + "\n").collect();
    let lines = text.lines().filter(|line| !line.is_empty());
    lines.map(|line| json(line)["n"].as_u64().unwrap() as usize).collect()
}

/// Each row of InfluxDB's answer, as an object without its nulls.
pub fn rows(answer: &str) -> Vec<Value> {
    let answer = json(answer);
    let series = &answer["results"][0]["series"][0];
    let row = |row: &Value| {
        let cells = series["columns"].as_array().unwrap().iter().zip(row.as_array().unwrap());
        let cells = cells.filter(|(_, value)| !value.is_null());
        cells.map(|(name, value)| (name.as_str().unwrap().to_owned(), value.clone())).collect()
    };
    series["values"].as_array().into_iter().flatten().map(row).collect()
}

pub struct Fixture {
    pub pipeline: Pipeline,
    pub folder: Scratch,
    is_open: bool,
    runtime: Runtime,
}

impl Fixture {
    #[track_caller]
    pub fn new(datasets: &str, kind: &str, keys: &str) -> Self {
        Self::in_folder(folder(), datasets, kind, keys)
    }

    #[track_caller]
    pub fn in_folder(folder: Scratch, datasets: &str, kind: &str, keys: &str) -> Self {
        let pipeline = parse(&folder, &pipeline(datasets, kind, keys)).unwrap();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        Self { pipeline, folder, is_open: false, runtime }
    }

    /// An `http` sink of [`IMU`].
    #[track_caller]
    pub fn http(server: &WebServer, path: &str, keys: &str) -> Self {
        Self::new(IMU, "http", &format!("url: '{}{path}', {keys}", server.url()))
    }

    /// Messages on the topic `plant/a`, all captured in one instant.
    pub fn batch(&self, payloads: &[impl AsRef<str>]) -> Batch {
        let mut batch = self.pipeline.batch_for(0);
        batch.add("in", payloads.iter().map(|it| Message::new("plant/a", it.as_ref().as_bytes())));
        batch
    }

    /// One attempt, as the runtime makes it.
    pub fn write(&mut self, batch: &mut Batch) -> Result<Vec<Rejection>, Failure> {
        let (sink, was_open) = (&mut self.pipeline.sinks[0].sink, self.is_open);
        let attempt = async {
            if !was_open {
                sink.open().await?;
            }
            sink.write(batch).await
        };
        let limited =
            self.runtime.block_on(async { tokio::time::timeout(PATIENCE, attempt).await });
        let ending = limited.expect("the write ends");
        self.is_open = ending.is_ok();
        if !self.is_open {
            self.runtime.block_on(sink.close());
        }
        ending
    }

    /// Gives the place and the reason of each rejected message.
    #[track_caller]
    pub fn send(&mut self, payloads: &[impl AsRef<str>]) -> Vec<(u32, String)> {
        let mut batch = self.batch(payloads);
        let rejections = self.write(&mut batch).unwrap();
        assert_eq!(batch.undecodable(), []);
        rejections.into_iter().map(|it| (it.event.message, it.reason)).collect()
    }

    #[track_caller]
    pub fn fail(&mut self, payloads: &[impl AsRef<str>]) -> Failure {
        self.write(&mut self.batch(payloads)).unwrap_err()
    }

    pub fn preview(&mut self, payload: &str) -> Result<Preview, String> {
        let mut batch = self.batch(&[payload]);
        self.pipeline.sinks[0].sink.preview(&batch.events().read().unwrap())
    }

    /// Some of a batch's events, as a retry from quarantine makes them.
    pub fn retry_of(&self, batch: &Batch, rejections: &[Rejection]) -> Batch {
        let datasets: Vec<_> = batch.datasets().iter().map(Arc::clone).collect();
        let mut retry = Batch::new(&["in".to_owned()], &datasets);
        for (captured, index) in batch.messages().zip(0..) {
            let own = rejections.iter().filter(|it| it.event.message == index);
            let parts: Vec<_> = own.map(|it| it.event.part).collect();
            if !parts.is_empty() {
                retry.push(&captured, Some(thadam_plugin::host::Treatment::Only(parts)));
            }
        }
        retry.set_late();
        retry
    }
}

/// Checks which messages were rejected, and that each reason has those words.
#[track_caller]
pub fn assert_rejected(rejected: &[(u32, String)], expected: &[(u32, &str)]) {
    let agrees = |((place, reason), (wanted, words)): (&(u32, String), &(u32, &str))| {
        place == wanted && reason.contains(words)
    };
    assert!(
        rejected.len() == expected.len() && rejected.iter().zip(expected).all(agrees),
        "{rejected:#?}"
    );
}
