//! Sparkplug's protobuf messages, by their field numbers. Unknown fields are skipped.

use std::io::Read;

use flate2::read::{GzDecoder, ZlibDecoder};

use super::protobuf::{Broken, Fields, WRONG_WIRE_TYPE, Wire};
use crate::compression::MAX_INFLATED_BYTES;

/// The `uuid` of a payload whose `body` is the real one.
const COMPRESSED: &[u8] = b"SPBV1.0_COMPRESSED";

/// A value as it is sent. What it means depends on its datatype.
#[derive(Clone, Copy, Default)]
pub(super) enum Value<'a> {
    #[default]
    Absent,
    Null,
    /// From the field of 32 bits or that of 64: encoders differ in which they use.
    Integer(u64),
    Float(f32),
    Double(f64),
    Bool(bool),
    Text(&'a [u8]),
    Bytes(&'a [u8]),
    DataSet(&'a [u8]),
    Template(&'a [u8]),
    PropertySet(&'a [u8]),
    PropertySetList(&'a [u8]),
}

impl<'a> Value<'a> {
    /// Every message that holds a value has these six fields in a row. `index` counts from 0.
    #[inline]
    fn scalar(index: u64, wire: Wire<'a>) -> Result<Self, Broken> {
        Ok(match (index, wire) {
            (0 | 1, Wire::Varint(number)) => Self::Integer(number),
            (2, Wire::Fixed32(bits)) => Self::Float(f32::from_bits(bits)),
            (3, Wire::Fixed64(bits)) => Self::Double(f64::from_bits(bits)),
            (4, Wire::Varint(number)) => Self::Bool(number != 0),
            (5, Wire::Bytes(text)) => Self::Text(text),
            _ => return Err(WRONG_WIRE_TYPE),
        })
    }

    /// One element of a data set's row.
    pub fn of_cell(bytes: &'a [u8]) -> Result<Self, Broken> {
        Fields(bytes).try_fold(Self::Absent, |value, field| match field? {
            (number @ 1..=6, wire) => Self::scalar(number - 1, wire),
            _ => Ok(value),
        })
    }
}

#[derive(Clone, Copy, Default)]
pub(super) struct Payload<'a> {
    bytes: &'a [u8],
    pub timestamp: Option<u64>,
    pub seq: Option<u64>,
    uuid: &'a [u8],
    body: &'a [u8],
}

impl<'a> Payload<'a> {
    /// One that is compressed is inflated into `inflated`.
    pub fn read(bytes: &'a [u8], inflated: &'a mut Vec<u8>) -> Result<Self, Broken> {
        let outer = Self::read_plain(bytes)?;
        if outer.uuid != COMPRESSED {
            return Ok(outer);
        }
        let body: &mut dyn Read = match outer.value_of("algorithm")? {
            Value::Text(name) if name.eq_ignore_ascii_case(b"GZIP") => {
                &mut GzDecoder::new(outer.body)
            }
            Value::Text(name) if !name.eq_ignore_ascii_case(b"DEFLATE") => {
                return Err("its `algorithm` is neither GZIP nor DEFLATE");
            }
            _ => &mut ZlibDecoder::new(outer.body),
        };
        inflated.clear();
        match body.take(MAX_INFLATED_BYTES as u64 + 1).read_to_end(inflated) {
            Ok(..=MAX_INFLATED_BYTES) => {}
            Ok(_) => return Err("its body inflates to over 16 MiB"),
            Err(_) => return Err("its compressed body is damaged"),
        }
        let inner = Self::read_plain(inflated)?;
        Ok(Self { seq: inner.seq.or(outer.seq), ..inner })
    }

    fn read_plain(bytes: &'a [u8]) -> Result<Self, Broken> {
        let mut payload = Self { bytes, ..Self::default() };
        for field in Fields(bytes) {
            match field? {
                (1, wire) => payload.timestamp = Some(wire.varint()?),
                (3, wire) => payload.seq = Some(wire.varint()?),
                (4, wire) => payload.uuid = wire.bytes()?,
                (5, wire) => payload.body = wire.bytes()?,
                _ => {}
            }
        }
        Ok(payload)
    }

    pub fn metrics(&self) -> impl Iterator<Item = Result<Metric<'a>, Broken>> + use<'a> {
        metrics_in(self.bytes)
    }

    /// The number that ties a node's death to its birth.
    pub fn bd_seq(&self) -> Result<Option<u64>, Broken> {
        Ok(if let Value::Integer(number) = self.value_of("bdSeq")? { Some(number) } else { None })
    }

    fn value_of(&self, name: &str) -> Result<Value<'a>, Broken> {
        self.metrics().try_fold(Value::Absent, |found, metric| {
            metric.map(|metric| if metric.name == name.as_bytes() { metric.value } else { found })
        })
    }
}

/// A payload and a template both have their metrics in field 2.
pub(super) fn metrics_in(bytes: &[u8]) -> impl Iterator<Item = Result<Metric<'_>, Broken>> {
    Fields(bytes).repeated(2).map(|metric| Metric::read(metric?))
}

#[derive(Clone, Copy, Default)]
pub(super) struct Metric<'a> {
    /// Empty if it has none.
    pub name: &'a [u8],
    pub alias: Option<u64>,
    pub timestamp: Option<u64>,
    /// 0 if it has none.
    pub datatype: u64,
    pub is_historical: bool,
    pub is_transient: bool,
    pub properties: &'a [u8],
    pub value: Value<'a>,
}

impl<'a> Metric<'a> {
    #[inline]
    fn read(bytes: &'a [u8]) -> Result<Self, Broken> {
        let (mut metric, mut is_null) = (Self::default(), false);
        for field in Fields(bytes) {
            match field? {
                (1, wire) => metric.name = wire.bytes()?,
                (2, wire) => metric.alias = Some(wire.varint()?),
                (3, wire) => metric.timestamp = Some(wire.varint()?),
                (4, wire) => metric.datatype = wire.varint()?,
                (5, wire) => metric.is_historical = wire.varint()? != 0,
                (6, wire) => metric.is_transient = wire.varint()? != 0,
                (7, wire) => is_null = wire.varint()? != 0,
                (9, wire) => metric.properties = wire.bytes()?,
                (number @ 10..=15, wire) => metric.value = Value::scalar(number - 10, wire)?,
                (16, wire) => metric.value = Value::Bytes(wire.bytes()?),
                (17, wire) => metric.value = Value::DataSet(wire.bytes()?),
                (18, wire) => metric.value = Value::Template(wire.bytes()?),
                _ => {}
            }
        }
        if is_null {
            metric.value = Value::Null;
        }
        Ok(metric)
    }

    /// Whether it describes a kind of template. Its values are then defaults, and no readings.
    #[inline]
    pub fn is_definition(&self) -> bool {
        let Value::Template(template) = self.value else { return false };
        Fields(template).any(|field| matches!(field, Ok((5, Wire::Varint(1..)))))
    }
}

/// A property's value, or a template's parameter.
#[derive(Clone, Copy, Default)]
pub(super) struct Typed<'a> {
    pub datatype: u64,
    pub value: Value<'a>,
}

