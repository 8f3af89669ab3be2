//! MQTT sources and sinks on one connection layer.

mod connection;
mod publish;
mod source;
pub mod wire;

pub use publish::{MqttPublishConfig, Window};
pub use source::{Dialect, FeedConfig, MqttSourceConfig};
