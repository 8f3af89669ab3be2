//! The config of a source that reads what a broker publishes about itself.

use thadam_plugin::{Setup, Source};

use super::dialect::Dialect;
use super::retained::Retained;
use super::source_config;
use super::topics::Topic;

source_config! {
    /// The keys of the `mqtt` source, less `topics` and `retained`, which a feed settles itself.
    pub struct FeedConfig {}
}

impl FeedConfig {
    /// Checks the keys, and makes a source that subscribes to `filter` at QoS 1. It skips retained
    /// messages, which in a feed of events would not be news.
    pub fn build(
        &self,
        setup: &mut Setup<'_>,
        filter: &str,
        dialect: impl Dialect,
    ) -> Option<Box<dyn Source>> {
        self.subscriber(setup, &[Topic::new(filter)], Retained::Skip, dialect)
    }
}
