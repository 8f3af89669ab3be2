//! The `http` sink.
//!
//! Each module uses only those above it.
//!
//! | Module | Job |
//! |---|---|
//! | `url` | Makes an event's URL |
//! | `headers` | Checks the headers |
//! | `denials` | Whose fault a 403 or a 404 is |
//! | `singles` | Reads a batch as requests of one event each |
//! | `delivery` | One attempt at a batch |

mod delivery;
mod denials;
mod headers;
mod singles;
mod url;

use std::collections::BTreeMap;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;
use thadam_plugin::event::Event;
use thadam_plugin::net::TlsConfig;
use thadam_plugin::pack::{PackConfig, Payload};
use thadam_plugin::units::Span;
use thadam_plugin::{
    Batch, Class, Failure, Needs, Preview, Rejection, Setup, Sink, SinkConfig, async_trait,
};

use self::delivery::Delivery;
use self::url::UrlTemplate;
use crate::client::{
    Client, DiallerKeys, Redaction, default_request_timeout, warn_of_datasets_without_records,
};

/// Sends each event, or each pack of events, as the body of a POST.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct HttpConfig {
    /// `http://host[:port]/path`, or `https://` for TLS. Its path and query may name `{dataset}`,
    /// identity levels, `{_topic}` and `{_event_id}`.
    url: String,
    /// What is sent: JSON for each event, or each message once as it was captured.
    #[serde(default = "json")]
    payload: Payload,
    /// Sends many events in one request. Not with `payload: raw`.
    pack: Option<PackConfig>,
    /// Headers for every request, by name. Their values are never logged.
    #[serde(default)]
    headers: BTreeMap<String, String>,
    /// A file with a bearer token. It is read at every connect, and after a 401.
    token_file: Option<PathBuf>,
    /// The name for a basic login. Requires `password_file`.
    username: Option<String>,
    /// A file with the password of `username`. It is read at every connect, and after a 401.
    password_file: Option<PathBuf>,
    /// Certificates for an `https://` URL.
    tls: Option<TlsConfig>,
    /// An HTTP proxy that allows CONNECT, as `http://[user:password@]host[:port]`.
    proxy: Option<String>,
    /// How long connecting may take, and how long a request may wait while none of it moves.
    #[serde(default = "default_request_timeout")]
    request_timeout: Span,
}

fn json() -> Payload {
    Payload::Json
}

impl SinkConfig for HttpConfig {
    const KIND: &'static str = "http";

    fn build(self, setup: &mut Setup<'_>) -> Option<Box<dyn Sink>> {
        let Self { payload, pack, .. } = self;
        let (endpoint, url) = UrlTemplate::check(&self.url, setup).unzip();
        match payload {
            Payload::Raw => setup.check_raw("payload"),
            _ => warn_of_datasets_without_records(setup, "send it with `payload: raw`"),
        }
        if let Some(Err(mistake)) = pack.map(|pack| pack.check(payload)) {
            setup.error(&mistake.key, mistake.message);
        }
        if pack.is_some() && url.as_ref().is_some_and(UrlTemplate::names_event) {
            setup.warn("url", "with `{_event_id}` in the URL, each pack holds one event");
        }
        let has_login = self.token_file.is_some() || self.username.is_some();
        let headers = headers::check(&self.headers, payload, pack.as_ref(), has_login, setup);
        let keys = DiallerKeys {
            token_file: self.token_file.as_deref(),
            token_scheme: "Bearer",
            username: self.username.as_deref(),
            password_file: self.password_file.as_deref(),
            tls: self.tls.as_ref(),
            proxy: self.proxy.as_deref(),
        };
        let dialler = keys.check(endpoint, setup);

        let mut redaction = Redaction::default();
        url.iter().for_each(|url| url.hide_in(&mut redaction));
        self.headers.values().for_each(|value| redaction.hide_parts(value));
        let shown_headers = headers::show(&headers);
        let client = Client::new(dialler, headers, redaction, self.request_timeout, setup)?;
        Some(Box::new(HttpSink { client, url: url?, payload, pack, shown_headers }))
    }
}

struct HttpSink {
    client: Client,
    url: UrlTemplate,
    payload: Payload,
    pack: Option<PackConfig>,
    shown_headers: String,
}

#[async_trait]
impl Sink for HttpSink {
    fn class(&self) -> Class {
        Class::AtLeastOnce
    }

    fn needs(&self) -> Needs {
        let mut needs = Needs::default();
        needs.max_wait = self.pack.map(|pack| pack.max_wait.0).unwrap_or_default();
        needs.throttles_itself = true;
        needs.follows_dataset_edits = true;
        needs
    }

    async fn open(&mut self) -> Result<(), Failure> {
        self.client.open().await
    }

    async fn write(&mut self, batch: &mut Batch) -> Result<Vec<Rejection>, Failure> {
        self.client.throttle = batch.throttle();
        let delivery = Delivery::new(&mut self.client, &self.url, self.payload);
        let ending = delivery.run(batch, self.pack).await;
        self.client.end_write(ending)
    }

    async fn close(&mut self) {
        self.client.close();
    }

    fn preview(&mut self, event: &Event<'_>) -> Result<Preview, String> {
        let url = self.url.show(event)?;
        let attributes = vec![
            ("method", "POST".to_owned()),
            ("url", url),
            ("headers", self.shown_headers.clone()),
        ];
        Ok(Preview { attributes, body: self.payload.of(event, &mut Vec::new())?.to_vec() })
    }
}
