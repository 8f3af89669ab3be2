//! From YAML to the nodes of a [`Document`].
//!
//! The YAML library's values have no positions, and its numbers have lost their spelling. So the
//! text is read twice: once for its shape, and once for the text and position of each scalar.

use std::cell::Cell;
use std::collections::HashMap;
use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, EnumAccess, Error, MapAccess, SeqAccess, Visitor};

use super::document::{Document, Literal, NodeId, Origin, Scalar, Value};
use super::problem::Position;

/// Counts each value and each byte of text, with aliases expanded.
const MOST_EXPANDED: usize = 2 << 20;
pub(super) const MOST_NESTED: usize = 100;
pub(super) const TOO_DEEP: &str = "values are nested more than 100 deep";

/// Adds `text` to `document`, and returns its root.
pub(super) fn read(text: &str, document: &mut Document) -> Result<NodeId, serde_yaml::Error> {
    let yaml = || serde_yaml::Deserializer::from_str(text);
    let shape = Survey { room: &Cell::new(MOST_EXPANDED), depth: 0 }.deserialize(yaml())?;
    let near = Position::START;
    match shape {
        Shape::Null => Ok(document.add(Value::Null, near)),
        shape => Fill { document, shape: &shape, near }.deserialize(yaml()),
    }
}

enum Shape {
    Null,
    Scalar(Option<Literal>),
    List(Vec<Shape>),
    Mapping(Vec<Shape>),
}

/// The first pass.
#[derive(Clone, Copy)]
struct Survey<'a> {
    room: &'a Cell<usize>,
    depth: usize,
}

impl Survey<'_> {
    fn spend<E: Error>(self, amount: usize) -> Result<(), E> {
        let left = self.room.get().checked_sub(amount);
        self.room.set(left.ok_or_else(|| E::custom("its aliases expand to more than 2 MiB"))?);
        Ok(())
    }
}

impl<'de> DeserializeSeed<'de> for Survey<'_> {
    type Value = Shape;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Shape, D::Error> {
        self.spend(2)?;
        if self.depth > MOST_NESTED {
            return Err(D::Error::custom(TOO_DEEP));
        }
        deserializer.deserialize_any(Self { depth: self.depth + 1, ..self })
    }
}

impl<'de> Visitor<'de> for Survey<'_> {
    type Value = Shape;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a YAML value")
    }

    fn visit_none<E>(self) -> Result<Shape, E> {
        Ok(Shape::Null)
    }

    fn visit_unit<E>(self) -> Result<Shape, E> {
        Ok(Shape::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Shape, E> {
        Ok(Shape::Scalar(Some(Literal::Bool(value))))
    }

    fn visit_u64<E>(self, number: u64) -> Result<Shape, E> {
        Ok(Shape::Scalar(Some(Literal::Unsigned(number))))
    }

    fn visit_i64<E>(self, number: i64) -> Result<Shape, E> {
        Ok(Shape::Scalar(Some(Literal::Signed(number))))
    }

    fn visit_f64<E>(self, number: f64) -> Result<Shape, E> {
        Ok(Shape::Scalar(Some(Literal::Float(number))))
    }

    fn visit_u128<E>(self, _: u128) -> Result<Shape, E> {
        Ok(Shape::Scalar(None))
    }

    fn visit_i128<E>(self, _: i128) -> Result<Shape, E> {
        Ok(Shape::Scalar(None))
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Shape, E> {
        self.spend(text.len()).map(|()| Shape::Scalar(None))
    }

    fn visit_enum<A: EnumAccess<'de>>(self, _: A) -> Result<Shape, A::Error> {
        Err(A::Error::custom("tags are not supported; quote a value that starts with `!`"))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Shape, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = list.next_element_seed(self)? {
            items.push(item);
        }
        Ok(Shape::List(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut mapping: A) -> Result<Shape, A::Error> {
        let mut values = Vec::new();
        while let Some(key) = mapping.next_key_seed(self)? {
            if matches!(key, Shape::List(_) | Shape::Mapping(_)) {
                return Err(A::Error::custom(
                    "a key must be text; quote a value that holds braces",
                ));
            }
            values.push(mapping.next_value_seed(self)?);
        }
        Ok(Shape::Mapping(values))
    }
}

/// The second pass.
struct Fill<'a> {
    document: &'a mut Document,
    shape: &'a Shape,
    /// Stands in for the position of an empty list or mapping, which holds no scalar.
    near: Position,
}

impl<'de> DeserializeSeed<'de> for Fill<'_> {
    type Value = NodeId;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<NodeId, D::Error> {
        if matches!(self.shape, Shape::List(_) | Shape::Mapping(_)) {
            return deserializer.deserialize_any(self);
        }
        let (text, position) = Located.deserialize(deserializer)?;
        let value = match *self.shape {
            Shape::Scalar(literal) => {
                Value::Scalar(Scalar { text, literal, origin: Origin::Written })
            }
            _ => Value::Null,
        };
        Ok(self.document.add(value, position))
    }
}

impl Fill<'_> {
    fn shapes(shape: &Shape) -> &[Shape] {
        if let Shape::List(shapes) | Shape::Mapping(shapes) = shape { shapes } else { &[] }
    }

    /// A list or mapping is where its first member is.
    fn place(&mut self, id: NodeId, position: Position) {
        let node = self.document.node_mut(id);
        (node.position, node.key_position) = (position, position);
    }

    /// Gives `mapping` the members of `<<` that it lacks.
    fn merge(&mut self, mapping: NodeId, merged: NodeId, keys: &mut HashMap<String, Position>) {
        let document = &mut *self.document;
        let origins = match &document[merged].value {
            Value::List(items) => items.clone(),
            _ => vec![merged],
        };
        for origin in origins {
            let Value::Mapping(members) = &document[origin].value else {
                document.error(origin, "`<<` takes a mapping, or a list of mappings");
                continue;
            };
            for member in members.clone() {
                let name = document[member].name.clone();
                if keys.insert(name.clone(), document[member].key_position).is_none() {
                    document.attach(mapping, name, member);
                }
            }
        }
    }
}

