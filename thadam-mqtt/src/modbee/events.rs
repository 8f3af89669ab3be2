use thadam_core::plugin::{Setup, Source, SourceConfig};

#[derive(serde::Deserialize, schemars::JsonSchema)]
pub struct ModbeeEventsConfig {}

impl SourceConfig for ModbeeEventsConfig {
    const KIND: &'static str = "modbee_events";

    fn build(self, _: &mut Setup<'_>) -> Option<Box<dyn Source>> {
        todo!()
    }
}
