//! MQTT sources and sinks on one connection layer.

mod connection;
mod listen;
mod publish;
mod rebirth;
mod source;
pub mod wire;

pub use listen::{MqttListenConfig, PasswdCommand};
pub use publish::{MqttForwardConfig, MqttPublishConfig};
/// The sink's decisions, for their property tests.
#[doc(hidden)]
pub use publish::{blame, pace, window};
pub use source::{Dialect, FeedConfig, MqttSourceConfig, Review, SessionStart};
