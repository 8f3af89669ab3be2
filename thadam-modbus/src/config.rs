//! The source's config. The doc comments here are the configuration reference.

use std::collections::HashSet;
use std::fmt::Display;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use thadam_plugin::message::OWN_TOPICS;
use thadam_plugin::units::Span;
use thadam_plugin::{Setup, Source, SourceConfig};

use crate::address::{Block, MOST_REGISTERS, Table};
use crate::client::Client;
use crate::link::{Endpoint, SerialConfig};
use crate::protocol::{Limits, Plan, Unit};
use crate::record::{Order, Point, PointFormat, ValueLayout, ValueType};
use crate::source::ModbusSource;

const MILLISECOND: Span = Span(Duration::from_millis(1));
const MINUTE: Span = Span::seconds(60);
const MOST_TOPIC_BYTES: usize = 1024;

/// Polls the units of one Modbus bus, and stores their registers as they came. It never writes.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ModbusConfig {
    /// `tcp://HOST[:PORT]`, or `rtu+tcp://HOST[:PORT]` for a converter that passes RTU frames on as
    /// they are. The port is 502 if left out.
    url: Option<String>,
    /// In place of `url`: a serial port, for RTU.
    serial: Option<SerialConfig>,
    /// How often each unit is polled.
    #[serde(default = "one_second")]
    every: Span,
    /// How long a request waits for the next byte of its reply.
    #[serde(default = "one_second")]
    timeout: Span,
    /// The least time before a request, since the last reply or since connecting.
    #[serde(default = "no_pause")]
    pause: Span,
    /// The most registers in one request. Sixteen coils or discrete inputs count as one.
    #[serde(default = "most_registers")]
    #[schemars(range(min = 1, max = 125))]
    max_registers: u16,
    /// Points with at most this many unused addresses between them share a request.
    #[serde(default)]
    max_gap: u16,
    /// The devices on the bus, in the order that they are polled.
    units: Vec<UnitConfig>,
}

fn one_second() -> Span {
    Span::seconds(1)
}

fn no_pause() -> Span {
    Span::seconds(0)
}

fn most_registers() -> u16 {
    MOST_REGISTERS
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "ModbusUnit")]
struct UnitConfig {
    /// Its number on the bus, which manuals also call the slave id.
    unit: u8,
    /// The topic of its polls, which no other unit may have; `SOURCE/UNIT` if left out.
    topic: Option<String>,
    /// What is read. They are the fields of its records, in this order.
    points: Vec<PointConfig>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "ModbusPoint")]
struct PointConfig {
    /// Its key in the record.
    name: String,
    /// The table's digit, and then a number from 1 in four or five digits: 40001 and 400001 are both
    /// the first holding register.
    #[schemars(extend("type" = ["integer", "string"]))]
    reference: Option<String>,
    /// With `address`, in place of `reference`.
    table: Option<Table>,
    /// The number that goes on the wire, from 0.
    address: Option<u16>,
    /// `u16` if left out; `bool` for a coil, a discrete input or a `bit`.
    #[serde(rename = "type")]
    value_type: Option<ValueType>,
    /// The order of its bytes, with A as the most significant. It holds for every size.
    #[serde(default)]
    order: Order,
    /// One bit of a register, from 0 for the lowest.
    #[schemars(range(max = 15))]
    bit: Option<u8>,
    /// How many registers a `str` takes, each of two characters.
    #[schemars(range(min = 1, max = 125))]
    length: Option<u16>,
}