impl<'de> Visitor<'de> for Fill<'_> {
    type Value = NodeId;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list or a mapping")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut list: A) -> Result<NodeId, A::Error> {
        let id = self.document.add(Value::List(Vec::new()), self.near);
        for (index, shape) in Self::shapes(self.shape).iter().enumerate() {
            let fill = Fill { document: self.document, shape, near: self.near };
            let Some(item) = list.next_element_seed(fill)? else { break };
            self.document.attach(id, index.to_string(), item);
            if index == 0 {
                self.place(id, self.document[item].position);
            }
        }
        Ok(id)
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut mapping: A) -> Result<NodeId, A::Error> {
        let id = self.document.add(Value::Mapping(Vec::new()), self.near);
        let mut keys: HashMap<String, Position> = HashMap::new();
        let mut merges = Vec::new();
        for (index, shape) in Self::shapes(self.shape).iter().enumerate() {
            let Some((key, near)) = mapping.next_key_seed(Located)? else { break };
            let member = mapping.next_value_seed(Fill { document: self.document, shape, near })?;
            self.document.node_mut(member).key_position = near;
            if index == 0 {
                self.place(id, near);
            }
            if key == "<<" {
                merges.push(member);
            } else if let Some(Position { line, .. }) = keys.get(&key) {
                let message =
                    format!("the key `{key}` is written twice; the first is on line {line}");
                self.document.error_at(id, near, message);
            } else {
                keys.insert(key.clone(), near);
                self.document.attach(id, key, member);
            }
        }
        for merged in merges {
            self.merge(id, merged, &mut keys);
        }
        Ok(id)
    }
}

/// Reads a scalar's text and position. The library tells a position only in an error, so this
/// fails on purpose, which still consumes the scalar.
struct Located;

impl<'de> DeserializeSeed<'de> for Located {
    type Value = (String, Position);

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Self::Value, D::Error> {
        let mut text = String::new();
        let Err(error) = deserializer.deserialize_str(KeepAndFail(&mut text));
        let position = error.to_string().rsplit_once(" at line ").and_then(|(_, numbers)| {
            let (line, column) = numbers.split_once(" column ")?;
            Some(Position { line: line.parse().ok()?, column: column.parse().ok()? })
        });
        Ok((text, position.unwrap_or(Position::START)))
    }
}

struct KeepAndFail<'a>(&'a mut String);

impl Visitor<'_> for KeepAndFail<'_> {
    type Value = std::convert::Infallible;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a scalar")
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Self::Value, E> {
        self.0.push_str(text);
        Err(E::custom(""))
    }
}
