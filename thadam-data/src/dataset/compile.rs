//! Checks a dataset's config, and turns it into what the decoder works from.

use jiff::tz::TimeZone;

use super::config::{DatasetConfig, Decode, FieldConfig, Unit};
use super::envelope::BUILT_IN;
use super::fields::{Converter, Field, Limits, Ready, Record, Rival, Type};
use super::identity::{Key, KeyPart, Level, Piece};
use super::number::Number;
use super::paths::{MESSAGE, Node, Paths, Pointer};
use super::scanner::{MAX_DEPTH, Scanner};
use super::time::{EventTime, TimeFormat, TimeWriter};
use super::value::Prefix;
use super::{Dataset, Mistake};
use crate::suggest;
use crate::template;

const TYPES: [&str; 17] = [
    "bool", "i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64", "f32", "f64", "str", "bytes",
    "ts", "list<T>", "record", "json",
];

pub(super) fn dataset(config: DatasetConfig) -> Result<Dataset, Vec<Mistake>> {
    let mut paths = Paths::new();
    let root = if config.explode.is_some() { paths.add_root() } else { MESSAGE };
    let mut compiler =
        Compiler { paths, root, repeated: Vec::new(), decode: config.decode, mistakes: Vec::new() };
    compiler.check_decode(&config);

    let explode = config.explode.map(|e| compiler.pointer("explode.path", MESSAGE, &e.path));
    let mut levels = Vec::new();
    for (name, template) in config.identity.0 {
        levels.push(compiler.level(name, &template, &levels));
    }
    let mut record = config.fields.map(|fields| compiler.record("fields", root, &fields));
    compiler.settle_rivals(&mut levels, record.as_mut());
    let time = config.time.map(|time| EventTime {
        field: compiler.pointer("time.field", root, &time.field),
        format: compiler.time_format("time", time.unit, time.timezone.as_deref()),
        max_skew: time.max_skew.map(|span| span.0),
    });
    let quality = config.quality.map(|q| compiler.pointer("quality.field", root, &q.field));
    let key = config.event_id.map(|id| compiler.key(&id.key, &levels, record.as_ref()));

    let Compiler { paths, repeated, decode, mistakes, .. } = compiler;
    if !mistakes.is_empty() {
        return Err(mistakes);
    }
    let (id, source, topic) = (config.id, config.matches.source, config.matches.topic);
    Ok(Dataset {
        warnings: hidden_fields(decode, &levels, record.as_ref()),
        id,
        source,
        topic,
        decode,
        paths,
        root,
        explode,
        repeated,
        levels,
        record,
        time,
        quality,
        key,
    })
}

/// Warns of each field whose name an earlier part of the envelope takes.
fn hidden_fields(decode: Decode, levels: &[Level], record: Option<&Record>) -> Vec<Mistake> {
    let behind_level = |name: &str| {
        format!(
            "the field `{name}` is never sent in an event that has the level `{name}`, since each \
             key appears once; rename one of them"
        )
    };
    let Some(record) = record else {
        let hides_text = decode == Decode::Text && levels.iter().any(|level| level.name == "value");
        let warning = Mistake { key: "identity.value".to_owned(), message: behind_level("value") };
        return Vec::from_iter(hides_text.then_some(warning));
    };
    let warning = |(index, Field { name, rival, .. }): (usize, &Field)| {
        let message = match (*rival)? {
            Rival::Level(_) => behind_level(name),
            Rival::BuiltIn => format!(
                "the field `{name}` is never sent, since the envelope has a built-in member of \
                 that name; rename it, and keep its pointer in `from`"
            ),
        };
        Some(Mistake { key: format!("fields.{index}.name"), message })
    };
    record.fields.iter().enumerate().filter_map(warning).collect()
}

/// Goes on after a mistake, with a stand-in, so that all are found at once.
struct Compiler {
    paths: Paths,
    root: Node,
    repeated: Vec<Node>,
    decode: Decode,
    mistakes: Vec<Mistake>,
}

impl Compiler {
    fn mistake(&mut self, key: impl Into<String>, message: impl Into<String>) {
        self.mistakes.push(Mistake { key: key.into(), message: message.into() });
    }

    fn is_opaque(&self) -> bool {
        matches!(self.decode, Decode::Raw | Decode::ObjectRef)
    }

    fn check_decode(&mut self, config: &DatasetConfig) {
        if config.explode.is_some() && self.decode != Decode::Json {
            self.mistake("explode", "`explode` needs `decode: json`");
        }
        let readers = [
            ("fields", config.fields.is_some()),
            ("time", config.time.is_some()),
            ("quality", config.quality.is_some()),
        ];
        for (key, present) in readers {
            if present && self.is_opaque() {
                self.mistake(key, format!("`{key}` reads a record; set `decode` to json or text"));
            }
        }
    }

    fn pointer(&mut self, key: &str, start: Node, text: &str) -> Pointer {
        self.try_pointer(start, text).unwrap_or_else(|message| {
            self.mistake(key, message);
            Pointer::default()
        })
    }

