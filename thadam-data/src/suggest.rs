//! Words for a name that is not one of those known.

/// More names than this are not worth reading in one line.
const MOST_LISTED: usize = 20;

/// Comparing two names takes the product of their lengths, so a longer one gets no suggestion.
const MOST_COMPARED_BYTES: usize = 256;

/// The known name that `written` is most likely a slip for.
pub fn closest<'a>(written: &str, known: &[&'a str]) -> Option<&'a str> {
    if written.len() > MOST_COMPARED_BYTES {
        return None;
    }
    let plain = |name: &str| name.to_lowercase().replace(['-', '_'], "");
    let written = plain(written);
    let slips = |name: &str| {
        let name = plain(name);
        let allowed = name.len().max(written.len()).min(9) / 3;
        let near = name.len().abs_diff(written.len()) <= allowed;
        let slips = near.then(|| strsim::osa_distance(&written, &name));
        let extends = name.len().min(written.len()) >= 4
            && (name.starts_with(&written) || written.starts_with(&name));
        slips.filter(|slips| *slips <= allowed).or(extends.then_some(usize::MAX))
    };
    let scored = known.iter().filter_map(|name| Some((slips(name)?, *name)));
    scored.min_by_key(|(slips, _)| *slips).map(|(_, name)| name)
}

/// Such as "unknown key `tpoic`; did you mean `topic`?".
pub fn unknown(what: &str, written: &str, known: &[&str]) -> String {
    let advice = match closest(written, known) {
        Some(name) => format!("; did you mean `{name}`?"),
        None if known.is_empty() || known.len() > MOST_LISTED => String::new(),
        None => format!("; expected {}", alternatives(known)),
    };
    // Escaped, so that a character that cannot be seen is shown.
    format!("unknown {what} `{}`{advice}", written.escape_debug())
}

/// Such as "`a`, `b` or `c`".
pub fn alternatives(names: &[&str]) -> String {
    match names {
        [] => String::new(),
        [only] => format!("`{only}`"),
        [others @ .., last] => format!("`{}` or `{last}`", others.join("`, `")),
    }
}
