//! The syntax that a sink's templates and a dataset's levels share.

/// Templates are compared with topic filters and rendered for each event, so their size is bounded.
const MAX_BYTES: usize = 8192;
const MAX_PLACEHOLDERS: usize = 64;

/// A part of a template.
pub(crate) enum Segment<'a> {
    Text(&'a str),
    /// What stands between a pair of braces.
    Placeholder(&'a str),
}

/// Splits a template into its text and its `{placeholders}`.
pub(crate) fn split(template: &str) -> Result<Vec<Segment<'_>>, String> {
    if template.len() > MAX_BYTES {
        return Err(format!("a template has at most {MAX_BYTES} bytes; shorten it"));
    }
    if template.matches('{').count() > MAX_PLACEHOLDERS {
        return Err(format!("a template has at most {MAX_PLACEHOLDERS} placeholders; shorten it"));
    }
    let (mut segments, mut rest) = (Vec::new(), template);
    while !rest.is_empty() {
        let (text, after) = rest.split_at(rest.find(['{', '}']).unwrap_or(rest.len()));
        if !text.is_empty() {
            segments.push(Segment::Text(text));
        }
        if after.is_empty() {
            break;
        }
        let (name, after) = after
            .strip_prefix('{')
            .and_then(|inside| inside.split_once('}'))
            .filter(|(name, _)| !name.is_empty() && !name.contains('{'))
            .ok_or("braces must come in pairs around a name, as in `{dataset}`")?;
        segments.push(Segment::Placeholder(name));
        rest = after;
    }
    Ok(segments)
}
