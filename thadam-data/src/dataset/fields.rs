//! Declared fields: turns the values that the scanner found into JSON of their types.

use std::ops::RangeInclusive;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_PAD_INDIFFERENT;

use super::config::Encoding;
use super::number::{NotScaled, Number, Scaled, is_digits, scale, split_sign};
use super::paths::{NOWHERE, Node, Paths, Pointer};
use super::scanner::{Scanner, next_element};
use super::time::{TimeFormat, TimeWriter};
use super::value::{Kind, Prefix, Value, append};

/// An `f32` keeps any number of this many digits.
const F32_DIGITS: usize = f32::DIGITS as usize;
/// A number that takes no more bytes than this, and has no exponent, is in range for both floats.
const SHORT_FLOAT: usize = 38;

#[derive(Debug)]
pub(super) struct Record {
    pub fields: Vec<Field>,
    /// A field reads the value itself, so it need not be an object.
    pub takes_any: bool,
    /// A field reads an element by its index.
    pub takes_array: bool,
}

#[derive(Debug)]
pub(super) struct Field {
    pub name: String,
    pub prefix: Prefix,
    pub from: Pointer,
    pub kind: Type,
    pub ready: Ready,
    pub required: bool,
    /// Already of the field's type.
    pub default: Option<Vec<u8>>,
    pub limits: Option<Limits>,
    /// The level, or other member of the envelope, that has the same name.
    pub rival: Option<Rival>,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Rival {
    BuiltIn,
    Level(usize),
}

#[derive(Debug)]
pub(super) enum Type {
    Bool,
    Integer(RangeInclusive<i128>),
    F32,
    F64,
    Str,
    Bytes(Encoding),
    Time(TimeFormat),
    /// Each element is scanned as the value at the node.
    List(Box<Type>, Node),
    Record(Record),
    Json,
}

impl Type {
    pub fn integer(signed: bool, bits: u32) -> Self {
        let max = (1_i128 << (bits - u32::from(signed))) - 1;
        Self::Integer(if signed { -max - 1 } else { 0 }..=max)
    }
}

/// For each kind of value, the length up to which it is of a type as it stands, and is copied.
#[derive(Debug, Default)]
pub(super) struct Ready([usize; Kind::COUNT]);

impl Ready {
    pub fn of(kind: &Type) -> Self {
        let floats = |decimal| {
            [(Kind::Natural, SHORT_FLOAT), (Kind::Negative, SHORT_FLOAT), (Kind::Decimal, decimal)]
        };
        let lengths: &[(Kind, usize)] = match kind {
            Type::Bool => &[(Kind::Bool, usize::MAX)],
            Type::Str => &[(Kind::String, usize::MAX)],
            Type::F32 => &floats(F32_DIGITS + ".".len()),
            Type::F64 => &floats(SHORT_FLOAT),
            Type::Integer(range) => {
                let digits = range.end().ilog10() as usize;
                let negative = if *range.start() < 0 { digits + "-".len() } else { 0 };
                &[(Kind::Natural, digits), (Kind::Negative, negative)]
            }
            _ => &[],
        };
        let mut ready = Self::default();
        lengths.iter().for_each(|&(kind, length)| ready.0[kind as usize] = length);
        ready
    }