    fn try_pointer(&mut self, start: Node, text: &str) -> Result<Pointer, String> {
        let node = match text.strip_prefix('^') {
            None => self.paths.add_pointer(start, text)?,
            Some(_) if self.root == MESSAGE || !self.paths.is_within(start, self.root) => {
                return Err("`^` leads from an exploded element to its message, so it needs \
                            `explode`, and cannot stand in its `path` or within a list"
                    .to_owned());
            }
            Some(pointer) => self
                .paths
                .add_pointer(MESSAGE, pointer)
                .inspect(|&node| self.repeated.push(node))?,
        };
        Ok(Pointer { node, text: text.to_owned() })
    }

    fn level(&mut self, name: String, template: &str, earlier: &[Level]) -> Level {
        let key = format!("identity.{name}");
        if name.is_empty() || name.contains(|c: char| c.is_control() || c == '{' || c == '}') {
            self.mistake(&key, "a level needs a name, with no brace or control character in it");
        } else if name == "dataset" || name.starts_with('_') {
            self.mistake(&key, "`dataset` and names that start with `_` are built in; rename it");
        } else if earlier.iter().any(|level| level.name == name) {
            self.mistake(&key, format!("there is already a level `{name}`"));
        }
        if template.is_empty() {
            self.mistake(&key, "the template is empty; write one such as \"{topic.1}\"");
        }
        let pieces = self.pieces(template).unwrap_or_else(|message| {
            self.mistake(&key, message);
            Vec::new()
        });
        Level { prefix: Prefix::new(&name), name, pieces, namesake: None }
    }

    fn pieces(&mut self, template: &str) -> Result<Vec<Piece>, String> {
        // A placeholder stays text, as an `Err`, until its pointer can be added.
        let parts = template::parse(template, Ok, |name| Ok(Err(name.to_owned())))?;
        let pieces = parts.into_iter().map(|part| match part {
            Ok(text) => Ok(Piece::Text(text)),
            Err(name) => self.placeholder(&name),
        });
        pieces.collect()
    }

    fn placeholder(&mut self, name: &str) -> Result<Piece, String> {
        if let Some(index) = name.strip_prefix("topic.").and_then(|index| index.parse().ok()) {
            Ok(Piece::Topic(index))
        } else if !name.starts_with(['/', '^']) {
            Err(format!("`{{{name}}}` is not `{{topic.N}}` (from 0) or `{{/json/pointer}}`"))
        } else if self.is_opaque() {
            Err(format!("`{{{name}}}` reads a record; set `decode` to json or text"))
        } else {
            self.try_pointer(self.root, name).map(Piece::Payload)
        }
    }

    /// Marks the record's keys that an earlier part of the envelope may have taken.
    fn settle_rivals(&mut self, levels: &mut [Level], record: Option<&mut Record>) {
        let Some(record) = record else {
            for name in BUILT_IN {
                self.paths.reserve(self.root, name);
            }
            for level in levels {
                level.namesake = Some(self.paths.reserve(self.root, &level.name));
            }
            return;
        };
        for field in &mut record.fields {
            let level = levels.iter().position(|level| level.name == field.name);
            let built_in = BUILT_IN.contains(&field.name.as_str()).then_some(Rival::BuiltIn);
            field.rival = level.map(Rival::Level).or(built_in);
        }
    }

    fn record(&mut self, key: &str, node: Node, configs: &[FieldConfig]) -> Record {
        let mut fields: Vec<Field> = Vec::new();
        for (index, config) in configs.iter().enumerate() {
            let key = format!("{key}.{index}");
            if config.name.is_empty() {
                self.mistake(format!("{key}.name"), "a field needs a name");
            } else if fields.iter().any(|field| field.name == config.name) {
                let message = format!("there is already a field `{}`", config.name);
                self.mistake(format!("{key}.name"), message);
            }
            fields.push(self.field(&key, node, config));
        }
        let first_key = |field: &Field| {
            field.from.text.strip_prefix('/')?.split('/').next()?.parse::<usize>().ok()
        };
        Record {
            takes_any: fields.iter().any(|field| field.from.node == node),
            takes_array: fields.iter().any(|field| first_key(field).is_some()),
            fields,
        }
    }

