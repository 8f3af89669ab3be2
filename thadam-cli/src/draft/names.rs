//! Names that are safe in a config, a template and a table's columns.

use thadam_data::filter::TopicFilter;

/// The members that an envelope starts with. No field can have their names.
pub const BUILT_IN: [&str; 4] = ["_event_id", "_ingest_time", "_event_time", "_quality_status"];

const LONGEST: usize = 56;

/// `text` with `_` for each run of characters other than letters, digits, `_` and `-`.
pub fn plain(text: &str) -> String {
    let is_kept = |letter: char| letter.is_alphanumeric() || "_-".contains(letter);
    let parts = Vec::from_iter(text.split(|it| !is_kept(it)).filter(|part| !part.is_empty()));
    let name = parts.join("_");
    name[..name.floor_char_boundary(LONGEST)].to_owned()
}

/// `name`, or the first of `name_2`, `name_3` and so on that is free in any letter case.
pub fn free(name: &str, taken: &[impl AsRef<str>]) -> String {
    let is_free = |name: &String| !taken.iter().any(|it| it.as_ref().eq_ignore_ascii_case(name));
    let numbered = (2..).map(|number| format!("{name}_{number}"));
    [name.to_owned()].into_iter().chain(numbered).find(is_free).unwrap_or_default()
}

/// The filter's last level that is a word, or else the source's id.
pub fn of_dataset(filter: Option<&TopicFilter>, source: &str, taken: &[&str]) -> String {
    let levels = filter.into_iter().flat_map(|filter| filter.as_str().rsplit('/'));
    let mut words = levels.chain([source]).map(|level| plain(level).to_ascii_lowercase());
    let word = words.find(|it| it.is_ascii() && it.starts_with(|c: char| c.is_ascii_alphabetic()));
    free(word.as_deref().unwrap_or("readings"), taken)
}

/// A name for each member, by the keys that lead to it: its own key, with as many of those above
/// it as it takes to tell it from the others.
pub fn of_fields(paths: &[&[&str]]) -> Vec<String> {
    let mut names: Vec<String> = Vec::new();
    for path in paths {
        let is_shared = |end: &[&str]| paths.iter().any(|it| it != path && it.ends_with(end));
        let mut ends = (0..path.len()).rev().map(|start| &path[start..]);
        let is_telling = |end: &&[&str]| end.iter().any(|key| key.contains(char::is_alphabetic));
        let end = ends.find(|end| !is_shared(end) && is_telling(end)).unwrap_or(path);
        let name = match plain(&end.join("_")) {
            name if name.is_empty() => "value".to_owned(),
            name if BUILT_IN.contains(&name.as_str()) => name[1..].to_owned(),
            name => name,
        };
        names.push(free(&name, &names));
    }
    names
}

/// The words of a key, in lower case: `lastSeen_ms` has `last`, `seen` and `ms`.
pub fn words(key: &str) -> Vec<String> {
    let (mut spaced, mut before) = (String::new(), ' ');
    for letter in key.chars() {
        if letter.is_uppercase() && before.is_lowercase() {
            spaced.push(' ');
        }
        spaced.extend(letter.to_lowercase());
        before = letter;
    }
    let words = spaced.split(|letter: char| !letter.is_alphabetic());
    words.filter(|word| !word.is_empty()).map(str::to_owned).collect()
}
