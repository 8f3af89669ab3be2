//! The sink's `config` block.

use std::path::PathBuf;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use thadam_plugin::net::{Credentials, Tls, TlsConfig, check_password_file, deserialize_tls};
use thadam_plugin::template::Template;
use thadam_plugin::units::Span;
use thadam_plugin::{Setup, Sink, SinkConfig};

use crate::layout::Layout;
use crate::server::{Server, ServerUrl};
use crate::sink::PostgresSink;

/// Writes each event as one row of a PostgreSQL table, which it creates and adds columns to.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PostgresConfig {
    /// `postgres://USER@HOST[:PORT][/DATABASE]`, with no password.
    url: String,
    /// The file that holds the password. It is read at every connect.
    password_file: Option<PathBuf>,
    /// Turns TLS on. `tls: {}` trusts the platform's roots.
    #[serde(default, deserialize_with = "deserialize_tls")]
    tls: Option<TlsConfig>,
    /// `TABLE` or `SCHEMA.TABLE`, in which `{dataset}` stands for the dataset's id.
    #[serde(default = "default_table")]
    table: String,
    /// How long connecting and logging in may take, from 100ms to 1h.
    #[serde(default = "default_connect_timeout")]
    connect_timeout: Span,
    /// How long nothing may move before the sink connects afresh, from 100ms to 1h.
    #[serde(default = "default_request_timeout")]
    request_timeout: Span,
}

fn default_table() -> String {
    "{dataset}".to_owned()
}

fn default_connect_timeout() -> Span {
    Span::seconds(30)
}

fn default_request_timeout() -> Span {
    Span::seconds(30)
}

impl SinkConfig for PostgresConfig {
    const KIND: &'static str = "postgres";

    fn build(self, setup: &mut Setup<'_>) -> Option<Box<dyn Sink>> {
        let url = setup.checked("url", ServerUrl::parse(&self.url));
        let password_file =
            self.password_file.map(|path| check_password_file(setup, "password_file", &path));
        let tls = url.as_ref().and_then(|url| check_tls(self.tls, url, setup));
        let table = setup.checked("table", Template::try_from(self.table));
        let layouts = table.and_then(|table| Layout::of_datasets(&table, setup));
        let connect_timeout = check_timeout("connect_timeout", self.connect_timeout, setup);
        let request_timeout = check_timeout("request_timeout", self.request_timeout, setup);
        let server = Server {
            url: url?,
            has_tls: matches!(tls, Some(Some(_))),
            credentials: Credentials::new(password_file, tls?),
            connect_timeout: connect_timeout?,
            request_timeout: request_timeout?,
        };
        Some(Box::new(PostgresSink::new(server, layouts?)))
    }
}

/// `None` after a mistake, and `Some(None)` for plain text.
fn check_tls(
    config: Option<TlsConfig>,
    url: &ServerUrl,
    setup: &mut Setup<'_>,
) -> Option<Option<Tls>> {
    match (config, url.wants_tls) {
        (None, None | Some(false)) => Some(None),
        (Some(_), Some(false)) => {
            setup.checked("tls", Err("`url` has `sslmode=disable`; remove that, or `tls`"))
        }
        (config, _) => Tls::check(&config.unwrap_or_default(), url.address.host(), setup).map(Some),
    }
}

fn check_timeout(key: &str, timeout: Span, setup: &mut Setup<'_>) -> Option<Span> {
    let holds = (Duration::from_millis(100)..=Duration::from_secs(3600)).contains(&timeout.0);
    setup.checked(key, holds.then_some(timeout).ok_or("must be from 100ms to 1h"))
}
