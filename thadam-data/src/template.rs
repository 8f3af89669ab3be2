//! The templates that sinks make topics and keys from.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::event::Event;
pub use crate::event::Origin;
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
    /// words that follow "which", such as "is empty". Of a path level it sees each part, and those
    /// are joined by `/`.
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
                Piece::Level(name) if event.dataset.is_path_level(name) => {
                    render_path(event, name, out, |part| check(piece, part))?;
                    continue;
                }
                Piece::Level(name) => {
                    (name.as_str(), event.level(name).ok_or_else(|| missing(name))?)
                }
            };
            check(piece, value).map_err(|problem| bad_value(placeholder, value, problem))?;
            out.push_str(value);
        }
        Ok(())
    }

    /// Gives `write` the text for `event` in stretches, each with where it is from, for a sink that
    /// encodes some of them or joins a path level's parts in its own way. Only a `{_topic}` can be
    /// empty. The only error is [`RenderError::MissingLevel`].
    #[inline]
    pub fn render_spans(
        &self,
        event: &Event<'_>,
        mut write: impl FnMut(Origin, &str),
    ) -> Result<(), RenderError> {
        for piece in &self.0 {
            match piece {
                Piece::Text(text) => write(Origin::Config, text),
                Piece::Dataset => write(Origin::Config, event.dataset.id()),
                Piece::Topic => write(Origin::Topic, event.captured.message.topic),
                Piece::EventId => write(Origin::Config, event.id.hex().as_str()),
                Piece::Level(name) => {
                    let spans = event.level_spans(name).ok_or_else(|| missing(name))?;
                    spans.for_each(|(origin, text)| write(origin, text));
                }
            }
        }
        Ok(())
    }
}

fn render_path(
    event: &Event<'_>,
    name: &str,
    out: &mut String,
    check: impl Fn(&str) -> Result<(), &'static str>,
) -> Result<(), RenderError> {
    let check = |part: &str| check(part).map_err(|problem| bad_value(name, part, problem));
    let mut part_start = out.len();
    for (origin, text) in event.level_spans(name).ok_or_else(|| missing(name))? {
        if origin == Origin::Separator {
            check(&out[part_start..])?;
            part_start = out.len() + text.len();
        }
        out.push_str(text);
    }
    check(&out[part_start..])
}

#[cold]
fn missing(level: &str) -> RenderError {
    RenderError::MissingLevel(level.to_owned())
}

#[cold]
fn bad_value(placeholder: &str, value: &str, problem: &'static str) -> RenderError {
    let (placeholder, value) = (placeholder.to_owned(), value.chars().take(80).collect());
    RenderError::BadValue { placeholder, value, problem }
}
