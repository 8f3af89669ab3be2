//! `on_change`: passes an event that differs from the last one passed.

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::config::OnChangeConfig;
use super::contract::{Clock, Step, time_of};
use super::output::Emitter;
use crate::event::{Event, FieldValue};

/// The whole numbers that an `f64` tells apart.
const EXACT: u128 = 1 << f64::MANTISSA_DIGITS;

pub(super) struct OnChange {
    fields: Option<Vec<(String, f64)>>,
    heartbeat_ns: Option<u128>,
    values: Vec<Value>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
enum Value {
    Null,
    Number(f64),
    /// A hash of its JSON.
    Other(u64),
}

/// The event that was passed last.
#[derive(Serialize, Deserialize)]
pub(super) struct Passed {
    values: Box<[Value]>,
    quality: u8,
    time_ns: i64,
}

impl OnChange {
    pub fn new(config: &OnChangeConfig) -> Self {
        Self {
            fields: config.fields.clone().map(Vec::from_iter),
            heartbeat_ns: config.heartbeat.map(|span| span.0.as_nanos()),
            values: Vec::new(),
        }
    }

    fn has_changed(&self, before: &[Value]) -> bool {
        let deadband = |index: usize| self.fields.as_ref().map_or(0.0, |fields| fields[index].1);
        self.values.iter().zip(before).enumerate().any(|(index, pair)| match pair {
            (Value::Number(now), Value::Number(before)) if deadband(index) > 0.0 => {
                // In binary, 20.1 - 20.0 is a hair more than 0.1.
                let rounding = 2.0 * f64::EPSILON * now.abs().max(before.abs());
                (now - before).abs() > deadband(index) + rounding
            }
            (now, before) => now != before,
        })
    }
}

impl Step for OnChange {
    type State = Option<Passed>;

    fn read(&mut self, event: &Event<'_>) -> Result<(), String> {
        self.values.clear();
        let Some(fields) = &self.fields else {
            self.values.push(Value::Other(xxh3_64(event.record()?)));
            return Ok(());
        };
        self.values.resize(fields.len(), Value::Null);
        for field in event.fields() {
            let Some(index) = fields.iter().position(|(name, _)| name == field.name()) else {
                continue;
            };
            self.values[index] = match field.value() {
                FieldValue::Null => Value::Null,
                FieldValue::Float(number) => Value::Number(number),
                FieldValue::Integer(number)
                    if number.unsigned_abs() <= EXACT || fields[index].1 > 0.0 =>
                {
                    Value::Number(number as f64)
                }
                _ => Value::Other(xxh3_64(field.json().as_bytes())),
            };
        }
        Ok(())
    }

    fn push(&self, state: &mut Self::State, event: &Event<'_>, _: Clock, out: &mut Emitter<'_>) {
        let quality = event.quality() as u8;
        let time_ns = time_of(event).clamp(i64::MIN.into(), i64::MAX.into()) as i64;
        match state {
            Some(passed) => {
                // In either direction, so that a clock which was set back stops no heartbeat.
                let apart = u128::from(time_ns.abs_diff(passed.time_ns));
                let is_due = self.heartbeat_ns.is_some_and(|heartbeat| apart >= heartbeat);
                if !is_due && quality == passed.quality && !self.has_changed(&passed.values) {
                    return;
                }
                passed.values.iter_mut().zip(&self.values).for_each(|(old, new)| *old = *new);
                passed.quality = quality;
                passed.time_ns = time_ns;
            }
            None => *state = Some(Passed { values: self.values[..].into(), quality, time_ns }),
        }
        out.pass(event);
    }
}
