//! Writes an event as one line of line protocol.

use std::collections::HashSet;
use std::io::Write;
use std::ops::Range;

use thadam_plugin::dataset::{FieldSchema, FieldType};
use thadam_plugin::event::{Event, FieldValue, Fields, Quality};

use super::names::{QUALITY_FIELD, Role, SEPARATOR, escape, is_reserved};
use super::server::{Limits, Server};
use super::time::point_time;

/// Nesting repeats names, so a line can be far larger than its message.
const LONGEST_LINE: usize = 16 << 20;

/// The times that InfluxDB takes, in nanoseconds.
const TIMES: Range<i128> = i64::MIN as i128 + 2..i64::MAX as i128;

/// A whole number that is written with fewer characters always fits a float.
const LONG_NUMBER: usize = 16;

/// VictoriaMetrics gives each series a name and a `db`, besides its levels.
const OWN_LABELS: usize = 2;

pub struct LineWriter {
    pub server: Server,
    /// Only VictoriaMetrics has them.
    pub limits: Option<Limits>,
    /// How many texts the last line lacks, since the server stores none.
    pub texts_left_out: u64,
    /// The name of the first text that was left out of any line.
    pub first_left_out: Option<String>,
    /// The escaped name of the field that is being written.
    name: Vec<u8>,
    /// Where the line starts, and where each of its fields has its name.
    start: usize,
    names: Vec<Range<usize>>,
    /// A name was changed or has a separator of its own, so two may now be the same.
    may_repeat: bool,
    /// The dataset declares its fields, so a value of no one type is in a `json` field.
    has_fields: bool,
}

impl LineWriter {
    pub fn new(server: Server) -> Self {
        let (limits, texts_left_out, first_left_out, name, start, names, may_repeat) =
            Default::default();
        Self {
            server,
            limits,
            texts_left_out,
            first_left_out,
            name,
            start,
            names,
            may_repeat,
            has_fields: false,
        }
    }

    /// Appends the line with its ending; or nothing, and gives the reason to reject the event.
    #[inline]
    pub fn write(&mut self, event: &Event<'_>, out: &mut Vec<u8>) -> Result<(), String> {
        (self.start, self.texts_left_out, self.may_repeat) = (out.len(), 0, false);
        self.name.clear();
        self.names.clear();
        self.line(event, out).inspect_err(|_| out.truncate(self.start))
    }

    fn line(&mut self, event: &Event<'_>, out: &mut Vec<u8>) -> Result<(), String> {
        event.record()?;
        let time = self.time(event)?;
        self.series(event, out)?;
        out.push(b' ');
        let declared = event.dataset.schema().fields.as_deref();
        self.has_fields = declared.is_some();
        self.record(event.fields(), declared, out)?;
        if self.names.is_empty() && self.texts_left_out > 0 {
            return Err("it has only text, and VictoriaMetrics stores only numbers; make a \
                        number of it with `map`, or send it to another sink"
                .to_owned());
        }
        if self.may_repeat {
            self.check_names(out)?;
        }
        out.extend_from_slice(QUALITY_FIELD.as_bytes());
        out.extend_from_slice(match event.quality() {
            Quality::Good => b"=0i ",
            Quality::Uncertain => b"=1i ",
            Quality::Bad => b"=2i ",
        });
        out.extend_from_slice(itoa::Buffer::new().format(time).as_bytes());
        out.push(b'\n');
        Ok(())
    }

    #[inline]
    fn time(&self, event: &Event<'_>) -> Result<i64, String> {
        let time = point_time(event, self.server.resolution());
        let checked = match &self.limits {
            _ if !TIMES.contains(&time) => Err("is not within the years 1678 to 2261"),
            Some(limits) => limits.check_time(time),
            None => Ok(()),
        };
        checked.map(|()| time as i64).map_err(|problem| {
            format!("its time, {}, {problem}", event.time().unwrap_or(event.ingest_time()))
        })
    }

