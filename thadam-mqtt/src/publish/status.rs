//! A sink's `status_topic`: a retained `online` while it is connected, and `offline` otherwise.

use std::time::Duration;

use thadam_plugin::units::Span;

use crate::connection::{Link, Lost};
use crate::wire::{Outgoing, Packet, Reason, Version};

pub(super) const ONLINE: &str = "online";
pub(super) const OFFLINE: &str = "offline";

/// No event is in flight beside a status, so any id would do.
const PACKET_ID: u16 = u16::MAX;

pub(super) struct Status {
    pub topic: String,
    pub acknowledged: bool,
}

impl Status {
    pub fn send(&self, link: &mut Link, version: Version, payload: &str) {
        let (topic, payload, acknowledged) = (&*self.topic, payload.as_bytes(), self.acknowledged);
        let mut packet = Vec::new();
        Outgoing { version, topic, payload, properties: &[], acknowledged, retain: true }
            .write(PACKET_ID, &mut packet);
        link.send(&packet);
    }

    /// Says `online` on a new connection, and gives the broker's answer.
    pub async fn announce(
        &self,
        link: &mut Link,
        version: Version,
        timeout: Duration,
    ) -> Result<Reason, Lost> {
        self.send(link, version, ONLINE);
        if !self.acknowledged {
            return Ok(Reason::NORMAL);
        }
        let answer = async {
            loop {
                match link.packet()? {
                    Some(Packet::PubAck { reason, .. }) => return Ok(reason),
                    Some(_) => {}
                    None => link.exchange(None).await?,
                }
            }
        };
        let answer = tokio::time::timeout(timeout, answer).await;
        answer.unwrap_or(Err(Lost::Timeout("acknowledgement", Span(timeout))))
    }
}
