//! Brings the broker's session in line with the config: what to subscribe to, what to drop, and
//! which retained messages to take.

use std::collections::{BTreeSet, HashMap};

use bytes::BytesMut;
use rumqttc::mqttbytes::v4;
use rumqttc::v5::mqttbytes::{QoS, v5};
use serde::{Deserialize, Serialize};
use thadam_plugin::Failure;
use thadam_plugin::filter::TopicFilter;

use super::Retained;
use super::topics::Subscription;
use crate::connection::Grant;
use crate::wire::{Publish, Reason, Version};

/// What a source keeps on disk about its session at the broker.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Memory {
    pub filters: BTreeSet<String>,
    /// A session was lost, and the WAL does not say so yet.
    pub owes_gap: bool,
    /// The last connection added a filter to a session that may have had a backlog.
    #[serde(default)]
    pub has_grown: bool,
}

/// The requests of one connection, and the broker's answers.
#[derive(Default)]
pub(super) struct Negotiation {
    awaited: HashMap<u16, Request>,
    /// What the broker holds, by its answers so far.
    pub filters: BTreeSet<String>,
    pub refused: Option<(String, Reason)>,
    /// The filters that were granted QoS 0 instead of 1.
    pub downgraded: Vec<String>,
}

enum Request {
    Subscribe { filter: String, qos: u8, id: Option<usize> },
    Unsubscribe { filter: String },
}

/// Which of the messages with the retain flag are taken.
pub(super) enum RetainedRule {
    All,
    None,
    /// MQTT 3.1.1 sends them at every SUBSCRIBE, so the choice is made on this side.
    Matching {
        new: Vec<TopicFilter>,
        has_grown: bool,
    },
}

impl Negotiation {
    /// Returns the packets to send as well. Every filter is subscribed to each time, since a
    /// session that is present may have been restored from an old snapshot.
    pub fn start(
        wanted: &[Subscription],
        held: &BTreeSet<String>,
        version: Version,
        retained: Retained,
        with_ids: bool,
    ) -> Result<(Self, BytesMut), Failure> {
        let mut stale = held.clone();
        wanted.iter().for_each(|wanted| _ = stale.remove(&wanted.filter));
        // Subscribing comes first, so that a topic of both an old and a new filter is never missed.
        let requests = wanted
            .iter()
            .map(|wanted| Request::Subscribe {
                filter: wanted.filter.clone(),
                qos: wanted.qos,
                id: with_ids.then(|| wanted.id()),
            })
            .chain(stale.into_iter().map(|filter| Request::Unsubscribe { filter }));
        let mut packets = BytesMut::new();
        let mut awaited = HashMap::new();
        for (id, request) in (1..=u16::MAX).zip(requests) {
            let written = match version {
                Version::V5 => request.v5(id, retained).write(&mut packets, None).ok(),
                Version::V311 => request.v311(id).write(&mut packets, usize::MAX).ok(),
            };
            written.ok_or_else(|| Failure::fatal("a topic filter is too long for MQTT"))?;
            awaited.insert(id, request);
        }
        Ok((Self { awaited, filters: held.clone(), ..Self::default() }, packets))
    }

    pub fn is_over(&self) -> bool {
        self.awaited.is_empty()
    }

    pub fn answered(&mut self, id: u16, reason: Reason) {
        match self.awaited.remove(&id) {
            Some(Request::Subscribe { filter, .. }) if reason.is_failure() => {
                self.refused.get_or_insert((filter, reason));
            }
            Some(Request::Subscribe { filter, qos, .. }) => {
                if reason.0 < qos {
                    self.downgraded.push(filter.clone());
                }
                self.filters.insert(filter);
            }
            Some(Request::Unsubscribe { filter }) if !reason.is_failure() => {
                self.filters.remove(&filter);
            }
            _ => {}
        }
    }
}

impl Request {
    fn v5(&self, pkid: u16, retained: Retained) -> v5::Packet {
        match self {
            Self::Subscribe { filter, qos, id } => {
                let qos = if *qos == 0 { QoS::AtMostOnce } else { QoS::AtLeastOnce };
                let retain_forward_rule = match retained {
                    Retained::First => v5::RetainForwardRule::OnNewSubscribe,
                    Retained::Skip => v5::RetainForwardRule::Never,
                    Retained::Always => v5::RetainForwardRule::OnEverySubscribe,
                };
                let filters =
                    vec![v5::Filter { retain_forward_rule, ..v5::Filter::new(filter, qos) }];
                let properties =
                    id.map(|_| v5::SubscribeProperties { id: *id, user_properties: Vec::new() });
                v5::Packet::Subscribe(v5::Subscribe { pkid, filters, properties })
            }
            Self::Unsubscribe { filter } => v5::Packet::Unsubscribe(v5::Unsubscribe {
                pkid,
                ..v5::Unsubscribe::new(filter, None)
            }),
        }
    }

    fn v311(&self, pkid: u16) -> v4::Packet {
        match self {
            Self::Subscribe { filter, qos, .. } => {
                let qos =
                    if *qos == 0 { rumqttc::QoS::AtMostOnce } else { rumqttc::QoS::AtLeastOnce };
                v4::Packet::Subscribe(v4::Subscribe { pkid, ..v4::Subscribe::new(filter, qos) })
            }
            Self::Unsubscribe { filter } => {
                v4::Packet::Unsubscribe(v4::Unsubscribe { pkid, ..v4::Unsubscribe::new(filter) })
            }
        }
    }
}

impl Memory {
    /// Once the broker holds `filters`.
    pub fn after(&self, filters: BTreeSet<String>) -> Self {
        let has_grown = !self.filters.is_empty() && !filters.is_subset(&self.filters);
        Self { filters, owes_gap: false, has_grown }
    }
}

impl RetainedRule {
    pub fn new(
        retained: Retained,
        grant: &Grant,
        wanted: &[Subscription],
        memory: &Memory,
    ) -> Self {
        match (retained, grant.version) {
            (Retained::Skip, _) => Self::None,
            (Retained::First, Version::V311) if !memory.filters.is_empty() => {
                let new = wanted.iter().filter(|wanted| !memory.filters.contains(&wanted.filter));
                let new = new.map(|wanted| wanted.pattern.clone()).collect();
                Self::Matching { new, has_grown: memory.has_grown }
            }
            _ => Self::All,
        }
    }

    /// A redelivery shows that the last connection left the broker's queue unfinished. If retained
    /// messages of a first subscription may still be in it, they cannot be told from repeats.
    #[cold]
    pub fn heed_redelivery(&mut self, publish: &Publish<'_>) {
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
