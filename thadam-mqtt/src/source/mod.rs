//! The `mqtt` source, on which sources for particular brokers are built too. Such a source
//! implements [`Dialect`], and hands that to [`FeedConfig::build`].
//!
//! The `subscriber` makes one connection after another. Its `receiver` reads each, and asks the
//! `negotiation` what to subscribe to and the `recorder` what to capture. The other modules are the
//! decisions that those take, with no socket in them.

mod backlog;
mod copies;
mod dialect;
mod discards;
mod feed;
mod negotiation;
mod receiver;
mod recorder;
mod refusal;
mod repeats;
mod request;
mod retained;
mod saved;
mod subscriber;
mod topics;

use thadam_plugin::{Setup, Source, SourceConfig};

pub use dialect::{Dialect, Review, SessionStart};
pub use feed::FeedConfig;
pub(crate) use retained::Retained;
pub(crate) use subscriber::Subscriber;
pub(crate) use topics::Topic;

/// Declares a closed config struct with the keys of every subscribing source before its own, and
/// gives it `fn subscriber`, which checks those keys and builds the source.
macro_rules! source_config {
    ($(#[$attribute:meta])* pub struct $name:ident { $($own:tt)* }) => {
        $crate::connection::config::client_config! {
            $(#[$attribute])*
            pub struct $name {
                $($own)*
                /// How long the broker keeps this source's subscriptions and messages while it is
                /// away, in whole seconds. Under MQTT 3.1.1 the broker decides.
                #[serde(default = "crate::connection::config::seconds::<604_800>")]
                session_expiry: thadam_plugin::units::Span,
                /// A larger message is counted as lost, and quarantine gets its size and first bytes.
                #[serde(default = "crate::connection::config::sixteen_mebibytes")]
                max_message_bytes: thadam_plugin::units::Size,
            }
        }

        impl $name {
            fn subscriber(
                &self,
                setup: &mut thadam_plugin::Setup<'_>,
                topics: &[$crate::source::Topic],
                retained: $crate::source::Retained,
                dialect: impl $crate::source::Dialect,
            ) -> Option<Box<dyn thadam_plugin::Source>> {
                let client = self.client(setup);
                let limits = (self.session_expiry, self.max_message_bytes);
                $crate::source::Subscriber::build(setup, client, limits, topics, retained, dialect)
            }
        }
    };
}
pub(crate) use source_config;

source_config! {
    /// Subscribes to an MQTT broker, and acknowledges each message once it is on disk.
    pub struct MqttSourceConfig {
        /// What to subscribe to: filters such as `robots/+/imu` or `$share/group/plant/#`, at
        /// QoS 1, or `{ filter: ..., qos: 0 }`.
        #[schemars(length(min = 1))]
        topics: Vec<Topic>,
        /// When to take the broker's retained messages: `first` (when a subscription is new to the
        /// broker), `skip` (never) or `always` (at every connect).
        #[serde(default)]
        retained: Retained,
    }
}

struct Plain;

impl Dialect for Plain {}

impl SourceConfig for MqttSourceConfig {
    const KIND: &'static str = "mqtt";

    fn build(self, setup: &mut Setup<'_>) -> Option<Box<dyn Source>> {
        self.subscriber(setup, &self.topics, self.retained, Plain)
    }
}
