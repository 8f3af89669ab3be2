//! A dataset's `identity` and `event_id`, once compiled.

use crate::json::paths::{Node, Pointer};
use crate::json::value::Prefix;

#[derive(Debug)]
pub(crate) struct Level {
    pub name: String,
    pub prefix: Prefix,
    pub pieces: Vec<LevelPiece>,
    /// The member of the same name, which passes through only when an event lacks the level.
    pub same_name_member: Option<Node>,
}

#[derive(Debug)]
pub(crate) enum LevelPiece {
    Text(String),
    Topic(usize),
    Payload(Pointer),
}

impl LevelPiece {
    pub fn node(&self) -> Option<Node> {
        if let Self::Payload(pointer) = self { Some(pointer.node) } else { None }
    }
}

/// A dataset's `event_id`.
#[derive(Debug)]
pub(crate) struct IdKey {
    pub parts: Vec<KeyPart>,
    /// No part tells the elements of a message apart, so their index has to.
    pub with_element: bool,
}

#[derive(Debug)]
pub(crate) enum KeyPart {
    Level(usize),
    Field(usize),
    /// A member that passes through.
    Member(Node),
}
