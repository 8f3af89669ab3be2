//! A node as a serde deserializer.

use serde::de::value::StrDeserializer;
use serde::de::{DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use thadam_data::dataset::TEXT_OR_MAPPING;
use thadam_data::suggest;

use super::error::{Cause, Error};
use crate::config::node::{Node, Value};

#[derive(Clone, Copy)]
pub(super) struct Reader<'a> {
    pub node: &'a Node,
    /// The keys of this node that are read elsewhere.
    pub reserved: &'static [&'static str],
}

impl Reader<'_> {
    fn visit<'de, V: Visitor<'de>>(self, value: Value, visitor: V) -> Result<V::Value, Error> {
        match value {
            Value::Null => visitor.visit_unit(),
            Value::Text => visitor.visit_str(&self.node.text),
            Value::Bool(value) => visitor.visit_bool(value),
            Value::Unsigned(number) => visitor.visit_u64(number),
            Value::Signed(number) => visitor.visit_i64(number),
            Value::Float(number) => visitor.visit_f64(number),
            Value::List => visitor.visit_seq(Children { of: self, next: 0 }),
            Value::Mapping => visitor.visit_map(Children { of: self, next: 0 }),
        }
    }
}

/// What a reference resolves to is text, unless a number or a boolean is asked for.
macro_rules! deserialize_literals {
    ($($method:ident)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            match self.node.reference {
                Some(_) => self.visit(Value::parse(self.node.text.trim()), visitor),
                None => self.deserialize_any(visitor),
            }
        }
    )*};
}

impl<'de> Deserializer<'de> for Reader<'_> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.visit(self.node.value, visitor)
    }

    /// Any scalar serves as text, spelt as it was written: `1.10` does not become `1.1`.
    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.visit(if self.node.is_scalar() { Value::Text } else { self.node.value }, visitor)
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_str(visitor)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.node.value == Value::Null { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        // YAML reads `{topic.1}` without quotes as a mapping of one key to nothing.
        let lacks_quotes = matches!(&self.node.children[..], [only] if only.value == Value::Null);
        match name {
            TEXT_OR_MAPPING if lacks_quotes => Err(Cause::WrongType("text".to_owned()).into()),
            TEXT_OR_MAPPING => self.deserialize_str(visitor),
            _ => visitor.visit_newtype_struct(self),
        }
    }

    /// Refuses unknown keys, also for a struct that does not ask for that.
    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        keys: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        if !matches!(self.node.value, Value::Mapping | Value::Null) {
            return Err(Cause::WrongType("a mapping".to_owned()).into());
        }
        let known = [keys, self.reserved].concat();
        if self.node.children.iter().any(|member| !known.contains(&&*member.key)) {
            return Err(Cause::UnknownKey(known).into());
        }
        self.visit(Value::Mapping, visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        if !self.node.is_scalar() {
            return Err(Cause::WrongType(suggest::alternatives(variants)).into());
        }
        visitor.visit_enum(StrDeserializer::new(&self.node.text))
    }

    deserialize_literals! {
        deserialize_bool deserialize_f32 deserialize_f64
        deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64
        deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64
    }

    serde::forward_to_deserialize_any! {
        char bytes byte_buf unit unit_struct seq tuple tuple_struct map identifier ignored_any
    }
}

/// The items of a list, or the members of a mapping.
struct Children<'a> {
    of: Reader<'a>,
    next: usize,
}

impl<'a> Children<'a> {
    /// Moves on to the next child that is to be read.
    fn peek(&mut self) -> Option<&'a Node> {
        let Reader { node, reserved } = self.of;
        let is_wanted = |child: &Node| !child.is_omitted && !reserved.contains(&&*child.key);
        self.next += node.children[self.next..].iter().position(is_wanted)?;
        node.children.get(self.next)
    }

    /// Records that `error` is within the next child.
    fn locate(&self, mut error: Error) -> Error {
        error.steps.push(self.next);
        error
    }
}

impl<'de> SeqAccess<'de> for Children<'_> {
    type Error = Error;

    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        let Some(node) = self.peek() else { return Ok(None) };
        let item =
            seed.deserialize(Reader { node, reserved: &[] }).map_err(|error| self.locate(error))?;
        self.next += 1;
        Ok(Some(item))
    }
}

impl<'de> MapAccess<'de> for Children<'_> {
    type Error = Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        self.peek().map(|node| seed.deserialize(StrDeserializer::new(&node.key))).transpose()
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Error> {
        let value = self.next_element_seed(seed)?;
        value.ok_or_else(|| Cause::Message("a value was read before its key".to_owned()).into())
    }
}
