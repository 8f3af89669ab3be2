//! A parsed config file, and the problems found in it so far.

use std::cell::{Cell, RefCell};
use std::collections::HashSet;
use std::fmt::Display;
use std::iter::successors;
use std::ops::Index;
use std::path::{Path, PathBuf};

use thadam_plugin::host::Reference;

use super::interpolate::Secrets;
use super::problem::{Position, Problem, Problems};
use super::reader::Schemas;
use super::suggest;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct NodeId(usize);

pub(crate) struct Node {
    parent: Option<NodeId>,
    /// Its key as written, or its index in a list.
    pub(super) name: String,
    pub(super) key_position: Position,
    pub(super) position: Position,
    pub(super) value: Value,
    spelling: Cell<Spelling>,
    /// Whatever else is wrong at or below it would follow from something already reported.
    muted: Cell<bool>,
}

/// What became of a node's key when its mapping was closed.
#[derive(Clone, Copy, Default, PartialEq)]
enum Spelling {
    #[default]
    Accepted,
    SlipFor(&'static str),
    Unknown,
}

pub(super) enum Value {
    Null,
    Scalar(Scalar),
    List(Vec<NodeId>),
    Mapping(Vec<NodeId>),
}

pub(super) struct Scalar {
    pub text: String,
    /// What the text is, if it is read as something other than text.
    pub literal: Option<Literal>,
    pub origin: Origin,
}

#[derive(Clone, Copy)]
pub(super) enum Literal {
    Bool(bool),
    Unsigned(u64),
    Signed(i64),
    Float(f64),
}

#[derive(PartialEq)]
pub(super) enum Origin {
    Written,
    /// Made by interpolating this text.
    Resolved(String),
    /// A stand-in, since a reference in it could not be resolved.
    Unresolved,
}

impl Node {
    pub(super) fn key(&self) -> &str {
        if let Spelling::SlipFor(key) = self.spelling.get() { key } else { &self.name }
    }

    pub(super) fn is_unknown(&self) -> bool {
        self.spelling.get() == Spelling::Unknown
    }

    pub(super) fn children(&self) -> &[NodeId] {
        match &self.value {
            Value::List(children) | Value::Mapping(children) => children,
            Value::Null | Value::Scalar(_) => &[],
        }
    }

    pub(super) fn scalar(&self) -> Option<&Scalar> {
        if let Value::Scalar(scalar) = &self.value { Some(scalar) } else { None }
    }

    pub(super) fn mute(&self) {
        self.muted.set(true);
    }
}

pub(crate) struct Document {
    file: PathBuf,
    /// Where relative paths start.
    pub(super) folder: PathBuf,
    nodes: Vec<Node>,
    problems: RefCell<Vec<Problem>>,
    errors: Cell<usize>,
    pub(super) secrets: Secrets,
    pub(super) schemas: Schemas,
}

impl Index<NodeId> for Document {
    type Output = Node;

    fn index(&self, id: NodeId) -> &Node {
        &self.nodes[id.0]
    }
}

impl Document {
    pub(super) fn new(file: &Path) -> Self {
        let absolute = std::path::absolute(file).unwrap_or_else(|_| file.to_owned());
        Self {
            file: file.to_owned(),
            folder: absolute.parent().unwrap_or(&absolute).to_owned(),
            nodes: Vec::new(),
            problems: RefCell::default(),
            errors: Cell::default(),
            secrets: Secrets::default(),
            schemas: Schemas::default(),
        }
    }

    pub(super) fn add(&mut self, value: Value, position: Position) -> NodeId {
        self.nodes.push(Node {
            parent: None,
            name: String::new(),
            key_position: position,
            position,
            value,
            spelling: Cell::default(),
            muted: Cell::default(),
        });
        NodeId(self.nodes.len() - 1)
    }

    pub(super) fn node_mut(&mut self, id: NodeId) -> &mut Node {
        &mut self.nodes[id.0]
    }

    /// Makes `child` the last member of `parent`.
    pub(super) fn attach(&mut self, parent: NodeId, name: String, child: NodeId) {
        let node = self.node_mut(child);
        (node.parent, node.name) = (Some(parent), name);
        if let Value::List(children) | Value::Mapping(children) = &mut self.node_mut(parent).value {
            children.push(child);
        }
    }

