//! `${env:NAME}`, `${env:NAME:-default}`, `${file:PATH}` and `${hostname}`.
//!
//! References are resolved inside parsed values, so that none can change the document's structure.

use std::env::{self, VarError};
use std::fmt::Display;
use std::path::Path;

use super::file;
use super::node::Node;
use super::report::{Report, Strictness};

/// How deep references may stand in one another's defaults.
const MOST_NESTED: usize = 8;
/// How many bytes all the references of a config may bring in.
const MOST_RESOLVED: usize = 4 << 20;

/// Resolves the references of each `wanted` value at or below `node`.
pub(super) fn resolve(node: &mut Node, wanted: impl Fn(&Node) -> bool, report: &mut Report) {
    let folder = report.folder.clone();
    let mut resolver = Resolver { folder: &folder, bytes: 0, failures: Vec::new() };
    let mut pending = vec![node];
    while let Some(node) = pending.pop().filter(|_| !report.is_full()) {
        // An old name is compared as it was written, and its references may be long gone.
        let is_literal = || node.reference.is_some() || node.path() == "pipeline.renamed_from";
        if node.text.contains("${") && !is_literal() && wanted(node) {
            let resolved = resolver.expand(&node.text, 0);
            node.reference = Some(std::mem::replace(&mut node.text, resolved.into()));
            node.is_unresolved = !resolver.failures.is_empty();
            for failure in resolver.failures.drain(..) {
                let is_allowed = report.strictness == Strictness::AllowUnresolved;
                match failure {
                    Failure::Malformed(message) => report.error(node, message),
                    Failure::Unavailable(message) => report.add(node, is_allowed, message),
                }
            }
            node.is_muted |= node.is_unresolved;
        }
        pending.extend(node.children.iter_mut().rev());
    }
}

enum Failure {
    Malformed(String),
    Unavailable(String),
}

struct Resolver<'a> {
    folder: &'a Path,
    /// How much the references have brought in so far.
    bytes: usize,
    failures: Vec<Failure>,
}

impl Resolver<'_> {
    fn expand(&mut self, mut rest: &str, depth: usize) -> String {
        let mut text = String::new();
        while let Some((before, after)) = rest.split_once("${") {
            text.push_str(before);
            if before.ends_with('$') {
                text.push('{');
                rest = after;
                continue;
            }
            let Some(end) = closing_brace(after).filter(|_| depth < MOST_NESTED) else {
                let message =
                    "a `${` is never closed, or is nested too deep; write `$${` for a literal `${`";
                self.failures.push(Failure::Malformed(message.to_owned()));
                return text;
            };
            text += &self.value_of(&after[..end], depth).unwrap_or_else(|failure| {
                self.failures.push(failure);
                // Placeholders differ as their references do, so that two client ids still differ.
                let letters = after[..end].chars().filter(char::is_ascii_alphanumeric).take(40);
                "unresolved".chars().chain(letters).collect()
            });
            rest = &after[end + 1..];
        }
        text + rest
    }

    fn value_of(&mut self, reference: &str, depth: usize) -> Result<String, Failure> {
        let (reference, default) = match reference.split_once(":-") {
            Some((variable, default)) if variable.starts_with("env:") => (variable, Some(default)),
            _ => (reference, None),
        };
        // Past the limit, no more files are read.
        self.count(0)?;
        let value = match reference.split_once(':') {
            Some(("env", name)) if is_variable(name) => variable(name)?,
            Some(("file", path)) if !path.is_empty() => Some(file_text(&self.folder.join(path))?),
            None if reference == "hostname" => {
                Some(rustix::system::uname().nodename().to_string_lossy().into_owned())
            }
            _ => return Err(malformed(reference)),
        };
        match (value, default) {
            (Some(value), _) if !value.is_empty() || default.is_none() => {
                self.count(value.len()).map(|()| value)
            }
            (_, Some(default)) => Ok(self.expand(default, depth + 1)),
            (_, None) => Err(Failure::Unavailable(format!(
                "`${{{reference}}}` is not set; set the variable, or give a default as in \
                 `${{{reference}:-default}}`"
            ))),
        }
    }

    fn count(&mut self, bytes: usize) -> Result<(), Failure> {
        self.bytes += bytes;
        if self.bytes > MOST_RESOLVED {
            return Err(Failure::Malformed("references bring in more than 4 MiB".to_owned()));
        }
        Ok(())
    }
}

/// Braces nest, since a default may hold a template or another reference.
fn closing_brace(text: &str) -> Option<usize> {
    let mut open = 1_usize;
    text.bytes().position(|byte| {
        open = open + usize::from(byte == b'{') - usize::from(byte == b'}');
        open == 0
    })
}

fn is_variable(name: &str) -> bool {
    !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

fn variable(name: &str) -> Result<Option<String>, Failure> {
    match env::var(name) {
        Ok(value) => Ok(Some(value)),
        Err(VarError::NotPresent) => Ok(None),
        Err(VarError::NotUnicode(_)) => {
            Err(Failure::Unavailable(format!("the variable `{name}` is not UTF-8 text")))
        }
    }
}

/// Less a BOM, and one line ending.
fn file_text(path: &Path) -> Result<String, Failure> {
    let unavailable = |cause: &dyn Display| {
        Failure::Unavailable(format!("cannot read {}: {cause}", path.display()))
    };
    let bytes = file::read_bytes(path).map_err(|error| unavailable(&error))?;
    let text = str::from_utf8(&bytes).map_err(|_| unavailable(&"it is not UTF-8 text"))?;
    let text = text.trim_start_matches('\u{feff}');
    Ok(text.strip_suffix("\r\n").or(text.strip_suffix('\n')).unwrap_or(text).to_owned())
}

fn malformed(reference: &str) -> Failure {
    let advice = if reference.eq_ignore_ascii_case("hostname") {
        "did you mean `${hostname}`?".to_owned()
    } else if is_variable(reference) {
        format!("did you mean `${{env:{reference}}}`?")
    } else {
        "expected `${env:NAME}`, `${env:NAME:-default}`, `${file:PATH}` or `${hostname}`, or `$${` \
         for a literal `${`"
            .to_owned()
    };
    Failure::Malformed(format!("unknown reference; {advice}"))
}
