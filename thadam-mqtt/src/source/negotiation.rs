//! Brings the broker's session in line with the config. It has no socket, and reads no clock.
//!
//! - A resumed session gives up its backlog before anything is asked of it. A SUBSCRIBE can queue
//!   retained messages, which would crowd the backlog out, and can cost the connection.
//! - Every filter is then subscribed to again, since a session that is present may be another
//!   client's, or come from an old snapshot. Under MQTT 3.1.1 that brings every retained message
//!   again, so there a filter is left alone once a message has shown that the session has it.
//! - A filter that is refused holds up no other, and is asked for again now and then.
//! - After a broker has hung up on a request, requests go one at a time, and the one that it hangs
//!   up on then is taken as refused.

use std::collections::VecDeque;
use std::sync::Arc;

use bytes::BytesMut;
use tokio::time::Instant;

use super::backlog::{Backlog, Outstanding, Step};
use super::refusal::{Refusal, Refusals};
use super::request::RequestWriter;
use super::retained::Retained;
use super::saved::{SavedSession, Terms};
use super::topics::Topics;
use crate::wire::{Publish, Reason, Remarks, Version};

pub(super) struct Negotiation {
    topics: Arc<Topics>,
    writer: RequestWriter,
    /// What the broker holds, by its answers so far.
    pub session: SavedSession,
    pub refusals: Refusals,
    /// The filters that were granted QoS 0 instead of 1.
    pub downgraded: Vec<String>,
    /// While it is there, `unsent` waits for it.
    backlog: Option<Backlog>,
    unsent: VecDeque<Request>,
    /// With their packet ids, in the order of sending.
    awaited: VecDeque<(u16, Request)>,
    last_id: u16,
    asked_at: Option<Instant>,
    /// The session differs from the config, as far as is known.
    needs_change: bool,
    /// A message of one of the filters has come out of the backlog.
    is_ours: bool,
    had_filters: bool,
    has_new_filter: bool,
    has_news: bool,
}

#[derive(PartialEq)]
enum Request {
    /// By the filter's place in `topics`.
    Subscribe(usize),
    /// As `Subscribe`, for a filter that the session should have already.
    Renew(usize),
    Unsubscribe(String),
}

pub(super) enum Action {
    Ping,
    Send(BytesMut),
}

impl Negotiation {
    /// `may_have_backlog` is false for a session that is new, or known to be another client's.
    pub fn new(
        topics: Arc<Topics>,
        writer: RequestWriter,
        session: SavedSession,
        refusals: Refusals,
        may_have_backlog: bool,
    ) -> Self {
        let mut unsent = VecDeque::new();
        let mut stale = session.filters.clone();
        for (index, wanted) in topics.subscriptions.iter().enumerate() {
            stale.remove(&wanted.filter);
            let is_held = session.terms.get(&wanted.filter) == Some(&terms(writer, wanted.qos));
            match refusals.by_filter.get(&index) {
                Some(refusal) if refusal.closes && !refusal.is_due => {}
                None if is_held && writer.retained != Retained::Always => {
                    unsent.push_back(Request::Renew(index));
                }
                _ => unsent.push_back(Request::Subscribe(index)),
            }
        }
        // Subscribing comes first, so that a topic of both an old and a new filter is never missed.
        unsent.extend(stale.into_iter().map(Request::Unsubscribe));
        Self {
            topics,
            writer,
            refusals,
            downgraded: Vec::new(),
            backlog: may_have_backlog.then(Backlog::default),
            awaited: VecDeque::new(),
            last_id: 0,
            asked_at: None,
            needs_change: unsent.iter().any(|request| !matches!(request, Request::Renew(_))),
            is_ours: false,
            had_filters: !session.filters.is_empty(),
            has_new_filter: false,
            has_news: true,
            unsent,
            session,
        }
    }

    /// Every filter is held or refused. Renewals may still be under way.
    pub fn is_ready(&self) -> bool {
        self.is_idle() || self.is_ours && !self.needs_change
    }

    #[inline]
    pub fn is_idle(&self) -> bool {
        self.unsent.is_empty() && self.awaited.is_empty()
    }

    /// Whether the backlog showed that the session is this source's own.
    pub fn is_ours(&self) -> bool {
        self.is_ours
    }

    /// Since when a request has been unanswered.
    pub fn asked_at(&self) -> Option<Instant> {
        self.asked_at.filter(|_| !self.awaited.is_empty())
    }

    /// When the refused filters are next asked for.
    pub fn retry_at(&self) -> Option<Instant> {
        self.refusals.retry_at.filter(|_| self.is_idle())
    }