/// A key, and what is wrong there.
type Mistake = (&'static str, String);

impl SourceConfig for ModbusConfig {
    const KIND: &'static str = "modbus";

    fn build(self, setup: &mut Setup<'_>) -> Option<Box<dyn Source>> {
        let endpoint = self.endpoint(setup);
        let every = setup.checked("every", within(self.every, MILLISECOND..=Span::seconds(86_400)));
        let timeout = setup.checked("timeout", within(self.timeout, MILLISECOND..=MINUTE));
        let pause = setup.checked("pause", within(self.pause, no_pause()..=MINUTE));
        let most = setup.checked("max_registers", within(self.max_registers, 1..=MOST_REGISTERS));
        let limits = Limits { registers: most.unwrap_or(MOST_REGISTERS), gap: self.max_gap };
        if self.units.is_empty() {
            setup.error("units", "name a unit to poll");
        }

        let (mut topics, mut lists, mut checked) = (HashSet::new(), HashSet::new(), Vec::new());
        for (index, unit) in self.units.iter().enumerate() {
            let key = format!("units.{index}");
            if let Some(Err(mistake)) = endpoint.as_ref().map(|it| it.check_unit(unit.unit)) {
                setup.error(&format!("{key}.unit"), mistake);
            }
            let topic = unit.topic(setup.id(), &mut topics);
            let topic = setup.checked(&format!("{key}.topic"), topic);
            let points = unit.points(&key, limits, setup).map(|it| share(it, &mut lists));
            checked.push(topic.zip(points));
        }
        let checked: Vec<(String, Arc<[Point]>)> = checked.into_iter().collect::<Option<_>>()?;

        let polled = checked.iter().zip(&self.units).map(|((topic, points), config)| {
            let plan = Plan::new(points.iter().map(Point::block).collect(), limits);
            (topic.clone(), Unit::new(config.unit, plan))
        });
        let polled = polled.collect();
        setup.dataset_format(Arc::new(PointFormat::new(checked)));
        let client = Client::new(endpoint?, timeout?.0, pause?.0);
        Some(Box::new(ModbusSource::new(client, polled, every?.0, setup.monitor())))
    }
}

impl ModbusConfig {
    fn endpoint(&self, setup: &mut Setup<'_>) -> Option<Endpoint> {
        match (&self.url, &self.serial) {
            (Some(url), None) => setup.checked("url", Endpoint::of_url(url)),
            (None, Some(serial)) => {
                let path = setup.path(&serial.path);
                setup.claim("serial.path", format!("the serial port {}", path.display()));
                setup.checked("serial", Endpoint::of_serial(SerialConfig { path, ..*serial }))
            }
            _ => {
                setup.error("", "give either `url` or `serial`");
                None
            }
        }
    }
}

impl UnitConfig {
    fn topic(&self, source: &str, taken: &mut HashSet<String>) -> Result<String, String> {
        let topic = self.topic.clone().unwrap_or_else(|| format!("{source}/{}", self.unit));
        let is_plain = !topic.contains(|c: char| c.is_control() || c == '+' || c == '#');
        if !is_plain || !(1..=MOST_TOPIC_BYTES).contains(&topic.len()) {
            Err(format!(
                "a topic has 1 to {MOST_TOPIC_BYTES} bytes, and no `+`, `#` or control character"
            ))
        } else if topic.starts_with(OWN_TOPICS) {
            Err(format!("the topics under `{OWN_TOPICS}` are Thadam's own"))
        } else if !taken.insert(topic.clone()) {
            Err("another unit has this topic; each needs its own, by which its points are found"
                .into())
        } else {
            Ok(topic)
        }
    }

    fn points(&self, key: &str, limits: Limits, setup: &mut Setup<'_>) -> Option<Vec<Point>> {
        let mut names = HashSet::new();
        let mut points = Vec::new();
        for (index, config) in self.points.iter().enumerate() {
            let point = match names.insert(&config.name) {
                true => config.check(limits),
                false => Err(("name", format!("the unit already has a point `{}`", config.name))),
            };
            match point {
                Ok(point) => points.push(point),
                Err((inner, mistake)) => {
                    setup.error(&format!("{key}.points.{index}.{inner}"), mistake)
                }
            }
        }
        if self.points.is_empty() {
            setup.error(&format!("{key}.points"), "name a point to read");
        }
        (points.len() == self.points.len()).then_some(points)
    }
}

impl PointConfig {
    fn check(&self, limits: Limits) -> Result<Point, Mistake> {
        let place = if self.reference.is_some() { "reference" } else { "address" };
        let first = Block::locate(self.reference.as_deref(), self.table, self.address)
            .map_err(|mistake| (place, mistake))?;
        let in_bits = first.table.holds_bits();
        let implied = if in_bits || self.bit.is_some() { ValueType::Bool } else { ValueType::U16 };
        let value_type = self.value_type.unwrap_or(implied);
        let (is_bool, is_text) = (value_type == ValueType::Bool, value_type == ValueType::Str);
        let count = self.length.unwrap_or(value_type.registers());
        let rules = [
            ("name", self.name.is_empty(), "a point needs a name"),
            (
                "name",
                self.name.starts_with('_'),
                "names that start with `_` are built in; rename it",
            ),
            ("type", in_bits && !is_bool, "a coil or a discrete input is a `bool`"),
            ("bit", in_bits && self.bit.is_some(), "`bit` is for a register"),
            ("order", in_bits && self.order != Order::Abcd, "`order` is for registers"),
            ("type", self.bit.is_some() && !is_bool, "one `bit` is a `bool`"),
            ("bit", self.bit > Some(15), "a register has the bits 0 to 15"),
            (
                "length",
                is_text && self.length.unwrap_or(0) == 0,
                "a `str` needs a `length`, in registers",
            ),
            ("length", !is_text && self.length.is_some(), "`length` is for a `str`"),
            (
                "type",
                count > limits.registers,
                "it takes more than `max_registers`, and no value is read in parts",
            ),
        ];
        if let Some((key, _, mistake)) = rules.into_iter().find(|(_, is_broken, _)| *is_broken) {
            return Err((key, mistake.to_owned()));
        }
        let block = first.with_count(count);
        let block = block.ok_or((place, "it runs beyond the table's last address".to_owned()))?;
        Ok(Point::new(
            &self.name,
            block,
            ValueLayout { value_type, order: self.order, bit: self.bit },
        ))
    }
}

/// Units of one model keep one list between them.
fn share(points: Vec<Point>, lists: &mut HashSet<Arc<[Point]>>) -> Arc<[Point]> {
    let list = lists.get(&*points).cloned().unwrap_or_else(|| points.into());
    lists.insert(Arc::clone(&list));
    list
}

fn within<T: PartialOrd + Display>(value: T, range: RangeInclusive<T>) -> Result<T, String> {
    match range.contains(&value) {
        true => Ok(value),
        false => Err(format!("expected {} to {}", range.start(), range.end())),
    }
}
