//! A config as a tree, in which each value knows its place and where it came from.

use std::iter::from_fn;
use std::sync::Arc;

use thadam_plugin::host::Reference;

use super::problem::Position;

/// The key whose mappings lend their members to the mapping that holds it.
pub(super) const MERGE: &str = "<<";

/// A list of Modbus points makes tens of thousands of these, so they are small and share their text.
#[derive(Default)]
pub(super) struct Node {
    /// Its key in a mapping, or its index in a list.
    pub key: Arc<str>,
    /// The path of the list or mapping that holds it.
    pub parent: Arc<str>,
    pub key_position: Position,
    pub position: Position,
    pub value: Value,
    /// A scalar as it is spelt, with its references resolved.
    pub text: Arc<str>,
    /// What was written in place of `text`, if that holds a `${...}`.
    pub reference: Option<Arc<str>>,
    pub children: Vec<Node>,
    /// A reference failed, so `text` is a placeholder.
    pub is_unresolved: bool,
    /// Any other problem here would follow from one that is already reported.
    pub is_muted: bool,
    /// It could not be read, so its block is read without it.
    pub is_omitted: bool,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Value {
    #[default]
    Null,
    Text,
    Bool(bool),
    Unsigned(u64),
    Signed(i64),
    Float(f64),
    List,
    Mapping,
}

impl Value {
    /// The boolean or number that `text` spells, if any.
    pub fn parse(text: &str) -> Self {
        let float = || text.parse().ok().filter(|number: &f64| number.is_finite());
        (text.to_ascii_lowercase().parse().ok().map(Self::Bool))
            .or_else(|| text.parse().ok().map(Self::Unsigned))
            .or_else(|| text.parse().ok().map(Self::Signed))
            .or_else(|| float().map(Self::Float))
            .unwrap_or(Self::Text)
    }
}

impl Node {
    pub fn is_scalar(&self) -> bool {
        !matches!(self.value, Value::Null | Value::List | Value::Mapping)
    }

    /// The scalar as the file has it. This, and never `text`, goes into a message.
    pub fn written(&self) -> &str {
        self.reference.as_deref().unwrap_or(&self.text)
    }

    /// Such as `sinks.0.config.url`.
    pub fn path(&self) -> String {
        match (&*self.parent, &*self.key) {
            (path, MERGE) | ("", path) => path.to_owned(),
            (parent, key) => format!("{parent}.{key}"),
        }
    }

    pub fn get(&self, key: &str) -> Option<&Node> {
        self.children.iter().find(|child| &*child.key == key)
    }

    pub fn get_mut(&mut self, key: &str) -> Option<&mut Node> {
        self.children.iter_mut().find(|child| &*child.key == key)
    }

    pub fn scalar(&self, key: &str) -> Option<&Node> {
        self.get(key).filter(|child| child.is_scalar())
    }

    pub fn take(&mut self, key: &str) -> Option<Node> {
        let index = self.children.iter().position(|child| &*child.key == key)?;
        Some(self.children.remove(index))
    }

    /// The node at a path such as `tls.ca`, or else the deepest one on the way to it.
    pub fn nearest(&self, path: &str) -> &Node {
        // A key may hold dots itself, as in `properties.linger.ms`.
        let deeper = || {
            let (key, rest) = path.split_once('.')?;
            Some(self.get(key)?.nearest(rest))
        };
        self.get(path).or_else(deeper).unwrap_or(self)
    }

    /// This node, and everything in it.
    pub fn descendants(&self) -> impl Iterator<Item = &Node> {
        let mut pending = vec![self];
        from_fn(move || pending.pop().inspect(|node| pending.extend(&node.children)))
    }

    /// The values in it that references made.
    pub fn references(&self) -> impl Iterator<Item = Reference<'_>> {
        self.descendants().filter_map(|node| {
            Some(Reference { written: node.reference.as_ref()?, resolved: &node.text })
        })
    }

    pub fn mute(&mut self) {
        self.is_muted = true;
        self.children.iter_mut().for_each(Self::mute);
    }

    /// A member that the file does not hold. Its problems are shown at this node.
    pub fn default_member(&self, key: &str, json: &serde_json::Value) -> Node {
        use serde_json::Value as Json;
        let (value, text) = match json {
            Json::Null => (Value::Null, String::new()),
            Json::Array(_) => (Value::List, String::new()),
            Json::Object(_) => (Value::Mapping, String::new()),
            Json::String(text) => (Value::Text, text.clone()),
            other => (Value::parse(&other.to_string()), other.to_string()),
        };
        let mut node = Node {
            key: key.into(),
            parent: self.path().into(),
            key_position: self.key_position,
            position: self.key_position,
            value,
            text: text.into(),
            ..Node::default()
        };
        for (index, item) in json.as_array().into_iter().flatten().enumerate() {
            node.children.push(node.default_member(&index.to_string(), item));
        }
        for (key, member) in json.as_object().into_iter().flatten() {
            node.children.push(node.default_member(key, member));
        }
        node
    }
}
