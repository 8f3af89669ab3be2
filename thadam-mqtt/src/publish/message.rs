//! Makes an event's message. Knows nothing of sending.

use std::time::SystemTime;

use thadam_plugin::ClockSteps;
use thadam_plugin::attribute::Attribute;
use thadam_plugin::event::Event;
use thadam_plugin::message::nanoseconds;
use thadam_plugin::pack::Payload;

use super::topic::TopicRule;
use crate::wire::{Expiry, age_properties};

/// What is published for an event, or for a pack of them.
#[derive(Clone, Copy)]
pub(super) struct Message<'a> {
    pub topic: &'a str,
    pub payload: &'a [u8],
    pub retain: bool,
    /// As MQTT 5 writes them.
    pub properties: &'a [u8],
    pub expiry: Expiry,
}

impl<'a> Message<'a> {
    pub fn new(topic: &'a str, payload: &'a [u8], retain: bool) -> Self {
        Self { topic, payload, retain, properties: &[], expiry: Expiry::Never }
    }
}

/// Which messages get the retain flag.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Retain {
    Never,
    /// Those that were captured with it.
    Source,
    Always,
}

pub(super) struct MessageFormat {
    pub topics: TopicRule,
    pub payload: Payload,
    pub retain: Retain,
    pub longest_payload: usize,
    pub clock_steps: ClockSteps,
    now_ns: i64,
    topic: String,
    /// A record, or properties with a lower expiry.
    buffer: Vec<u8>,
}

impl MessageFormat {
    pub fn new(
        topics: TopicRule,
        payload: Payload,
        retain: Retain,
        longest_payload: usize,
    ) -> Self {
        let (clock_steps, now_ns, topic, buffer) = Default::default();
        Self { topics, payload, retain, longest_payload, clock_steps, now_ns, topic, buffer }
    }

    /// Messages are rendered with the expiry that is left to them as of the last call.
    #[inline]
    pub fn look_at_clock(&mut self) {
        if self.payload == Payload::Raw {
            self.now_ns = nanoseconds(SystemTime::now());
        }
    }

    /// The message, or the reason to reject the event.
    #[inline]
    pub fn render<'a>(&'a mut self, event: &Event<'a>) -> Result<Message<'a>, String> {
        let captured = &event.captured;
        let (mut was_retained, mut properties) = (false, &[][..]);
        if self.payload == Payload::Raw || self.retain == Retain::Source {
            for attribute in captured.message.attributes {
                match attribute {
                    Attribute::Retain => was_retained = true,
                    Attribute::Properties(bytes) => properties = bytes,
                    _ => {}
                }
            }
        }
        let (payload, (properties, expiry)) = if self.payload == Payload::Raw {
            let waited = || self.clock_steps.age(captured, self.now_ns).unwrap_or_default();
            (captured.message.payload, age_properties(properties, waited, &mut self.buffer))
        } else {
            (self.payload.of(event, &mut self.buffer)?, (&[][..], Expiry::Never))
        };
        let name = if self.payload == Payload::Json { "envelope" } else { "payload" };
        check_size(name, payload, self.longest_payload)?;
        self.topic.clear();
        self.topics.render(event, &mut self.topic)?;
        let retain = self.retain == Retain::Always || self.retain == Retain::Source && was_retained;
        Ok(Message { topic: &self.topic, payload, retain, properties, expiry })
    }

    /// Frees what a large message has left allocated.
    pub fn shrink(&mut self) {
        self.buffer.clear();
        self.buffer.shrink_to(64 << 10);
    }
}

#[inline]
pub(super) fn check_size(name: &str, payload: &[u8], longest: usize) -> Result<(), String> {
    if payload.len() <= longest {
        return Ok(());
    }
    Err(format!(
        "the {name} has {} bytes, over the sink's `max_message_bytes` of {longest}",
        payload.len()
    ))
}
