//! `aggregate`: one event for each window of time.
//!
//! A key's time is the latest of its events' times, each capped at its capture. A window closes when
//! that passes its end by the grace, or when it has been quiet. An event for a window that has closed
//! opens a *late* one, which only quiet closes.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::config::{AggregateConfig, Function};
use super::contract::{Clock, Closing, Step, period_of, time_of};
use super::output::{Emitter, NewEvent};
use crate::event::{Event, FieldValue};
use crate::id::EventId;
use crate::quality::Quality;
use crate::time::Time;

/// Beside those that the grace keeps open, for late events and a clock that is ahead.
const SPARE_WINDOWS: usize = 16;

pub(super) struct Aggregate {
    every: Duration,
    grace: Duration,
    most_windows: usize,
    fields: Vec<Field>,
    /// For each figure: the field that it is of, its function, and its name as a member.
    figures: Vec<(usize, Function, String)>,
}

/// A field, and what the event that was read last has for it.
#[derive(Default)]
struct Field {
    name: String,
    needs_number: bool,
    needs_json: bool,
    is_null: bool,
    number: Option<f64>,
    json: String,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Windows {
    /// Any window before this one has closed.
    open_from: Option<i64>,
    open: Vec<Window>,
}

#[derive(Serialize, Deserialize)]
struct Window {
    period: i64,
    /// The id of its first event, which no other window has.
    first: [u8; 16],
    count: u64,
    heard: u64,
    is_late: bool,
    is_uncertain: bool,
    figures: Box<[Figure]>,
}

#[derive(Clone, Serialize, Deserialize)]
enum Figure {
    None,
    Number { value: f64, count: u64 },
    Json(Box<str>),
}

impl Aggregate {
    pub fn new(config: &AggregateConfig) -> Self {
        let (mut fields, mut figures) = (Vec::new(), Vec::new());
        for (name, functions) in &config.fields {
            for &function in functions {
                let member = serde_json::Value::from(format!("{name}_{}", function.name()));
                figures.push((fields.len(), function, format!(",{member}:")));
            }
            fields.push(Field {
                name: name.clone(),
                needs_number: functions.iter().any(|it| it.needs_a_number()),
                needs_json: functions.iter().any(|it| !it.needs_a_number()),
                ..Field::default()
            });
        }
        let (every, grace) = (config.every.0, config.grace.0);
        let most_windows = grace.div_duration_f64(every).ceil() as usize + SPARE_WINDOWS;
        Self { every, grace, most_windows, fields, figures }
    }

    /// The first window that is still open when a key's time is this.
    fn open_at(&self, time_ns: i128) -> i64 {
        period_of(time_ns - self.grace.as_nanos() as i128, self.every)
    }

    fn add(&self, window: &mut Window, quality: Quality) {
        window.is_uncertain |= quality != Quality::Good;
        if quality == Quality::Bad {
            return;
        }
        window.count += 1;
        for ((field, function, _), figure) in self.figures.iter().zip(&mut window.figures) {
            let Field { is_null: false, number, json, .. } = &self.fields[*field] else { continue };
            match (function, &mut *figure, number) {
                (Function::First, Figure::Json(_), _) => {}
                (Function::Last, Figure::Json(last), _) if **last == *json => {}
                (Function::First | Function::Last, ..) => *figure = Figure::Json(json[..].into()),
                (_, _, None) => {}
                (_, Figure::Number { value, count }, Some(number)) => {
                    *count += 1;
                    *value = match function {
                        Function::Min => value.min(*number),
                        Function::Max => value.max(*number),
                        _ => *value + number,
                    };
                }
                (_, _, Some(number)) => *figure = Figure::Number { value: *number, count: 1 },
            }
        }
    }

    /// Gives the windows that `closes` picks, in the order of their times.
    fn close_some(
        &self,
        windows: &mut Windows,
        out: &mut Emitter<'_>,
        is_cut_short: bool,
        closes: impl Fn(&Window) -> bool,
    ) {
        let present = period_of(out.now_ns.into(), self.every);
        for window in windows.open.extract_if(.., |window| closes(window)) {
            // One from the future says nothing about those before it.
            if window.period <= present {
                windows.open_from = windows.open_from.max(Some(window.period + 1));
            }
            let start = i128::from(window.period) * self.every.as_nanos() as i128;
            let is_uncertain = window.is_uncertain || window.is_late || is_cut_short;
            let event = NewEvent {
                cause: (EventId(u128::from_le_bytes(window.first)), None),
                time: Time::checked_from_ns(start),
                quality: if is_uncertain { Quality::Uncertain } else { Quality::Good },
            };
            out.give(event, |envelope| self.write(&window, envelope));
        }
    }

