//! `silence`: tells when a key has stopped sending, and when it is back.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::config::SilenceConfig;
use super::contract::{Clock, Closing, Step};
use super::output::{Emitter, NewEvent};
use crate::event::Event;
use crate::id::EventId;
use crate::quality::Quality;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct LastEvent {
    last: u128,
    is_silent: bool,
}

impl Step for SilenceConfig {
    type State = LastEvent;

    fn push(&self, last_event: &mut LastEvent, event: &Event<'_>, _: Clock, out: &mut Emitter<'_>) {
        if last_event.is_silent {
            report(event.id, false, out);
        }
        *last_event = LastEvent { last: event.id.0, is_silent: false };
    }

    fn quiet_after(&self) -> Option<Duration> {
        Some(self.after.0)
    }

    fn close(&self, last_event: &mut LastEvent, why: Closing, out: &mut Emitter<'_>) {
        if why == Closing::Quiet {
            last_event.is_silent = true;
            report(EventId(last_event.last), true, out);
        }
    }
}

fn report(cause: EventId, is_silent: bool, out: &mut Emitter<'_>) {
    let event =
        NewEvent { cause: (cause, Some(is_silent.into())), time: None, quality: Quality::Good };
    let member: &[u8] = if is_silent { b",\"silent\":true" } else { b",\"silent\":false" };
    out.give(event, |envelope| envelope.extend_from_slice(member));
}
