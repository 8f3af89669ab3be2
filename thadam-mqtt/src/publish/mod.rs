use thadam_core::plugin::{Setup, Sink, SinkConfig};

#[derive(serde::Deserialize, schemars::JsonSchema)]
pub struct MqttPublishConfig {}

impl SinkConfig for MqttPublishConfig {
    const KIND: &'static str = "mqtt_publish";

    fn build(self, _: &mut Setup<'_>) -> Option<Box<dyn Sink>> {
        todo!()
    }
}
