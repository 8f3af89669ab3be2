//! The config keys that every MQTT plugin has.

use std::net::IpAddr;
use std::ops::RangeInclusive;
use std::path::Path;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use thadam_plugin::Setup;
use thadam_plugin::secret::read_password;
use thadam_plugin::units::{Size, Span};
use url::{Host, Url};

use super::Client;
use super::credentials::{Credentials, Login};
use super::tls::{Tls, TlsConfig};
use crate::wire::LONGEST_BODY;

/// Declares a closed config struct with the connection keys before its own, and gives it
/// `fn client(&self, &mut Setup) -> Option<Client>`. Serde's `flatten` would hide unknown keys, and
/// the place of a mistake.
macro_rules! client_config {
    ($(#[$attribute:meta])* pub struct $name:ident { $($own:tt)* }) => {
        $(#[$attribute])*
        #[derive(serde::Deserialize, schemars::JsonSchema)]
        #[serde(deny_unknown_fields)]
        pub struct $name {
            /// The broker: `mqtt://host[:1883]`, or `mqtts://host[:8883]` for TLS.
            url: String,
            /// A stable name of 1 to 256 characters that no other client of this broker uses.
            #[schemars(length(min = 1, max = 256))]
            client_id: String,
            /// The MQTT version. `auto` tries 5 at every connect, and 3.1.1 if the broker refuses 5.
            #[serde(default)]
            protocol: $crate::connection::config::Protocol,
            /// Certificates for an `mqtts://` URL. Without it, the platform's trust roots are used.
            tls: Option<$crate::connection::TlsConfig>,
            /// The name to log in with. Requires `password_file`.
            username: Option<String>,
            /// A file that holds the password. It is read at every connect.
            password_file: Option<std::path::PathBuf>,
            /// The longest silence on the connection, in whole seconds. Pings fill it.
            #[serde(default = "crate::connection::config::seconds::<30>")]
            keep_alive: thadam_plugin::units::Span,
            /// How long the broker may take to accept a connection, in whole seconds.
            #[serde(default = "crate::connection::config::seconds::<10>")]
            connect_timeout: thadam_plugin::units::Span,
            $($own)*
        }

        impl $name {
            fn client(
                &self,
                setup: &mut thadam_plugin::Setup<'_>,
            ) -> Option<$crate::connection::Client> {
                $crate::connection::config::ClientKeys {
                    url: &self.url,
                    client_id: &self.client_id,
                    protocol: self.protocol,
                    tls: self.tls.as_ref(),
                    username: self.username.as_deref(),
                    password_file: self.password_file.as_deref(),
                    keep_alive: self.keep_alive,
                    connect_timeout: self.connect_timeout,
                }
                .check(setup)
            }
        }
    };
}
pub(crate) use client_config;

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Protocol {
    #[default]
    Auto,
    V5,
    V311,
}

pub(crate) struct ClientKeys<'a> {
    pub url: &'a str,
    pub client_id: &'a str,
    pub protocol: Protocol,
    pub tls: Option<&'a TlsConfig>,
    pub username: Option<&'a str>,
    pub password_file: Option<&'a Path>,
    pub keep_alive: Span,
    pub connect_timeout: Span,
}

/// Where a broker listens.
pub(super) struct Address {
    pub host: String,
    pub port: u16,
    encrypted: bool,
}

impl ClientKeys<'_> {
    pub fn check(self, setup: &mut Setup<'_>) -> Option<Client> {
        let address = reported(setup, "url", Address::parse(self.url));
        let id = reported(setup, "client_id", client_id(self.client_id));
        if let (Some(address), Some(id)) = (&address, &id) {
            setup.claim("client_id", format!("client id `{id}` on {}", address.endpoint()));
        }
        let keep_alive = whole_seconds(setup, "keep_alive", self.keep_alive, 1..=u16::MAX.into());
        let connect_timeout = timeout(setup, "connect_timeout", self.connect_timeout);
        let login = self.login(setup);
        let tls = match (&address, self.tls) {
            (Some(Address { encrypted: false, .. }), Some(_)) => {
                setup.error("tls", "`tls` needs a `url` that starts with mqtts://");
                None
            }
            (Some(Address { encrypted: true, host, .. }), keys) => {
                Tls::check(keys.unwrap_or(&TlsConfig::default()), host, setup).map(Some)
            }
            _ => Some(None),
        };
        Some(Client {
            address: address?,
            id: id?,
            protocol: self.protocol,
            credentials: Credentials::new(login?, tls?),
            keep_alive: keep_alive?,
            connect_timeout: connect_timeout?,
            monitor: setup.monitor(),
            connected: None,
        })
    }

    fn login(&self, setup: &mut Setup<'_>) -> Option<Option<Login>> {
        let (key, mistake) = match (self.username, self.password_file) {
            (None, None) => return Some(None),
            (Some(_), None) => ("username", "`username` requires `password_file`"),
            (None, Some(_)) => ("password_file", "`password_file` requires `username`"),
            (Some(name), _) if !is_text(name) || name.len() > u16::MAX.into() => {
                ("username", "a username has 1 to 65535 bytes, and no control character")
            }
            (Some(name), Some(file)) => {
                let password_file = setup.credential_file(file);
                let login = Login { username: name.to_owned(), password_file };
                match read_password(&login.password_file) {
                    Err(problem) => setup.unusable("password_file", problem),
                    Ok(password) if password.starts_with('\u{feff}') => setup.warn(
                        "password_file",
                        "the file starts with a byte order mark, which counts as part of the password",
                    ),
                    Ok(_) => {}
                }
                return Some(Some(login));
            }
        };
        setup.error(key, mistake);
        None
    }
}

