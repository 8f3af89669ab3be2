//! The last retained message of each topic.
//!
//! They are saved as a version byte, and then for each the time at which it expires and its
//! PUBLISH of MQTT 5.

use std::collections::BTreeMap;
use std::ops::Bound::{Included, Unbounded};
use std::rc::Rc;

use thadam_plugin::filter::TopicFilter;

use super::stored::Stored;
use crate::wire::{Request, Version, packet_size};

const FORMAT: u8 = 1;

pub struct Retained {
    by_topic: BTreeMap<Box<str>, Kept>,
    room: usize,
    pub has_changed: bool,
}

struct Kept {
    stored: Rc<Stored>,
    /// In milliseconds since 1970.
    expires: u64,
}

impl Retained {
    pub fn restore(saved: &[u8], room: usize) -> Self {
        let mut retained = Self { by_topic: BTreeMap::new(), room, has_changed: false };
        let Some((&format, mut rest)) = saved.split_first() else { return retained };
        let mut all_fit = true;
        while format == FORMAT
            && let Some(kept) = Kept::read(&mut rest)
        {
            all_fit &= retained.keep(kept);
        }
        if !all_fit {
            tracing::warn!("some retained messages no longer fit in `max_retained_bytes`");
        }
        retained
    }

    pub fn save(&self) -> Vec<u8> {
        let mut saved = vec![FORMAT];
        for Kept { stored, expires } in self.by_topic.values() {
            saved.extend(expires.to_le_bytes());
            stored.message().write_head(Version::V5, 1, &mut saved);
            saved.extend_from_slice(stored.message().payload);
        }
        saved
    }

    /// Returns false if there is no room. The old value goes all the same, since it is not the latest.
    pub fn set(&mut self, stored: &Rc<Stored>, now_ms: u64) -> bool {
        let message = stored.message();
        let expires = message.expiry().map_or(u64::MAX, |it| now_ms + u64::from(it) * 1000);
        let old = self.by_topic.remove(message.topic);
        let is_same = |old: &Kept| old.expires == expires && old.stored.message() == message;
        self.room += old.as_ref().map_or(0, |old| old.stored.cost());
        let deletes = message.payload.is_empty();
        let is_kept = !deletes && self.keep(Kept { stored: Rc::clone(stored), expires });
        self.has_changed |= old.as_ref().map_or(is_kept, |old| !is_same(old));
        deletes || is_kept
    }

    pub fn matching<'a>(&'a self, filter: &'a TopicFilter) -> impl Iterator<Item = &'a Rc<Stored>> {
        let text = filter.as_str();
        let start = text[..text.find(['+', '#']).unwrap_or(text.len())].trim_end_matches('/');
        let near = self.by_topic.range::<str, _>((Included(start), Unbounded));
        near.take_while(move |(topic, _)| topic.starts_with(start))
            .filter(|(topic, _)| filter.matches(topic))
            .map(|(_, kept)| &kept.stored)
    }

    pub fn expire(&mut self, now_ms: u64) {
        self.by_topic.retain(|_, kept| {
            let has_expired = kept.expires <= now_ms;
            self.room += if has_expired { kept.stored.cost() } else { 0 };
            !has_expired
        });
    }

    fn keep(&mut self, kept: Kept) -> bool {
        let Some(room) = self.room.checked_sub(kept.stored.cost()) else { return false };
        self.room = room;
        self.by_topic.insert(kept.stored.message().topic.into(), kept);
        true
    }
}

impl Kept {
    fn read(rest: &mut &[u8]) -> Option<Self> {
        let expires = u64::from_le_bytes(*rest.split_off(..8)?.first_chunk()?);
        let packet = rest.split_off(..packet_size(rest).ok()??)?;
        let Request::Publish { message, .. } = Request::read(Version::V5, packet).ok()? else {
            return None;
        };
        Some(Self { stored: Rc::new(Stored::new(message)), expires })
    }
}
