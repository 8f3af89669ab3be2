//! Fits a dataset to the format that its source lends it.

use super::compiler::Compiler;
use crate::compression::Compression;
use crate::dataset::compiled::Mistake;
use crate::dataset::config::{DatasetConfig, Decode};
use crate::dataset::schema::fields_config;
use crate::dataset::source_format::SourceFormat;

impl Compiler {
    /// Comes before any pointer, since it says which members there are.
    pub fn adopt_format(&mut self, format: &dyn SourceFormat, config: &mut DatasetConfig) {
        let readers = [
            ("decode", config.decode != Decode::Json),
            ("decompress", config.decompress != Compression::None),
        ];
        for (key, _) in readers.into_iter().filter(|(_, is_set)| *is_set) {
            let source = &config.matches.source;
            self.mistake(key, format!("the source `{source}` decodes its own messages; remove it"));
        }
        let fields = format.fields(config.matches.topic.as_ref());
        if fields.is_empty() {
            let message = "it matches none of the topics that the source captures now".to_owned();
            return self.warnings.push(Mistake { key: "match.topic".to_owned(), message });
        }
        if config.fields.is_none() && config.explode.is_none() {
            match serde_json::from_value(fields_config(&fields).into()) {
                Ok(declared) => config.fields = Some(declared),
                Err(error) => self.mistake("match.source", error.to_string()),
            }
        }
        self.members = Some(fields.into_iter().map(|field| field.name).collect());
    }
}
