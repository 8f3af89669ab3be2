//! Checks a dataset's config, and turns it into what the decoder works from.

mod compiler;
mod expressions;
mod fields;
mod identity;
mod source_format;
mod sparkplug;
mod time;

use std::sync::Arc;

use self::compiler::Compiler;
use self::fields::FieldLocation;
use super::compiled::{BUILT_IN, Dataset, EnvelopeNodes, Explode, Filter, Mistake, QualityRule};
use super::config::{DatasetConfig, Decode, QualityConfig, TimeConfig};
use super::fields::{FieldRule, HiddenBy, RecordRule};
use super::identity::Level;
use super::map::ValueMap;
use super::schema::Schema;
use super::source_format::SourceFormat;
use super::time::EventTime;
use crate::compression::Compression;
use crate::json::paths::MESSAGE;
use crate::quality::Quality;
use crate::suggest;

impl Dataset {
    /// Checks `config`, and gives the dataset or every mistake in it.
    pub fn compile(config: DatasetConfig) -> Result<Self, Vec<Mistake>> {
        Self::compile_with(config, None)
    }

    /// As [`compile`](Self::compile), with the format that its source lends it, if any.
    pub fn compile_with(
        mut config: DatasetConfig,
        source_format: Option<Arc<dyn SourceFormat>>,
    ) -> Result<Self, Vec<Mistake>> {
        let mut compiler = Compiler::new(config.decode);
        if let Some(format) = &source_format {
            compiler.adopt_format(format.as_ref(), &mut config);
        }
        compiler.check_decode(&config);
        let input = compiler.split_sparkplug(&mut config).map(Self::compile).transpose()?;
        let layout = layout(&config);

        if let Some(explode) = &config.explode {
            compiler.explode(&explode.path);
        }
        let root = compiler.root;
        let mut levels = compiler.levels(config.identity.0);
        let message_filter =
            config.matches.filter.and_then(|it| compiler.message_filter(&it, &levels));
        let location = FieldLocation { key: "fields", node: root, depth: 0 };
        let mut record = config.fields.map(|fields| compiler.record(location, &fields));
        match &mut record {
            Some(record) => mark_hidden_fields(record, &levels),
            None => compiler.reserve_members(&mut levels),
        }
        let fields = record.as_mut().map(|record| &mut record.fields[..]);
        let event_filter = config
            .filter
            .and_then(|it| compiler.event_expression(Filter::Event.key(), &it, fields));
        let time = config.time.map(|time| compiler.event_time(time));
        let quality = config.quality.map(|quality| compiler.quality(quality));
        let quality = quality.into_iter().chain(compiler.sparkplug_quality()).collect();
        let key = config.event_id.map(|id| compiler.key(&id.key, &levels, record.as_ref()));

        let Compiler { mut paths, steps, repeated, decode, mistakes, mut warnings, .. } = compiler;
        if !mistakes.is_empty() {
            return Err(mistakes);
        }
        warnings.extend(warn_of_hidden_fields(decode, &levels, record.as_ref()));
        Ok(Self {
            id: config.id,
            source: config.matches.source,
            topic: config.matches.topic,
            input: input.map(Into::into),
            has_windows: false,
            schema: Schema {
                levels: levels.iter().map(|level| level.name.clone()).collect(),
                fields: record.as_ref().map(RecordRule::schema),
            },
            warnings,
            layout,
            explode: (!steps.is_empty()).then(|| Explode {
                steps,
                repeated,
                envelope: EnvelopeNodes::add(&mut paths, MESSAGE),
            }),
            envelope: EnvelopeNodes::add(&mut paths, root),
            kept: (decode == Decode::Envelope)
                .then(|| BUILT_IN.map(|name| paths.add_child(MESSAGE, name))),
            decode,
            decompress: config.decompress,
            csv: config.csv.unwrap_or_default(),
            source_format,
            paths,
            root,
            levels,
            record,
            time,
            quality,
            key,
            message_filter,
            event_filter,
        })
    }
}

