//! Decides what of a PUBLISH is captured, and with which attributes.

use std::borrow::Cow;
use std::sync::Arc;

use thadam_plugin::attribute::{Attribute, AttributeWriter, Attributes};
use thadam_plugin::message::{Message, UNREQUESTED};
use thadam_plugin::{Capture, Monitor};
use tracing::warn;

use super::copies::Copies;
use super::dialect::Dialect;
use super::retained::RetainedRule;
use super::topics::Topics;
use crate::wire::Publish;

const NOT_UTF_8: &str = "the message's topic is not UTF-8: mend the device that publishes it";

pub(super) struct Recorder<D> {
    pub dialect: D,
    pub retained: RetainedRule,
    /// Only where filters overlap.
    pub copies: Option<Copies>,
    topics: Arc<Topics>,
    longest_payload: usize,
    broker: String,
    monitor: Monitor,
    attributes: AttributeCache,
    has_warned_of_other_filters: bool,
}

impl<D: Dialect> Recorder<D> {
    pub fn new(
        dialect: D,
        topics: Arc<Topics>,
        longest_payload: usize,
        broker: String,
        monitor: Monitor,
    ) -> Self {
        Self {
            dialect,
            retained: RetainedRule::All,
            copies: None,
            topics,
            longest_payload,
            broker,
            monitor,
            attributes: AttributeCache::default(),
            has_warned_of_other_filters: false,
        }
    }

    /// Returns whether the message was taken.
    #[inline]
    pub fn push(&mut self, publish: &Publish<'_>, capture: &mut Capture) -> bool {
        let text = match std::str::from_utf8(publish.topic) {
            Ok(topic) => Cow::Borrowed(topic),
            Err(_) => String::from_utf8_lossy(publish.topic),
        };
        let topic = &*text;
        if publish.redelivered {
            self.retained.note_redelivery(publish);
        }
        if publish.retained && !self.retained.takes(topic)
            || self.copies.as_mut().is_some_and(|copies| copies.is_copy(publish))
        {
            return false;
        }
        let fault = match publish.oversized {
            Some(size) => Some(self.report_cut_short(size, publish.payload.len())),
            None => matches!(text, Cow::Owned(_)).then(|| NOT_UTF_8.to_owned()),
        };
        let set_apart = (!self.topics.matches(topic)).then(|| self.report_unrequested(topic));
        let message = Message::new(set_apart.as_deref().unwrap_or(topic), publish.payload)
            .with_attributes(self.attributes.of(publish));
        capture.push(match &fault {
            Some(fault) => message.with_fault(fault),
            None if set_apart.is_some() => message,
            None => self.dialect.inspect(message),
        });
        true
    }

    /// Returns the topic to keep the message under.
    #[cold]
    fn report_unrequested(&mut self, topic: &str) -> String {
        self.monitor.count("unrequested", 1);
        if !std::mem::replace(&mut self.has_warned_of_other_filters, true) {
            warn!(
                "{} sent a message on {topic:?}, which matches none of `topics`: the session has a \
                 filter from an earlier config, or from another client. Such messages are kept as \
                 unmatched, under `{UNREQUESTED}`; if they go on, give the source a new `client_id`",
                self.broker
            );
        }
        format!("{UNREQUESTED}{topic}")
    }

    /// Returns the message's fault.
    #[cold]
    fn report_cut_short(&self, size: usize, kept: usize) -> String {
        self.monitor.count_loss("cut_short", 1);
        if kept == 0 {
            return format!("the message has {size} bytes, with over 128 KiB of MQTT properties");
        }
        format!(
            "the message has {size} bytes, over the source's `max_message_bytes` of {}; only its \
             first {kept} bytes were kept",
            self.longest_payload
        )
    }
}

/// The attributes of the last message, which are most often those of the next.
#[derive(Default)]
struct AttributeCache {
    writer: AttributeWriter,
    /// The QoS and the retain flag that `writer` holds, if it holds nothing else.
    plain: Option<(u8, bool)>,
    properties: Vec<u8>,
}

impl AttributeCache {
    #[inline]
    fn of(&mut self, publish: &Publish<'_>) -> Attributes<'_> {
        self.properties.clear();
        publish.copy_properties(&mut self.properties);
        let plain = self.properties.is_empty().then_some((publish.qos, publish.retained));
        if plain.is_none() || plain != self.plain {
            self.plain = plain;
            self.writer.clear();
            self.writer.push(Attribute::Qos(publish.qos));
            if publish.retained {
                self.writer.push(Attribute::Retain);
            }
            if plain.is_none() {
                self.writer.push(Attribute::Properties(&self.properties));
            }
        }
        self.writer.attributes()
    }
}
