//! From a file's bytes to its tree, or to the one reason that they are no config.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use serde::de::IgnoredAny;

use super::node::{Node, Value};
use super::problem::{Position, Problems};
use super::report::Report;
use super::{brackets, yaml};

const MOST_BYTES: usize = 1 << 20;
const MOST_DIGITS: usize = 1_000;
const NOT_UTF8: &str = "the file is not UTF-8 text (UTF-16 or Latin-1, perhaps); save it as UTF-8";

pub(super) fn read_bytes(file: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(file)?.take(MOST_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > MOST_BYTES {
        return Err(io::Error::other("it is larger than the limit of 1 MiB"));
    }
    Ok(bytes)
}

pub(super) fn read(file: &Path) -> Result<String, Problems> {
    let bytes = read_bytes(file).map_err(|error| {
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

/// Returns the root, which is a mapping.
pub(super) fn parse(text: &str, file: &Path, report: &mut Report) -> Result<Node, Problems> {
    let text = &join_surrogates(text.trim_start_matches('\u{feff}'));
    let (position, message) = match unfit_for_parser(text) {
        Some((at, message)) => (Position::after(&text[..at]), message.to_owned()),
        None => match yaml::parse(text, report) {
            Ok(root) if root.value == Value::Mapping => return Ok(root),
            Ok(root) if root.value == Value::Null => {
                (Position::default(), "the config is empty; `thadam init` writes one".to_owned())
            }
            Ok(_) => {
                (Position::default(), "expected a mapping that starts with `version: 1`".to_owned())
            }
            Err(error) => explain(text, &error),
        },
    };
    Err(Problems::only(file, Some(position), message))
}

/// JSON escapes a character such as an emoji as two halves, `\ud83d\ude00`, which YAML refuses.
fn join_surrogates(text: &str) -> String {
    if !text.contains("\\u") || serde_json::from_str::<IgnoredAny>(text).is_err() {
        return text.to_owned();
    }
    let (mut joined, mut rest) = (String::new(), text);
    while let Some(at) = rest.find('\\') {
        let halves = rest.get(at..at + 12).map(|halves| format!("\"{halves}\""));
        if let Some(whole) = halves.and_then(|halves| serde_json::from_str::<char>(&halves).ok()) {
            joined += &format!("{}{whole}", &rest[..at]);
            rest = &rest[at + 12..];
        } else {
            // With the character that it escapes, which may be another backslash.
            joined += &rest[..at + 2];
            rest = &rest[at + 2..];
        }
    }
    joined + rest
}

/// Finds what the parser would give no place for, or spend minutes on before any limit applied.
fn unfit_for_parser(text: &str) -> Option<(usize, &'static str)> {
    let is_control = |found: char| found.is_control() && !"\t\n\r".contains(found);
    // The parser reads a number again for each alias of it.
    let mut digits = 0;
    let long_number = text.bytes().position(|byte| {
        digits = if byte.is_ascii_digit() { digits + 1 } else { 0 };
        digits > MOST_DIGITS
    });
    let mut directives = text.match_indices("%TAG").map(|(at, _)| at);
    let directive = directives.find(|&at| at == 0 || text[..at].ends_with(brackets::LINE_BREAKS));
    let findings = [
        (text.find('\0'), NOT_UTF8),
        (text.find(is_control), "YAML allows no control character here"),
        (long_number, "a number is longer than the limit of 1,000 digits"),
        (directive, "tags are not supported; remove this line"),
        // With room for brackets in text, which can be taken for real ones.
        (brackets::deeper_than(3 * yaml::MOST_NESTED, text), yaml::TOO_DEEP),
    ];
    findings.into_iter().find_map(|(at, message)| Some((at?, message)))
}

fn explain(text: &str, error: &serde_yaml::Error) -> (Position, String) {
    let position = error.location().map(|at| Position::new(at.line(), at.column()));
    let position = position.unwrap_or_default();
    let here = format!(" at line {} column {}", position.line, position.column);
    let cause = error.to_string().replace(&here, "");
    if let Some(limit) = yaml::LIMITS.into_iter().find(|limit| cause.ends_with(limit)) {
        return (position, limit.to_owned());
    }
    if cause == "repetition limit exceeded" {
        return (position, "its aliases expand to more than 100 times its size".to_owned());
    }
    let advice = likely_cause(text, position).map_or(String::new(), |cause| format!("; {cause}"));
    (position, format!("not valid YAML: {cause}{advice}"))
}

/// The parser says what it expected, which is seldom what the writer got wrong.
fn likely_cause(text: &str, position: Position) -> Option<&'static str> {
    let lines: Vec<&str> = text.lines().take(position.line as usize).collect();
    let line = *lines.get(position.line as usize - 1)?;
    let before: String = line.chars().take(position.column as usize - 1).collect();
    if line[..line.len() - line.trim_start().len()].contains('\t') {
        Some("indent with spaces, since YAML allows no tabs there")
    } else if line.starts_with("```") {
        Some("remove the lines of backticks around the config")
    } else if lines.iter().rev().take(2).any(|line| line.contains('\u{a0}')) {
        Some("this line or the one before has a no-break space; type a plain one in its place")
    } else if lines.iter().any(|line| line.trim_start().starts_with("//")) {
        Some("a comment starts with `#`, not `//`")
    } else if line[before.len()..].starts_with('{') || before.ends_with('}') {
        Some("if a value holds braces, put it in quotes")
    } else {
        None
    }
}
