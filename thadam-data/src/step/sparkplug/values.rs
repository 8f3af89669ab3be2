//! Writes a metric's value as JSON.

use super::catalog::{Catalog, DEEPEST, Problem, resolve};
use super::datatype::{self, Scalar, Shape};
use super::payload::{Metric, Typed, Value, metrics_in, properties_in};
use super::protobuf::{Broken, CUT_SHORT, Fields};
use crate::json::value::write_string;
use crate::json::write::{write_bytes, write_float, write_integer};
use crate::quality::Quality;
use crate::time::{Time, TimeWriter};

/// The most JSON that one metric may give. A byte of a boolean array gives up to 48.
const MOST_BYTES: usize = 16 << 20;

pub(super) const OTHER_TYPE: Broken = "its value is not of its datatype";

pub(super) struct ValueWriter<'a> {
    pub json: &'a mut Vec<u8>,
    /// The worst of the metric and of its template's members.
    pub quality: Quality,
    times: &'a mut TimeWriter,
    limit: usize,
    depth: usize,
}

impl<'a> ValueWriter<'a> {
    /// For one metric.
    pub fn new(json: &'a mut Vec<u8>, times: &'a mut TimeWriter) -> Self {
        Self { limit: json.len() + MOST_BYTES, json, quality: Quality::Good, times, depth: 0 }
    }

    /// Writes the value of a metric or of a template's member, and takes in its quality.
    #[inline]
    pub fn metric(
        &mut self,
        metric: &Metric<'_>,
        datatype: u64,
        members: Option<&Catalog>,
    ) -> Result<(), Problem> {
        if !metric.properties.is_empty() {
            self.quality.lower_to(stated_quality(metric.properties)?);
        }
        if let Value::Absent = metric.value {
            // It does not say that it is null.
            self.quality.lower_to(Quality::Uncertain);
        }
        self.value(Typed { datatype, value: metric.value }, members)?;
        Ok(self.check_size()?)
    }

