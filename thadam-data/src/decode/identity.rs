//! What tells one event from another: its levels, and the id that a key makes.

use sha2::{Digest, Sha256};

use crate::dataset::Dataset;
use crate::dataset::convert::Converter;
use crate::dataset::fields::Conversion;
use crate::dataset::identity::{IdKey, KeyPart, Level, LevelPiece};
use crate::dataset::size::SizeLimit;
use crate::id::EventId;
use crate::json::paths::NOWHERE;
use crate::json::scanner::Scanner;
use crate::json::value::{Kind, write_string};
use crate::level::{LevelValues, Origin};
use crate::message::Message;

/// The most parts that a path level may have.
const MAX_PARTS: usize = 256;

pub(super) fn render_levels(
    levels: &[Level],
    message: &Message<'_>,
    json: &[u8],
    scanner: &mut Scanner,
    values: &mut LevelValues,
) -> Result<(), String> {
    let size_limit = SizeLimit::for_payload(message.payload.len());
    values.text.clear();
    values.ranges.clear();
    values.spans.clear();
    for level @ Level { name, pieces, .. } in levels {
        let start = values.text.len();
        let (mut whole, mut parts) = (true, 1);
        for piece in pieces {
            let text = match piece {
                LevelPiece::Text(text) => Some(text.as_str()),
                LevelPiece::Topic(index) => topic_level(message.topic, *index),
                LevelPiece::TopicFrom(index) => {
                    message.topic.splitn(index.saturating_add(1), '/').nth(*index)
                }
                LevelPiece::Attribute(name) => message.attributes.named(name),
                LevelPiece::Payload(pointer) => {
                    let value = scanner.found[pointer.node];
                    match value.kind {
                        Kind::Missing | Kind::Null | Kind::NotFinite => None,
                        Kind::Array | Kind::Object => {
                            let problem = value.describe(json, "is not text or a number");
                            return Err(format!("level `{name}`: `{}` {problem}", pointer.text));
                        }
                        _ => Some(value.text(json, &mut scanner.buffer)),
                    }
                }
            };
            whole &= text.is_some();
            match level.origin {
                Some(_) => values.text.push_str(text.unwrap_or_default()),
                None => push_spans(level, piece, text.unwrap_or_default(), &mut parts, values)?,
            }
            let checked = size_limit.check(values.text.len());
            checked.map_err(|problem| format!("level `{name}` {problem}"))?;
        }
        let end = values.text.len();
        values.ranges.push((whole && end > start).then_some(start..end));
    }
    Ok(())
}

/// Appends the text of one piece, and notes where it is from and where its parts end.
fn push_spans(
    level: &Level,
    piece: &LevelPiece,
    text: &str,
    parts: &mut usize,
    values: &mut LevelValues,
) -> Result<(), String> {
    let mut push = |origin, text: &str| {
        if !text.is_empty() {
            values.text.push_str(text);
            values.spans.push((origin, values.text.len()));
        }
    };
    let slash = matches!(piece, LevelPiece::TopicFrom(_)).then_some("/");
    let stretches = cut(text, slash).flat_map(|stretch| cut(stretch, level.split.as_deref()));
    for (index, stretch) in stretches.enumerate() {
        if index > 0 {
            push(Origin::Separator, "/");
            *parts += 1;
        }
        if *parts > MAX_PARTS {
            return Err(format!("level `{}` has over {MAX_PARTS} parts", level.name));
        }
        push(piece.origin(), stretch);
    }
    Ok(())
}

/// Without a separator, all the text is one part.
fn cut<'a>(text: &'a str, separator: Option<&'a str>) -> impl Iterator<Item = &'a str> {
    text.splitn(if separator.is_some() { usize::MAX } else { 1 }, separator.unwrap_or("/"))
}

/// Levels are a few bytes long, so a plain loop beats the searcher of `str::split`.
#[inline]
fn topic_level(topic: &str, index: usize) -> Option<&str> {
    let mut levels = topic.as_bytes().split(|&byte| byte == b'/');
    let start = levels.by_ref().take(index).map(|level| level.len() + 1).sum();
    topic.get(start..start + levels.next()?.len())
}

/// `None` if a part is missing or null. Uses `converter.out` as scratch, and leaves it as it was.
pub(super) fn keyed_id(
    key: &IdKey,
    dataset: &Dataset,
    levels: &LevelValues,
    element: Option<u32>,
    converter: &mut Converter<'_>,
) -> Option<EventId> {
    // JSON values with a comma between them read back in one way only.
    let start = converter.out.len();
    write_string(dataset.id(), converter.out);
    let whole = key.parts.iter().all(|part| {
        converter.out.push(b',');
        write_part(part, dataset, levels, converter).is_some() && !converter.out.ends_with(b"null")
    });
    if let Some(element) = element.filter(|_| key.with_element) {
        converter.out.push(b',');
        converter.out.extend_from_slice(itoa::Buffer::new().format(element).as_bytes());
    }
    let digest = whole.then(|| Sha256::digest(&converter.out[start..]));
    converter.out.truncate(start);
    Some(EventId(u128::from_be_bytes(*digest?.first_chunk()?)))
}

fn write_part(
    part: &KeyPart,
    dataset: &Dataset,
    levels: &LevelValues,
    converter: &mut Converter<'_>,
) -> Option<()> {
    let node = match *part {
        KeyPart::Level(index) => return levels.get(index).map(|v| write_string(v, converter.out)),
        KeyPart::Field(index) => {
            let field = &dataset.record.as_ref()?.fields[index];
            // A default is no part of a key: it would give unrelated events one id.
            let value = converter.scanner.found[field.from.node];
            if value.is_absent() && field.expr.is_none() {
                return None;
            }
            // A string that is copied keeps its escapes, which must not change the id.
            if !(matches!(field.conversion, Conversion::Str) && value.kind == Kind::String)
                || field
                    .rules
                    .map
                    .get(value, converter.json, &mut converter.scanner.buffer)
                    .is_some()
            {
                return converter.field(field).ok();
            }
            field.from.node
        }
        KeyPart::Member(node) => node,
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
