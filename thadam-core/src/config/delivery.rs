//! A sink's `delivery` block.

use std::num::NonZeroU64;

use schemars::JsonSchema;
use serde::Deserialize;
use thadam_data::units::{Size, Span};
use thadam_plugin::{Needs, Throttle};

use super::node::Node;
use super::reader;
use super::report::Report;

/// In what order, from where and how fast a sink delivers. Every sink takes it, beside its `id`,
/// `kind` and `config`.
#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct DeliveryConfig {
    /// What goes first after an outage.
    pub order: Order,
    /// Where a new sink begins.
    pub start: Start,
    /// Older messages are counted as expired, and not sent.
    pub max_age: Option<Span>,
    /// A cap on what is sent, after packing.
    pub max_bytes_per_second: Option<Size>,
    /// A cap on what is sent, after packing: a pack is one message.
    pub max_messages_per_second: Option<NonZeroU64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, serde::Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Order {
    /// Everything goes in the order of capture.
    #[default]
    OldestFirst,
    /// What is captured now goes at once. The backlog follows, oldest first, in the link's spare time.
    LiveFirst,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, serde::Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Start {
    /// At the oldest message that the WAL holds.
    #[default]
    Oldest,
    /// At what is captured from now on.
    Now,
}

impl DeliveryConfig {
    pub(crate) fn throttle(&self) -> Option<Throttle> {
        let bytes = self.max_bytes_per_second.map(|size| size.0);
        Throttle::new(bytes, self.max_messages_per_second.map(NonZeroU64::get))
    }
}

/// Reads the block of a sink's entry, and checks it against what that sink needs.
pub(super) fn read(entry: &mut Node, needs: &Needs, report: &mut Report) -> DeliveryConfig {
    let Some(block) = entry.get_mut("delivery") else { return DeliveryConfig::default() };
    let config =
        reader::read::<Option<DeliveryConfig>>(block, report).flatten().unwrap_or_default();
    if let (Order::LiveFirst, Some(why)) = (config.order, &needs.order) {
        report.error(block.nearest("order"), format!("this sink cannot take `live_first`: {why}"));
    }
    if config.max_age.is_some_and(|age| age.0 <= needs.max_wait) {
        let message = "every message would expire: give more than 0, and more than `pack.max_wait`";
        report.error(block.nearest("max_age"), message);
    }
    if config.max_bytes_per_second == Some(Size(0)) {
        let message = "nothing could be sent: give more than 0, or leave the key out for no cap";
        report.error(block.nearest("max_bytes_per_second"), message);
    }
    config
}
