use crate::plugin::{Setup, Sink, SinkConfig};

#[derive(serde::Deserialize, schemars::JsonSchema)]
pub struct FileSinkConfig {}

impl SinkConfig for FileSinkConfig {
    const KIND: &'static str = "file";

    fn build(self, _: &mut Setup<'_>) -> Option<Box<dyn Sink>> {
        todo!()
    }
}
