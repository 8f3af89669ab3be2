//! MQTT sources and sinks on one connection layer.

mod connection;
pub mod modbee;
mod publish;
mod source;
pub mod wire;

pub use publish::{MqttPublishConfig, Window};
pub use source::MqttSourceConfig;
