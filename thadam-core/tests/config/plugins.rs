//! A source and a sink that use all of `Setup`, and show what they were given.

use std::collections::BTreeMap;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;
use thadam_core::batch::Batch;
use thadam_core::capture::Capture;
use thadam_core::filter::TopicFilter;
use thadam_core::plugin::{
    Class, Failure, Registry, Rejection, Setup, Sink, SinkConfig, Source, SourceConfig, async_trait,
};
use thadam_core::template::Template;
use thadam_core::units::Span;

pub fn registry() -> Registry {
    Registry::default().source::<Tap>().sink::<DrainPipe>().sink_left_out("funnel", "funnels")
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Tap {
    broker: String,
    topics: Vec<TopicFilter>,
    client_id: Option<String>,
    dataset_defaults: Option<serde_json::Value>,
}

impl SourceConfig for Tap {
    const KIND: &'static str = "tap";

    fn build(self, setup: &mut Setup<'_>) -> Option<Box<dyn Source>> {
        for filter in &self.topics {
            setup.reads(&self.broker, filter);
        }
        claim(setup, &self.broker, self.client_id.as_deref());
        if let Some(defaults) = self.dataset_defaults {
            setup.dataset_defaults(defaults);
        }
        Some(Box::new(Inert))
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct DrainPipe {
    broker: String,
    topic: Template,
    client_id: Option<String>,
    username: Option<String>,
    password_file: Option<PathBuf>,
    window: Option<u16>,
    ratio: Option<f64>,
    retain: Option<bool>,
    timeout: Option<Span>,
    payload: Option<Payload>,
    tls: Option<Tls>,
    #[serde(default)]
    properties: BTreeMap<String, String>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Payload {
    Json,
    Raw,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Tls {
    cert: String,
    key: String,
}

impl SinkConfig for DrainPipe {
    const KIND: &'static str = "drain_pipe";

    fn build(self, setup: &mut Setup<'_>) -> Option<Box<dyn Sink>> {
        setup.check_levels("topic", &self.topic);
        setup.writes("topic", &self.broker, &self.topic);
        claim(setup, &self.broker, self.client_id.as_deref());
        if setup.datasets().is_empty() {
            setup.error("datasets", "there is no dataset to take");
        }
        if self.username.is_some() && self.password_file.is_none() {
            setup.error("username", "`username` needs `password_file`");
        }
        if let Some(file) = self.password_file.map(|file| setup.path(&file))
            && !file.exists()
        {
            setup.unusable("password_file", format!("cannot read {}", file.display()));
        }
        for (name, value) in self.properties.iter().filter(|(name, _)| name.starts_with("bad")) {
            setup.error(&format!("properties.{name}"), format!("{value:?} is not allowed"));
        }
        let monitor = setup.monitor();
        monitor.detail("client_id", self.client_id.unwrap_or_default());
        monitor.detail("tls", self.tls.map(|tls| tls.cert + &tls.key).unwrap_or_default());
        let typed =
            (self.window, self.ratio, self.retain, self.timeout.map(|span| span.0), self.payload);
        monitor.detail("typed", format!("{typed:?}"));
        Some(Box::new(Inert))
    }
}

fn claim(setup: &mut Setup<'_>, broker: &str, client_id: Option<&str>) {
    if let Some(client_id) = client_id {
        setup.claim("client_id", format!("client id `{client_id}` on {broker}"));
    }
}

struct Inert;

#[async_trait]
impl Source for Inert {
    async fn open(&mut self, _: &mut Capture) -> Result<(), Failure> {
        panic!("loading a config opens no source")
    }

    async fn run(&mut self, capture: &mut Capture) -> Result<(), Failure> {
        Source::open(self, capture).await
    }
}

#[async_trait]
impl Sink for Inert {
    fn class(&self) -> Class {
        Class::AtMostOnce
    }

    async fn open(&mut self) -> Result<(), Failure> {
        panic!("loading a config opens no sink")
    }

    async fn write(&mut self, _: &mut Batch) -> Result<Vec<Rejection>, Failure> {
        Sink::open(self).await.map(|()| Vec::new())
    }
}