    /// Writes properties or parameters as an object. They only describe a reading, so one that cannot
    /// be read is null.
    pub fn pairs<'b>(
        &mut self,
        pairs: impl Iterator<Item = Result<(&'b [u8], Typed<'b>), Broken>>,
    ) -> Result<(), Problem> {
        self.nest(*b"{}", pairs, |it, pair| {
            let (name, Typed { datatype, value }) = pair?;
            it.key(name)?;
            let datatype = if datatype == 0 { datatype::implied_by(value) } else { datatype };
            let (start, depth) = (it.json.len(), it.depth);
            if it.value(Typed { datatype, value }, None).is_err() {
                it.depth = depth;
                it.json.truncate(start);
                it.json.extend_from_slice(b"null");
            }
            Ok(())
        })
    }

    fn value(&mut self, typed: Typed<'_>, members: Option<&Catalog>) -> Result<(), Problem> {
        match (datatype::lookup(typed.datatype).map(|(_, shape)| shape), typed.value) {
            (_, Value::Absent | Value::Null) => self.json.extend_from_slice(b"null"),
            (None, _) if typed.datatype == 0 => return Err(Problem::Undeclared("has no datatype")),
            (None, _) => return Err("its datatype is none of Sparkplug's".into()),
            (Some(Shape::Scalar(scalar)), value) => self.scalar(scalar, value)?,
            (Some(Shape::Array(scalar)), Value::Bytes(bytes)) => self.array(scalar, bytes)?,
            (Some(Shape::Bytes), Value::Bytes(bytes)) => write_bytes(bytes, self.json),
            (Some(Shape::DataSet), Value::DataSet(bytes)) => self.data_set(Fields(bytes))?,
            (Some(Shape::Template), Value::Template(bytes)) => self.template(bytes, members)?,
            (Some(Shape::PropertySet), Value::PropertySet(set)) => {
                self.pairs(properties_in(set))?
            }
            (Some(Shape::PropertySetList), Value::PropertySetList(list)) => {
                let sets = Fields(list).repeated(1);
                self.nest(*b"[]", sets, |it, set| it.pairs(properties_in(set?)))?;
            }
            _ => return Err(OTHER_TYPE.into()),
        }
        Ok(())
    }

    #[inline]
    fn scalar(&mut self, scalar: Scalar, value: Value<'_>) -> Result<(), Broken> {
        match (scalar, value) {
            (Scalar::Signed(bits), Value::Integer(sent)) => {
                write_integer(signed(narrowed(sent, bits)?, bits), self.json);
            }
            (Scalar::Unsigned(bits), Value::Integer(sent)) => {
                write_integer(narrowed(sent, bits)?, self.json);
            }
            (Scalar::Float | Scalar::Double, Value::Float(float)) => self.float(float),
            (Scalar::Float | Scalar::Double, Value::Double(float)) => self.float(float),
            (Scalar::Bool, Value::Bool(true)) => self.json.extend_from_slice(b"true"),
            (Scalar::Bool, Value::Bool(false)) => self.json.extend_from_slice(b"false"),
            (Scalar::Text, Value::Text(text)) => self.text(text)?,
            (Scalar::Time, Value::Integer(sent)) => {
                let time = Time::checked_from_ns(i128::from(sent.cast_signed()) * 1_000_000);
                let time = time.ok_or("its time is outside the years 0 to 9999")?;
                self.json.extend_from_slice(self.times.quoted(time));
            }
            _ => return Err(OTHER_TYPE),
        }
        Ok(())
    }

    #[inline]
    fn float(&mut self, float: impl zmij::Float + Into<f64> + Copy) {
        if !float.into().is_finite() {
            self.quality = Quality::Bad;
        }
        write_float(float, self.json);
    }

    /// Elements are packed little-endian.
    fn array(&mut self, scalar: Scalar, bytes: &[u8]) -> Result<(), Problem> {
        let size = match scalar {
            Scalar::Signed(bits) | Scalar::Unsigned(bits) => bits as usize / 8,
            Scalar::Float => 4,
            Scalar::Double | Scalar::Time => 8,
            Scalar::Bool => return self.booleans(bytes),
            Scalar::Text => {
                let texts = bytes.split_inclusive(|&byte| byte == 0);
                return self.nest(*b"[]", texts, |it, text| {
                    Ok(it.text(text.strip_suffix(&[0]).ok_or(CUT_SHORT)?)?)
                });
            }
        };
        if !bytes.len().is_multiple_of(size) {
            return Err("its array ends within an element".into());
        }
        self.nest(*b"[]", bytes.chunks(size), |it, element| {
            let bits = element.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte));
            let value = match scalar {
                Scalar::Float => Value::Float(f32::from_bits(bits as u32)),
                Scalar::Double => Value::Double(f64::from_bits(bits)),
                _ => Value::Integer(bits),
            };
            Ok(it.scalar(scalar, value)?)
        })
    }

    /// A count, and then a bit for each, highest first.
    fn booleans(&mut self, bytes: &[u8]) -> Result<(), Problem> {
        let (count, bits) = match bytes.split_first_chunk() {
            Some((count, bits)) => (u32::from_le_bytes(*count) as usize, bits),
            None if bytes.is_empty() => (0, bytes),
            None => return Err(CUT_SHORT.into()),
        };
        self.nest(*b"[]", 0..count, |it, index| {
            let byte = bits.get(index / 8).ok_or(CUT_SHORT)?;
            Ok(it.scalar(Scalar::Bool, Value::Bool(byte & (0x80 >> (index % 8)) != 0))?)
        })
    }

    /// An array with an object for each row.
    fn data_set(&mut self, fields: Fields<'_>) -> Result<(), Problem> {
        let names: Vec<&[u8]> = fields.repeated(2).collect::<Result<_, _>>()?;
        let datatypes = fields.numbers(3)?;
        if names.len() != datatypes.len() {
            return Err("its data set does not have one type for each column".into());
        }
        self.nest(*b"[]", fields.repeated(4), |it, row| {
            let cells = Fields(row?).repeated(1);
            if cells.clone().count() != names.len() {
                return Err("a row of its data set does not have one value for each column".into());
            }
            let columns = names.iter().zip(&datatypes);
            it.nest(*b"{}", columns.zip(cells), |it, ((name, &datatype), cell)| {
                it.key(name)?;
                it.value(Typed { datatype, value: Value::of_cell(cell?)? }, None)
            })
        })
    }

    /// An object of the members that were sent.
    fn template(&mut self, bytes: &[u8], members: Option<&Catalog>) -> Result<(), Problem> {
        self.nest(*b"{}", metrics_in(bytes), |it, member| {
            let member = member?;
            let resolved = resolve(&member, members).map_err(of_member)?;
            it.key(resolved.name.as_bytes())?;
            it.metric(&member, resolved.datatype, resolved.members).map_err(of_member)
        })
    }

    fn nest<T>(
        &mut self,
        [open, close]: [u8; 2],
        items: impl Iterator<Item = T>,
        mut write: impl FnMut(&mut Self, T) -> Result<(), Problem>,
    ) -> Result<(), Problem> {
        if self.depth == DEEPEST {
            return Err("it nests deeper than the limit of 16 levels".into());
        }
        self.depth += 1;
        self.json.push(open);
        for item in items {
            write(self, item)?;
            self.json.push(b',');
            self.check_size()?;
        }
        self.json.pop_if(|last| *last == b',');
        self.json.push(close);
        self.depth -= 1;
        Ok(())
    }

    fn key(&mut self, name: &[u8]) -> Result<(), Broken> {
        self.text(name)?;
        self.json.push(b':');
        Ok(())
    }

    pub fn text(&mut self, text: &[u8]) -> Result<(), Broken> {
        write_string(str::from_utf8(text).or(Err("it holds text that is not UTF-8"))?, self.json);
        Ok(())
    }

    #[inline]
    fn check_size(&self) -> Result<(), Broken> {
        if self.json.len() <= self.limit { Ok(()) } else { Err("it takes over 16 MiB as JSON") }
    }
}

