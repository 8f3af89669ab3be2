//! The config of a source that reads what a broker publishes about itself.

use std::num::NonZeroU32;

use thadam_plugin::{Setup, Source};

use super::config::source_config;
use super::dialect::Dialect;
use super::retained::Retained;
use super::topics::Topic;

source_config! {
    /// The keys of the `mqtt` source, less `topics` and `retained`, which a feed settles itself.
    pub struct FeedConfig {
        /// How many messages the broker queues for a client. A backlog this long may have overflowed,
        /// and is followed by a `gap`. Without it, the broker's own default: 64 for modbee.
        broker_queue: Option<NonZeroU32>,
    }
}

impl FeedConfig {
    pub fn broker_queue(&self) -> Option<NonZeroU32> {
        self.broker_queue
    }

    /// Checks the keys, and makes a source that subscribes to `filter` at QoS 1. It skips retained
    /// messages, which in a feed of events would not be news.
    pub fn build(
        &self,
        setup: &mut Setup<'_>,
        filter: &str,
        dialect: impl Dialect,
    ) -> Option<Box<dyn Source>> {
        Some(Box::new(self.subscriber(setup, &[Topic::new(filter)], Retained::Skip, dialect)?))
    }
}
