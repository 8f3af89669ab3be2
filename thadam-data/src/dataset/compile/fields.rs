//! Compiles `fields`.

use std::collections::HashSet;

use super::compiler::Compiler;
use crate::dataset::config::{FieldConfig, Unit};
use crate::dataset::convert::Converter;
use crate::dataset::fields::{Conversion, FieldRule, Limits, RecordRule, Verbatim};
use crate::dataset::size::SizeLimit;
use crate::json::number::Number;
use crate::json::paths::{MAX_DEPTH, Node};
use crate::json::value::{Prefix, Value};
use crate::quality::Quality;
use crate::suggest;
use crate::time::TimeWriter;

const TYPES: [&str; 17] = [
    "bool", "i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64", "f32", "f64", "str", "bytes",
    "ts", "list<T>", "record", "json",
];

/// Where in the config a field or a list of fields is.
#[derive(Clone, Copy)]
pub(super) struct Place<'a> {
    /// Such as `fields.2`.
    pub key: &'a str,
    /// Where its pointers start.
    pub node: Node,
    /// How many lists and records it is within.
    pub depth: usize,
}

impl Compiler {
    pub fn record(&mut self, place: Place<'_>, configs: &[FieldConfig]) -> RecordRule {
        let mut names = HashSet::new();
        let mut fields: Vec<FieldRule> = Vec::new();
        for (index, config) in configs.iter().enumerate() {
            let key = format!("{}.{index}", place.key);
            if config.name.is_empty() {
                self.mistake(format!("{key}.name"), "a field needs a name");
            } else if !names.insert(&config.name) {
                let message = format!("there is already a field `{}`", config.name);
                self.mistake(format!("{key}.name"), message);
            }
            fields.push(self.field(Place { key: &key, ..place }, config));
        }
        let first_key = |field: &FieldRule| {
            field.from.text.strip_prefix('/')?.split('/').next()?.parse::<usize>().ok()
        };
        RecordRule {
            takes_any: fields.iter().any(|field| field.from.node == place.node),
            takes_array: fields.iter().any(|field| first_key(field).is_some()),
            fields,
        }
    }

    fn field(&mut self, place: Place<'_>, config: &FieldConfig) -> FieldRule {
        let key = place.key;
        let earlier_mistakes = self.mistakes.len();
        let by_name = || format!("/{}", config.name.replace('~', "~0").replace('/', "~1"));
        let from = config.from.clone().unwrap_or_else(by_name);
        let from = self.pointer(&format!("{key}.from"), place.node, &from);
        let conversion = self.conversion(Place { node: from.node, ..place }, config);
        let limits = self.limits(key, config);
        let mut field = FieldRule {
            name: config.name.clone(),
            prefix: Prefix::new(&config.name),
            verbatim: if limits.is_none() {
                Verbatim::of(&conversion)
            } else {
                Verbatim::default()
            },
            conversion,
            from,
            required: config.required,
            default: None,
            limits,
            hidden_by: None,
        };
        if let Some(default) = &config.default {
            let key = format!("{key}.default");
            if config.required {
                self.mistake(key, "a `required` field never takes its `default`; remove one");
            } else if self.mistakes.len() == earlier_mistakes {
                match self.convert_default(&field, &default.to_string()) {
                    Ok(default) => field.default = Some(default),
                    Err(problem) => self.mistake(key, format!("the default {problem}")),
                }
            }
        }
        field
    }

