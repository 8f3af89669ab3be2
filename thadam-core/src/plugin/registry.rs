//! The kinds of plugin that a program knows.

use super::{SinkConfig, SourceConfig};

#[derive(Default)]
pub struct Registry {}

impl Registry {
    pub fn source<C: SourceConfig>(self) -> Self {
        todo!()
    }

    pub fn sink<C: SinkConfig>(self) -> Self {
        todo!()
    }
}
