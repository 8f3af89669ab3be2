//! The keys of `mqtt_listen`, and the source that they build.

use std::net::SocketAddr;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use thadam_plugin::filter::TopicFilter;
use thadam_plugin::listen::{Listen, ListenKeys, Server, ServerTlsConfig};
use thadam_plugin::message::CLIENT_EVENTS;
use thadam_plugin::units::Size;
use thadam_plugin::{
    Capture, Failure, MAX_PAYLOAD_BYTES, Setup, Source, SourceConfig, async_trait,
};

use super::access::AccessFiles;
use super::broker::Settings;
use super::retained::Retained;
use super::serve::serve;
use crate::connection::config::{message_limit, sixteen_mebibytes};
use crate::rebirth::RebirthCommands;

/// Is the broker that devices publish to, and acknowledges each message once it is on disk.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct MqttListenConfig {
    /// The IP address and port to listen on. Any address but loopback needs `password_file`,
    /// `tls.client_ca` or `allow_anonymous`.
    #[serde(default = "loopback")]
    listen: String,
    /// Makes clients connect over TLS.
    #[serde(default, deserialize_with = "ServerTlsConfig::if_present")]
    tls: Option<ServerTlsConfig>,
    /// The logins, in Mosquitto's format, as `thadam passwd` writes them.
    password_file: Option<PathBuf>,
    /// Who may publish and receive which topics, in Mosquitto's format.
    acl_file: Option<PathBuf>,
    /// Admits clients that have no login, on any address, and beside `password_file`.
    #[serde(default)]
    allow_anonymous: bool,
    /// The filters of what is captured; everything by default. Other messages only pass to subscribers.
    #[schemars(length(min = 1))]
    topics: Option<Vec<TopicFilter>>,
    /// A client beyond these is told that the server is busy.
    #[serde(default = "ten_thousand")]
    max_connections: u32,
    /// A client that sends a larger payload is disconnected.
    #[serde(default = "sixteen_mebibytes")]
    max_message_bytes: Size,
    /// The room for retained messages. One that does not fit is captured, but not retained.
    #[serde(default = "sixteen_mebibytes")]
    max_retained_bytes: Size,
    /// Captures each connect, disconnect, subscribe and unsubscribe, under `$thadam/events/`.
    #[serde(default)]
    client_events: bool,
    /// Asks a Sparkplug node for its birth when a dataset with `decode: sparkplug` lacks it.
    #[serde(default)]
    rebirth: bool,
}

fn loopback() -> String {
    "127.0.0.1:1883".to_owned()
}

fn ten_thousand() -> u32 {
    10_000
}

impl SourceConfig for MqttListenConfig {
    const KIND: &'static str = "mqtt_listen";

    fn build(self, setup: &mut Setup<'_>) -> Option<Box<dyn Source>> {
        let keys = ListenKeys {
            listen: &self.listen,
            tls: self.tls.as_ref(),
            max_connections: self.max_connections,
            allow_anonymous: self.allow_anonymous,
            login_key: "password_file",
            has_login: self.password_file.is_some(),
        };
        let listen = Listen::check(&keys, setup);
        let (passwords, acl) = (self.password_file.as_deref(), self.acl_file.as_deref());
        let files = AccessFiles::check(passwords, acl, self.allow_anonymous, setup);
        let largest_payload = message_limit(setup, self.max_message_bytes);
        if self.topics.as_ref().is_some_and(Vec::is_empty) {
            setup.error("topics", "`topics` needs a filter; leave it out to capture everything");
        }
        if self.client_events {
            let defaults = json!({
                "identity": { "event": "{/event}", "clientid": "{/clientid}" },
                "time": { "field": "/time", "unit": "ms" },
            });
            setup.dataset_defaults_under(CLIENT_EVENTS, defaults);
        }

        let listen = listen?;
        let everything = TopicFilter::try_from("#".to_owned()).ok();
        for filter in self.topics.as_deref().unwrap_or(everything.as_slice()) {
            setup.reads(&endpoint(listen.address()), filter);
        }
        let settings = Settings {
            topics: self.topics,
            largest_payload: largest_payload?.min(MAX_PAYLOAD_BYTES),
            client_events: self.client_events,
            rebirth: self.rebirth.then(|| RebirthCommands::new(setup)),
            monitor: setup.monitor(),
        };
        let retained_bytes = usize::try_from(self.max_retained_bytes.0).unwrap_or(usize::MAX);
        Some(Box::new(Listener {
            listen,
            files,
            settings,
            retained_bytes,
            server: Server::default(),
        }))
    }
}

/// As a sink on this box would name it.
fn endpoint(address: SocketAddr) -> String {
    if address.ip().is_loopback() || address.ip().is_unspecified() {
        format!("localhost:{}", address.port())
    } else {
        address.to_string()
    }
}

struct Listener {
    listen: Listen,
    files: AccessFiles,
    settings: Settings,
    retained_bytes: usize,
    server: Server,
}

#[async_trait]
impl Source for Listener {
    async fn open(&mut self, capture: &mut Capture) -> Result<(), Failure> {
        let (access, settings) = (self.files.open()?, self.settings.clone());
        let (saved, room) = (capture.recall_bytes()?.unwrap_or_default(), self.retained_bytes);
        self.server.start(&self.listen, capture, async move |acceptor, capture| {
            let retained = Retained::restore(&saved, room);
            drop(saved);
            serve(acceptor, capture, settings, access, retained).await;
        })
    }

    async fn run(&mut self, capture: &mut Capture) -> Result<(), Failure> {
        self.server.run(capture).await
    }

    async fn close(&mut self, capture: &mut Capture) {
        self.server.close(capture).await;
    }
}
