//! Collects the problems of one config, and keeps resolved values out of them.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::fmt::Display;
use std::path::{Path, PathBuf};

use thadam_plugin::host::Reference;

use super::node::Node;
use super::problem::{Position, Problem, Problems};

/// Loading stops at this many errors, which bounds the work that a bad file can cause.
pub(super) const MOST_ERRORS: usize = 100;

/// How much a config's surroundings must be in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Strictness {
    /// For `validate`: an unusable credential file is an error.
    Validate,
    /// For `run`: an unusable credential file is a warning.
    Run,
    /// For `validate --allow-unresolved` and `preview`: so is a `${...}` that cannot be resolved.
    AllowUnresolved,
}

pub(super) struct Report {
    file: PathBuf,
    /// Where relative paths start.
    pub folder: PathBuf,
    pub strictness: Strictness,
    errors: Vec<Problem>,
    warnings: Vec<Problem>,
}

impl Report {
    pub fn new(file: &Path, strictness: Strictness) -> Self {
        let absolute = std::path::absolute(file).unwrap_or_else(|_| file.to_owned());
        let folder = absolute.parent().unwrap_or(&absolute).to_owned();
        Self { file: file.to_owned(), folder, strictness, errors: Vec::new(), warnings: Vec::new() }
    }

    pub fn errors(&self) -> usize {
        self.errors.len()
    }

    pub fn warnings(&self) -> &[Problem] {
        &self.warnings
    }

    pub fn is_full(&self) -> bool {
        self.errors() >= MOST_ERRORS
    }

    pub fn error(&mut self, node: &Node, message: impl Display) {
        self.add(node, false, message);
    }

    pub fn warn(&mut self, node: &Node, message: impl Display) {
        self.add(node, true, message);
    }

    /// A scalar's problem is shown at the scalar, and any other at its key.
    pub fn add(&mut self, node: &Node, is_warning: bool, message: impl Display) {
        let position = if node.is_scalar() { node.position } else { node.key_position };
        self.add_at(node, position, is_warning, message);
    }

    pub fn key_error(&mut self, mapping: &Node, member: &Node, message: impl Display) {
        self.add_at(mapping, member.key_position, false, message);
    }

    pub fn missing(&mut self, mapping: &Node, key: &str) {
        if mapping.get(key).is_none() {
            self.error(mapping, format!("the key `{key}` is missing"));
        }
    }

    /// Adds a message about `key` from code that saw the resolved values of `block`, such as a plugin.
    pub fn relay(&mut self, block: &Node, key: &str, is_warning: bool, message: &str) {
        if !self.is_full() {
            let node = block.nearest(key);
            self.add(node, is_warning, restore_references(message, block, node));
        }
    }

    fn add_at(&mut self, node: &Node, position: Position, is_warning: bool, message: impl Display) {
        if node.is_muted || self.is_full() {
            return;
        }
        let problems = if is_warning { &mut self.warnings } else { &mut self.errors };
        problems.push(Problem {
            file: self.file.clone(),
            position: Some(position),
            key: node.path(),
            message: message.to_string(),
            is_warning,
        });
    }

    /// Gives what was made of the file, and the warnings, unless there is an error.
    pub fn finish<T>(self, made: Option<T>) -> Result<(T, Vec<Problem>), Problems> {
        let (is_full, is_valid) = (self.is_full(), self.errors.is_empty());
        let mut problems = if is_valid { self.warnings } else { self.errors };
        problems.sort_by_key(|problem| problem.position);
        // A mistake under an anchor is found once for each alias.
        let mut seen = HashSet::new();
        problems.retain(|problem| seen.insert((problem.position, problem.message.clone())));
        if is_full {
            let message = format!("stopped at {MOST_ERRORS} errors; mend these, and check again");
            problems.extend(Problems::only(&self.file, None, message).0);
        }
        match made {
            Some(made) if is_valid => Ok((made, problems)),
            _ => Err(Problems(problems)),
        }
    }
}

/// Wherever `message` repeats a value of `block` that a reference made, puts the reference there.
fn restore_references(message: &str, block: &Node, subject: &Node) -> String {
    let mut references: Vec<_> = block.references().collect();
    // A shorter value could be any part of a sentence. It is replaced below, where it is quoted.
    references.retain(|one| one.resolved.trim().len() >= 4);
    // One value may hold another.
    references.sort_by_key(|one| Reverse(one.resolved.len()));
    let mut restored = message.to_owned();
    for Reference { written, resolved } in references {
        let spellings = [resolved.trim().to_owned(), resolved.trim().escape_debug().to_string()];
        let is_shown = |value: &&String| message.contains(*value) && !written.contains(*value);
        for value in spellings.iter().filter(is_shown) {
            restored = restored.replace(value, written);
        }
    }
    // A message may quote just a part of its subject, such as one placeholder of a template.
    let Some(written) = subject.reference.as_deref() else { return restored };
    let is_secret = |part: &str| subject.text.contains(part) && !written.contains(part);
    for quote in ["`", "\""] {
        let mut parts: Vec<&str> = restored.split(quote).collect();
        for quoted in parts.iter_mut().skip(1).step_by(2).filter(|part| is_secret(part)) {
            *quoted = written;
        }
        restored = parts.join(quote);
    }
    restored
}