    #[inline(always)]
    fn takes(&self, value: Value) -> bool {
        // The range of a missing value may be empty, and must not be taken for that.
        (value.end - value.start).wrapping_sub(1) < self.0[value.kind as usize]
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Limits {
    pub min: Option<Number>,
    pub max: Option<Number>,
}

impl Limits {
    /// `written` is a number, or the `null` of one that is not finite.
    fn admit(self, written: &[u8]) -> bool {
        std::str::from_utf8(written).ok().and_then(Number::parse).is_some_and(|number| {
            !self.min.is_some_and(|min| number.is_below(min))
                && !self.max.is_some_and(|max| max.is_below(number))
        })
    }
}

/// Why a value cannot be converted.
pub(super) struct Misfit {
    /// The way to it, such as `.gps.fixes[2]`.
    path: String,
    /// Words that follow its name.
    pub problem: String,
}

impl Misfit {
    fn new(problem: String) -> Box<Self> {
        Box::new(Self { path: String::new(), problem })
    }

    fn within(mut self: Box<Self>, step: String) -> Box<Self> {
        self.path.insert_str(0, &step);
        self
    }

    pub fn reason(&self) -> String {
        match self.path.strip_prefix('.') {
            Some(path) => format!("field `{path}` {}", self.problem),
            None => format!("the record {}", self.problem),
        }
    }
}

type Written = Result<(), Box<Misfit>>;

pub(super) struct Converter<'a> {
    pub json: &'a [u8],
    pub paths: &'a Paths,
    pub scanner: &'a mut Scanner,
    pub times: &'a mut TimeWriter,
    pub captured_ns: i64,
    pub out: &'a mut Vec<u8>,
    /// A number was outside its `min` and `max`.
    pub out_of_limits: bool,
}

impl Converter<'_> {
    /// Writes `value` as an object of the record's fields, less those whose rival `wins`.
    pub fn record(
        &mut self,
        record: &Record,
        value: Value,
        wins: &dyn Fn(Rival) -> bool,
    ) -> Written {
        let indexed = value.kind == Kind::Array && record.takes_array;
        if value.kind != Kind::Object && !indexed && !record.takes_any {
            return Err(self.misfit(value, "is not an object, so it has no fields"));
        }
        let start = self.out.len();
        for field in &record.fields {
            let before = self.out.len();
            field.prefix.write(self.out);
            self.field(field).map_err(|misfit| misfit.within(format!(".{}", field.name)))?;
            if field.rival.is_some_and(wins) {
                self.out.truncate(before);
            }
        }
        match self.out.get_mut(start) {
            Some(first_comma) => *first_comma = b'{',
            None => self.out.push(b'{'),
        }
        self.out.push(b'}');
        Ok(())
    }

    /// Most values are of their type already.
    #[inline(always)]
    pub fn field(&mut self, field: &Field) -> Written {
        let value = self.scanner.found[field.from.node];
        if self.copy(&field.ready, value) { Ok(()) } else { self.convert_field(field, value) }
    }

    #[inline(always)]
    fn copy(&mut self, ready: &Ready, value: Value) -> bool {
        let taken = ready.takes(value);
        if taken {
            append(&self.json[value.start..], value.end - value.start, self.out);
        }
        taken
    }

    #[inline(never)]
    fn convert_field(&mut self, field: &Field, value: Value) -> Written {
        if !value.is_absent() {
            return self.convert(&field.kind, field.limits.as_ref(), value);
        }
        if field.required {
            let state = if value.kind == Kind::Null { "null" } else { "missing" };
            return Err(Misfit::new(format!("is required, but `{}` is {state}", field.from.text)));
        }
        // A device that says null has no reading, which a default would make up.
        let default = field.default.as_deref().filter(|_| value.kind == Kind::Missing);
        self.out.extend_from_slice(default.unwrap_or(b"null"));
        Ok(())
    }

    fn convert(&mut self, kind: &Type, limits: Option<&Limits>, value: Value) -> Written {
        let (json, start) = (self.json, self.out.len());
        let converted = match (kind, value.kind) {
            (_, Kind::Null) => {
                self.out.extend_from_slice(b"null");
                return Ok(());
            }
            _ if limits.is_some() && self.copy(&Ready::of(kind), value) => Ok(()),
            (Type::List(element, node), Kind::Array) => {
                return self.list(element, *node, limits, value);
            }
            (Type::Record(record), _) => return self.record(record, value, &|_| false),
            (Type::Integer(range), _) => return self.integer(range, limits, value),
            (Type::Json, _) => {
                let copied = self.scanner.copy(self.paths, NOWHERE, json, value.start, self.out);
                copied.map(drop).map_err(|_| "is not JSON")
            }
            (Type::F32 | Type::F64, _) => self.float(matches!(kind, Type::F32), value),
            (Type::Bytes(encoding), Kind::String) => self.bytes(*encoding, value),
            (Type::Time(format), _) => format
                .read(value, json, &mut self.scanner.buffer, self.captured_ns)
                .map(|time| self.out.extend_from_slice(self.times.quoted(time))),
            (Type::Bool, _) => Err("is not true or false"),
            (Type::Str | Type::Bytes(_), _) => Err("is not a string"),
            (Type::List(..), _) => Err("is not an array"),
        };
        converted.map_err(|problem| self.misfit(value, problem))?;
        self.hold_against(limits, start);
        Ok(())
    }