    fn series(&self, event: &Event<'_>, out: &mut Vec<u8>) -> Result<(), String> {
        let dataset = event.dataset.id();
        escape(dataset, Role::Measurement, self.server, out)
            .map_err(|problem| format!("its dataset's id {problem}"))?;
        let mut labels = OWN_LABELS;
        for (name, value) in event.levels() {
            // A server knows no empty tag, and finds a missing one by that value.
            let Some(value) = value.filter(|value| !value.is_empty()) else { continue };
            let explain = |problem| format!("the level `{name}` {problem}");
            out.push(b',');
            escape(name, Role::Tag, self.server, out).map_err(explain)?;
            out.push(b'=');
            escape(value, Role::Tag, self.server, out).map_err(explain)?;
            labels += 1;
            match &self.limits {
                Some(limits) if value.len() > limits.label_bytes => {
                    return Err(explain("is over `-maxLabelValueLen` of VictoriaMetrics"));
                }
                Some(limits) if labels > limits.labels => {
                    return Err(explain("is beyond `-maxLabelsPerTimeseries` of VictoriaMetrics"));
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Writes each field with a comma after it.
    fn record(
        &mut self,
        fields: Fields<'_>,
        declared: Option<&[FieldSchema]>,
        out: &mut Vec<u8>,
    ) -> Result<(), String> {
        let prefix = self.name.len();
        for (index, field) in fields.enumerate() {
            let name = field.name();
            self.name.truncate(prefix);
            escape(name, Role::Field, self.server, &mut self.name).map_err(|problem| {
                format!("the name of the field {:?} {problem}", shown(name.as_bytes()))
            })?;
            if prefix == 0 && (name.is_empty() || is_reserved(name)) {
                self.name.push(b'_');
                self.may_repeat = true;
            }
            self.may_repeat |= name.as_bytes().contains(&(SEPARATOR as u8));
            let field_type = declared.and_then(|all| all.get(index)).map(|it| &it.field_type);
            let field_type = field_type.unwrap_or(&FieldType::Json);
            // Most values are numbers whose text can be copied, with no parsing.
            match (field.json().as_bytes(), field_type) {
                (text @ [b'-' | b'0'..=b'9', ..], FieldType::F32 | FieldType::F64) => {
                    self.push(text, out)?;
                }
                (text @ [b'-' | b'0'..=b'9', ..], FieldType::Json) if is_plain_number(text) => {
                    self.push(text, out)?;
                }
                _ => self.value(field.value(), field_type, out)?,
            }
        }
        Ok(())
    }

    fn value(
        &mut self,
        value: FieldValue<'_>,
        field_type: &FieldType,
        out: &mut Vec<u8>,
    ) -> Result<(), String> {
        if self.has_fields && *field_type == FieldType::Json {
            self.name_kind(&value);
        }
        match value {
            FieldValue::Null => Ok(()),
            FieldValue::Bool(true) => self.push(b"true", out),
            FieldValue::Bool(false) => self.push(b"false", out),
            FieldValue::Integer(number) if *field_type == FieldType::Json => {
                self.undeclared_integer(number, out)
            }
            FieldValue::Integer(number) => self.integer(number, out),
            FieldValue::Float(number) if number.is_finite() => {
                self.push(zmij::Buffer::new().format_finite(number).as_bytes(), out)
            }
            FieldValue::Float(_) => Err(self.explain("is beyond the range of a float")),
            FieldValue::Str(text) => self.text(&text, out),
            FieldValue::Bytes(hex) => self.text(hex, out),
            FieldValue::Time(time) => {
                let mut text = [0; "1970-01-01T00:00:00.000000000Z".len()];
                write!(&mut text[..], "{time}").ok();
                self.text(str::from_utf8(&text).unwrap_or_default(), out)
            }
            FieldValue::Record(fields) => {
                self.name.push(SEPARATOR as u8);
                match field_type {
                    FieldType::Record(declared) => self.record(fields, Some(declared), out),
                    _ => self.record(fields, None, out),
                }
            }
            FieldValue::List(elements) => {
                let element_type = match field_type {
                    FieldType::List(element_type) => element_type,
                    _ => &FieldType::Json,
                };
                self.name.push(SEPARATOR as u8);
                let prefix = self.name.len();
                elements.enumerate().try_for_each(|(index, element)| {
                    self.name.truncate(prefix);
                    self.name.extend_from_slice(itoa::Buffer::new().format(index).as_bytes());
                    self.value(element, element_type, out)
                })
            }
            _ => Err(self.explain("is of a type that line protocol lacks")),
        }
    }

    /// InfluxDB gives a field one type, so what may be of any kind gets a field for each.
    fn name_kind(&mut self, value: &FieldValue<'_>) {
        self.name.extend_from_slice(match value {
            FieldValue::Bool(_) => b"_bool",
            FieldValue::Str(_) => b"_text",
            _ => return,
        });
        self.may_repeat = true;
    }

    fn integer(&mut self, number: i128, out: &mut Vec<u8>) -> Result<(), String> {
        let fits = self.server == Server::InfluxDb || fits_a_float(number);
        let Some(number) = i64::try_from(number).ok().filter(|_| fits) else {
            let server = self.server.name();
            return Err(self.explain(&format!(
                "is {number}, which {server} cannot store exactly; declare it as `f64` to have it \
                 rounded"
            )));
        };
        self.push(itoa::Buffer::new().format(number).as_bytes(), out)?;
        out.insert(out.len() - 1, b'i');
        Ok(())
    }

    /// It is a float, since the next event may have a fraction there. Digits that this loses are
    /// kept beside it.
    fn undeclared_integer(&mut self, number: i128, out: &mut Vec<u8>) -> Result<(), String> {
        let mut digits = itoa::Buffer::new();
        let digits = digits.format(number);
        self.push(digits.as_bytes(), out)?;
        if fits_a_float(number) {
            return Ok(());
        }
        self.name.extend_from_slice(b".digits");
        self.text(digits, out)
    }

    fn text(&mut self, text: &str, out: &mut Vec<u8>) -> Result<(), String> {
        // It would store a 0 that nothing measured.
        if self.server == Server::VictoriaMetrics {
            self.texts_left_out += 1;
            if self.first_left_out.is_none() {
                self.first_left_out = Some(shown(&self.name));
            }
            return Ok(());
        }
        self.push_name(out)?;
        out.push(b'"');
        for byte in text.bytes() {
            if matches!(byte, b'"' | b'\\') {
                out.push(b'\\');
            }
            out.push(byte);
        }
        out.extend_from_slice(b"\",");
        Ok(())
    }

    #[inline]
    fn push(&mut self, value: &[u8], out: &mut Vec<u8>) -> Result<(), String> {
        self.push_name(out)?;
        out.extend_from_slice(value);
        out.push(b',');
        Ok(())
    }

    #[inline]
    fn push_name(&mut self, out: &mut Vec<u8>) -> Result<(), String> {
        if out.len() - self.start > LONGEST_LINE {
            return Err(
                "its line would take over 16 MiB; use `explode`, or declare `fields`".into()
            );
        }
        if self.limits.as_ref().is_some_and(|limits| self.name.len() > limits.label_bytes / 2) {
            return Err(self.explain("has a name that VictoriaMetrics may cut short"));
        }
        self.names.push(out.len()..out.len() + self.name.len());
        out.extend_from_slice(&self.name);
        out.push(b'=');
        Ok(())
    }

    /// Of two fields with one name, a server would keep the last.
    fn check_names(&self, out: &[u8]) -> Result<(), String> {
        let mut names = self.names.iter().map(|name| &out[name.clone()]);
        let repeated = if self.names.len() <= 16 {
            let all = names.clone();
            names.find(|name| all.clone().filter(|other| other == name).count() > 1)
        } else {
            let mut seen = HashSet::new();
            names.find(|name| !seen.insert(*name))
        };
        repeated.map_or(Ok(()), |name| {
            Err(format!("two of its values would be the field `{}`; declare `fields`", shown(name)))
        })
    }

    #[cold]
    fn explain(&self, problem: &str) -> String {
        format!("the field `{}` {problem}", shown(&self.name))
    }
}

/// Whether a JSON number is sure to be finite as a float and, if it is whole, exact.
#[inline]
fn is_plain_number(text: &[u8]) -> bool {
    let is_short = text.len() < LONG_NUMBER || text.len() < 300 && text.contains(&b'.');
    is_short && !text.iter().any(|byte| matches!(byte, b'e' | b'E'))
}

#[inline]
fn fits_a_float(number: i128) -> bool {
    number.unsigned_abs() <= 1 << f64::MANTISSA_DIGITS
}

fn shown(name: &[u8]) -> String {
    format!("{:.80}", String::from_utf8_lossy(name))
}
