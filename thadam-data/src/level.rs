//! The values of an event's levels, and where their text is from.

use std::ops::Range;

/// Where a stretch of a level's or a template's text is from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// The config, or Thadam itself: a template's own text, a dataset's id or an event's id.
    Config,
    /// The captured topic.
    Topic,
    /// The payload, or one of the message's attributes. It may hold any character.
    Payload,
    /// The `/` between two parts of a path level.
    Separator,
}

#[derive(Default)]
pub(crate) struct LevelValues {
    pub text: String,
    /// For each of the dataset's levels, where its value is in `text`, unless the event lacks it.
    pub ranges: Vec<Option<Range<usize>>>,
    /// Where each stretch ends in `text`, for the levels that have no single origin. None is empty.
    pub spans: Vec<(Origin, usize)>,
}

impl LevelValues {
    #[inline]
    pub fn get(&self, index: usize) -> Option<&str> {
        self.text.get(self.ranges.get(index)?.clone()?)
    }

    /// The stretches of a level, whose `origin` may be a single one.
    #[inline]
    pub fn spans(
        &self,
        index: usize,
        origin: Option<Origin>,
    ) -> Option<impl Iterator<Item = (Origin, &str)>> {
        let Range { mut start, end } = self.ranges.get(index)?.clone()?;
        let up_to = |at| self.spans.partition_point(|&(_, span_end)| span_end <= at);
        let noted = self.spans[up_to(start)..up_to(end)].iter().copied();
        let spans = origin.map(|origin| (origin, end)).into_iter().chain(noted);
        Some(spans.map(move |(origin, end)| {
            (origin, &self.text[std::mem::replace(&mut start, end)..end])
        }))
    }
}
