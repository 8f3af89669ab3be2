//! The `influxdb` sink, for InfluxDB 1, 2 and 3 and for VictoriaMetrics.
//!
//! Each module uses only those above it.
//!
//! | Module | Job |
//! |---|---|
//! | `time` | Gives each event a time that no other overwrites |
//! | `server` | Which server it is, and what that cannot store |
//! | `names` | Escapes names and tags, and checks those of the config |
//! | `line` | Writes an event's line |
//! | `sink` | Sends the lines |

mod line;
mod names;
mod server;
mod sink;
mod time;

use std::net::IpAddr;
use std::path::PathBuf;

use hyper::header::{CONTENT_TYPE, HeaderMap, HeaderValue};
use schemars::JsonSchema;
use serde::Deserialize;
use thadam_plugin::net::TlsConfig;
use thadam_plugin::units::Span;
use thadam_plugin::{Setup, Sink, SinkConfig};

use self::server::Server;
use self::sink::{InfluxDbSink, Urls};
use crate::client::target::{check_config_text, push_config, push_value, uri};
use crate::client::{
    Client, DiallerKeys, Endpoint, Redaction, default_request_timeout, split_origin,
    warn_of_datasets_without_records, without_references,
};

/// Writes each event as a point to InfluxDB 1, 2 or 3, or to VictoriaMetrics.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct InfluxDbConfig {
    /// The server, as `http://host:8086` or `https://host`, with any path that stands before
    /// `/write`. A query, such as `?rp=week`, goes with every write.
    url: String,
    /// The database, for InfluxDB 1 and VictoriaMetrics.
    database: Option<String>,
    /// The organization, for InfluxDB 2 and 3. Requires `bucket`.
    org: Option<String>,
    /// The bucket of InfluxDB 2, or the database of InfluxDB 3. Requires `org`.
    bucket: Option<String>,
    /// What the server is. If left out, the sink learns that when it connects, and `validate` and
    /// `preview` take it for InfluxDB.
    server: Option<Server>,
    /// Whether requests are compressed. If left out they are, unless `url` is `localhost` or a
    /// loopback address and there is no `proxy`.
    gzip: Option<bool>,
    /// A file with an API token. It is read at every connect, and after a 401.
    token_file: Option<PathBuf>,
    /// The name to log in with. Requires `password_file`.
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

impl SinkConfig for InfluxDbConfig {
    const KIND: &'static str = "influxdb";

    fn build(self, setup: &mut Setup<'_>) -> Option<Box<dyn Sink>> {
        let (endpoint, rest) = setup.checked("url", parse_url(&self.url)).unzip();
        let api = self.check_api(setup);
        names::check(self.server, self.bucket.is_some(), setup);
        warn_of_datasets_without_records(setup, "leave it out of `datasets`");
        let keys = DiallerKeys {
            token_file: self.token_file.as_deref(),
            token_scheme: "Token",
            username: self.username.as_deref(),
            password_file: self.password_file.as_deref(),
            tls: self.tls.as_ref(),
            proxy: self.proxy.as_deref(),
        };
        let dialler = keys.check(endpoint, setup);
        let text = HeaderValue::from_static("text/plain; charset=utf-8");
        let mut redaction = Redaction::default();
        redaction.hide_parts(rest.unwrap_or_default());
        let headers = HeaderMap::from_iter([(CONTENT_TYPE, text)]);
        let client = Client::new(dialler, headers, redaction, self.request_timeout, setup)?;

        let (api, rest) = (api?, rest?);
        let shown = setup.as_written(&self.url).map_or(self.url.clone(), without_references);
        let (origin, shown) = split_origin(&shown);
        let urls = Urls {
            write: setup.checked("url", uri(&target(rest, &api)))?,
            metrics: setup.checked("url", uri(&target(rest, "/metrics?")))?,
            shown: format!("{origin}{}", target(shown, &api)),
        };
        let host = client.address().host();
        let is_local = host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
        let gzip = self.gzip.unwrap_or(!is_local || self.proxy.is_some());
        Some(Box::new(InfluxDbSink::new(client, urls, gzip, self.server, setup.monitor())))
    }
}

impl InfluxDbConfig {
    /// The path and the query of a write.
    fn check_api(&self, setup: &mut Setup<'_>) -> Option<String> {
        let (path, parameters) = match (&self.database, &self.org, &self.bucket) {
            (Some(database), None, None) => ("/write", vec![("database", "db", database)]),
            (None, Some(org), Some(bucket)) => {
                ("/api/v2/write", vec![("org", "org", org), ("bucket", "bucket", bucket)])
            }
            _ => {
                let mistake = "give `database` for InfluxDB 1 or VictoriaMetrics, or else both \
                               `org` and `bucket` for InfluxDB 2 or 3";
                return setup.checked("", Err(mistake));
            }
        };
        let mut api = format!("{path}?");
        for (key, parameter, value) in parameters {
            if value.is_empty() {
                setup.error(key, format!("`{key}` cannot be empty"));
            }
            api += &format!("{parameter}=");
            push_value(value, &mut api);
            api.push('&');
        }
        Some(api + "precision=ns")
    }
}

fn parse_url(url: &str) -> Result<(Endpoint, &str), String> {
    let (endpoint, rest) = Endpoint::parse(url)?;
    check_config_text(rest)?;
    let (path, query) = rest.split_once('?').unwrap_or((rest, ""));
    if path.trim_end_matches('/').ends_with("/write") {
        return Err("the sink adds `/write` or `/api/v2/write` itself; remove it".into());
    }
    let mut names = query.split('&').filter_map(|pair| pair.split('=').next());
    match names.find(|name| matches!(*name, "db" | "org" | "bucket" | "precision")) {
        Some(name) => Err(format!("the sink adds `{name}` to the query itself; remove it")),
        None => Ok((endpoint, rest)),
    }
}

/// Puts `api`, which has a query, between the path and the query that the config's URL has.
fn target(rest: &str, api: &str) -> String {
    let (path, query) = rest.split_once('?').unwrap_or((rest, ""));
    let mut target = String::new();
    push_config(path.trim_end_matches('/'), &mut target);
    target += api;
    if !query.is_empty() {
        target.push('&');
        push_config(query, &mut target);
    }
    target
}
