//! The `mqtt` source, on which sources for particular brokers are built too. Such a source
//! implements [`Dialect`], and hands that to [`FeedConfig::build`].
//!
//! The `subscriber` makes one connection after another. Its `receiver` reads each, and asks the
//! `negotiation` what to subscribe to and the `recorder` what to capture. The other modules are the
//! decisions that those take, with no socket in them.

mod backlog;
mod config;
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

use config::source_config;
pub use dialect::{Dialect, Review, SessionStart};
pub use feed::FeedConfig;
use retained::Retained;
use topics::Topic;

use crate::rebirth::RebirthCommands;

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
        /// Asks a Sparkplug node for its birth when a dataset with `decode: sparkplug` lacks it.
        #[serde(default)]
        rebirth: bool,
    }
}

struct Plain;

impl Dialect for Plain {}

impl SourceConfig for MqttSourceConfig {
    const KIND: &'static str = "mqtt";

    fn build(self, setup: &mut Setup<'_>) -> Option<Box<dyn Source>> {
        let mut subscriber = self.subscriber(setup, &self.topics, self.retained, Plain)?;
        subscriber.rebirth = self.rebirth.then(|| RebirthCommands::new(setup));
        Some(Box::new(subscriber))
    }
}
