//! MQTT sources and sinks on one connection layer.

pub mod modbee;
mod publish;
mod source;

pub use publish::MqttPublishConfig;
pub use source::MqttSourceConfig;
