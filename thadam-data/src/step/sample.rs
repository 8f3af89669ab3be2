//! `sample`: passes the first event of each period.

use super::config::SampleConfig;
use super::contract::{Clock, Step, period_of, time_of};
use super::output::Emitter;
use crate::event::Event;

impl Step for SampleConfig {
    /// The period of the event that was passed last.
    type State = Option<i64>;

    fn push(&self, last: &mut Self::State, event: &Event<'_>, _: Clock, out: &mut Emitter<'_>) {
        let period = period_of(time_of(event), self.every.0);
        let present = period_of(event.captured.time_ns.into(), self.every.0);
        // One event from the future, or a clock that was set back, must not stop the samples.
        let is_new = |last: i64| period > last || period < last && last > present + 1;
        if last.is_none_or(is_new) {
            *last = Some(period);
            out.pass(event);
        }
    }
}