    fn conversion(&mut self, mut place: Place<'_>, config: &FieldConfig) -> Conversion {
        let key = place.key;
        let mut name = config.type_name.as_str();
        let mut elements = Vec::new();
        while let Some(inner) = name.strip_prefix("list<").and_then(|rest| rest.strip_suffix('>'))
            && place.depth <= MAX_DEPTH
        {
            name = inner;
            place = Place { key, node: self.paths.add_root(), depth: place.depth + 1 };
            elements.push(place.node);
        }
        if place.depth > MAX_DEPTH {
            let message = format!("lists and records nest at most {MAX_DEPTH} levels deep");
            self.mistake(format!("{key}.type"), message);
            return Conversion::Json;
        }
        let Some(innermost) = self.named_conversion(place, name, config) else {
            let message = suggest::unknown("type", name, &TYPES);
            self.mistake(format!("{key}.type"), message);
            return Conversion::Json;
        };
        let is_number =
            matches!(innermost, Conversion::Integer(_) | Conversion::F32 | Conversion::F64);
        let options = [
            ("min", config.min.is_some() && !is_number, "numbers"),
            ("max", config.max.is_some() && !is_number, "numbers"),
            ("encoding", config.encoding.is_some() && name != "bytes", "`bytes`"),
            ("unit", config.unit.is_some() && name != "ts", "a `ts`"),
            ("timezone", config.timezone.is_some() && name != "ts", "a `ts`"),
            ("fields", config.fields.is_some() && name != "record", "a `record`"),
        ];
        for (option, _, takers) in options.into_iter().filter(|(_, misplaced, _)| *misplaced) {
            self.mistake(
                format!("{key}.{option}"),
                format!("`{option}` is for {takers}, not `{name}`"),
            );
        }
        elements
            .into_iter()
            .rev()
            .fold(innermost, |inner, node| Conversion::List(Box::new(inner), node))
    }

    fn named_conversion(
        &mut self,
        place: Place<'_>,
        name: &str,
        config: &FieldConfig,
    ) -> Option<Conversion> {
        let Place { key, node, depth } = place;
        Some(match name {
            "bool" => Conversion::Bool,
            "i8" | "i16" | "i32" | "i64" | "u8" | "u16" | "u32" | "u64" => {
                Conversion::integer(name.starts_with('i'), name[1..].parse().ok()?)
            }
            "f32" => Conversion::F32,
            "f64" => Conversion::F64,
            "str" => Conversion::Str,
            "json" => Conversion::Json,
            "bytes" => Conversion::Bytes(config.encoding.unwrap_or_default()),
            "ts" => {
                if config.unit.is_none() {
                    let message = "a `ts` needs a `unit`: s, ms, us, ns or rfc3339";
                    self.mistake(format!("{key}.type"), message);
                }
                let unit = config.unit.unwrap_or(Unit::Rfc3339);
                Conversion::Time(self.time_format(key, unit, config.timezone.as_deref()))
            }
            "record" => {
                if config.fields.is_none() {
                    let message = "a `record` needs `fields`; the type `json` takes any object";
                    self.mistake(format!("{key}.type"), message);
                }
                let fields = config.fields.as_deref().unwrap_or_default();
                let place = Place { key: &format!("{key}.fields"), node, depth: depth + 1 };
                Conversion::Record(self.record(place, fields))
            }
            _ => return None,
        })
    }

    fn limits(&mut self, key: &str, config: &FieldConfig) -> Option<Limits> {
        let mut limit = |name: &str, written: Option<&serde_json::Value>| {
            // Interpolation leaves a number as text.
            let number = Number::parse(written?.to_string().trim_matches('"'));
            if number.is_none() {
                self.mistake(format!("{key}.{name}"), format!("`{name}` must be a number"));
            }
            number
        };
        let (min, max) = (limit("min", config.min.as_ref()), limit("max", config.max.as_ref()));
        if min.zip(max).is_some_and(|(min, max)| max.is_below(min)) {
            self.mistake(format!("{key}.max"), "`max` is below `min`");
        }
        min.or(max).map(|_| Limits { min, max })
    }

    fn convert_default(&mut self, field: &FieldRule, json: &str) -> Result<Vec<u8>, String> {
        let (json, mut out) = (json.as_bytes(), Vec::new());
        self.scanner.grow(&self.paths);
        // What `^` reads is outside this default, and may still lead into an earlier one.
        for &node in &self.repeated {
            self.scanner.found[node] = Value::default();
        }
        let scanned = self.scanner.scan(&self.paths, field.from.node, json, 0);
        scanned.map_err(|_| format!("nests deeper than {MAX_DEPTH} levels"))?;
        let mut converter = Converter {
            json,
            paths: &self.paths,
            scanner: &mut self.scanner,
            times: &mut TimeWriter::default(),
            captured_ns: 0,
            out: &mut out,
            size_limit: SizeLimit::for_payload(json.len()),
            quality: Quality::Good,
        };
        converter.field(field).map_err(|error| error.problem)?;
        if converter.quality == Quality::Bad {
            return Err("is outside `min` and `max`".to_owned());
        }
        Ok(out)
    }
}