    fn write(&self, window: &Window, out: &mut Vec<u8>) {
        out.extend_from_slice(b",\"count\":");
        out.extend_from_slice(itoa::Buffer::new().format(window.count).as_bytes());
        for ((_, function, member), figure) in self.figures.iter().zip(&window.figures) {
            let mut digits = zmij::Buffer::new();
            let text = match figure {
                Figure::Json(json) => json,
                Figure::Number { value, count } if value.is_finite() => {
                    let divisor = if *function == Function::Mean { *count as f64 } else { 1.0 };
                    digits.format_finite(value / divisor)
                }
                _ => "null",
            };
            out.extend_from_slice(member.as_bytes());
            out.extend_from_slice(text.as_bytes());
        }
    }
}

impl Step for Aggregate {
    type State = Windows;

    const CLOSES_AT_END: bool = true;

    fn read(&mut self, event: &Event<'_>) -> Result<(), String> {
        self.fields.iter_mut().for_each(|field| field.is_null = true);
        for found in event.fields() {
            let Some(field) = self.fields.iter_mut().find(|it| it.name == found.name()) else {
                continue;
            };
            field.number = match found.value() {
                FieldValue::Null => continue,
                FieldValue::Float(number) => Some(number),
                FieldValue::Integer(number) => Some(number as f64),
                FieldValue::Bool(flag) => Some(flag.into()),
                // It is declared as `json`, as for a gateway's tags, so text is no mistake.
                _ if event.dataset.schema().fields.is_some() => None,
                _ if field.needs_number && event.quality() != Quality::Bad => {
                    return Err(format!(
                        "`{}` is not a number, so `aggregate` has no figure for it; declare it in \
                         the `fields` of dataset `{}`, with a `map` if it needs one",
                        field.name,
                        event.dataset.id()
                    ));
                }
                _ => None,
            };
            field.is_null = false;
            if field.needs_json {
                found.json().clone_into(&mut field.json);
            }
        }
        Ok(())
    }

    fn push(&self, windows: &mut Windows, event: &Event<'_>, clock: Clock, out: &mut Emitter<'_>) {
        self.close_some(windows, out, false, |window| window.heard < clock.quiet_before);

        let (time, captured) = (time_of(event), i128::from(event.captured.time_ns));
        // A key with no state may have lost it within this window.
        let is_uncertain = windows.open_from.is_none()
            && clock.forgot_ns.is_some_and(|forgot| {
                period_of(time.min(captured), self.every) <= period_of(forgot.into(), self.every)
            });
        if windows.open_from > Some(period_of(captured, self.every) + 1) {
            // The box's clock was set back, and the key's time goes with it.
            windows.open_from = None;
        }
        let period = period_of(time, self.every);
        let is_late = Some(period) < windows.open_from;
        let place =
            windows.open.binary_search_by_key(&(period, is_late), |it| (it.period, it.is_late));
        let place = place.unwrap_or_else(|place| {
            let figures = vec![Figure::None; self.figures.len()].into();
            let first = event.id.0.to_le_bytes();
            let window =
                Window { period, first, count: 0, heard: 0, is_late, is_uncertain, figures };
            windows.open.reserve_exact(1);
            windows.open.insert(place, window);
            place
        });
        windows.open[place].heard = clock.now;
        self.add(&mut windows.open[place], event.quality());

        let open_from = self.open_at(time.min(captured));
        windows.open_from = windows.open_from.max(Some(open_from));
        self.close_some(windows, out, false, |window| !window.is_late && window.period < open_from);
        if windows.open.len() > self.most_windows {
            // A late or future one gives way, and not the one that is being filled.
            let present = period_of(captured, self.every);
            let least_needed = windows.open.iter().min_by_key(|it| {
                let is_in_turn = !it.is_late && it.period <= present;
                (is_in_turn, (it.period, it.is_late) == (period, is_late), it.heard)
            });
            let first = least_needed.map(|window| window.first);
            self.close_some(windows, out, true, |window| Some(window.first) == first);
        }
    }

    fn quiet_after(&self) -> Option<Duration> {
        Some(self.every + self.grace)
    }

    fn close(&self, windows: &mut Windows, why: Closing, out: &mut Emitter<'_>) {
        self.close_some(windows, out, why == Closing::CutShort, |_| true);
        windows.open = Vec::new();
    }
}
