//! Turns the values that the scanner found into JSON of their fields' types.

use std::ops::RangeInclusive;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_PAD_INDIFFERENT;

use super::config::Encoding;
use super::fields::{Conversion, FieldRule, HiddenBy, Limits, RecordRule, Verbatim};
use super::size::SizeLimit;
use super::time::TimeFormat;
use crate::json::number::{NotScaled, Scaled, is_digits, scale, split_sign};
use crate::json::paths::{NOWHERE, Node, Paths};
use crate::json::scanner::{Scanner, next_element};
use crate::json::value::{Kind, Value, append, enclose_members, excerpt};
use crate::quality::Quality;
use crate::time::{TimeWriter, YEAR_SECONDS};

/// Why a value cannot be converted.
pub(crate) struct ConversionError {
    /// The way to it, such as `.gps.fixes[2]`.
    path: String,
    /// Words that follow its name.
    pub problem: String,
}

impl ConversionError {
    fn new(problem: String) -> Box<Self> {
        Box::new(Self { path: String::new(), problem })
    }

    fn required(field: &FieldRule, state: &str) -> Box<Self> {
        Self::new(format!("is required, but `{}` is {state}", field.from.text))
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

type Written = Result<(), Box<ConversionError>>;

pub(crate) struct Converter<'a> {
    pub json: &'a [u8],
    pub paths: &'a Paths,
    pub scanner: &'a mut Scanner,
    pub times: &'a mut TimeWriter,
    pub captured_ns: i64,
    pub out: &'a mut Vec<u8>,
    /// How large `out` may grow.
    pub size_limit: SizeLimit,
    /// Lowered by each value that fits its type, but cannot be right.
    pub quality: Quality,
}

impl Converter<'_> {
    /// Writes `value` as an object of the record's fields, less those that `is_hidden`.
    pub fn record(
        &mut self,
        record: &RecordRule,
        value: Value,
        is_hidden: &dyn Fn(HiddenBy) -> bool,
    ) -> Written {
        let indexed = value.kind == Kind::Array && record.takes_array;
        if value.kind != Kind::Object && !indexed && !record.takes_any {
            return Err(self.error(value, "is not an object, so it has no fields"));
        }
        let start = self.out.len();
        for field in &record.fields {
            let before = self.out.len();
            field.prefix.write(self.out);
            self.field(field).map_err(|error| error.within(format!(".{}", field.name)))?;
            if field.hidden_by.is_some_and(is_hidden) {
                self.out.truncate(before);
            }
            self.check_size()?;
        }
        enclose_members(start, self.out);
        Ok(())
    }

    /// Most values are of their type already.
    #[inline(always)]
    pub fn field(&mut self, field: &FieldRule) -> Written {
        let value = self.scanner.found[field.from.node];
        if self.copy(&field.verbatim, value) { Ok(()) } else { self.convert_field(field, value) }
    }

    #[inline(always)]
    fn copy(&mut self, verbatim: &Verbatim, value: Value) -> bool {
        let taken = verbatim.takes(value);
        if taken {
            append(&self.json[value.start..], value.end - value.start, self.out);
        }
        taken
    }

    #[inline(never)]
    fn convert_field(&mut self, field: &FieldRule, value: Value) -> Written {
        if !value.is_absent() {
            let start = self.out.len();
            self.convert(&field.conversion, field.limits.as_ref(), value)?;
            // A number that is not finite has become null.
            if field.required && self.out[start..] == *b"null" {
                return Err(ConversionError::required(field, &excerpt(value.bytes(self.json))));
            }
            return Ok(());
        }
        if field.required {
            let state = if value.kind == Kind::Null { "null" } else { "missing" };
            return Err(ConversionError::required(field, state));
        }
        // A device that says null has no reading, which a default would make up.
        let default = field.default.as_deref().filter(|_| value.kind == Kind::Missing);
        self.out.extend_from_slice(default.unwrap_or(b"null"));
        Ok(())
    }

