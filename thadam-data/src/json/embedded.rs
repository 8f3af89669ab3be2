//! Follows pointers into strings that hold JSON.
//!
//! A value is known by its place in one text. So the first such string makes a copy of the payload,
//! and what each string says is appended to that and walked there.

use super::paths::{Node, Paths};
use super::scanner::{Scanner, is_space};
use super::value::{Kind, Value, excerpt};

/// A string that a pointer leads into, and that starts as JSON but is not.
pub(crate) struct NotJson {
    /// Nothing below this can be read.
    pub node: Node,
    pub reason: String,
}

/// The text that values are placed in: `json`, unless it had to be `extended`.
#[inline]
pub(crate) fn text<'a>(json: &'a [u8], extended: &'a [u8]) -> &'a [u8] {
    if extended.is_empty() { json } else { extended }
}

/// Appends to `json`, by way of a copy in `extended`. Returns where `more` starts.
pub(crate) fn extend(json: &[u8], extended: &mut Vec<u8>, more: &[u8]) -> usize {
    if extended.is_empty() {
        extended.extend_from_slice(json);
    }
    extended.extend_from_slice(more);
    extended.len() - more.len()
}

/// Whether a pointer from `root`, which has just been scanned, leads into a string.
#[inline]
pub(crate) fn is_any(scanner: &Scanner, paths: &Paths, root: Node) -> bool {
    paths[root].entered.iter().any(|&node| scanner.found[node].kind == Kind::String)
}

/// Finds what the pointers from `root` lead to within strings.
pub(crate) fn open(
    scanner: &mut Scanner,
    paths: &Paths,
    root: Node,
    json: &[u8],
    extended: &mut Vec<u8>,
) -> Result<(), NotJson> {
    let mut opened = Ok(());
    for &node in &paths[root].entered {
        let string = scanner.found[node];
        if string.kind != Kind::String || string.kind_within(text(json, extended)) == Kind::String {
            continue;
        }
        let Scanner { buffer, second_buffer: inner, .. } = scanner;
        inner.clear();
        inner.extend_from_slice(string.text_bytes(text(json, extended), buffer));
        let start = extend(json, extended, inner);
        let is_all = |value: Value| extended[value.end..].iter().all(|&byte| is_space(byte));
        if !scanner.scan(paths, node, extended, start).is_ok_and(is_all) {
            let string = excerpt(string.bytes(extended));
            let reason = format!("a pointer leads into the string {string}, which is not JSON");
            opened = Err(NotJson { node: if opened.is_ok() { node } else { root }, reason });
        }
        scanner.found[node] = string;
    }
    opened
}
