//! Compiles `match.where`, `where` and `expr`: says what their names stand for.

use super::compiler::Compiler;
use crate::dataset::compiled::{BUILT_IN, Filter, Mistake};
use crate::dataset::fields::{Conversion, FieldRule};
use crate::dataset::identity::Level;
use crate::expr::{Expression, Slot};
use crate::json::paths::{MAX_DEPTH, MESSAGE, Node};
use crate::suggest;

impl Compiler {
    /// Comes after the `levels`, to warn of a name that is meant as one.
    pub fn message_filter(&mut self, text: &str, levels: &[Level]) -> Option<Expression> {
        let key = Filter::Message.key();
        self.expression(key, text, |this, name, keys| match name {
            "_topic" => text_slot(Slot::Topic, name, keys),
            "_payload" => text_slot(Slot::Payload, name, keys),
            _ => {
                let reads_payload =
                    |level: &Level| level.pieces.iter().any(|it| it.node().is_some());
                if levels.iter().any(|level| level.name == name && !reads_payload(level)) {
                    let message = format!(
                        "here `{name}` is a member of the payload; to filter by the level, use the \
                         dataset's own `where`"
                    );
                    this.warnings.push(Mistake { key: key.to_owned(), message });
                }
                this.member(MESSAGE, name, keys, &["_topic", "_payload"])
            }
        })
    }

    /// Without `fields`, a name that is not a level is a member of the payload.
    pub fn event_expression(
        &mut self,
        key: &str,
        text: &str,
        mut fields: Option<&mut [FieldRule]>,
    ) -> Option<Expression> {
        self.expression(key, text, |this, name, keys| {
            match (this.levels.iter().position(|level| level == name), fields.as_deref_mut()) {
                (Some(level), _) => text_slot(Slot::Level(level), name, keys),
                _ if name == "_topic" => text_slot(Slot::Topic, name, keys),
                _ if name == "_payload" => Err("only `match.where` reads `_payload`".to_owned()),
                _ if BUILT_IN.contains(&name) => Err(format!("`{name}` is not a level or a field")),
                (None, Some(fields)) => this.declared(fields, name, keys),
                (None, None) => this.member(this.root, name, keys, &["_topic"]),
            }
        })
    }

    fn expression(
        &mut self,
        key: &str,
        text: &str,
        mut resolve: impl FnMut(&mut Self, &str, &[String]) -> Result<Slot, String>,
    ) -> Option<Expression> {
        let compiled = Expression::compile(text, &mut |name, keys| resolve(self, name, keys));
        compiled.map_err(|message| self.mistake(key, message)).ok()
    }

    /// A payload may have any member, so only a slip for a built-in name can be told.
    fn member(
        &mut self,
        whole: Node,
        name: &str,
        keys: &[String],
        built_in: &[&str],
    ) -> Result<Slot, String> {
        if self.has_no_records() {
            return Err(format!("`{name}` reads a record; set `decode` to json or text"));
        }
        if name.starts_with('_') && suggest::closest(name, built_in).is_some() {
            return Err(suggest::unknown("name", name, built_in));
        }
        let member = self.paths.add_keys(whole, &[&[name.to_owned()], keys].concat())?;
        self.check_member(member)?;
        let may_be_whole = name == "value" && keys.is_empty();
        Ok(if may_be_whole { Slot::Value { member, whole } } else { Slot::Member(member) })
    }

    fn declared(
        &mut self,
        fields: &mut [FieldRule],
        name: &str,
        keys: &[String],
    ) -> Result<Slot, String> {
        let Some(field) = fields.iter_mut().find(|field| field.name == name) else {
            let known: Vec<_> =
                self.levels.iter().map(String::as_str).chain(names(fields)).collect();
            return Err(suggest::unknown("level or earlier field", name, &known));
        };
        if keys.len() > MAX_DEPTH {
            return Err(format!("a name has at most {MAX_DEPTH} keys after it"));
        }
        keys.iter().try_fold(&field.conversion, |outer, key| inner_type(outer, key))?;
        let node = *field.noted_at.get_or_insert_with(|| self.paths.add_root());
        Ok(Slot::Field(keys.iter().fold(node, |node, key| self.paths.add_child(node, key))))
    }
}

fn names(fields: &[FieldRule]) -> impl Iterator<Item = &str> {
    fields.iter().map(|field| field.name.as_str())
}

/// The type of what `key` leads to within a value of the type `outer`.
fn inner_type<'a>(outer: &'a Conversion, key: &str) -> Result<&'a Conversion, String> {
    match outer {
        Conversion::Json => Ok(outer),
        Conversion::List(element, _) if key.parse::<usize>().is_ok() => Ok(element),
        Conversion::Record(record) => match record.fields.iter().find(|field| field.name == key) {
            Some(field) => Ok(&field.conversion),
            None => Err(suggest::unknown("field", key, &Vec::from_iter(names(&record.fields)))),
        },
        _ => Err(format!("a value of the type `{}` has no `{key}`", outer.field_type())),
    }
}

fn text_slot(slot: Slot, name: &str, keys: &[String]) -> Result<Slot, String> {
    keys.first().map_or(Ok(slot), |key| Err(format!("`{name}` is text, and has no `{key}`")))
}
