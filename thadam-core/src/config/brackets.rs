//! Bounds the depth of `[` and `{` before the YAML parser sees them.
//!
//! The parser's time grows with the square of that depth, and it reads the whole text before any
//! limit applies. Counting is not enough, since the `]` of `[ "]",` closes nothing. Within brackets
//! YAML's tokens are simple, but only a parser knows where the outermost one opens. So each bracket
//! is taken as a possible start, and the greatest depth is kept for each kind of token.

pub(super) const LINE_BREAKS: [char; 4] = ['\n', '\r', '\u{2028}', '\u{2029}'];

/// What the last character was a part of.
#[derive(Clone, Copy, PartialEq)]
enum Token {
    Nothing,
    Plain,
    Anchor,
    Tag,
    VerbatimTag,
    SingleQuoted,
    DoubleQuoted,
    Escape,
    Comment,
}

use Token::*;

const TOKENS: [Token; 9] =
    [Nothing, Plain, Anchor, Tag, VerbatimTag, SingleQuoted, DoubleQuoted, Escape, Comment];

/// The offset of the first bracket that may stand within `limit` others.
pub(super) fn deeper_than(limit: usize, text: &str) -> Option<usize> {
    let mut depths = [0_usize; TOKENS.len()];
    let mut previous = '\n';
    for (offset, current) in text.char_indices() {
        let mut next = [0; TOKENS.len()];
        next[Nothing as usize] = usize::from(matches!(current, '[' | '{'));
        for (token, depth) in TOKENS.into_iter().zip(depths).filter(|(_, depth)| *depth > 0) {
            let (token, change) = step(token, previous, current);
            next[token as usize] = next[token as usize].max(depth.saturating_add_signed(change));
        }
        if next[Nothing as usize] > limit {
            return Some(offset);
        }
        (depths, previous) = (next, current);
    }
    None
}

/// The token that `current` is a part of, and what it adds to the depth.
fn step(token: Token, previous: char, current: char) -> (Token, isize) {
    let is_blank = |found| found == ' ' || found == '\t' || LINE_BREAKS.contains(&found);
    let token = match (token, current) {
        (Comment, _) if LINE_BREAKS.contains(&current) => Nothing,
        (SingleQuoted, '\'') | (DoubleQuoted, '"') | (VerbatimTag, '>') => Nothing,
        (DoubleQuoted, '\\') => Escape,
        (Escape, _) => DoubleQuoted,
        (Comment | SingleQuoted | DoubleQuoted | VerbatimTag, _) => token,
        (_, '[' | '{') => return (Nothing, 1),
        (_, ']' | '}') => return (Nothing, -1),
        (_, ',') => Nothing,
        (Plain, '#') if is_blank(previous) => Comment,
        (Plain, _) if previous != ':' || !is_blank(current) => Plain,
        _ if is_blank(current) => Nothing,
        (Tag, '<') => VerbatimTag,
        (Tag, _) => Tag,
        (_, ':' | '?') => Nothing,
        (Anchor, _) | (_, '&' | '*') => Anchor,
        (_, '!') => Tag,
        (_, '\'') => SingleQuoted,
        (_, '"') => DoubleQuoted,
        (_, '#') => Comment,
        (_, '\u{feff}') if LINE_BREAKS.contains(&previous) => Nothing,
        _ => Plain,
    };
    (token, 0)
}
