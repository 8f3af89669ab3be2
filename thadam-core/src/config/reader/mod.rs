//! Reads a block of the document into any serde type, and finds every error in it.
//!
//! Serde stops at the first error. So a failed attempt is followed by another, which resumes each
//! list and mapping after the value that failed; the work stays linear in the size of the block.
//! Then the block is read without its bad optional keys, so that its plugin can check the rest.

mod deserializer;
mod fault;

use std::any::TypeId;
use std::cell::{Cell, RefCell};
use std::collections::{HashMap, HashSet};

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::DeserializeOwned;

use super::document::{Document, NodeId, Origin};
use deserializer::Reader;
use fault::Fault;

/// The schemas of the types that lacked a key. Serde names only the first that is missing.
#[derive(Default)]
pub(super) struct Schemas(RefCell<HashMap<TypeId, Schema>>);

/// What could be made of a block.
pub(crate) struct Salvaged<T> {
    pub value: T,
    pub omitted: Omitted,
}

/// The values that were left out of a block, because they were bad.
pub(crate) struct Omitted(pub HashSet<NodeId>);

impl Omitted {
    /// Whether a complaint about `node` may be no more than a result of leaving them out: it names
    /// one of them, which is a key of `node` or of a mapping around it.
    pub fn explains(&self, document: &Document, node: NodeId, complaint: &str) -> bool {
        let words = complaint.split(|letter: char| !letter.is_alphanumeric() && letter != '_');
        let keys = words.filter(|word| word.starts_with(char::is_alphabetic));
        let mut named =
            keys.flat_map(|key| document.lineage(node).filter_map(|id| document.member(id, key)));
        !self.0.is_empty() && named.any(|member| self.0.contains(&member))
    }
}

impl Document {
    /// Reports every error in `block`, and reads what is left.
    pub(super) fn read<T>(&self, block: NodeId) -> Option<T>
    where
        T: DeserializeOwned + JsonSchema + 'static,
    {
        self.salvage(block, &[]).map(|salvaged| salvaged.value)
    }

    /// As `read`. The keys in `reserved` are allowed in the block, and `T` does not see them.
    pub(crate) fn salvage<T>(
        &self,
        block: NodeId,
        reserved: &'static [&'static str],
    ) -> Option<Salvaged<T>>
    where
        T: DeserializeOwned + JsonSchema + 'static,
    {
        let reading = Reading {
            document: self,
            block,
            reserved,
            target: (TypeId::of::<T>(), |generator| generator.into_root_schema_for::<T>()),
            searching: Cell::new(true),
            resume: RefCell::default(),
            bad: RefCell::default(),
            as_literal: RefCell::default(),
        };
        loop {
            let attempt = reading.attempt(block, |reader| T::deserialize(reader));
            let is_whole = reading.resume.borrow().is_empty();
            match attempt {
                Ok(value) if is_whole => {
                    return Some(Salvaged { value, omitted: Omitted(reading.bad.take()) });
                }
                Err(Fault::Unfinished) => {}
                Err(_) if is_whole => return None,
                Ok(_) | Err(_) => {
                    reading.searching.set(false);
                    reading.resume.take();
                }
            }
        }
    }
}

/// What the attempts at one block have learnt.
struct Reading<'a> {
    document: &'a Document,
    block: NodeId,
    reserved: &'static [&'static str],
    target: (TypeId, fn(SchemaGenerator) -> Schema),
    /// Whether errors are still being looked for, rather than left out.
    searching: Cell<bool>,
    /// For each list or mapping with an error in it, the member that the next attempt starts at.
    resume: RefCell<HashMap<NodeId, usize>>,
    bad: RefCell<HashSet<NodeId>>,
    /// Interpolated values that did not serve as text, and are tried as a number or a boolean.
    as_literal: RefCell<HashSet<NodeId>>,
}

impl Reading<'_> {
    /// Reads one value. Fails with `Finished` if it has no more errors to find, else `Unfinished`.
    fn attempt<T>(
        &self,
        id: NodeId,
        read: impl FnOnce(Reader<'_>) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        if self.bad.borrow().contains(&id) {
            return Err(Fault::Finished);
        }
        read(Reader { reading: self, id }).map_err(|fault| {
            if matches!(fault, Fault::Unfinished) || self.try_as_literal(id) {
                return Fault::Unfinished;
            }
            let is_partial = self.resume.borrow().contains_key(&id);
            match fault {
                Fault::Missing { key, within } => self.report_missing(id, key, within),
                Fault::Finished => {}
                _ if is_partial || self.has_bad_part(id) => {}
                _ => self.document.error(id, fault.about(&self.document[id])),
            }
            if !is_partial {
                self.bad.borrow_mut().insert(id);
                self.document[id].mute();
            }
            Fault::Finished
        })
    }

    fn has_bad_part(&self, id: NodeId) -> bool {
        let bad = self.bad.borrow();
        self.document.descendants(id).iter().any(|part| bad.contains(part))
    }

    fn try_as_literal(&self, id: NodeId) -> bool {
        let scalar = self.document[id].scalar();
        scalar.is_some_and(|scalar| scalar.literal.is_some() && scalar.origin != Origin::Written)
            && self.as_literal.borrow_mut().insert(id)
    }

    fn report_missing(&self, mapping: NodeId, first: &str, within: Option<&str>) {
        if !self.searching.get() {
            return;
        }
        let (type_id, generate) = self.target;
        let mut schemas = self.document.schemas.0.borrow_mut();
        let root = schemas.entry(type_id).or_insert_with(|| generate(SchemaGenerator::default()));
        let required = if mapping == self.block {
            root.get("required")
        } else {
            within.and_then(|name| root.get("$defs")?.get(name)?.get("required"))
        };
        let required = required.and_then(|keys| keys.as_array()).into_iter().flatten();
        let others = required.filter_map(|key| key.as_str()).filter(|key| *key != first);
        for key in std::iter::once(first).chain(others) {
            self.document.require(mapping, key);
        }
    }
}
