//! One attempt at one value.

use serde::de::value::StrDeserializer;
use serde::de::{DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};

use super::Reading;
use super::fault::Fault;
use crate::config::document::{Literal, Node, NodeId, Origin, Value};
use crate::config::suggest;

#[derive(Clone, Copy)]
pub(super) struct Reader<'a> {
    pub reading: &'a Reading<'a>,
    pub id: NodeId,
}

impl<'a> Reader<'a> {
    fn node(self) -> &'a Node {
        &self.reading.document[self.id]
    }

    fn members(self, keys: Option<&'static [&'static str]>) -> Members<'a> {
        let next = self.reading.resume.borrow().get(&self.id).copied().unwrap_or(0);
        Members { of: self, keys, next }
    }

    fn reserved(self) -> &'static [&'static str] {
        if self.id == self.reading.block { self.reading.reserved } else { &[] }
    }
}

impl<'de> Deserializer<'de> for Reader<'_> {
    type Error = Fault;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        let scalar = match &self.node().value {
            Value::Null => return visitor.visit_unit(),
            Value::List(_) => return visitor.visit_seq(self.members(None)),
            Value::Mapping(_) => return visitor.visit_map(self.members(None)),
            Value::Scalar(scalar) => scalar,
        };
        // An interpolated value is tried as text first, and as a literal if that fails.
        let as_literal =
            scalar.origin == Origin::Written || self.reading.as_literal.borrow().contains(&self.id);
        match scalar.literal.filter(|_| as_literal) {
            Some(Literal::Bool(value)) => visitor.visit_bool(value),
            Some(Literal::Unsigned(number)) => visitor.visit_u64(number),
            Some(Literal::Signed(number)) => visitor.visit_i64(number),
            Some(Literal::Float(number)) => visitor.visit_f64(number),
            None => visitor.visit_str(&scalar.text),
        }
    }

    /// Any scalar serves as text, spelt as it was written: `1.10` does not become `1.1`.
    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        match self.node().scalar() {
            Some(scalar) => visitor.visit_str(&scalar.text),
            None => self.deserialize_any(visitor),
        }
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        self.deserialize_str(visitor)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        match self.node().value {
            Value::Null => visitor.visit_none(),
            _ => visitor.visit_some(self),
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, Fault> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        keys: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Fault> {
        if !matches!(self.node().value, Value::Mapping(_) | Value::Null) {
            return Err(Fault::WrongType("a mapping".to_owned()));
        }
        let members = self.members(Some(keys));
        if members.next == 0 {
            self.reading.document.close(self.id, &[keys, self.reserved()].concat());
        }
        visitor.visit_map(members).map_err(|fault| match fault {
            Fault::Missing { key, .. } => Fault::Missing { key, within: Some(name) },
            other => other,
        })
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Fault> {
        match &self.node().value {
            Value::Scalar(scalar) => visitor.visit_enum(StrDeserializer::new(&scalar.text)),
            _ => Err(Fault::WrongType(suggest::alternatives(variants))),
        }
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char bytes byte_buf unit unit_struct seq tuple
        tuple_struct map identifier ignored_any
    }
}

/// The items of a list, or the members of a mapping, from where the last attempt failed.
struct Members<'a> {
    of: Reader<'a>,
    /// The keys of the struct that is being read, if it is one.
    keys: Option<&'static [&'static str]>,
    next: usize,
}

impl Members<'_> {
    fn current(&self) -> Option<NodeId> {
        self.of.node().children().get(self.next).copied()
    }

    fn is_wanted(&self, member: NodeId) -> bool {
        let node = &self.of.reading.document[member];
        let key = node.key();
        match self.keys {
            Some(keys) => keys.contains(&key) && !self.of.reading.bad.borrow().contains(&member),
            None => !node.is_unknown() && !self.of.reserved().contains(&key),
        }
    }

    fn read<'de, S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Fault> {
        let member = self.current().ok_or(Fault::Finished)?;
        let result = self.of.reading.attempt(member, |reader| seed.deserialize(reader));
        if !matches!(result, Err(Fault::Unfinished)) {
            self.next += 1;
        }
        result.map_err(|fault| self.stop(fault))
    }

    fn stop(&self, fault: Fault) -> Fault {
        let reading = self.of.reading;
        if reading.searching.get() {
            reading.resume.borrow_mut().insert(self.of.id, self.next);
        } else if self.keys.is_none() {
            // Only a struct can do without a member: a shorter list would renumber the others.
            return fault;
        }
        Fault::Unfinished
    }
}

impl<'de> SeqAccess<'de> for Members<'_> {
    type Error = Fault;

    fn next_element_seed<S>(&mut self, seed: S) -> Result<Option<S::Value>, Fault>
    where
        S: DeserializeSeed<'de>,
    {
        self.current().map(|_| self.read(seed)).transpose()
    }
}

impl<'de> MapAccess<'de> for Members<'_> {
    type Error = Fault;

    fn next_key_seed<S>(&mut self, seed: S) -> Result<Option<S::Value>, Fault>
    where
        S: DeserializeSeed<'de>,
    {
        while self.current().is_some_and(|member| !self.is_wanted(member)) {
            self.next += 1;
        }
        let Some(member) = self.current() else { return Ok(None) };
        let document = self.of.reading.document;
        let node = &document[member];
        seed.deserialize(StrDeserializer::new(node.key())).map(Some).map_err(|fault| {
            match fault {
                _ if !self.of.reading.searching.get() => return Fault::Finished,
                Fault::UnknownKey(known) => document.close(self.of.id, known),
                other => document.error_at(self.of.id, node.key_position, other.to_string()),
            }
            self.next += 1;
            self.stop(Fault::Finished)
        })
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Fault> {
        self.read(seed)
    }
}
