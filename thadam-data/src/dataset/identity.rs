//! A dataset's `identity` and `event_id`, once compiled.

use crate::json::paths::{Node, Pointer};
use crate::json::value::Prefix;
use crate::level::Origin;

#[derive(Debug)]
pub(crate) struct Level {
    pub name: String,
    pub prefix: Prefix,
    pub pieces: Vec<LevelPiece>,
    /// What its text is cut into parts at.
    pub split: Option<String>,
    /// Where all its text is from. `None` for a path level, and for one that mixes origins.
    pub origin: Option<Origin>,
    /// The member of the same name, which passes through only when an event lacks the level.
    pub same_name_member: Option<Node>,
}

impl Level {
    #[inline]
    pub fn is_path(&self) -> bool {
        self.split.is_some() || self.pieces.iter().any(|it| matches!(it, LevelPiece::TopicFrom(_)))
    }
}

#[derive(Debug)]
pub(crate) enum LevelPiece {
    Text(String),
    Topic(usize),
    /// That level of the topic, and all after it.
    TopicFrom(usize),
    /// The name after `meta.`.
    Attribute(String),
    Payload(Pointer),
}

impl LevelPiece {
    pub fn origin(&self) -> Origin {
        match self {
            Self::Text(_) => Origin::Config,
            Self::Topic(_) | Self::TopicFrom(_) => Origin::Topic,
            Self::Attribute(_) | Self::Payload(_) => Origin::Payload,
        }
    }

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
