use thadam_core::plugin::{Setup, Sink, SinkConfig};

#[derive(serde::Deserialize, schemars::JsonSchema)]
pub struct KafkaConfig {}

impl SinkConfig for KafkaConfig {
    const KIND: &'static str = "kafka";

    fn build(self, _: &mut Setup<'_>) -> Option<Box<dyn Sink>> {
        todo!()
    }
}
