//! What tells one event from another: its levels, and the id that a key makes.

use std::ops::Range;

use sha2::{Digest, Sha256};

use super::Dataset;
use super::fields::{Converter, Type};
use super::paths::{NOWHERE, Node, Pointer};
use super::scanner::Scanner;
use super::value::{Kind, Prefix, write_string};
use crate::event::EventId;

#[derive(Debug)]
pub(super) struct Level {
    pub name: String,
    pub prefix: Prefix,
    pub pieces: Vec<Piece>,
    /// The member of the same name, which passes through only when an event lacks the level.
    pub namesake: Option<Node>,
}

#[derive(Debug)]
pub(super) enum Piece {
    Text(String),
    Topic(usize),
    Payload(Pointer),
}

impl Piece {
    pub fn node(&self) -> Option<Node> {
        if let Self::Payload(pointer) = self { Some(pointer.node) } else { None }
    }
}

/// The values of one event's levels.
#[derive(Default)]
pub(super) struct Levels {
    pub text: String,
    pub ranges: Vec<Option<Range<usize>>>,
}

impl Levels {
    pub fn render(
        &mut self,
        levels: &[Level],
        topic: &str,
        json: &[u8],
        scanner: &mut Scanner,
    ) -> Result<(), String> {
        self.text.clear();
        self.ranges.clear();
        for level in levels {
            let start = self.text.len();
            let mut whole = true;
            for piece in &level.pieces {
                let text = match piece {
                    Piece::Text(text) => Some(text.as_str()),
                    Piece::Topic(index) => topic_level(topic, *index),
                    Piece::Payload(pointer) => {
                        let value = scanner.found[pointer.node];
                        match value.kind {
                            Kind::Missing | Kind::Null | Kind::NotFinite => None,
                            Kind::Array | Kind::Object => {
                                let misfit = value.misfit(json, "is not text or a number");
                                let (name, from) = (&level.name, &pointer.text);
                                return Err(format!("level `{name}`: `{from}` {misfit}"));
                            }
                            _ => Some(value.text(json, &mut scanner.buffer)),
                        }
                    }
                };
                whole &= text.is_some();
                self.text.push_str(text.unwrap_or_default());
            }
            self.ranges.push((whole && self.text.len() > start).then_some(start..self.text.len()));
        }
        Ok(())
    }

    #[inline]
    pub fn get(&self, index: usize) -> Option<&str> {
        self.text.get(self.ranges.get(index)?.clone()?)
    }
}

/// Levels are a few bytes long, so a plain loop beats the searcher of `str::split`.
#[inline]
fn topic_level(topic: &str, index: usize) -> Option<&str> {
    let mut levels = topic.as_bytes().split(|&byte| byte == b'/');
    let start = levels.by_ref().take(index).map(|level| level.len() + 1).sum();
    topic.get(start..start + levels.next()?.len())
}

/// A dataset's `event_id`.
#[derive(Debug)]
pub(super) struct Key {
    pub parts: Vec<KeyPart>,
    /// No part tells the elements of a message apart, so their index has to.
    pub with_element: bool,
}

#[derive(Debug)]
pub(super) enum KeyPart {
    Level(usize),
    Field(usize),
    /// A member that passes through.
    Member(Node),
}

impl Key {
    /// `None` if a part is missing or null. Uses `converter.out` as scratch, and leaves it as it was.
    pub fn id(
        &self,
        dataset: &Dataset,
        levels: &Levels,
        element: Option<u32>,
        converter: &mut Converter<'_>,
    ) -> Option<EventId> {
        // JSON values with a comma between them read back in one way only.
        let start = converter.out.len();
        write_string(&dataset.id, converter.out);
        let whole = self.parts.iter().all(|part| {
            converter.out.push(b',');
            part.write(dataset, levels, converter).is_some() && !converter.out.ends_with(b"null")
        });
        if let Some(element) = element.filter(|_| self.with_element) {
            converter.out.push(b',');
            converter.out.extend_from_slice(itoa::Buffer::new().format(element).as_bytes());
        }
        let digest = whole.then(|| Sha256::digest(&converter.out[start..]));
        converter.out.truncate(start);
        Some(EventId(u128::from_be_bytes(*digest?.first_chunk()?)))
    }
}

impl KeyPart {
    fn write(
        &self,
        dataset: &Dataset,
        levels: &Levels,
        converter: &mut Converter<'_>,
    ) -> Option<()> {
        let node = match *self {
            Self::Level(index) => return levels.get(index).map(|v| write_string(v, converter.out)),
            Self::Field(index) => {
                let field = &dataset.record.as_ref()?.fields[index];
                // A default is no part of a key: it would give unrelated events one id.
                let value = converter.scanner.found[field.from.node];
                if value.is_absent() {
                    return None;
                }
                if !matches!(field.kind, Type::Str) {
                    return converter.field(field).ok();
                }
                field.from.node
            }
            Self::Member(node) => node,
        };
        let Converter { json, paths, scanner, out, .. } = converter;
        let value = scanner.found[node];
        match value.kind {
            Kind::Missing => return None,
            Kind::String => write_string(value.text(json, &mut scanner.buffer), out),
            _ => _ = scanner.copy(paths, NOWHERE, json, value.start, out).ok()?,
        }
        Some(())
    }
}