/// Quarantine stores this. Were it to change between versions, a retry would only send more.
fn layout(config: &DatasetConfig) -> u32 {
    let path = config.explode.as_ref().map(|explode| &explode.path);
    let rows = config.csv.as_ref().map(|csv| (csv.columns.is_some(), csv.delimiter));
    let keys = format!("{:?}", (config.decode, config.decompress, path, rows));
    xxhash_rust::xxh3::xxh3_64(keys.as_bytes()) as u32
}

impl Compiler {
    fn check_decode(&mut self, config: &DatasetConfig) {
        if config.explode.is_some() && (self.decode == Decode::Text || self.has_no_records()) {
            self.mistake(
                "explode",
                "`explode` needs `decode: json`, or a format that becomes JSON",
            );
        }
        if config.decompress != Compression::None && self.has_no_records() {
            self.mistake("decompress", "these payloads are sent as they came; remove it, or set `decode` to what they hold");
        }
        if let Some(csv) = &config.csv {
            if self.decode != Decode::Csv {
                self.mistake("csv", "`csv` needs `decode: csv`");
            }
            csv.mistakes().for_each(|(key, advice)| self.mistake(key, advice));
        }
        let readers = [
            ("fields", config.fields.is_some()),
            ("time", config.time.is_some()),
            ("quality", config.quality.is_some()),
        ];
        for (key, present) in readers {
            if present && self.has_no_records() {
                self.mistake(key, format!("`{key}` reads a record; set `decode` to json or text"));
            }
        }
    }

    fn event_time(&mut self, time: TimeConfig) -> EventTime {
        if time.unit.is_none() && time.format.is_none() {
            self.mistake("time", "the key `unit` is missing; give it, or a `format`");
        }
        let (layout, zone) = (time.format.as_deref(), time.timezone.as_deref());
        EventTime {
            field: self.pointer("time.field", self.root, &time.field),
            format: self.time_format("time", time.unit, layout, zone),
            max_skew: time.max_skew.map(|span| span.0),
        }
    }

    fn quality(&mut self, config: QualityConfig) -> QualityRule {
        let mut entries = Vec::new();
        for (text, name) in config.map.into_iter().flatten() {
            match Quality::from_name(&name) {
                Some(quality) => entries.push((text, quality)),
                None => self.mistake(
                    "quality.map",
                    suggest::unknown("quality", &name, &["good", "uncertain", "bad"]),
                ),
            }
        }
        let field = self.pointer("quality.field", self.root, &config.field);
        QualityRule { field, map: ValueMap::new(entries) }
    }

    /// Keeps the members that have the name of a built-in member or a level from passing through.
    fn reserve_members(&mut self, levels: &mut [Level]) {
        for name in BUILT_IN {
            self.paths.reserve(self.root, name);
        }
        for level in levels {
            level.same_name_member = Some(self.paths.reserve(self.root, &level.name));
        }
    }
}

/// Marks the fields that have the name of a built-in member or a level.
fn mark_hidden_fields(record: &mut RecordRule, levels: &[Level]) {
    for field in &mut record.fields {
        let level = levels.iter().position(|level| level.name == field.name);
        let built_in = BUILT_IN.contains(&field.name.as_str()).then_some(HiddenBy::BuiltIn);
        field.hidden_by = level.map(HiddenBy::Level).or(built_in);
    }
}

fn warn_of_hidden_fields(
    decode: Decode,
    levels: &[Level],
    record: Option<&RecordRule>,
) -> Vec<Mistake> {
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
    let warning = |(index, FieldRule { name, hidden_by, .. }): (usize, &FieldRule)| {
        let message = match (*hidden_by)? {
            HiddenBy::Level(_) => behind_level(name),
            HiddenBy::BuiltIn => format!(
                "the field `{name}` is never sent, since the envelope has a built-in member of \
                 that name; rename it, and keep its pointer in `from`"
            ),
        };
        Some(Mistake { key: format!("fields.{index}.name"), message })
    };
    record.fields.iter().enumerate().filter_map(warning).collect()
}