    fn list(
        &mut self,
        element: &Type,
        node: Node,
        limits: Option<&Limits>,
        list: Value,
    ) -> Written {
        self.out.push(b'[');
        let ready = if limits.is_none() { Ready::of(element) } else { Ready::default() };
        let (mut at, mut index) = (list.start + 1, 0);
        while let Some(start) = next_element(self.json, at) {
            if index > 0 {
                self.out.push(b',');
            }
            let scanned = self.scanner.scan(self.paths, node, self.json, start);
            let value = scanned.map_err(|_| self.misfit(list, "is not JSON"))?;
            if !self.copy(&ready, value) {
                self.convert(element, limits, value).map_err(|m| m.within(format!("[{index}]")))?;
            }
            (at, index) = (value.end, index + 1);
        }
        self.out.push(b']');
        Ok(())
    }

    fn integer(
        &mut self,
        range: &RangeInclusive<i128>,
        limits: Option<&Limits>,
        value: Value,
    ) -> Written {
        let start = self.out.len();
        let problem = match scale(value.text(self.json, &mut self.scanner.buffer).trim_ascii(), 0) {
            Ok(Scaled { floor, exact: true }) if range.contains(&floor) => {
                self.out.extend_from_slice(itoa::Buffer::new().format(floor).as_bytes());
                self.hold_against(limits, start);
                return Ok(());
            }
            Err(NotScaled::NotANumber) => "is not a number".to_owned(),
            Ok(Scaled { exact: false, .. }) => "is not a whole number".to_owned(),
            Ok(_) | Err(NotScaled::TooLarge) => {
                let (min, max) = (range.start(), range.end());
                format!("is outside its type's range of {min} to {max}")
            }
        };
        Err(self.misfit(value, &problem))
    }

    fn float(&mut self, single: bool, value: Value) -> Result<(), &'static str> {
        const NOT_A_NUMBER: &str = "is not a number";
        let text = value.text(self.json, &mut self.scanner.buffer).trim_ascii();
        let mut buffer = zmij::Buffer::new();
        let shortest = if single {
            let float: f32 = text.parse().map_err(|_| NOT_A_NUMBER)?;
            float.is_finite().then(|| buffer.format_finite(float))
        } else {
            let float: f64 = text.parse().map_err(|_| NOT_A_NUMBER)?;
            float.is_finite().then(|| buffer.format_finite(float))
        };
        let (negative, unsigned) = split_sign(text);
        let written = match shortest {
            None if unsigned.starts_with(char::is_alphabetic) => "null",
            None => return Err("is too large for its type"),
            // An integer is never rounded.
            Some(_) if is_digits(unsigned) => {
                self.out.extend(negative.then_some(b'-'));
                &unsigned[unsigned.find(|digit| digit != '0').unwrap_or(unsigned.len() - 1)..]
            }
            Some(shortest) => shortest,
        };
        self.out.extend_from_slice(written.as_bytes());
        Ok(())
    }

    fn bytes(&mut self, encoding: Encoding, value: Value) -> Result<(), &'static str> {
        let text = value.text(self.json, &mut self.scanner.buffer);
        self.out.push(b'"');
        let start = self.out.len();
        match encoding {
            Encoding::Hex => {
                const_hex::check(text).map_err(|_| "is not an even number of hex digits")?;
                let digits = text.strip_prefix("0x").or(text.strip_prefix("0X")).unwrap_or(text);
                self.out.extend_from_slice(digits.as_bytes());
                self.out[start..].make_ascii_lowercase();
            }
            Encoding::Base64 => {
                let decoded = STANDARD_PAD_INDIFFERENT.decode_vec(text, self.out);
                decoded.map_err(|_| "is not base64")?;
                // The hex is written behind the bytes, and then takes their place.
                let length = self.out.len() - start;
                self.out.resize(start + 3 * length, 0);
                let (bytes, hex) = self.out[start..].split_at_mut(length);
                const_hex::encode_to_slice(bytes, hex).map_err(|_| "is not base64")?;
                self.out.drain(start..start + length);
            }
        }
        self.out.push(b'"');
        Ok(())
    }

    /// Checks the number that was written from `start` on.
    fn hold_against(&mut self, limits: Option<&Limits>, start: usize) {
        self.out_of_limits |= limits.is_some_and(|limits| !limits.admit(&self.out[start..]));
    }

    fn misfit(&self, value: Value, problem: &str) -> Box<Misfit> {
        Misfit::new(value.misfit(self.json, problem))
    }
}
