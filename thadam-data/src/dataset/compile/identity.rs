//! Compiles `identity` and `event_id`.

use super::compiler::Compiler;
use crate::dataset::config::{LevelConfig, SplitLevel};
use crate::dataset::fields::RecordRule;
use crate::dataset::identity::{IdKey, KeyPart, Level, LevelPiece};
use crate::json::value::Prefix;
use crate::placeholder::{self, Segment};
use crate::suggest;

/// Levels and the parts of a key are looked up one by one, so their number is bounded.
const MAX_NAMES: usize = 256;

impl Compiler {
    /// Takes each level's name and template.
    pub fn levels(&mut self, identity: Vec<(String, LevelConfig)>) -> Vec<Level> {
        if identity.len() > MAX_NAMES {
            self.mistake("identity", format!("a dataset has at most {MAX_NAMES} levels"));
        }
        let mut levels = Vec::new();
        for (name, config) in identity.into_iter().take(MAX_NAMES) {
            levels.push(self.level(name, config, &levels));
        }
        self.levels = levels.iter().map(|level| level.name.clone()).collect();
        levels
    }

    fn level(&mut self, name: String, config: LevelConfig, earlier: &[Level]) -> Level {
        let (template, split) = match config {
            LevelConfig::Template(template) => (template, None),
            LevelConfig::Split(SplitLevel { template, split }) => (template, Some(split)),
        };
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
        if split.as_deref() == Some("") {
            self.mistake(format!("{key}.split"), "give the text between the parts, such as \".\"");
        }
        let pieces = self.pieces(&template).unwrap_or_else(|message| {
            self.mistake(&key, message);
            Vec::new()
        });
        let first = pieces.first().map(LevelPiece::origin);
        let origin = first.filter(|first| pieces.iter().all(|piece| piece.origin() == *first));
        let prefix = Prefix::new(&name);
        let level = Level { prefix, name, pieces, split, origin, same_name_member: None };
        Level { origin: origin.filter(|_| !level.is_path()), ..level }
    }

    fn pieces(&mut self, template: &str) -> Result<Vec<LevelPiece>, String> {
        let piece = |segment| match segment {
            Segment::Text(text) => Ok(LevelPiece::Text(text.to_owned())),
            Segment::Placeholder(name) => self.placeholder(name),
        };
        placeholder::split(template)?.into_iter().map(piece).collect()
    }

    fn placeholder(&mut self, name: &str) -> Result<LevelPiece, String> {
        let topic = name.strip_prefix("topic.");
        if let Some(index) = topic.and_then(|index| index.parse().ok()) {
            Ok(LevelPiece::Topic(index))
        } else if let Some(index) = topic.and_then(|it| it.strip_suffix("..")?.parse().ok()) {
            Ok(LevelPiece::TopicFrom(index))
        } else if let Some(attribute) = name.strip_prefix("meta.").filter(|it| !it.is_empty()) {
            Ok(LevelPiece::Attribute(attribute.to_owned()))
        } else if !name.starts_with(['/', '^', '#']) && !name.starts_with("../") {
            Err(format!(
                "`{{{name}}}` is not `{{topic.N}}` (from 0), `{{topic.N..}}`, `{{/json/pointer}}` \
                 or `{{meta.NAME}}`"
            ))
        } else if self.has_no_records() {
            Err(format!("`{{{name}}}` reads a record; set `decode` to json or text"))
        } else {
            self.try_pointer(self.root, name).map(LevelPiece::Payload)
        }
    }

    pub fn key(
        &mut self,
        names: &[String],
        levels: &[Level],
        record: Option<&RecordRule>,
    ) -> IdKey {
        if names.is_empty() {
            self.mistake("event_id.key", "name at least one level or field");
        } else if names.len() > MAX_NAMES {
            self.mistake("event_id.key", format!("a key has at most {MAX_NAMES} parts"));
        }
        let fields = record.map_or(&[][..], |record| &record.fields);
        let (mut parts, mut nodes) = (Vec::new(), Vec::new());
        for (index, name) in names.iter().enumerate().take(MAX_NAMES) {
            if let Some(level) = levels.iter().position(|level| level.name == *name) {
                parts.push(KeyPart::Level(level));
                nodes.extend(levels[level].pieces.iter().filter_map(LevelPiece::node));
            } else if let Some(field) = fields.iter().position(|field| field.name == *name) {
                parts.push(KeyPart::Field(field));
                nodes.push(fields[field].from.node);
            } else if record.is_none()
                && !self.has_no_records()
                && !name.starts_with(['/', '^', '{'])
            {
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
        let with_element = !nodes.iter().any(|&node| self.is_of_element(node));
        IdKey { parts, with_element }
    }
}