    /// Adds a member that the file does not hold. Its problems are shown at `parent`.
    pub(super) fn supply(
        &mut self,
        parent: NodeId,
        name: &str,
        json: &serde_json::Value,
    ) -> NodeId {
        use serde_json::Value as Json;
        let scalar =
            |text, literal| Value::Scalar(Scalar { text, literal, origin: Origin::Written });
        let value = match json {
            Json::Null => Value::Null,
            Json::String(text) => scalar(text.clone(), None),
            Json::Array(_) => Value::List(Vec::new()),
            Json::Object(_) => Value::Mapping(Vec::new()),
            other => scalar(other.to_string(), Literal::parse(&other.to_string())),
        };
        let id = self.add(value, self[parent].key_position);
        self.attach(parent, name.to_owned(), id);
        for (index, item) in json.as_array().into_iter().flatten().enumerate() {
            self.supply(id, &index.to_string(), item);
        }
        for (key, member) in json.as_object().into_iter().flatten() {
            self.supply(id, key, member);
        }
        id
    }

    /// Opens a refused mapping to another reading, with some text for each of `keys` that is
    /// missing or bad. Nothing is reported of that text.
    pub(super) fn stand_in_for(&mut self, mapping: NodeId, keys: &[String]) {
        if !matches!(self[mapping].value, Value::Mapping(_)) {
            return;
        }
        self[mapping].muted.set(false);
        for key in keys {
            let id = match self.member(mapping, key) {
                Some(member) if !self[member].muted.get() => continue,
                Some(member) => member,
                None => self.supply(mapping, key, &().into()),
            };
            // No two are alike, so that none seems to clash with another.
            let (text, origin) = (format!("missing{}", id.0), Origin::Unresolved);
            self.node_mut(id).value = Value::Scalar(Scalar { text, literal: None, origin });
            self[id].mute();
        }
    }

    pub(super) fn member(&self, parent: NodeId, key: &str) -> Option<NodeId> {
        match &self[parent].value {
            Value::List(items) => items.get(key.parse::<usize>().ok()?).copied(),
            Value::Mapping(members) => members.iter().copied().find(|id| self[*id].key() == key),
            Value::Null | Value::Scalar(_) => None,
        }
    }

    /// The node at a path such as `tls.ca`; or, as an error, the deepest one on the way to it.
    pub(super) fn find(&self, from: NodeId, path: &str) -> Result<NodeId, NodeId> {
        if path.is_empty() {
            return Ok(from);
        }
        // A key may hold dots itself, as in `properties.linger.ms`.
        self.member(from, path).map(Ok).unwrap_or_else(|| {
            let (step, rest) = path.split_once('.').ok_or(from)?;
            self.find(self.member(from, step).ok_or(from)?, rest)
        })
    }

    /// The node that a problem at `path` is shown at.
    pub(super) fn nearest(&self, from: NodeId, path: &str) -> NodeId {
        let (Ok(node) | Err(node)) = self.find(from, path);
        node
    }

    pub(super) fn text(&self, from: NodeId, path: &str) -> Option<&str> {
        Some(&self[self.find(from, path).ok()?].scalar()?.text)
    }

    /// `node`, and everything in it.
    pub(super) fn descendants(&self, node: NodeId) -> Vec<NodeId> {
        let mut found = vec![node];
        let mut next = 0;
        while let Some(id) = found.get(next).copied() {
            found.extend(self[id].children());
            next += 1;
        }
        found
    }

    /// Where each scalar at or below `node` came from.
    pub(super) fn origins(&self, node: NodeId) -> impl Iterator<Item = &Origin> {
        self.descendants(node).into_iter().filter_map(|id| Some(&self[id].scalar()?.origin))
    }

    /// The values at or below `node` that references made.
    pub(super) fn references(&self, node: NodeId) -> Vec<Reference<'_>> {
        let scalars = self.descendants(node).into_iter().filter_map(|id| self[id].scalar());
        let references = scalars.filter_map(|scalar| match &scalar.origin {
            Origin::Resolved(written) => Some(Reference { written, resolved: &scalar.text }),
            _ => None,
        });
        references.collect()
    }

