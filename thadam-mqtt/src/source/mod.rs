use thadam_core::plugin::{Setup, Source, SourceConfig};

#[derive(serde::Deserialize, schemars::JsonSchema)]
pub struct MqttSourceConfig {}

impl SourceConfig for MqttSourceConfig {
    const KIND: &'static str = "mqtt";

    fn build(self, _: &mut Setup<'_>) -> Option<Box<dyn Source>> {
        todo!()
    }
}
