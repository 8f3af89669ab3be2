//! Compiles `fields`.

use std::collections::HashSet;

use super::compiler::Compiler;
use crate::dataset::config::FieldConfig;
use crate::dataset::convert::{Converter, Written};
use crate::dataset::fields::{Conversion, FieldRule, Limits, RecordRule, ValueRules, Verbatim};
use crate::dataset::map::ValueMap;
use crate::dataset::size::SizeLimit;
use crate::json::decimal::Scale;
use crate::json::number::Number;
use crate::json::paths::{MAX_DEPTH, NOWHERE, Node, Pointer, pointer_to};
use crate::json::value::{Prefix, Value};
use crate::level::LevelValues;
use crate::message::Message;
use crate::quality::Quality;
use crate::suggest;
use crate::time::TimeWriter;

const TYPES: [&str; 17] = [
    "bool", "i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64", "f32", "f64", "str", "bytes",
    "ts", "list<T>", "record", "json",
];

/// Where in the config a field or a list of fields is.
#[derive(Clone, Copy)]
pub(super) struct FieldLocation<'a> {
    /// Such as `fields.2`.
    pub key: &'a str,
    /// Where its pointers start.
    pub node: Node,
    /// How many lists and records it is within.
    pub depth: usize,
}

impl Compiler {
    pub fn record(&mut self, location: FieldLocation<'_>, configs: &[FieldConfig]) -> RecordRule {
        let mut names = HashSet::new();
        let mut fields: Vec<FieldRule> = Vec::new();
        for (index, config) in configs.iter().enumerate() {
            let key = format!("{}.{index}", location.key);
            if config.name.is_empty() {
                self.mistake(format!("{key}.name"), "a field needs a name");
            } else if !names.insert(&config.name) {
                let message = format!("there is already a field `{}`", config.name);
                self.mistake(format!("{key}.name"), message);
            }
            let mut field = self.field(FieldLocation { key: &key, ..location }, config);
            if let Some(text) = &config.expr {
                field.expr = self.event_expression(&format!("{key}.expr"), text, Some(&mut fields));
            }
            fields.push(field);
        }
        let first_key = |field: &FieldRule| {
            field.from.text.strip_prefix('/')?.split('/').next()?.parse::<usize>().ok()
        };
        RecordRule {
            takes_any: fields.iter().any(|field| field.from.node == location.node),
            takes_array: fields.iter().any(|field| first_key(field).is_some()),
            fields,
        }
    }

    fn field(&mut self, location: FieldLocation<'_>, config: &FieldConfig) -> FieldRule {
        let key = location.key;
        let earlier_mistakes = self.mistakes.len();
        let from = self.source(location, config);
        let conversion = self.conversion(FieldLocation { node: from.node, ..location }, config);
        let mut rules = ValueRules {
            map: ValueMap::new(Vec::new()),
            scale: self.scale(key, config),
            limits: self.limits(key, config),
            verbatim: Verbatim::of(conversion.innermost()),
        };
        if self.mistakes.len() == earlier_mistakes {
            rules.map = self.map(key, config, conversion.innermost(), &rules);
        }
        let mut field = FieldRule {
            name: config.name.clone(),
            prefix: Prefix::new(&config.name),
            verbatim: rules.untouched(&conversion),
            conversion,
            from,
            expr: None,
            required: config.required,
            default: None,
            rules,
            hidden_by: None,
            noted_at: None,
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

    /// Where a field is read.
    fn source(
        &mut self,
        FieldLocation { key, node, .. }: FieldLocation<'_>,
        config: &FieldConfig,
    ) -> Pointer {
        if config.expr.is_none() {
            let from = config.from.clone().unwrap_or_else(|| pointer_to(&config.name));
            return self.pointer(&format!("{key}.from"), node, &from);
        }
        if config.from.is_some() {
            self.mistake(format!("{key}.from"), "`expr` stands in place of `from`; remove one");
        }
        if config.default.is_some() {
            self.mistake(format!("{key}.default"), "an `expr` is never missing; use `coalesce`");
        }
        if config.fields.is_some() {
            self.mistake(format!("{key}.expr"), "`expr` is for the fields within a `record`");
        }
        Pointer { node: self.paths.add_root(), text: String::new() }
    }

    fn conversion(&mut self, mut location: FieldLocation<'_>, config: &FieldConfig) -> Conversion {
        let key = location.key;
        let mut name = config.type_name.as_str();
        let mut elements = Vec::new();
        while let Some(inner) = name.strip_prefix("list<").and_then(|rest| rest.strip_suffix('>'))
            && location.depth <= MAX_DEPTH
        {
            name = inner;
            location =
                FieldLocation { key, node: self.paths.add_root(), depth: location.depth + 1 };
            elements.push(location.node);
        }
        if location.depth > MAX_DEPTH {
            let message = format!("lists and records nest at most {MAX_DEPTH} levels deep");
            self.mistake(format!("{key}.type"), message);
            return Conversion::Json;
        }
        let Some(innermost) = self.named_conversion(location, name, config) else {
            let message = suggest::unknown("type", name, &TYPES);
            self.mistake(format!("{key}.type"), message);
            return Conversion::Json;
        };
        let is_number =
            matches!(innermost, Conversion::Integer(_) | Conversion::F32 | Conversion::F64);
        let options = [
            ("min", config.min.is_some() && !is_number, "numbers"),
            ("max", config.max.is_some() && !is_number, "numbers"),
            ("scale", config.scale.is_some() && !is_number, "numbers"),
            ("offset", config.offset.is_some() && !is_number, "numbers"),
            ("map", config.map.is_some() && name == "record", "single values"),
            ("format", config.format.is_some() && name != "ts", "a `ts`"),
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
        location: FieldLocation<'_>,
        name: &str,
        config: &FieldConfig,
    ) -> Option<Conversion> {
        let FieldLocation { key, node, depth } = location;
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
                if config.unit.is_none() && config.format.is_none() {
                    let message = "a `ts` needs a `unit` (s, ms, us, ns or rfc3339), or a `format`";
                    self.mistake(format!("{key}.type"), message);
                }
                let (layout, zone) = (config.format.as_deref(), config.timezone.as_deref());
                Conversion::Time(self.time_format(key, config.unit, layout, zone))
            }
            "record" => {
                if config.fields.is_none() {
                    let message = "a `record` needs `fields`; the type `json` takes any object";
                    self.mistake(format!("{key}.type"), message);
                }
                let fields = config.fields.as_deref().unwrap_or_default();
                let location =
                    FieldLocation { key: &format!("{key}.fields"), node, depth: depth + 1 };
                Conversion::Record(self.record(location, fields))
            }
            _ => return None,
        })
    }

