//! Notices that the broker has discarded packets, so that the source can connect again.
//!
//! Mosquitto 2.0 discards what is beyond `max_queued_messages` in a connection's output, yet keeps
//! those messages in flight. It sends them again only on a new connection, and deletes each once its
//! packet id has come round and is acknowledged. There are two signs:
//!
//! - The packet ids, which counted up, jump.
//! - Many messages had piled up, and nothing comes after them that could show a jump.
//!
//! A false alarm costs a reconnect, and no message.

use crate::wire::Publish;

/// More than a narrow window lets pile up, and less than any broker discards at.
const MANY: u32 = 200;

pub(super) struct Discards {
    /// False if the session would not survive a reconnect.
    is_on: bool,
    next_id: Option<u16>,
    /// How many messages have come since the ids last jumped.
    run: u32,
    /// How long a run must be for a jump to count. A broker also skips ids for other reasons.
    telling_run: u32,
    /// The first id that the last connection missed.
    missed: Option<u16>,
    burst: Option<Burst>,
}

/// The messages that come before the answer to a ping, after a time when they could pile up.
#[derive(Default)]
struct Burst {
    messages: u32,
    needs_ping: bool,
    /// The broker may have had room again by the time of the ping, so its answer proves nothing.
    is_pinged_late: bool,
    has_ended: bool,
}

impl Default for Discards {
    fn default() -> Self {
        Self { is_on: false, next_id: None, run: 0, telling_run: MANY, missed: None, burst: None }
    }
}

impl Discards {
    /// For a new connection, with what the last one has taught.
    pub fn reconnected(self, is_session_kept: bool) -> Self {
        Self { is_on: is_session_kept, next_id: None, run: 0, burst: None, ..self }
    }

    /// Nothing was read for a while, and a ping has gone out before any more is. If the broker's
    /// output is full, it discards the answer too.
    pub fn note_stall(&mut self) {
        self.burst.get_or_insert_default().has_ended = false;
    }

    /// Whether messages are missing before this one, which must then be left to the next connection.
    #[inline]
    pub fn is_after_jump(&mut self, publish: &Publish<'_>) -> bool {
        if publish.qos > 0 {
            let expected = self.next_id.replace(publish.id % u16::MAX + 1);
            if expected != Some(publish.id) && self.note_jump(expected, publish) {
                return true;
            }
            // It was sent after the burst, so nothing is missing in that.
            self.burst.take_if(|burst| burst.has_ended);
        }
        self.run = self.run.saturating_add(1);
        if let Some(burst) = &mut self.burst {
            burst.messages = burst.messages.saturating_add(1);
        }
        false
    }

    #[cold]
    fn note_jump(&mut self, expected: Option<u16>, publish: &Publish<'_>) -> bool {
        if expected.is_none() {
            self.note_first(publish);
            return false;
        }
        let telling_run = if self.burst.is_some() { MANY } else { self.telling_run };
        let is_telling = self.is_on && std::mem::take(&mut self.run) >= telling_run;
        if is_telling {
            self.missed = expected;
        }
        is_telling
    }

    fn note_first(&mut self, publish: &Publish<'_>) {
        match self.missed.take() {
            Some(missed) if missed == publish.id => self.telling_run = MANY,
            Some(_) => self.telling_run = self.telling_run.saturating_mul(4),
            None => {}
        }
        // A broker sends all that it has in flight at once, which can be too much for it again.
        if publish.redelivered {
            self.burst = Some(Burst { needs_ping: true, is_pinged_late: true, ..Burst::default() });
        }
    }

    /// True once, when a ping should go out to mark the end of a burst.
    #[inline]
    pub fn take_ping(&mut self) -> bool {
        self.burst.as_mut().is_some_and(|burst| std::mem::take(&mut burst.needs_ping))
    }

    /// Every ping has been answered.
    pub fn note_caught_up(&mut self) {
        match &mut self.burst {
            Some(burst) if burst.needs_ping => {}
            Some(burst) if burst.is_pinged_late && burst.messages >= MANY => burst.has_ended = true,
            _ => self.burst = None,
        }
    }

    /// Whether silence now may mean that the last messages were discarded.
    #[inline]
    pub fn distrusts_silence(&self) -> bool {
        let is_long = |burst: &Burst| burst.messages >= MANY;
        self.is_on && self.next_id.is_some() && self.burst.as_ref().is_some_and(is_long)
    }
}
