//! Checks a dataset's config, and turns it into what the decoder works from.

mod compiler;
mod fields;
mod identity;

use self::compiler::Compiler;
use self::fields::Place;
use super::compiled::{BUILT_IN, Dataset, EnvelopeNodes, Explode, Mistake};
use super::config::{DatasetConfig, Decode};
use super::fields::{FieldRule, HiddenBy, RecordRule};
use super::identity::Level;
use super::schema::Schema;
use super::time::EventTime;
use crate::compression::Compression;
use crate::json::paths::MESSAGE;

impl Dataset {
    /// Checks `config`, and gives the dataset or every mistake in it.
    pub fn compile(config: DatasetConfig) -> Result<Self, Vec<Mistake>> {
        let mut compiler = Compiler::new(config.decode, config.explode.is_some());
        let root = compiler.root;
        compiler.check_decode(&config);

        let path = config.explode.map(|e| compiler.pointer("explode.path", MESSAGE, &e.path));
        let mut levels = compiler.levels(config.identity.0);
        let place = Place { key: "fields", node: root, depth: 0 };
        let mut record = config.fields.map(|fields| compiler.record(place, &fields));
        match &mut record {
            Some(record) => mark_hidden_fields(record, &levels),
            None => compiler.reserve_members(&mut levels),
        }
        let time = config.time.map(|time| EventTime {
            field: compiler.pointer("time.field", root, &time.field),
            format: compiler.time_format("time", time.unit, time.timezone.as_deref()),
            max_skew: time.max_skew.map(|span| span.0),
        });
        let quality = config.quality.map(|q| compiler.pointer("quality.field", root, &q.field));
        let key = config.event_id.map(|id| compiler.key(&id.key, &levels, record.as_ref()));

        let Compiler { mut paths, repeated, decode, mistakes, .. } = compiler;
        if !mistakes.is_empty() {
            return Err(mistakes);
        }
        Ok(Self {
            id: config.id,
            source: config.matches.source,
            topic: config.matches.topic,
            schema: Schema {
                levels: levels.iter().map(|level| level.name.clone()).collect(),
                fields: record.as_ref().map(RecordRule::schema),
            },
            warnings: warn_of_hidden_fields(decode, &levels, record.as_ref()),
            explode: path.map(|path| Explode {
                path,
                repeated,
                envelope: EnvelopeNodes::add(&mut paths, MESSAGE),
            }),
            envelope: EnvelopeNodes::add(&mut paths, root),
            kept: (decode == Decode::Envelope)
                .then(|| BUILT_IN.map(|name| paths.add_child(MESSAGE, name))),
            decode,
            decompress: config.decompress,
            csv: config.csv.unwrap_or_default(),
            paths,
            root,
            levels,
            record,
            time,
            quality,
            key,
        })
    }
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
