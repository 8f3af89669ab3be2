//! The config keys that every MQTT plugin has.

use std::ops::RangeInclusive;
use std::path::Path;
use std::time::Duration;

use thadam_plugin::net::{Credentials, Proxy, Tls, TlsConfig, check_password_file};
use thadam_plugin::secret::CredentialFile;
use thadam_plugin::units::{Size, Span};
use thadam_plugin::{LoopGuard, Setup};

use super::broker_url::BrokerUrl;
pub(crate) use super::client::Protocol;
use super::client::{Client, PASSWORD_ALONE};
use crate::wire::LONGEST_BODY;

/// Declares a closed config struct with the connection keys before its own, and gives it
/// `fn client(&self, &mut Setup) -> Option<Client>`. Serde's `flatten` would hide unknown keys, and
/// the place of a mistake.
///
/// With `restricted` before the struct, it has the connection keys of `mqtt_publish`.
macro_rules! client_config {
    (restricted $($declaration:tt)*) => {
        $crate::connection::config::client_config! {
            @is_restricted true,
            /// The broker: `mqtt://host[:1883]`, or `mqtts://host[:8883]` for TLS.
            url,
            /// The name to log in with. Requires `password_file`.
            username,
            // It is read only to say which sink has it.
            #[schemars(skip)]
            proxy,
            $($declaration)*
        }
    };
    ($(#[$attribute:meta])* pub struct $($declaration:tt)*) => {
        $crate::connection::config::client_config! {
            @is_restricted false,
            /// The broker: `mqtt://host[:1883]`, or `mqtts://host[:8883]` for TLS. Over a
            /// WebSocket, `ws://host[:80]/path`, or `wss://host[:443]/path` for TLS.
            url,
            /// The name to log in with.
            username,
            /// An HTTP proxy to connect through: `http://[user:password@]host:port`.
            proxy,
            $(#[$attribute])* pub struct $($declaration)*
        }
    };
    (
        @is_restricted $is_restricted:literal,
        $(#[$url:meta])* url,
        $(#[$username:meta])* username,
        $(#[$proxy:meta])* proxy,
        $(#[$attribute:meta])* pub struct $name:ident { $($own:tt)* }
    ) => {
        $(#[$attribute])*
        #[derive(serde::Deserialize, schemars::JsonSchema)]
        #[serde(deny_unknown_fields)]
        pub struct $name {
            $(#[$url])*
            url: String,
            /// A stable name of 1 to 256 characters that no other client of this broker uses.
            #[schemars(length(min = 1, max = 256))]
            client_id: String,
            /// The MQTT version. `auto` tries 5 at every connect, and 3.1.1 if the broker refuses 5.
            #[serde(default)]
            protocol: $crate::connection::config::Protocol,
            /// Certificates for a URL with TLS. Without it, the platform's trust roots are used.
            tls: Option<thadam_plugin::net::TlsConfig>,
            $(#[$username])*
            username: Option<String>,
            /// A file that holds the password. It is read at every connect.
            password_file: Option<std::path::PathBuf>,
            $(#[$proxy])*
            proxy: Option<String>,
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
                    is_restricted: $is_restricted,
                    url: &self.url,
                    proxy: self.proxy.as_deref(),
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

pub(crate) struct ClientKeys<'a> {
    /// No WebSocket, no proxy, and no half of a login.
    pub is_restricted: bool,
    pub url: &'a str,
    pub proxy: Option<&'a str>,
    pub client_id: &'a str,
    pub protocol: Protocol,
    pub tls: Option<&'a TlsConfig>,
    pub username: Option<&'a str>,
    pub password_file: Option<&'a Path>,
    pub keep_alive: Span,
    pub connect_timeout: Span,
}

impl ClientKeys<'_> {
    pub fn check(self, setup: &mut Setup<'_>) -> Option<Client> {
        let url = setup.checked("url", BrokerUrl::parse(self.url, self.is_restricted));
        let proxy = setup.checked("proxy", self.proxy());
        let id = setup.checked("client_id", client_id(self.client_id));
        if let (Some(BrokerUrl { address, .. }), Some(id)) = (&url, &id) {
            setup.claim("client_id", format!("client id `{id}` on {}", address.endpoint()));
        }
        let keep_alive = whole_seconds(setup, "keep_alive", self.keep_alive, 1..=u16::MAX.into());
        let connect_timeout = timeout(setup, "connect_timeout", self.connect_timeout);
        let password_file = self.check_login(setup);
        let tls = match (&url, self.tls) {
            (Some(BrokerUrl { encrypted: false, .. }), Some(_)) => {
                setup.error(
                    "tls",
                    "`tls` needs a `url` that starts with mqtts://, or wss:// for a WebSocket",
                );
                None
            }
            (Some(BrokerUrl { encrypted: true, address, .. }), keys) => {
                Tls::check(keys.unwrap_or(&TlsConfig::default()), address.host(), setup).map(Some)
            }
            _ => Some(None),
        };
        let framing_bytes = url.as_ref()?.framing_bytes();
        let BrokerUrl { address, websocket, .. } = url?;
        Some(Client {
            address,
            websocket,
            proxy: proxy?,
            id: id?,
            username: self.username.map(str::to_owned),
            protocol: self.protocol,
            credentials: Credentials::new(password_file?, tls?),
            keep_alive: keep_alive?,
            connect_timeout: connect_timeout?,
            monitor: setup.monitor(),
            loop_guard: LoopGuard::default(),
            will: None,
            framing_bytes,
            connected: None,
            unreachable: None,
        })
    }

    fn proxy(&self) -> Result<Option<Proxy>, String> {
        match self.proxy {
            Some(_) if self.is_restricted => {
                Err("`mqtt_publish` takes no `proxy`; `mqtt_forward` allows one".into())
            }
            proxy => proxy.map(str::parse).transpose(),
        }
    }

    /// Gives the password's file, if there is one.
    fn check_login(&self, setup: &mut Setup<'_>) -> Option<Option<CredentialFile>> {
        const ALONE: &str = "`mqtt_forward` allows one without the other";
        let (key, mistake) = match (self.username, self.password_file) {
            (Some(_), None) if self.is_restricted => {
                ("username", format!("`username` requires `password_file`; {ALONE}"))
            }
            (None, Some(_)) if self.is_restricted => {
                ("password_file", format!("`password_file` requires `username`; {ALONE}"))
            }
            (None, Some(_)) if self.protocol == Protocol::V311 => {
                ("password_file", format!("{PASSWORD_ALONE}: set `username`, or use MQTT 5"))
            }
            (Some(name), _) if !is_text(name) || name.len() > u16::MAX.into() => {
                ("username", "a username has 1 to 65535 bytes, and no control character".into())
            }
            (_, file) => {
                return Some(file.map(|file| check_password_file(setup, "password_file", file)));
            }
        };
        setup.error(key, mistake);
        None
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
    setup.checked("max_message_bytes", limit.ok_or(mistake))
}

pub(crate) fn check_qos(setup: &mut Setup<'_>, key: &str, qos: u8) -> Option<u8> {
    let mistake = "`qos` is 0 (at most once) or 1 (at least once)";
    setup.checked(key, (qos <= 1).then_some(qos).ok_or(mistake))
}

pub(crate) fn seconds<const SECONDS: u64>() -> Span {
    Span::seconds(SECONDS)
}

pub(crate) fn one_mebibyte() -> Size {
    Size(1 << 20)
}

pub(crate) fn sixteen_mebibytes() -> Size {
    Size(16 << 20)
}

pub(crate) fn at_least_once() -> u8 {
    1
}
