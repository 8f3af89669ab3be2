//! Text from topics and payloads, made safe to show.

use std::io::{self, Write};
use std::path::Path;

use serde::Serialize;

/// Escapes control characters, and those that reorder text, so that none can drive a terminal.
pub fn printable(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for character in text.chars() {
        if drives_terminal(character) {
            safe.extend(character.escape_default());
        } else {
            safe.push(character);
        }
    }
    safe
}

/// Writes one line of JSON that is as safe as [`printable`] text, and still means the same.
/// JSON itself escapes only the control characters below a space.
pub fn write_json(out: &mut impl Write, value: &impl Serialize) -> io::Result<()> {
    let json = serde_json::to_string(value)?;
    let mut rest = json.as_str();
    while let Some((at, character)) = rest.char_indices().find(|(_, c)| drives_terminal(*c)) {
        write!(out, "{}\\u{:04x}", &rest[..at], u32::from(character))?;
        rest = &rest[at + character.len_utf8()..];
    }
    writeln!(out, "{rest}")
}

/// For a command whose exit code is an answer too, which `| head -1` must not change.
pub fn even_if_unread(printed: io::Result<()>) -> io::Result<()> {
    match printed {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        other => other,
    }
}

/// The width of the terminal on standard output. A file or a pipe takes lines of any length.
pub fn columns() -> usize {
    console::Term::stdout().size_checked().map_or(usize::MAX, |(_, columns)| columns.into())
}

/// The name that this binary was run by, for a command that we suggest.
pub fn program() -> String {
    let path = std::env::args_os().next().unwrap_or_default();
    Path::new(&path).file_name().map_or_else(|| "thadam".to_owned(), |name| argument(name.as_ref()))
}

/// A path as it is typed in a shell, for a command that we suggest.
pub fn argument(path: &Path) -> String {
    let shown = printable(&path.display().to_string());
    let is_plain = shown.chars().all(|letter| letter.is_alphanumeric() || "/._-".contains(letter));
    if is_plain { shown } else { format!("'{}'", shown.replace('\'', r"'\''")) }
}

/// The first `most` bytes or so of `text`, with a mark if there was more.
pub fn shortened(text: &str, most: usize) -> String {
    let end = text.floor_char_boundary(most);
    format!("{}{}", &text[..end], if end < text.len() { "..." } else { "" })
}

fn drives_terminal(character: char) -> bool {
    character.is_control() || matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}