    fn field(&mut self, key: &str, record: Node, config: &FieldConfig) -> Field {
        let earlier_mistakes = self.mistakes.len();
        let by_name = || format!("/{}", config.name.replace('~', "~0").replace('/', "~1"));
        let from = config.from.clone().unwrap_or_else(by_name);
        let from = self.pointer(&format!("{key}.from"), record, &from);
        let (kind, limits) = (self.kind(key, from.node, config), self.limits(key, config));
        let mut field = Field {
            name: config.name.clone(),
            prefix: Prefix::new(&config.name),
            ready: if limits.is_none() { Ready::of(&kind) } else { Ready::default() },
            kind,
            from,
            required: config.required,
            default: None,
            limits,
            rival: None,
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

    fn kind(&mut self, key: &str, mut node: Node, config: &FieldConfig) -> Type {
        let mut name = config.type_name.as_str();
        let mut elements = Vec::new();
        while let Some(inner) = name.strip_prefix("list<").and_then(|rest| rest.strip_suffix('>'))
            && elements.len() < MAX_DEPTH
        {
            (name, node) = (inner, self.paths.add_root());
            elements.push(node);
        }
        let Some(innermost) = self.named_kind(key, name, node, config) else {
            let message = suggest::unknown("type", name, &TYPES);
            self.mistake(format!("{key}.type"), message);
            return Type::Json;
        };
        let is_number = matches!(innermost, Type::Integer(_) | Type::F32 | Type::F64);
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
        elements.into_iter().rev().fold(innermost, |inner, node| Type::List(Box::new(inner), node))
    }

    fn named_kind(
        &mut self,
        key: &str,
        name: &str,
        node: Node,
        config: &FieldConfig,
    ) -> Option<Type> {
        Some(match name {
            "bool" => Type::Bool,
            "i8" | "i16" | "i32" | "i64" | "u8" | "u16" | "u32" | "u64" => {
                Type::integer(name.starts_with('i'), name[1..].parse().ok()?)
            }
            "f32" => Type::F32,
            "f64" => Type::F64,
            "str" => Type::Str,
            "json" => Type::Json,
            "bytes" => Type::Bytes(config.encoding.unwrap_or_default()),
            "ts" => {
                if config.unit.is_none() {
                    let message = "a `ts` needs a `unit`: s, ms, us, ns or rfc3339";
                    self.mistake(format!("{key}.type"), message);
                }
                let unit = config.unit.unwrap_or(Unit::Rfc3339);
                Type::Time(self.time_format(key, unit, config.timezone.as_deref()))
            }
            "record" => {
                if config.fields.is_none() {
                    let message = "a `record` needs `fields`; the type `json` takes any object";
                    self.mistake(format!("{key}.type"), message);
                }
                let fields = config.fields.as_deref().unwrap_or_default();
                Type::Record(self.record(&format!("{key}.fields"), node, fields))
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

    fn convert_default(&self, field: &Field, json: &str) -> Result<Vec<u8>, String> {
        let (json, mut scanner, mut out) = (json.as_bytes(), Scanner::new(&self.paths), Vec::new());
        let scanned = scanner.scan(&self.paths, field.from.node, json, 0);
        scanned.map_err(|_| format!("nests deeper than {MAX_DEPTH} levels"))?;
        let mut converter = Converter {
            json,
            paths: &self.paths,
            scanner: &mut scanner,
            times: &mut TimeWriter::default(),
            captured_ns: 0,
            out: &mut out,
            out_of_limits: false,
        };
        converter.field(field).map_err(|misfit| misfit.problem)?;
        if converter.out_of_limits {
            return Err("is outside `min` and `max`".to_owned());
        }
        Ok(out)
    }

    fn time_format(&mut self, key: &str, unit: Unit, zone: Option<&str>) -> TimeFormat {
        let key = format!("{key}.timezone");
        if zone.is_some() && unit != Unit::Rfc3339 {
            self.mistake(&key, "`timezone` is for `unit: rfc3339`: numbers count from 1970 in UTC");
        }
        let zone = zone.and_then(|name| {
            let message = format!(
                "unknown time zone `{name}`; use an IANA name such as Europe/Berlin, and check \
                 that the tzdata package is installed"
            );
            TimeZone::get(name).inspect_err(|_| self.mistake(&key, message)).ok()
        });
        TimeFormat { unit, zone }
    }

    fn key(&mut self, names: &[String], levels: &[Level], record: Option<&Record>) -> Key {
        if names.is_empty() {
            self.mistake("event_id.key", "name at least one level or field");
        }
        let fields = record.map_or(&[][..], |record| &record.fields);
        let (mut parts, mut nodes) = (Vec::new(), Vec::new());
        for (index, name) in names.iter().enumerate() {
            if let Some(level) = levels.iter().position(|level| level.name == *name) {
                parts.push(KeyPart::Level(level));
                nodes.extend(levels[level].pieces.iter().filter_map(Piece::node));
            } else if let Some(field) = fields.iter().position(|field| field.name == *name) {
                parts.push(KeyPart::Field(field));
                nodes.push(fields[field].from.node);
            } else if record.is_none() && !self.is_opaque() && !name.starts_with(['/', '^', '{']) {
                let member = self.paths.add_child(self.root, name);
                parts.push(KeyPart::Member(member));
                nodes.push(member);
            } else {
                let levels = levels.iter().map(|level| level.name.as_str());
                let known: Vec<_> = levels.chain(fields.iter().map(|f| f.name.as_str())).collect();
                let message = suggest::unknown("level or field", name, &known);
                self.mistake(format!("event_id.key.{index}"), message);
            }
        }
        let with_element = !nodes.iter().any(|&node| self.paths.is_within(node, self.root));
        Key { parts, with_element }
    }
}