impl Address {
    /// Its errors never quote the URL, which may hold a password.
    fn parse(text: &str) -> Result<Self, String> {
        const FORM: &str = "write mqtt://host[:1883], or mqtts://host[:8883] for TLS";
        let url = Url::parse(text).map_err(|error| format!("not a URL ({error}): {FORM}"))?;
        let (encrypted, default_port) = match url.scheme() {
            "mqtt" => (false, 1883),
            "mqtts" => (true, 8883),
            _ => return Err(format!("unsupported URL scheme: {FORM}")),
        };
        if !url.username().is_empty() || url.password().is_some() {
            return Err("the URL cannot hold a login: use `username` and `password_file`".into());
        }
        if !matches!(url.path(), "" | "/") || url.query().is_some() || url.fragment().is_some() {
            return Err(format!("the URL cannot have a path, a query or a fragment: {FORM}"));
        }
        let host = match Host::parse(url.host_str().unwrap_or_default()) {
            Ok(Host::Ipv6(address)) => address.to_string(),
            Ok(host) => host.to_string(),
            Err(error) => return Err(format!("the URL has no usable host ({error}): {FORM}")),
        };
        match url.port().unwrap_or(default_port) {
            0 => Err("a port is a number from 1 to 65535".into()),
            port => Ok(Self { host, port, encrypted }),
        }
    }

    /// The same for the usual spellings of one broker's address.
    pub fn endpoint(&self) -> String {
        match self.host.as_str() {
            "127.0.0.1" | "::1" => format!("localhost:{}", self.port),
            _ => self.to_string(),
        }
    }
}

impl std::fmt::Display for Address {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.host.parse() {
            Ok(IpAddr::V6(_)) => write!(f, "[{}]:{}", self.host, self.port),
            _ => write!(f, "{}:{}", self.host, self.port),
        }
    }
}

fn client_id(id: &str) -> Result<String, &'static str> {
    let valid = is_text(id) && id.chars().count() <= 256;
    valid
        .then(|| id.to_owned())
        .ok_or("a client id has 1 to 256 characters, none of them a control")
}

fn is_text(text: &str) -> bool {
    !text.is_empty() && !text.contains(char::is_control)
}

pub(crate) fn reported<T>(
    setup: &mut Setup<'_>,
    key: &str,
    checked: Result<T, impl std::fmt::Display>,
) -> Option<T> {
    checked.map_err(|mistake| setup.error(key, mistake)).ok()
}

pub(crate) fn whole_seconds(
    setup: &mut Setup<'_>,
    key: &str,
    Span(duration): Span,
    allowed: RangeInclusive<u64>,
) -> Option<Duration> {
    if duration.subsec_nanos() != 0 || !allowed.contains(&duration.as_secs()) {
        let (least, most) = allowed.into_inner();
        setup.error(key, format!("`{key}` takes whole seconds, from {least} to {most}"));
        return None;
    }
    Some(duration)
}

pub(crate) fn timeout(setup: &mut Setup<'_>, key: &str, span: Span) -> Option<Duration> {
    whole_seconds(setup, key, span, 1..=86_400)
}

pub(crate) fn message_limit(setup: &mut Setup<'_>, Size(bytes): Size) -> Option<usize> {
    let limit = usize::try_from(bytes).ok().filter(|bytes| (1..=LONGEST_BODY + 1).contains(bytes));
    let mistake = "`max_message_bytes` is from 1 byte to 256MiB, the most that MQTT can carry";
    reported(setup, "max_message_bytes", limit.ok_or(mistake))
}

pub(crate) fn check_qos(setup: &mut Setup<'_>, key: &str, qos: u8) -> Option<u8> {
    let mistake = "`qos` is 0 (at most once) or 1 (at least once)";
    reported(setup, key, (qos <= 1).then_some(qos).ok_or(mistake))
}

pub(crate) fn seconds<const SECONDS: u64>() -> Span {
    Span::seconds(SECONDS)
}

pub(crate) fn one_mebibyte() -> Size {
    Size(1 << 20)
}

pub(crate) fn at_least_once() -> u8 {
    1
}
