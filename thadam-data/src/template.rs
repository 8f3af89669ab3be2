//! The templates that sinks make topics and keys from.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::event::Event;

/// Text with placeholders: `{dataset}`, the name of an identity level, `{_topic}` or `{_event_id}`.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub struct Template(Vec<Piece>);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Piece {
    Text(String),
    Dataset,
    Level(String),
    Topic,
    EventId,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum RenderError {
    #[error("the event lacks the level `{0}`")]
    MissingLevel(String),
    #[error("`{{{placeholder}}}` is {value:?}, which {problem}")]
    BadValue { placeholder: String, value: String, problem: &'static str },
}

impl TryFrom<String> for Template {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let piece = |name: &str| {
            Ok(match name {
                "dataset" => Piece::Dataset,
                "_topic" => Piece::Topic,
                "_event_id" => Piece::EventId,
                level => Piece::Level(level.to_owned()),
            })
        };
        parse(&text, Piece::Text, piece).map(Self)
    }
}

impl Template {
    pub fn pieces(&self) -> &[Piece] {
        &self.0
    }

    /// Appends the text for `event`. `vet` sees each placeholder's value, and may object to it with
    /// words that follow "which", such as "is empty".
    #[inline]
    pub fn render(
        &self,
        event: &Event<'_>,
        out: &mut String,
        vet: impl Fn(&Piece, &str) -> Result<(), &'static str>,
    ) -> Result<(), RenderError> {
        for piece in &self.0 {
            let hex;
            let (placeholder, value) = match piece {
                Piece::Text(text) => {
                    out.push_str(text);
                    continue;
                }
                Piece::Dataset => ("dataset", event.dataset.id()),
                Piece::Topic => ("_topic", event.captured.message.topic),
                Piece::EventId => {
                    hex = event.id.hex();
                    ("_event_id", hex.as_str())
                }
                Piece::Level(name) => {
                    let missing = || RenderError::MissingLevel(name.clone());
                    (name.as_str(), event.level(name).ok_or_else(missing)?)
                }
            };
            vet(piece, value).map_err(|problem| RenderError::BadValue {
                placeholder: placeholder.to_owned(),
                value: value.chars().take(80).collect(),
                problem,
            })?;
            out.push_str(value);
        }
        Ok(())
    }
}

/// Splits a template into its text and its `{placeholders}`.
pub(crate) fn parse<P>(
    mut rest: &str,
    text: impl Fn(String) -> P,
    placeholder: impl Fn(&str) -> Result<P, String>,
) -> Result<Vec<P>, String> {
    let mut pieces = Vec::new();
    while !rest.is_empty() {
        let (literal, after) = rest.split_at(rest.find(['{', '}']).unwrap_or(rest.len()));
        if !literal.is_empty() {
            pieces.push(text(literal.to_owned()));
        }
        if after.is_empty() {
            break;
        }
        let (name, after) = after
            .strip_prefix('{')
            .and_then(|inside| inside.split_once('}'))
            .filter(|(name, _)| !name.is_empty() && !name.contains('{'))
            .ok_or("braces must come in pairs around a name, as in `{dataset}`")?;
        pieces.push(placeholder(name)?);
        rest = after;
    }
    Ok(pieces)
}