    /// The text of a number, and its value.
    fn number(
        &mut self,
        key: &str,
        name: &str,
        written: &Option<serde_json::Value>,
    ) -> Option<(String, Number)> {
        // Interpolation leaves a number as text.
        let text = written.as_ref()?.to_string().trim_matches('"').to_owned();
        let number = Number::parse(&text);
        if number.is_none() {
            self.mistake(format!("{key}.{name}"), format!("`{name}` must be a number"));
        }
        Some((text, number?))
    }

    fn limits(&mut self, key: &str, config: &FieldConfig) -> Option<Limits> {
        let mut limit = |name, written| self.number(key, name, written).map(|(_, number)| number);
        let (min, max) = (limit("min", &config.min), limit("max", &config.max));
        if min.zip(max).is_some_and(|(min, max)| max.is_below(min)) {
            self.mistake(format!("{key}.max"), "`max` is below `min`");
        }
        min.or(max).map(|_| Limits { min, max })
    }

    fn scale(&mut self, key: &str, config: &FieldConfig) -> Option<Scale> {
        let mut text = |name, written| self.number(key, name, written).map(|(text, _)| text);
        let (scale, offset) = (text("scale", &config.scale), text("offset", &config.offset));
        scale.as_ref().or(offset.as_ref())?;
        Scale::new(scale.as_deref().unwrap_or("1"), offset.as_deref().unwrap_or("0"))
    }

    /// Each value that is meant goes through the other `rules` now, so that no event has to.
    fn map(
        &mut self,
        key: &str,
        config: &FieldConfig,
        conversion: &Conversion,
        rules: &ValueRules,
    ) -> ValueMap<(Vec<u8>, Quality)> {
        let mut entries = Vec::new();
        for (text, meant) in config.map.iter().flatten() {
            let convert = |it: &mut Converter<'_>, value| it.convert(conversion, rules, value);
            match self.convert_constant(NOWHERE, &meant.to_string(), convert) {
                Ok(converted) => entries.push((text.clone(), converted)),
                Err(problem) => {
                    self.mistake(format!("{key}.map"), format!("the value for `{text}` {problem}"));
                }
            }
        }
        match conversion {
            Conversion::Str | Conversion::Bytes(_) => ValueMap::of_texts(entries),
            _ => ValueMap::new(entries),
        }
    }

    fn convert_default(&mut self, field: &FieldRule, json: &str) -> Result<Vec<u8>, String> {
        match self.convert_constant(field.from.node, json, |it, _| it.field(field))? {
            (_, Quality::Bad) => Err("is outside `min` and `max`".to_owned()),
            (default, _) => Ok(default),
        }
    }

    /// Scans `json` as the value at `node`, and gives what `convert` makes of it.
    fn convert_constant(
        &mut self,
        node: Node,
        json: &str,
        convert: impl FnOnce(&mut Converter<'_>, Value) -> Written,
    ) -> Result<(Vec<u8>, Quality), String> {
        let (json, mut out) = (json.as_bytes(), Vec::new());
        self.scanner.grow(&self.paths);
        // What `^`, `../` and `#` read is outside this value, and may still lead into an earlier one.
        let keys = self.steps.iter().filter_map(|step| step.key);
        for node in self.repeated.iter().copied().chain(keys) {
            self.scanner.found[node] = Value::default();
        }
        let scanned = self.scanner.scan(&self.paths, node, json, 0);
        let value = scanned.map_err(|_| format!("nests deeper than {MAX_DEPTH} levels"))?;
        let mut converter = Converter {
            message: &Message::default(),
            levels: &LevelValues::default(),
            json,
            paths: &self.paths,
            scanner: &mut self.scanner,
            times: &mut TimeWriter::default(),
            captured_ns: 0,
            out: &mut out,
            size_limit: SizeLimit::for_payload(json.len()),
            quality: Quality::Good,
        };
        convert(&mut converter, value).map_err(|error| error.problem)?;
        let quality = converter.quality;
        Ok((out, quality))
    }
}
