//! Turns the values that the scanner found into JSON of their fields' types.

use std::ops::RangeInclusive;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_PAD_INDIFFERENT;

use super::config::Encoding;
use super::fields::{Conversion, FieldRule, HiddenBy, Limits, RecordRule, ValueRules, Verbatim};
use super::size::SizeLimit;
use super::time::TimeFormat;
use crate::buffer::free_if_large;
use crate::expr::{Expression, Scope};
use crate::json::checked::value_at;
use crate::json::embedded;
use crate::json::number::{NotScaled, Scaled, is_digits, scale, split_sign};
use crate::json::paths::{NOWHERE, Node, Paths};
use crate::json::scanner::{Scanner, next_element};
use crate::json::value::{Kind, Value, append, enclose_members, excerpt};
use crate::level::LevelValues;
use crate::message::Message;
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
        let source = field.expr.as_ref().map_or(&field.from.text, |expr| &expr.text);
        Self::new(format!("is required, but `{source}` is {state}"))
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

pub(crate) type Written = Result<(), Box<ConversionError>>;

pub(crate) struct Converter<'a> {
    pub message: &'a Message<'a>,
    pub levels: &'a LevelValues,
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
        let kind = value.kind_within(self.json);
        let indexed = kind == Kind::Array && record.takes_array;
        if kind != Kind::Object && !indexed && !record.takes_any {
            return Err(self.error(value, "is not an object, so it has no fields"));
        }
        let start = self.out.len();
        for field in &record.fields {
            let before = self.out.len();
            field.prefix.write(self.out);
            let value_start = self.out.len();
            self.field(field).map_err(|error| error.within(format!(".{}", field.name)))?;
            if field.hidden_by.is_some_and(is_hidden) {
                self.out.truncate(before);
            } else if let Some(node) = field.noted_at {
                self.note(node, value_start);
            }
            self.check_size()?;
        }
        enclose_members(start, self.out);
        Ok(())
    }

    /// What an expression can read, with the record as far as it is written.
    #[inline]
    pub fn scope(&mut self) -> Scope<'_> {
        let Self { message, json, levels, out, scanner, .. } = self;
        Scope { message, json, levels, record: out, unreadable: &[], scanner }
    }

    /// Notes where the field is that was written from `start` on, and what expressions read in it.
    #[inline(never)]
    fn note(&mut self, node: Node, start: usize) {
        self.scanner.found[node] = value_at(self.out, start);
        let below = &self.paths[node].descendants;
        if !below.is_empty() && self.scanner.scan(self.paths, node, self.out, start).is_err() {
            below.iter().for_each(|&node| self.scanner.found[node] = Value::default());
        }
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
        if !value.is_absent() || field.expr.is_some() {
            let start = self.out.len();
            match &field.expr {
                Some(expr) => self.compute(field, expr)?,
                None => self.convert(&field.conversion, &field.rules, value)?,
            }
            // A number that is not finite has become null, and so may what `map` lists.
            if field.required && self.out[start..] == *b"null" {
                let sent = if value.is_absent() { b"null" } else { value.bytes(self.json) };
                return Err(ConversionError::required(field, &excerpt(sent)));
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

    fn compute(&mut self, field: &FieldRule, expr: &Expression) -> Written {
        self.with_buffer(|this, json| {
            let computed = expr.write(&mut this.scope(), json);
            computed
                .map_err(|problem| ConversionError::new(format!("has an `expr` that {problem}")))?;
            this.within(json, |it| it.convert(&field.conversion, &field.rules, value_at(json, 0)))
        })
    }

    /// Applies `map` and `scale`, and then the type and its limits.
    pub fn convert(
        &mut self,
        conversion: &Conversion,
        rules: &ValueRules,
        value: Value,
    ) -> Written {
        let is_list = matches!(conversion, Conversion::List(..));
        // What `map` gives is an element, but null may stand for a whole list as well.
        if let Some((meant, quality)) = rules.map.get(value, self.json, &mut self.scanner.buffer)
            && (!is_list || meant == b"null")
        {
            self.out.extend_from_slice(meant);
            self.quality.lower_to(*quality);
            return Ok(());
        }
        let Some(scale) = rules.scale.as_ref().filter(|_| !is_list) else {
            return self.typed(conversion, rules, value);
        };
        self.with_buffer(|this, json| {
            let text = value.text(this.json, &mut this.scanner.buffer).trim_ascii();
            match scale.apply(text, json) {
                Ok(true) => this.within(json, |it| it.typed(conversion, rules, value_at(json, 0))),
                Ok(false) => this.typed(conversion, rules, value),
                Err(problem) => Err(this.error(value, problem)),
            }
        })
    }

    fn typed(&mut self, conversion: &Conversion, rules: &ValueRules, value: Value) -> Written {
        let (json, start, limits) = (self.json, self.out.len(), rules.limits.as_ref());
        let converted = match (conversion, value.kind) {
            (_, Kind::Null) => {
                self.out.extend_from_slice(b"null");
                return Ok(());
            }
            (Conversion::List(element, node), Kind::Array) => {
                return self.list(element, *node, rules, value);
            }
            (Conversion::List(..), _) => Err("is not an array"),
            _ if self.copy(&rules.verbatim, value) => Ok(()),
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
            (Conversion::Bool, _) => self.bool(value),
            (
                Conversion::Str,
                Kind::Natural | Kind::Negative | Kind::Decimal | Kind::Scientific,
            ) => {
                self.out.push(b'"');
                self.out.extend_from_slice(value.bytes(json));
                self.out.push(b'"');
                Ok(())
            }
            (Conversion::Str | Conversion::Bytes(_), _) => Err("is not a string"),
        };
        converted.map_err(|problem| self.error(value, problem))?;
        self.check_limits(limits, start);
        Ok(())
    }

    fn list(
        &mut self,
        element: &Conversion,
        node: Node,
        rules: &ValueRules,
        list: Value,
    ) -> Written {
        self.out.push(b'[');
        let verbatim = rules.untouched(element);
        let (mut at, mut index) = (list.start + 1, 0);
        while let Some(start) = next_element(self.json, at) {
            if index > 0 {
                self.out.push(b',');
            }
            let scanned = self.scanner.scan(self.paths, node, self.json, start);
            let value = scanned.map_err(|_| self.error(list, "is not JSON"))?;
            if !self.copy(&verbatim, value) {
                self.element(element, node, rules, value)
                    .map_err(|error| error.within(format!("[{index}]")))?;
            }
            self.check_size()?;
            at = value.end;
            index += 1;
        }
        self.out.push(b']');
        Ok(())
    }

    fn element(
        &mut self,
        element: &Conversion,
        node: Node,
        rules: &ValueRules,
        value: Value,
    ) -> Written {
        if !embedded::is_any(self.scanner, self.paths, node) {
            return self.convert(element, rules, value);
        }
        // No pointer leads out of a list's element, so a copy of that alone will do.
        self.with_buffer(|this, json| {
            json.extend_from_slice(value.bytes(this.json));
            let scanned = this.scanner.scan(this.paths, node, json, 0);
            let copy = scanned.map_err(|_| this.error(value, "is not JSON"))?;
            let opened = embedded::open(this.scanner, this.paths, node, b"", json);
            opened.map_err(|error| {
                ConversionError::new(format!("cannot be read: {}", error.reason))
            })?;
            this.within(json, |it| it.convert(element, rules, copy))
        })
    }

    /// Lends an empty buffer to `work`.
    #[inline]
    fn with_buffer(&mut self, work: impl FnOnce(&mut Self, &mut Vec<u8>) -> Written) -> Written {
        let mut buffer = self.scanner.spare_buffers.pop().unwrap_or_default();
        let written = work(self, &mut buffer);
        free_if_large(&mut buffer);
        buffer.clear();
        self.scanner.spare_buffers.push(buffer);
        written
    }

    /// Does `work` on values that are placed in another text.
    #[inline]
    fn within(&mut self, json: &[u8], work: impl FnOnce(&mut Converter<'_>) -> Written) -> Written {
        let (scanner, times, out) = (&mut *self.scanner, &mut *self.times, &mut *self.out);
        let Self { message, levels, paths, captured_ns, size_limit, quality, .. } = *self;
        let mut inner = Converter {
            message,
            levels,
            json,
            paths,
            scanner,
            times,
            captured_ns,
            out,
            size_limit,
            quality,
        };
        let written = work(&mut inner);
        self.quality = inner.quality;
        written
    }

    fn bool(&mut self, value: Value) -> Result<(), &'static str> {
        let text = value.text_bytes(self.json, &mut self.scanner.buffer).trim_ascii();
        let is_among =
            |words: [&str; 4]| words.iter().any(|it| it.as_bytes().eq_ignore_ascii_case(text));
        if is_among(["true", "on", "1", "1.0"]) {
            self.out.extend_from_slice(b"true");
        } else if is_among(["false", "off", "0", "0.0"]) {
            self.out.extend_from_slice(b"false");
        } else {
            return Err("is not true or false; `map` can say what it means");
        }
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
            Err(NotScaled::NotANumber) => not_a_number(value).to_owned(),
            Ok(Scaled { exact: false, .. }) => "is not a whole number".to_owned(),
            Ok(_) | Err(NotScaled::TooLarge) => {
                let (min, max) = (range.start(), range.end());
                format!("is outside its type's range of {min} to {max}")
            }
        };
        Err(self.error(value, &problem))
    }

    fn float(&mut self, single: bool, value: Value) -> Result<(), &'static str> {
        let text = value.text(self.json, &mut self.scanner.buffer).trim_ascii();
        let mut buffer = zmij::Buffer::new();
        let shortest = if single {
            let float: f32 = text.parse().map_err(|_| not_a_number(value))?;
            float.is_finite().then(|| buffer.format_finite(float))
        } else {
            let float: f64 = text.parse().map_err(|_| not_a_number(value))?;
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
        // One before the year 1000 is unset too, or had a year of two digits.
        const YEAR_1000: i64 = -30_610_224_000;
        if time.unix_seconds().abs() < YEAR_SECONDS || time.unix_seconds() < YEAR_1000 {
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

fn not_a_number(value: Value) -> &'static str {
    match value.kind {
        Kind::Array | Kind::Object => "is not a number",
        _ => "is not a number; `map` can say what it means",
    }
}