fn of_member(problem: Problem) -> Problem {
    match problem {
        Problem::Undeclared(_) => Problem::Undeclared("has a member of unknown name or datatype"),
        broken => broken,
    }
}

/// The low `bits` of what was sent. Encoders extend a top bit of 1 to 32 bits, to 64, or not at all.
#[inline]
fn narrowed(sent: u64, bits: u32) -> Result<u64, Broken> {
    let low = sent & (u64::MAX >> (u64::BITS - bits));
    let extended = signed(low, bits).cast_unsigned();
    let fits = [low, extended, extended & u64::from(u32::MAX)].contains(&sent);
    if fits { Ok(low) } else { Err("its value is too large for its datatype") }
}

#[inline]
fn signed(low: u64, bits: u32) -> i64 {
    let unused = u64::BITS - bits;
    (low << unused).cast_signed() >> unused
}

/// Sparkplug knows 0 (bad), 192 (good) and 500 (stale). OPC's and Ignition's other codes for doubt lie
/// around those two, and their codes for bad outside them.
fn stated_quality(properties: &[u8]) -> Result<Quality, Broken> {
    properties_in(properties).try_fold(Quality::Good, |quality, property| {
        let (name, Typed { value, .. }) = property?;
        Ok(match value {
            _ if !name.eq_ignore_ascii_case(b"Quality") => quality,
            Value::Absent | Value::Integer(192) => quality,
            Value::Integer(..64 | 512..) => Quality::Bad,
            _ => quality.max(Quality::Uncertain),
        })
    })
}
