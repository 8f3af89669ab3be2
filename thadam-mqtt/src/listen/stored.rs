//! A message that outlives its packet: a will, a retained message, or one on its way to subscribers.

use crate::wire::Publication;

/// What a copy costs beyond its bytes, roughly.
const OVERHEAD: usize = 160;

pub struct Stored {
    topic: Box<str>,
    payload: Box<[u8]>,
    properties: Box<[u8]>,
    qos: u8,
    retain: bool,
}

impl Stored {
    pub fn new(message: Publication<'_>) -> Self {
        let Publication { topic, payload, properties, qos, retain } = message;
        Self {
            topic: topic.into(),
            payload: payload.into(),
            properties: properties.into(),
            qos,
            retain,
        }
    }

    pub fn message(&self) -> Publication<'_> {
        let Self { topic, payload, properties, qos, retain } = self;
        Publication { topic, payload, properties, qos: *qos, retain: *retain }
    }

    /// The memory that it takes.
    pub fn cost(&self) -> usize {
        2 * self.topic.len() + self.payload.len() + self.properties.len() + OVERHEAD
    }
}
