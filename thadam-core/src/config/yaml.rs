//! From YAML to a tree of nodes.
//!
//! The library's values have no positions, and its numbers have lost their spelling. So the text is
//! read twice: once for its shape, and once for the text and position of each scalar.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::sync::Arc;

use serde::de::{DeserializeSeed, Deserializer, EnumAccess, Error, MapAccess, SeqAccess, Visitor};

use super::node::{MERGE, Node, Value};
use super::problem::Position;
use super::report::Report;

pub(super) const MOST_NESTED: usize = 100;
const MOST_NODES: usize = 250_000;
const MOST_TEXT: usize = 2 << 20;
const LONGEST_PATH: usize = 512;

pub(super) const TOO_DEEP: &str = "values are nested more than 100 deep";
const TOO_MANY: &str = "it holds, or its aliases expand to, more than 250,000 keys and values";
const TOO_MUCH_TEXT: &str = "its aliases expand to more than 2 MiB";
const PATH_TOO_LONG: &str = "a key and those around it are longer than the limit of 512 bytes";
pub(super) const LIMITS: [&str; 4] = [TOO_DEEP, TOO_MANY, TOO_MUCH_TEXT, PATH_TOO_LONG];

pub(super) fn parse(text: &str, report: &mut Report) -> Result<Node, serde_yaml::Error> {
    let yaml = || serde_yaml::Deserializer::from_str(text);
    let mut root = Shape::default().deserialize(yaml())?;
    if root.value != Value::Null {
        Fill(&mut root, &mut Texts::default()).deserialize(yaml())?;
        merge_keys(&mut root, report);
    }
    Ok(root)
}

/// The first pass, which counts all that aliases expand to.
#[derive(Default)]
struct Shape {
    depth: usize,
    nodes: usize,
    text: usize,
}

impl<'de> DeserializeSeed<'de> for &mut Shape {
    type Value = Node;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Node, D::Error> {
        self.nodes += 1;
        if self.depth > MOST_NESTED {
            return Err(D::Error::custom(TOO_DEEP));
        } else if self.nodes > MOST_NODES {
            return Err(D::Error::custom(TOO_MANY));
        }
        self.depth += 1;
        let (value, mut children) = deserializer.deserialize_any(&mut *self)?;
        children.shrink_to_fit();
        self.depth -= 1;
        Ok(Node { value, children, ..Node::default() })
    }
}

macro_rules! visit_scalars {
    ($($method:ident($($name:tt: $type:ty)?) => $value:expr,)*) => {$(
        fn $method<E>(self $(, $name: $type)?) -> Result<Self::Value, E> {
            Ok(($value, Vec::new()))
        }
    )*};
}

impl<'de> Visitor<'de> for &mut Shape {
    type Value = (Value, Vec<Node>);

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a YAML value")
    }

    visit_scalars! {
        visit_none() => Value::Null,
        visit_unit() => Value::Null,
        visit_bool(value: bool) => Value::Bool(value),
        visit_u64(number: u64) => Value::Unsigned(number),
        visit_i64(number: i64) => Value::Signed(number),
        visit_f64(number: f64) => Value::Float(number),
        visit_u128(_: u128) => Value::Text,
        visit_i128(_: i128) => Value::Text,
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Self::Value, E> {
        self.text += text.len();
        if self.text > MOST_TEXT {
            return Err(E::custom(TOO_MUCH_TEXT));
        }
        Ok((Value::Text, Vec::new()))
    }

    fn visit_enum<A: EnumAccess<'de>>(self, _: A) -> Result<Self::Value, A::Error> {
        Err(A::Error::custom("tags are not supported; quote a value that starts with `!`"))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Self::Value, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = list.next_element_seed(&mut *self)? {
            items.push(item);
        }
        Ok((Value::List, items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut mapping: A) -> Result<Self::Value, A::Error> {
        let mut members = Vec::new();
        while let Some(key) = mapping.next_key_seed(&mut *self)? {
            if matches!(key.value, Value::List | Value::Mapping) {
                return Err(A::Error::custom(
                    "a key must be text; quote a value that holds braces",
                ));
            }
            members.push(mapping.next_value_seed(&mut *self)?);
        }
        Ok((Value::Mapping, members))
    }
}

/// Keeps one copy of each key and value.
#[derive(Default)]
struct Texts(HashSet<Arc<str>>);

impl Texts {
    fn share(&mut self, text: &str) -> Arc<str> {
        self.0.get(text).cloned().unwrap_or_else(|| {
            let new = Arc::from(text);
            self.0.insert(Arc::clone(&new));
            new
        })
    }
}

/// The second pass, which gives a node of the first its text, keys and positions.
struct Fill<'a>(&'a mut Node, &'a mut Texts);

impl<'de> DeserializeSeed<'de> for Fill<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        let Fill(node, texts) = self;
        if matches!(node.value, Value::List | Value::Mapping) {
            deserializer.deserialize_any(Fill(node, texts))?;
            // A list or a mapping is where its first member is.
            node.position = node.children.first().map_or(node.key_position, |one| one.key_position);
            return Ok(());
        }
        // The library tells a position only in an error, so `visit_str` fails on purpose. That still
        // consumes the scalar.
        let error =
            deserializer.deserialize_str(Fill(node, texts)).err().map(|error| error.to_string());
        node.position = error.as_deref().and_then(position_in).unwrap_or_default();
        Ok(())
    }
}

