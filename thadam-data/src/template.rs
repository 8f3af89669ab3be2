//! The templates that sinks make topics and keys from.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::event::Event;
use crate::placeholder::{self, Segment};

/// Text with placeholders: `{dataset}`, the name of an identity level, `{_topic}` or `{_event_id}`.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub struct Template(Vec<Piece>);

/// A part of a [`Template`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Piece {
    /// Text that stands as it is.
    Text(String),
    /// `{dataset}`: the dataset's id.
    Dataset,
    /// The value of the identity level of this name.
    Level(String),
    /// `{_topic}`: the captured topic.
    Topic,
    /// `{_event_id}`.
    EventId,
}

/// Why a template has no text for an event. It displays as a reason to reject the event.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum RenderError {
    /// The event lacks the level of this name.
    #[error("the event lacks the level `{0}`")]
    MissingLevel(String),
    /// The sink objected to a value.
    #[error("`{{{placeholder}}}` is {value:?}, which {problem}")]
    BadValue {
        /// The name between the braces.
        placeholder: String,
        /// The start of the value.
        value: String,
        /// What the sink said of it.
        problem: &'static str,
    },
}

impl TryFrom<String> for Template {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let piece = |segment| match segment {
            Segment::Text(text) => Piece::Text(text.to_owned()),
            Segment::Placeholder("dataset") => Piece::Dataset,
            Segment::Placeholder("_topic") => Piece::Topic,
            Segment::Placeholder("_event_id") => Piece::EventId,
            Segment::Placeholder(level) => Piece::Level(level.to_owned()),
        };
        Ok(Self(placeholder::split(&text)?.into_iter().map(piece).collect()))
    }
}

impl Template {
    /// Its parts, in order.
    pub fn pieces(&self) -> &[Piece] {
        &self.0
    }

    /// Appends the text for `event`. `check` sees each placeholder's value, and may object to it with
    /// words that follow "which", such as "is empty".
    #[inline]
    pub fn render(
        &self,
        event: &Event<'_>,
        out: &mut String,
        check: impl Fn(&Piece, &str) -> Result<(), &'static str>,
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
            check(piece, value).map_err(|problem| RenderError::BadValue {
                placeholder: placeholder.to_owned(),
                value: value.chars().take(80).collect(),
                problem,
            })?;
            out.push_str(value);
        }
        Ok(())
    }
}