    /// Reports each key of `mapping` that is not `known`. A near miss then stands for the key
    /// that it resembles, so that this one is not missed as well.
    pub(super) fn close(&self, mapping: NodeId, known: &[&'static str]) {
        self.close_with(mapping, known, |key| suggest::unknown("key", key, known));
    }

    pub(super) fn close_with(
        &self,
        mapping: NodeId,
        known: &[&'static str],
        complaint: impl Fn(&str) -> String,
    ) {
        let mut absent = known.to_vec();
        absent.retain(|key| self.member(mapping, key).is_none());
        for node in self[mapping].children().iter().map(|member| &self[*member]) {
            if known.contains(&node.key()) || node.is_unknown() {
                continue;
            }
            self.error_at(mapping, node.key_position, complaint(&node.name));
            node.mute();
            let meant = suggest::closest(&node.name, known).filter(|key| absent.contains(key));
            absent.retain(|key| Some(*key) != meant);
            node.spelling.set(meant.map_or(Spelling::Unknown, Spelling::SlipFor));
        }
    }

    pub(super) fn require(&self, mapping: NodeId, key: &str) -> Option<NodeId> {
        let member = self.member(mapping, key);
        if member.is_none() {
            self.error(mapping, format!("the key `{key}` is missing"));
        }
        member
    }

    pub(super) fn error(&self, node: NodeId, message: impl Display) {
        self.report(node, false, message);
    }

    pub(super) fn warn(&self, node: NodeId, message: impl Display) {
        self.report(node, true, message);
    }

    /// A scalar's problem is shown at the scalar, and any other at its key.
    pub(super) fn report(&self, id: NodeId, is_warning: bool, message: impl Display) {
        let node = &self[id];
        let position = if node.scalar().is_some() { node.position } else { node.key_position };
        self.record(id, position, is_warning, message.to_string());
    }

    pub(super) fn error_at(&self, node: NodeId, position: Position, message: String) {
        self.record(node, position, false, message);
    }

    fn record(&self, id: NodeId, position: Position, is_warning: bool, message: String) {
        if self.lineage(id).any(|id| self[id].muted.get()) {
            return;
        }
        self.errors.set(self.errors.get() + usize::from(!is_warning));
        self.problems.borrow_mut().push(Problem {
            file: self.file.clone(),
            position: Some(position),
            key: self.path(id),
            message: self.secrets.hide(&message, self[id].scalar()),
            is_warning,
        });
    }

    /// Such as `sinks.0.config.url`.
    pub(super) fn path(&self, id: NodeId) -> String {
        let named = self.lineage(id).map(|id| &self[id]).filter(|node| node.parent.is_some());
        let mut steps: Vec<String> = named.map(|node| format!("{:.64}", node.name)).collect();
        steps.reverse();
        steps.join(".")
    }

    /// `id`, and each list or mapping around it.
    pub(super) fn lineage(&self, id: NodeId) -> impl Iterator<Item = NodeId> {
        successors(Some(id), |id| self[*id].parent)
    }

    pub(super) fn errors(&self) -> usize {
        self.errors.get()
    }

    /// Gives what was made of the file, and the warnings, unless there is an error.
    pub(super) fn finish<T>(self, made: Option<T>) -> Result<(T, Vec<Problem>), Problems> {
        let mut problems = self.problems.into_inner();
        problems.sort_by_key(|problem| problem.position);
        // A mistake under an anchor is found once for each alias.
        let mut seen = HashSet::new();
        problems.retain(|problem| seen.insert((problem.position, problem.message.clone())));
        if self.errors.get() > 0 {
            problems.retain(|problem| !problem.is_warning);
        }
        match made {
            Some(made) if self.errors.get() == 0 => Ok((made, problems)),
            _ => Err(Problems(problems)),
        }
    }
}

impl Literal {
    pub(super) fn parse(text: &str) -> Option<Self> {
        let float = || text.parse().ok().filter(|number: &f64| number.is_finite());
        (text.to_ascii_lowercase().parse().ok().map(Self::Bool))
            .or_else(|| text.parse().ok().map(Self::Unsigned))
            .or_else(|| text.parse().ok().map(Self::Signed))
            .or_else(|| float().map(Self::Float))
    }
}