    fn convert(
        &mut self,
        conversion: &Conversion,
        limits: Option<&Limits>,
        value: Value,
    ) -> Written {
        let (json, start) = (self.json, self.out.len());
        let converted = match (conversion, value.kind) {
            (_, Kind::Null) => {
                self.out.extend_from_slice(b"null");
                return Ok(());
            }
            _ if limits.is_some() && self.copy(&Verbatim::of(conversion), value) => Ok(()),
            (Conversion::List(element, node), Kind::Array) => {
                return self.list(element, *node, limits, value);
            }
            (Conversion::Record(record), _) => return self.record(record, value, &|_| false),
            (Conversion::Integer(range), _) => return self.integer(range, limits, value),
            (Conversion::Json, _) => {
                let copied = self.scanner.copy(self.paths, NOWHERE, json, value.start, self.out);
                copied.map(drop).map_err(|_| "is not JSON")
            }
            (Conversion::F32 | Conversion::F64, _) => {
                self.float(matches!(conversion, Conversion::F32), value)
            }
            (Conversion::Bytes(encoding), Kind::String) => self.bytes(*encoding, value),
            (Conversion::Time(format), _) => self.time(format, value),
            (Conversion::Bool, _) => Err("is not true or false"),
            (Conversion::Str | Conversion::Bytes(_), _) => Err("is not a string"),
            (Conversion::List(..), _) => Err("is not an array"),
        };
        converted.map_err(|problem| self.error(value, problem))?;
        self.check_limits(limits, start);
        Ok(())
    }

    fn list(
        &mut self,
        element: &Conversion,
        node: Node,
        limits: Option<&Limits>,
        list: Value,
    ) -> Written {
        self.out.push(b'[');
        let verbatim = if limits.is_none() { Verbatim::of(element) } else { Verbatim::default() };
        let (mut at, mut index) = (list.start + 1, 0);
        while let Some(start) = next_element(self.json, at) {
            if index > 0 {
                self.out.push(b',');
            }
            let scanned = self.scanner.scan(self.paths, node, self.json, start);
            let value = scanned.map_err(|_| self.error(list, "is not JSON"))?;
            if !self.copy(&verbatim, value) {
                self.convert(element, limits, value)
                    .map_err(|error| error.within(format!("[{index}]")))?;
            }
            self.check_size()?;
            at = value.end;
            index += 1;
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
                self.check_limits(limits, start);
                return Ok(());
            }
            Err(NotScaled::NotANumber) => "is not a number".to_owned(),
            Ok(Scaled { exact: false, .. }) => "is not a whole number".to_owned(),
            Ok(_) | Err(NotScaled::TooLarge) => {
                let (min, max) = (range.start(), range.end());
                format!("is outside its type's range of {min} to {max}")
            }
        };
        Err(self.error(value, &problem))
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

    fn time(&mut self, format: &TimeFormat, value: Value) -> Result<(), &'static str> {
        let time = format.read(value, self.json, &mut self.scanner.buffer, self.captured_ns)?;
        // A field may hold any date, but one this near 1970 is an unset clock or a wrong `unit`.
        if time.unix_seconds().abs() < YEAR_SECONDS {
            self.quality.lower_to(Quality::Uncertain);
        }
        self.out.extend_from_slice(self.times.quoted(time));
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
    fn check_limits(&mut self, limits: Option<&Limits>, start: usize) {
        if limits.is_some_and(|limits| !limits.admit(&self.out[start..])) {
            self.quality.lower_to(Quality::Bad);
        }
    }

    #[inline(always)]
    fn check_size(&self) -> Written {
        self.size_limit.check(self.out.len()).map_err(ConversionError::new)
    }

    fn error(&self, value: Value, problem: &str) -> Box<ConversionError> {
        ConversionError::new(value.describe(self.json, problem))
    }
}
