//! Which of the broker's retained messages are taken.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use thadam_plugin::filter::TopicFilter;

use super::saved::SavedSession;
use super::topics::Subscription;
use crate::wire::{Publish, Version};

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Retained {
    #[default]
    First,
    Skip,
    Always,
}

/// Which of the messages with the retain flag are taken on one connection.
pub(super) enum RetainedRule {
    All,
    None,
    /// MQTT 3.1.1 sends them at every SUBSCRIBE, so the choice is made on this side.
    Matching {
        new: Vec<TopicFilter>,
        has_grown: bool,
    },
}

impl RetainedRule {
    pub fn new(
        retained: Retained,
        version: Version,
        wanted: &[Subscription],
        saved: &SavedSession,
    ) -> Self {
        // Under MQTT 5 the broker is told which to send, and live messages keep their flag. They
        // go on doing so in a session that an MQTT 5 connection has left.
        if version == Version::V5 || saved.terms.values().any(|terms| terms.is_v5) {
            return Self::All;
        }
        match retained {
            Retained::Skip => Self::None,
            Retained::First if !saved.filters.is_empty() => {
                let new = wanted.iter().filter(|wanted| !saved.filters.contains(&wanted.filter));
                let new = new.map(|wanted| wanted.pattern.clone()).collect();
                Self::Matching { new, has_grown: saved.has_grown }
            }
            _ => Self::All,
        }
    }

    /// A redelivery shows that the last connection left the broker's queue unfinished. If retained
    /// messages of a first subscription may still be in it, they cannot be told from repeats.
    #[cold]
    pub fn note_redelivery(&mut self, publish: &Publish<'_>) {
        if matches!(self, Self::Matching { has_grown, .. } if publish.retained || *has_grown) {
            *self = Self::All;
        }
    }

    pub fn takes(&self, topic: &str) -> bool {
        match self {
            Self::All => true,
            Self::None => false,
            Self::Matching { new, .. } => new.iter().any(|new| new.matches(topic)),
        }
    }
}