    /// True once each time that it has come to rest, with `session` and `refusals` up to date.
    pub fn take_news(&mut self) -> bool {
        if !self.has_news || !self.is_idle() {
            return false;
        }
        self.has_news = false;
        self.session.has_grown = self.had_filters && self.has_new_filter;
        self.refusals.one_at_a_time = self.refusals.by_filter.values().any(|one| one.closes);
        true
    }

    #[inline]
    pub fn note_message(&mut self, publish: &Publish<'_>) {
        if self.backlog.is_some() {
            self.note_backlog_message(publish);
        }
    }

    #[cold]
    fn note_backlog_message(&mut self, publish: &Publish<'_>) {
        if let Some(backlog) = self.backlog.as_mut().filter(|_| publish.qos > 0) {
            backlog.note_message();
        }
        let matching = self.topics.matching(&String::from_utf8_lossy(publish.topic));
        self.is_ours |= !matching.is_empty();
        if let ([only], Version::V311) = (&matching[..], self.writer.version) {
            self.unsent.retain(|request| *request != Request::Renew(*only as usize));
        }
        if self.unsent.is_empty() {
            self.backlog = None;
        }
    }

    /// What to send now, if anything.
    pub fn next(&mut self, now: Instant, outstanding: Outstanding) -> Option<Action> {
        if self.retry_at().is_some_and(|due| due <= now) {
            self.refusals.make_due();
            self.unsent.extend(self.refusals.by_filter.keys().copied().map(Request::Subscribe));
            self.backlog = Some(Backlog::default());
        }
        if self.unsent.is_empty() {
            self.backlog = None;
        }
        match self.backlog.as_mut().map(|backlog| backlog.next(outstanding)) {
            Some(Step::Wait) => return None,
            Some(Step::Ping) => return Some(Action::Ping),
            Some(Step::Drained) | None => self.backlog = None,
        }
        let most = if self.refusals.one_at_a_time { 1 } else { usize::from(u16::MAX) };
        let mut packets = BytesMut::new();
        while self.awaited.len() < most
            && let Some(request) = self.unsent.pop_front()
        {
            self.last_id = self.last_id % u16::MAX + 1;
            match &request {
                Request::Subscribe(index) | Request::Renew(index) => {
                    let subscription = &self.topics.subscriptions[*index];
                    self.writer.subscribe(self.last_id, subscription, &mut packets);
                }
                Request::Unsubscribe(filter) => {
                    self.writer.unsubscribe(self.last_id, filter, &mut packets);
                }
            }
            self.awaited.push_back((self.last_id, request));
            self.asked_at = Some(now);
        }
        (!packets.is_empty()).then_some(Action::Send(packets))
    }

    /// For a SUBACK or an UNSUBACK.
    pub fn answered(&mut self, id: u16, reason: Reason, remarks: Remarks) {
        let place = self.awaited.iter().position(|(awaited, _)| *awaited == id);
        let Some((_, request)) = place.and_then(|place| self.awaited.remove(place)) else { return };
        self.has_news = true;
        match request {
            Request::Subscribe(index) | Request::Renew(index) if reason.is_failure() => {
                let refusal =
                    Refusal { reason: Some(reason), remarks, closes: false, is_due: false };
                self.refusals.by_filter.insert(index, refusal);
            }
            Request::Subscribe(index) | Request::Renew(index) => self.granted(index, reason.0),
            Request::Unsubscribe(filter) if !reason.is_failure() => self.session.remove(&filter),
            Request::Unsubscribe(_) => {}
        }
    }

    /// The broker has closed the connection, for no reason of its own that it gave.
    pub fn closed(&mut self, reason: Option<Reason>, remarks: Remarks) {
        let Some((_, request)) = self.awaited.pop_front() else { return };
        if !std::mem::replace(&mut self.refusals.one_at_a_time, true) {
            return;
        }
        match request {
            Request::Subscribe(index) | Request::Renew(index) => {
                let refusal = Refusal { reason, remarks, closes: true, is_due: false };
                self.refusals.by_filter.insert(index, refusal);
            }
            // It stays at the broker, and what it brings is kept as unmatched.
            Request::Unsubscribe(filter) => self.session.remove(&filter),
        }
    }

    fn granted(&mut self, index: usize, qos: u8) {
        let wanted = &self.topics.subscriptions[index];
        if qos < wanted.qos {
            self.downgraded.push(wanted.filter.clone());
        }
        self.has_new_filter |= !self.session.filters.contains(&wanted.filter);
        self.session.has_grown |= self.had_filters && self.has_new_filter;
        self.session.add(&wanted.filter, terms(self.writer, wanted.qos));
        self.refusals.by_filter.remove(&index);
    }
}

fn terms(writer: RequestWriter, qos: u8) -> Terms {
    Terms { is_v5: writer.version == Version::V5, qos }
}
