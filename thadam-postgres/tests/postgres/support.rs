//! A sink to call by hand.

use std::ops::Range;

use conformance::{Authority, Postgres, Scratch};
use thadam_core::batch::Batch;
use thadam_core::config::{Pipeline, Problems, Strictness};
use thadam_core::file::FileSourceConfig;
use thadam_core::message::Message;
use thadam_core::plugin::{Failure, Registry, Rejection};
use thadam_postgres::PostgresConfig;
use tokio::runtime::{Builder, Runtime};

/// The keys of a dataset whose readings are `{"n": N}`.
pub const NUMBERED: &str = "fields: [{ name: n, type: i32 }]";

pub const PASSWORD: &str = "pä ss'word";

pub fn registry() -> Registry {
    Registry::default().source::<FileSourceConfig>().sink::<PostgresConfig>()
}

/// The first dataset is `imu`, and the next `imu2`. `sink` and `datasets` are their further keys.
pub fn load(
    folder: &Scratch,
    sink: &str,
    datasets: &[&str],
    strictness: Strictness,
) -> Result<Pipeline, Problems> {
    let dataset = |(id, keys)| format!("{{ id: {id}, match: {{ source: in }}, {keys} }}");
    let datasets: Vec<_> = ["imu", "imu2"].into_iter().zip(datasets).map(dataset).collect();
    let yaml = format!(
        "version: 1
pipeline: {{ name: test, data_dir: data }}
sources: [{{ id: in, kind: file, config: {{ path: never-read }} }}]
datasets: [{}]
sinks: [{{ id: out, kind: postgres, config: {{ {sink} }} }}]
",
        datasets.join(", ")
    );
    let registry = registry();
    Pipeline::parse(&yaml, &folder.path("thadam.yaml"), &registry, strictness)
}

pub fn numbered(numbers: Range<u32>) -> Vec<String> {
    numbers.map(|n| format!(r#"{{"n":{n}}}"#)).collect()
}

/// Makes the server demand TLS and SCRAM. Puts `ca.pem`, `password`, and the server's own
/// `server.crt` and `server.key` in `folder`, and returns the sink's keys that name the first two.
pub fn secure(server: &mut Postgres, authority: &Authority, folder: &Scratch) -> String {
    let identity = authority.server(&["127.0.0.1"]);
    let files = [
        ("server.crt", identity.certificate),
        ("server.key", identity.key),
        ("ca.pem", authority.pem()),
    ];
    for (name, contents) in &files {
        server.write(name, contents);
        folder.write(name, contents);
    }
    server.write("postgresql.auto.conf", "ssl = on\nssl_ca_file = 'ca.pem'\n");
    server
        .write("pg_hba.conf", "local all all trust\nhostssl all all 127.0.0.1/32 scram-sha-256\n");
    server.administer(&format!("ALTER ROLE thadam PASSWORD $${PASSWORD}$$"));
    server.restart();
    let (ca, password) = (folder.path("ca.pem"), folder.write("password", PASSWORD));
    format!("tls: {{ ca: {} }}, password_file: {}", ca.display(), password.display())
}

/// Opens, writes and closes a sink as the runtime does.
pub struct Writer {
    pipeline: Pipeline,
    is_open: bool,
    runtime: Runtime,
}

impl Writer {
    #[track_caller]
    pub fn new(server: &Postgres, dataset: &str) -> Self {
        Self::with(&format!("url: '{}'", server.url()), &[dataset])
    }

    #[track_caller]
    pub fn with(sink: &str, datasets: &[&str]) -> Self {
        let pipeline = load(&Scratch::default(), sink, datasets, Strictness::Run);
        Self {
            pipeline: pipeline.unwrap_or_else(|problems| panic!("{problems}")),
            is_open: false,
            runtime: Builder::new_current_thread().enable_all().build().unwrap(),
        }
    }

    pub fn batch(&self, payloads: &[impl AsRef<str>]) -> Batch {
        let mut batch = self.pipeline.batch_for(0);
        batch.add("in", payloads.iter().map(|it| Message::new("in", it.as_ref().as_bytes())));
        assert!(batch.undecodable().is_empty(), "{:?}", batch.undecodable());
        batch
    }

    pub fn attempt(&mut self, batch: &mut Batch) -> Result<Vec<Rejection>, Failure> {
        let sink = &mut self.pipeline.sinks[0].sink;
        let outcome = self.runtime.block_on(async {
            if !self.is_open {
                sink.open().await?;
            }
            sink.write(batch).await
        });
        self.is_open = outcome.is_ok();
        if !self.is_open {
            self.runtime.block_on(sink.close());
        }
        outcome
    }

    /// Writes a batch, none of whose events may be rejected.
    #[track_caller]
    pub fn deliver(&mut self, batch: &mut Batch) {
        assert_eq!(self.attempt(batch), Ok(Vec::new()));
    }

    #[track_caller]
    pub fn send(&mut self, payloads: &[impl AsRef<str>]) {
        self.deliver(&mut self.batch(payloads));
    }

    /// The reasons for those that are rejected.
    #[track_caller]
    pub fn rejections(&mut self, payloads: &[impl AsRef<str>]) -> Vec<String> {
        let rejections = self.attempt(&mut self.batch(payloads)).unwrap();
        rejections.into_iter().map(|rejection| rejection.reason).collect()
    }

    /// The message of the fatal failure that a write must end in.
    #[track_caller]
    pub fn fatal(&mut self, batch: &mut Batch) -> String {
        let failure = self.attempt(batch).unwrap_err();
        assert!(failure.is_fatal(), "{failure:?}");
        failure.message
    }
}
