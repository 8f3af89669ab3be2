//! SUBSCRIBE and UNSUBSCRIBE, of one filter each.

use bytes::BytesMut;
use rumqttc::mqttbytes::v4;
use rumqttc::v5::mqttbytes::{QoS, v5};

use super::retained::Retained;
use super::topics::Subscription;
use crate::wire::Version;

/// Writes the requests of one connection.
#[derive(Clone, Copy)]
pub(super) struct RequestWriter {
    pub version: Version,
    pub retained: Retained,
    /// Whether subscriptions carry identifiers.
    pub with_ids: bool,
}

// rumqttc fails only for a packet of over 256 MiB, and a filter has at most 65,535 bytes.
impl RequestWriter {
    pub fn subscribe(self, pkid: u16, subscription: &Subscription, out: &mut BytesMut) {
        let Subscription { filter, qos, .. } = subscription;
        if self.version == Version::V311 {
            let qos = if *qos == 0 { rumqttc::QoS::AtMostOnce } else { rumqttc::QoS::AtLeastOnce };
            let _ = v4::Subscribe { pkid, ..v4::Subscribe::new(filter, qos) }.write(out);
            return;
        }
        let qos = if *qos == 0 { QoS::AtMostOnce } else { QoS::AtLeastOnce };
        let retain_forward_rule = match self.retained {
            Retained::First => v5::RetainForwardRule::OnNewSubscribe,
            Retained::Skip => v5::RetainForwardRule::Never,
            Retained::Always => v5::RetainForwardRule::OnEverySubscribe,
        };
        // Without `preserve_retain`, a live message would not show that it is to be retained.
        let filter = v5::Filter {
            retain_forward_rule,
            preserve_retain: true,
            ..v5::Filter::new(filter, qos)
        };
        let properties = self.with_ids.then(|| v5::SubscribeProperties {
            id: Some(subscription.id()),
            user_properties: Vec::new(),
        });
        let _ = v5::Subscribe { pkid, filters: vec![filter], properties }.write(out);
    }

    pub fn unsubscribe(self, pkid: u16, filter: &str, out: &mut BytesMut) {
        match self.version {
            Version::V5 => {
                _ = v5::Unsubscribe { pkid, ..v5::Unsubscribe::new(filter, None) }.write(out);
            }
            Version::V311 => {
                _ = v4::Unsubscribe { pkid, ..v4::Unsubscribe::new(filter) }.write(out)
            }
        }
    }
}