/// The names and values of a property set.
pub(super) fn properties_in(
    set: &[u8],
) -> impl Iterator<Item = Result<(&[u8], Typed<'_>), Broken>> {
    Fields(set).repeated(1).zip(Fields(set).repeated(2)).map(|(name, bytes)| {
        let mut typed = Typed::default();
        for field in Fields(bytes?) {
            match field? {
                (1, wire) => typed.datatype = wire.varint()?,
                (number @ 3..=8, wire) => typed.value = Value::scalar(number - 3, wire)?,
                (9, wire) => typed.value = Value::PropertySet(wire.bytes()?),
                (10, wire) => typed.value = Value::PropertySetList(wire.bytes()?),
                _ => {}
            }
        }
        Ok((name?, typed))
    })
}

/// The names and values of a template's parameters.
pub(super) fn parameters_in(
    template: &[u8],
) -> impl Iterator<Item = Result<(&[u8], Typed<'_>), Broken>> {
    Fields(template).repeated(3).map(|bytes| {
        let (mut name, mut typed) = (&[][..], Typed::default());
        for field in Fields(bytes?) {
            match field? {
                (1, wire) => name = wire.bytes()?,
                (2, wire) => typed.datatype = wire.varint()?,
                (number @ 3..=8, wire) => typed.value = Value::scalar(number - 3, wire)?,
                _ => {}
            }
        }
        Ok((name, typed))
    })
}
