//! The `modbee_events` source: the `mqtt` source, with what is known of modbee's events.

use std::borrow::Cow;
use std::num::NonZeroU32;
use std::time::Duration;

use jiff::Timestamp;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::Deserialize;
use serde_json::json;
use thadam_mqtt::{Dialect, FeedConfig, Review, SessionStart};
use thadam_plugin::message::Message;
use thadam_plugin::{Monitor, Setup, Source, SourceConfig};
use tokio::time::Instant;

use crate::backlog::Backlog;
use crate::event::ClientEvent;

/// How many messages modbee queues for a client, unless its config says otherwise.
const DEFAULT_QUEUE: u32 = 64;

/// Acknowledgements that take this long, as when the WAL is full, let the broker's queue fill.
const STALL: Duration = Duration::from_secs(1);

const POSSIBLE_OVERFLOWS: &str = "possible_overflows";

/// The `config` block of a `modbee_events` source.
#[derive(Deserialize)]
#[serde(transparent)]
pub struct ModbeeEventsConfig(FeedConfig);

/// By hand, since a derived schema would only refer to the keys, and not list them.
impl JsonSchema for ModbeeEventsConfig {
    fn schema_name() -> Cow<'static, str> {
        "ModbeeEventsConfig".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let about = "Captures the client events of a modbee broker, from `$modbee/events/#`.";
        let mut schema = FeedConfig::json_schema(generator);
        schema.insert("description".to_owned(), about.into());
        schema
    }
}

impl SourceConfig for ModbeeEventsConfig {
    const KIND: &'static str = "modbee_events";

    fn build(self, setup: &mut Setup<'_>) -> Option<Box<dyn Source>> {
        setup.dataset_defaults(json!({
            "identity": { "event": "{/event}", "clientid": "{/clientid}" },
            "time": { "field": "/time", "unit": "ms" },
        }));
        let monitor = setup.monitor();
        monitor.count_loss(POSSIBLE_OVERFLOWS, 0);
        let modbee = Modbee {
            broker_queue: self.0.broker_queue().map_or(DEFAULT_QUEUE, NonZeroU32::get).into(),
            monitor,
            unacknowledged: None,
            backlog: None,
            had_overflow: false,
            round_trip: Duration::ZERO,
            fault: None,
            gap: String::new(),
        };
        self.0.build(setup, "$modbee/events/#", modbee)
    }
}

struct Modbee {
    broker_queue: u64,
    monitor: Monitor,
    unacknowledged: Option<Unacknowledged>,
    /// From when the source falls behind until it has caught up.
    backlog: Option<Backlog>,
    /// The backlog is the rest of one that may have overflowed.
    had_overflow: bool,
    round_trip: Duration,
    fault: Option<String>,
    gap: String,
}

struct Unacknowledged {
    since: Instant,
    messages: u64,
    last_event_time: Option<Timestamp>,
}

impl Modbee {
    fn fall_behind(&mut self, now: Instant) {
        let received = self.backlog.as_ref().map_or(0, Backlog::received);
        self.backlog = Some(Backlog::new(received, now, self.round_trip));
    }

    fn may_have_overflowed(&self, backlog: u64) -> bool {
        backlog >= self.broker_queue || self.had_overflow && backlog > 0
    }

    fn judge(&mut self, backlog: u64) -> Review {
        self.backlog = None;
        let may_have_overflowed = self.may_have_overflowed(backlog);
        self.had_overflow = false;
        self.monitor.count_loss(POSSIBLE_OVERFLOWS, may_have_overflowed.into());
        self.monitor.detail("last_backlog", backlog.to_string());
        if !may_have_overflowed {
            return Review::Complete;
        }
        tracing::warn!(
            "the broker's queue of {} events may have overflowed, so a gap is recorded; \
             raise the broker's limit on queued messages, \
             and set `broker_queue` to it",
            self.broker_queue
        );
        Review::Gap
    }
}

impl Dialect for Modbee {
    const REFUSAL_ADVICE: &'static str = "reading modbee's events takes an admin login, so set `username` and `password_file` to one";

    fn inspect<'a>(&'a mut self, message: Message<'a>) -> Message<'a> {
        let unacknowledged = self.unacknowledged.get_or_insert_with(|| Unacknowledged {
            since: Instant::now(),
            messages: 0,
            last_event_time: None,
        });
        unacknowledged.messages += 1;
        match ClientEvent::parse(message.payload) {
            Ok(Some(event)) => unacknowledged.last_event_time = Some(event.time),
            Ok(None) => {}
            Err(fault) if message.fault.is_none() => {
                return message.with_fault(self.fault.insert(fault));
            }
            Err(_) => {}
        }
        message
    }

    fn gap(&mut self) -> Option<Message<'_>> {
        // Whatever went missing before this, the gap stands for it too.
        self.backlog = None;
        self.unacknowledged = None;
        self.gap = json!({ "event": "gap", "time": Timestamp::now().as_millisecond() }).to_string();
        Some(Message::new("$modbee/events/gap", self.gap.as_bytes()).as_uncertain())
    }

    fn connected(&mut self, session: SessionStart, took: Duration) {
        self.round_trip = took;
        self.had_overflow = session == SessionStart::ResumedAfterGap;
        if session != SessionStart::New {
            self.fall_behind(Instant::now());
        }
    }

    fn suspects_gap(&self) -> bool {
        let more = self.unacknowledged.as_ref().map_or(0, |pending| pending.messages);
        self.backlog
            .as_ref()
            .is_some_and(|backlog| self.may_have_overflowed(backlog.received() + more))
    }

    fn review(&mut self) -> Review {
        let now = Instant::now();
        if let Some(taken) = self.unacknowledged.take() {
            if now - taken.since >= STALL {
                self.fall_behind(now);
            }
            if let Some(backlog) = &mut self.backlog {
                backlog.add(taken.messages, taken.last_event_time, now);
            }
        }
        let Some(backlog) = &self.backlog else { return Review::Complete };
        match backlog.length(now) {
            Some(length) => self.judge(length),
            None => Review::AskAgainAt(backlog.deadline()),
        }
    }
}
