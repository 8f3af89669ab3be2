//! From a file's bytes to a [`Document`], or to the reason that they are not YAML.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use super::document::{Document, NodeId, Value};
use super::passes::{self, MOST_NESTED, TOO_DEEP};
use super::problem::{Position, Problems};

const MOST_BYTES: usize = 1 << 20;
const NOT_UTF8: &str = "the file is not UTF-8 text (UTF-16 or Latin-1, perhaps); save it as UTF-8";

fn read_bounded(file: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(file)?.take(MOST_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > MOST_BYTES {
        return Err(io::Error::other("it is larger than the limit of 1 MiB"));
    }
    Ok(bytes)
}

/// Reads a file that a config refers to, less its BOM.
pub(super) fn read_text(file: &Path) -> io::Result<String> {
    let text = String::from_utf8(read_bounded(file)?);
    let text = text.map_err(|_| io::Error::other("it is not UTF-8 text"))?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

pub(super) fn read_file(file: &Path) -> Result<String, Problems> {
    let bytes = read_bounded(file).map_err(|error| {
        let advice = match error.kind() {
            io::ErrorKind::NotFound => "; `thadam init` writes a starter",
            _ => "",
        };
        Problems::only(file, None, format!("cannot read the config: {error}{advice}"))
    })?;
    String::from_utf8(bytes).map_err(|error| {
        let valid = error.as_bytes().utf8_chunks().next().map_or("", |chunk| chunk.valid());
        Problems::only(file, Some(Position::after(valid)), NOT_UTF8.to_owned())
    })
}

/// Returns the document and its root, which is a mapping.
pub(super) fn parse(text: &str, file: &Path) -> Result<(Document, NodeId), Problems> {
    let text = text.trim_start_matches('\u{feff}');
    let refuse = |position, message: &str| Problems::only(file, Some(position), message.to_owned());
    if let Some((before, _)) = text.split_once('\0') {
        return Err(refuse(Position::after(before), NOT_UTF8));
    }
    if let Some(at) = text.find(|found: char| found.is_control() && !"\t\n\r".contains(found)) {
        return Err(refuse(Position::after(&text[..at]), "YAML allows no control character here"));
    }
    if let Some(at) = runaway_bracket(text) {
        return Err(refuse(Position::after(&text[..at]), TOO_DEEP));
    }
    let mut document = Document::new(file);
    let root =
        passes::read(text, &mut document).map_err(|error| syntax_error(text, file, &error))?;
    let message = match document[root].value {
        Value::Mapping(_) => return Ok((document, root)),
        Value::Null => "the config is empty; `thadam init` writes one",
        _ => "expected a mapping that starts with `version: 1`",
    };
    Err(refuse(Position::START, message))
}

/// The parser's time grows with the square of the depth of brackets, and it reads the whole text
/// before any limit applies. Comments and quotes are not understood here, so the bound is loose.
fn runaway_bracket(text: &str) -> Option<usize> {
    let mut open = 0_usize;
    text.bytes().position(|byte| {
        open += usize::from(matches!(byte, b'[' | b'{'));
        open = open.saturating_sub(matches!(byte, b']' | b'}').into());
        open > 10 * MOST_NESTED
    })
}

fn syntax_error(text: &str, file: &Path, error: &serde_yaml::Error) -> Problems {
    let position = error
        .location()
        .map_or(Position::START, |at| Position { line: at.line(), column: at.column() });
    let advice = likely_cause(text, position).map_or(String::new(), |cause| format!("; {cause}"));
    let here = format!(" at line {} column {}", position.line, position.column);
    let cause = error.to_string().replace(&here, "");
    Problems::only(file, Some(position), format!("not valid YAML: {cause}{advice}"))
}

/// The parser says what it expected, which is seldom what the writer got wrong.
fn likely_cause(text: &str, position: Position) -> Option<&'static str> {
    let lines: Vec<&str> = text.lines().take(position.line).collect();
    let line = *lines.get(position.line - 1)?;
    let before: String = line.chars().take(position.column - 1).collect();
    let mut nearby = lines.iter().rev().take(2);
    if line[..line.len() - line.trim_start().len()].contains('\t') {
        Some("indent with spaces, since YAML allows no tabs there")
    } else if line.starts_with("```") {
        Some("remove the lines of backticks around the config")
    } else if nearby.clone().any(|line| line.contains('\u{a0}')) {
        Some("this line or the one before has a no-break space; type a plain one in its place")
    } else if nearby.any(|line| line.trim_start().starts_with("//")) {
        Some("a comment starts with `#`, not `//`")
    } else if line[before.len()..].starts_with('{') || before.ends_with('}') {
        Some("if a value holds braces, put it in quotes")
    } else {
        None
    }
}
