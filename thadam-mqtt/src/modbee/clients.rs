use thadam_core::plugin::{Setup, Sink, SinkConfig};

#[derive(serde::Deserialize, schemars::JsonSchema)]
pub struct ModbeeClientsConfig {}

impl SinkConfig for ModbeeClientsConfig {
    const KIND: &'static str = "modbee_clients";

    fn build(self, _: &mut Setup<'_>) -> Option<Box<dyn Sink>> {
        todo!()
    }
}