fn position_in(error: &str) -> Option<Position> {
    let (line, column) = error.rsplit_once(" at line ")?.1.split_once(" column ")?;
    Some(Position { line: line.parse().ok()?, column: column.parse().ok()? })
}

impl<'de> Visitor<'de> for Fill<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("what the first pass found")
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<(), E> {
        self.0.text = self.1.share(text);
        Err(E::custom(""))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<(), A::Error> {
        let Fill(node, texts) = self;
        let path = node.path().into();
        for (index, item) in node.children.iter_mut().enumerate() {
            let is_merged = &*node.key == MERGE;
            let key =
                if is_merged { Arc::clone(&node.key) } else { texts.share(&index.to_string()) };
            place(item, &path, key, node.key_position)?;
            list.next_element_seed(Fill(item, texts))?;
            item.key_position = item.position;
        }
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut mapping: A) -> Result<(), A::Error> {
        let Fill(node, texts) = self;
        let path = node.path().into();
        for member in &mut node.children {
            let mut key = Node::default();
            mapping.next_key_seed(Fill(&mut key, texts))?;
            place(member, &path, key.text, key.position)?;
            mapping.next_value_seed(Fill(member, texts))?;
        }
        Ok(())
    }
}

fn place<E: Error>(
    node: &mut Node,
    parent: &Arc<str>,
    key: Arc<str>,
    at: Position,
) -> Result<(), E> {
    (node.parent, node.key, node.key_position) = (Arc::clone(parent), key, at);
    // Each list and mapping holds its path, and so does each error of the library.
    if node.path().len() > LONGEST_PATH { Err(E::custom(PATH_TOO_LONG)) } else { Ok(()) }
}

/// Leaves each key once in its mapping: refuses a repeat, and adds those of `<<` that it lacks.
fn merge_keys(node: &mut Node, report: &mut Report) {
    node.children.iter_mut().for_each(|child| merge_keys(child, report));
    if node.value != Value::Mapping {
        return;
    }
    let (mut lines, mut merged) = (HashMap::new(), Vec::new());
    let kept = Vec::with_capacity(node.children.len());
    for member in std::mem::replace(&mut node.children, kept) {
        let key = &member.key;
        if &**key == MERGE && member.value == Value::List {
            merged.extend(member.children);
        } else if &**key == MERGE {
            merged.push(member);
        } else if let Some(line) = lines.get(key) {
            let message = format!("the key `{key}` is written twice; the first is on line {line}");
            report.key_error(node, &member, message);
        } else {
            lines.insert(key.clone(), member.key_position.line);
            node.children.push(member);
        }
    }
    for mapping in merged {
        if mapping.value != Value::Mapping {
            report.error(&mapping, "`<<` takes a mapping, or a list of mappings");
            continue;
        }
        let is_new = |one: &Node| lines.insert(one.key.clone(), one.key_position.line).is_none();
        node.children.extend(mapping.children.into_iter().filter(is_new));
    }
}
