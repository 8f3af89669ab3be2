use crate::plugin::{Setup, Source, SourceConfig};

#[derive(serde::Deserialize, schemars::JsonSchema)]
pub struct FileSourceConfig {}

impl SourceConfig for FileSourceConfig {
    const KIND: &'static str = "file";

    fn build(self, _: &mut Setup<'_>) -> Option<Box<dyn Source>> {
        todo!()
    }
}
