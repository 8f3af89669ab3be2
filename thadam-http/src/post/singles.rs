//! Reads a batch as requests of one event each.

use std::collections::HashMap;
use std::ops::Range;

use thadam_plugin::event::{EventId, EventKey};
use thadam_plugin::pack::Payload;
use thadam_plugin::{Batch, Events, Progress, Rejection};
use xxhash_rust::xxh3::xxh3_128;

use super::url::UrlTemplate;

/// How much is made ready at a time.
const GROUP_BYTES: usize = 256 << 10;

/// The open events of a batch, a group at a time.
pub struct Singles<'a> {
    events: Events<'a>,
    payload: Payload,
    /// With a raw payload: the message that is being read, and its first event for each URL.
    message: u32,
    first_by_url: HashMap<u128, EventKey>,
    /// Each event whose message goes to its URL with an earlier event, and that event.
    pub riders: Vec<(EventKey, EventKey)>,
    keys: Vec<EventKey>,
    requests: Vec<Single>,
    urls: String,
    bodies: Vec<u8>,
}

struct Single {
    id: EventId,
    url: Range<usize>,
    body: Range<usize>,
}

impl<'a> Singles<'a> {
    pub fn of(batch: &'a mut Batch, payload: Payload) -> (Self, &'a mut Progress) {
        let (events, progress) = batch.events_and_progress();
        let events = if payload.needs_envelopes() { events } else { events.without_envelopes() };
        let (message, first_by_url, riders, keys, requests, urls, bodies) = Default::default();
        let singles =
            Self { events, payload, message, first_by_url, riders, keys, requests, urls, bodies };
        (singles, progress)
    }

    /// Reads the next group, and returns whether it has any event.
    pub fn fill(&mut self, template: &UrlTemplate, progress: &mut Progress) -> bool {
        self.keys.clear();
        self.requests.clear();
        self.urls.clear();
        self.bodies.clear();
        let (mut url, mut record) = (String::new(), Vec::new());
        while self.urls.len() + self.bodies.len() < GROUP_BYTES
            && let Some(event) = self.events.read()
        {
            let key = event.key;
            url.clear();
            let body = template.render(&event, &mut url);
            let body = match body.and_then(|()| self.payload.of(&event, &mut record)) {
                Ok(body) => body,
                Err(reason) => {
                    progress.reject(Rejection::new(key, reason));
                    continue;
                }
            };
            if self.payload == Payload::Raw {
                if std::mem::replace(&mut self.message, key.message) != key.message {
                    self.first_by_url.clear();
                }
                let first = *self.first_by_url.entry(xxh3_128(url.as_bytes())).or_insert(key);
                if first != key {
                    self.riders.push((key, first));
                    continue;
                }
            }
            if progress.is_open(key) {
                self.keys.push(key);
                self.requests.push(Single {
                    id: event.id,
                    url: self.urls.len()..self.urls.len() + url.len(),
                    body: self.bodies.len()..self.bodies.len() + body.len(),
                });
                self.urls.push_str(&url);
                self.bodies.extend_from_slice(body);
            }
        }
        !self.keys.is_empty()
    }

    pub fn keys(&self) -> &[EventKey] {
        &self.keys
    }

    /// The id, the URL and the body of one of the group's events.
    pub fn get(&self, index: usize) -> (EventId, &str, &[u8]) {
        let Single { id, url, body } = &self.requests[index];
        (*id, &self.urls[url.clone()], &self.bodies[body.clone()])
    }
}

/// Adds each of `riders` whose message was rejected.
pub fn reject_riders(riders: &[(EventKey, EventKey)], rejections: &mut Vec<Rejection>) {
    let rejected = riders.iter().filter_map(|&(rider, first)| {
        let index = rejections.binary_search_by_key(&first, |rejection| rejection.event).ok()?;
        let mut rejection = rejections[index].clone();
        rejection.event = rider;
        Some(rejection)
    });
    rejections.extend(rejected.collect::<Vec<_>>());
}
